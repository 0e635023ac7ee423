"""Finding the best set of a category's levels. All sums here are in fixed-point units."""

from typing import Any

import numpy as np

from plugboost.jit import inner
from plugboost_trees.compiled.intrinsics import bits_of, f64, i64
from plugboost_trees.compiled.lanes import LANES, count, floats, floats_at, larger, put, smaller
from plugboost_trees.growth.scoring import score_splits

# A set of levels is the easiest split to overfit, so it is held back, in average rows: a level
# needs this many to be chosen, and is shrunk by as many when the levels are put in order.
LEVEL_ROWS = 10.0
SET_PENALTY = 10.0
SET_ROWS = 50.0
MAX_SET = 32
FEW_LEVELS = 4
# The best set gains by chance alone, in units of `w.chance`: 2 / pi for each level if it is half of
# them, and less beyond `MAX_SET`. What exceeds a search among numbers is taken off its score.
HALF_GAIN, FURTHER_GAIN, USUAL_GAIN = 0.64, 0.3, 20.0
_NOT_ZERO = 1e-300  # Keys must be normal floats: another library may have the others taken for 0.
# Multiples of these fall evenly between 0 and 1, and independently of each other.
STRIDES = (0.6180339887, 0.4142135624, 0.7320508076, 0.3027756377)


@inner
def split_levels(
    w: Any,
    f: Any,
    leaf: Any,
    cells: Any,
    row: float,
    least: float,
    to_beat: float,
    best: Any,
    scratch: int,
) -> float:
    """The score of the feature's best split. If above `to_beat`, the split is put in `best`.

    `row` is the hessian of one of the leaf's rows, and `least` the least of a child.
    """
    sums, scores, order = i64(scratch), f64(scratch + 8 * 512), i64(scratch + 8 * 1024)
    unit, l2 = w.unit * w.hessian_scale, w.penalty * w.hessian_scale
    n, half, few = _order_levels(w, f, cells, LEVEL_ROWS * row, unit, scratch)
    alone = least
    if not few:
        hessian = leaf.total & ((1 << w.bits) - 1)
        l2, least = l2 + SET_PENALTY * unit, larger(least, smaller(SET_ROWS * row, hessian / 8))
    top = score_splits(w, leaf, scratch, half if few else 2 * half, least, l2, f.monotone)
    by_chance = HALF_GAIN * smaller(n, 2 * MAX_SET) + FURTHER_GAIN * larger(n - 2 * MAX_SET, 0)
    score = top - larger(by_chance - USUAL_GAIN, 0.0) * w.chance
    if score > to_beat:
        choice = 0
        while scores[choice] != top:
            choice += 1
        best.bin, best.left = choice % half, leaf.total - sums[choice]
        for word in range(8):
            best.mask[word] = 0
        for i in range(choice if few else choice - choice % half, choice + 1):
            best.mask[order[i] >> 5] |= 1 << (order[i] & 31)
        best.missing_right = best.mask[0] & 1
        if not best.missing_right:
            _place_unseen(w, leaf, cells, n, smaller(alone, LEVEL_ROWS * row), alone, best, scratch)
    return score


@inner
def _place_unseen(
    w: Any, leaf: Any, cells: Any, n: int, few: float, least: float, best: Any, scratch: int
) -> None:
    """Perhaps name the other side's levels instead. Unseen, rare and missing ones always go left.

    If those have a hessian under `few`, they teach nothing. Round after round they then join each
    side as often as its share of the rows, which adds up to the average level's value.
    """
    ranked, mask, others = i64(scratch + 8 * 1280), (1 << w.bits) - 1, 0
    for i in range(n):
        level = ranked[i]
        others += cells[level] * (level > 0) * (1 - ((best.mask[level >> 5] >> (level & 31)) & 1))
    named = leaf.total - best.left
    h_named, h_others = named & mask, others & mask
    if (best.left - others) & mask >= few or h_others < least:
        return
    turn = (0.5 + w.round * STRIDES[leaf.depth & 3]) % 1
    is_higher = (named >> w.bits) / h_named > (others >> w.bits) / h_others
    if (turn if is_higher else 1 - turn) * (h_named + h_others) < h_named:
        best.left = leaf.total - others
        for i in range(n):
            best.mask[ranked[i] >> 5] ^= (ranked[i] > 0) << (ranked[i] & 31)


@inner
def _order_levels(w: Any, f: Any, cells: Any, least: float, unit: float, scratch: int) -> Any:
    """List the sets to try: each level alone if there are few, else runs from each end by value.

    Returns the number of levels, that or the length of each run, and whether they are few.
    """
    sums, keys = i64(scratch), scratch + 8 * 512
    order, ranked = i64(scratch + 8 * 1024), i64(scratch + 8 * 1280)
    mask, few, n = (1 << w.bits) - 1, f.n_edges <= FEW_LEVELS, 0
    for level in range(0 if f.first else 1, f.n_edges + 1):
        h = cells[level] & mask
        if h > 0 and (few or h >= 0.95 * least):
            # The level goes in a key's last bits, so that none are equal and ties keep their order.
            key = bits_of((cells[level] >> w.bits) / (h + LEVEL_ROWS * unit) + _NOT_ZERO)
            i64(keys)[n], order[n] = (key & ~255) | ((level ^ (key >> 63)) & 255), level
            n += 1
    put(keys + 8 * n, floats(np.inf))
    for i in range(n):  # Counting the lower keys takes no branch, where sorting would miss many.
        key_of_level, place = f64(keys)[i], 0
        for at in range(keys, keys + 8 * n, 8 * LANES):
            place += count(key_of_level > floats_at(at))
        ranked[place] = order[i]
    half = n if few else smaller(MAX_SET, (n + 1) >> 1)
    low = high = 0
    for i in range(half):
        order[i], order[half + i] = ranked[i], ranked[n - 1 - i]
        sums[i] = low = cells[order[i]] + (0 if few else low)
        sums[half + i] = high = cells[order[half + i]] + high
    return n, half, few
