"""The training rows' leaves in one tree after another, for libraries that do not tell them.

A sweep reads a whole column for each split, so it is as quick as the table is small, and the table
is float32. Rounding keeps the order of numbers: a value is on the wrong side of a threshold only if
both round to the same float32. Such rows are left `UNSURE`, to be walked on their own values.
"""

import numpy as np

from plugboost.jit import kernel
from plugboost_trees.format import Trees
from plugboost_trees.predict.soundness import checked

BLOCK = 2048  # Rows. Their nodes then stay in the nearest cache.
MAX_PASSES = 400  # One for each split and level. A walk's cost grows only with the depth.
MAX_LEVEL = 2**24  # Up to here, float32 holds every integer.
UNSURE = -(2**31)


def leaves(tree: Trees, X: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each row's leaf in a single tree, given `X` also as float32 ``columns[column, row]``."""
    if len(tree.splits) + len(tree.levels) > MAX_PASSES:
        return tree.leaves(X)[:, 0]
    tree, found = checked(tree), np.zeros(len(X), np.int32)
    if len(tree.sizes) != 1 or max(tree.splits["feature"].tolist(), default=0) >= len(columns):
        raise ValueError(f"A sweep takes one tree, with features below {len(columns)}.")
    if len(tree.splits) and _sweep(tree.splits, tree.levels, columns, found):
        unsure = np.flatnonzero(found == ~UNSURE)
        found[unsure] = tree.leaves(X[unsure])[:, 0]
    return found


@kernel
def _sweep(splits: np.ndarray, levels: np.ndarray, columns: np.ndarray, nodes: np.ndarray) -> bool:
    """Move each split's rows to its children, in turn. Nothing branches, so it vectorises.

    Returns whether any row is unsure.
    """
    unsure, any_unsure = np.int32(UNSURE), False
    for first in range(0, len(nodes), BLOCK):
        at, next_level = nodes[first : first + BLOCK], 0
        for position in range(len(splits)):
            split, node = splits[position], np.int32(position)
            x, left, right = columns[split.feature, first : first + BLOCK], split.left, split.right
            threshold = np.float32(np.nan if split.n_levels else split.threshold)
            for_missing = right if split.missing_right else left
            for i in range(len(at)):
                child = right if x[i] > threshold else unsure if x[i] == threshold else left
                child = for_missing if x[i] != x[i] else child
                at[i] = child if at[i] == node else at[i]
            for _ in range(split.n_levels):  # All of its rows have gone left. These come back.
                level, next_level = levels[next_level], next_level + 1
                code, child = np.float32(level), right if level < MAX_LEVEL else unsure
                for i in range(len(at)):
                    at[i] = child if (at[i] == left) & (x[i] == code) else at[i]
        for i in range(len(at)):
            any_unsure |= at[i] == unsure
            at[i] = ~at[i]
    return any_unsure
