"""Growing one tree, best leaf first. `cluster` takes the same steps in another order."""

from typing import Any

import numpy as np

from plugboost.jit import Routine, inner
from plugboost_trees.binning.layout import feature_at
from plugboost_trees.compiled.intrinsics import call, call4, f64, i32, i64
from plugboost_trees.compiled.lanes import larger, smaller
from plugboost_trees.format import SPLIT
from plugboost_trees.growth.histograms import FILL, MERGE, SCAN
from plugboost_trees.growth.replay import move_at
from plugboost_trees.growth.scoring import soft_threshold
from plugboost_trees.growth.splitting import beats, set_penalties, value_of
from plugboost_trees.growth.state import MEMORY, candidate_at, leaf_at, round_at, work_at
from plugboost_trees.predict.walk import split_at

KEY_FACTOR = 0x2545F4914F6CDD1D  # Odd and large, so that no two paths are likely to share a key.
LARGEST_SCALE = float(np.finfo(np.float64).max)
_MEMORY_WORDS, _SPLIT_BYTES = MEMORY.itemsize // 8, SPLIT.itemsize


@Routine
def grow(works: int, output: int, thread: int) -> None:
    """Grow the tree that an output's `WORK` record describes, in a thread's memory.

    It has no leaves if the derivatives break their contract.
    """
    w = work_at(works, output)
    begin(w, thread)
    run(w, w.measure, w.n_shards)
    add_magnitudes(w)
    if not choose_scales(w):
        return
    run(w, w.quantise, w.n_shards)
    plant(w, add_counts(w))
    _reset(w)
    small, large = 0, -1
    while True:
        # Sum the smaller child's rows; the larger's histogram is the parent's less that.
        kept = large >= 0 and leaf_at(w.leaves, large).slot >= 0
        for side in range(1 if kept or large < 0 else 2):
            w.small, w.large = large if side else small, large if kept else -1
            w.n_free -= 1
            leaf_at(w.leaves, w.small).slot = i64(w.free)[w.n_free]
            w.n_slices, w.steps = count_slices(w), FILL | SCAN
            if leaf_at(w.leaves, w.small).depth >= w.max_depth:
                w.steps = SCAN  # It will not look at the histogram.
            elif w.n_slices > 1:
                w.steps = FILL
                run(w, w.sum_block, w.n_wide * w.n_slices)
                w.steps = MERGE | SCAN
            run(w, w.sum_block, w.n_blocks)
            keep_best(w)
            _rank(w)
        old, new = i64(w.ranking)[1], w.n_leaves
        if candidate_at(w.best, old).gain <= 0:
            break
        # A leaf becomes its own left child.
        left, right = leaf_at(w.leaves, old), leaf_at(w.leaves, new)
        count, n_left = left.count, 0
        if not w.sampled or (new + 1 < w.max_leaves and left.depth + 1 < w.max_depth):
            n_left = deal(w, old, old, new)
        record_split(w, old, old, old, new)
        divide(w, old, old, new)
        left.count = left.n_own = n_left
        right.count = right.n_own = count - n_left
        small, large = (old, new) if 2 * n_left < count else (new, old)
        leaf_at(w.leaves, large).slot = left.slot
        if w.n_leaves == w.max_leaves:
            break
    find_leaves(w)
    finish(w)


@inner
def run(w: Any, routine: int, n_tasks: int) -> None:
    """See a job done, by all of the tree's threads."""
    call4(w.share, w.signals, routine, w.address, n_tasks)


@inner
def begin(w: Any, thread: int) -> None:
    """Take up a thread's memory, and the output's share of the round."""
    for word in range(_MEMORY_WORDS):
        i64(w.address)[word] = i64(w.memories)[_MEMORY_WORDS * thread + word]
    now, k = round_at(w.this_round, 0), w.output
    w.gradient, hessian = now.gradient + k * now.gradient_step, now.hessian + k * now.hessian_step
    w.hessian, w.constant = 0 if now.constant else hessian, f64(hessian)[0] if now.constant else 0.0
    w.sampled, w.n_sampled, w.n_runs = now.sampled, now.n_sampled, -(-now.n_sampled // w.run)
    w.leaf_ids = now.leaf_ids + k * w.n_rows if now.leaf_ids else 0
    w.label, w.fill, w.round, w.n_leaves = now.label, now.fill, now.round, 0
    w.splits = now.splits + k * (w.max_leaves - 1) * _SPLIT_BYTES
    w.totals = now.totals + 8 * k * w.max_leaves
    w.seed = now.seed + (k << 32)  # It is hashed before use.


@inner
def deal(w: Any, node: int, left: int, right: int) -> int:
    """Deal a node's rows to its children, and return how many go left."""
    w.small, w.left, w.right = node, left, right
    if w.sparse:
        call(w.spread, w.address, node, 0)
    run(w, w.partition, w.n_shards)
    return add_counts(w)


@inner
def add_magnitudes(w: Any) -> None:
    """Leave the sum of the absolute gradients, of the hessians, and the rows in `w.magnitudes`."""
    totals = f64(w.magnitudes)
    totals[0], totals[1], totals[2] = 0.0, 0.0, w.n_sampled
    for part in range(w.n_runs):
        totals[0] += f64(w.sums)[8 * part]
        totals[1] += f64(w.sums)[8 * part + 1] if w.hessian else 0.0


@inner
def choose_scales(w: Any) -> bool:
    """Scale by the *sums* of the derivatives, so that no cell overflows and no bit is wasted.

    Returns whether the derivatives keep their contract, which all workers see alike.
    """
    totals = f64(w.magnitudes)
    leaf_at(w.leaves, 0).count = n_rows = np.int64(totals[2])
    if w.hessian:
        w.bits, w.hessian_scale = 32, 2.0**31 / totals[1]
    else:  # A constant hessian is a count, which leaves more bits to the gradient.
        w.bits, w.hessian_scale = 12, 1 / w.constant
        while 1 << w.bits <= n_rows:
            w.bits += 1
    scale = smaller((1 << (62 - w.bits)) / totals[0], LARGEST_SCALE)
    w.gradient_scale = scale if totals[0] else w.hessian_scale  # Their ratio must not vanish.
    set_penalties(w, totals[0], totals[1] if w.hessian else w.constant * n_rows, totals[2])
    return totals[0] < np.inf and 0 < w.hessian_scale < np.inf


@inner
def add_counts(w: Any) -> int:
    """The total of what the shards counted in the last job."""
    total = 0
    for shard in range(w.n_shards):
        total += i64(w.counts)[8 * shard]
    return total


@inner
def plant(w: Any, total: int) -> None:
    """Make the root, whose cells sum to `total`."""
    root = leaf_at(w.leaves, 0)
    root.n_own, root.total, root.depth, root.key = w.n_sampled, total, 0, 1
    w.heaviest_row = (root.total & ((1 << w.bits) - 1)) / larger(root.count, 1) * w.typical
    w.heaviest_row = w.heaviest_row if w.typical < 1 else np.inf
    cap = w.max_delta_step * w.gradient_scale / w.hessian_scale if w.max_delta_step else np.inf
    root.parent, root.low, root.high = -1, -cap, cap
    w.n_leaves, w.n_levels = 1, 0


@inner
def _reset(w: Any) -> None:
    """Free all histograms, and empty the tournament."""
    w.n_free = w.n_slots
    for slot in range(w.n_slots):
        i64(w.free)[slot] = w.n_slots - 1 - slot
    for place in range(2 * w.max_leaves):
        i64(w.ranking)[place] = w.max_leaves  # a spare candidate, with no gain


@inner
def count_slices(w: Any) -> int:
    """Among how many threads to share the rows of the leaf `w.small`."""
    return smaller(
        larger(leaf_at(w.leaves, w.small).n_own // w.slice_rows, 1), smaller(w.n_parts, w.n_shards)
    )


@inner
def keep_best(w: Any) -> None:
    """Keep the best of the blocks' splits, for each leaf that was just scanned."""
    for side in range(2 if w.large >= 0 else 1):
        number, winner = w.large if side else w.small, side
        for block in range(w.n_blocks):
            rival = candidate_at(w.candidates, 2 * block + side)
            if beats(rival.score, rival.rank, candidate_at(w.candidates, winner)):
                winner = 2 * block + side
        for word in range(16):
            i64(w.best)[16 * number + word] = i64(w.candidates)[16 * winner + word]


@inner
def _rank(w: Any) -> None:
    """Enter the new leaves in the tournament whose winner splits next; of equals, the lowest."""
    ranking = i64(w.ranking)
    for side in range(2 if w.large >= 0 else 1):
        number = w.large if side else w.small
        leaf, place = leaf_at(w.leaves, number), w.max_leaves + number
        if candidate_at(w.best, number).feature < 0 or w.n_free < 2:
            i64(w.free)[w.n_free], leaf.slot = leaf.slot, -1
            w.n_free += 1
        ranking[place] = number
        while place > 1:
            a, b = (
                smaller(ranking[place], ranking[place ^ 1]),
                larger(ranking[place], ranking[place ^ 1]),
            )
            place >>= 1
            ranking[place] = b if candidate_at(w.best, b).gain > candidate_at(w.best, a).gain else a


@inner
def record_split(w: Any, node: int, number: int, left: int, right: int) -> None:
    """Add the best split of the leaf `number` to the tree: in its format, and as a move on bins.

    `node`, `left` and `right` are where `w.leaves` has that leaf and its children.
    """
    leaf, best, position = leaf_at(w.leaves, node), candidate_at(w.best, node), w.n_leaves - 1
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
    leaf_at(w.leaves, left).parent = leaf_at(w.leaves, right).parent = position
    w.n_leaves += 1


@inner
def divide(w: Any, node: int, left_node: int, right_node: int) -> None:
    """Give a leaf's children what follows from its best split. The left may take its place."""
    leaf, best = leaf_at(w.leaves, node), candidate_at(w.best, node)
    left, right = leaf_at(w.leaves, left_node), leaf_at(w.leaves, right_node)
    right.total, left.total = leaf.total - best.left, best.left
    right.depth = left.depth = leaf.depth + 1
    right.key, left.key = leaf.key * KEY_FACTOR + 2, leaf.key * KEY_FACTOR + 1
    right.is_right, left.is_right = 1, 0
    right.low = left.low = leaf.low
    right.high = left.high = leaf.high
    direction = feature_at(w.features, best.feature).monotone
    if direction:  # All that grows from one side stays on its side of the children's mean.
        l2 = w.penalty * w.hessian_scale
        middle = (value_of(w, left, left.total, l2) + value_of(w, right, right.total, l2)) / 2
        if direction > 0:
            left.high = right.low = middle
        else:
            left.low = right.high = middle


@inner
def find_leaves(w: Any) -> None:
    """Write the rows' leaves, if they are wanted.

    Where rounding could show in a leaf's value, also set `w.exact`, and leave at the start of
    `w.sums` each leaf's exact gradient and hessian.
    """
    coarse, n, sums = w.hessian != 0, w.n_leaves, f64(w.sums)
    for number in range(n):
        total = leaf_at(w.leaves, number).total
        g = np.float64(total >> w.bits)
        coarse |= g * g < 1e14 * (total & ((1 << w.bits) - 1))
    w.exact = coarse and w.leaf_ids != 0
    if w.leaf_ids:
        run(w, w.label, w.n_shards)
    if w.exact:
        run(w, w.total_leaves, w.n_shards)
        for i in range(2 * n):
            exact = 0.0
            for part in range(w.n_runs):
                exact += sums[2 * n * part + i]
            sums[i] = exact


@inner
def finish(w: Any) -> None:
    """Leave in `w.totals` each leaf's gradient, then hessian, then value."""
    n, totals, stride = w.n_leaves, f64(w.totals), w.n_outputs * w.max_leaves
    sums, mask = f64(w.sums), (1 << w.bits) - 1
    units = w.hessian_scale / w.gradient_scale
    for number in range(n):
        leaf = leaf_at(w.leaves, number)
        g = sums[2 * number] if w.exact else (leaf.total >> w.bits) / w.gradient_scale
        h = sums[2 * number + 1] if w.exact and w.hessian else (leaf.total & mask) / w.hessian_scale
        value = -soft_threshold(g, w.reg_alpha) / (h + w.leaf_penalty)
        totals[number], totals[stride + number] = g, h
        totals[2 * stride + number] = smaller(larger(value, leaf.low * units), leaf.high * units)
