"""Losses in StarBoost's form: a call gives the mean loss, and ``gradient`` the slopes.

In a classifier the call gets raw scores while ``gradient`` gets probabilities, and with many
classes both get one-hot targets.
"""

import numpy as np
from numpy.typing import ArrayLike

from plugboost import init
from plugboost.base.component import Component
from plugboost.losses.basic import L1, L2, CrossEntropy


class SquaredError(L2):
    """`L2Loss` by row."""

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.square(raw - y)


class AbsoluteError(L1):
    """`L1Loss` by row. Of the constants between the two middle targets, it starts at the median."""

    default_init_estimator = init.QuantileEstimator(alpha=0.5)
    tree_line_searcher = "plugboost:leaf(tolerance=1e-4)"  # StarBoost's leaves are medians.


class L2Loss(Component):
    """The mean squared error. Its gradient is half the true one, which makes it the residual."""

    default_init_estimator = property(lambda self: init.MeanEstimator())

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        return float(SquaredError().value(np.asarray(y_true), np.asarray(y_pred)).mean())

    def gradient(self, y_true: ArrayLike, y_pred: ArrayLike) -> np.ndarray:
        return np.subtract(y_pred, y_true)


class L1Loss(Component):
    """The mean absolute error."""

    default_init_estimator = property(lambda self: init.QuantileEstimator(alpha=0.5))

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        return float(L1().value(np.asarray(y_true), np.asarray(y_pred)).mean())

    def gradient(self, y_true: ArrayLike, y_pred: ArrayLike) -> np.ndarray:
        return np.sign(np.subtract(y_pred, y_true))


class LogLoss(Component):
    """The mean log loss, for two classes or many."""

    default_init_estimator = property(lambda self: init.PriorProbabilityEstimator())

    def __call__(self, y_true: ArrayLike, y_pred: ArrayLike) -> float:
        y, raw = np.asarray(y_true), np.asarray(y_pred)
        if raw.ndim == 1 or raw.shape[1] == 1:
            y, raw = y.ravel(), raw.ravel()
        elif y.ndim == 2:
            y = y.argmax(axis=1)
        return float(CrossEntropy().value(y, raw).mean())

    def gradient(self, y_true: ArrayLike, y_pred: ArrayLike) -> np.ndarray:
        return np.subtract(y_pred, y_true)


# What a fit uses in their place: the same losses, by row and on raw scores.
EQUIVALENTS = {L2Loss: SquaredError, L1Loss: AbsoluteError, LogLoss: CrossEntropy}
