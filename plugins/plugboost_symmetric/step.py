"""Symmetric trees as a model keeps them: a split a level, not a split a node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees import SPLIT, Trees

MAX_DEPTH = 8  # A row's leaf fits in a byte.
ROUGH_BITS = 8  # Enough for gains and weights, on which no prediction depends.
EMPTY_LEAF = 1e-30  # The weight of a leaf that no row reached, since `Trees` needs a positive one.


@dataclass(eq=False)
class SymmetricTrees(pb.Step):
    """Any number of trees. The arrays hold one tree after another.

    Bit ``i`` of a row's leaf says whether it goes right at the tree's split ``i``, by the rule of
    `plugboost_trees.Trees`. No category's missing value does.

    Attributes:
        depths: Each tree's number of splits.
        features: Each split's column; and likewise `thresholds` to `gains`.
        levels: The sorted category codes of one split after another.
        values: ``[leaf, output]``.
        weights: Each leaf's share of its tree's training data.
    """

    depths: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    missing_right: np.ndarray
    n_levels: np.ndarray
    gains: np.ndarray
    levels: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    packs_any = True

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._predictor(X)

    @cached_property
    def _predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        from plugboost_symmetric.predictor import Predictor

        return Predictor(self)

    def with_values(self, values: np.ndarray) -> "SymmetricTrees":
        if np.shape(values) != self.values.T.shape:
            raise ValueError(
                f"The values must have shape {self.values.T.shape}, (outputs, leaves), not "
                f"{np.shape(values)}."
            )
        return replace(self, values=np.array(np.transpose(values), np.float64, order="C"))

    @classmethod
    def pack(cls, steps: Sequence[Any], scales: Sequence[np.ndarray]) -> Sequence[pb.Step]:
        joined = {f.name: np.concatenate([getattr(s, f.name) for s in steps]) for f in fields(cls)}
        joined["values"] *= np.repeat(scales, [len(step.values) for step in steps], axis=0)
        return [cls(**joined)]

    def rounded(self) -> "SymmetricTrees":
        gains, weights = (pb.round_bits(own, ROUGH_BITS) for own in (self.gains, self.weights))
        return replace(self, gains=gains, values=pb.round_bits(self.values), weights=weights)

    def snapped(self, grid: np.ndarray) -> "SymmetricTrees":
        return replace(self, values=np.rint(self.values / grid) * grid + 0.0)

    def as_trees(self, output: int) -> Trees:
        """One output's trees with every node spelt out, which is how they explain and export."""
        sizes = (1 << self.depths.astype(np.int32)) - 1
        tree = np.repeat(np.arange(len(sizes)), sizes)
        node = np.arange(len(tree)) - (np.cumsum(sizes) - sizes)[tree]
        # Node n has the children 2n + 1 and 2n + 2. The root tests a leaf's highest bit.
        own = np.cumsum(self.depths, dtype=np.intp)[tree] - np.frexp(node + 1)[1]
        splits = np.zeros(len(tree), SPLIT)
        splits["feature"], splits["threshold"] = self.features[own], self.thresholds[own]
        splits["missing_right"], splits["n_levels"] = self.missing_right[own], self.n_levels[own]
        for side, child in ("left", 2 * node + 1), ("right", 2 * node + 2):
            splits[side] = np.where(child < sizes[tree], child, ~(child - sizes[tree]))
        counts = splits["n_levels"]
        shifts = np.cumsum(self.n_levels)[own] - np.cumsum(counts)
        levels = self.levels[np.arange(counts.sum()) + np.repeat(shifts, counts)]
        weights = np.maximum(self.weights, EMPTY_LEAF, dtype=np.float64)
        values = self.values[:, output].copy()
        return Trees(splits, sizes, np.zeros_like(sizes), values, weights, levels, 1)

    @cached_property
    def _each_output(self) -> list[Trees]:
        first = self.as_trees(0)
        return [replace(first, values=values.copy()) for values in self.values.T]

    def contributions(self, X: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, bases = zip(*(t.contributions(X, sources) for t in self._each_output), strict=True)
        return np.concatenate(values, axis=2), np.concatenate(bases)

    def importances(self, n_columns: int) -> np.ndarray:
        return np.bincount(self.features, self.gains, n_columns)

    def reads(self) -> np.ndarray:
        return np.unique(self.features)

    def reads_levels(self, column: int) -> np.ndarray:
        return np.unique(self.levels[np.repeat(self.features == column, self.n_levels)])

    def to_onnx(self, graph: "pb.Graph", X: str) -> str:
        return Trees.stack(self._each_output).to_onnx(graph, X)

    def to_data(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_data(cls, record: "pb.Record") -> "SymmetricTrees":
        depths = record.indices("depths", MAX_DEPTH + 1).astype(np.int32)
        record.check(len(depths), "a step has no trees")
        by_split, by_leaf = (int(depths.sum()),), (int((1 << depths).sum()),)
        features = record.indices("features", record.n_columns, by_split).astype(np.int32)
        n_levels = record.indices("n_levels", 2**31, by_split).astype(np.int32)
        is_category = record.levels[features] > 0
        record.check((n_levels > 0) == is_category, "a split does not suit its column")
        levels = record.indices("levels", 2**31, (int(n_levels.sum()),)).astype(np.int32)
        split = np.repeat(np.arange(len(features)), n_levels)
        record.check(levels < record.levels[features[split]], "a level does not exist")
        record.check(np.diff((split << 32) + levels) > 0, "a split's levels are not in order")
        thresholds = record.array("thresholds", np.float64, by_split, finite=False)
        missing_right = record.array("missing_right", np.bool_, by_split)
        record.check(~np.isnan(thresholds) & ~(missing_right & is_category), "a split is unsound")
        gains = record.array("gains", np.float64, by_split)
        values = record.array("values", np.float64, (*by_leaf, record.n_outputs))
        weights = record.array("weights", np.float32, by_leaf)
        return cls(
            depths, features, thresholds, missing_right, n_levels, gains, levels, values, weights
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.to_data()
