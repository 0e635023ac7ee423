"""Passes over rows: fixed-point derivatives, histograms, partitions and leaf totals."""

from typing import Any

import numpy as np

from plugboost_trees.jit import inner
from plugboost_trees.machine import f64, i64, prefetch, u8, u32
from plugboost_trees.replay import BLOCK, move_at, replay
from plugboost_trees.state import CHUNK, STRIDE, feature_at, leaf_at

AHEAD = 24  # How many rows ahead to prefetch. The array of rows has this many to spare.


@inner
def measure(w: Any, chunk: int) -> None:
    """List a chunk of the sampled rows, and total their absolute gradients and their hessians."""
    first, n = chunk * CHUNK, min(CHUNK, w.n_sampled - chunk * CHUNK)
    rows, sampled = u32(w.rows + 4 * first), i64(w.sampled + 8 * first)
    if w.sampled:
        for i in range(n):
            rows[i] = sampled[i]
    else:
        for i in range(n):
            rows[i] = first + i
    for which in range(2 if w.hessian else 1):
        values = f64(w.hessian if which else w.gradient)
        a = b = c = d = 0.0
        for i in range(0, n - 3, 4):
            a, b = a + abs(values[rows[i]]), b + abs(values[rows[i + 1]])
            c, d = c + abs(values[rows[i + 2]]), d + abs(values[rows[i + 3]])
        for i in range(n & ~3, n):
            a += abs(values[rows[i]])
        f64(w.sums)[2 * chunk + which] = a + b + c + d


@inner
def quantise(w: Any, chunk: int) -> None:
    """Pack a chunk's derivatives, rounding up or down by an even dither so that sums are fair."""
    first, n = chunk * CHUNK, min(CHUNK, w.n_sampled - chunk * CHUNK)
    rows, packed = u32(w.rows + 4 * first), i64(w.packed)
    gradient, hessian, varies = f64(w.gradient), f64(w.hessian or w.gradient), w.hessian != 0
    g_scale, h_scale, bits, turn = w.gradient_scale, w.hessian_scale, w.bits, w.round * 0x7F4A7C15
    low, high = np.int64(rows[0]), np.int64(rows[n - 1]) + 1
    for row in range(low, high):  # Unsampled rows too: a plain run vectorises.
        dither = ((row * 0x9E3779B1 + turn) & 0xFFFFFFFF) * 2.0**-32
        g = np.floor(min(max(gradient[row] * g_scale, -4e18), 4e18) + dither)
        h = np.int64(min(hessian[row] * h_scale, 4e18) + dither) if varies else 1
        packed[row] = (np.int64(g) << bits) + h
    total = 0
    if high - low == n:
        for row in range(low, high):
            total += packed[row]
    else:
        for i in range(n):
            total += packed[rows[i]]
    i64(w.counts)[chunk] = total


@inner
def fill(w: Any, b: Any, start: int, stop: int, histogram: int, scratch: int) -> None:
    """Sum ``rows[start:stop]`` into a block's part of a histogram."""
    rows, packed = u32(w.rows), w.packed
    first_cell = feature_at(w.features, b.start).cell
    at, data, width, n = histogram + 8 * first_cell, b.data, b.width, b.stop - b.start
    cells = i64(at)
    if w.sparse:
        for cell in range(feature_at(w.features, b.stop).cell - first_cell):
            cells[cell] = 0
        starts = i64(b.starts)
        for i in range(start, stop):
            value = i64(packed)[rows[i]]
            for entry in range(starts[rows[i]], starts[rows[i] + 1]):
                i64(histogram)[u32(data)[entry]] += value
        return
    allowed, n_allowed = i64(scratch), 0
    for j in range(n):
        f = feature_at(w.features, b.start + j)
        allowed[n_allowed] = j
        n_allowed += f.allowed
        for cell in range(f.n_edges + 2):
            cells[j * STRIDE + cell] = 0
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
def partition(w: Any, start: int, stop: int, lefts_at: int) -> int:
    """Deal ``rows[start:stop]`` to the lefts and rights by the newest move, without branches."""
    move = move_at(w.moves, w.n_leaves - 1)
    column = u8(w.column if w.sparse else w.columns + move.feature * w.n_rows)
    rows, lefts, rights = u32(w.rows), u32(lefts_at + 4 * start), u32(w.rights + 4 * start)
    n_left = 0
    if move.categorical:
        for i in range(stop - start):
            row = rows[start + i]
            lefts[n_left] = rights[i - n_left] = row
            n_left += 1 - int((move.mask[column[row] >> 5] >> (column[row] & 31)) & 1)
    else:
        shift, above = move.shift, move.above
        for i in range(stop - start):
            row = rows[start + i]
            lefts[n_left] = rights[i - n_left] = row
            n_left += np.uint8(column[row] - shift) <= above
    return n_left


@inner
def copy_rows(source: int, target: int, n: int) -> None:
    for i in range(n):
        u32(target)[i] = u32(source)[i]


@inner
def label(w: Any, part: int) -> None:
    """Write a share of the rows' leaves from the leaves' own lists, which are in order."""
    first, stop = w.n_rows * part // w.n_slices, w.n_rows * (part + 1) // w.n_slices
    rows, leaves = u32(w.rows), u8(w.leaf_ids)
    for number in range(w.n_leaves):
        leaf = leaf_at(w.leaves, number)
        i, high, end = leaf.start, leaf.stop, leaf.stop
        while i < high:
            middle = (i + high) >> 1
            i, high = (middle + 1, high) if rows[middle] < first else (i, middle)
        while i < end and rows[i] < stop:
            leaves[rows[i]] = number
            i += 1


@inner
def route(w: Any, chunk: int) -> None:
    """Write a chunk of the rows' leaves by replay, which reaches unsampled rows too."""
    stop = min((chunk + 1) * CHUNK, w.n_rows)
    for first in range(chunk * CHUNK, stop, BLOCK):
        n = min(BLOCK, stop - first)
        replay(
            w.moves, w.n_leaves - 1, np.int64(0), w.columns + first, w.n_rows, n, w.leaf_ids + first
        )


@inner
def total_leaves(w: Any, chunk: int) -> None:
    """Sum a chunk of the sampled rows' exact gradients and hessians by leaf."""
    sums, leaves = f64(w.sums + 16 * w.n_leaves * chunk), u8(w.leaf_ids)
    gradient, hessian, sampled, every = (
        f64(w.gradient),
        f64(w.hessian),
        i64(w.sampled),
        not w.sampled,
    )
    varies = w.hessian != 0
    for i in range(2 * w.n_leaves):
        sums[i] = 0.0
    for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, w.n_sampled)):
        row = i if every else sampled[i]
        leaf = 2 * np.int64(leaves[row])
        sums[leaf] += gradient[row]
        if varies:
            sums[leaf + 1] += hessian[row]
