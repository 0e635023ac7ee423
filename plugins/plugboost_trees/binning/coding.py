"""From floats to bins of one byte, for growing trees and for predicting alike.

A *feature* is a column as bytes. Bin 0 holds missing values. For a number, bin ``1 + i`` lies
above ``i`` of the feature's edges. For a category, bin ``1 + i`` is the feature's level ``i``, and
the bin after the last is every other level. A column with too many edges or levels becomes several
features.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from plugboost.jit import Routine
from plugboost_trees.compiled.intrinsics import address, f32, f64, i64, u8
from plugboost_trees.compiled.lanes import count, floats_at, smaller

MAX_EDGES = 254
TILE = 256  # Rows. Their cells stay in the cache while one feature after another is coded.
_GUIDE_BYTES = 8 * 40


class Coder:
    """Each feature's column, whether it is a category, and its sorted edges or level codes."""

    def __init__(self, columns: Any, categorical: Any, tables: Sequence[np.ndarray]) -> None:
        sizes = [len(table) for table in tables]
        self.features = np.array([columns, categorical, sizes], dtype=np.int64).T.copy()
        self.columns, self.categorical, self.sizes = self.features.T
        self.tables = np.full((len(tables), 256), np.inf)
        for padded, table in zip(self.tables, tables, strict=True):
            padded[: len(table)] = table
        # The last entry of each 64, then of each 8: with the table, a search tree of three levels.
        self._guides = self.tables[:, np.r_[63:256:64, [255] * 4, 7:256:8]].copy(order="C")

    def reordered(self, order: np.ndarray) -> "Coder":
        tables = [self.tables[feature, : self.sizes[feature]] for feature in order.tolist()]
        return Coder(self.columns[order], self.categorical[order], tables)

    def code(self, X: np.ndarray, out: np.ndarray) -> None:
        """Write the bins of X's rows to ``out[feature, row]``, whose rows are contiguous."""
        arrays = self.features, self.tables, self._guides, out
        _code.function(*layout(X), len(X), len(self.tables), *map(address, arrays), out.strides[0])

    def code_runs(self, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The bins of `values` that hold one feature after another, as a CSC matrix does."""
        values, out = np.ascontiguousarray(values, np.float64), np.empty(len(values), np.uint8)
        source, about, table, guide, target = map(
            address, (values, self.features, self.tables, self._guides, out)
        )
        for i, (first, stop) in enumerate(pairwise(starts.tolist())):
            own = about + 24 * i, table + 2048 * i, guide + _GUIDE_BYTES * i
            _code.function(source + 8 * first, 8, 0, 0, stop - first, 1, *own, target + first, 0)
        return out


def layout(X: np.ndarray) -> tuple[int, int, int, bool]:
    """A float matrix's address, its strides in bytes, and whether it is float32."""
    return address(X), X.strides[0], X.strides[1], X.itemsize == 4


@Routine
def _code(
    X: int, row_stride: int, column_stride: int, single: int, n_rows: int,
    n_features: int, features: int, tables: int, guides: int, out: int, out_stride: int,
) -> None:  # fmt: skip
    """Search by comparing with eight entries at once, which takes no branch."""
    for first in range(0, n_rows, TILE):
        for feature in range(n_features):
            about, bins = i64(features + 24 * feature), u8(out + feature * out_stride)
            table, guide = tables + 2048 * feature, guides + _GUIDE_BYTES * feature
            column, is_category, size = X + about[0] * column_stride, about[1], about[2]
            for row in range(first, smaller(first + TILE, n_rows)):
                cell, below = column + row * row_stride, 0
                x = np.float64(f32(cell)[0]) if single else f64(cell)[0]
                if size >= 64:
                    below = 8 * count(x > floats_at(guide))
                if size >= 8:
                    below = 8 * (below + count(x > floats_at(guide + 64 + 8 * below)))
                below += count(x > floats_at(table + 8 * below))
                if is_category:
                    below += (size - below) * (f64(table)[below] != x)
                bins[row] = (below + 1) * (x == x)
