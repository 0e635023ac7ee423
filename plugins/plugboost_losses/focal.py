"""The focal loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

import plugboost as pb


@dataclass(eq=False, repr=False)
class Focal(pb.Loss):
    """``-alpha * (1 - p)**gamma * log(p)``, where `p` is the true class's probability.

    Lin and others (2017), "Focal loss for dense object detection". It discounts rows that are
    already right, and so gives probabilities that are less extreme than calibrated ones.

    Args:
        gamma: The strength of the discount; 0 gives the log loss.
        alpha: The weight of the second of two classes, the first getting ``1 - alpha``; or a
            list with a weight for each class. By default all have weight 1.
    """

    gamma: float = 2.0
    alpha: float | Sequence[float] | None = None
    link = "softmax"
    domain = "0 or 1"
    trust_hessian = True

    def __post_init__(self) -> None:
        pb.check_number("gamma", self.gamma, 0, 20)
        self._weights = None
        if self.alpha is not None:
            for alpha in np.ravel(self.alpha).tolist():
                pb.check_number("alpha", alpha, 0, above=True)
            given = np.asarray(self.alpha, dtype=float)
            self._weights = given if given.ndim else np.array([1 - given, given])
            if self._weights.min() <= 0:
                raise ValueError(f"A single alpha must be below 1, not {self.alpha!r}.")

    def valid(self, y: np.ndarray) -> Any:
        return (y == 0) | (y == 1)

    def _weight_and_log_p(self, y: np.ndarray, raw: np.ndarray) -> tuple[Any, np.ndarray]:
        n_classes = 2 if raw.ndim == 1 else raw.shape[1]
        if self._weights is not None and len(self._weights) != n_classes:
            raise ValueError(f"For {n_classes} classes, alpha must list {n_classes} weights.")
        weight = 1.0 if self._weights is None else self._weights[y.astype(np.intp)]
        return weight, -pb.losses.CrossEntropy().value(y, raw)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        weight, log_p = self._weight_and_log_p(y, raw)
        return -weight * np.abs(np.expm1(log_p)) ** self.gamma * log_p

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        weight, log_p = self._weight_and_log_p(y, raw)
        p, discount = np.exp(log_p), np.abs(np.expm1(log_p)) ** self.gamma
        # By the chain rule, the log loss's gradient times the slope in -log(p).
        slope = weight * discount * (1 + self.gamma * p / special.exprel(log_p))
        gradient, hessian = pb.losses.CrossEntropy().derivatives(y, raw)
        # The true hessian can be negative. This one cannot, and meets it as p nears 1.
        return (gradient.T * slope).T, (hessian.T * slope * (1 + self.gamma * p)).T
