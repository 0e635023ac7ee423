"""Sound trees, laid out for `masks.add_scores`."""

import numpy as np

from plugboost_trees.compiled.intrinsics import address, aligned
from plugboost_trees.format import Trees
from plugboost_trees.predict import masks

# For each leaf's number, the bit in which its Gray code differs from that of the leaf before.
_FLIPPED = np.array([(i & -i).bit_length() - 1 for i in range(masks.MAX_LEAVES)])


class Program:
    """The masks are an empty one, those of each feature, and one for each split on levels."""

    def __init__(self, trees: Trees) -> None:
        splits, sizes = trees.splits, trees.sizes.astype(np.int64)
        firsts = np.cumsum(sizes) - sizes
        self._values = trees.values
        moves, self._order = _in_order(trees, firsts)
        # One entry for each threshold and each level of each split.
        n_entries, is_set = np.maximum(splits["n_levels"], 1), splits["n_levels"] > 0
        is_level, key = np.repeat(is_set, n_entries), np.repeat(splits["threshold"], n_entries)
        key[is_level] = trees.levels
        features, keys, mask, missing = _features(
            np.repeat(splits["feature"], n_entries), is_level, key
        )
        entry, first_set = np.cumsum(n_entries) - n_entries, 1 + len(keys) + 2 * len(features)
        moves["test"] = np.where(is_set, first_set + np.cumsum(is_set) - 1, mask[entry])
        moves["missing"] = missing[entry] * splits["missing_right"]
        unions = np.column_stack([np.repeat(moves["test"], splits["n_levels"]), mask[is_level]])
        about = np.column_stack([firsts, sizes, trees.outputs])
        self._arrays = features, keys, unions, moves, about
        self._n_masks = first_set + int(is_set.sum())
        counts = len(features), len(unions), len(sizes), self._n_masks
        self._record = np.array([(*map(address, self._arrays), *counts)], masks.PROGRAM)

    def add_scores(self, X: np.ndarray, scores: np.ndarray) -> None:
        tests = aligned(self._n_masks * masks.BYTES, np.uint8)
        scratch = aligned(masks.SCRATCH_BYTES, np.uint8)
        values = self._values.take(self._order)
        masks.add_scores(
            address(self._record), address(X), *X.strides, X.itemsize == 4, len(X),
            address(values), address(scores), address(tests), address(scratch),
        )  # fmt: skip


def _in_order(trees: Trees, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moves without their tests, and the leaves of each tree from left to right."""
    splits, n_splits = trees.splits, len(trees.splits)
    tree = np.repeat(np.arange(len(firsts)), trees.sizes)
    # Nodes are numbered through all trees: the splits, then the leaves.
    left, right = (
        firsts[tree] + np.where(child < 0, n_splits + tree + ~child, child)
        for child in (splits["left"], splits["right"])
    )
    layers = [firsts[trees.sizes > 0]]
    while len(below := np.concatenate([left[layers[-1]], right[layers[-1]]])):
        layers.append(below[below < n_splits])
    n_leaves = np.ones(n_splits + len(trees.values), np.int64)
    for layer in reversed(layers):
        n_leaves[layer] = n_leaves[left[layer]] + n_leaves[right[layer]]
    low = np.zeros_like(n_leaves)
    for layer in layers:
        low[left[layer]], low[right[layer]] = low[layer], low[layer] + n_leaves[left[layer]]
    moves = np.zeros(n_splits, masks.MOVE)
    moves["low"], moves["middle"] = low[:n_splits], low[right]
    moves["high"], moves["plane"] = (low + n_leaves)[:n_splits], _FLIPPED[low[right]]
    order = np.empty(len(trees.values), np.intp)
    first_leaf = np.repeat(firsts + np.arange(len(firsts)), trees.sizes + 1)
    order[first_leaf + low[n_splits:]] = np.arange(len(order))
    return moves, order


def _features(column: np.ndarray, is_level: np.ndarray, key: np.ndarray) -> tuple[np.ndarray, ...]:
    """The features, their sorted keys; and each entry's mask, and that of its missing values."""
    distinct, rank = np.unique(key, return_inverse=True)
    pairs = (2 * column.astype(np.int64) + is_level) * len(distinct) + rank
    pairs, position = np.unique(pairs, return_inverse=True)
    kinds, first, feature, size = np.unique(pairs // len(distinct), True, True, True)
    features = np.zeros(len(kinds), masks.FEATURE)
    features["column"], features["is_level"] = np.divmod(kinds, 2)
    features["first"], features["size"] = first, size
    features["mask"] = 1 + first + 2 * np.arange(len(kinds))
    feature = feature[position]
    missing = features["mask"] + size + 1
    return features, distinct[pairs % len(distinct)], 2 + position + 2 * feature, missing[feature]
