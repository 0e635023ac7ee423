"""Finding a leaf's best split in its histogram. All sums here are in fixed-point units."""

from typing import Any

import numpy as np

from plugboost.jit import Routine, inner
from plugboost_trees.binning.layout import block_at, feature_at
from plugboost_trees.compiled.intrinsics import call, f64, i64
from plugboost_trees.compiled.lanes import LANES, count, floats_at, ints, larger, put, smaller
from plugboost_trees.growth.categories import split_levels
from plugboost_trees.growth.scoring import (
    bound_levels,
    describe,
    rough_terms,
    rough_top,
    soft_threshold,
)
from plugboost_trees.growth.state import candidate_at, leaf_at, trial_at, work_at
from plugboost_trees.rarity import PRIOR_EVENTS

# Where events are rare, a split must score this many times what one at random would.
SIGNIFICANCE = 3.0
# A leaf of exactly `min_child_weight` must pass, whether its hessians were rounded or counted.
ROUNDED_SLACK, COUNTED_SLACK = 1e-4, 1e-12
HUGE_PENALTY = 1e15  # Its square must fit in float32.
_JUST_UNDER = 1 - 2.0**-53  # Times a float, this is the float before.
# A thread's scratch memory, in bytes: a `TRIAL`, two lists of scores, and room for a search.
_SCORES, _OTHER_SCORES, _ROOM = 128, 128 + 2048, 128 + 4096 + 128
SCRATCH_BYTES = _ROOM + 8 * 1536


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
    # What one degree of freedom scores by chance, if the gradients are normal.
    half = gradient * w.gradient_scale / 2
    w.chance = 2 * np.pi * half * half / (n_rows * hessian * w.hessian_scale)
    if w.leaves_only:
        return
    w.penalty = w.leaf_penalty
    by_chance = SIGNIFICANCE * per_event * half * half / (hessian * w.hessian_scale)
    w.min_gain = larger(w.min_gain, by_chance)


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
    return smaller(larger(-g / ((total & ((1 << w.bits) - 1)) + l2), leaf.low), leaf.high)


@Routine
def scan(work: int, block: int, side: int, scratch: int) -> None:
    """Find the best split among a block's features, for the leaf `w.large` if `side`."""
    w, t = work_at(work, 0), trial_at(scratch, 0)
    t.leaf, t.best = w.large if side else w.small, 2 * block + side
    b, leaf, best = (
        block_at(w.blocks, block),
        leaf_at(w.leaves, t.leaf),
        candidate_at(w.candidates, t.best),
    )
    describe(w, leaf, t)
    # Rows are counted by their share of the leaf's hessian: exactly, if that is constant.
    t.row = smaller(t.hessian / larger(leaf.count, 1), w.heaviest_row)
    least = larger((w.min_rows - 0.5) * t.row, w.min_hessian * w.unit * w.hessian_scale)
    slack = ROUNDED_SLACK if w.hessian else COUNTED_SLACK
    t.least = larger(larger(least, 0.5), w.min_child_weight * w.hessian_scale * (1 - slack))
    t.l2, g = (
        w.penalty * w.hessian_scale,
        soft_threshold(t.gradient, w.reg_alpha * w.gradient_scale),
    )
    base = g * g / (t.hessian + t.l2) * (1 + 1e-12)
    best.gain, best.score, best.feature, best.rank = 0.0, base + w.min_gain, -1, -1
    if t.hessian < 2 * t.least or leaf.depth >= w.max_depth:
        return
    histogram, bounds = w.histograms + 8 * leaf.slot * w.n_cells, scratch + w.bounds - 8 * b.start
    likeliest = _bound_features(w, b, leaf, t, histogram, bounds)
    t.scores, scanned = scratch + _SCORES, -1
    for turn in range(b.start - 1, b.stop):
        feature = likeliest if turn < b.start else turn
        if turn == likeliest or f64(bounds)[feature] < best.score:
            continue
        f = feature_at(w.features, feature)
        if f.search:
            call(f.search, work, scratch, feature)
            continue
        lefts = histogram + 8 * f.cell
        missing = leaf.total - i64(lefts)[f.n_edges]
        t.n, t.direction = f.n_cells, f.monotone
        for missing_left in range(2 if missing else 1):
            t.moved = missing * missing_left
            call(w.score, work, scratch, lefts)
            if beats(t.top, f.rank, best):
                # Keep these scores, and write the next to the other list.
                best.score, best.feature, best.rank, best.left = t.top, feature, f.rank, t.moved
                t.scores, scanned = 2 * scratch + _SCORES + _OTHER_SCORES - t.scores, feature
    if best.feature < 0:
        return
    best.gain = best.score - base
    if best.feature == scanned:
        f, scores = (
            feature_at(w.features, scanned),
            2 * scratch + _SCORES + _OTHER_SCORES - t.scores,
        )
        lefts = histogram + 8 * f.cell
        _settle(w, f, leaf, best, lefts, _best_bin(lefts, scores, f.n_edges, best.score), best.left)


@inner
def _bound_features(w: Any, b: Any, leaf: Any, t: Any, histogram: int, bounds: int) -> int:
    """Write down a score that each feature cannot beat, and return the feature with the highest.

    Once that one is searched, few others need be.
    """
    base, factor = rough_terms(t, w.bits)
    certain = np.int64(draw(w.seed, leaf.key, -1) * w.n_columns)  # so that some is tried
    likeliest, highest = b.start, 0.0
    for feature in range(b.start, b.stop):
        f = feature_at(w.features, feature)
        cells, chance = (
            histogram + 8 * f.cell,
            draw(w.seed, leaf.key, f.column) if w.max_features < 1 else 0.0,
        )
        if not f.allowed or (chance >= w.max_features and f.column != certain):
            bound = -1.0
        elif f.categorical and not w.constrained:
            bound = bound_levels(cells, f.n_cells, w.bits)
        elif f.search or w.constrained or t.l2 > HUGE_PENALTY:
            bound = np.inf
        else:
            missing, bound = leaf.total - i64(cells)[f.n_edges], 0.0
            for missing_left in range(2 if missing else 1):
                top = rough_top(t, w.bits, cells, f.n_cells, missing * missing_left)
                bound = larger(bound, base + factor * top)
        f64(bounds)[feature] = bound
        if bound > highest:
            likeliest, highest = feature, bound
    return likeliest


@inner
def beats(score: float, rank: int, best: Any) -> bool:
    """Ties go by rank, so that the order in which features are searched changes no tree."""
    return score > best.score or (score == best.score and rank < best.rank)


@inner
def _best_bin(lefts: int, scores: int, n_edges: int, top: float) -> int:
    """The split with the `top` score, centred in any run of empty bins."""
    first = 0
    while not count(floats_at(scores + 8 * first) >= top):
        first += LANES
    while f64(scores)[first] != top:
        first += 1
    last = first
    while last < n_edges and i64(lefts)[last + 1] == i64(lefts)[first]:
        last += 1
    return last if last == n_edges else (first + last) >> 1


@inner
def _settle(w: Any, f: Any, leaf: Any, best: Any, lefts: int, bin: int, moved: int) -> None:
    """Split a number after `bin`. `moved` is the cell of its missing values, if they go left."""
    best.bin, best.left, mask = bin, i64(lefts)[bin] + moved, (1 << w.bits) - 1
    if i64(lefts)[f.n_edges] != leaf.total:
        best.missing_right = not moved
    else:  # Missing values, if training met none here, go with the majority.
        best.missing_right = 2 * (best.left & mask) < leaf.total & mask


@Routine
def search_at_random(work: int, scratch: int, feature: int) -> None:
    """Try one threshold of a number, drawn from those that leave both sides heavy enough."""
    w, t = work_at(work, 0), trial_at(scratch, 0)
    f, leaf = feature_at(w.features, feature), leaf_at(w.leaves, t.leaf)
    best, lefts = (
        candidate_at(w.candidates, t.best),
        w.histograms + 8 * (leaf.slot * w.n_cells + f.cell),
    )
    missing, mask = leaf.total - i64(lefts)[f.n_edges], (1 << w.bits) - 1
    least, chance = np.int64(np.ceil(t.least)), draw(w.seed + 1, leaf.key, f.column)
    kept = t.scores
    t.n, t.direction, t.scores = 1, f.monotone, scratch + _ROOM + 8 * LANES
    for missing_left in range(2 if missing else 1):
        moved = missing * missing_left
        # Running hessians only rise, so both ends are found by bisection.
        low, high = least - (moved & mask), (leaf.total & mask) - least - (moved & mask) + 1
        first, stop, n = 0, 0, f.n_edges + 1
        while n > 1:
            half = n >> 1
            first += half * (i64(lefts)[first + half - 1] & mask < low)
            stop += half * (i64(lefts)[stop + half - 1] & mask < high)
            n -= half
        first += i64(lefts)[first] & mask < low
        stop += i64(lefts)[stop] & mask < high
        if first < stop:
            bin, t.moved = first + np.int64(chance * (stop - first)), moved
            put(scratch + _ROOM, ints(i64(lefts)[bin]))
            call(w.score, work, scratch, scratch + _ROOM)
            if beats(t.top, f.rank, best):
                best.score, best.feature, best.rank = t.top, feature, f.rank
                _settle(w, f, leaf, best, lefts, bin, moved)
    t.scores = kept


@Routine
def search_levels(work: int, scratch: int, feature: int) -> None:
    """Try the sets of a category's levels."""
    w, t = work_at(work, 0), trial_at(scratch, 0)
    f, leaf = feature_at(w.features, feature), leaf_at(w.leaves, t.leaf)
    best, cells = (
        candidate_at(w.candidates, t.best),
        w.histograms + 8 * (leaf.slot * w.n_cells + f.cell),
    )
    to_beat = best.score * (_JUST_UNDER if f.rank < best.rank else 1.0)
    top = split_levels(w, f, leaf, i64(cells), t.row, t.least, to_beat, best, scratch + _ROOM)
    if top > to_beat:
        best.score, best.feature, best.rank = top, feature, f.rank
