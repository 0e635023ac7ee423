"""Passes over a shard's rows: fixed-point derivatives, partitions and leaf totals."""

from typing import Any

import numpy as np

from plugboost.jit import Routine, inner
from plugboost_trees.binning.layout import feature_at
from plugboost_trees.compiled.intrinsics import bits_of, copy, count_bits, f64, i32, i64, u8, u32
from plugboost_trees.compiled.lanes import (
    LANES,
    floats,
    floats_at,
    larger,
    largest,
    pick,
    put,
    smaller,
    total,
)
from plugboost_trees.growth.replay import BLOCK, replay
from plugboost_trees.growth.state import candidate_at, span_at, work_at

STRETCHES = 3
# Added to a whole number of under 51 bits, this leaves it in the sum's low bits. AVX2 has no
# instruction that turns floats into int64.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
# For each way that eight rows can go, as bits from the highest: their positions with those that go
# left first, and then with those that go right first.
_GO_LEFT = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
ORDERS = np.argsort(np.stack([1 - _GO_LEFT, _GO_LEFT], axis=1), kind="stable").astype(np.int32)
BANKS = 4  # Sums of a leaf that take turns, so that a row need not wait for the one before.


@inner
def span_of(w: Any, shard: int, leaf: int) -> Any:
    """Where in `w.rows` a shard has a leaf's rows."""
    return span_at(w.spans, shard * (w.n_nodes + 4) + leaf)


@inner
def _shard_of(w: Any, run: int) -> int:
    """Each shard gets a few long stretches: long to stream well, and few places to stay even."""
    return run * STRETCHES * w.n_shards // w.n_runs % w.n_shards


@Routine
def measure(work: int, shard: int, thread: int) -> None:
    """List a shard's rows, and total the absolute gradients and the hessians of each run."""
    w = work_at(work, 0)
    span, scratch = span_of(w, shard, 0), w.scratch + w.scratch_bytes * thread
    span.start = span.stop = shard * w.shard_rows
    for run in range(w.n_runs):
        if _shard_of(w, run) != shard:
            continue
        first = run * w.run
        n = smaller(w.run, w.n_sampled - first)
        rows, sampled, every = u32(w.rows + 4 * span.stop), i64(w.sampled), not w.sampled
        span.stop += n
        for i in range(n):
            rows[i] = first + i if every else sampled[first + i]
        for which in range(2 if w.hessian else 1):
            source = w.hessian if which else w.gradient
            values = source + 8 * first
            if not every or n % LANES:  # Gather them in whole lanes.
                values = scratch
                for i in range(n):
                    f64(values)[i] = f64(source)[rows[i]]
                put(values + 8 * n, floats(0.0))
            sizes = negated = floats(0.0)
            for at in range(0, 8 * n, 8 * LANES):
                some = floats_at(values + at)
                sizes, negated = sizes + larger(0 - some, some), larger(0 - some, negated)
            # A negative hessian is not allowed, so it spoils the total.
            f64(w.sums)[8 * run + which] = np.inf if which * largest(negated) > 0 else total(sizes)


@Routine
def quantise(work: int, shard: int, thread: int) -> None:
    """Pack a shard's derivatives, rounding up or down by an even dither so that sums are fair."""
    w = work_at(work, 0)
    span, packed, cell = span_of(w, shard, 0), i64(w.packed), 0
    gradient, hessian, varies = f64(w.gradient), f64(w.hessian or w.gradient), w.hessian != 0
    g_scale, h_scale, bits = w.gradient_scale, w.hessian_scale, w.bits & 63
    # The dither goes by a row's place in the whole table, whichever process holds it.
    turn = w.round * 0x7F4A7C15 + w.first_row * 0x9E3779B1 + 2**31
    first = span.start
    while first < span.stop:
        rows, n = u32(w.rows + 4 * first), smaller(w.run, span.stop - first)
        low, high, own = np.int64(rows[0]), np.int64(rows[n - 1]) + 1, 0
        for row in range(low, high):  # Unsampled rows too: a plain run vectorises.
            dither = np.int32(row * 0x9E3779B1 + turn) * 2.0**-32 + 0.5
            g = bits_of(np.floor(gradient[row] * g_scale + dither) + _ROUNDER) - _ROUNDER_BITS
            h = bits_of(np.floor(hessian[row] * h_scale + dither) + _ROUNDER) - _ROUNDER_BITS
            packed[row] = both = (g << bits) + (h if varies else 1)
            own += both
        if high - low > n:
            own = 0
            for i in range(n):
                own += packed[rows[i]]
        first, cell = first + n, cell + own
    i64(w.counts)[8 * shard] = cell


@Routine
def spread(work: int, node: int, thread: int) -> None:
    """Write out the sparse column that splits a leaf, to be read as a dense one."""
    w = work_at(work, 0)
    feature = candidate_at(w.best, node).feature
    f = feature_at(w.features, feature)
    column, zero = u8(w.column), f.zero
    for row in range(w.n_rows):
        column[row] = zero
    for entry in range(f.entry, feature_at(w.features, feature + 1).entry):
        column[i32(w.entry_rows)[entry]] = u8(w.entry_bins)[entry]


@Routine
def partition(work: int, shard: int, thread: int) -> None:
    """Deal a shard's rows of `w.small` to `w.left` and `w.right`, in order, without branches."""
    w = work_at(work, 0)
    best, span = candidate_at(w.best, w.small), span_of(w, shard, w.small)
    f, goes_left = feature_at(w.features, best.feature), u8(w.scratch + w.scratch_bytes * thread)
    if f.categorical:
        for bin in range(f.n_edges + 2):
            goes_left[bin] = ~(best.mask[bin >> 5] >> (bin & 31)) & 1
    else:
        highest = np.uint8(best.bin + 1)
        for bin in range(256):
            goes_left[bin] = np.uint8(bin) <= highest
        goes_left[0] = not best.missing_right
    column, orders = u8(w.column if w.sparse else w.columns + best.feature * w.n_rows), w.orders
    lefts, first_right = w.rows + 4 * span.start, w.rights + 4 * shard * w.shard_rows
    at, stop, rights = lefts, w.rows + 4 * span.stop, first_right
    while at + 4 * LANES <= stop:  # Both sides are written whole lanes, and keep what is theirs.
        sides = 0
        for lane in range(LANES):
            sides = 2 * sides + goes_left[column[u32(at)[lane]]]
        order = orders + 64 * sides
        pick(at, order + 32, rights)
        pick(at, order, lefts)
        n_bytes = 4 * count_bits(sides)
        at, lefts, rights = at + 4 * LANES, lefts + n_bytes, rights + 4 * LANES - n_bytes
    while at < stop:
        u32(lefts)[0] = u32(rights)[0] = row = u32(at)[0]
        n_bytes = 4 * goes_left[column[row]]
        at, lefts, rights = at + 4, lefts + n_bytes, rights + 4 - n_bytes
    copy(lefts, first_right, rights - first_right)
    n_left = (lefts - w.rows) // 4 - span.start
    left, right = span_of(w, shard, w.left), span_of(w, shard, w.right)
    right.start, right.stop = span.start + n_left, span.stop
    left.start, left.stop = span.start, right.start
    i64(w.counts)[8 * shard] = n_left


@Routine
def label(work: int, shard: int, thread: int) -> None:
    """Write the leaves of a shard's rows."""
    w = work_at(work, 0)
    rows, leaves = u32(w.rows), u8(w.leaf_ids)
    for number in range(w.n_leaves):
        span = span_of(w, shard, number)
        for i in range(span.start, span.stop):
            leaves[rows[i]] = number


@Routine
def label_by_replay(work: int, shard: int, thread: int) -> None:
    """Write a share of all rows' leaves, where some rows are in no shard."""
    w = work_at(work, 0)
    n_blocks = -(-w.n_rows // BLOCK)
    for block in range(n_blocks * shard // w.n_shards, n_blocks * (shard + 1) // w.n_shards):
        first = block * BLOCK
        n, bins = smaller(BLOCK, w.n_rows - first), w.columns + first
        replay(w.moves, w.n_leaves - 1, bins, w.n_rows, n, w.leaf_ids + first)


@Routine
def total_leaves(work: int, shard: int, thread: int) -> None:
    """Sum the exact gradients and hessians of each of a shard's runs, by leaf."""
    w = work_at(work, 0)
    gradient, hessian, sampled = f64(w.gradient), f64(w.hessian or w.gradient), i64(w.sampled)
    leaves, every, width = u8(w.leaf_ids), not w.sampled, 2 * w.n_leaves
    banks = f64(w.scratch + w.scratch_bytes * thread)
    for run in range(w.n_runs):
        if _shard_of(w, run) != shard:
            continue
        for i in range(BANKS * width):
            banks[i] = 0.0
        for i in range(run * w.run, smaller((run + 1) * w.run, w.n_sampled)):
            row = i if every else sampled[i]
            at = 2 * (BANKS * np.int64(leaves[row]) + (i & (BANKS - 1)))
            g, h = gradient[row], hessian[row]
            banks[at], banks[at + 1] = banks[at] + g, banks[at + 1] + h
        for i in range(width):
            j = BANKS * (i & ~1) + (i & 1)
            f64(w.sums)[width * run + i] = banks[j] + banks[j + 2] + banks[j + 4] + banks[j + 6]
