"""The user's table behind one interface, whatever its container."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from plugboost.base.arrays import Matrix
from plugboost.table.cells import Cells
from plugboost.table.frame import Frame
from plugboost.table.readers import read_cells

ROW_BY_ROW = 16  # Up to this many rows, Python values are quicker to get than whole columns.


class Source:
    """A frame, an array or a sparse matrix. It is never written to.

    Attributes:
        labels: A frame's column names, or None.
        matrix: The array or CSR array, or None for a frame.
        table: That matrix, a pandas frame, a `Frame`, or any other frame through narwhals.
    """

    def __init__(self, X: Any) -> None:
        self.table = _as_table(X)
        self.shape = self.table.shape
        if len(self.shape) != 2:
            raise ValueError(
                f"X must be a table with rows and columns, but its shape is {self.shape}. Reshape "
                "your data with X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row."
            )
        self.matrix: Any = self.table
        self.labels: list[str] | None = None
        self._cells: dict[int, Cells] = {}
        self._is_pandas = nw.dependencies.is_pandas_dataframe(X)
        if self._is_pandas or isinstance(self.table, nw.DataFrame):
            self._keys = X.columns.tolist() if self._is_pandas else self.table.columns
            self.matrix, self.labels = None, list(map(str, self._keys))
            if len(set(self.labels)) < len(self.labels):
                twice = sorted({name for name in self.labels if self.labels.count(name) > 1})
                raise ValueError(f"X has several columns with the same name: {twice}.")
        elif isinstance(X, Frame):
            self.matrix, self.labels = None, list(X.columns)
            self._cells = dict(enumerate(X.columns.values()))

    @property
    def frame(self) -> Any:
        """A frame through narwhals. pandas is read without it, which is quicker for one row."""
        table = self.table
        return nw.from_native(table.to_pandas() if isinstance(table, Frame) else table)

    @property
    def native(self) -> Any:
        """The table in a container that users know."""
        return self.table.to_native() if isinstance(self.table, nw.DataFrame) else self.table

    def take(self, rows: np.ndarray) -> "Source":
        if self.matrix is not None or isinstance(self.table, Frame):
            return Source(self.table[rows])
        if self._is_pandas:
            return Source(self.table.iloc[rows])
        # Arrow cannot take rows from string views, which this cast makes plain strings.
        frame = self.table.with_columns(nw.selectors.string().cast(nw.String))
        return Source(frame[rows].to_native())

    def name(self, position: int) -> str:
        return f"x{position}" if self.labels is None else self.labels[position]

    def is_pandas_category(self, position: int) -> bool:
        return self._is_pandas and self.table.dtypes.iloc[position].name == "category"

    def cells(self, position: int) -> Cells:
        """One column, read only once."""
        if position not in self._cells:
            self._cells[position] = read_cells(self._column(position), self.name(position))
        return self._cells[position]

    def _column(self, position: int) -> Any:
        if self._is_pandas:  # A name is twice as quick, but pandas reads other keys in other ways.
            key = self._keys[position]
            return self.table[key] if type(key) is str else self.table.iloc[:, position]
        if self.labels is not None:
            return self.table.get_column(self.labels[position]).to_native()
        if sparse.issparse(self.table):
            return self.table[:, [position]].toarray().ravel()
        return self.table[:, position]

    @cached_property
    def floats(self) -> Matrix | None:
        """The whole table as floats, if that loses nothing and needs no look at each column."""
        X = self._pandas_matrix() if self._is_pandas else self.table
        if X is None or not (type(X) is np.ndarray or sparse.issparse(X)):
            return None
        if X.dtype in (np.float64, np.float32):
            return X
        if X.dtype.kind not in "fiub" or (X.dtype.itemsize > 8 and not sparse.issparse(X)):
            return None
        if X.dtype.kind in "iu" and X.size and max(int(X.max()), -int(X.min())) > 2**53:
            if sparse.issparse(X):
                raise ValueError("Sparse X holds integers beyond 2**53, which floats would merge.")
            return None
        return X.astype(np.float32 if X.dtype.itemsize <= 2 else np.float64)

    def _pandas_matrix(self) -> Matrix | None:
        """The matrix inside a frame of one float type, or of sparse columns."""
        dtypes = self.table.dtypes.tolist()
        if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
            return _as_csr(self.table.sparse.to_coo())
        are_plain = all(isinstance(dtype, np.dtype) for dtype in dtypes)  # Others hash slowly.
        one_type = are_plain and dtypes[0] in (np.float32, np.float64) and len(set(dtypes)) == 1
        return self.table.to_numpy() if one_type else None

    def few_rows(self) -> Sequence[Sequence[Any]] | None:
        """The rows as Python values, if so few that this beats reading each column."""
        if self.shape[0] > ROW_BY_ROW or isinstance(self.table, Frame):
            return None
        if self._is_pandas:
            return self.table.to_numpy(dtype=object).tolist()
        if self.labels is not None:
            return self.table.rows()
        return self.table.tolist() if self.table.dtype.kind in "OU" else None


def _as_table(X: Any) -> Any:
    if type(X) is np.ndarray or isinstance(X, np.ma.MaskedArray | Frame):
        return X
    if nw.dependencies.is_pandas_dataframe(X):
        return X
    if sparse.issparse(X):
        return _as_csr(X)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect it first.")
    if isinstance(frame, nw.DataFrame):
        return frame
    if hasattr(X, "column_names"):  # an Arrow record batch
        return nw.from_arrow(X, backend="pyarrow")
    return as_array(X)


def as_array(values: object) -> np.ndarray:
    """`np.asarray`, but a list's numbers are not made text, nor its large integers floats."""
    array = np.asarray(values)
    if isinstance(values, list | tuple) and array.size:
        kind = array.dtype.kind
        if kind in "US" or (kind == "f" and (np.abs(array) >= np.float64(2**53)).any()):
            return np.asarray(values, dtype=object)
    return array


def _as_csr(X: Matrix) -> sparse.csr_array:
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if X.ndim == 2 and X.indices.dtype != np.int32 and max(X.nnz, *X.shape) < 2**31:
        parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)
        X = sparse.csr_array(parts, shape=X.shape)
    return X
