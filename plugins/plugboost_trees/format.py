"""The one format in which all trees end, whichever library grew them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import plugboost as pb

SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("gain", "f8"),
        ("feature", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("n_levels", "i4"),
        ("missing_right", "?"),
    ],
    align=True,
)


@dataclass(eq=False)
class Trees(pb.Step):
    """Any number of trees, each adding to one output. The arrays hold one tree after another.

    A tree with ``n`` splits has ``n + 1`` leaves, and its root is its split 0. A split's ``left``
    and ``right`` name a later split of its tree by position, or leaf ``i`` as ``~i``. A row goes
    right if its value is NaN and ``missing_right``; else, if ``n_levels`` is 0, if its value as a
    float64 is above ``threshold``; else if its value is one of the split's `levels`.

    Attributes:
        splits: Of dtype `SPLIT`. ``gain`` is the fall in loss that the split promised.
        sizes: Each tree's number of splits, as int32.
        outputs: Each tree's output, as int32.
        values: Each leaf's value.
        weights: How much training data reached each leaf, in any unit; positive.
        levels: The sorted category codes of one split after another, as int32.
    """

    splits: np.ndarray
    sizes: np.ndarray
    outputs: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    levels: np.ndarray
    n_outputs: int

    @classmethod
    def single(cls, splits: np.ndarray, values: Any, weights: Any, levels: Any = ()) -> "Trees":
        """One tree for one output."""
        sizes, outputs = np.array([[len(splits)], [0]], dtype=np.int32)
        values, weights = np.array([values, weights], dtype=np.float64)
        return cls(splits, sizes, outputs, values, weights, np.array(levels, dtype=np.int32), 1)

    @classmethod
    def stack(cls, steps: Sequence["Trees"]) -> "Trees":
        """Steps of one output each, as one step with an output for each."""
        outputs = np.repeat(np.arange(len(steps), dtype=np.int32), [len(s.sizes) for s in steps])
        return replace(cls._join(steps), outputs=outputs, n_outputs=len(steps))

    @classmethod
    def pack(cls, steps: Sequence["Trees"], scales: Sequence[np.ndarray]) -> Sequence[pb.Step]:
        forest = cls._join(steps)
        factors = np.concatenate([scale[s.outputs] for s, scale in zip(steps, scales, strict=True)])
        return [replace(forest, values=forest.values * np.repeat(factors, forest.sizes + 1))]

    @classmethod
    def _join(cls, steps: Sequence["Trees"]) -> "Trees":
        if len(steps) == 1:
            return steps[0]
        # As bytes, since numpy compares structured dtypes field by field for every array.
        splits = np.concatenate([step.splits.view(np.uint8) for step in steps]).view(SPLIT)
        sizes, outputs, values, weights, levels = (
            np.concatenate([getattr(step, name) for step in steps])
            for name in ("sizes", "outputs", "values", "weights", "levels")
        )
        return cls(splits, sizes, outputs, values, weights, levels, steps[0].n_outputs)

    def with_values(self, values: np.ndarray) -> "Trees":
        """For a step with one tree an output, in order."""
        return replace(self, values=values[np.arange(values.shape[1]) <= self.sizes[:, None]])

    def leaf_values(self) -> np.ndarray:
        """The values as ``[tree, leaf]``, padded with zeros."""
        values = np.zeros((len(self.sizes), self.sizes.max() + 1))
        values[np.arange(values.shape[1]) <= self.sizes[:, None]] = self.values
        return values

    @cached_property
    def _predictor(self) -> Any:
        from plugboost_trees.predict.predictor import Predictor

        return Predictor(self)

    def predict(self, X: Any) -> np.ndarray:
        return self._predictor.predict(X)

    def leaves(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree, of shape ``(rows, trees)``."""
        return self._predictor.leaves(X)

    def to_data(self) -> dict[str, Any]:
        from plugboost_trees.io import storage

        return storage.write(self)

    @classmethod
    def from_data(cls, record: "pb.Record") -> "Trees":
        from plugboost_trees.io import storage

        return storage.read(record)

    def contributions(self, X: Any, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from plugboost_trees.predict import shapley

        return shapley.contributions(self, X, sources)

    def importances(self, n_columns: int) -> np.ndarray:
        gain = np.nan_to_num(self.splits["gain"], posinf=0).clip(0)
        return np.bincount(self.splits["feature"], gain, n_columns)

    def reads(self) -> np.ndarray:
        return np.unique(self.splits["feature"])

    def reads_levels(self, column: int) -> np.ndarray | None:
        """A level that no split names goes left, as a missing value may or may not."""
        splits, own = self.splits, self.splits["feature"] == column
        by_threshold = (splits["n_levels"] == 0) & (splits["threshold"] < np.inf)
        if (own & (splits["missing_right"] | by_threshold)).any():
            return None
        return np.unique(self.levels[np.repeat(own, splits["n_levels"])])

    def to_onnx(self, graph: "pb.Graph", X: str) -> str:
        from plugboost_trees.io import export

        return export.to_onnx(self, graph, X)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}
