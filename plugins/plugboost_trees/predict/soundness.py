"""The check that lets compiled kernels trust a `Trees`, whether a file or a plugin made it."""

import numpy as np

from plugboost_trees.format import SPLIT, Trees, check_arrays


def checked(trees: Trees) -> Trees:
    """A contiguous copy whose structure is sound, and read-only so that it stays sound."""
    check_arrays(trees)
    splits = np.frombuffer(trees.splits.tobytes(), SPLIT)
    sizes, outputs, levels = (_int32(trees, name) for name in ("sizes", "outputs", "levels"))
    n_outputs = int(trees.n_outputs)
    if flaw := _flaw_in_nodes(splits, sizes, outputs, n_outputs) or _flaw_in_tests(splits, levels):
        raise ValueError(f"The Trees are malformed: {flaw}.")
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


def _flaw_in_nodes(
    splits: np.ndarray, sizes: np.ndarray, outputs: np.ndarray, n_outputs: int
) -> str | None:
    """If children come after parents and all differ, the 2n of them make n splits a tree."""
    if np.count_nonzero(sizes < 0):
        return "a tree has a negative size"
    ends = sizes.cumsum(dtype=np.int64)
    if ends[-1] != len(splits):
        return "the sizes do not add up to the number of splits"
    if np.count_nonzero((outputs < 0) | (outputs >= n_outputs)):
        return "a tree's output points outside n_outputs"
    first, size = (ends - sizes).repeat(sizes), sizes.repeat(sizes)
    child = np.array([splits["left"], splits["right"]], np.int64)
    is_leaf = child < 0
    is_later = (first + child > np.arange(len(splits))) & (child < size)
    if np.count_nonzero(np.where(is_leaf, ~child > size, ~is_later)):
        return "a tree points outside its arrays"
    nodes = 2 * first + np.where(is_leaf, size + ~child, child)
    if np.count_nonzero(np.bincount(nodes.ravel())) < nodes.size:
        return "a tree reaches one node twice"
    return None


def _flaw_in_tests(splits: np.ndarray, levels: np.ndarray) -> str | None:
    counts = splits["n_levels"]
    if np.count_nonzero(splits["feature"] < 0):
        return "a split's feature points outside the columns"
    if np.count_nonzero(np.isnan(splits["threshold"]) & (counts == 0)):
        return "a threshold is NaN"
    if not len(levels) and not np.count_nonzero(counts):
        return None
    if np.count_nonzero(counts < 0):
        return "a split has a negative number of levels"
    if counts.sum(dtype=np.int64) != len(levels):
        return "the splits' n_levels do not add up to the number of levels"
    owner = np.arange(len(splits)).repeat(counts)
    is_unsorted = (levels[1:] <= levels[:-1]) & (owner[1:] == owner[:-1])
    if np.count_nonzero(levels < 0) or np.count_nonzero(is_unsorted):
        return "a split's levels are negative or unsorted"
    return None
