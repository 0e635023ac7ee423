"""Trees as a sum of functions of few columns each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import plugboost as pb

if TYPE_CHECKING:
    from plugboost_trees.format import Trees


def pieces(trees: "Trees") -> Iterator[pb.Piece]:
    """A piece for each set of columns that some trees read, less its mean; and those means."""
    n_trees, features = len(trees.sizes), trees.splits["feature"].astype(np.int64)
    of_leaf, width = np.repeat(np.arange(n_trees), trees.sizes + 1), features.max(initial=0) + 1
    means = np.bincount(of_leaf, trees.values * trees.weights) / np.bincount(of_leaf, trees.weights)
    yield pb.Piece.constant(np.bincount(trees.outputs, means, trees.n_outputs))
    read = np.unique(np.repeat(np.arange(n_trees), trees.sizes) * width + features)
    columns, ends = (read % width).tolist(), np.searchsorted(read // width, range(n_trees + 1))
    alike: dict[tuple[int, ...], list[int]] = {}
    for tree, (first, stop) in enumerate(zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True)):
        alike.setdefault(tuple(columns[first:stop]), []).append(tree)
    alike.pop((), None)
    firsts = np.cumsum(trees.sizes) - trees.sizes
    first_levels = np.cumsum(trees.splits["n_levels"]) - trees.splits["n_levels"]
    for own, places in alike.items():
        at = np.array(places)
        sizes, nodes = trees.sizes[at], _runs(firsts[at], trees.sizes[at])
        splits, leaves = trees.splits[nodes], _runs(firsts[at] + at, sizes + 1)
        splits["feature"] = np.searchsorted(own, splits["feature"])
        part = replace(
            trees,
            splits=splits,
            sizes=sizes,
            outputs=trees.outputs[at],
            values=trees.values[leaves] - means[of_leaf[leaves]],
            weights=trees.weights[leaves],
            levels=trees.levels[_runs(first_levels[nodes], splits["n_levels"])],
        )
        yield pb.Piece(own, list(map(partial(_marks, part), range(len(own)))), part.predict)


def _runs(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Runs of consecutive positions, end to end."""
    return np.arange(lengths.sum()) + np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)


def _marks(trees: "Trees", column: int) -> np.ndarray | None:
    splits = trees.splits[trees.splits["feature"] == column]
    return (
        trees.reads_levels(column) if splits["n_levels"].any() else np.unique(splits["threshold"])
    )
