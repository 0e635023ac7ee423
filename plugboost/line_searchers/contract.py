"""The contract of a line searcher."""

import copy
from typing import Self

import numpy as np

from plugboost.base.component import Component
from plugboost.line_searchers.line import Line, Values
from plugboost.objective.resolve import one_hot


class LineSearcher(Component):
    """Define `search`; or, as in StarBoost, `fit` and `update`. Each learner gets its own copy.

    Attributes:
        on_cluster: Whether `search` meets rows only through the line's ``sums``, ``slope``,
            ``loss`` and ``team``, so that all workers of a cluster find the same values.
        takes_surrogate: Whether it reads ``line.surrogate`` itself. Others get the loss's slopes.
    """

    on_cluster = takes_surrogate = False

    def search(self, line: Line) -> Values:
        """A step length, one for each output, or new leaf values: see `Line`."""
        y, rows, answers = starboost_targets(line), line.rows, []
        for k, direction in enumerate(line.direction[rows].T):
            columns = y[rows, k % y.shape[1]], line.raw[rows, k], line.gradient[rows, k]
            searcher = copy.copy(self).fit(*np.array([*columns, direction]))
            updated = np.asarray(searcher.update(direction.copy()), dtype=np.float64)
            if line.has_leaves:
                leaves, values = line.leafy.leaves[rows, k], line.leafy.values[k].copy()
                values[leaves] = updated
                implied = values[leaves]
            else:
                values = np.sum(updated * direction) / (np.sum(direction**2) or 1.0)
                implied = values * direction
            if not np.allclose(implied, updated, rtol=1e-6, atol=0):
                raise ValueError(
                    f"{type(self).__name__}.update must rescale the direction or, for a tree, "
                    "give all rows of a leaf one value."
                )
            answers.append(values)
        return np.array(answers)

    def fit(
        self, y_true: np.ndarray, y_pred: np.ndarray, gradient: np.ndarray, direction: np.ndarray
    ) -> Self:
        """Learn from one output's columns how to change its `direction`."""
        raise NotImplementedError(f"{type(self).__name__} must define search(line).")

    def update(self, direction: np.ndarray) -> np.ndarray:
        """The direction to take instead."""
        raise NotImplementedError(f"{type(self).__name__} must define search(line).")


def starboost_targets(line: Line) -> np.ndarray:
    """The targets with a column for each output, as StarBoost's searchers get them."""
    return one_hot(line.targets.y, line.objective.loss.n_classes).reshape(len(line.raw), -1)


class NoSearch(LineSearcher):
    """The step as it was proposed."""

    on_cluster = True

    def search(self, line: Line) -> Values:
        return 1.0
