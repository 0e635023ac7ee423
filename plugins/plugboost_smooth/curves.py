"""A basis of one curve for each number and one value for each level of a category."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.projection import row_weights

SAMPLE_ROWS = 20_000
MIN_LEVEL_ROWS = 3
LARGEST = np.finfo(np.float64).max / 2  # Differences of values up to this do not overflow.


@dataclass(frozen=True, eq=False)
class Curves:
    """Hat functions at a number's knots, and indicators of a category's levels.

    A column has a feature for each of its knots, and a last one for a gap or any other level; in
    every row they sum to 1. A curve is straight between knots and flat beyond them.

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

    @classmethod
    def at(cls, columns: np.ndarray, levels: np.ndarray, knots: Sequence[np.ndarray]) -> "Curves":
        ended = [np.append(own, np.nan) for own in knots]
        starts = np.cumsum([0, *map(len, ended)])
        return cls(columns, levels[columns] > 0, np.concatenate([[], *ended]), starts)

    @cached_property
    def source(self) -> np.ndarray:
        """The column of X that each feature is made from."""
        return np.repeat(self.columns, np.diff(self.starts))

    def features(self, X: Any, dtype: Any = np.float64) -> Any:
        width = len(self.columns) + np.count_nonzero(~self.is_category)
        slots = np.empty((width, X.shape[0]), np.int32)
        values = np.ones(slots.shape, dtype)
        entry = 0
        for i, x in enumerate(np.array(dense(X[:, self.columns]).T, np.float64, order="C")):
            knots = self.knots[self.starts[i] : self.starts[i + 1]]
            last = len(knots) - 1
            if self.is_category[i]:
                found = np.searchsorted(knots, x)
                slots[entry] = np.where(knots[found] == x, found, last) + self.starts[i]
                entry += 1
                continue
            place = np.interp(x, knots[:-1], np.arange(last)) if last else np.zeros(len(x))
            place[np.isnan(x)] = last
            below = place.astype(np.int32)
            slots[entry] = below + self.starts[i]
            slots[entry + 1] = np.minimum(below + 1, last) + self.starts[i]
            values[entry + 1] = place - below
            values[entry] -= values[entry + 1]
            entry += 2
        pointers = np.arange(X.shape[0] + 1, dtype=np.int32) * np.int32(width)
        shape = X.shape[0], len(self.knots)
        matrix = sparse.csr_array((values.T.ravel(), slots.T.ravel(), pointers), shape)
        matrix.eliminate_zeros()
        return matrix


def dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def some_rows(n_rows: int, limit: int, seed: int) -> Any:
    """An index for all rows, or for a random `limit` of them."""
    if n_rows <= limit:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(n_rows, limit, replace=False))


def place_knots(x: np.ndarray, n_knots: int) -> np.ndarray:
    """Quantiles, closer in rank towards the ends, where values lie further apart."""
    x = np.sort(x[np.abs(x) < LARGEST]).astype(np.float64)
    distinct = np.unique(x)
    if len(distinct) <= n_knots:
        return distinct
    even = np.linspace(0, 1, n_knots)
    ranks = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    # A value that fills most of a column must not take most of the knots.
    repeats = np.minimum(np.diff(np.searchsorted(x, distinct), append=len(x)), len(x) / n_knots)
    mass = np.cumsum(repeats)
    return np.unique(distinct[np.searchsorted(mass, ranks * mass[-1]).clip(max=len(mass) - 1)])


class Evidence:
    """What the first gradient says about groups of rows, by a one-way analysis of variance."""

    def __init__(self, data: pb.Data) -> None:
        self.data, self.weight, total = data, row_weights(data), data.team.sum
        self.n_rows = total(len(self.weight))
        size = np.max(data.team.gather(np.abs(data.gradient).max(axis=0, initial=1e-300)), axis=0)
        pull = data.gradient / size
        pull -= self.weight[:, None] * total(pull.sum(axis=0)) / self.n_rows
        self.pull = pull / np.sqrt(total((pull**2).sum(axis=0)) / self.n_rows + 1e-300)

    def between(self, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, float]:
        """Each group's rows, and about the largest share of variance that the groups may hold."""
        parts = [None, self.weight, *self.pull.T]
        table = np.array([np.bincount(groups, part, n_groups) for part in parts], dtype=np.float64)
        counts, mass, *sums = self.data.team.sum(table)
        freedom = max(int(np.count_nonzero(counts)) - 1, 1)
        seen = (np.square(sums) / np.maximum(mass, 1e-300)).sum() / len(sums)
        return counts, (max(seen - freedom, 0) + np.sqrt(2 * freedom)) / self.n_rows

    def levels(self, column: int) -> tuple[np.ndarray, np.ndarray, float]:
        """A category's levels, but for the rarest, their counts, and the share of `between`."""
        n_levels = self.data.levels[column]
        codes = np.nan_to_num(dense(self.data.X[:, [column]])[:, 0], nan=n_levels).astype(np.intp)
        counts, share = self.between(codes, n_levels + 1)
        common = np.flatnonzero(counts[:-1] >= MIN_LEVEL_ROWS)
        return common, counts[common], share


def shrink_levels(share: float) -> float:
    """The penalty on a level's value, in rows.

    A random effect's would be noise over signal. Boosting fits the same levels again and again,
    which wears shrinkage away, so each step gets several times that.
    """
    return 4 / share
