"""From a column of numpy, pandas, polars or Arrow to `Cells`."""

import datetime as dt
import decimal
import enum
import itertools
import numbers
import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np

from plugboost.table.cells import Cells

UNITS = ("s", "ms", "us", "ns", "ps", "fs", "as")


def read_cells(column: Any, name: str) -> Cells:
    """Read a one-dimensional array, or a series of any library that narwhals knows."""
    if isinstance(column, np.ma.MaskedArray):
        shown = ~np.ma.getmaskarray(column)
        return _from_numpy(column.data[shown], name).take(np.where(shown, shown.cumsum() - 1, -1))
    if isinstance(column, np.ndarray):
        return _from_numpy(column, name)
    if nw.dependencies.is_pandas_series(column):
        return _from_pandas(column, name)
    if nw.dependencies.is_pyarrow_chunked_array(column) and hasattr(column.type, "index_type"):
        return _from_dictionary(column.combine_chunks())
    return _from_series(nw.from_native(column, series_only=True), name)


def as_values(cells: Cells, name: str) -> Cells:
    """A category whose labels are numbers or times as those; other cells as they are."""
    if cells.kind != "category":
        return cells
    used = cells.in_order()
    found = _from_distinct(used.labels, name)
    return used if found.kind == "category" else found.take(used.values)


def _from_numpy(values: np.ndarray, name: str) -> Cells:
    kind = values.dtype.kind
    if kind in "fiub" and values.dtype.itemsize <= 8:
        return Cells("number", values)
    if kind in "Mm":
        return _from_times(values, "datetime" if kind == "M" else "duration")
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r}.")
    return _from_objects(values.tolist(), name)


def _from_pandas(column: Any, name: str) -> Cells:
    pd, dtype = nw.dependencies.get_pandas(), column.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(column.to_numpy(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        return Cells("category", column.array.codes, labels=_listed(dtype.categories))
    if isinstance(dtype, pd.StringDtype) and dtype.storage == "python":
        return _from_objects(column.tolist(), name)  # factorize would cut text at a NUL
    if isinstance(dtype, pd.StringDtype):
        codes, labels = column.array.factorize()
        return Cells("category", codes, labels=_listed(labels))
    if isinstance(dtype, pd.ArrowDtype):
        return read_cells(nw.dependencies.get_pyarrow().table({name: column})[0], name)
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(column.dt.to_timestamp(), name)
    if isinstance(dtype, pd.SparseDtype):
        return _from_pandas(column.sparse.to_dense(), name)
    return _from_series(nw.from_native(column, series_only=True), name)


def _listed(labels: Any) -> list[Any]:
    """The values of pandas' index or array. Arrow lists text several times sooner."""
    array = getattr(labels, "array", labels)
    if isinstance(array, nw.dependencies.get_pandas().arrays.ArrowStringArray):
        return array.__arrow_array__().to_pylist()
    return labels.tolist()


def _from_series(column: Any, name: str) -> Cells:
    dtype = column.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum) and column.implementation.is_polars():
        return _from_polars_text(column.to_native())
    if dtype == nw.String and column.implementation.is_pyarrow():
        coded = column.to_native().dictionary_encode().combine_chunks()
        codes = coded.indices.fill_null(-1).to_numpy()
        return Cells("category", codes, labels=coded.dictionary.to_pylist())
    if dtype in (nw.Float32, nw.Float64):
        width = np.float32 if dtype == nw.Float32 else np.float64
        return Cells("number", np.asarray(column.to_numpy(), width))
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        if not column.null_count():
            return Cells("number", column.to_numpy())
        filled = column.fill_null(False if dtype == nw.Boolean else 0)
        return Cells("number", filled.to_numpy(), column.is_null().to_numpy())
    if dtype == nw.Datetime and dtype.time_zone:
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return _from_times(utc.to_numpy(), "zoned datetime")
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return _from_numpy(column.to_numpy(), name)
    return _from_objects(column.to_list(), name)


def _from_dictionary(array: Any) -> Cells:
    """Arrow's categories, among which it allows missing values and repeats."""
    positions: dict[Any, int] = {}
    codes = [
        -1 if label is None or label != label else positions.setdefault(label, len(positions))
        for label in array.dictionary.to_pylist()
    ]
    indices = array.indices.cast("int64").fill_null(-1).to_numpy()
    return Cells("category", np.array([*codes, -1])[indices], labels=list(positions))


def _from_polars_text(column: Any) -> Cells:
    pl = nw.dependencies.get_polars()
    if column.dtype == pl.String:
        column = column.cast(pl.Enum(column.unique().drop_nulls()))
    # A Categorical's codes are shared with other columns, so they are numbered afresh.
    codes = Cells("number", column.to_physical().cast(pl.Float64).to_numpy()).as_category()
    examples = np.zeros(len(codes.labels) + 1, dtype=np.uint32)
    examples[codes.values] = np.arange(len(column))
    return Cells("category", codes.values, labels=column.gather(examples[:-1]).to_list())


def _from_times(values: np.ndarray, kind: str) -> Cells:
    unit = np.datetime_data(values.dtype)[0]
    unit = unit if unit in UNITS else "s"
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    return Cells(kind, ticks, np.isnat(values), 1000 ** UNITS.index(unit))


def _from_objects(values: list[Any], name: str) -> Cells:
    """One hash a cell finds the distinct objects, and only those are looked at."""
    positions: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
    except TypeError:
        for cls in set(map(type, values)):
            _kind_of(cls, name)
        raise
    return _from_distinct(list(positions), name).take(codes)


def _from_distinct(values: Sequence[Any], name: str) -> Cells:
    kinds = {cls: _kind_of(cls, name) for cls in set(map(type, values))}
    shown = np.array([kinds[type(v)] != "empty" and v == v for v in values], dtype=bool)
    known = list(itertools.compress(values, shown))
    examples = {kinds[cls]: v for cls, v in zip(map(type, known), known, strict=True)}
    if not known:
        return Cells.empty(len(values))
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise TypeError(
            f"Column {name!r} mixes kinds of value, such as {first!r} and {second!r}. Make it "
            "all numbers or all text, with None or NaN for missing values."
        )
    (kind,) = examples
    if kind == "category":
        cells = Cells(kind, np.arange(len(known)), labels=known)
    elif kind == "number":
        cells = Cells(kind, _as_numbers(known, name))
    else:
        zoned = {getattr(value, "tzinfo", None) is not None for value in known}
        if len(zoned) > 1:
            raise TypeError(f"Column {name!r} mixes times with and without a time zone.")
        times = np.array([_as_time(value) for value in known])
        cells = _from_times(
            times, "zoned datetime" if True in zoned and kind != "duration" else kind
        )
    return cells.take(np.where(shown, shown.cumsum() - 1, -1))


def _as_numbers(known: list[Any], name: str) -> np.ndarray:
    array = np.array(known)
    if array.dtype.kind in "iub":
        return array
    try:
        floats = array.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"Column {name!r} holds a number that is too large.") from error
    if len(np.unique(floats)) < len(known):
        raise ValueError(
            f"Column {name!r} holds numbers that differ by too little for float64 to tell them "
            "apart. If they are ids, make them text or drop the column; else cast it to float."
        )
    return floats


def _as_time(value: Any) -> Any:
    """A date, a time of day or a duration as numpy's, in UTC if it has a zone."""
    if hasattr(value, "start_time"):  # pandas' periods
        value = value.start_time
    if hasattr(value, "to_numpy"):  # pandas' own times, which have nanoseconds
        return value.to_numpy()
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, tzinfo=None) - dt.datetime.min
    if getattr(value, "tzinfo", None):
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    is_duration = isinstance(value, dt.timedelta | np.timedelta64)
    return np.timedelta64(value) if is_duration else np.datetime64(value)


def _kind_of(cls: type, name: str) -> str:
    if cls.__name__ in ("NoneType", "NAType", "NaTType"):
        return "empty"
    if issubclass(cls, dt.timedelta | np.timedelta64 | dt.time):
        return "duration"
    if issubclass(cls, dt.date | np.datetime64) or cls.__name__ == "Period":
        return "datetime"
    if issubclass(cls, numbers.Real | decimal.Decimal | np.bool_):
        return "number"
    if issubclass(cls, str | bytes | uuid.UUID | enum.Enum) or cls.__name__ == "Interval":
        return "category"
    raise TypeError(
        f"Column {name!r} holds a {cls.__name__}: each value of the argument must be a string, "
        "a number, a boolean, a date or a duration."
    )
