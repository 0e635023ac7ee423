"""All that a loss knows of rows: their targets, weights, offsets, extra columns and groups."""

from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from plugboost.base.arrays import read_only
from plugboost.table.cells import Cells
from plugboost.table.column import Column
from plugboost.table.original import Original
from plugboost.table.readers import as_values, read_cells
from plugboost.table.schema import Schema
from plugboost.table.source import Source, as_array

MAX_OUTPUTS = 2_000  # Scores, gradients and hessians each take 8 bytes a row and output.
SHOWN_ROWS = 5  # In a message: enough to see what the bad rows have in common.


class Unnamed(str):
    """The key of an extra column that was given by position, and has no name of its own."""


@dataclass(eq=False)
class Targets:
    """Per-row columns that travel together.

    Attributes:
        y: Floats; in a classifier, each label's position in ``classes_``, or 0/1 by label.
        index: Each row's position in the user's table, for messages.
        offset: Of shape ``(rows, offset columns)``.
        group: Integer ids.
        classes: A classifier's labels.
        table: The user's whole table, which `index` refers to. It stays in this process.
    """

    y: np.ndarray
    index: range | np.ndarray
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    group: np.ndarray | None = None
    extra: dict[str, np.ndarray] = field(default_factory=dict)
    classes: np.ndarray | None = None
    table: Original | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | np.ndarray) -> "Targets":
        if isinstance(rows, slice) and rows == slice(0, len(self.y)):  # A small table's one chunk.
            return self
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
            self.classes,
            self.table,
        )

    def tiled(self, times: int) -> "Targets":
        """What a loss of single rows is given, for so many copies of all rows."""
        extra = {name: np.concatenate([column] * times) for name, column in self.extra.items()}
        weight, group = (
            None if own is None else np.tile(own, times) for own in (self.weight, self.group)
        )
        y = np.concatenate([self.y] * times)
        return Targets(y, range(len(y)), weight, None, group, extra, self.classes)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"table": None}

    @property
    def original(self) -> Original:
        """These rows of the user's table."""
        if self.table is None:
            raise ValueError("These targets have been parted from their table.")
        return replace(self.table, rows=self.index)

    @property
    def strata(self) -> np.ndarray:
        """A classifier's class for each row. Of several labels, 1 more than its rarest, or 0."""
        if self.y.ndim == 1:
            return self.y.astype(np.intp)
        rarity = self.y / np.maximum(self.y.sum(axis=0), 1)
        return np.where(self.y.any(axis=1), rarity.argmax(axis=1) + 1, 0)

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
        shown = ", ".join(str(index[row]) for row in rows[:SHOWN_ROWS])
        noun = "rows" if len(rows) > 1 else "row"
        more = f" and {len(rows) - SHOWN_ROWS:,} more" if len(rows) > SHOWN_ROWS else ""
        raise ValueError(f"{problem}: {noun} {shown}{more} (counting from 0).")


def read_columns(values: Any, what: str, n_rows: int) -> list[Cells]:
    """The columns of a target or of weights, in any container, with an entry for each row of X."""
    if not (nw.dependencies.is_into_series(values) or nw.dependencies.is_into_dataframe(values)):
        values = values.toarray() if sparse.issparse(values) else values
        values = values if isinstance(values, np.ma.MaskedArray) else as_array(values)
    shape: tuple[int, ...] = values.shape if hasattr(values, "shape") else (len(values),)
    if len(shape) not in (1, 2) or shape[0] != n_rows or 0 in shape[1:]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, but {what} has shape "
            f"{shape}."
        )
    if len(shape) == 1:
        return [read_cells(values, what)]
    source = Source(values)
    return [source.cells(position) for position in range(shape[1])]


def has_events(y: np.ndarray) -> bool:
    """Whether a target has the form of a time and an event flag."""
    return y.shape[1:] == (2,) and bool(np.isin(y[:, 1], (0, 1)).all())


def first_finite(y: np.ndarray) -> np.ndarray:
    """Each row's first finite number, or 0: of a censored target, the time or a bound."""
    columns = y.reshape(len(y), -1)
    found = columns[np.arange(len(y)), np.isfinite(columns).argmax(axis=1)]
    return np.where(np.isfinite(found), found, 0)


def as_numbers(
    columns: list[Cells], what: str, index: range | np.ndarray, finite: bool = True
) -> np.ndarray:
    """Columns as read-only float64 without NaN, one-dimensional if there is one."""
    parts = []
    for cells in columns:
        cells = as_values(cells, what)
        if cells.kind != "number" and not cells.is_blank:
            example = f" such as {cells.labels[0]!r}" if cells.labels else ""
            raise ValueError(f"{what} must hold numbers, not {cells.kind} values{example}.")
        parts.append(Column(what).encode(cells))
    array = np.ascontiguousarray(
        parts[0] if len(parts) == 1 else np.column_stack(parts), np.float64
    )
    bad = ~np.isfinite(array) if finite else np.isnan(array)
    refuse_rows(bad, index, f"{what} contains NaN or infinity")
    return read_only(array)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    rows = range(n_rows)
    weight = as_numbers(read_columns(sample_weight, "sample_weight", n_rows), "sample_weight", rows)
    if weight.ndim != 1:
        raise ValueError(f"sample_weight must have one value a row, not shape {weight.shape}.")
    refuse_rows(weight < 0, rows, "sample_weight is negative")
    if n_rows and not weight.any():
        raise ValueError("sample_weight is zero for all rows; some weights must be above zero.")
    return weight


def read_offset(schema: Schema, source: Source, index: range | np.ndarray) -> np.ndarray | None:
    if not schema.offset:
        return None
    places = schema.find(source, schema.offset)
    what = f"The offset {', '.join(repr(source.name(place)) for place in places)}"
    offset = as_numbers([source.cells(place) for place in places], what, index)
    return offset.reshape(len(offset), len(places))


def read_targets(
    schema: Schema,
    source: Source,
    y: np.ndarray,
    weight: np.ndarray | None,
    index: range | np.ndarray,
) -> Targets:
    """Gather the columns that have roles, beside an already encoded `y`."""
    targets = Targets(y, index, weight, read_offset(schema, source, index))
    places = schema.find(source, list(schema.extra.values()))
    for name, place in zip(schema.extra, places, strict=True):
        key = Unnamed(name) if schema.is_unnamed(name) else name
        targets.extra[key] = read_only(as_plain(source.cells(place), name))
    if schema.group is not None:
        (place,) = schema.find(source, [schema.group])
        cells = source.cells(place)
        refuse_rows(cells.missing, index, f"The group {source.name(place)!r} is missing")
        targets.group = cells.as_category().in_order().values
    return targets


def as_plain(cells: Cells, name: str) -> np.ndarray:
    """Text as objects, times as days, and numbers as they are, but widened."""
    if cells.kind == "category" and (cells := as_values(cells, name)).kind == "category":
        return cells.as_objects()
    values = Column(name, cells.kind).encode(cells)
    if values.dtype in (np.bool_, np.uint64):
        return values
    return np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else np.int64)
