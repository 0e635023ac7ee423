"""A basis of one bump around each of some points, the landmarks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

import plugboost as pb
from plugboost_smooth.basis import Basis, plus_product
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.curves import Curves

SHAPES = ("gaussian", "laplace")
MAX_LANDMARKS = 8192
MAX_NOISE = 1e-3  # Of a function's range. Huge coefficients that cancel need double precision.
ON_A_LINE = 1e-14  # Of the coordinates: what rounding may have moved a knot by.
MAX_AXIS_FEATURES = 32  # On average. It keeps an embedding in proportion to its stored factors.


def lift_rows(Z: np.ndarray) -> np.ndarray:
    """``lift_rows(Z) @ lift_points(points)`` is all their squared distances."""
    lifted = np.empty((len(Z), Z.shape[1] + 2), Z.dtype)
    lifted[:, :-2], lifted[:, -2], lifted[:, -1] = Z, np.einsum("ij,ij->i", Z, Z), 1
    return lifted


def lift_points(points: np.ndarray) -> np.ndarray:
    ones = np.ones(len(points), points.dtype)
    return np.vstack([-2 * points.T, ones, (points * points).sum(axis=1)])


def similarity(
    rows: np.ndarray, points: np.ndarray, shape: str, out: np.ndarray | None = None
) -> np.ndarray:
    """The kernel between lifted rows and lifted points."""
    from plugboost_smooth import compiled

    out = np.matmul(rows, points, out=out, order="C")
    compiled.decay(out.reshape(-1), shape == "laplace")
    return out


def _as_terms(inputs: Curves, embedding: np.ndarray) -> tuple[np.ndarray, ...]:
    """The embedding for `compiled.add_bumps`: each feature's term and factor, and the terms.

    A cell counts from its column's first feature, so a lowest value, such as a zero, costs nothing.
    A number's knots lie on a line, and then they share a term.
    """
    term, factor = np.arange(inputs.n_features), np.ones(inputs.n_features)
    firsts = inputs.starts[:-1]
    moves = embedding - np.repeat(embedding[firsts], np.diff(inputs.starts), axis=0)
    term[firsts], factor[firsts] = firsts + 1, 0
    for first, missing in zip(firsts.tolist(), (inputs.starts[1:] - 1).tolist(), strict=True):
        knots, line = slice(first, missing), moves[max(missing - 1, first)]
        along = moves[knots] @ line / (line @ line or 1.0)
        rounding = ON_A_LINE * np.abs(embedding[knots]).max(initial=0)
        if (np.abs(moves[knots] - np.outer(along, line)) <= rounding).all():
            term[knots], factor[knots] = missing - 1, along
    used, term = np.unique(term.clip(max=len(term) - 1), return_inverse=True)
    return term.astype(np.uint32), factor, np.vstack([moves[used], embedding[firsts].sum(axis=0)])


@dataclass(frozen=True, eq=False)
class Factors:
    """An embedding in far fewer numbers. Each feature is at a `position` on one `axis`.

    Attributes:
        metric: Where each axis points.
        origin: What is then taken off every feature's place.
    """

    axis: np.ndarray
    position: np.ndarray
    metric: np.ndarray
    origin: np.ndarray

    def embedding(self) -> np.ndarray:
        """The same on every machine, since it has no sums."""
        return self.position[:, None] * self.metric[self.axis] - self.origin

    @classmethod
    def from_data(cls, record: "pb.Record", n_features: int) -> Self:
        metric = record.array("metric", np.float64, (None, None))
        record.check(n_features <= MAX_AXIS_FEATURES * len(metric), "a kernel is too large")
        axis = record.indices("axis", len(metric), (n_features,))
        position = record.array("position", np.float64, axis.shape)
        return cls(axis, position, metric, record.array("origin", np.float64, metric.shape[1:]))


@dataclass(frozen=True, eq=False)
class Landmarks(Basis):
    """Each row's `similarity` to some `points`, at its place ``inputs.features(X) @ embedding``.

    Attributes:
        made_up: False if the points are training rows, as those of release 0.1.0 are.
        factors: What a file has in place of the `embedding`. Earlier releases had none.
    """

    inputs: Curves
    embedding: np.ndarray
    points: np.ndarray
    shape: str
    made_up: bool = False
    factors: Factors | None = None
    kind = "landmarks"

    @property
    def n_features(self) -> int:
        return len(self.points)

    def _check(self) -> None:
        if self.embedding.shape != (self.inputs.n_features, self.points.shape[1]):
            raise ValueError("A kernel's inputs, embedding and points do not fit together.")

    def features(self, X: Any, dtype: Any = np.float64) -> np.ndarray:
        from plugboost_smooth import lanes

        self._check()
        Z = self.inputs.embed(X, lanes.tiled(self.embedding.T))[:, : self.points.shape[1]]
        points = lift_points(self.points).astype(dtype)
        return similarity(lift_rows(Z.astype(dtype)), points, self.shape)

    @cached_property
    @serial_blas()
    def _prepared(self) -> tuple[np.ndarray, ...]:
        """What all steps share in predicting. It is large, so a fit does without it."""
        from plugboost_smooth import lanes

        self._check()
        term, factor, places = _as_terms(self.inputs, self.embedding)
        products = places @ (-2 * self.points.T)
        products[-1] += (self.points * self.points).sum(axis=1)
        return term, factor, lanes.tiled(places.T), lanes.tiled(products.T)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def product(self, coef: np.ndarray) -> Callable[[Any], np.ndarray]:
        from plugboost_smooth import compiled, lanes

        given = *self._prepared, lanes.tiled(coef), self.shape == "laplace"

        def times(X: Any) -> np.ndarray:
            out = np.zeros((X.shape[0], coef.shape[1]))
            compiled.add_bumps(*self.inputs.locate(X), *given, out)
            return out

        return times

    @serial_blas()
    def estimate(
        self, X: Any, background: Any, orders: np.ndarray, coef: np.ndarray
    ) -> np.ndarray | None:
        from plugboost_smooth import chains

        points, columns = self.points, self.inputs.columns
        size = np.abs(coef).max(axis=0, initial=1e-300)
        coef, lengths = coef / size, (points * points).sum(axis=1)
        noise = chains.ROUNDING * (1 + lengths.mean()) * np.linalg.norm(coef)
        if not noise < MAX_NOISE * np.ptp(self.product(coef)(background), axis=0).max():
            return None
        slots, shares = self.inputs.locate(np.vstack([X, background]))
        table = np.hstack([self.embedding @ (-2 * points.T), self.embedding], dtype=np.float32)
        places = np.zeros((slots.shape[1], table.shape[1]), np.float32)
        places[:, : len(points)] = lengths
        own = np.zeros((len(X), len(columns), coef.shape[1]))
        chains.follow(
            slots.T.copy(), shares.T.astype(np.float32, "C"), len(X),
            np.argsort(np.argsort(orders)[:, columns]).copy(), table, places,
            coef.T.astype(np.float32, "C"), self.shape == "laplace", own,
        )  # fmt: skip
        values = np.zeros((*X.shape, coef.shape[1]))
        values[:, columns] = own * (size / (2 * len(background)))
        return values

    def reads(self, coef: np.ndarray) -> np.ndarray:
        return self.inputs.reads(self.embedding)

    def reads_levels(self, coef: np.ndarray, column: int) -> np.ndarray:
        return self.inputs.reads_levels(self.embedding, column)

    def to_onnx(self, graph: "pb.Graph", X: str, coef: np.ndarray) -> str:
        from plugboost_smooth.compiled import FARTHEST, SOFTEN

        Z, points = self.inputs.to_onnx(graph, X, self.embedding), self.points
        lengths = graph.op(
            "Add", graph.op("ReduceSumSquare", Z, [1]), (points * points).sum(axis=1)
        )
        distance = plus_product(graph, lengths, Z, -2 * points.T)
        if self.shape == "laplace":
            distance = graph.op("Sqrt", graph.op("Abs", graph.op("Add", distance, SOFTEN)))
        features = graph.op("Exp", graph.op("Neg", graph.op("Min", distance, FARTHEST)))
        return graph.op("MatMul", features, coef)

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"points": self.points, "shape": self.shape}
        data |= {"factors": vars(self.factors)} if self.factors else {"embedding": self.embedding}
        return data | {"inputs": self.inputs.to_data(), "made_up": self.made_up}

    @classmethod
    def from_data(cls, record: "pb.Record") -> Self:
        inputs, shape = Curves.from_data(record.record("inputs")), record.get("shape", str)
        pb.check_names([shape], SHAPES, "kernel shape")
        factors = None
        if record.has("factors"):
            factors = Factors.from_data(record.record("factors"), inputs.n_features)
            with np.errstate(over="ignore"):
                record.check(np.isfinite(embedding := factors.embedding()), "a kernel overflows")
        else:
            embedding = record.array("embedding", np.float64, (inputs.n_features, None))
        points = record.array("points", np.float64, (None, embedding.shape[1]))
        record.check(max(points.shape) <= MAX_LANDMARKS, "a kernel is too large")
        made_up = record.has("made_up") and record.get("made_up", bool)
        if not made_up:
            record.warn(
                "has a kernel that plugboost 0.1.0 fitted. Its landmarks are training rows, which "
                "anyone can read from the file or from its ONNX graph. Refit the model, without a "
                "warm start, before you share it."
            )
        return cls(inputs, embedding, points, shape, made_up, factors)
