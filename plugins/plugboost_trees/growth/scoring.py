"""What a split is worth. All sums here are in fixed-point units."""

from typing import Any

import numpy as np

from plugboost.jit import inner
from plugboost_trees.compiled.intrinsics import bits_of, f64, i64


@inner
def soft_threshold(gradient: float, l1: float) -> float:
    """What an L1 penalty leaves of a leaf's gradient."""
    return gradient - min(max(gradient, -l1), l1)


@inner
def score_splits(
    w: Any, leaf: Any, lefts: int, n: int, least: float, l2: float, direction: int
) -> float:
    """Score `n` splits, given each one's left cell; write the scores after those; return the best.

    A score is twice the fall in the loss's quadratic model, or 0 if a side has under `least`.
    """
    sums, scores = i64(lefts), f64(lefts + 8 * 512)
    bits, total, best = w.bits, leaf.total, 0
    mask = (1 << bits) - 1
    g, h = np.float64(total >> bits), np.float64(total & mask)
    if not w.constrained:
        for i in range(n):
            g_left, h_left = np.float64(sums[i] >> bits), np.float64(sums[i] & mask)
            g_right, a, b = g - g_left, h_left + l2, h - h_left + l2
            score = (g_left * g_left * b + g_right * g_right * a) / (a * b)
            scores[i] = kept = score if (h_left >= least) & (h - h_left >= least) else 0.0
            best = max(best, bits_of(kept))
    else:  # By bounds on the values, or by an L1 penalty.
        low, high, l1 = leaf.low, leaf.high, w.reg_alpha * w.gradient_scale
        # Scores are measured from the leaf's own value, which the bounds may keep from its best.
        lift = _lift(soft_threshold(g, l1), h + l2, low, high)
        for i in range(n):
            g_left, h_left = np.float64(sums[i] >> bits), np.float64(sums[i] & mask)
            g_right, a, b = g - g_left, h_left + l2, h - h_left + l2
            g_left, g_right = soft_threshold(g_left, l1), soft_threshold(g_right, l1)
            u, v = min(max(-g_left / a, low), high), min(max(-g_right / b, low), high)
            score = -u * (2 * g_left + a * u) - v * (2 * g_right + b * v) + lift
            allowed = (h_left >= least) & (h - h_left >= least) & ((v - u) * direction >= 0)
            scores[i] = kept = score if allowed & (score > 0) else 0.0
            best = max(best, bits_of(kept))
    sums[511] = best
    return f64(lefts)[511]


@inner
def _lift(g: float, h: float, low: float, high: float) -> float:
    """What the bounds cost an unsplit leaf."""
    off = min(max(-g / h, low), high) + g / h
    return h * off * off
