"""A loss without a formula, as the integral of its gradient."""

from collections.abc import Callable

import numpy as np

from plugboost.objective.resolve import ResolvedLoss, one_hot
from plugboost.table.targets import Targets

Gradient = Callable[[Targets, np.ndarray], np.ndarray]

# How many points to take: over one round's step, any step, and all the way from the `anchor`.
SHORT_RULE, USUAL_RULE, LONG_RULE = 2, 8, 32
# Gauss-Legendre points and weights, moved to the interval from 0 to 1.
_RULES = {
    nodes: ((np.transpose(np.polynomial.legendre.leggauss(nodes)) + np.array([1, 0])) / 2).tolist()
    for nodes in (SHORT_RULE, USUAL_RULE, LONG_RULE)
}


def along(
    gradient: Gradient, targets: Targets, start: np.ndarray, end: np.ndarray, nodes: int
) -> np.ndarray:
    """Each output's part of the change in loss along a straight line."""
    path = end - start
    slopes = sum(gradient(targets, start + path * at) * weight for at, weight in _RULES[nodes])
    return slopes * path


def anchor(gradient: Gradient, targets: Targets, loss: ResolvedLoss, scope: str) -> np.ndarray:
    """Where an integrated loss is zero: at the perfect prediction, if that can be told."""
    y = one_hot(targets.y, loss.n_classes).reshape(len(targets), -1)
    zeros = np.zeros((len(y), loss.n_outputs))
    if scope != "row" or y.shape != zeros.shape or loss.link.n_outputs:
        return zeros
    if not (loss.link.has_inverse and np.isfinite(y).all()):
        return zeros
    if not loss.link.predicts_scores:
        return loss.link.inverse(np.where(y > 0, y, 1e-9))
    step = 1e-6 * np.abs(y) + 1e-300
    below, above = (gradient(targets, y + by) for by in (-step, step))
    return np.where((below <= 0) & (above >= 0), y, zeros)
