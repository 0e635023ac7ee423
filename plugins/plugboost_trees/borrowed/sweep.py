"""The training rows' leaves in one tree after another, for libraries that do not tell them.

A sweep reads a whole column for each split, so it is as quick as the table is small, and the table
is float32. Rounding keeps the order of numbers: a value is on the wrong side of a threshold only if
both round to the same float32. Such rows are left `UNSURE`, to be walked on their own values.
"""

import numpy as np

from plugboost import Team
from plugboost.jit import inner, kernel
from plugboost_trees.format import Trees
from plugboost_trees.predict.soundness import checked

BLOCK = 2048  # Rows. Their nodes then stay in the nearest cache.
TASK = 8 * BLOCK  # Fewer rows are swept before another thread has woken.
MAX_PASSES = 400  # One for each split and each `WORD` of a set. A walk's cost goes by the depth.
WORD = 32  # So many neighbouring levels are tested at once, as the bits of a number.
MAX_LEVEL = 2**24  # Up to here, float32 holds every integer.
ROUNDER = np.float32(2**23)  # Added to a small whole number, it leaves that in the lowest bits.
UNSURE = -(2**31)


def leaves(tree: Trees, X: np.ndarray, columns: np.ndarray, team: Team) -> np.ndarray:
    """Each row's leaf in a single tree, given `X` also as float32 ``columns[column, row]``."""
    tree, found = checked(tree), np.zeros(len(X), np.int32)
    if len(tree.sizes) != 1 or max(tree.splits["feature"].tolist(), default=0) >= len(columns):
        raise ValueError(f"A sweep takes one tree, with features below {len(columns)}.")
    n_splits, top = len(tree.splits), max(tree.levels.tolist(), default=0)
    n_words = min(len(tree.levels), n_splits * (top // WORD + 1))
    if not n_splits or top >= MAX_LEVEL or n_splits + n_words > MAX_PASSES:
        return tree.leaves(X)[:, 0]

    def sweep(first: int) -> bool:
        return _sweep(tree.splits, tree.levels, columns, first, found[first : first + TASK])

    if any(team.map(sweep, range(0, len(X), TASK))):
        unsure = np.flatnonzero(found == ~UNSURE)
        found[unsure] = tree.leaves(X[unsure])[:, 0]
    return found


@kernel
def _sweep(
    splits: np.ndarray, levels: np.ndarray, columns: np.ndarray, first_row: int, nodes: np.ndarray
) -> bool:
    """Move each split's rows to its children, in turn. Nothing branches, so it vectorises.

    Returns whether any row is unsure.
    """
    unsure, any_unsure = np.int32(UNSURE), False
    for first in range(0, len(nodes), BLOCK):
        at, level = nodes[first : first + BLOCK], 0
        for position in range(len(splits)):
            split, node = splits[position], np.int32(position)
            x, left, right = columns[split.feature, first_row + first :], split.left, split.right
            threshold = np.float32(np.nan if split.n_levels else split.threshold)
            for_missing = right if split.missing_right else left
            for i in range(len(at)):
                child = right if x[i] > threshold else unsure if x[i] == threshold else left
                child = for_missing if x[i] != x[i] else child
                at[i] = child if at[i] == node else at[i]
            end = level + split.n_levels
            while level < end:  # All of a set's rows have gone left. Its levels' come back.
                lowest, bits = levels[level], 0
                while level < end and levels[level] - lowest < WORD:
                    bits |= 1 << (levels[level] - lowest)
                    level += 1
                _move_levels(x, np.float32(lowest), np.uint32(bits), left, right, at)
        for i in range(len(at)):
            any_unsure |= at[i] == unsure
            at[i] = ~at[i]
    return any_unsure


@inner
def _move_levels(
    x: np.ndarray, lowest: float, bits: int, left: int, right: int, at: np.ndarray
) -> None:
    """Move right the rows at `left` whose level is ``lowest + k``, where bit ``k`` is set."""
    for i in range(len(at)):
        above = x[i] - lowest
        # In 32 bits throughout, and with no conversion that a NaN could spoil: so it vectorises.
        k = np.uint32(np.float32(above + ROUNDER).view(np.uint32) & np.uint32(WORD - 1))
        is_set = np.uint32(bits & np.uint32(np.uint32(1) << k)) != 0
        at[i] = right if (at[i] == left) & is_set & (np.float32(np.int32(k)) == above) else at[i]
