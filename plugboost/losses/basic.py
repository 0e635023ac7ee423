"""The three losses that the estimators start from."""

import functools
import importlib
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from plugboost.base.checks import check_number
from plugboost.losses.contract import GradientAndHessian, Loss


class L2(Loss):
    """Half the squared error, ``(raw - y)**2 / 2``. It predicts the mean."""

    link = "identity"
    trust_hessian = True

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass may have another shape, and so is probed unless it says otherwise."""
        super().__init_subclass__(**options)
        cls.trust_hessian = vars(cls).get("trust_hessian", False)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return 0.5 * np.square(raw - y)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> GradientAndHessian:
        return raw - y, 1.0


class L1(Loss):
    """The absolute error, ``|raw - y|``. It predicts the median."""

    link = "identity"

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.abs(raw - y)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> GradientAndHessian:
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

    def valid(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y <= 1)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        if raw.ndim == 1:
            scores, values = np.array(raw, np.float64), np.empty(len(raw))
            _kernels().softplus(scores, values)
            scores *= y
            values -= scores
            return values
        _, top, total = _exponentials(raw)
        return np.log(total) + (top - raw[np.arange(len(y)), y])

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if raw.ndim == 1:
            p, hessian = np.array(raw, np.float64), np.empty(len(raw))
            _kernels().sigmoid(p, hessian)
            p -= y
            return p, hessian
        gradient, _, total = _exponentials(raw)
        hessian, labels = np.empty_like(gradient), np.empty(len(raw), np.intp)
        np.copyto(labels, y)
        damping = float(self.damping or class_damping(raw.shape[1]))
        _kernels().softmax_derivatives(gradient, total, labels, damping, hessian)
        return gradient.T, hessian.T


def _exponentials(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``exp(raw - top)`` by class and row; each row's `top` score; and its total of the former."""
    scores = np.array(raw.T, np.float64, order="C")
    top, total = scores.max(axis=0), np.zeros(len(raw))
    _kernels().exponentiate(scores, top, total)
    return scores, top, total


@functools.cache
def _kernels() -> ModuleType:
    """Loaded on first use, so that looking up a loss does not import numba."""
    return importlib.import_module("plugboost.losses.kernels")


def class_damping(n_classes: int | None) -> float:
    """K scores have K - 1 degrees of freedom; Friedman (2001) raises the hessian to match."""
    return n_classes / (n_classes - 1) if n_classes and n_classes > 2 else 1.0
