"""Prediction for `Trees`: by masks where that pays, and else by walking. Both add in one order."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from plugboost.jit import is_compiled
from plugboost_trees.binning.coding import layout
from plugboost_trees.compiled.intrinsics import address
from plugboost_trees.format import Trees
from plugboost_trees.inputs import checked_matrix
from plugboost_trees.predict import masks, soundness
from plugboost_trees.predict.program import Program
from plugboost_trees.predict.walk import FOREST, walk, walk_sparse

MIN_MASKED_ROWS = 32  # Fewer are walked sooner than masks are made for them.
# Rows times trees. So few walks take under a millisecond.
MIN_MASKED_WALKS = 25_000
# Compiling the masks takes most of a second, which a first try is spared: this many take 20 ms.
WALKS_BEFORE_COMPILING = 1_000_000
NUMBERED_ROWS = 4096  # Masks give leaves' numbers as floats, which take room for so many rows.
_walks = 0


def _masks_are_due(n_walks: int) -> bool:
    global _walks
    _walks += n_walks
    return _walks > WALKS_BEFORE_COMPILING or is_compiled(masks.add_scores)


class Predictor:
    """A checked copy of some trees, and the lookup tables derived from it."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees = soundness.checked(trees)
        self.splits, self.levels = trees.splits, trees.levels
        self.values, self.outputs = trees.values, trees.outputs
        self.sizes, self.n_outputs = trees.sizes, trees.n_outputs
        self.firsts, first_levels = _starts(trees.sizes), _starts(trees.splits["n_levels"])
        self.width = int(trees.splits["feature"].max(initial=-1)) + 1
        self.suits_masks = 0 < self.sizes.max(initial=0) < masks.MAX_LEAVES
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
        if not self._takes_masks(X):
            return self._walk(X, scores)
        self._program.add_scores(X, scores)
        return scores

    def leaves(self, X: Any) -> np.ndarray:
        X = self.checked(X)
        leaves = np.empty((X.shape[0], len(self.sizes)), np.int32, order="F")
        if not self._takes_masks(X):
            return self._walk(X, leaves)
        # They are the scores of trees with an output each, and their leaves' numbers as values.
        trees = np.arange(len(self.sizes), dtype=np.int32)
        firsts = np.repeat(self.firsts[:-1] + trees, self.sizes + 1)
        numbers = np.arange(len(self.values), dtype=np.float64) - firsts
        program = Program(replace(self.trees, outputs=trees, values=numbers, n_outputs=len(trees)))
        for first in range(0, len(X), NUMBERED_ROWS):
            rows = slice(first, first + NUMBERED_ROWS)
            scores = np.zeros(leaves[rows].shape, order="F")
            program.add_scores(X[rows], scores)
            leaves[rows] = scores
        return leaves

    def _takes_masks(self, X: Any) -> bool:
        n_walks = X.shape[0] * len(self.sizes)
        is_long = X.shape[0] >= MIN_MASKED_ROWS and n_walks >= MIN_MASKED_WALKS
        return (
            is_long and self.suits_masks and isinstance(X, np.ndarray) and _masks_are_due(n_walks)
        )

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
    def _program(self) -> Program:
        return Program(self.trees)


def _starts(counts: np.ndarray) -> np.ndarray:
    """Where each run of these lengths starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts
