"""The three losses that the estimators start from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plugboost.base.checks import check_number
from plugboost.losses.contract import Loss


class L2(Loss):
    """Half the squared error, ``(raw - y)**2 / 2``. It predicts the mean."""

    link = "identity"

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return 0.5 * np.square(raw - y)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        return raw - y, 1.0


class L1(Loss):
    """The absolute error, ``|raw - y|``. It predicts the median."""

    link = "identity"

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.abs(raw - y)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        return np.sign(raw - y), None


@dataclass(eq=False, repr=False)
class CrossEntropy(Loss):
    """The log loss, ``-log p(y)``, for two classes or many. A regressor's `y` is a probability.

    Args:
        damping: With ``K > 2`` classes, what the hessian ``p * (1 - p)`` is multiplied by. By
            default ``K / (K - 1)``, as in LightGBM. XGBoost has 2.
    """

    damping: float | None = field(default=None, kw_only=True)
    link = "softmax"
    trust_hessian = True
    domain = "between 0 and 1"

    def __post_init__(self) -> None:
        if self.damping is not None:
            check_number("damping", self.damping, 0, above=True)

    def valid(self, y: np.ndarray) -> Any:
        return (y >= 0) & (y <= 1)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        if raw.ndim == 1:
            return np.log1p(np.exp(-np.abs(raw))) + np.maximum(raw, 0) - y * raw
        shifted = raw - raw.max(axis=1, keepdims=True)
        return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(y)), y]

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        if raw.ndim == 1:
            p = np.negative(
                raw, dtype=np.float64
            )  # In place from here on, as every round runs this.
            np.exp(p, out=p)
            p += 1
            np.reciprocal(p, out=p)
            hessian = 1 - p
            hessian *= p
            p -= y
            return p, hessian
        p = np.subtract(raw, raw.max(axis=1, keepdims=True), dtype=np.float64)
        np.exp(p, out=p)
        p *= 1 / p.sum(axis=1, keepdims=True)
        hessian = 1 - p
        hessian *= p
        hessian *= self.damping or class_damping(raw.shape[1])
        p[np.arange(len(y)), y] -= 1
        return p, hessian


def class_damping(n_classes: int | None) -> float:
    """K scores have K - 1 degrees of freedom; Friedman (2001) raises the hessian to match."""
    return n_classes / (n_classes - 1) if n_classes and n_classes > 2 else 1.0
