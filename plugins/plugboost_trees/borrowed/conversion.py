"""From another library's trees to `Trees`, with thresholds that hold for the original values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from plugboost_trees.format import SPLIT, Trees

MAX_RANKS = 2**22


def from_nodes(
    left: np.ndarray,
    right: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    levels: Sequence[int] = (),
    **fields: np.ndarray,
) -> Trees:
    """A tree from arrays over all its nodes, parents first, where a leaf's children are -1.

    `fields` are the other fields of `SPLIT`, and `levels` are in the order of their nodes.
    """
    is_split = left >= 0
    position = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split, dtype=int))
    splits = np.zeros(np.count_nonzero(is_split), SPLIT)
    splits["left"], splits["right"] = position[left[is_split]], position[right[is_split]]
    for name, column in fields.items():
        splits[name] = column[is_split]
    return Trees.single(splits, values[~is_split], np.maximum(weights[~is_split], 1e-30), levels)


def constant(value: float, weight: float) -> Trees:
    """A tree without a split."""
    return Trees.single(np.zeros(0, SPLIT), [value], [weight])


def swap_sides(splits: np.ndarray, chosen: np.ndarray) -> None:
    """Let the children of the `chosen` splits change places. NaN keeps its child."""
    splits["left"][chosen], splits["right"][chosen] = (
        splits["right"][chosen],
        splits["left"][chosen],
    )
    splits["missing_right"] ^= chosen


def rounding_edge(bound: np.ndarray) -> np.ndarray:
    """The largest float64 that rounds to at most the float32 `bound`."""
    with np.errstate(all="ignore"):
        middle = (bound.astype(np.float64) + np.nextafter(bound, np.float32(np.inf))) / 2
        return np.where(middle.astype(np.float32) > bound, np.nextafter(middle, -np.inf), middle)


def merged_by_float32(values: np.ndarray, resolution: float = 0.0) -> bool:
    """Whether float32 would lose more of a column than the odd pair of neighbours.

    Among many continuous values a few always round to the same float32, which does no harm.
    """
    values = np.sort(values)
    values = values[: np.searchsorted(values, np.nan)]
    if not len(values) or max(-values[0], values[-1]) > 1e37:
        return len(values) > 0
    differ = values[1:] != values[:-1]
    merged = differ & (np.diff(values.astype(np.float32)) <= resolution)
    if not merged.any():
        return False
    counts = np.diff(np.flatnonzero(np.concatenate([[True], differ, [True]])))
    lost = np.minimum(counts[1:], counts[:-1])[merged[differ]]
    # Chance merges few values, and only ones that are rare.
    return bool(lost.max() > 1 or len(lost) > 0.05 * len(counts))


class Ranked:
    """A table in which the columns that a library would spoil hold their values' ranks.

    Trees depend on order alone, so nothing is lost. Zero keeps the rank 0, and NaN stays.

    Args:
        X: An array or a CSR array, which is not changed.
        spoils: Tells from a column's values whether the library would spoil it.
        dtype: That of the result, `X`.
    """

    def __init__(self, X: Any, spoils: Callable[[np.ndarray], bool], dtype: Any) -> None:
        self.distinct: dict[int, np.ndarray] = {}
        source = X.tocsc() if sparse.issparse(X) else X
        with np.errstate(over="ignore"):
            self.X = source.astype(dtype, copy=False)
        for column in range(X.shape[1]):
            if sparse.issparse(X):
                where: Any = slice(*source.indptr[column : column + 2])
                values = source.data[where]
                if not len(values) or not spoils(np.append(values, 0)):
                    continue
            elif not spoils(values := source[where := (slice(None), column)]):
                continue
            if self.X is source:
                self.X = source.copy()
            cells = self.X.data if sparse.issparse(X) else self.X
            cells[where] = self._rank(column, values)

    def _rank(self, column: int, values: np.ndarray) -> np.ndarray:
        missing = np.isnan(values)
        distinct = np.unique(values[~missing])[::-1]
        distinct = np.union1d(distinct[:: len(distinct) // MAX_RANKS + 1], [0.0])
        self.distinct[column] = distinct
        ranks = np.searchsorted(distinct, values) - np.searchsorted(distinct, 0)
        return np.where(missing, np.nan, ranks)

    def restore(self, tree: Trees) -> Trees:
        """A tree grown on the ranks, as one for the original values."""
        if not self.distinct:
            return tree
        splits = tree.splits.copy()
        for split in splits:
            distinct = self.distinct.get(int(split["feature"]))
            if distinct is None or split["n_levels"]:
                continue
            last = np.floor(split["threshold"]) + np.searchsorted(distinct, 0)
            if last < 0:  # No threshold lies below minus infinity, so the sides change places.
                split["left"], split["right"] = split["right"], split["left"]
                split["missing_right"] = not split["missing_right"]
            if 0 <= last < len(distinct) - 1:
                below, above = distinct[int(last) : int(last) + 2]
                middle = below / 2 + above / 2
                split["threshold"] = middle if below <= middle < above else below
            else:
                split["threshold"] = np.inf
        return replace(tree, splits=splits)
