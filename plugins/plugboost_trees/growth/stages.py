"""The stages of `grow` as kernels of their own, for a cluster to call between its exchanges."""

import numpy as np

from plugboost.jit import kernel
from plugboost_trees.binning.layout import feature_at
from plugboost_trees.compiled.intrinsics import i64
from plugboost_trees.growth import grow, histograms
from plugboost_trees.growth.state import candidate_at, leaf_at, work_at

MEASURE, QUANTISE, PARTITION, FILL, SCAN, LABEL = range(6)


@kernel
def run(work: int, stage: int, a: int, b: int, c: int) -> int:
    """Take a stage that threads share.

    - `MEASURE`: leave this process's magnitudes in `w.magnitudes`.
    - `QUANTISE`: pack the derivatives, and return this process's total cell.
    - `PARTITION`: deal the rows of the node `a` to the nodes `b` and `c`.
    - `FILL`: sum this process's rows of the node `a` in its histogram.
    - `SCAN`: find the best split of the node `a`. Unless `b` is -1, take that histogram from the
      parent's, which `b` holds, and find the best split of `b` too.
    - `LABEL`: write the rows' leaves, and return whether `w.sums` has their exact sums.
    """
    w = work_at(work, 0)
    if stage == MEASURE:
        grow.begin(w, a)
        grow.run(w, w.measure, w.n_shards)
        grow.add_magnitudes(w)
    elif stage == QUANTISE:
        grow.run(w, w.quantise, w.n_shards)
        return grow.add_counts(w)
    elif stage == PARTITION:
        leaf_at(w.leaves, b).n_own = n_left = grow.deal(w, a, b, c)
        leaf_at(w.leaves, c).n_own = leaf_at(w.leaves, a).n_own - n_left
    elif stage == FILL:
        w.small, w.steps = a, histograms.FILL
        w.n_slices = grow.count_slices(w)
        grow.run(w, w.sum_block, w.n_wide * w.n_slices)
        w.steps = histograms.MERGE
        grow.run(w, w.sum_block, w.n_blocks if w.n_slices > 1 else 0)
    elif stage == SCAN:
        w.small, w.large, w.steps = a, b, histograms.SCAN
        grow.run(w, w.sum_block, w.n_blocks)
        grow.keep_best(w)
    else:
        grow.find_leaves(w)
        return w.exact
    return 0


@kernel
def choose_scales(work: int) -> bool:
    return grow.choose_scales(work_at(work, 0))


@kernel
def plant(work: int, total: int) -> None:
    grow.plant(work_at(work, 0), total)


@kernel
def divide(work: int, node: int, left: int, right: int) -> float:
    """Returns the left child's share of the hessian, which is the same on all processes."""
    w = work_at(work, 0)
    grow.divide(w, node, left, right)
    mask = (1 << w.bits) - 1
    return (leaf_at(w.leaves, left).total & mask) / (leaf_at(w.leaves, node).total & mask)


@kernel
def record_split(work: int, node: int, number: int, left: int, right: int) -> None:
    grow.record_split(work_at(work, 0), node, number, left, right)


@kernel
def finish(work: int) -> None:
    grow.finish(work_at(work, 0))


@kernel
def estimate(work: int, node: int, child_node: int) -> None:
    """Guess a child's histogram from its parent's, which may be in the same slot.

    The feature that was split is known exactly. The others are taken to be independent of it:
    their cells shrink with the child's hessian, and move with its mean gradient.
    """
    w = work_at(work, 0)
    parent, child = leaf_at(w.leaves, node), leaf_at(w.leaves, child_node)
    best, bits, mask = candidate_at(w.best, node), w.bits, (1 << w.bits) - 1
    share = (child.total & mask) / (parent.total & mask)
    shift = ((child.total >> bits) - share * (parent.total >> bits)) / (parent.total & mask)
    child.count = np.int64(parent.count * share + 0.5)
    for feature in range(w.n_features):
        f = feature_at(w.features, feature)
        known = i64(w.histograms + 8 * (parent.slot * w.n_cells + f.cell))
        guessed = i64(w.histograms + 8 * (child.slot * w.n_cells + f.cell))
        running = before = 0  # Running sums are scaled, so that roundings do not add up.
        cut = known[best.bin] if feature == best.feature else 0
        for i in range(f.n_cells):
            if feature != best.feature:
                running = running + known[i] if f.categorical else known[i]
                g, h = running >> bits, running & mask
                scaled = (np.int64(share * g + shift * h) << bits) + np.int64(share * h + 0.5)
                scaled = child.total if running == parent.total else scaled
                guessed[i], before = scaled - before, scaled if f.categorical else 0
            elif f.categorical:
                goes_right = (best.mask[i >> 5] >> (i & 31)) & 1
                guessed[i] = known[i] if goes_right == child.is_right else 0
            else:
                left = known[i] if i <= best.bin else cut
                guessed[i] = known[i] - left if child.is_right else left
