"""Passes over rows: fixed-point derivatives, histograms, partitions and leaf totals."""

from typing import Any

import numpy as np

from plugboost.jit import inner
from plugboost_trees.binning.layout import STRIDE, feature_at
from plugboost_trees.compiled.intrinsics import f64, i32, i64, prefetch, u8, u32
from plugboost_trees.growth.state import candidate_at, span_at
from plugboost_trees.predict.replay import BLOCK, replay

STRETCHES = 3
AHEAD = 24  # How many rows ahead to prefetch. A shard's rows have this many to spare.


@inner
def span_of(w: Any, shard: int, leaf: int) -> Any:
    """Where in `w.rows` a shard has a leaf's rows."""
    return span_at(w.spans, shard * (w.n_nodes + 4) + leaf)


@inner
def _shard_of(w: Any, first: int) -> int:
    """Each shard gets a few long stretches: long to stream well, and few places to stay even."""
    n_runs = -(-w.n_sampled // w.run)
    return first // w.run * STRETCHES * w.n_shards // n_runs % w.n_shards


@inner
def _size(value: float, least: float) -> float:
    """The absolute value; or, for one that is not allowed, a number that spoils the total."""
    return abs(value) if value >= least else np.inf


@inner
def measure(w: Any, shard: int) -> None:
    """List a shard's rows, and total the absolute gradients and the hessians of each run."""
    span = span_of(w, shard, 0)
    span.start = span.stop = shard * w.shard_rows
    for first in range(0, w.n_sampled, w.run):
        if _shard_of(w, first) != shard:
            continue
        n = min(w.run, w.n_sampled - first)
        rows, sampled = u32(w.rows + 4 * span.stop), i64(w.sampled + 8 * first)
        span.stop += n
        if w.sampled:
            for i in range(n):
                rows[i] = sampled[i]
        else:
            for i in range(n):
                rows[i] = first + i
        for which in range(2 if w.hessian else 1):
            values, least = f64(w.hessian if which else w.gradient), 0.0 if which else -np.inf
            a = b = c = d = 0.0
            for i in range(0, n - 3, 4):
                a, b = a + _size(values[rows[i]], least), b + _size(values[rows[i + 1]], least)
                c, d = c + _size(values[rows[i + 2]], least), d + _size(values[rows[i + 3]], least)
            for i in range(n & ~3, n):
                a += _size(values[rows[i]], least)
            f64(w.sums)[8 * (first // w.run) + which] = a + b + c + d


@inner
def quantise(w: Any, shard: int) -> None:
    """Pack a shard's derivatives, rounding up or down by an even dither so that sums are fair."""
    span, packed, total = span_of(w, shard, 0), i64(w.packed), 0
    gradient, hessian, varies = f64(w.gradient), f64(w.hessian or w.gradient), w.hessian != 0
    g_scale, h_scale, bits = w.gradient_scale, w.hessian_scale, w.bits
    # The dither goes by a row's place in the whole table, whichever process holds it.
    turn = w.round * 0x7F4A7C15 + w.first_row * 0x9E3779B1
    for first in range(span.start, span.stop, w.run):
        rows, n = u32(w.rows + 4 * first), min(w.run, span.stop - first)
        low, high = np.int64(rows[0]), np.int64(rows[n - 1]) + 1
        for row in range(low, high):  # Unsampled rows too: a plain run vectorises.
            dither = ((row * 0x9E3779B1 + turn) & 0xFFFFFFFF) * 2.0**-32
            g = np.floor(min(max(gradient[row] * g_scale, -4e18), 4e18) + dither)
            h = np.int64(min(hessian[row] * h_scale, 4e18) + dither) if varies else 1
            packed[row] = (np.int64(g) << bits) + h
        if high - low == n:
            for row in range(low, high):
                total += packed[row]
        else:
            for i in range(n):
                total += packed[rows[i]]
    i64(w.counts)[8 * shard] = total


@inner
def clear(w: Any, b: Any, histogram: int) -> None:
    """Zero a block's part of a histogram."""
    for feature in range(b.start, b.stop):
        f = feature_at(w.features, feature)
        cells = i64(histogram + 8 * f.cell)
        for cell in range(f.n_edges + 2):
            cells[cell] = 0


@inner
def fill(w: Any, b: Any, start: int, stop: int, histogram: int, scratch: int) -> None:
    """Add ``rows[start:stop]`` to a block's part of a histogram."""
    rows, packed = u32(w.rows), w.packed
    first_cell = feature_at(w.features, b.start).cell
    at, data, width, n = histogram + 8 * first_cell, b.data, b.width, b.stop - b.start
    cells = i64(at)
    if w.sparse:
        starts = i64(b.starts)
        for i in range(start, stop):
            value = i64(packed)[rows[i]]
            for entry in range(starts[rows[i]], starts[rows[i] + 1]):
                i64(histogram)[u32(data)[entry]] += value
        return
    allowed, n_allowed = i64(scratch), 0
    for j in range(n):
        allowed[n_allowed] = j
        n_allowed += feature_at(w.features, b.start + j).allowed
    n = n if 3 * n_allowed > 2 * n else 0  # With few columns sampled, it pays to pick them out.
    n_allowed = 0 if n else n_allowed
    for i in range(start, stop):
        coming, row = np.int64(rows[i + AHEAD]), np.int64(rows[i])
        prefetch(data + coming * width)
        prefetch(packed + 8 * coming)
        value, bins, own, left = i64(packed)[row], data + row * width, at, n
        while left >= 4:
            four, cell4 = u8(bins), i64(own)
            b0, b1, b2, b3 = four[0], four[1], four[2], four[3]
            cell4[b0] += value
            cell4[STRIDE + b1] += value
            cell4[2 * STRIDE + b2] += value
            cell4[3 * STRIDE + b3] += value
            bins, own, left = bins + 4, own + 32 * STRIDE, left - 4
        for j in range(n_allowed):
            cells[STRIDE * allowed[j] + u8(bins)[allowed[j]]] += value
        if left > 0:
            i64(own)[u8(bins)[0]] += value
        if left > 1:
            i64(own)[STRIDE + u8(bins)[1]] += value
        if left > 2:
            i64(own)[2 * STRIDE + u8(bins)[2]] += value


@inner
def spread(w: Any) -> None:
    """Write out the sparse column that splits the leaf `w.small`, to be read as a dense one."""
    if not w.sparse:
        return
    feature = candidate_at(w.best, w.small).feature
    f = feature_at(w.features, feature)
    column, zero = u8(w.column), f.zero
    for row in range(w.n_rows):
        column[row] = zero
    for entry in range(f.entry, feature_at(w.features, feature + 1).entry):
        column[i32(w.entry_rows)[entry]] = u8(w.entry_bins)[entry]


@inner
def partition(w: Any, shard: int) -> None:
    """Deal a shard's rows of `w.small` to `w.left` and `w.right`, in order, without branches."""
    best, span = candidate_at(w.best, w.small), span_of(w, shard, w.small)
    column = u8(w.column if w.sparse else w.columns + best.feature * w.n_rows)
    rows, rights = u32(w.rows + 4 * span.start), u32(w.rights + 4 * shard * w.shard_rows)
    n, n_left = span.stop - span.start, 0
    if feature_at(w.features, best.feature).categorical:
        for i in range(n):
            rows[n_left] = rights[i - n_left] = row = rows[i]
            n_left += 1 - int((best.mask[column[row] >> 5] >> (column[row] & 31)) & 1)
    else:
        shift, above = np.uint8(best.missing_right), np.uint8(best.bin + 1 - best.missing_right)
        for i in range(n):
            rows[n_left] = rights[i - n_left] = row = rows[i]
            n_left += int(np.uint8(column[row] - shift) <= above)
    for i in range(n - n_left):
        rows[n_left + i] = rights[i]
    left, right = span_of(w, shard, w.left), span_of(w, shard, w.right)
    right.start, right.stop = span.start + n_left, span.stop
    left.start, left.stop = span.start, right.start
    i64(w.counts)[8 * shard] = n_left


@inner
def label(w: Any, shard: int) -> None:
    """Write a shard's share of all rows' leaves; by replay, if some are in no list."""
    rows, leaves = u32(w.rows), u8(w.leaf_ids)
    for number in range(0 if w.sampled else w.n_leaves):
        span = span_of(w, shard, number)
        for i in range(span.start, span.stop):
            leaves[rows[i]] = number
    for first in range(shard * BLOCK, w.n_rows if w.sampled else 0, w.n_shards * BLOCK):
        n, bins = min(BLOCK, w.n_rows - first), w.columns + first
        replay(w.moves, w.n_leaves - 1, np.int64(0), bins, w.n_rows, n, w.leaf_ids + first)


@inner
def total_leaves(w: Any, shard: int) -> None:
    """Sum the exact gradients and hessians of each of a shard's runs, by leaf."""
    gradient, hessian, sampled = f64(w.gradient), f64(w.hessian), i64(w.sampled)
    leaves, every, varies = u8(w.leaf_ids), not w.sampled, w.hessian != 0
    for first in range(0, w.n_sampled, w.run):
        if _shard_of(w, first) != shard:
            continue
        sums = f64(w.sums + 16 * w.n_leaves * (first // w.run))
        for i in range(2 * w.n_leaves):
            sums[i] = 0.0
        for i in range(first, min(first + w.run, w.n_sampled)):
            row = i if every else sampled[i]
            leaf = 2 * np.int64(leaves[row])
            sums[leaf] += gradient[row]
            if varies:
                sums[leaf + 1] += hessian[row]
