"""From a graph's inputs to what steps see: the schema and the views, as ONNX operators."""

from dataclasses import replace
from typing import Any

import numpy as np

from plugboost.export.graph import Graph
from plugboost.schemas.imported import MAX_CODE, MISSING_LEVEL, ImportedSchema
from plugboost.table.column import Column
from plugboost.table.schema import Schema
from plugboost.table.view import MISSING, VALUE, View


def read(
    graph: Graph, schema: Schema, levels: list[list[str | None]], dtype: np.dtype
) -> tuple[str, str | None]:
    """Declare the inputs, and name the feature matrix and the offsets.

    Args:
        levels: Each column's, with None for those that may be taken for missing values.
    """
    if not isinstance(schema, ImportedSchema):
        return _read_table(graph, schema, levels, dtype)
    coded = {schema.features[feature] for feature in schema.dialect.coded}
    columns = [Column(c.name) if p in coded else c for p, c in enumerate(schema.columns)]
    X, offset = _read_table(graph, replace(schema, columns=columns), levels, dtype)
    return _translate(graph, schema, levels, X), offset


def _translate(graph: Graph, schema: ImportedSchema, levels: list[list[str | None]], X: str) -> str:
    """Apply the dialect's missing value, and turn its codes into positions of levels."""
    dialect, features = schema.dialect, np.arange(len(schema.features))
    if dialect.missing is not None:
        is_read = np.isin(features, dialect.coded) | ((schema.levels == 0) & (dialect.missing != 0))
        is_marker = graph.op("Equal", graph.cast(X, np.float32), np.float32(dialect.missing))
        X = graph.op("Where", graph.op("And", is_marker, is_read), np.nan, X)
    missing_key, unknown_key = -1, -2  # No code is negative.
    for feature in dialect.coded:
        values = graph.columns(X, [feature])
        if dialect.rounds_codes:
            values = graph.cast(graph.cast(values, np.float32), np.float64)
        is_code = graph.op(
            "And",
            graph.op("GreaterOrEqual", values, dialect.lowest_code),
            graph.op("Less", values, float(MAX_CODE)),
        )
        other = graph.op("Where", graph.op("IsNaN", values), float(missing_key), float(unknown_key))
        keys = graph.cast(graph.op("Where", is_code, values, other), np.int64)
        own = [
            None if level is None else missing_key if level == MISSING_LEVEL else int(level)
            for level in levels[schema.features[feature]]
        ]
        X = graph.op("Where", features == feature, _read_category(graph, keys, own, "int64s"), X)
    return X


def _read_table(
    graph: Graph, schema: Schema, levels: list[list[str | None]], dtype: np.dtype
) -> tuple[str, str | None]:
    columns, features = schema.columns, schema.features
    if not schema.named and all(c.kind in ("number", "empty") and not c.origin for c in columns):
        table = graph.cast(graph.input("X", dtype, len(columns)), np.float64)
        X = graph.columns(table, features)
        is_empty = np.array([columns[position].kind == "empty" for position in features])
        X = graph.op("Where", is_empty, np.nan, X) if is_empty.any() else X
        return X, graph.columns(table, schema.offset) if schema.offset else None
    needed = sorted({*schema.offset, *(p for p in features if columns[p].kind != "empty")})
    values = {p: _read_column(graph, columns[p], levels[p], dtype) for p in needed or features[:1]}
    missing = ""
    if any(columns[position].kind == "empty" for position in features):
        missing = graph.op("Add", graph.zeros(next(iter(values.values()))), np.nan)
    parts = [missing if columns[p].kind == "empty" else values[p] for p in features]
    offsets = [values[position] for position in schema.offset]
    X = graph.op("Concat", *parts, axis=1)
    return X, graph.op("Concat", *offsets, axis=1) if offsets else None


def _read_category(graph: Graph, keys: str, levels: list[Any], kind: str = "strings") -> str:
    known = {level: code for code, level in enumerate(levels) if level is not None}
    if not known:  # LabelEncoder needs at least one key.
        return graph.op("Add", graph.zeros(keys), np.nan)
    codes = graph.op(
        "LabelEncoder", keys, domain="ai.onnx.ml",
        **{f"keys_{kind}": list(known)}, values_int64s=list(known.values()), default_int64=-1,
    )  # fmt: skip
    return graph.op("Where", graph.op("Less", codes, 0), np.nan, graph.cast(codes, np.float64))


def _read_column(graph: Graph, column: Column, levels: list[str | None], dtype: np.dtype) -> str:
    if column.kind == "category":
        return _read_category(graph, graph.input(column.name, object, 1), levels)
    if column.kind not in ("number", "empty"):  # float32 would round times to minutes.
        seconds = graph.op("Sub", graph.input(column.name, np.float64, 1), float(column.origin))
        return graph.op("Div", seconds, float(column.unit))
    if not column.origin:
        return graph.cast(graph.input(column.name, dtype, 1), np.float64)
    # Integers too large for floats lose their origin by halves, as in `Column.encode`.
    kind = np.int64 if column.origin < 2**63 else np.uint64
    whole = graph.input(column.name, kind, 1)
    low = graph.op("BitwiseAnd", whole, kind(2**32 - 1))
    halves = [
        graph.op("Sub", graph.cast(half, np.float64), float(origin))
        for half, origin in [
            (graph.op("BitwiseXor", whole, low), column.origin >> 32 << 32),
            (low, column.origin % 2**32),
        ]
    ]
    return graph.op("Add", *halves)


def apply_view(graph: Graph, view: View, X: str) -> str:
    values = graph.columns(X, view.source)
    if view.limits is not None:
        values = graph.op("Where", graph.op("GreaterOrEqual", values, view.limits), np.nan, values)
    if view.zero is not None and view.zero.max() >= 0:
        is_zero = graph.op("LessOrEqual", graph.op("Abs", values), view.zero)
        values = graph.op("Where", is_zero, np.nan, values)
    result = values
    if view.fill is None:
        return result
    is_missing = graph.op("IsNaN", values)
    cases = [is_missing, *(graph.op("Equal", values, limit) for limit in (np.inf, -np.inf))]
    for case, fill in zip(cases, view.fill, strict=True):
        result = graph.op("Where", case, fill, result)
    if (view.level == VALUE).all():
        return result
    is_level = graph.op("Equal", values, np.where(view.level < 0, np.nan, view.level))
    flags = graph.op("Or", is_level, graph.op("And", is_missing, view.level == MISSING))
    return graph.op("Where", view.level == VALUE, result, graph.cast(flags, np.float64))
