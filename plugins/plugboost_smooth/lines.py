"""A basis of one straight line for each number and one value for each level of a category."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.basis import LARGEST, Basis, plus_product, read_columns
from plugboost_smooth.curves import Curves
from plugboost_smooth.monotone import Chain


@dataclass(frozen=True, eq=False)
class Lines(Basis):
    """Standardised numbers, then flags for missing values, then the levels of categories.

    A number's feature is ``(clip(x, low, high) - centre) / scale``, or 0 where that is not finite.

    Attributes:
        numbers: The columns of X that hold numbers. The next four arrays describe them.
        n_full: How many of them, the first, are mostly not zero. Only those are centred, so that
            sparse input stays sparse.
        gapped: The columns of X that get a flag for NaN and infinity.
        ordered: Those under a constraint, if any. There an infinity is not missing, but beyond all.
    """

    numbers: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    n_full: int
    gapped: np.ndarray
    categories: Curves
    ordered: np.ndarray | None = None
    kind = "lines"

    @property
    def n_features(self) -> int:
        return len(self.source)

    @cached_property
    def source(self) -> np.ndarray:
        return np.concatenate([self.numbers, self.gapped, self.categories.source])

    def features(self, X: Any, dtype: Any = np.float64) -> Any:
        parts: list[Any]
        X = self._capped(X)
        if sparse.issparse(X):
            full, thin = X[:, self.numbers[: self.n_full]], X[:, self.numbers[self.n_full :]]
            thin.data = self.standardise(thin.data, thin.indices + self.n_full)
            flags = X[:, self.gapped]
            flags.data = ~np.isfinite(flags.data)
            parts = [self.standardise(full.toarray(), slice(self.n_full)), thin, flags]
        else:
            numbers = self.standardise(X[:, self.numbers], slice(None))
            parts = [numbers, ~np.isfinite(X[:, self.gapped])]
        if len(self.categories.columns):
            parts.append(self.categories.features(X))
        if not any(map(sparse.issparse, parts)):
            return np.hstack(parts, dtype=dtype)
        return sparse.hstack([sparse.csr_array(part, dtype=dtype) for part in parts], format="csr")

    def product(self, coef: np.ndarray) -> Callable[[Any], np.ndarray]:
        from plugboost_smooth import compiled

        (slopes, jumps, levels), by_features = self.split(coef), super().product(coef)
        columns, places = np.unique(self.numbers, return_inverse=True)
        lines = np.column_stack([places, self.low, self.high, self.centre, self.scale])
        slopes = np.array(slopes, np.float64, order="C").reshape(len(lines), coef.shape[1])

        def times(X: Any) -> np.ndarray:
            if not isinstance(X, np.ndarray):
                return by_features(X)
            X, scores = self._capped(X), np.zeros((coef.shape[1], len(X))).T
            numbers = np.ascontiguousarray(X.T[columns], np.float64)
            compiled.add_lines(numbers, lines, slopes, scores.T)
            if len(jumps):  # Not by BLAS, whose threads would have to be held back.
                scores += np.einsum("ij,jk->ik", ~np.isfinite(X[:, self.gapped]), jumps)
            return scores + self.categories.times(X, levels) if len(levels) else scores

        return times

    def _capped(self, X: Any, columns: Any = None) -> Any:
        """With no infinity where it is `ordered`. `X` has these `columns`, by default all."""
        if self.ordered is None:
            return X
        columns = np.arange(X.shape[1]) if columns is None else columns
        limits = np.where(np.isin(columns, self.ordered), LARGEST, np.inf)
        if not sparse.issparse(X):
            return np.clip(X, -limits, limits)
        data = np.clip(X.data, -limits[X.indices], limits[X.indices])
        return sparse.csr_array((data, X.indices, X.indptr), X.shape)

    def standardise(self, x: np.ndarray, at: Any) -> np.ndarray:
        shifted = np.minimum(np.maximum(x, self.low[at]), self.high[at]) - self.centre[at]
        return np.where(np.isfinite(x), shifted, 0.0) / self.scale[at]

    def reads(self, coef: np.ndarray) -> np.ndarray:
        slopes, jumps, levels = self.split(coef)
        numbers = np.append(self.numbers[slopes.any(axis=1)], self.gapped[jumps.any(axis=1)])
        return np.union1d(numbers, self.categories.reads(levels))

    def reads_levels(self, coef: np.ndarray, column: int) -> np.ndarray:
        return self.categories.reads_levels(self.split(coef)[2], column)

    def pieces(self, coef: np.ndarray, mean: np.ndarray) -> Iterator[pb.Piece]:
        def line(place: int, X: np.ndarray) -> np.ndarray:
            X = self._capped(X, self.numbers[[place]])
            return (self.standardise(X, place) - means[place]) * slopes[place]

        def jump(place: int, X: np.ndarray) -> np.ndarray:
            X = self._capped(X, self.gapped[[place]])
            return (~np.isfinite(X) - shares[place]) * jumps[place]

        (slopes, jumps, levels), (means, shares, counts) = self.split(coef), self.split(mean)
        for place in np.flatnonzero(slopes.any(axis=1)).tolist():
            ends = np.array([self.low[place], self.high[place]])
            is_end = np.abs(ends) < LARGEST / 2
            rises = np.outer([0, 1, 0], slopes[place] / self.scale[place])
            rises = rises[[is_end[0], True, is_end[1]]]
            yield pb.Piece([self.numbers[place]], [ends[is_end]], partial(line, place), rises)
        for place, column in enumerate(self.gapped.tolist()):
            yield pb.Piece([column], [np.zeros(0)], partial(jump, place), 0 * jumps[[place]])
        yield from self.categories.pieces(levels, counts)

    def chains(self, monotone: np.ndarray) -> list[Chain]:
        ways = monotone[self.numbers]
        return [Chain(np.array([place]), int(ways[place])) for place in np.flatnonzero(ways)]

    def split(self, coef: np.ndarray) -> list[np.ndarray]:
        """The coefficients of the numbers, of the flags and of the levels."""
        first, last = len(self.numbers), len(self.numbers) + len(self.gapped)
        return [coef[:first], coef[first:last], coef[last:]]

    def to_onnx(self, graph: "pb.Graph", X: str, coef: np.ndarray) -> str:
        def is_missing(x: str) -> str:
            return graph.op("Or", graph.op("IsNaN", x), graph.op("IsInf", x))

        def capped(columns: np.ndarray) -> str:
            x = graph.columns(X, columns)
            if self.ordered is None:
                return x
            limits = self._capped(np.full((1, len(columns)), np.inf), columns)[0]
            held = graph.op("Min", graph.op("Max", x, -limits), limits)
            return graph.op("Where", graph.op("IsNaN", x), x, held)

        slopes, jumps, levels = self.split(coef)
        result = self.categories.to_onnx(graph, X, levels)
        if len(slopes):
            x = capped(self.numbers)
            held = graph.op("Min", graph.op("Max", x, self.low), self.high)
            z = graph.op("Div", graph.op("Sub", held, self.centre), self.scale)
            result = plus_product(graph, result, graph.op("Where", is_missing(x), 0.0, z), slopes)
        if len(jumps):
            flags = graph.cast(is_missing(capped(self.gapped)), np.float64)
            result = plus_product(graph, result, flags, jumps)
        return result

    def to_data(self) -> dict[str, Any]:
        names = ("numbers", "centre", "scale", "low", "high", "n_full", "gapped", "ordered")
        data = {name: getattr(self, name) for name in names}
        return data | {"categories": self.categories.to_data()}

    @classmethod
    def from_data(cls, record: "pb.Record") -> Self:
        numbers, n_full = read_columns(record, "numbers"), record.get("n_full", int)
        centre, scale, low, high = (
            record.array(name, np.float64, numbers.shape, finite=name in ("centre", "scale"))
            for name in ("centre", "scale", "low", "high")
        )
        record.check(0 <= n_full <= len(numbers) and (scale > 0).all(), "a line has no scale")
        categories = Curves.from_data(record.record("categories"))
        gapped = read_columns(record, "gapped")
        ordered = read_columns(record, "ordered") if record.has("ordered") else None
        return cls(numbers, centre, scale, low, high, n_full, gapped, categories, ordered)
