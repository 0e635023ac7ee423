"""Metrics of prediction intervals."""

from dataclasses import dataclass

import numpy as np

import plugboost as pb


@dataclass(eq=False, repr=False)
class _OfIntervals(pb.Metric):
    coverage: float = 0.9
    needs = "interval"

    def __post_init__(self) -> None:
        pb.check_number("coverage", self.coverage, 0, 1, above=True)
        if self.coverage == 1:
            raise ValueError("coverage must be below 1.")


class Coverage(_OfIntervals):
    """The share of targets within their intervals, bounds included; or of classes in their sets.

    It should be near the `coverage` asked for. To choose a model, use `IntervalScore`.
    """

    higher_is_better = True

    def value(self, y: np.ndarray, pred: np.ndarray, weight: np.ndarray | None = None) -> float:
        if pred.dtype != bool:
            is_within = _misses(y, pred) == 0
        elif y.ndim == 1:
            is_within = pred[np.arange(len(y)), y.astype(np.intp)]
        else:
            is_within = (pred >= y).all(axis=1)
        return float(np.average(is_within, 0, weight).mean())


class IntervalScore(_OfIntervals):
    """The width, plus ``2 / (1 - coverage)`` times the distance to a target that is outside.

    The true quantiles score lowest: Gneiting and Raftery (2007), "Strictly proper scoring rules,
    prediction, and estimation".
    """

    task = "regression"

    def value(self, y: np.ndarray, pred: np.ndarray, weight: np.ndarray | None = None) -> float:
        penalty = 2 / (1 - self.coverage) * _misses(y, pred)
        return float(np.average(pred[..., 1] - pred[..., 0] + penalty, 0, weight).mean())


def _misses(y: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    if bounds.shape != (*y.shape, 2):
        raise ValueError(
            f"Targets of shape {y.shape} do not match intervals of shape {bounds.shape}. A "
            "censored target cannot be scored."
        )
    return np.maximum(bounds[..., 0] - y, 0) + np.maximum(y - bounds[..., 1], 0)
