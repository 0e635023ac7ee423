"""The user's table behind one interface, whatever its container."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from plugboost.table import cells


class Source:
    """A frame, an array or a sparse matrix. It is never written to.

    Attributes:
        labels: A frame's column labels, or None.
        matrix: The array or CSR array, or None for a frame.
    """

    def __init__(self, X: Any) -> None:
        self.labels: list[Any] | None = None
        self.matrix: Any = None
        if type(X) is np.ndarray:
            self.matrix = X
        elif sparse.issparse(X):
            self.matrix = _as_csr(X)
        elif isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
            self.frame, self.labels = frame, frame.columns
        elif isinstance(frame, nw.LazyFrame):
            raise TypeError("X is a lazy frame; collect it first.")
        elif isinstance(X, np.ma.MaskedArray):
            self.matrix = np.where(np.ma.getmaskarray(X), np.nan, X.data)
        else:
            self.matrix = np.asarray(X)
            if self.matrix.dtype.kind in "US" and not isinstance(X, np.ndarray):
                self.matrix = np.asarray(X, dtype=object)  # Keeps numbers beside text numbers.
        self.shape = self.frame.shape if self.matrix is None else self.matrix.shape
        if len(self.shape) != 2:
            raise ValueError(
                f"X must be a table with rows and columns, but its shape is {self.shape}. Reshape "
                "your data with X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row."
            )

    def take(self, rows: np.ndarray) -> "Source":
        return Source(self.frame[rows].to_native() if self.matrix is None else self.matrix[rows])

    def name(self, position: int) -> str:
        return f"x{position}" if self.labels is None else str(self.labels[position])

    def cells(self, position: int) -> cells.Cells:
        if self.labels is not None:
            column = self.frame.get_column(self.labels[position])
        elif sparse.issparse(self.matrix):
            column = self.matrix[:, [position]].toarray().ravel()
        else:
            column = self.matrix[:, position]
        return cells.read(column, self.name(position))

    def floats(self) -> Any:
        """The table as a float matrix, if it is one or holds small integers; else None."""
        X = self.matrix
        if X is None or X.dtype.kind not in "fiub":
            return None
        if X.dtype in (np.float64, np.float32):
            return X
        if X.dtype.kind in "iu" and X.size and max(int(X.max()), -int(X.min())) > 2**53:
            if sparse.issparse(X):
                raise ValueError("Sparse X holds integers beyond 2**53, which floats would merge.")
            return None
        return X.astype(np.float32 if X.dtype.itemsize <= 2 else np.float64)

    def rows(self) -> list[Any]:
        """The rows as Python values: for a few, far quicker than reading each column."""
        if self.matrix is not None:
            return self.matrix.tolist()
        if self.frame.implementation.is_pandas_like():
            return self.frame.to_native().to_numpy(dtype=object).tolist()
        return self.frame.rows()


def _as_csr(X: Any) -> Any:
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if X.ndim == 2 and max(X.nnz, *X.shape) < 2**31:
        parts = X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int32)
        X = sparse.csr_array(parts, shape=X.shape)
    return X
