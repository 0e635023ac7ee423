"""The check that lets compiled kernels trust a `Trees`, whether a file or a plugin made it."""

import numpy as np

from plugboost.jit import kernel
from plugboost_trees.format import SPLIT, Trees, check_arrays

FLAWS = (
    "a tree has a negative size",
    "the sizes do not add up to the number of splits",
    "a tree's output points outside n_outputs",
    "a split's feature points outside the columns",
    "a tree points outside its arrays",
    "a tree reaches one node twice",
    "a threshold is NaN",
    "a split has a negative number of levels",
    "the splits' n_levels do not add up to the number of levels",
    "a split's levels are negative or unsorted",
)
SIZE, SIZES, OUTPUT, FEATURE, LINK, TWICE, THRESHOLD, COUNT, COUNTS, ORDER = range(len(FLAWS))
SOUND = -1


def checked(trees: Trees) -> Trees:
    """A contiguous copy whose structure is sound, and read-only so that it stays sound."""
    check_arrays(trees)
    splits = np.frombuffer(trees.splits.tobytes(), SPLIT)
    sizes, outputs, levels = (_int32(trees, name) for name in ("sizes", "outputs", "levels"))
    n_outputs, reached = int(trees.n_outputs), np.zeros(2 * len(splits), np.bool_)
    flaw = _find_flaw(splits, sizes, outputs, levels, n_outputs, reached)
    if flaw != SOUND:
        raise ValueError(f"The Trees are malformed: {FLAWS[flaw]}.")
    values = np.ascontiguousarray(trees.values, np.float64)
    weights = np.ascontiguousarray(trees.weights, np.float64)
    return Trees(splits, sizes, outputs, values, weights, levels, n_outputs)


def _int32(trees: Trees, name: str) -> np.ndarray:
    given = getattr(trees, name)
    array = given.astype(np.int32)
    if given.dtype != np.int32 and (array != given).any():
        raise ValueError(f"Trees.{name} must hold whole numbers that fit in int32.")
    array.flags.writeable = False
    return array


@kernel
def _find_flaw(
    splits: np.ndarray,
    sizes: np.ndarray,
    outputs: np.ndarray,
    levels: np.ndarray,
    n_outputs: int,
    reached: np.ndarray,
) -> int:
    """If children come after parents and all differ, the 2n of them make n splits a tree."""
    first = first_level = 0
    for tree in range(len(sizes)):
        size = sizes[tree]
        if size < 0:
            return SIZE
        if first + size > len(splits):
            return SIZES
        if not 0 <= outputs[tree] < n_outputs:
            return OUTPUT
        for position in range(size):
            split = splits[first + position]
            for child in split.left, split.right:
                if not (position < child < size or 0 <= ~child <= size):
                    return LINK
                node = 2 * first + (size + ~child if child < 0 else child) - 1
                if reached[node]:
                    return TWICE
                reached[node] = True
            if split.feature < 0:
                return FEATURE
            if split.n_levels == 0 and split.threshold != split.threshold:
                return THRESHOLD
            if split.n_levels < 0:
                return COUNT
            if first_level + split.n_levels > len(levels):
                return COUNTS
            for at in range(first_level, first_level + split.n_levels):
                if levels[at] <= (levels[at - 1] if at > first_level else -1):
                    return ORDER
            first_level += split.n_levels
        first += size
    if first != len(splits):
        return SIZES
    return SOUND if first_level == len(levels) else COUNTS
