"""A network's weights, and the step that is a weighted sum of networks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_smooth.basis import blocks
from plugboost_smooth.curves import Curves
from plugboost_smooth.sums import estimate_from_sums

BLOCK_ROWS = 512  # Their sums in two layers stay in a core's own cache.
CANCELLED = 1e-12  # Of the largest factor: what rounding leaves of steps that undo each other.

Tiles = tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]


def after_first(z: np.ndarray, layers: Sequence[np.ndarray]) -> np.ndarray:
    """The output in single precision, from the first layer's sums, which it may write over.

    A hidden unit gives ``z * sigmoid(2 * z)``. Each later layer's last row is its bias.
    """
    from plugboost_smooth import chains

    for layer in layers:
        hidden = np.ascontiguousarray(z, np.float32)
        chains.rectify(hidden.reshape(-1))
        z = np.dot(hidden, layer[:-1])
        z += layer[-1]
    return z


@dataclass(frozen=True, eq=False)
class Weights:
    """One network. Its first layer's sums are ``inputs.features(X) @ first``.

    Attributes:
        state: What training needs to go on from here. A model file leaves it out.
    """

    inputs: Curves
    first: np.ndarray
    layers: list[np.ndarray]
    state: np.ndarray | None = None

    def predict(self, X: Any) -> np.ndarray:
        from plugboost_smooth import compiled

        # A fit holds every round's weights, and their tiles would take twice as much again.
        first, layers = self._kept_tiles if self.state is None else self._tiles()
        found = []
        for rows in blocks(X.shape[0], BLOCK_ROWS):
            z = self.inputs.embed(X[rows], first)
            for place, (layer, bias) in enumerate(layers, 1):
                sums, z = z, bias.repeat(len(z), axis=0)
                compiled.rectified_product(sums, layer, place == len(layers), z)
            found.append(z)
        return np.concatenate(found)

    @cached_property
    def _kept_tiles(self) -> Tiles:
        return self._tiles()

    def _tiles(self) -> Tiles:
        """The first layer, and the others with their biases, as compiled code takes them."""
        from plugboost_smooth.lanes import tiled

        widths = [own.shape[1] for own in (self.first, *self.layers[:-1])]
        if [len(own) - 1 for own in self.layers] != widths:
            raise ValueError("A network's layers do not fit together.")
        *hidden, last = self.layers
        layers = [(tiled(own[:-1].T), tiled(own[-1:].T).reshape(1, -1)) for own in hidden]
        return tiled(self.first.T), [*layers, (tiled(last[:-1]), last[-1:].astype(np.float64))]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kept_tiles"}

    def to_onnx(self, graph: "pb.Graph", X: str) -> str:
        z = self.inputs.to_onnx(graph, X, self.first.astype(np.float64))
        for layer in (own.astype(np.float64) for own in self.layers):
            hidden = graph.op("Mul", z, graph.sigmoid(graph.op("Mul", z, 2.0)))
            z = graph.op("Add", graph.op("MatMul", hidden, layer[:-1]), layer[-1])
        return z

    def to_data(self) -> dict[str, Any]:
        inputs = pb.Shared(self.inputs, self.inputs.to_data())
        return {"inputs": inputs, "first": self.first, "layers": [{"at": a} for a in self.layers]}

    @classmethod
    def from_data(cls, record: "pb.Record") -> "Weights":
        inputs = record.part("inputs", Curves.from_data)
        layers = [record.array("first", np.float32, (inputs.n_features, None))]
        for own in record.records("layers"):
            layers.append(own.array("at", np.float32, (layers[-1].shape[1] + 1, None)))
        record.check(layers[-1].shape[1] == record.n_outputs, "a network has other outputs")
        record.check(len(layers) > 1, "a network has no hidden layer")
        return cls(inputs, layers[0], layers[1:])


@dataclass(eq=False)
class Networks(pb.Step):
    """The sum of some networks, each times its factor for each output.

    A round's step is the new network less the last one. So steps of equal scale cancel when they
    are packed, and only the latest network is left.
    """

    parts: list[tuple[Weights, np.ndarray]]

    def predict(self, X: Any) -> np.ndarray:
        return reduce(np.add, (weights.predict(X) * factor for weights, factor in self.parts))

    @classmethod
    def pack(cls, steps: Sequence[Any], scales: Sequence[np.ndarray]) -> Sequence[pb.Step]:
        totals: dict[Weights, np.ndarray] = {}
        for step, scale in zip(steps, scales, strict=True):
            for weights, factor in step.parts:
                totals[weights] = totals.get(weights, 0) + factor * scale
        least = CANCELLED * np.abs([*totals.values()]).max(axis=0)
        left = [weights for weights, total in totals.items() if (np.abs(total) > least).any()]
        return [cls([(replace(own, state=None), totals[own]) for own in left or [weights]])]

    def estimate(self, X: Any, background: Any, orders: np.ndarray) -> np.ndarray:
        def own(weights: Weights) -> np.ndarray:
            rest = partial(after_first, layers=weights.layers)
            return estimate_from_sums(rest, weights.inputs, weights.first, X, background, orders)

        return np.sum([own(weights) * factor for weights, factor in self.parts], axis=0)

    def reads(self) -> np.ndarray:
        return np.unique(np.concatenate([own.inputs.reads(own.first) for own, _ in self.parts]))

    def reads_levels(self, column: int) -> np.ndarray:
        found = [own.inputs.reads_levels(own.first, column) for own, _ in self.parts]
        return np.unique(np.concatenate(found))

    def to_onnx(self, graph: "pb.Graph", X: str) -> str:
        parts = [graph.op("Mul", own.to_onnx(graph, X), factor) for own, factor in self.parts]
        return graph.op("Sum", *parts)

    def to_data(self) -> dict[str, Any]:
        parts = [{"weights": pb.Shared(own, own.to_data()), "factor": f} for own, f in self.parts]
        return {"parts": parts}

    @classmethod
    def from_data(cls, record: "pb.Record") -> pb.Step:
        shape, found = (record.n_outputs,), record.records("parts")
        record.check(len(found), "a step has no network")
        weights = [own.part("weights", Weights.from_data) for own in found]
        fits = all([own.first, *own.layers][-1].shape[1:] == shape for own in weights)
        record.check(fits, "a shared network has other outputs")
        factors = [own.array("factor", np.float64, shape) for own in found]
        return cls(list(zip(weights, factors, strict=True)))
