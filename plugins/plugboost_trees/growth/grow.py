"""Growing one tree, best leaf first."""

from typing import Any

import numpy as np

from plugboost_trees.compiled.intrinsics import f64, i32, i64, invoke, store, u8
from plugboost_trees.compiled.jit import inner, kernel
from plugboost_trees.growth import threads
from plugboost_trees.growth.splitting import value_of
from plugboost_trees.growth.state import candidate_at, feature_at, leaf_at, work_at
from plugboost_trees.growth.threads import run
from plugboost_trees.predict.replay import move_at
from plugboost_trees.predict.walk import split_at

FILL_SLICE = 1024  # Fewer rows than this are not worth a histogram of their own.


@kernel
def grow(work: int, thread: int) -> int:
    """Grow the tree that a `WORK` record describes, and return its number of leaves.

    Thread 0 leads, and the others help. All jobs are posted from this one function: numba
    compiles a callee again into each of its callers.
    """
    w, leader = work_at(work, 0), thread * 0
    if thread:
        run(w, leader, leader, thread)
        return 0
    store(w.signals + threads.BUSY, 1)
    n_runs = -(-w.n_sampled // w.run)
    run(w, np.int64(threads.MEASURE), w.n_shards, leader)
    _choose_scales(w, n_runs)
    run(w, np.int64(threads.QUANTISE), w.n_shards, leader)
    _plant(w)
    small, large = np.int64(0), np.int64(-1)
    while not w.failed:
        # Sum the smaller child's rows; the larger's histogram is the parent's less that.
        kept = large >= 0 and leaf_at(w.leaves, large).slot >= 0
        for side in range(1 if kept or large < 0 else 2):
            w.small, w.large = large if side else small, large if kept else -1
            leaf = leaf_at(w.leaves, w.small)
            w.n_free -= 1
            leaf.slot = i64(w.free)[w.n_free]
            w.n_slices = min(max(leaf.n_own // FILL_SLICE, 1), w.n_parts, w.n_shards)
            if w.n_slices == 1 and not w.exchange:
                run(w, np.int64(threads.FILL_AND_SCAN), w.n_blocks, leader)
            else:
                run(w, np.int64(threads.FILL), w.n_wide * w.n_slices, leader)
                if w.exchange:
                    run(w, np.int64(threads.MERGE), w.n_blocks, leader)
                    _share_histogram(w, leaf)
                run(w, threads.SCAN if w.exchange else threads.MERGE_AND_SCAN, w.n_blocks, leader)
            _rank(w)
        small = i64(w.ranking)[1]
        if candidate_at(w.best, small).gain <= 0:
            break
        _record_split(w, small)
        leaf, count = leaf_at(w.leaves, small), leaf_at(w.leaves, small).count
        n_left = 0
        if not w.sampled or (w.n_leaves + 1 < w.max_leaves and leaf.depth + 1 < w.max_depth):
            w.small = small
            run(w, np.int64(threads.PARTITION), w.n_shards, leader)
            for shard in range(w.n_shards):
                n_left += i64(w.counts)[8 * shard]
        small, large = _divide(w, small, n_left, count)
        if w.n_leaves == w.max_leaves:
            break
    if w.leaf_ids and not w.failed:
        run(w, np.int64(threads.LABEL), w.n_shards, leader)
    w.exact = w.leaf_ids and not w.failed and _is_coarse(w)
    if w.exact:
        run(w, np.int64(threads.TOTAL), w.n_shards, leader)
    _finish(w, n_runs)
    store(w.signals + threads.BUSY, 0)
    return w.n_leaves


@inner
def _share(w: Any, at: int, n: int, floats: bool) -> None:
    """Sum an array over the cluster, in place, through the Python callback `w.exchange`."""
    if w.exchange and not w.failed:
        w.failed = invoke(w.exchange, at, n, np.int64(floats))


@inner
def _choose_scales(w: Any, n_runs: int) -> None:
    """Scale by the *sums* of the derivatives, so that no cell overflows and no bit is wasted."""
    totals = f64(w.totals)
    totals[0], totals[1], totals[2] = 0.0, 0.0, w.n_sampled
    for part in range(n_runs):
        totals[0] += f64(w.sums)[8 * part]
        totals[1] += f64(w.sums)[8 * part + 1] if w.hessian else 0.0
    _share(w, w.totals, np.int64(3), np.bool_(True))
    leaf_at(w.leaves, 0).count = n_rows = np.int64(totals[2])
    if w.hessian:
        w.bits, w.hessian_scale = 32, 2.0**31 / totals[1]
    else:  # A constant hessian is a count, which leaves more bits to the gradient.
        w.bits, w.hessian_scale = 12, 1 / w.constant
        while 1 << w.bits <= n_rows:
            w.bits += 1
    w.gradient_scale = (1 << (62 - w.bits)) / max(totals[0], 1e-280)
    if not (totals[0] < np.inf and 0 < w.hessian_scale < np.inf):
        w.failed = 1  # The derivatives break their contract, which all workers see alike.


@inner
def _plant(w: Any) -> None:
    """Make the root."""
    total = i64(w.totals)
    total[0] = 0
    for shard in range(w.n_shards):
        total[0] += i64(w.counts)[8 * shard]
    _share(w, w.totals, np.int64(1), np.bool_(False))
    root = leaf_at(w.leaves, 0)
    root.n_own, root.total, root.depth = w.n_sampled, total[0], 0
    w.heaviest_row = (root.total & ((1 << w.bits) - 1)) / max(root.count, 1) * w.typical
    w.heaviest_row = w.heaviest_row if w.typical < 1 else np.inf
    root.parent, root.low, root.high = -1, -np.inf, np.inf
    w.n_leaves, w.n_levels, w.n_free = 1, 0, w.n_slots
    for slot in range(w.n_slots):
        i64(w.free)[slot] = w.n_slots - 1 - slot
    for place in range(2 * w.max_leaves):
        i64(w.ranking)[place] = w.max_leaves  # a spare candidate, with no gain


@inner
def _share_histogram(w: Any, leaf: Any) -> None:
    """Sum a histogram over the cluster. Its spare last cell carries the leaf's count of rows."""
    at = w.histograms + 8 * w.n_cells * leaf.slot
    i64(at)[w.n_cells - 1] = leaf.n_own
    _share(w, at, w.n_cells, np.bool_(False))
    both = leaf.count + (leaf_at(w.leaves, w.large).count if w.large >= 0 else 0)
    leaf.count = i64(at)[w.n_cells - 1]
    if w.large >= 0:
        leaf_at(w.leaves, w.large).count = both - leaf.count


@inner
def _rank(w: Any) -> None:
    """Keep each new leaf's best split, and enter it in the tournament whose winner splits next."""
    for side in range(2 if w.large >= 0 else 1):
        number, winner = w.large if side else w.small, side
        for block in range(w.n_blocks):
            if (
                candidate_at(w.candidates, 2 * block + side).gain
                > candidate_at(w.candidates, winner).gain
            ):
                winner = 2 * block + side
        for word in range(16):
            i64(w.best)[16 * number + word] = i64(w.candidates)[16 * winner + word]
        leaf = leaf_at(w.leaves, number)
        if candidate_at(w.best, number).feature < 0 or w.n_free < 2:
            i64(w.free)[w.n_free], leaf.slot = leaf.slot, -1
            w.n_free += 1
    ranking = i64(w.ranking)
    for side in range(2 if w.large >= 0 else 1):
        place = w.max_leaves + (w.large if side else w.small)
        ranking[place] = place - w.max_leaves
        while place > 1:
            a, b = ranking[place & ~1], ranking[place | 1]
            place >>= 1
            ranking[place] = b if candidate_at(w.best, b).gain > candidate_at(w.best, a).gain else a


@inner
def _record_split(w: Any, number: int) -> None:
    """Write a leaf's best split in the tree's format, and as a move on bins."""
    leaf, best, position = leaf_at(w.leaves, number), candidate_at(w.best, number), w.n_leaves - 1
    f, table = feature_at(w.features, best.feature), f64(w.tables + 2048 * best.feature)
    split, move = split_at(w.splits, position), move_at(w.moves, position)
    if leaf.parent >= 0 and leaf.is_right:
        split_at(w.splits, leaf.parent).right = position
    elif leaf.parent >= 0:
        split_at(w.splits, leaf.parent).left = position
    split.feature, split.left, split.right = f.column, ~number, ~w.n_leaves
    split.missing_right, split.n_levels = best.missing_right != 0, 0
    split.gain = best.gain / w.gradient_scale * w.hessian_scale / w.gradient_scale / 2
    split.threshold = np.inf if f.categorical else table[best.bin]
    move.feature, move.leaf, move.new = best.feature, number, w.n_leaves
    move.shift, move.above = best.missing_right, best.bin + 1 - best.missing_right
    move.categorical = f.categorical
    for word in range(8):
        move.mask[word] = best.mask[word]
    for level in range(1, f.n_edges + 1 if f.categorical else 0):
        if (best.mask[level >> 5] >> (level & 31)) & 1:
            i32(w.levels)[w.n_levels + split.n_levels] = table[level - 1]
            split.n_levels += 1
    w.n_levels += split.n_levels
    if w.sparse:  # Spread the column out, so that partitioning is as for a dense one.
        column, zero = u8(w.column), f.zero
        for row in range(w.n_rows):
            column[row] = zero
        for entry in range(f.entry, feature_at(w.features, best.feature + 1).entry):
            column[i32(w.entry_rows)[entry]] = u8(w.entry_bins)[entry]


@inner
def _divide(w: Any, number: int, n_left: int, count: int) -> tuple[int, int]:
    """Make a leaf its own left child, and add the right. Returns the smaller, then the larger."""
    left, right = leaf_at(w.leaves, number), leaf_at(w.leaves, w.n_leaves)
    best, new, slot = candidate_at(w.best, number), w.n_leaves, left.slot
    right.n_own, left.n_own = left.n_own - n_left, n_left
    right.total, left.total = left.total - best.left, best.left
    right.count, left.count = count - n_left, n_left
    right.depth = left.depth = left.depth + 1
    right.parent = left.parent = new - 1
    right.is_right, left.is_right, right.low, right.high = 1, 0, left.low, left.high
    direction = feature_at(w.features, best.feature).monotone
    if direction:  # All that grows from one side stays on its side of the children's mean.
        l2 = w.l2 * w.unit * w.hessian_scale
        middle = (value_of(w, left, left.total, l2) + value_of(w, right, right.total, l2)) / 2
        if direction > 0:
            left.high = right.low = middle
        else:
            left.low = right.high = middle
    w.n_leaves += 1
    mask = (1 << w.bits) - 1
    # Workers must agree on which is smaller, and all know the hessians.
    is_smaller = left.total & mask < right.total & mask if w.exchange else 2 * n_left < count
    small, large = (number, new) if is_smaller else (new, number)
    leaf_at(w.leaves, large).slot = slot
    return small, large


@inner
def _is_coarse(w: Any) -> bool:
    """Whether rounding could show in a leaf's value, which must then come from exact sums."""
    coarse = w.hessian != 0
    for number in range(w.n_leaves):
        total = leaf_at(w.leaves, number).total
        coarse |= np.float64(total >> w.bits) ** 2 < 1e14 * (total & ((1 << w.bits) - 1))
    return coarse


@inner
def _finish(w: Any, n_runs: int) -> None:
    """Leave in `w.totals` each leaf's gradient, then hessian, then value."""
    n, totals, stride = w.n_leaves, f64(w.totals), w.max_leaves
    sums, mask = f64(w.sums), (1 << w.bits) - 1
    for i in range(2 * n if w.exact else 0):
        sums[i] = sums[i] if n_runs else 0.0
        for part in range(1, n_runs):
            sums[i] += sums[2 * n * part + i]
    if w.exact:
        _share(w, w.sums, 2 * n, np.bool_(True))
    units = w.hessian_scale / w.gradient_scale
    for number in range(n):
        leaf = leaf_at(w.leaves, number)
        g = sums[2 * number] if w.exact else (leaf.total >> w.bits) / w.gradient_scale
        h = sums[2 * number + 1] if w.exact and w.hessian else (leaf.total & mask) / w.hessian_scale
        value = -g / (h + w.l2 * w.unit)
        totals[number], totals[stride + number] = g, h
        totals[2 * stride + number] = min(max(value, leaf.low * units), leaf.high * units)
