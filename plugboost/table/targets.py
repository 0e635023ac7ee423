"""All that a loss knows of rows: their targets, weights, offsets, extra columns and groups."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.table import cells
from plugboost.table.column import Column
from plugboost.table.schema import Schema
from plugboost.table.source import Source


@dataclass(eq=False)
class Targets:
    """Per-row columns that travel together.

    Attributes:
        y: Floats; in a classifier, each label's position in ``classes_``.
        index: Each row's position in the user's table, for messages.
        offset: Of shape ``(rows, offset columns)``.
        group: Integer ids.
    """

    y: np.ndarray
    index: range | np.ndarray
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    group: np.ndarray | None = None
    extra: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | np.ndarray) -> "Targets":
        if isinstance(self.index, range) and not isinstance(rows, slice):
            index: Any = self.index.start + rows * self.index.step
        else:
            index = self.index[rows]  # type: ignore[index]
        return Targets(
            self.y[rows],
            index,
            None if self.weight is None else self.weight[rows],
            None if self.offset is None else self.offset[rows],
            None if self.group is None else self.group[rows],
            {name: column[rows] for name, column in self.extra.items()},
        )

    @property
    def total_weight(self) -> float:
        return len(self) if self.weight is None else float(self.weight.sum())

    def weigh(self, values: np.ndarray) -> np.ndarray:
        """Per-row `values` of one or two dimensions, times the weights."""
        return values if self.weight is None else (values.T * self.weight).T

    @classmethod
    def join(cls, parts: list["Targets"]) -> "Targets":
        def stack(name: str) -> Any:
            columns = [getattr(part, name) for part in parts]
            return None if columns[0] is None else np.concatenate(columns)

        y, index, weight, offset, group = map(stack, ("y", "index", "weight", "offset", "group"))
        extra = {name: np.concatenate([p.extra[name] for p in parts]) for name in parts[0].extra}
        return cls(y, index, weight, offset, group, extra)


def refuse_rows(bad: np.ndarray, index: range | np.ndarray, problem: str) -> None:
    """Raise, naming the first rows, if any of a row's flags in `bad` is set."""
    if bad.any():
        rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
        shown = ", ".join(str(index[row]) for row in rows[:5])
        more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
        raise ValueError(f"{problem}: row{'s' * (len(rows) > 1)} {shown}{more} (counting from 0).")


def as_array(values: Any, what: str, n_rows: int) -> np.ndarray:
    """A target or weight column of any container, with one entry for each row of X."""
    array = values.toarray() if sparse.issparse(values) else np.asarray(values)
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, but {what} has shape "
            f"{array.shape}."
        )
    return array


def as_numbers(array: np.ndarray, what: str, index: range | np.ndarray) -> np.ndarray:
    """An array as finite float64, which may share its memory and so is read-only."""
    if array.dtype.kind != "f":
        found = cells.read(array.ravel(), what)
        if found.kind not in ("number", "empty"):
            raise ValueError(f"{what} must hold numbers, not values such as {array.flat[0]!r}.")
        array = Column(what).encode(found).reshape(array.shape)
    array = np.ascontiguousarray(array, dtype=np.float64).view()
    array.flags.writeable = False
    refuse_rows(~np.isfinite(array), index, f"{what} contains NaN or infinity")
    return array


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    rows = range(n_rows)
    weight = as_numbers(as_array(sample_weight, "sample_weight", n_rows), "sample_weight", rows)
    if weight.ndim != 1:
        raise ValueError(f"sample_weight must have one value a row, not shape {weight.shape}.")
    refuse_rows(weight < 0, rows, "sample_weight is negative")
    if n_rows and not weight.any():
        raise ValueError("sample_weight is zero for all rows; some weights must be above zero.")
    return weight


def read_offset(schema: Schema, source: Source, index: range | np.ndarray) -> np.ndarray | None:
    if not schema.offset:
        return None
    columns = []
    for place in schema.find(source, schema.offset):
        name = source.name(place)
        values = Column(name).encode(source.cells(place))
        columns.append(as_numbers(values, f"The offset {name!r}", index))
    return np.column_stack(columns)


def read_targets(
    schema: Schema, source: Source, y: np.ndarray, weight: Any, index: range | np.ndarray
) -> Targets:
    """Gather the columns that have roles, beside an already encoded `y`."""
    targets = Targets(y, index, weight, read_offset(schema, source, index))
    places = schema.find(source, list(schema.extra.values()))
    for name, place in zip(schema.extra, places, strict=True):
        found = source.cells(place)
        if found.kind == "category":
            targets.extra[name] = found.as_objects()
        else:
            targets.extra[name] = Column(name, found.kind).encode(found).astype(np.float64)
    if schema.group is not None:
        (place,) = schema.find(source, [schema.group])
        found = source.cells(place).as_category()
        refuse_rows(found.values < 0, index, f"The group {source.name(place)!r} is missing")
        ranks = np.argsort(np.argsort([cells.level_name(label) for label in found.labels]))
        targets.group = ranks[found.values]
    return targets
