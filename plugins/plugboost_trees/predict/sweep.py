"""The training rows' leaves in one tree after another, for libraries that do not tell them."""

import numpy as np

from plugboost.jit import kernel
from plugboost_trees.format import Trees
from plugboost_trees.predict.soundness import checked

BLOCK = 2048
MAX_SPLITS = 200  # A sweep's cost grows with the splits, and a walk's with the depth.


def leaves(tree: Trees, columns: np.ndarray) -> np.ndarray:
    """Each row's leaf in a single tree, given the table as ``columns[column, row]``."""
    tree = checked(tree)
    if len(tree.sizes) != 1 or tree.splits["feature"].max(initial=0) >= len(columns):
        raise ValueError(f"A sweep takes one tree, with features below {len(columns)}.")
    nodes = np.zeros(columns.shape[1], np.int32)
    if not len(tree.splits):
        return nodes
    _sweep(tree.splits, tree.levels, columns, nodes)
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
            for_missing = right if split.missing_right else left
            if not split.n_levels:
                for i in range(len(at)):
                    child = for_missing if x[i] != x[i] else right if x[i] > threshold else left
                    at[i] = child if at[i] == node else at[i]
                continue
            children[:] = left
            for level in levels[first_level : first_level + split.n_levels]:
                children[level] = right
            first_level += split.n_levels
            for i in range(len(at)):
                code = np.uint32(x[i] if (x[i] >= 0) & (x[i] < last) else last)
                child = children[code if code == x[i] else np.uint32(last)]
                child = for_missing if x[i] != x[i] else child
                at[i] = child if at[i] == node else at[i]
