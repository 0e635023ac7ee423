"""Counts with more zeros than a Poisson distribution has: Lambert (1992)."""

from typing import Any

import numpy as np
from scipy import special, stats

import plugboost as pb
from example_families.inflated import ZeroInflatedCounts


class ZIPoissonLink(pb.Link):
    """The log of the rate, and the log-odds of an extra zero. It predicts the mean."""

    n_outputs, scale = 2, "log"

    def distribution(self, raw: np.ndarray) -> Any:
        return ZeroInflatedCounts(special.expit(raw[:, 1]), stats.poisson(np.exp(raw[:, 0])))

    def to_onnx(self, graph: pb.Graph, raw: str) -> str:
        counted = graph.sigmoid(graph.op("Neg", graph.columns(raw, [1])))
        return graph.op("Mul", counted, graph.op("Exp", graph.columns(raw, [0])))


class ZIPoisson(pb.Loss):
    link, target_columns, domain = "zi_poisson", 1, "whole numbers, zero or positive"
    trust_hessian = True  # The Fisher information, if the source of each zero were known.

    def valid(self, y: np.ndarray) -> Any:
        return (y >= 0) & (y == np.round(y))

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        log_rate, odds = raw.T
        counted = y * log_rate - np.exp(log_rate) - special.gammaln(y + 1)
        return np.logaddexp(0, odds) - np.where(y == 0, np.logaddexp(odds, counted), counted)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        rate, zero = np.exp(raw[:, 0]), special.expit(raw[:, 1])
        extra = (y == 0) * special.expit(raw[:, 1] + rate)  # The chance that this zero is one.
        gradient = np.column_stack([(1 - extra) * (rate - y), zero - extra])
        return gradient, np.column_stack([(1 - zero) * rate, zero * (1 - zero)])
