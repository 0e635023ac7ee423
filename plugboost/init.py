"""Constant initial predictions for ``init_estimator``, in the units of the predictions."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from plugboost.base.arrays import Matrix, Numbers
from plugboost.base.checks import check_number


class ConstantEstimator(BaseEstimator):
    """Predicts one statistic of the target for every row."""

    def statistic(self, y: np.ndarray, weight: np.ndarray | None) -> Numbers:
        return np.average(y, axis=0, weights=weight)

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: np.ndarray | None = None) -> Self:
        self.constant_ = self.statistic(np.asarray(y, dtype=np.float64), sample_weight)
        return self

    def predict(self, X: Matrix) -> np.ndarray:
        return np.full((np.shape(X)[0], *np.shape(self.constant_)), self.constant_)


class MeanEstimator(ConstantEstimator):
    """The mean."""


class PriorProbabilityEstimator(ConstantEstimator):
    """Each class's share of the rows, from 0/1 or one-hot targets."""


class QuantileEstimator(ConstantEstimator):
    """The `alpha` quantile."""

    def __init__(self, alpha: float = 0.5) -> None:
        self.alpha = alpha

    def statistic(self, y: np.ndarray, weight: np.ndarray | None) -> Numbers:
        check_number("alpha", self.alpha, 0, 1)
        if weight is None:
            return np.quantile(y, self.alpha, axis=0)
        return np.quantile(y, self.alpha, axis=0, weights=weight, method="inverted_cdf")
