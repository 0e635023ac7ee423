"""Keeping a tree monotone, whatever values a line search gives its leaves."""

from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees.format import Trees


class TreeProposal(pb.LeafProposal):
    """A step with one tree an output, whose values are Newton steps.

    Args:
        step: The trees.
        leaves: Each training row's leaf in each tree.
        monotone: Each column's direction, or None. It needs a single tree.
        values: ``step.leaf_values()``, if already at hand.
        totals: As in `plugboost.LeafProposal`.
    """

    step: Trees
    _cap = np.inf

    def __init__(
        self,
        step: Trees,
        leaves: np.ndarray,
        monotone: Any = None,
        values: Any = None,
        totals: Any = None,
    ) -> None:
        values = step.leaf_values() if values is None else values
        super().__init__(step, leaves, values, newton=True, totals=totals)
        self.monotone = monotone if monotone is not None and monotone.any() else None
        if self.monotone is not None:
            self.take(values)

    def cap(self, size: float) -> None:
        """Keep every leaf's value within this size, now and after a search."""
        self._cap = size
        self.bounds = np.full((1, 1), -size), np.full((1, 1), size)
        self.take(self.values)

    def take(self, values: Any) -> None:
        if self.monotone is not None and np.ndim(values) == 2:
            values = np.clip(values, -self._cap, self._cap)
            self.bounds = leaf_bounds(self.step.with_values(values), self.monotone)
        super().take(values)


def leaf_bounds(tree: Trees, monotone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds of shape ``(1, leaves)`` within which any values make one tree monotone.

    Each constrained split gets a level that its two sides may not cross: between them, if they
    are already apart, so that the tree's own values are within bounds; else between their means.
    """
    children = list(zip(tree.splits["left"].tolist(), tree.splits["right"].tolist(), strict=True))
    # By node, a split as its position and a leaf as ~leaf: lowest, highest, mean and weight.
    pairs = enumerate(zip(tree.values.tolist(), tree.weights.tolist(), strict=True))
    under = {~leaf: (value, value, value, weight) for leaf, (value, weight) in pairs}
    for node in reversed(range(len(children))):
        a, b = (under[child] for child in children[node])
        share = b[3] / ((a[3] + b[3]) or 1.0)
        under[node] = min(a[0], b[0]), max(a[1], b[1]), a[2] + (b[2] - a[2]) * share, a[3] + b[3]
    bounds = {0 if children else ~0: (-np.inf, np.inf)}
    for node, direction in enumerate(monotone[tree.splits["feature"]].tolist()):
        lower, upper = children[node][:: direction or 1]
        low, high = bounds[lower] = bounds[upper] = bounds[node]
        if direction:
            a, b = under[lower], under[upper]
            if a[1] <= b[0]:
                level = (a[1] + b[0]) / 2
            else:
                level = (a[2] + b[2]) / 2 if a[2] <= b[2] else under[node][2]
            level = min(max(level, low), high)
            bounds[lower], bounds[upper] = (low, level), (level, high)
    lows, highs = np.array([bounds[~leaf] for leaf in range(len(children) + 1)]).T
    return lows[None], highs[None]
