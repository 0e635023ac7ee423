"""From floats to bins of one byte, for growing trees and for predicting alike.

A *feature* is a column as bytes. Bin 0 holds missing values. For a number, bin ``1 + i`` lies
above ``i`` of the feature's edges. For a category, bin ``1 + i`` is the feature's level ``i``, and
the bin after the last is every other level. A column with too many edges or levels becomes several
features.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plugboost.jit import kernel
from plugboost_trees.compiled.intrinsics import address, f32, f64, i64, u8

MAX_EDGES = 254
TILE = 256


class Coder:
    """Each feature's column, whether it is a category, and its sorted edges or level codes."""

    def __init__(self, columns: Any, categorical: Any, tables: Sequence[np.ndarray]) -> None:
        sizes = [len(table) for table in tables]
        self.features = np.array([columns, categorical, sizes], dtype=np.int64).T.copy()
        self.columns, self.categorical, self.sizes = self.features.T
        self.tables = np.full((len(tables), 256), np.inf)
        for padded, table in zip(self.tables, tables, strict=True):
            padded[: len(table)] = table

    def code(self, X: np.ndarray, out: np.ndarray, features: slice = slice(None)) -> None:
        """Write the bins of X's rows to ``out[feature, row]``, whose rows are contiguous."""
        chosen, scratch = self.features[features], np.empty(2 * TILE)
        _code(
            *layout(X), len(X), address(chosen), len(chosen), address(self.tables[features]),
            address(out), out.strides[0], address(scratch),
        )  # fmt: skip

    def code_runs(self, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The bins of `values` that hold one feature after another, as a CSC matrix does."""
        values, starts = np.ascontiguousarray(values, np.float64), starts.astype(np.int64)
        out, scratch = np.empty(len(values), np.uint8), np.empty(2 * TILE)
        arrays = values, starts, self.features, self.tables, out, scratch
        _code_runs(len(self.tables), *map(address, arrays))
        return out


def layout(X: np.ndarray) -> tuple[int, int, int, bool]:
    """A float matrix's address, its strides in bytes, and whether it is float32."""
    return address(X), X.strides[0], X.strides[1], X.itemsize == 4


@kernel
def _code(
    X: int,
    row_stride: int,
    column_stride: int,
    single: bool,
    n_rows: int,
    features: int,
    n_features: int,
    tables: int,
    out: int,
    out_stride: int,
    scratch: int,
) -> None:
    """Binary searches without branches, for a tile of rows in step, so that they overlap."""
    values, below = f64(scratch), i64(scratch + 8 * TILE)
    for first in range(0, n_rows, TILE):
        n = min(TILE, n_rows - first)
        for feature in range(n_features):
            about, table = i64(features + 24 * feature), f64(tables + 2048 * feature)
            at, size = X + first * row_stride + about[0] * column_stride, about[2]
            for i in range(n):
                cell = at + i * row_stride
                values[i] = np.float64(f32(cell)[0]) if single else f64(cell)[0]
                below[i] = 0
            step = 128
            while step > size:
                step >>= 1
            while step:
                for i in range(n):
                    below[i] += step * (table[below[i] + step - 1] < values[i])
                step >>= 1
            if about[1]:
                for i in range(n):
                    below[i] = below[i] if table[below[i]] == values[i] else size
            bins = u8(out + feature * out_stride + first)
            for i in range(n):
                bins[i] = (below[i] + 1) * (values[i] == values[i])


@kernel
def _code_runs(
    n_features: int, values: int, starts: int, features: int, tables: int, out: int, scratch: int
) -> None:
    zero, one, single = np.int64(0), np.int64(1), np.bool_(False)
    for feature in range(n_features):
        first, stop = i64(starts)[feature], i64(starts)[feature + 1]
        about, table = features + 24 * feature, tables + 2048 * feature
        at = values + 8 * first
        _code(
            at, 8 * one, zero, single, stop - first, about, one, table, out + first, zero, scratch
        )
