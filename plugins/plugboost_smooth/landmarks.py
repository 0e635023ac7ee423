"""A basis of one bump around each of some points, the landmarks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

import plugboost as pb
from plugboost_smooth.basis import Basis, plus_product
from plugboost_smooth.curves import Curves

SHAPES = ("gaussian", "laplace")
MAX_LANDMARKS = 8192
SOFTEN = 1e-3


def distances(Z: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Squared distances between rows, as one matrix product."""
    left = np.column_stack([Z, (Z * Z).sum(axis=1), np.ones(len(Z), Z.dtype)])
    right = np.column_stack([-2 * points, np.ones(len(points)), (points * points).sum(axis=1)])
    return left @ right.astype(Z.dtype).T


def similarity(squared: np.ndarray, shape: str) -> np.ndarray:
    """The kernel at these squared distances, in place.

    The Laplace kernel's tip is rounded off, or the root would magnify rounding errors there.
    """
    if shape == "laplace":
        squared += SOFTEN
        np.sqrt(np.abs(squared, out=squared), out=squared)
    np.negative(squared, out=squared)
    # Products of smaller values would be subnormal, which is very slow.
    return np.exp(np.maximum(squared, -30, out=squared), out=squared)


@dataclass(frozen=True, eq=False)
class Landmarks(Basis):
    """Each row's `similarity` to some `points`, at its place ``inputs.features(X) @ embedding``.

    Attributes:
        made_up: False if the points are training rows, as those of release 0.1.0 are.
    """

    inputs: Curves
    embedding: np.ndarray
    points: np.ndarray
    shape: str
    made_up: bool = False
    kind = "landmarks"

    @property
    def n_features(self) -> int:
        return len(self.points)

    def features(self, X: Any, dtype: Any = np.float64) -> np.ndarray:
        Z = (self.inputs.features(X) @ self.embedding).astype(dtype)
        return similarity(distances(Z, self.points), self.shape)

    def reads(self, coef: np.ndarray) -> np.ndarray:
        return self.inputs.reads(self.embedding)

    def reads_levels(self, coef: np.ndarray, column: int) -> np.ndarray:
        return self.inputs.reads_levels(self.embedding, column)

    def to_onnx(self, graph: "pb.Graph", X: str, coef: np.ndarray) -> str:
        Z, points = self.inputs.to_onnx(graph, X, self.embedding), self.points
        lengths = graph.op(
            "Add", graph.op("ReduceSumSquare", Z, [1]), (points * points).sum(axis=1)
        )
        distance = plus_product(graph, lengths, Z, -2 * points.T)
        if self.shape == "laplace":
            distance = graph.op("Sqrt", graph.op("Abs", graph.op("Add", distance, SOFTEN)))
        features = graph.op("Exp", graph.op("Neg", graph.op("Min", distance, 30.0)))
        return graph.op("MatMul", features, coef)

    def to_data(self) -> dict[str, Any]:
        data = {"embedding": self.embedding, "points": self.points, "shape": self.shape}
        return data | {"inputs": self.inputs.to_data(), "made_up": self.made_up}

    @classmethod
    def from_data(cls, record: "pb.Record") -> Self:
        inputs, shape = Curves.from_data(record.record("inputs")), record.get("shape", str)
        pb.check_names([shape], SHAPES, "kernel shape")
        embedding = record.array("embedding", np.float64, (len(inputs.knots), None))
        points = record.array("points", np.float64, (None, embedding.shape[1]))
        record.check(max(points.shape) <= MAX_LANDMARKS, "a kernel is too large")
        made_up = record.has("made_up") and record.get("made_up", bool)
        if not made_up:
            record.warn(
                "has a kernel that plugboost 0.1.0 fitted. Its landmarks are training rows, which "
                "anyone can read from the file or from its ONNX graph. Refit the model, without a "
                "warm start, before you share it."
            )
        return cls(inputs, embedding, points, shape, made_up)
