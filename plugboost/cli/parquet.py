"""A Parquet file as the view ``sheet``."""

import base64
import glob
import struct
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np


def load(
    database: duckdb.DuckDBPyConnection, copy: Path, data: bytes
) -> tuple[list[tuple[str, tuple[str, str]]], np.ndarray]:
    """Each column's name, SQL expression and type, and the positions of the rows."""
    copy.write_bytes(data)
    path = glob.escape(str(copy))
    table = database.read_parquet(path, hive_partitioning=False)
    table.create_view("sheet")
    fields: list[tuple[str, str | None]] = [(name, None) for name in table.columns]
    query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'ARROW:schema'"
    for (schema,) in database.execute(query, [path]).fetchall():
        fields = list(_arrow_fields(base64.b64decode(schema)[8:]))
    columns = [
        (name, (f"#{position}", kind or str(stored)))
        for position, ((name, kind), stored) in enumerate(zip(fields, table.types, strict=True), 1)
        if not name.startswith("__index_level_")  # How pandas stores an index without a name.
    ]
    return columns, np.arange(len(table))


def _arrow_fields(message: bytes) -> Iterator[tuple[str, str | None]]:
    """Each column's name, and its type if that is one which Parquet itself lacks.

    Categories and durations are marked only in Arrow's schema, which DuckDB ignores. It is a
    FlatBuffer, and the slots below are those of Arrow's Message.fbs and Schema.fbs.
    """

    def read(form: str, at: int) -> int:
        return struct.unpack_from(f"<{form}", message, at)[0]

    def follow(at: int) -> int:
        return at + read("I", at)

    def slot(table: int, number: int) -> int:
        """Where a table's field is, or 0 if it has its default."""
        index, place = table - read("i", table), 4 + 2 * number
        offset = read("H", index + place) if place < read("H", index) else 0
        return offset and table + offset

    fields = follow(slot(follow(slot(follow(0), 2)), 1))  # Message.header.fields
    for position in range(read("I", fields)):
        field = follow(fields + 4 + 4 * position)
        name, type_id, kind = follow(slot(field, 0)), read("B", slot(field, 2)), None
        if type_id == 18:  # Duration
            unit = slot(follow(slot(field, 3)), 0)
            kind = f"m8[{('s', 'ms', 'us', 'ns')[read('h', unit) if unit else 1]}]"
        elif slot(field, 4) and type_id in (5, 20, 24):  # A dictionary of some kind of string
            kind = "CATEGORY"
        yield message[name + 4 : name + 4 + read("I", name)].decode(), kind
