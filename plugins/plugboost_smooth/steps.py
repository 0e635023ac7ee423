"""The step that all smooth learners make: coefficients on a fixed basis."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

import plugboost as pb
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.shapley import additive

BLOCK_ROWS = 2048


class Basis(Protocol):
    def features(self, X: Any, dtype: Any = np.float64) -> Any:
        """A dense or CSR matrix with a row for each of `X` and a column for each function."""


def blocks(n_rows: int, size: int = BLOCK_ROWS) -> list[slice]:
    """Runs of rows whose features are small enough to compute at once."""
    return [slice(first, first + size) for first in range(0, max(n_rows, 1), size)]


@dataclass(eq=False)
class Expansion(pb.Step):
    """``(basis.features(X) - mean) @ coef + intercept``.

    All steps of one learner and fold share their `basis` and `mean`.

    Attributes:
        mean: Each feature's weighted mean over the training rows.
        coef: Of shape ``(features, outputs)``.
    """

    basis: Basis
    mean: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray

    @serial_blas()
    def predict(self, X: Any) -> np.ndarray:
        parts = [self.basis.features(X[rows]) @ self.coef for rows in blocks(X.shape[0])]
        return np.concatenate(parts) + (self.intercept - self.mean @ self.coef)

    @classmethod
    def pack(cls, steps: Sequence[Any], scales: Sequence[np.ndarray]) -> Sequence[pb.Step]:
        groups = defaultdict(list)
        for step, scale in zip(steps, scales, strict=True):
            groups[step.basis].append((step, scale))
        return [cls(basis, group[0][0].mean, *add_up(group)) for basis, group in groups.items()]

    def contributions(self, X: Any, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        source = getattr(self.basis, "source", None)
        if source is None:  # Its functions are of several columns at once.
            return None
        values = additive(self.basis.features(X), self.mean, self.coef, source, X.shape[1])
        return values, self.intercept

    def reads(self) -> np.ndarray | None:
        inputs = getattr(self.basis, "inputs", None)
        return None if inputs is None else inputs.columns

    def to_onnx(self, graph: "pb.Graph", X: str) -> str | None:
        from plugboost_smooth import export

        return export.to_onnx(self, graph, X)

    def to_data(self) -> dict[str, Any] | None:
        from plugboost_smooth import storage

        return storage.write_expansion(self)

    @classmethod
    def from_data(cls, record: "pb.Record") -> pb.Step:
        from plugboost_smooth import storage

        return storage.read_expansion(record)


def add_up(scaled: Sequence[tuple[Any, np.ndarray]]) -> tuple[Any, Any]:
    """The total coefficients and intercept of steps, each times its scale."""
    return (
        sum(step.coef * scale for step, scale in scaled),
        sum(step.intercept * scale for step, scale in scaled),
    )
