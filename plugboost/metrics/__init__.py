"""Metrics: the contract, and each form of metric behind one interface."""

from plugboost.metrics.contract import Metric

__all__ = ["Metric"]
