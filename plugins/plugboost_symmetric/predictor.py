"""Prediction. Trees share most of their splits, so each is answered once, as a byte a row."""

from typing import TYPE_CHECKING

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from plugboost.jit import kernel

if TYPE_CHECKING:
    from plugboost_symmetric.step import SymmetricTrees

TILE = 256  # Rows. The answers to a few thousand splits then stay in a core's cache.
GROUP = 4  # Outputs. One instruction adds so many to a row as soon as it adds one.
QUESTION = np.dtype([("feature", "i8"), ("threshold", "f8"), ("missing", "i8"), ("set", "i8")])


class Predictor:
    def __init__(self, trees: "SymmetricTrees") -> None:
        n_leaves = (1 << trees.depths.astype(np.int64)).sum()
        if trees.depths.sum() != len(trees.features) or n_leaves != len(trees.values):
            raise ValueError("SymmetricTrees.depths do not match the splits and the values.")
        self.columns, features = np.unique(trees.features, return_inverse=True)
        # Each distinct set of levels is a run of `members`: a byte for each code up to its last.
        ends, starts, runs, total = np.cumsum(trees.n_levels), {}, [np.zeros(1, np.uint8)], 1
        questions = np.zeros(len(features), QUESTION)
        for split in np.flatnonzero(trees.n_levels).tolist():
            levels = trees.levels[ends[split] - trees.n_levels[split] : ends[split]]
            if (key := levels.tobytes()) not in starts:
                runs.append(np.bincount(levels).astype(np.uint8))
                starts[key], total = total, total + len(runs[-1])
            questions[split] = 0, levels.max(), 0, starts[key]
        is_number = trees.n_levels == 0
        questions["feature"], questions["missing"] = features, trees.missing_right
        questions["threshold"][is_number] = trees.thresholds[is_number]
        self.questions, asked = np.unique(questions, return_inverse=True)
        self.n_outputs = trees.values.shape[1]
        values = np.zeros((n_leaves, -(-self.n_outputs // GROUP), GROUP))
        values.reshape(n_leaves, -1)[:, : self.n_outputs] = trees.values
        values = np.ascontiguousarray(values.swapaxes(0, 1))
        self.trees = np.concatenate(runs), asked, trees.depths.astype(np.int64), values

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X = np.ascontiguousarray(X.T[self.columns], np.float64)
        scores = np.zeros((len(self.trees[-1]), X.shape[1], GROUP))
        answers = np.empty((len(self.questions) + 1, min(X.shape[1], TILE)), np.uint8)
        _add_trees(X, self.questions, *self.trees, answers, scores)
        by_output = scores.swapaxes(1, 2)[:, : self.n_outputs]
        return np.concatenate(by_output)[: self.n_outputs].T


@intrinsic
def _add_group(_: object, out: object, row: object, table: object, leaf: object) -> object:
    """``out[row] += table[leaf]``, given the addresses of two matrices with `GROUP` columns."""

    def generate(_: object, ops: ir.IRBuilder, typed: object, given: list[ir.Value]) -> object:
        kind = ir.VectorType(ir.DoubleType(), GROUP)
        out, table = (
            ops.gep(ops.inttoptr(at, kind.as_pointer()), [i], source_etype=kind)
            for at, i in (given[:2], given[2:])
        )
        total = ops.fadd(*(ops.load(at, align=8, typ=kind) for at in (out, table)))
        ops.store(total, out, align=8)
        return given[1]

    return types.int64(*[types.int64] * 4), generate


@kernel
def _add_trees(
    X: np.ndarray, questions: np.ndarray, members: np.ndarray, asked: np.ndarray,
    depths: np.ndarray, values: np.ndarray, answers: np.ndarray, scores: np.ndarray,
) -> None:  # fmt: skip
    """`X` is by column, and the last row of `answers` holds the leaves.

    `values` and `scores` have a row for each `GROUP` of outputs, which are side by side in it.
    """
    leaves = answers[-1]
    for first in range(0, X.shape[1], TILE):
        n = min(TILE, X.shape[1] - first)
        for i in range(len(questions)):
            question = questions[i]
            x, right, limit = X[question.feature, first:], answers[i], question.threshold
            if question.set:
                own = members[question.set :]
                for row in range(n):
                    right[row] = own[np.uint32(x[row])] if 0 <= x[row] <= limit else 0
            elif question.missing:
                for row in range(n):
                    right[row] = not x[row] <= limit
            else:
                for row in range(n):
                    right[row] = x[row] > limit
        split = leaf = 0
        for depth in depths:
            for row in range(n):
                leaves[row] = 0
            for level in range(depth - 1, -1, -1):
                question = np.uint32(asked[split + level])
                for row in range(n):
                    leaves[row] += leaves[row] + answers[question, row]
            for group in range(len(scores)):
                table, out = values[group, leaf:].ctypes.data, scores[group, first:].ctypes.data
                for row in range(n):
                    _add_group(out, row, table, leaves[row])
            split, leaf = split + depth, leaf + (1 << depth)
