"""Prediction for `Trees`: by replay where that pays, and else by walking. Both add in one order."""

from functools import cached_property
from typing import Any

import numpy as np

from plugboost_trees.binning.coding import MAX_EDGES, Coder, layout
from plugboost_trees.compiled.intrinsics import address, aligned
from plugboost_trees.format import Trees
from plugboost_trees.inputs import checked_matrix
from plugboost_trees.predict import replay, soundness
from plugboost_trees.predict.walk import FOREST, walk, walk_sparse

MIN_REPLAY_ROWS, MIN_REPLAY_TREES = 64, 8


class Predictor:
    """A checked copy of some trees, and the lookup tables derived from it."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees = soundness.checked(trees)
        self.splits, self.levels = trees.splits, trees.levels
        self.values, self.outputs = trees.values, trees.outputs
        self.sizes, self.n_outputs = trees.sizes, trees.n_outputs
        self.firsts, first_levels = _starts(trees.sizes), _starts(trees.splits["n_levels"])
        self.width = int(trees.splits["feature"].max(initial=-1)) + 1
        self.suits_replay = (
            len(self.sizes) >= MIN_REPLAY_TREES and 0 < self.sizes.max() < replay.MAX_LEAVES
        )
        self._arrays = (
            self.splits,
            self.firsts,
            self.levels,
            first_levels,
            self.values,
            self.outputs,
        )
        self._forest = np.array([(*map(address, self._arrays), len(self.sizes))], FOREST)
        self._address = address(self._forest)

    def predict(self, X: Any) -> np.ndarray:
        X = self.checked(X)
        scores = np.zeros((X.shape[0], self.n_outputs), order="F")
        if not (self.suits_replay and len(scores) >= MIN_REPLAY_ROWS and isinstance(X, np.ndarray)):
            return self._walk(X, scores)
        coder, moves, trees = self._program
        stride = replay.BLOCK + 64  # Not a power of two, or all features would share cache sets.
        bins = aligned(len(coder.tables) * stride, np.uint8).reshape(-1, stride)
        for first in range(0, len(X), replay.BLOCK):
            rows = slice(first, first + replay.BLOCK)
            coder.code(X[rows], bins)
            add_trees(trees, moves, self.values, bins, scores[rows])
        return scores

    def leaves(self, X: Any) -> np.ndarray:
        X = self.checked(X)
        return self._walk(X, np.empty((X.shape[0], len(self.sizes)), np.int32, order="F"))

    def checked(self, X: Any) -> Any:
        """`X` as a matrix that the kernels can read."""
        X = checked_matrix(X)
        if X.shape[1] < self.width:
            raise ValueError(f"The trees use {self.width} columns, but X has {X.shape[1]}.")
        return X

    def _walk(self, X: Any, out: np.ndarray) -> np.ndarray:
        where = len(out), address(out), out.itemsize == 8
        if isinstance(X, np.ndarray):
            walk(self._address, *layout(X), *where)
        else:
            arrays = X.indptr.astype(np.int64), X.indices.astype(np.int32), X.data.astype(float)
            row = np.zeros(X.shape[1])
            walk_sparse(self._address, *map(address, arrays), address(row), *where)
        return out

    @cached_property
    def _program(self) -> tuple[Coder, np.ndarray, np.ndarray]:
        """The splits as moves on bins whose edges are the trees' own thresholds and levels."""
        splits, n_levels = self.splits, self.splits["n_levels"]
        # One entry for each threshold and each level of each split.
        owner = np.repeat(np.arange(len(splits)), np.maximum(n_levels, 1))
        is_level, value = n_levels[owner] > 0, splits["threshold"][owner]
        value[is_level] = self.levels
        coder, feature, rank = _features(splits["feature"][owner], is_level, value)
        opens = np.append(True, (np.diff(owner) != 0) | (np.diff(feature) != 0))
        split, moves = owner[opens], np.zeros(opens.sum(), replay.MOVE)
        tree = np.repeat(np.arange(len(self.sizes)), self.sizes)
        leftmost = self._leftmost(splits["left"], tree)
        moves["feature"], moves["categorical"] = feature[opens], is_level[opens]
        moves["leaf"], moves["new"] = leftmost[split], self._leftmost(splits["right"], tree)[split]
        moves["shift"] = moves["mask"][:, 0] = splits["missing_right"][split]
        moves["above"] = rank[opens] + 1 - moves["shift"]
        where, bins = np.cumsum(opens)[is_level] - 1, rank[is_level] + 1
        np.bitwise_or.at(moves["mask"], (where, bins >> 5), (1 << (bins & 31)).astype(np.uint32))
        first_moves = np.searchsorted(split, self.firsts)
        roots = np.append(leftmost, 0)[self.firsts[:-1]] * (self.sizes > 0)
        first_values = self.firsts[:-1] + np.arange(len(self.sizes))
        columns = [first_moves[:-1], np.diff(first_moves), roots, first_values, self.outputs]
        return coder, moves, np.column_stack(columns).astype(np.int64)

    def _leftmost(self, children: np.ndarray, tree: np.ndarray) -> np.ndarray:
        nodes = children.copy()
        while len(deeper := np.flatnonzero(nodes >= 0)):
            nodes[deeper] = self.splits["left"][self.firsts[tree[deeper]] + nodes[deeper]]
        return ~nodes


def _starts(counts: np.ndarray) -> np.ndarray:
    """Where each run of these lengths starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def _features(column: np.ndarray, is_level: np.ndarray, value: np.ndarray) -> Any:
    """A coder that tells all these values apart, and each value's feature and rank in it."""
    feature, rank = np.empty((2, len(value)), dtype=np.int64)
    columns, categorical = [], []
    tables: list[np.ndarray] = []
    key = 2 * column.astype(np.int64) + is_level
    order = np.argsort(key, kind="stable")
    for entries in np.split(order, np.flatnonzero(np.diff(key[order])) + 1):
        distinct, position = np.unique(value[entries], return_inverse=True)
        feature[entries], rank[entries] = len(tables) + position // MAX_EDGES, position % MAX_EDGES
        for first in range(0, len(distinct), MAX_EDGES):
            columns.append(column[entries[0]])
            categorical.append(is_level[entries[0]])
            tables.append(distinct[first : first + MAX_EDGES])
    return Coder(columns, categorical, tables), feature, rank


def add_trees(
    trees: np.ndarray, moves: np.ndarray, values: np.ndarray, bins: np.ndarray, scores: np.ndarray
) -> None:
    """Replay `trees` on ``bins[feature, row]``, and add to column-major `scores`."""
    scratch = aligned(replay.BLOCK, np.uint8)
    replay.add_trees(
        address(trees), len(trees), address(moves), address(values), address(bins),
        bins.strides[0], len(scores), address(scores), scores.strides[1], address(scratch),
    )  # fmt: skip
