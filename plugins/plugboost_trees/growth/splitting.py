"""Finding a leaf's best split in its histogram. All sums here are in fixed-point units."""

from typing import Any

import numpy as np

from plugboost.jit import inner
from plugboost_trees.binning.layout import block_at, feature_at
from plugboost_trees.compiled.intrinsics import f64, i64
from plugboost_trees.growth.categories import split_levels
from plugboost_trees.growth.scoring import score_splits, soft_threshold

# Where events are rare, a leaf is shrunk as if it also held the rows that expect this many events,
# and a split must score this many times what one at random would.
PRIOR_EVENTS = 5.0
SIGNIFICANCE = 3.0
# A leaf of exactly `min_child_weight` must pass, whether its hessians were rounded or counted.
ROUNDED_SLACK, COUNTED_SLACK = 1e-4, 1e-12


@inner
def set_penalties(w: Any, gradient: float, hessian: float, n_rows: float) -> None:
    """Set one tree's penalties, given the sums of the absolute gradients and of the hessians.

    A leaf's hessian gains `w.penalty` while splits are chosen, and `w.leaf_penalty` for its value.
    `w.min_gain` is in the units of a score.

    Half the absolute gradient is the events', so a split at random scores about their number times
    the square of one's gradient, over the hessian. Both penalties fade as the events are explained.
    """
    per_event = w.rows_per_event / n_rows
    w.penalty = w.l2 * w.unit + w.reg_lambda
    w.leaf_penalty = w.penalty + PRIOR_EVENTS * per_event * hessian
    w.min_gain = w.min_split_gain * w.gradient_scale / w.hessian_scale * w.gradient_scale
    if w.leaves_only:
        return
    w.penalty = w.leaf_penalty
    half = gradient * w.gradient_scale / 2
    by_chance = SIGNIFICANCE * per_event * half * half / (hessian * w.hessian_scale)
    w.min_gain = max(w.min_gain, by_chance)


@inner
def draw(seed: int, a: int, b: int) -> float:
    """A number in [0, 1) that follows from its arguments alone, so from no thread's timing."""
    x = np.uint64(seed) + np.uint64(a) * np.uint64(0x9E3779B97F4A7C15)
    x += np.uint64(b) * np.uint64(0xD1B54A32D192ED03)
    for _ in range(2):
        x = (x ^ (x >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(x >> np.uint64(11)) * 2.0**-53


@inner
def value_of(w: Any, leaf: Any, total: int, l2: float) -> float:
    """The Newton step of a cell, within the leaf's bounds."""
    g = soft_threshold(np.float64(total >> w.bits), w.reg_alpha * w.gradient_scale)
    return min(max(-g / ((total & ((1 << w.bits) - 1)) + l2), leaf.low), leaf.high)


@inner
def scan(w: Any, block: int, leaf: Any, number: int, best: Any, scratch: int) -> None:
    """Find the `best` split among a block's features for the leaf with this `number`."""
    b, mask = block_at(w.blocks, block), (1 << w.bits) - 1
    g, h = np.float64(leaf.total >> w.bits), np.float64(leaf.total & mask)
    # Rows are counted by their share of the leaf's hessian: exactly, if that is constant.
    row, unit = min(h / max(leaf.count, 1), w.heaviest_row), w.unit * w.hessian_scale
    least = max((w.min_rows - 0.5) * row, w.min_hessian * unit, 0.5)
    slack = ROUNDED_SLACK if w.hessian else COUNTED_SLACK
    least = max(least, w.min_child_weight * w.hessian_scale * (1 - slack))
    penalty, g = w.penalty * w.hessian_scale, soft_threshold(g, w.reg_alpha * w.gradient_scale)
    base = g * g / (h + penalty) * (1 + 1e-12)
    best.gain, best.feature, needed = 0.0, -1, w.min_gain
    if h < 2 * least or leaf.depth >= w.max_depth:
        return
    lefts, scores = i64(scratch), f64(scratch + 8 * 512)
    certain = np.int64(draw(w.seed, number, -1) * w.n_columns)  # so that some column is tried
    for feature in range(b.start, b.stop):
        f = feature_at(w.features, feature)
        chance = draw(w.seed, number, f.column) if w.max_features < 1 else 0.0
        if not f.allowed or (chance >= w.max_features and f.column != certain):
            continue
        cells = i64(w.histograms + 8 * (leaf.slot * w.n_cells + f.cell))
        if f.categorical:
            top = split_levels(w, f, leaf, cells, row, least, base + needed, best, scratch)
            if top > base + needed:
                best.gain = needed = top - base
                best.feature = feature
            continue
        running, half = 0, f.n_edges + 1
        for i in range(half):
            running += cells[i + 1]
            lefts[i] = running
        n = half if cells[0] == 0 else 2 * half
        for i in range(n - half):  # The same again, with missing values on the left.
            lefts[half + i] = lefts[i] + cells[0]
        top = score_splits(w, leaf, scratch, n, least, penalty, f.monotone)
        if not top - base > needed:
            continue
        choice = _choose(w, scratch, half, top, draw(w.seed + 1, number, f.column))
        if scores[choice] - base <= needed:
            continue
        best.gain, best.feature, best.bin = scores[choice] - base, feature, choice % half
        needed, best.left = best.gain, lefts[choice]
        # Missing values, if training met none here, go with the majority.
        best.missing_right = choice < half if n > half else 2 * (best.left & mask) < h


@inner
def _choose(w: Any, scratch: int, half: int, top: float, chance: float) -> int:
    """The best split, centred in any run of empty bins; or one at a random threshold."""
    lefts, scores = i64(scratch), f64(scratch + 8 * 512)
    first = 0
    while scores[first] != top:
        first += 1
    start, last = first - first % half, first
    if w.random_thresholds:
        first, last = start, start + half - 1
        while scores[first] == 0:
            first += 1
        while scores[last] == 0:
            last -= 1
        return first + int(chance * (last - first + 1))
    while last + 1 < start + half and lefts[last + 1] == lefts[first]:
        last += 1
    return last if last == start + half - 1 else (first + last) >> 1
