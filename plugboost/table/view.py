"""A learner's view of the feature matrix: only what it can use, in a form that it can use."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.base.arrays import Index, Matrix
from plugboost.base.team import Team, chunks

VALUE, MISSING = -1, -2
EVERYTHING = -1  # In `View.known`.
MAX_DENSE_CELLS = 50_000_000
"""The largest sparse table that is made dense for a learner: 400 MB of float64."""
# A category's one-hot columns: enough to be of use in any table, and few enough to solve for.
MIN_ONE_HOT, MAX_ONE_HOT = 32, 1024
MIN_LEVEL_ROWS = 3  # A column for fewer rows would fit their noise.
COMMON_SHARE = 20  # But a level with one row in this many is common, however small the table.


@dataclass(frozen=True, eq=False)
class View:
    """A map from the feature matrix to a learner's columns. The arrays describe those columns.

    Attributes:
        source: The feature that each is made from.
        level: `VALUE` for the feature itself, `MISSING` for 1 where it is missing, or a level's
            code for 1 where it is that level.
        fill: Of shape ``(3, columns)``: what replaces NaN, infinity and minus infinity.
            None leaves them as they are.
        sparse: Whether sparse input stays sparse.
        known: None, unless a warm start has since added to the schema. Then for each column how
            many of its feature's levels there were, 0 if it was empty, or `EVERYTHING`. Whatever
            was added counts as missing.
        zero: None, unless another library's trees read it. Then a cell that sparse input leaves
            out counts as missing; and so does a number up to this size, given for each column.
    """

    source: np.ndarray
    level: np.ndarray
    fill: np.ndarray | None = None
    sparse: bool = False
    known: np.ndarray | None = None
    zero: np.ndarray | None = None
    VALUE = VALUE

    @classmethod
    def learn(
        cls,
        X: Matrix,
        levels: np.ndarray,
        allowed: np.ndarray,
        takes: Collection[str],
        who: str,
        team: Team | None = None,
    ) -> "View":
        """The view of the `allowed` features for a learner that `takes` these things."""
        team, stays_sparse = team or Team(1), "sparse" in takes
        if sparse.issparse(X) and not stays_sparse and X.shape[0] * len(allowed) > MAX_DENSE_CELLS:
            raise ValueError(
                f"The learner {who} does not take sparse input, and X is too large to be made "
                f"dense (over {MAX_DENSE_CELLS:,} cells). Hold it to some columns, or leave it out."
            )
        if {"missing", "infinity", "categories"} <= set(takes):
            return cls(allowed, np.full(len(allowed), VALUE), None, stays_sparse)
        fill, has_missing = np.zeros((3, X.shape[1])), np.zeros(X.shape[1], bool)
        own = allowed if 2 * len(allowed) < X.shape[1] else slice(None)  # Few are worth a copy.
        fill[:, own], has_missing[own] = _describe(X[:, own], team)
        is_hot = (levels[allowed] > 0) & ("categories" not in takes)
        plain, hot = allowed[~is_hot], allowed[is_hot]
        flagged = hot if "missing" in takes else allowed
        pairs: list[tuple[Any, Any]] = [(plain, VALUE), (flagged[has_missing[flagged]], MISSING)]
        pairs += [(f, _common_levels(X[:, f], levels[f], len(hot), team)) for f in hot]
        source, level = np.hstack([np.broadcast_arrays(*pair) for pair in pairs])
        if not len(source):  # Only rare levels: a constant column is left.
            source, level = allowed[:1], np.array([MISSING])
        if "missing" in takes:
            fill[0] = np.nan
        if "infinity" in takes:
            fill[1:] = [[np.inf], [-np.inf]]
        order = np.argsort(source, kind="stable")
        return cls(source[order], level[order], fill[:, source[order]], stays_sparse)

    def knowing(self, known: np.ndarray) -> "View":
        """This view, blind to what has been added to the schema. `known` is given by feature."""
        own = known[self.source]
        if self.known is not None:
            own = np.where(self.known == EVERYTHING, own, self.known)
        return self if (own == EVERYTHING).all() else replace(self, known=own)

    @cached_property
    def limits(self) -> np.ndarray | None:
        """For each column, the value from which on its feature counts as missing, or NaN."""
        if self.known is None:
            return None
        return np.select([self.known == EVERYTHING, self.known == 0], [np.nan, -np.inf], self.known)

    def _hide_added(self, X: Matrix, limits: np.ndarray) -> np.ndarray:
        X = X.toarray() if sparse.issparse(X) else X.copy(order="K")
        limited = ~np.isnan(limits)
        for feature, limit in dict(zip(self.source[limited], limits[limited], strict=True)).items():
            X[X[:, feature] >= limit, feature] = np.nan
        return X

    @cached_property
    def _in_order(self) -> bool:
        return np.array_equal(self.source, np.arange(len(self.source)))

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns that are values, flags of missing values, and flags of levels."""
        masks = self.level == VALUE, self.level == MISSING, self.level >= 0
        return np.flatnonzero(masks[0]), np.flatnonzero(masks[1]), np.flatnonzero(masks[2])

    def __call__(self, X: Matrix) -> Matrix:
        return self._apply(X if self.limits is None else self._hide_added(X, self.limits))

    def _apply(self, X: Matrix) -> Matrix:
        values, flags, hot = self._kinds
        if isinstance(X, np.ndarray) and len(values) < len(self.source):
            seen = np.empty((len(X), len(self.source)), order="F")
            seen[:, values] = self._filled(X[:, self.source[values]], values)
            seen[:, flags] = np.isnan(X[:, self.source[flags]])
            seen[:, hot] = X[:, self.source[hot]] == self.level[hot]
            return seen
        if not isinstance(X, np.ndarray) and len(hot):
            return self._apply(X.toarray())
        if not (self._in_order and X.shape[1] == len(self.source)):
            X = X[:, self.source]
        if self.zero is not None:
            X = X if isinstance(X, np.ndarray) else absent_as_nan(X)
            X = np.where(np.abs(X) <= self.zero, np.nan, X) if self.zero.max() >= 0 else X
        if isinstance(X, np.ndarray):
            return self._filled(X, slice(None))
        if self.fill is not None:
            data = self._filled(X.data, X.indices)
            if len(flags):
                data = np.where(self.level[X.indices] == MISSING, np.isnan(X.data), data)
            X = sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
        return X if self.sparse else X.toarray()

    def _filled(self, values: np.ndarray, columns: Index) -> np.ndarray:
        if self.fill is None:
            return values
        finite = np.isfinite(values)
        if finite.all():
            return values.astype(np.float64, copy=False)
        filled, where = values.astype(np.float64), np.nonzero(~finite)
        cases = (filled[where] > 0) + 2 * (filled[where] < 0)
        filled[where] = self.fill[cases, np.arange(len(self.source))[columns][where[-1]]]
        return filled


def absent_as_nan(X: Matrix) -> np.ndarray:
    """A sparse matrix of floats as an array, with NaN in the cells that it leaves out."""
    stored, dense = X.tocoo(), np.full(X.shape, np.nan, X.dtype)
    dense[stored.row, stored.col] = stored.data
    return dense


def _describe(X: Matrix, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, highest and lowest finite value, and whether any is missing."""
    if sparse.issparse(X):
        own = _sparse_totals(X)
    else:
        own = _merge(team.map(lambda rows: _totals(X[rows]), chunks(*X.shape)))
    total, count, n_missing, high, low = _merge(team.gather(own))
    mean = np.clip(total / np.maximum(count, 1), low, high)
    return np.where(count > 0, [np.nan_to_num(mean), high, low], 0.0), n_missing > 0


@np.errstate(over="ignore", invalid="ignore")
def _totals(X: np.ndarray) -> np.ndarray:
    """For each column: the sum and count of finite values, the NaNs, and the finite extremes."""
    X = np.asfortranarray(X, dtype=np.float64)  # The same sums, whatever the container's layout.
    finite = np.isfinite(X)
    count, n_missing = np.full(X.shape[1], len(X)), np.zeros(X.shape[1])
    if not finite.all():
        count, n_missing = finite.sum(axis=0), np.isnan(X).sum(axis=0)
        X = np.where(finite, X, np.nan)
    high, low = np.fmax.reduce(X, initial=-np.inf), np.fmin.reduce(X, initial=np.inf)
    total = (X if finite.all() else np.where(finite, X, 0)).sum(axis=0)
    return np.array([total, count, n_missing, high, low])


def _sparse_totals(X: Matrix) -> np.ndarray:
    n_rows, width = X.shape
    finite = np.isfinite(X.data)
    columns, values = X.indices[finite], X.data[finite].astype(np.float64)
    has_zeros = np.bincount(X.indices, minlength=width) < n_rows
    high, low = np.where(has_zeros, 0, -np.inf), np.where(has_zeros, 0, np.inf)
    np.maximum.at(high, columns, values)
    np.minimum.at(low, columns, values)
    count = n_rows - np.bincount(X.indices[~finite], minlength=width)
    n_missing = np.bincount(X.indices[np.isnan(X.data)], minlength=width)
    return np.array([np.bincount(columns, values, width), count, n_missing, high, low])


@np.errstate(over="ignore", invalid="ignore")
def _merge(totals: list[np.ndarray]) -> np.ndarray:
    parts = np.array(totals)
    return np.vstack([parts[:, :3].sum(axis=0), parts[:, 3].max(axis=0), parts[:, 4].min(axis=0)])


def _common_levels(codes: np.ndarray, n_levels: int, n_categories: int, team: Team) -> np.ndarray:
    """The levels that get a column each. All categories together share one budget of cells."""
    counts = team.sum(np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_levels))
    n_rows = team.sum(len(codes))
    budget = np.clip(MAX_DENSE_CELLS // (n_rows * n_categories), MIN_ONE_HOT, MAX_ONE_HOT)
    common = np.argsort(-counts, kind="stable")[:budget]
    return np.sort(common[counts[common] >= np.clip(n_rows // COMMON_SHARE, 1, MIN_LEVEL_ROWS)])
