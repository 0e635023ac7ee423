"""The contract of a set of derived columns."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

import plugboost as pb


class Derivation:
    """Columns that each follow from two columns of the table, or from one named twice.

    Attributes:
        kind: Its name in a model file.
        parents: Of shape ``(derived columns, 2)``.
    """

    kind: ClassVar[str]
    parents: np.ndarray

    def write(self, X: np.ndarray, out: np.ndarray) -> None:
        """Fill ``out[column, row]``. Both are float64 and C-contiguous, and `X` is by column."""
        raise NotImplementedError

    def only(self, columns: np.ndarray) -> Self:
        """Just these of the derived columns, given in order."""
        raise NotImplementedError

    def apart(self, width: int) -> Self:
        """For two tables of this width side by side: second parents are read from the second.

        What it makes of a column named twice is of no use.
        """
        raise NotImplementedError

    def given_one(self, X: np.ndarray) -> np.ndarray:
        """``[parent, draw, column, row]``: values that it may have if only that parent is known."""
        raise NotImplementedError

    def levels_read(self, column: int) -> np.ndarray:
        """The levels of one of the table's categories that it tells from a missing value."""
        return np.zeros(0, np.intp)

    def to_onnx(self, graph: "pb.Graph", X: str) -> Sequence[str]:
        """Matrices that hold the derived columns side by side."""
        raise NotImplementedError

    def to_data(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def from_data(cls, record: "pb.Record") -> Self:
        raise NotImplementedError
