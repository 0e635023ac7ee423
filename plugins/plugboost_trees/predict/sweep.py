"""The training rows' leaves in one tree after another, for libraries that do not tell them."""

from typing import Any

import numpy as np

from plugboost_trees.compiled.jit import kernel
from plugboost_trees.format import Trees

BLOCK = 2048
MAX_SPLITS = 200  # A sweep's cost grows with the splits, and a walk's with the depth.


class Sweeper:
    """``tree.leaves(X)[:, 0]``, several times sooner, for the price of a column-major copy."""

    def __init__(self, X: Any) -> None:
        self.X, self.columns = X, None
        if isinstance(X, np.ndarray):
            self.columns = np.ascontiguousarray(X.T).view()
            self.columns.flags.writeable = False  # One compiled version then serves all arrays.

    def leaves(self, tree: Trees) -> np.ndarray:
        if self.columns is None or not 0 < len(tree.splits) <= MAX_SPLITS:
            return tree.leaves(self.X)[:, 0]
        nodes = np.zeros(self.X.shape[0], np.int32)
        _sweep(tree.splits, tree.levels, self.columns, nodes)
        return np.invert(nodes, out=nodes)


@kernel
def _sweep(splits: np.ndarray, levels: np.ndarray, columns: np.ndarray, nodes: np.ndarray) -> None:
    """Move each split's rows to its children, in turn. Nothing branches, so it vectorises."""
    last = levels.max() + 1 if len(levels) else 0
    children = np.empty(last + 1, np.int32)
    for first in range(0, len(nodes), BLOCK):
        at, first_level = nodes[first : first + BLOCK], 0
        for position in range(len(splits)):
            split, node = splits[position], np.int32(position)
            x, threshold = columns[split.feature, first : first + BLOCK], split.threshold
            left, right = split.left, split.right
            for_gap = right if split.missing_right else left
            if not split.n_levels:
                for i in range(len(at)):
                    child = for_gap if x[i] != x[i] else right if x[i] > threshold else left
                    at[i] = child if at[i] == node else at[i]
                continue
            children[:] = left
            for level in levels[first_level : first_level + split.n_levels]:
                children[level] = right
            first_level += split.n_levels
            for i in range(len(at)):
                child = children[np.uint32(x[i] if x[i] < last else last)]
                child = for_gap if x[i] != x[i] else child
                at[i] = child if at[i] == node else at[i]
