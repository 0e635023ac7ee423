"""A learner's view of the feature matrix: only what it can use, in a form that it can use."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.base.team import Team, chunks

VALUE, GAP = -1, -2
MAX_DENSE_CELLS = 50_000_000
MAX_ONE_HOT = 1024
MIN_LEVEL_ROWS = 3


@dataclass(frozen=True, eq=False)
class View:
    """A map from the feature matrix to a learner's columns. The arrays describe those columns.

    Attributes:
        source: The feature that each is made from.
        level: `VALUE` for the feature itself, `GAP` for 1 where it is missing, or a level's code
            for 1 where it is that level.
        fill: Of shape ``(3, columns)``: what replaces NaN, infinity and minus infinity.
            None leaves them as they are.
        sparse: Whether sparse input stays sparse.
    """

    source: np.ndarray
    level: np.ndarray
    fill: np.ndarray | None = None
    sparse: bool = False

    @classmethod
    def learn(
        cls,
        X: Any,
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
        fill, has_gaps = _describe(X, team)
        is_hot = (levels[allowed] > 0) & ("categories" not in takes)
        plain, hot = allowed[~is_hot], allowed[is_hot]
        flagged = hot if "missing" in takes else allowed
        pairs: list[tuple[Any, Any]] = [(plain, VALUE), (flagged[has_gaps[flagged]], GAP)]
        pairs += [(f, _common_levels(X[:, f], levels[f], len(hot), team)) for f in hot]
        source, level = np.hstack([np.broadcast_arrays(*pair) for pair in pairs])
        if not len(source):  # Only rare levels: a constant column is left.
            source, level = allowed[:1], np.array([GAP])
        if "missing" in takes:
            fill[0] = np.nan
        if "infinity" in takes:
            fill[1:] = [[np.inf], [-np.inf]]
        order = np.argsort(source, kind="stable")
        return cls(source[order], level[order], fill[:, source[order]], stays_sparse)

    @cached_property
    def _in_order(self) -> bool:
        return np.array_equal(self.source, np.arange(len(self.source)))

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns that are values, flags of gaps, and flags of levels."""
        masks = self.level == VALUE, self.level == GAP, self.level >= 0
        return np.flatnonzero(masks[0]), np.flatnonzero(masks[1]), np.flatnonzero(masks[2])

    def __call__(self, X: Any) -> Any:
        values, gaps, hot = self._kinds
        if isinstance(X, np.ndarray) and len(values) < len(self.source):
            seen = np.empty((len(X), len(self.source)), order="F")
            seen[:, values] = self._filled(X[:, self.source[values]], values)
            seen[:, gaps] = np.isnan(X[:, self.source[gaps]])
            seen[:, hot] = X[:, self.source[hot]] == self.level[hot]
            return seen
        if not isinstance(X, np.ndarray) and len(hot):
            return self(X.toarray())
        if not (self._in_order and X.shape[1] == len(self.source)):
            X = X[:, self.source]
        if isinstance(X, np.ndarray):
            return self._filled(X, slice(None))
        if self.fill is not None:
            data = self._filled(X.data, X.indices)
            if len(gaps):
                data = np.where(self.level[X.indices] == GAP, np.isnan(X.data), data)
            X = sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
        return X if self.sparse else X.toarray()

    def _filled(self, values: np.ndarray, columns: Any) -> np.ndarray:
        if self.fill is None:
            return values
        finite = np.isfinite(values)
        if finite.all():
            return values.astype(np.float64, copy=False)
        filled, where = values.astype(np.float64), np.nonzero(~finite)
        cases = (filled[where] > 0) + 2 * (filled[where] < 0)
        filled[where] = self.fill[cases, np.arange(len(self.source))[columns][where[-1]]]
        return filled


def _describe(X: Any, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, highest and lowest finite value, and whether it has gaps."""
    if sparse.issparse(X):
        own = _sparse_totals(X)
    else:
        own = _merge(team.map(lambda rows: _totals(X[rows]), chunks(*X.shape)))
    total, count, gaps, high, low = _merge(team.gather(own))
    mean = np.clip(total / np.maximum(count, 1), low, high)
    return np.where(count > 0, [np.nan_to_num(mean), high, low], 0.0), gaps > 0


@np.errstate(over="ignore", invalid="ignore")
def _totals(X: np.ndarray) -> np.ndarray:
    """For each column: the sum and count of finite values, the gaps, and the finite extremes."""
    X = np.asfortranarray(X, dtype=np.float64)  # The same sums, whatever the container's layout.
    finite = np.isfinite(X)
    count, gaps = np.full(X.shape[1], len(X)), np.zeros(X.shape[1])
    if not finite.all():
        count, gaps = finite.sum(axis=0), np.isnan(X).sum(axis=0)
        X = np.where(finite, X, np.nan)
    high, low = np.fmax.reduce(X, initial=-np.inf), np.fmin.reduce(X, initial=np.inf)
    total = (X if finite.all() else np.where(finite, X, 0)).sum(axis=0)
    return np.array([total, count, gaps, high, low])


def _sparse_totals(X: Any) -> np.ndarray:
    n_rows, width = X.shape
    finite = np.isfinite(X.data)
    columns, values = X.indices[finite], X.data[finite].astype(np.float64)
    has_zeros = np.bincount(X.indices, minlength=width) < n_rows
    high, low = np.where(has_zeros, 0, -np.inf), np.where(has_zeros, 0, np.inf)
    np.maximum.at(high, columns, values)
    np.minimum.at(low, columns, values)
    count = n_rows - np.bincount(X.indices[~finite], minlength=width)
    gaps = np.bincount(X.indices[np.isnan(X.data)], minlength=width)
    return np.array([np.bincount(columns, values, width), count, gaps, high, low])


@np.errstate(over="ignore", invalid="ignore")
def _merge(totals: list[np.ndarray]) -> np.ndarray:
    parts = np.array(totals)
    return np.vstack([parts[:, :3].sum(axis=0), parts[:, 3].max(axis=0), parts[:, 4].min(axis=0)])


def _common_levels(codes: np.ndarray, n_levels: int, n_categories: int, team: Team) -> np.ndarray:
    """The levels that get a column each. All categories together share one budget of cells."""
    counts = team.sum(np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_levels))
    n_rows = team.sum(len(codes))
    budget = np.clip(MAX_DENSE_CELLS // (n_rows * n_categories), 32, MAX_ONE_HOT)
    common = np.argsort(-counts, kind="stable")[:budget]
    return np.sort(common[counts[common] >= np.clip(n_rows // 20, 1, MIN_LEVEL_ROWS)])
