"""Sums, differences, products and ratios of two numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_derived.derivation import Derivation

SUM, PRODUCT, RATIO = range(3)


@dataclass(eq=False)
class Arithmetic(Derivation):
    """For each pair of parents ``a + factor * b``, ``a * b`` or ``a / b``.

    Attributes:
        operations: `SUM`, `PRODUCT` or `RATIO`, in that order.
        factors: Used by sums only; -1 makes a difference.
        usual: In the shape of `parents`: a typical value of each, from which effects are measured.
    """

    parents: np.ndarray
    operations: np.ndarray
    factors: np.ndarray
    usual: np.ndarray
    kind = "arithmetic"

    def only(self, columns: np.ndarray) -> "Arithmetic":
        return Arithmetic(**{name: array[columns] for name, array in self.to_data().items()})

    def write(self, X: np.ndarray, out: np.ndarray) -> None:
        from plugboost_derived.kernels import combine

        ends = self.operations.searchsorted([PRODUCT, RATIO])
        combine(np.require(X, requirements="W"), self.parents, ends, self.factors, out)

    @np.errstate(all="ignore")
    def effects(self, X: np.ndarray) -> np.ndarray:
        """The Shapley values of the two parents in the derived number itself."""
        n = len(self.parents)
        apart = Arithmetic(
            np.arange(2 * n).reshape(2, n).T.copy(), self.operations, self.factors, self.usual
        )
        own = X[self.parents.T]
        usual = np.broadcast_to(self.usual.T[:, :, None], own.shape)
        found = np.empty((2, 2, *own.shape[1:]))
        for i, a in enumerate([usual[0], own[0]]):
            for j, b in enumerate([usual[1], own[1]]):
                apart.write(np.vstack([a, b]), found[i, j])
        effects = np.array([(found[1] - found[0]).sum(axis=0), (found[:, 1] - found[:, 0]).sum(0)])
        # A parent that is missing, or a zero that is divided by, decides the column alone.
        decides = ~np.isfinite([found[1, 0], found[0, 1]])
        return np.where(decides.any(axis=0), decides, effects)

    def to_onnx(self, graph: "pb.Graph", X: str) -> Sequence[str]:
        parts = []
        for operation in np.unique(self.operations):
            own = self.operations == operation
            a, b = (graph.columns(X, side) for side in self.parents[own].T)
            if operation == SUM:
                parts.append(graph.op("Add", a, graph.op("Mul", b, self.factors[own])))
            elif operation == PRODUCT:
                parts.append(graph.op("Mul", a, b))
            else:
                unsigned = graph.op("Where", graph.op("Equal", b, 0.0), graph.op("Abs", b), b)
                parts.append(graph.op("Div", a, unsigned))
        return parts

    def to_data(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_data(cls, record: "pb.Record") -> "Arithmetic":
        parents = record.indices("parents", record.n_columns, (None, 2))
        operations = record.indices("operations", RATIO + 1, (len(parents),)).astype(np.intp)
        record.check(np.diff(operations) >= 0, "the operations are not in order")
        record.check(record.levels[parents] == 0, "a category is used as a number")
        return cls(
            np.array(parents, np.intp, order="C"),
            operations,
            record.array("factors", np.float64, operations.shape).copy(),
            record.array("usual", np.float64, parents.shape),
        )
