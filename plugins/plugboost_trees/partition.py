"""The leaves of all training rows in one tree, for libraries that do not tell them."""

from typing import Any

import numpy as np

from plugboost_trees.format import Trees
from plugboost_trees.jit import kernel

BLOCK = 1024


def find_leaves(tree: Trees, X: Any) -> np.ndarray:
    """``tree.leaves(X)[:, 0]``, several times sooner for a dense table."""
    if not isinstance(X, np.ndarray):
        return tree.leaves(X)[:, 0]
    leaves = np.zeros(len(X), np.int32)
    if len(tree.splits):
        X = X.view()
        X.flags.writeable = False  # One compiled version serves both kinds of array.
        _partition(tree.splits, tree.levels, X, leaves)
    return leaves


@kernel
def _partition(splits: np.ndarray, levels: np.ndarray, X: np.ndarray, leaves: np.ndarray) -> None:
    """Divide a block's rows split by split. Unlike a walk, that has no branch to mispredict."""
    rows, others = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    firsts, lasts = np.empty(len(splits), np.int64), np.empty(len(splits), np.int64)
    for block in range(0, len(leaves), BLOCK):
        firsts[0], lasts[0], first_level = 0, min(BLOCK, len(leaves) - block), 0
        for i in range(lasts[0]):
            rows[i] = block + i
        for node in range(len(splits)):
            split, first, last = splits[node], firsts[node], lasts[node]
            column, threshold, gap = np.uint64(split.feature), split.threshold, split.missing_right
            n_levels, middle, n_right = split.n_levels, np.uint64(first), np.uint64(0)
            for i in range(first, last):
                row = rows[np.uint64(i)]
                x = np.float64(X[row, column])
                right = x > threshold
                if n_levels:
                    low, n = first_level, np.int64(n_levels)
                    while n > 1:
                        low += (n >> 1) * (levels[low + (n >> 1)] <= x)
                        n -= n >> 1
                    right = levels[low] == x
                goes = np.uint64(right | (gap & (x != x)))
                rows[middle], others[n_right] = row, row
                middle += np.uint64(1) - goes
                n_right += goes
            first_level += n_levels
            border = np.int64(middle)
            for i in range(last - border):
                rows[border + i] = others[i]
            for child, low, high in (split.left, first, border), (split.right, border, last):
                if child >= 0:
                    firsts[child], lasts[child] = low, high
                else:
                    for i in range(low, high):
                        leaves[rows[np.uint64(i)]] = ~child
