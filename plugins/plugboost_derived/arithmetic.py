"""Sums, differences, products and ratios of two numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_derived.derivation import Derivation

SUM, PRODUCT, RATIO = range(3)
QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # They stand for a number that is not known.


@dataclass(eq=False)
class Arithmetic(Derivation):
    """For each pair of parents ``a + factor * b``, ``a * b`` or ``a / b``.

    Attributes:
        operations: `SUM`, `PRODUCT` or `RATIO`, in that order.
        factors: Used by sums only; -1 makes a difference.
        usual: ``[column, parent, quantile]``: the parents' `QUANTILES`, for explanations.
    """

    parents: np.ndarray
    operations: np.ndarray
    factors: np.ndarray
    usual: np.ndarray
    kind = "arithmetic"

    def only(self, columns: np.ndarray) -> "Arithmetic":
        return Arithmetic(**{name: array[columns] for name, array in self.to_data().items()})

    @classmethod
    def union(cls, parts: Sequence["Arithmetic"]) -> tuple["Arithmetic", list[np.ndarray]]:
        """Each column of the `parts` once, and where each part's columns are among those."""
        arrays = zip(*(part.to_data().values() for part in parts), strict=True)
        every = cls(*map(np.concatenate, arrays))
        recipes = np.column_stack([every.operations, every.parents, every.factors])
        _, firsts, places = np.unique(recipes, return_index=True, return_inverse=True, axis=0)
        ends = np.cumsum([len(part.parents) for part in parts])
        return every.only(firsts), np.split(places.ravel(), ends[:-1])

    def write(self, X: np.ndarray, out: np.ndarray) -> None:
        from plugboost_derived.kernels import combine

        ends = self.operations.searchsorted([PRODUCT, RATIO])
        combine(np.require(X, requirements="W"), self.parents, ends, self.factors, out)

    def apart(self, width: int) -> "Arithmetic":
        return replace(self, parents=self.parents + np.array([0, width]))

    def given_one(self, X: np.ndarray) -> np.ndarray:
        n = len(self.parents)
        apart = replace(self, parents=np.arange(2 * n).reshape(2, n).T.copy())
        found = np.empty((2, len(QUANTILES), n, X.shape[1]))
        for known, draw in np.ndindex(found.shape[:2]):
            both = X[self.parents.T]
            both[1 - known] = self.usual[:, 1 - known, draw, None]
            apart.write(both.reshape(2 * n, X.shape[1]), found[known, draw])
        return found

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
            record.array("usual", np.float64, (*parents.shape, len(QUANTILES))),
        )
