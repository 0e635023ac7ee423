"""A file as named columns. Those of a text file are still text, exactly as written."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from plugboost import check_names
from plugboost.cli import delimited, parquet
from plugboost.cli.reading import Reading
from plugboost.cli.values import Text, key, plain_numbers
from plugboost.toolkit import Cells, read_cells

# A query costs milliseconds and a cell of text 60 bytes, so columns are fetched in blocks.
BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class Sheet:
    """The named columns of a file. Messages count its rows from 1, below the header.

    Attributes:
        columns: Each name's SQL expression on the view ``sheet``, and its type.
    """

    path: Path
    reading: Reading
    database: duckdb.DuckDBPyConnection
    columns: dict[str, tuple[str, str]]
    rows: np.ndarray

    def find(self, name: str) -> str | None:
        """The file's spelling of a column's name, which may differ in case."""
        alike = [name] if name in self.columns else [n for n in self.columns if key(n) == key(name)]
        return alike[0] if len(alike) == 1 else None

    def names(self, given: Sequence[str] | str | None, flag: str) -> list[str]:
        """The columns that a flag names, one at a time or with commas between them."""
        found = []
        for text in [given] if isinstance(given, str) else given or []:
            for name in [text] if self.find(text) else text.split(","):
                found.append(self.find(name) or name)
        note = delimited.ADVICE if len(self.columns) == 1 else ""
        check_names(found, list(self.columns), f"column of {self.path} in {flag}", note)
        return list(dict.fromkeys(found))

    def fetch(
        self, names: list[str], as_text: Collection[str] = (), numeric: Collection[str] = ()
    ) -> Iterator[Text | Cells]:
        """These columns in turn.

        Times and decimals in `as_text` arrive as text; text in `numeric` may arrive as numbers.
        """
        size = max(1, BLOCK_CELLS // (len(self.rows) + 1))
        for block in (names[start : start + size] for start in range(0, len(names), size)):
            parts = {name: self._select(name, name in as_text) for name in block}
            texts = {
                n: sql for n, (sql, kind) in parts.items() if kind == "VARCHAR" and n in numeric
            }
            done = dict(plain_numbers(self.database, texts, self.rows, self.reading))
            rest = {n: f"{parts[n][0]} AS f{i}" for i, n in enumerate(parts) if n not in done}
            query = f"SELECT {', '.join(rest.values())} FROM sheet"
            found = self.database.execute(query).fetchnumpy() if rest else {}
            values = dict(zip(rest, found.values(), strict=True))
            for n in block:
                yield done[n] if n in done else self._column(n, parts[n][1], values[n][self.rows])

    def _select(self, name: str, as_text: bool) -> tuple[str, str]:
        sql, kind = self.columns[name]
        if as_text and kind.startswith(("TIME", "DATE", "DECIMAL", "UUID")):
            return f"{sql}::VARCHAR", "VARCHAR"
        # Through text, a decimal becomes the nearest float, as it does in a CSV file.
        return f"{sql}::VARCHAR::DOUBLE" if kind.startswith("DECIMAL") else sql, kind

    def _column(self, name: str, kind: str, values: Any) -> Text | Cells:
        if kind == "VARCHAR":
            return Text(name, values.tolist(), self.reading, self.database)
        if kind == "BLOB":
            values = np.array([v if v is None else bytes(v) for v in values.tolist()], object)
        cells = read_cells(values.astype(kind) if kind.startswith("m8") else values, name)
        is_zoned = cells.kind == "datetime" and ("TZ" in kind or "ZONE" in kind)
        return replace(cells, kind="zoned datetime") if is_zoned else cells


@contextmanager
def open_sheet(
    path: Path, data: bytes, expected: Iterable[str], reading: Reading, footer: int | None
) -> Iterator[Sheet]:
    """The file that holds `data`, and whose header should have the `expected` names.

    DuckDB reads a copy, so it cannot take the user's path for a pattern or an address.
    """
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        TemporaryDirectory() as folder,
        duckdb.connect(config={**offline, "temp_directory": folder}) as database,
    ):
        database.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        copy = Path(folder, "table")
        try:
            if data.startswith(b"PAR1"):
                reading = reading.separated_by(None)
                columns, rows = parquet.load(database, copy, data)
            else:
                reading, columns, rows = delimited.load(
                    database, copy, data, {*map(key, expected)}, reading, footer, path
                )
            if twice := [n for n, count in Counter(n for n, _ in columns).items() if count > 1]:
                raise ValueError(f"{path} has several columns named {twice[0]!r}; rename them.")
            yield Sheet(path, reading, database, dict(columns), rows)
        except duckdb.Error as error:
            raise ValueError(
                f"Cannot read {path}: {error}".replace(str(copy), path.name)
            ) from error
