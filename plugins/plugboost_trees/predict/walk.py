"""Finding rows' leaves by walking down a tree: for few rows, few trees, or huge trees."""

import numpy as np

from plugboost.jit import inner, kernel
from plugboost_trees.compiled.intrinsics import f32, f64, i32, i64, records
from plugboost_trees.format import SPLIT

split_at = records(SPLIT)

# The addresses of a forest's arrays. `firsts` has each tree's first split and one more, and
# `first_levels` each split's first level.
FOREST = np.dtype(
    [
        (name, "i8")
        for name in ("splits", "firsts", "levels", "first_levels", "values", "outputs", "n_trees")
    ]
)
forest_at = records(FOREST)


@inner
def _walk_row(
    forest: int, row: int, stride: int, single: bool, scores: int, leaves: int, step: int
) -> None:
    """Add each tree's value to a row's `scores`; or, if that is 0, write the row's `leaves`."""
    f = forest_at(forest, 0)
    firsts, splits = i64(f.firsts), f.splits
    for tree in range(f.n_trees):
        first = firsts[tree]
        node = 0 if firsts[tree + 1] > first else -1
        while node >= 0:
            split = split_at(splits, first + node)
            cell = row + split.feature * stride
            x = np.float64(f32(cell)[0]) if single else f64(cell)[0]
            right = x > split.threshold
            if x != x:
                right = split.missing_right
            elif split.n_levels:
                levels = i32(f.levels + 4 * i64(f.first_levels)[first + node])
                low, n = 0, np.int64(split.n_levels)
                while n > 1:
                    low += (n >> 1) * (levels[low + (n >> 1)] <= x)
                    n -= n >> 1
                right = levels[low] == x
            node = split.right if right else split.left
        if scores:
            f64(scores + i32(f.outputs)[tree] * step)[0] += f64(f.values)[first + tree + ~node]
        else:
            i32(leaves + tree * step)[0] = ~node


@kernel
def walk(
    forest: int, X: int, row_stride: int, stride: int, single: bool, n: int, out: int, scores: bool
) -> None:
    """Fill `out`, in column-major order, with scores or with int32 leaves."""
    size = 8 if scores else 4
    for i in range(n):
        at = out + size * i
        _walk_row(forest, X + i * row_stride, stride, single, at * scores, at, size * n)


@kernel
def walk_sparse(
    forest: int, starts: int, columns: int, data: int, row: int, n: int, out: int, scores: bool
) -> None:
    """`walk` for a CSR matrix, each of whose rows is spread over the zeros of `row` in turn."""
    size, stride, single = 8 if scores else 4, np.int64(8), n < 0
    for i in range(n):
        for entry in range(i64(starts)[i], i64(starts)[i + 1]):
            f64(row)[i32(columns)[entry]] = f64(data)[entry]
        at = out + size * i
        _walk_row(forest, row, stride, single, at * scores, at, size * n)
        for entry in range(i64(starts)[i], i64(starts)[i + 1]):
            f64(row)[i32(columns)[entry]] = 0.0
