"""What trees predict on average, given only one column. Explanations divide credit by that."""

import numpy as np

from plugboost_trees import Trees


class Curves:
    """A step function of each numeric column, with a value for each output.

    A tree's value is the sum of what its mean moves by at each split on a row's way. If one column
    is known, only the splits on that column move it: as often as the others lead there.
    """

    def __init__(self, trees: Trees) -> None:
        splits, n = trees.splits, len(trees.splits)
        feature, threshold = splits["feature"], splits["threshold"]
        tree = np.repeat(np.arange(len(trees.sizes)), trees.sizes)
        first = (np.cumsum(trees.sizes) - trees.sizes)[tree]
        # Nodes are numbered with all splits first, and then all leaves.
        children = np.array([splits["left"], splits["right"]], np.intp)
        children = np.where(children < 0, n + tree + ~children, children) + first
        weight, mean = _weights_and_means(trees, children)
        parent = np.full(len(weight), -1)
        parent[children] = np.arange(n)
        chance, low, high = np.ones(n), np.full(n, -np.inf), np.full(n, np.inf)
        below, node = np.arange(n), np.arange(n)
        while (climbs := parent[node] >= 0).any():
            below, node = below[climbs], node[climbs]
            above = parent[node]
            same, is_right = feature[above] == feature[below], children[1, above] == node
            chance[below] *= np.where(same, 1, weight[node] / weight[above])
            low[below] = np.maximum(
                low[below], np.where(same & is_right, threshold[above], -np.inf)
            )
            high[below] = np.minimum(
                high[below], np.where(same & ~is_right, threshold[above], np.inf)
            )
            node = above
        left, right = chance * (mean[children] - mean[:n])
        places, jumps = np.r_[low, threshold, high], np.r_[left, right - left, -right]
        features, outputs = np.tile(feature, 3), np.tile(trees.outputs[tree], 3)
        self._curves = {}
        for column in np.unique(feature).tolist():
            own = features == column
            knots, position = np.unique(places[own], return_inverse=True)
            heights = np.zeros((len(knots) + 1, trees.n_outputs))
            np.add.at(heights, (position + 1, outputs[own]), jumps[own])
            self._curves[column] = knots, heights.cumsum(axis=0)

    def __call__(self, column: int, values: np.ndarray) -> np.ndarray:
        """The curve at these values, with a last axis for the outputs."""
        knots, heights = self._curves[column]
        return heights[np.searchsorted(knots, np.nan_to_num(values))]


def _weights_and_means(trees: Trees, children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n, weights = children.shape[1], np.maximum(trees.weights, np.finfo(float).tiny)
    sums = np.pad([weights, weights * trees.values], ((0, 0), (n, 0)))
    waiting = np.arange(n)
    while len(waiting):
        ready = (sums[0, children[:, waiting]] > 0).all(axis=0)
        sums[:, waiting[ready]] = sums[:, children[:, waiting[ready]]].sum(axis=1)
        waiting = waiting[~ready]
    return sums[0], sums[1] / sums[0]
