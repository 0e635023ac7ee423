"""The one format in which all trees end, whichever library grew them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter, is_
from typing import TYPE_CHECKING, Any

import numpy as np

import plugboost as pb
from plugboost_trees.pieces import pieces

if TYPE_CHECKING:
    from plugboost_trees.predict.predictor import Predictor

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
ARRAYS = ("splits", "sizes", "outputs", "values", "weights", "levels")
# No prediction depends on these. Importances move by under 0.4%, and counts up to 2,048 not at all.
GAIN_BITS, WEIGHT_BITS = 8, 11
COARSE_GAIN_BITS = 3  # Among the splits of a thousand trees, such errors cancel.
_fields = attrgetter(*ARRAYS, "n_outputs")


@dataclass(eq=False)
class Trees(pb.Step):
    """Any number of trees, each adding to one output. The arrays hold one tree after another.

    A tree with ``n`` splits has ``n + 1`` leaves, and its root is its split 0. A split's ``left``
    and ``right`` name a later split of its tree by position, or leaf ``i`` as ``~i``. A row goes
    right if its value is NaN and ``missing_right``; else, if ``n_levels`` is 0, if its value as a
    float64 is above ``threshold``; else if its value is one of the split's `levels`.

    The structure is checked on first use, and its arrays are read-only from then on. To change
    it later, assign new ones.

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
    packs_any = True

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
        for step, scale in zip(steps, scales, strict=True):
            check_arrays(step)
            if np.shape(scale) != (step.n_outputs,) or step.n_outputs != steps[0].n_outputs:
                raise ValueError(
                    f"To be packed, all Trees need {steps[0].n_outputs} outputs and a scale for "
                    f"each, not {step.n_outputs} and a scale of shape {np.shape(scale)}."
                )
        forest = cls._join(steps)
        if not 0 <= forest.outputs.min() <= forest.outputs.max() < forest.n_outputs:
            raise ValueError("Trees.outputs points outside n_outputs.")
        if forest.sizes.min() < 0 or forest.sizes.sum() != len(forest.splits):
            raise ValueError("Trees.sizes must add up to the number of splits.")
        factors = np.concatenate(
            [np.take(scale, s.outputs) for s, scale in zip(steps, scales, strict=True)]
        )
        return [replace(forest, values=forest.values * np.repeat(factors, forest.sizes + 1))]

    @classmethod
    def _join(cls, steps: Sequence["Trees"]) -> "Trees":
        if len(steps) == 1:
            return steps[0]
        # As bytes, since numpy compares structured dtypes field by field for every array.
        splits = np.frombuffer(bytearray().join(step.splits.tobytes() for step in steps), SPLIT)
        sizes, outputs, values, weights, levels = (
            np.concatenate([getattr(step, name) for step in steps]) for name in ARRAYS[1:]
        )
        return cls(splits, sizes, outputs, values, weights, levels, steps[0].n_outputs)

    def apart(self) -> Iterator[tuple[int, "Trees"]]:
        """Each tree's output, and that tree by itself."""
        firsts = np.cumsum(np.append(0, self.sizes))
        first_levels = np.cumsum(np.append(0, self.splits["n_levels"]))[firsts]
        for tree, output in enumerate(self.outputs.tolist()):
            first, last = firsts[tree : tree + 2]
            leaves, levels = slice(first + tree, last + tree + 1), slice(*first_levels[tree:][:2])
            parts = self.values[leaves], self.weights[leaves], self.levels[levels]
            yield output, Trees.single(self.splits[first:last].copy(), *parts)

    def with_values(self, values: np.ndarray) -> "Trees":
        """For a step with one tree an output, in order."""
        values = np.asarray(values, np.float64)
        if values.ndim == 2 and len(values) == len(self.sizes):
            flat = values[np.arange(values.shape[1]) <= self.sizes[:, None]]
            if len(flat) == len(self.values):
                return replace(self, values=flat)
        raise ValueError(
            f"The values of these Trees must have shape {self.leaf_values().shape}, "
            f"(outputs, leaves), not {values.shape}."
        )

    def rounded(self) -> "Trees":
        splits = self.splits.copy()
        splits["gain"] = pb.round_bits(splits["gain"], GAIN_BITS)
        weights = pb.round_bits(self.weights, WEIGHT_BITS)
        return replace(self, splits=splits, values=pb.round_bits(self.values), weights=weights)

    def snapped(self, grid: np.ndarray) -> "Trees":
        splits, grid = self.splits.copy(), np.repeat(grid[self.outputs], self.sizes + 1)
        splits["gain"] = pb.round_bits(splits["gain"], COARSE_GAIN_BITS)
        return replace(self, splits=splits, values=np.rint(self.values / grid) * grid + 0.0)

    def leaf_values(self) -> np.ndarray:
        """The values as ``[tree, leaf]``, padded with zeros."""
        values = np.zeros((len(self.sizes), self.sizes.max() + 1))
        values[np.arange(values.shape[1]) <= self.sizes[:, None]] = self.values
        return values

    @property
    def _predictor(self) -> "Predictor":
        """Made again whenever a field has been assigned. The fields become its checked copies."""
        predictor = vars(self).get("_latest")
        if predictor is None or not all(map(is_, _fields(self), _fields(predictor.trees))):
            from plugboost_trees.predict.predictor import Predictor

            predictor = Predictor(self)
            vars(self).update(vars(predictor.trees), _latest=predictor)
        return predictor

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

        predictor = self._predictor
        return shapley.contributions(predictor.trees, predictor.checked(X), sources)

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

    def pieces(self) -> Iterator[pb.Piece]:
        return pieces(self)

    def to_onnx(self, graph: "pb.Graph", X: str) -> str:
        from plugboost_trees.io import export

        return export.to_onnx(self._predictor.trees, graph, X)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_latest"}


def check_arrays(trees: Trees) -> None:
    """Check the arrays' types and lengths, but not what they hold."""
    for name in ARRAYS:
        array = getattr(trees, name)
        if not isinstance(array, np.ndarray) or array.ndim != 1:
            raise TypeError(f"Trees.{name} must be a one-dimensional numpy array.")
        # An empty list makes an array of floats, which will do for no levels.
        kinds = "iu" if name in ("sizes", "outputs", "levels") and len(array) else "iuf"
        if not (array.dtype == SPLIT if name == "splits" else array.dtype.kind in kinds):
            raise TypeError(f"Trees.{name} cannot be of dtype {array.dtype}.")
    if not (isinstance(trees.n_outputs, int | np.integer) and 0 < trees.n_outputs < 2**31):
        raise ValueError(f"Trees.n_outputs must be a positive integer, not {trees.n_outputs!r}.")
    n_trees, n_leaves = len(trees.sizes), len(trees.splits) + len(trees.sizes)
    if not n_trees or len(trees.outputs) != n_trees:
        raise ValueError("Trees.sizes and Trees.outputs need an entry for each of some trees.")
    if not len(trees.values) == len(trees.weights) == n_leaves:
        raise ValueError(
            f"Trees.values and Trees.weights need an entry for each of {n_leaves} leaves, not "
            f"{len(trees.values)} and {len(trees.weights)}."
        )
