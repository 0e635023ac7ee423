"""Prediction. Trees share most of their splits, so each is answered once, as a byte a row."""

from typing import TYPE_CHECKING

import numpy as np

from plugboost.jit import kernel

if TYPE_CHECKING:
    from plugboost_symmetric.step import SymmetricTrees

TILE = 256  # Rows. The answers to a few thousand splits then stay in a core's cache.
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
        values = np.array(trees.values.T, np.float64, order="C")
        self.trees = np.concatenate(runs), asked, trees.depths.astype(np.int64), values

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X = np.ascontiguousarray(X.T[self.columns], np.float64)
        scores = np.zeros((len(self.trees[-1]), X.shape[1]))
        answers = np.empty((len(self.questions) + 1, min(X.shape[1], TILE)), np.uint8)
        _add_trees(X, self.questions, *self.trees, answers, scores)
        return scores.T


@kernel
def _add_trees(
    X: np.ndarray, questions: np.ndarray, members: np.ndarray, asked: np.ndarray,
    depths: np.ndarray, values: np.ndarray, answers: np.ndarray, scores: np.ndarray,
) -> None:  # fmt: skip
    """`X`, `values` and `scores` are by column. The last row of `answers` holds the leaves."""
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
            for output in range(len(scores)):
                table, out = values[output, leaf:], scores[output, first:]
                for row in range(n):
                    out[row] += table[leaves[row]]
            split, leaf = split + depth, leaf + (1 << depth)
