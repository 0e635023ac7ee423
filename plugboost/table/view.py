"""A learner's view of the feature matrix: only what it can use, in a form that it can use."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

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
        cls, X: Any, levels: np.ndarray, allowed: np.ndarray, takes: Collection[str], who: str
    ) -> "View":
        """The view of the `allowed` features for a learner that `takes` these things."""
        stays_sparse = "sparse" in takes
        if sparse.issparse(X) and not stays_sparse and X.shape[0] * len(allowed) > MAX_DENSE_CELLS:
            raise ValueError(
                f"The learner {who} does not take sparse input, and X is too large to be made "
                f"dense (over {MAX_DENSE_CELLS:,} cells). Hold it to some columns, or leave it out."
            )
        if {"missing", "infinity", "categories"} <= set(takes):
            return cls(allowed, np.full(len(allowed), VALUE), None, stays_sparse)
        by_column = X.tocsc() if sparse.issparse(X) else X
        # The one-hot columns of all categories together stay within the budget of cells.
        budget = MAX_DENSE_CELLS // max(X.shape[0] * np.count_nonzero(levels[allowed]), 1)
        made = []
        for feature in allowed:
            values = by_column[:, [feature]].toarray() if sparse.issparse(X) else X[:, feature]
            finite = values[np.isfinite(values)].astype(np.float64)
            fill = [finite.mean(), finite.max(), finite.min()] if len(finite) else [0.0] * 3
            if levels[feature] and "categories" not in takes:
                counts = np.bincount(finite.astype(np.intp))
                common = np.argsort(-counts, kind="stable")[: np.clip(budget, 32, MAX_ONE_HOT)]
                common = np.sort(common[counts[common] >= min(MIN_LEVEL_ROWS, len(values) // 20)])
                made += [(feature, code, fill) for code in common]
            else:
                if "missing" in takes:
                    fill[0] = np.nan
                if "infinity" in takes:
                    fill[1:] = np.inf, -np.inf
                made.append((feature, VALUE, fill))
                if "missing" in takes:
                    continue
            if np.isnan(values).any():
                made.append((feature, GAP, fill))
        source, level, fills = zip(*(made or [(allowed[0], GAP, [0.0] * 3)]), strict=True)
        return cls(np.array(source), np.array(level), np.array(fills).T, stays_sparse)

    @cached_property
    def _in_order(self) -> bool:
        return np.array_equal(self.source, np.arange(len(self.source)))

    @cached_property
    def _flags(self) -> np.ndarray:
        return np.flatnonzero(self.level != VALUE)

    def __call__(self, X: Any) -> Any:
        if not (self._in_order and X.shape[1] == len(self.source)):
            X = X[:, self.source]
        if not isinstance(X, np.ndarray):
            if self.sparse and (self.level < 0).all():
                if self.fill is None:
                    return X
                values = self._convert(X.data, X.indices)
                return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
            X = X.toarray()
        return X if self.fill is None else self._convert(X, slice(None))

    def _convert(self, values: np.ndarray, columns: Any) -> np.ndarray:
        assert self.fill is not None
        result = values.astype(np.float64, copy=False)
        if not np.isfinite(values).all():
            cases = [np.isnan(values), values == np.inf, values == -np.inf]
            result = np.select(cases, self.fill[:, columns], result)
        if len(self._flags):
            level = self.level[columns]
            flags = np.where(level == GAP, np.isnan(values), values == level)
            result = np.where(level == VALUE, result, flags)
        return result
