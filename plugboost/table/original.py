"""The user's own table, for an estimator that reads it itself: names, labels, text and all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from plugboost.base.arrays import Matrix
from plugboost.table.schema import Schema
from plugboost.table.source import Source

# The libraries that a table can be converted to, with the method of narwhals that does so.
CONVERTERS = {"pandas": "to_pandas", "polars": "to_polars", "pyarrow": "to_arrow"}


@dataclass(frozen=True, eq=False)
class Original:
    """Some `rows` (None for all) of a table as it was given. Nothing is read until it is picked."""

    schema: Schema
    X: Any
    rows: range | np.ndarray | None = None

    @property
    def library(self) -> str | None:
        """The library of a frame; None for an array."""
        source = Source(self.X)
        return None if source.labels is None else str(source.frame.implementation)


@dataclass(frozen=True, eq=False)
class Pick:
    """Some of the training table's columns, in the kind of container that it came in.

    Attributes:
        columns: Positions in the schema.
        library: As in `Original`.
    """

    columns: Sequence[int]
    library: str | None

    def __call__(self, original: Original) -> Any:
        source, rows = Source(original.X), original.rows
        places = list(original.schema.find(source, self.columns, "its init_estimator"))
        if rows is not None and not (isinstance(rows, range) and len(rows) == source.shape[0]):
            source = source.take(np.asarray(rows))
        if source.labels is None:
            matrix = source.matrix[:, places]
            if self.library is None:
                return matrix
            frame = _as_frame(matrix, [original.schema.columns[p].name for p in self.columns])
        else:
            frame = source.frame[:, places]
        if self.library is None:
            return frame.to_numpy()
        if str(frame.implementation) == self.library:
            return frame.to_native()
        return getattr(frame, CONVERTERS[self.library])()


def _as_frame(matrix: Matrix, names: list[str]) -> Any:
    import pandas as pd

    labels = list(map(int, names)) if all(name.isdigit() for name in names) else names
    matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
    return nw.from_native(pd.DataFrame(matrix, columns=labels).infer_objects())
