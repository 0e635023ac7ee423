"""A basis of one curve for each number and one value for each level of a category."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.basis import Basis, dense, plus_product, read_columns
from plugboost_smooth.monotone import Chain


def ended(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays end to end, each followed by a NaN."""
    end = np.array([np.nan])
    return np.concatenate([end[:0], *(each for part in parts for each in (part, end))])


@dataclass(frozen=True, eq=False)
class Curves(Basis):
    """Hat functions at a number's knots, and indicators of a category's levels.

    A column has a feature for each of its knots, and a last one for a missing value or any other
    level; in every row they sum to 1. A curve is straight between knots and flat beyond them.

    Attributes:
        columns: The columns of X that are used.
        is_category: For each of them.
        knots: Their sorted knots or level codes, end to end; each column's end with a NaN, which
            stands for its last feature.
        starts: Where each column's knots, and so its features, start; then where the last end.
    """

    columns: np.ndarray
    is_category: np.ndarray
    knots: np.ndarray
    starts: np.ndarray
    kind = "curves"

    @classmethod
    def at(cls, columns: np.ndarray, levels: np.ndarray, knots: Sequence[np.ndarray]) -> "Curves":
        starts = np.cumsum([0, *(len(own) + 1 for own in knots)])
        return cls(columns, levels[columns] > 0, ended(knots), starts)

    @property
    def n_features(self) -> int:
        return len(self.knots)

    @cached_property
    def source(self) -> np.ndarray:
        return np.repeat(self.columns, np.diff(self.starts))

    def locate(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """By column and row: the feature at or below each cell, and the share of the next."""
        from plugboost_smooth import compiled

        shares = np.ascontiguousarray(dense(X[:, self.columns]).T, np.float64)
        slots = np.empty(shares.shape, np.uint32)
        compiled.locate(shares, self.is_category, self.knots, self.starts, slots)
        return slots, shares

    def features(self, X: Any, dtype: Any = np.float64) -> Any:
        slots, shares = self.locate(X)
        indices = np.empty((*slots.T.shape, 2), np.int32)
        values = np.empty(indices.shape, dtype)
        indices[:, :, 0], indices[:, :, 1] = slots.T, (slots + (shares > 0)).T
        values[:, :, 0], values[:, :, 1] = 1 - shares.T, shares.T
        pointers = np.arange(X.shape[0] + 1, dtype=np.int32) * np.int32(2 * len(slots))
        shape = X.shape[0], len(self.knots)
        matrix = sparse.csr_array((values.ravel(), indices.ravel(), pointers), shape)
        matrix.eliminate_zeros()
        return matrix

    def product(self, coef: np.ndarray) -> Callable[[Any], np.ndarray]:
        return partial(self.times, coef=np.ascontiguousarray(coef, np.float64))

    def times(self, X: Any, coef: np.ndarray) -> np.ndarray:
        """``features(X) @ coef``."""
        from plugboost_smooth import compiled

        if coef.ndim != 2 or len(coef) != len(self.knots):
            raise ValueError(f"{len(self.knots)} features cannot take the shape {coef.shape}.")
        out = np.zeros((X.shape[0], coef.shape[1]))
        compiled.interpolate(*self.locate(X), np.ascontiguousarray(coef, np.float64), out)
        return out

    def embed(self, X: Any, tiles: np.ndarray) -> np.ndarray:
        """`times` for many outputs, with ``lanes.tiled(coef.T)``; and zeros to fill the tiles."""
        from plugboost_smooth import compiled

        if tiles.shape[1] != len(self.knots):
            raise ValueError(f"{len(self.knots)} features cannot take {tiles.shape[1]} values.")
        out = np.zeros((X.shape[0], tiles.shape[0] * tiles.shape[2]))
        compiled.embed(*self.locate(X), tiles, out)
        return out

    def reads(self, coef: np.ndarray) -> np.ndarray:
        lasts = np.repeat(self.starts[1:] - 1, np.diff(self.starts))
        return np.unique(self.source[np.any(coef != coef[lasts], axis=1)])

    def reads_levels(self, coef: np.ndarray, column: int) -> np.ndarray:
        own = np.flatnonzero(self.source == column)
        return self.knots[own[np.any(coef[own] != coef[own[-1:]], axis=1)]].astype(np.intp)

    def alone(self, place: int) -> tuple["Curves", slice]:
        """One of the curves, for a matrix of its column only; and which features are its."""
        own = slice(*self.starts[place : place + 2])
        ends = np.array([0, own.stop - own.start])
        return Curves(ends[:1], self.is_category[[place]], self.knots[own], ends), own

    def pieces(self, coef: np.ndarray, mean: np.ndarray) -> Iterator[pb.Piece]:
        for place, column in enumerate(self.columns.tolist()):
            (alone, own), is_category = self.alone(place), self.is_category[place]
            knots, values = alone.knots, coef[own] - mean[own] @ coef[own]
            marks, slopes = knots[:-1], None
            if is_category:
                marks = alone.reads_levels(coef[own], 0)
            elif len(marks):
                rises = np.diff(values[:-1], axis=0) / np.diff(marks)[:, None]
                slopes = np.pad(rises, ((1, 1), (0, 0)))
            yield pb.Piece([column], [marks], alone.product(values), slopes)

    def chains(self, monotone: np.ndarray) -> list[Chain]:
        curves = zip(self.starts[:-1], self.starts[1:] - 1, monotone[self.columns], strict=True)
        return [Chain(np.arange(a, b), int(way)) for a, b, way in curves if way and b - a > 1]

    def to_onnx(self, graph: "pb.Graph", X: str, coef: np.ndarray) -> str:
        """A curve is its first knot's value, plus a ramp for the rise to each next knot."""
        knots, firsts, lasts = self.knots, self.starts[:-1], self.starts[1:] - 1
        is_number = ~self.is_category
        result = graph.op("Add", graph.zeros(X), coef[firsts[is_number]].sum(axis=0))
        if is_number.any():
            is_missing = graph.op("IsNaN", graph.columns(X, self.columns[is_number]))
            jumps = (coef[lasts] - coef[firsts])[is_number]
            result = plus_product(graph, result, graph.cast(is_missing, np.float64), jumps)
        widths = np.diff(knots, append=np.nan)
        ramps = np.flatnonzero(np.repeat(is_number, np.diff(self.starts)) & (widths > 0))
        if len(ramps):
            x = graph.columns(X, self.source[ramps])
            way = graph.op("Div", graph.op("Sub", x, knots[ramps]), widths[ramps])
            way = graph.op("Clip", graph.op("Where", graph.op("IsNaN", x), 0.0, way), 0.0, 1.0)
            result = plus_product(graph, result, way, coef[ramps + 1] - coef[ramps])
        for i in np.flatnonzero(self.is_category):
            codes = knots[firsts[i] : lasts[i]].astype(np.intp)
            table = np.tile(coef[lasts[i]], (codes.max(initial=0) + 3, 1))
            table[codes] = coef[firsts[i] : lasts[i]]
            result = graph.op("Add", result, graph.lookup(X, self.columns[i], table))
        return result

    def to_data(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("columns", "is_category", "knots", "starts")}

    @classmethod
    def from_data(cls, record: "pb.Record") -> Self:
        """Compiled code trusts these arrays."""
        columns = read_columns(record, "columns")
        knots = record.array("knots", np.float64, (None,), finite=False)
        starts = record.indices("starts", len(knots) + 1, (len(columns) + 1,)).astype(np.int64)
        in_order = starts[0] == 0 and starts[-1] == len(knots) and (np.diff(starts) > 0).all()
        record.check(in_order, "the curves do not divide the knots between them")
        is_end = np.isin(np.arange(len(knots)), starts - 1)
        record.check(
            np.where(is_end, np.isnan(knots), np.abs(knots) <= 1e300), "a knot is no number"
        )
        record.check(~(np.diff(knots) <= 0), "a curve's knots are not in order")
        curves = cls(columns, record.array("is_category", bool, columns.shape), knots, starts)
        is_code = np.repeat(curves.is_category, np.diff(starts)) & ~is_end
        codes, limits = knots[is_code], record.levels[curves.source[is_code]]
        record.check(
            (codes >= 0) & (codes < limits) & (codes % 1 == 0), "a curve has no such level"
        )
        return curves
