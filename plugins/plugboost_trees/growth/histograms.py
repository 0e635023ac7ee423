"""Summing a leaf's rows into its histogram, a block of features at a time.

Each thread adds rows to *tallies* of its own, a cell for each bin of one block, which stay in its
nearest cache. One pass then turns them into the histogram's cells and leaves them zero.
"""

from typing import Any

import numpy as np

from plugboost.jit import Routine, inner
from plugboost_trees.binning.layout import BLOCK, BLOCK_BYTES, STRIDE, block_at, feature_at
from plugboost_trees.compiled.intrinsics import call4, i64, prefetch, row_adder, u8, u32
from plugboost_trees.compiled.lanes import LANES, ints, ints_at, last, put, running_sums, total
from plugboost_trees.growth.rows import span_of
from plugboost_trees.growth.state import leaf_at, work_at

# The steps that a job takes for each block, as bits of `w.steps`.
FILL, MERGE, SCAN = 1, 2, 4
AHEAD = 24  # How many rows ahead to prefetch. A shard's rows have this many to spare.

_BLOCK_SIZE = BLOCK.itemsize
_add_row = row_adder(BLOCK_BYTES, STRIDE)


@Routine
def sum_block(work: int, task: int, thread: int) -> None:
    """Take `w.steps` for a block of the leaf `w.small`.

    A job that only fills has a task for each wide block and each slice of the rows. Later slices
    go to partial histograms, which the next job merges. A scan first takes the histogram from
    the parent's, if `w.large` holds that, which leaves the sibling's.
    """
    w = work_at(work, 0)
    part, block = 0, w.blocks + _BLOCK_SIZE * task
    if w.steps == FILL:
        part, block = task // w.n_wide, w.wide_blocks + _BLOCK_SIZE * (task % w.n_wide)
    b, size, scratch = block_at(block, 0), 8 * w.n_cells, w.scratch + w.scratch_bytes * thread
    histogram = w.histograms + size * leaf_at(w.leaves, w.small).slot
    if w.steps & FILL:
        for shard in range(w.n_shards * part // w.n_slices, w.n_shards * (part + 1) // w.n_slices):
            call4(w.fill, work, block, shard, scratch)
        _empty(w, b, scratch + w.tallies, w.partials + size * (part - 1) if part else histogram)
    first, stop = 8 * feature_at(w.features, b.start).cell, 8 * feature_at(w.features, b.stop).cell
    for part in range(w.n_slices - 1 if w.steps & MERGE else 0):
        other = w.partials + size * part
        for at in range(first, stop, 8 * LANES):
            put(histogram + at, ints_at(histogram + at) + ints_at(other + at))
    if w.steps & SCAN:
        if w.large >= 0:
            parent = w.histograms + size * leaf_at(w.leaves, w.large).slot
            for at in range(first, stop, 8 * LANES):
                put(parent + at, ints_at(parent + at) - ints_at(histogram + at))
            call4(w.scan, work, task, 1, scratch)
        call4(w.scan, work, task, 0, scratch)


@inner
def _empty(w: Any, b: Any, tallies: int, histogram: int) -> None:
    """Move a block's tallies into its part of a histogram."""
    for feature in range(b.start, b.stop):
        f = feature_at(w.features, feature)
        source, target = tallies + 8 * (f.tally - b.tally), histogram + 8 * f.cell
        if f.weight > 1:
            call4(w.peel, source, tallies - 8 * STRIDE, f.weight, f.n_digits)
            source = tallies - 8 * STRIDE
        source, is_number = source - 8 * f.lowest, not f.categorical
        if is_number:
            i64(source)[0] = 0
            source += 8
        before = ints(0)
        for at in range(0, 8 * f.n_cells, 8 * LANES):
            cells = ints_at(source + at)
            put(source + at, ints(0))
            if is_number:
                sums = running_sums(cells)
                cells, before = before + sums, before + last(sums)
            put(target + at, cells)


@Routine
def peel(bundle: int, own: int, weight: int, n_digits: int) -> None:
    """Take the highest digit out of a bundle's tallies, into tallies of its `own`."""
    size, sum_of_first = 8 * weight, ints(0)
    for at in range(0, size, 8 * LANES):
        sum_of_first = sum_of_first + ints_at(bundle + at)
    i64(own)[0] = total(sum_of_first)
    for digit in range(1, n_digits):
        sums = ints(0)
        for at in range(bundle, bundle + size, 8 * LANES):
            cells = ints_at(at + digit * size)
            put(at + digit * size, ints(0))
            put(at, ints_at(at) + cells)
            sums = sums + cells
        i64(own)[digit] = total(sums)


@Routine
def fill_dense(work: int, block: int, shard: int, scratch: int) -> None:
    """Add a shard's rows of the leaf `w.small` to a block's tallies."""
    w, b = work_at(work, 0), block_at(block, 0)
    span, rows, packed, tallies = (
        span_of(w, shard, w.small),
        u32(w.rows),
        w.packed,
        scratch + w.tallies,
    )
    data, width, n = b.data, b.width, b.n_bytes
    for i in range(span.start, span.stop):
        coming, row = np.int64(rows[i + AHEAD]), np.int64(rows[i])
        prefetch(data + coming * width)
        prefetch(packed + 8 * coming)
        _add_row(tallies, data + row * width, n, i64(packed)[row])


@Routine
def fill_chosen(work: int, block: int, shard: int, scratch: int) -> None:
    """`fill_dense` for the allowed features alone, which pays if they are few."""
    w, b = work_at(work, 0), block_at(block, 0)
    span, rows, packed = span_of(w, shard, w.small), u32(w.rows), w.packed
    data, width, tallies, chosen, n = b.data, b.width, i64(scratch + w.tallies), i64(scratch), 0
    for feature in range(b.start, b.stop):
        f = feature_at(w.features, feature)
        chosen[n] = byte = (f.tally - b.tally) // STRIDE
        n += f.allowed and not (n and chosen[n - 1] == byte)
    for i in range(span.start, span.stop if n else 0):
        coming, row = np.int64(rows[i + AHEAD]), np.int64(rows[i])
        prefetch(data + coming * width)
        prefetch(packed + 8 * coming)
        value, bins = i64(packed)[row], u8(data + row * width)
        for j in range(n):
            tallies[STRIDE * chosen[j] + bins[chosen[j]]] += value


@Routine
def fill_sparse(work: int, block: int, shard: int, scratch: int) -> None:
    """`fill_dense` for stored entries. The zeros are whatever those leave over."""
    w, b = work_at(work, 0), block_at(block, 0)
    span, rows, packed = span_of(w, shard, w.small), u32(w.rows), i64(w.packed)
    starts, entries = i64(b.starts), u32(b.data)
    tallies = scratch + w.tallies - 8 * b.tally
    whole = i64(scratch)[0] if shard else 0  # One task takes all shards, in order.
    for i in range(span.start, span.stop):
        value = packed[rows[i]]
        whole += value
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            i64(tallies)[entries[entry]] += value
    i64(scratch)[0] = whole
    for feature in range(b.start, b.stop if shard == w.n_shards - 1 else 0):
        f = feature_at(w.features, feature)
        own, rest = i64(tallies + 8 * f.tally), whole
        for bin in range(f.n_edges + 2):
            rest -= own[bin]
        own[f.zero] += rest
