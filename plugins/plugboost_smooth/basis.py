"""What a smooth step is built on: a fixed set of functions, which stores and exports itself."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.monotone import Chain

BLOCK_ROWS = 2048
LARGEST = np.finfo(np.float64).max / 2  # Differences of values up to this do not overflow.


class Basis:
    """Functions of a row, its *features*, of which a step is a weighted sum.

    Attributes:
        kind: Its name in a model file.
    """

    kind: ClassVar[str]

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    @property
    def source(self) -> np.ndarray | None:
        """The column that each feature is made from; None if they are made from several."""
        return None

    def features(self, X: Any, dtype: Any = np.float64) -> Any:
        """A dense or CSR matrix with a row for each of `X` and a column for each function."""
        raise NotImplementedError

    def product(self, coef: np.ndarray) -> Callable[[Any], np.ndarray]:
        """The function from `X` to ``features(X) @ coef``, in a new array."""
        return serial_blas()(lambda X: self.features(X) @ coef)

    def estimate(
        self, X: Any, background: Any, orders: np.ndarray, coef: np.ndarray
    ) -> np.ndarray | None:
        """`plugboost.Step.estimate` for ``features(X) @ coef``."""
        return None

    def reads(self, coef: np.ndarray) -> np.ndarray:
        """The columns on which ``features(X) @ coef`` depends."""
        raise NotImplementedError

    def reads_levels(self, coef: np.ndarray, column: int) -> np.ndarray:
        """The codes of a category that ``features(X) @ coef`` tells from a missing value."""
        raise NotImplementedError

    def pieces(self, coef: np.ndarray, mean: np.ndarray) -> Iterator[pb.Piece]:
        """``(features(X) - mean) @ coef`` by column, if there is a `source`."""
        raise NotImplementedError

    def chains(self, monotone: np.ndarray) -> list[Chain]:
        """What keeps the sum monotone in the columns that have a direction."""
        return []

    def to_onnx(self, graph: "pb.Graph", X: str, coef: np.ndarray) -> str:
        """``features(X) @ coef``, as ONNX operators."""
        raise NotImplementedError

    def to_data(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def from_data(cls, record: "pb.Record") -> Self:
        raise NotImplementedError


def blocks(n_rows: int, size: int = BLOCK_ROWS) -> list[slice]:
    """Runs of rows whose features are small enough to compute at once."""
    return [slice(first, first + size) for first in range(0, max(n_rows, 1), size)]


def dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def plus_product(graph: "pb.Graph", total: str, features: str, coef: np.ndarray) -> str:
    """``total + features @ coef``, as ONNX operators."""
    return graph.op("Add", total, graph.op("MatMul", features, coef))


def read_columns(record: "pb.Record", name: str) -> np.ndarray:
    columns = record.indices(name, record.n_columns)
    record.check(len(np.unique(columns)) == len(columns), f"{name!r} names a column twice")
    return columns
