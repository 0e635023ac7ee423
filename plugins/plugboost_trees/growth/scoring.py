"""What a split is worth. All sums here are in fixed-point units."""

from typing import Any

import numpy as np

from plugboost.jit import Routine, inner
from plugboost_trees.compiled.intrinsics import call
from plugboost_trees.compiled.lanes import (
    LANES,
    as_floats,
    floats,
    ints,
    ints_at,
    larger,
    largest,
    low_halves,
    put,
    singles,
    smaller,
    total,
    zero_unless,
)
from plugboost_trees.growth.state import trial_at, work_at

# An integer below 2**52, written into the low bits of that float, adds itself to it. AVX2 has no
# other way to turn int64 into floats. A gradient has a sign, so it is first raised by `_OFFSET`.
_POWER = 2.0**52
_POWER_BITS = int(np.float64(_POWER).view(np.int64))
_ROUNDING = 2.0**-21  # Of a few operations in float32, relative to the largest term.
# In scratch memory, where the scores of a category's splits go and how they are asked for.
SCORES, TRIAL = 8 * 512, -128


@inner
def soft_threshold(gradient: float, l1: float) -> float:
    """What an L1 penalty leaves of a leaf's gradient."""
    return gradient - smaller(larger(gradient, -l1), l1)


@inner
def unpack(cells: Any, bits: int) -> Any:
    """Lanes of cells as their gradients and their hessians."""
    sign = 1 << (63 - bits)  # Flipping it makes the gradient positive, by adding as much.
    gradients = as_floats((cells >> bits) ^ (_POWER_BITS | sign)) - (_POWER + sign)
    return gradients, as_floats((cells & ((1 << bits) - 1)) ^ _POWER_BITS) - _POWER


@Routine
def score_freely(work: int, trial: int, lefts: int) -> None:
    """Score the splits that a `TRIAL` describes, given each one's left cell.

    A score is twice the fall in the loss's quadratic model, or 0 if a side is too light.
    """
    bits, t = work_at(work, 0).bits, trial_at(trial, 0)
    g, h, l2, least, scores, moved = t.gradient, t.hessian, t.l2, t.least, t.scores, t.moved
    top = floats(0.0)
    for at in range(0, 8 * t.n, 8 * LANES):
        g_left, h_left = unpack(ints_at(lefts + at) + moved, bits)
        g_right, h_right = g - g_left, h - h_left
        a, b = h_left + l2, h_right + l2
        score = (g_left * g_left * b + g_right * g_right * a) / (a * b)
        score = zero_unless(smaller(h_left, h_right) >= least, score)
        put(scores + at, score)
        top = larger(score, top)
    t.top = largest(top)


@Routine
def score_within_limits(work: int, trial: int, lefts: int) -> None:
    """`score_freely`, under bounds on the values or an L1 penalty."""
    w, t = work_at(work, 0), trial_at(trial, 0)
    g, h, l2, least, scores, moved = t.gradient, t.hessian, t.l2, t.least, t.scores, t.moved
    bits, low, high, l1 = w.bits, t.low, t.high, w.reg_alpha * w.gradient_scale
    # Scores are measured from the leaf's own value, which the bounds may keep from its best.
    step = -soft_threshold(g, l1) / (h + l2)
    off = smaller(larger(step, low), high) - step
    lift, direction, top = (h + l2) * off * off, t.direction, floats(0.0)
    for at in range(0, 8 * t.n, 8 * LANES):
        g_left, h_left = unpack(ints_at(lefts + at) + moved, bits)
        g_right, h_right = g - g_left, h - h_left
        a, b = h_left + l2, h_right + l2
        g_left = smaller(larger(g_left, -l1), l1) - g_left  # Thresholded, and negated.
        g_right = smaller(larger(g_right, -l1), l1) - g_right
        u, v = smaller(larger(g_left / a, low), high), smaller(larger(g_right / b, low), high)
        score = u * (2 * g_left - a * u) + v * (2 * g_right - b * v) + lift
        allowed = (smaller(h_left, h_right) >= least) & ((v - u) * direction >= 0)
        score = zero_unless(allowed, larger(score, 0))
        put(scores + at, score)
        top = larger(score, top)
    t.top = largest(top)


@inner
def score_splits(
    w: Any, leaf: Any, lefts: int, n: int, least: float, l2: float, direction: int
) -> float:
    """Score `n` splits, up to 512, whose left cells start the scratch memory; return the best.

    The scores go to ``lefts + SCORES``.
    """
    t = trial_at(lefts + TRIAL, 0)
    describe(w, leaf, t)
    t.n, t.least, t.l2, t.direction, t.scores, t.moved = n, least, l2, direction, lefts + SCORES, 0
    put(lefts + 8 * n, ints(0))  # The last lanes must hold no split.
    call(w.score, w.address, lefts + TRIAL, lefts)
    return t.top


@inner
def describe(w: Any, leaf: Any, t: Any) -> None:
    """Tell a `TRIAL` about the leaf that it splits."""
    t.gradient, t.hessian = leaf.total >> w.bits, leaf.total & ((1 << w.bits) - 1)
    t.low, t.high = leaf.low, leaf.high


@inner
def bound_levels(cells: int, n: int, bits: int) -> float:
    """The score of a leaf for each of `n` cells, which no split of them in two can beat."""
    score = floats(0.0)
    for at in range(0, 8 * n, 8 * LANES):
        gradients, hessians = unpack(ints_at(cells + at), bits)
        score = score + gradients * gradients / (hessians + 1e-30)
    return total(score) * (1 + 1e-9)


@inner
def rough_terms(t: Any, bits: int) -> tuple[float, float]:
    """``base + factor * rough_top(...)`` is above all scores, however float32 has rounded."""
    unit, both = 1 << (32 - bits), t.hessian + 2 * t.l2
    lightest = t.least + t.l2
    # A `d` is off by at most `error`, and (d + error)**2 <= 1.001 d**2 + 1001 error**2.
    error = unit + _ROUNDING * abs(t.gradient)
    factor = both * (1 + _ROUNDING * both / lightest) * 1.002
    by_error = 1001 * error * error * factor / (lightest * (both - lightest))
    return t.gradient * t.gradient / both * (1 + 1e-12) + by_error, factor * unit * unit


@inner
def rough_top(t: Any, bits: int, lefts: int, n: int, moved: int) -> float:
    """The largest ``d**2 / (a * b)`` of `n` splits, in float32, four times as fast as their scores.

    With `a` and `b` the sides' penalised hessians, and `d` the left gradient beyond its share of
    the leaf's `g`, a score is ``g**2 / (a + b) + (a + b) * d**2 / (a * b)``. A cell's high half
    serves as its gradient.
    """
    both, lightest, mask = t.hessian + 2 * t.l2, t.least + t.l2, (1 << bits) - 1
    share, smallest = t.gradient / (both * (1 << (32 - bits))), lightest * (both - lightest)
    top, lightest = singles(0.0), lightest - _ROUNDING * both
    for at in range(0, 8 * n, 8 * LANES):
        cells = ints_at(lefts + at) + moved
        a = low_halves(cells & mask) + t.l2
        b, d = both - a, low_halves(cells >> 32) - a * share
        ratio = d * d / larger(a * b, smallest)
        top = larger(zero_unless(smaller(a, b) >= lightest, ratio), top)
    return largest(top)
