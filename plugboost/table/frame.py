"""A table of named columns that needs no data frame library."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plugboost.base.arrays import Index
from plugboost.table.cells import Cells
from plugboost.table.readers import UNITS


@dataclass(frozen=True, eq=False)
class Frame:
    """Named columns of one length, which serve wherever a data frame does as ``X``."""

    columns: Mapping[str, Cells]

    def __post_init__(self) -> None:
        if len(lengths := set(map(len, self.columns.values()))) > 1:
            raise ValueError(f"A frame's columns must have one length, not {sorted(lengths)}.")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __getitem__(self, rows: Index) -> "Frame":
        """Some rows, chosen as those of an array are."""
        positions = np.arange(len(self))[rows]
        return Frame({name: cells.take(positions) for name, cells in self.columns.items()})

    def to_pandas(self) -> Any:
        """The same table for code that picks columns by name, such as a pipeline."""
        import pandas as pd

        def series(cells: Cells) -> Any:
            if cells.kind == "category":
                return pd.Series(cells.as_objects())
            values = cells.values
            if cells.kind not in ("number", "empty"):
                unit = UNITS[len(str(cells.ticks)) // 3]
                values = values.view(f"{'m' if cells.kind == 'duration' else 'M'}8[{unit}]")
            found = pd.Series(values).mask(cells.missing)
            return found.dt.tz_localize("UTC") if cells.kind == "zoned datetime" else found

        return pd.DataFrame({name: series(cells) for name, cells in self.columns.items()})
