"""A large sparse table for XGBoost, whose splits on it would otherwise not be thresholds.

XGBoost sends absent entries to whichever side suits, so zero could end up beside the largest
values. Here each column becomes a few, one for each threshold, with an entry where the value is
on the far side of it from zero. Present against absent is then exactly that threshold.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from plugboost_trees import Trees

MAX_THRESHOLDS = 16


class Indicators:
    """The table `X`, whose columns stand for a `source` column and a `threshold` each."""

    def __init__(self, X: Any, monotone: np.ndarray) -> None:
        if monotone.any():
            raise ValueError(
                "The learner xgboost cannot honour monotone on a sparse table this large. "
                "Use 'tree' or 'lightgbm'."
            )
        X = X.tocsc()
        made = [(0, np.inf, X.indices[:0])]  # An empty column, so that there always is one.
        for column in np.flatnonzero(np.diff(X.indptr)).tolist():
            own = slice(*X.indptr[column : column + 2])
            values, rows = X.data[own].astype(np.float64), X.indices[own]
            for threshold in _thresholds(values):
                far = values > threshold if threshold >= 0 else values <= threshold
                made.append((column, threshold, rows[far]))
            if (missing := np.isnan(values)).any():
                made.append((column, np.inf, rows[missing]))
        source, thresholds, members = zip(*made, strict=True)
        self.source, self.threshold = np.array(source), np.array(thresholds)
        starts, rows = np.cumsum([0, *map(len, members)]), np.concatenate(members)
        parts = np.ones(len(rows), np.float32), rows, starts
        self.X = sparse.csc_matrix(parts, shape=(X.shape[0], len(made))).tocsr()

    def restore(self, tree: Trees) -> Trees:
        """A tree grown on the indicators, as one for the original columns."""
        splits = tree.splits.copy()
        threshold = self.threshold[splits["feature"]]
        # NaN goes with zero, but for the indicator of NaN, whose threshold is infinite.
        turned = splits["missing_right"] != (threshold < 0)
        splits["left"] = np.where(turned, tree.splits["right"], tree.splits["left"])
        splits["right"] = np.where(turned, tree.splits["left"], tree.splits["right"])
        splits["missing_right"] = (threshold < 0) | (threshold == np.inf)
        splits["feature"], splits["threshold"] = self.source[splits["feature"]], threshold
        return replace(tree, splits=splits)


def _thresholds(values: np.ndarray) -> np.ndarray:
    """A few of a column's values, and those next to zero; none is its largest."""
    values = np.sort(values[~np.isnan(values)])
    few = values[:: -(-len(values) // MAX_THRESHOLDS) or 1]
    chosen = np.unique([*few, *values[values < 0][-1:], 0.0])
    return chosen[chosen < values.max(initial=0)]
