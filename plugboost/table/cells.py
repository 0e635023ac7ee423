"""One column of any container, read into one of a few plain forms."""

import datetime as dt
import decimal
import numbers
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True, eq=False)
class Cells:
    """A column's values.

    Attributes:
        kind: ``"number"``, ``"category"``, ``"datetime"``, ``"zoned datetime"``,
            ``"duration"``, or ``"empty"`` if it holds gaps alone.
        values: Floats or integers; for a time, ticks; for a category, positions in `labels`.
        gaps: Where `values` mean nothing. Floats mark their gaps as NaN instead.
        ticks: How many of `values` make a second, for a time.
        labels: A category's distinct values.
    """

    kind: str
    values: np.ndarray
    gaps: np.ndarray | None = None
    ticks: int = 1
    labels: tuple[Any, ...] = ()

    @property
    def known(self) -> np.ndarray:
        """The values that are not gaps."""
        if self.values.dtype.kind == "f":
            return self.values[~np.isnan(self.values)]
        return self.values if self.gaps is None else self.values[~self.gaps]

    def as_category(self) -> "Cells":
        if self.kind == "category":
            return self
        labels = np.unique(self.known)
        gaps = self.values != self.values if self.gaps is None else self.gaps
        codes = np.where(gaps, -1, np.searchsorted(labels, self.values))
        return Cells("category", codes, gaps, labels=tuple(labels.tolist()))

    def as_objects(self) -> np.ndarray:
        """A category's labels by row, with None for a gap."""
        return np.array([*self.labels, None], dtype=object)[self.values]


def level_name(label: Any) -> str:
    """The text that identifies a level, so that 1, 1.0 and "1" in different containers agree."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        label = int(label)
    return str(label)


def read(column: Any, name: str) -> Cells:
    """Read a one-dimensional numpy array or a narwhals series."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column, name)
    native, dtype = column.to_native(), column.dtype
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return _from_numpy(native.to_numpy(), name)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _from_labels(column)
    if dtype.is_float():
        return Cells("number", np.asarray(column.cast(nw.Float64).to_numpy(), np.float64))
    gaps = column.is_null().to_numpy()
    if dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128):
        return Cells("number", column.fill_null(0).to_numpy(), gaps)
    if dtype == nw.Boolean:
        return Cells("number", column.fill_null(False).to_numpy().astype(np.int8), gaps)
    if dtype == nw.Datetime and dtype.time_zone:
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _from_times(utc.to_numpy(), "zoned datetime")
    if dtype in (nw.Datetime, nw.Duration):
        return _from_numpy(column.to_numpy(), name)
    return _from_objects([None if gap else v for v, gap in zip(column, gaps, strict=True)], name)


def _from_labels(column: Any) -> Cells:
    if column.implementation.is_pandas_like():
        codes, labels = column.to_native().factorize()
    else:
        column = column.cast(nw.String)
        labels = column.drop_nulls().unique().to_list()
        if not labels:
            return Cells("empty", np.full(len(column), np.nan))
        positions = column.fill_null(labels[0]).replace_strict(
            labels, list(range(len(labels))), return_dtype=nw.Int64
        )
        codes = np.where(column.is_null().to_numpy(), -1, positions.to_numpy())
    return Cells("category", codes, codes < 0, labels=tuple(labels))


def _from_numpy(values: np.ndarray, name: str) -> Cells:
    kind = values.dtype.kind
    if kind in "fiub":
        return Cells("number", values.view(np.int8) if kind == "b" else values)
    if kind in "Mm":
        return _from_times(values, "datetime" if kind == "M" else "duration")
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r}.")
    return _from_objects(values.tolist(), name)


def _from_times(values: np.ndarray, kind: str) -> Cells:
    unit = np.datetime_data(values.dtype)[0]
    unit = unit if unit in TICKS_PER_SECOND else "s"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]").view(np.int64)
    return Cells(kind, ticks, np.isnat(values), TICKS_PER_SECOND[unit])


def _from_objects(values: list[Any], name: str) -> Cells:
    kinds = {cls: _kind_of(cls, name) for cls in set(map(type, values))}
    gaps = np.array([kinds[type(v)] == "empty" or v != v for v in values], dtype=bool)
    known = [value for value, gap in zip(values, gaps, strict=True) if not gap]
    examples = {kinds[type(value)]: value for value in known}
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise TypeError(
            f"Column {name!r} mixes kinds of value, such as {first!r} and {second!r}. Make it "
            "all numbers or all text, with None or NaN for gaps."
        )
    if not known:
        return Cells("empty", np.full(len(values), np.nan))
    (kind,) = examples
    if kind == "category":
        positions = {label: code for code, label in enumerate(dict.fromkeys(known))}
        codes = np.full(len(values), -1)
        codes[~gaps] = [positions[label] for label in known]
        return Cells(kind, codes, gaps, labels=tuple(positions))
    filled = [known[0] if gap else value for value, gap in zip(values, gaps, strict=True)]
    if kind == "number":
        array = np.array(filled)
        if array.dtype.kind in "iu":
            return Cells(kind, array, gaps)
        return Cells(kind, np.where(gaps, np.nan, np.array(filled, dtype=np.float64)))
    zoned = {getattr(value, "tzinfo", None) is not None for value in known}
    if len(zoned) > 1:
        raise TypeError(f"Column {name!r} mixes times with and without a time zone.")
    if True in zoned:
        kind, filled = "zoned datetime", [v.astimezone(dt.UTC).replace(tzinfo=None) for v in filled]
    ticks = np.array(filled, dtype="m8[us]" if kind == "duration" else "M8[us]").view(np.int64)
    return Cells(kind, ticks, gaps, TICKS_PER_SECOND["us"])


def _kind_of(cls: type, name: str) -> str:
    if cls.__name__ in ("NoneType", "NAType", "NaTType"):
        return "empty"
    if issubclass(cls, dt.timedelta | np.timedelta64):
        return "duration"
    if issubclass(cls, dt.date | np.datetime64):
        return "datetime"
    if issubclass(cls, numbers.Real | decimal.Decimal | np.bool_):
        return "number"
    if issubclass(cls, str | bytes):
        return "category"
    raise TypeError(
        f"Column {name!r} holds a {cls.__name__}: each value of the argument must be a string, "
        "a number, a boolean, a date or a duration."
    )
