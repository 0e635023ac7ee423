"""A file as named columns. Those of a text file are still text, exactly as written."""

import glob
import re
import shutil
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unicodedata import normalize

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plugboost import check_names, check_number
from plugboost.cli.output import tell

HEADER_WITHIN = 50
ADVICE = "Look for an unclosed quote, or give --separator."
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)

# The sniffer is asked only for the separator and the width: left to itself, it drops rows that
# start with '#' and all rows above a ragged one. With these settings every row arrives, an empty
# field as '' and one that the row lacks as NULL. Spare columns catch fields that it has too many.
_SPARE, _END = 8, "\x02"
_DIALECT = """header = false, quote = '"', escape = '"', comment = ''"""
_SNIFF = f"""SELECT Delimiter, len(Columns)
    FROM sniff_csv($path, {_DIALECT}, all_varchar = true, strict_mode = false,
    ignore_errors = true {{}})"""
_FIELDS = f"""FROM read_csv($path, {_DIALECT}, delim = $separator, columns = $columns,
    auto_detect = false, null_padding = true, nullstr = chr(1), parallel = false,
    hive_partitioning = false)"""


def connect() -> duckdb.DuckDBPyConnection:
    """A database in memory that downloads nothing and draws no progress bar."""
    offline: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config=offline).execute("SET enable_progress_bar = false")


def tidy(text: str) -> str:
    """Text without the differences that nobody sees: outer spaces, and how accents are stored."""
    return normalize("NFC", text).replace("\xa0", " ").strip()


@dataclass(frozen=True)
class Sheet:
    """The named columns of a file. Messages count its rows from 1, below the header."""

    path: Path
    table: pa.Table

    @classmethod
    def read(cls, path: Path, expected: Iterable[str], args: Namespace) -> "Sheet":
        """Read a file whose header should have the `expected` names."""
        with path.open("rb") as file:
            if file.peek(4).startswith(b"PAR1"):
                table = _read_parquet(file, path)
            else:
                table = _below_header(_read_fields(file, path, args), {*map(_key, expected)}, path)
                table = _above_footer(table, args.footer, path)
        if twice := [name for name, count in Counter(table.column_names).items() if count > 1]:
            raise ValueError(f"{path} has several columns named {twice[0]!r}; rename them.")
        return cls(path, table)

    def find(self, name: str) -> str | None:
        """The file's spelling of a column's name, which may differ in case."""
        names = self.table.column_names
        alike = [name] if name in names else [n for n in names if _key(n) == _key(name)]
        return alike[0] if len(alike) == 1 else None

    def names(self, given: Sequence[str] | str | None, flag: str) -> list[str]:
        """The columns that a flag names, one at a time or with commas between them."""
        found = []
        for text in [given] if isinstance(given, str) else given or []:
            for name in [text] if self.find(text) else text.split(","):
                found.append(self.find(name) or name)
        note = f" {ADVICE}" * (self.table.num_columns == 1)
        check_names(found, self.table.column_names, f"column of {self.path} in {flag}", note)
        return list(dict.fromkeys(found))


def _key(name: str) -> str:
    return tidy(name).casefold()


def _read_parquet(file: Any, path: Path) -> pa.Table:
    try:
        table = pq.read_table(file)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {path} as Parquet: {error}") from error
    # pandas stores a row index without a name as such a column.
    return table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])


def _read_fields(file: Any, path: Path, args: Namespace) -> pa.Table:
    """DuckDB reads a decoded copy with one kind of line end, so it never sees the user's path."""
    told = {"separator": args.separator} if args.separator else {}
    try:
        with TemporaryDirectory() as folder, connect() as database:
            copy = Path(folder, "table.csv")
            with (
                TextIOWrapper(file, args.encoding) as text,
                copy.open("w", encoding="utf-8") as out,
            ):
                shutil.copyfileobj(text, out)
            if not copy.stat().st_size:
                raise ValueError(f"{path} is empty.")
            given: dict[str, Any] = {"path": glob.escape(str(copy))}
            sniff = _SNIFF.format(", delim = $separator" * bool(told))
            ((separator, width),) = database.execute(sniff, given | told).fetchall()
            columns = {f"c{position}": "VARCHAR" for position in range(width + _SPARE)}
            given |= {"separator": separator, "columns": columns}
            with copy.open("a", encoding="utf-8") as out:
                out.write(f"\n{_END}\n")
            fields = database.sql(_FIELDS, params=given).to_arrow_table()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot read {path} as Parquet or as {args.encoding} text. If it is text, give its "
            f"--encoding, such as cp1252 or utf-16. ({error})"
        ) from error
    except duckdb.Error as error:
        cause = re.split(r"Possible (?:fixes|Solution)|The search space", str(error))[0]
        cause = re.sub(r"Invalid Input Error: (Error when sniffing.*)?", "", cause).strip()
        raise ValueError(f"Cannot split {path} into fields. {ADVICE} ({cause[:400]})") from error
    # After a quote that is never closed, DuckDB drops the rest of the file without a word.
    if fields[0][-1:].to_pylist() != [_END]:
        raise ValueError(f"{path} has an unclosed quote, near line {len(fields) + 1:,}.")
    return fields[:-1]


def _below_header(fields: pa.Table, expected: set[str], path: Path) -> pa.Table:
    """The rows under the header, which is the first row with the most expected names."""
    present = np.array([pc.is_valid(column).to_numpy() for column in fields.columns])
    filled = np.array([_filled(column) for column in fields.columns])
    if not filled.any():
        raise ValueError(f"{path} is empty.")
    head = [
        [tidy(cell or "") for cell in row.values()] for row in fields[:HEADER_WITHIN].to_pylist()
    ]
    widest = filled[:, :HEADER_WITHIN].sum(axis=0).max()
    top = max(
        range(len(head)),
        key=lambda row: (
            len(expected.intersection(map(_key, head[row]))),
            2 * filled[:, row].sum() > widest,
        ),
    )
    named = np.flatnonzero(filled[:, top])
    n_fields, width = present.sum(axis=0), present[:, top].sum()
    # Bare separators are a row of gaps, unless only such rows follow.
    real = filled.any(axis=0)
    rows = np.flatnonzero(real | (n_fields > 1))
    rows = rows[(rows > top) & (rows <= np.flatnonzero(real)[-1])]
    table = fields.take(rows)
    ragged = (n_fields[rows] <= named[-1]) | filled[width:, rows].any(axis=0)
    # A ragged row is marked by nulls, and refused once the footer is off.
    columns = [pc.if_else(ragged, None, table[int(position)]) for position in named]
    for position in range(width):
        if position not in named and filled[position, rows].any():
            tell(f"Column {position + 1} of {path} has no name, so it is left out.")
    return pa.table(columns, names=[head[top][position] for position in named])


def _filled(column: Any) -> np.ndarray:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False).to_numpy()


def _above_footer(table: pa.Table, footer: int | None, path: Path) -> pa.Table:
    if footer is not None:
        check_number("--footer", footer, 0, len(table), integer=True)
        table = table[: len(table) - footer]
    if table[0].null_count:
        raise ValueError(
            f"Row {pc.index(table[0].is_null(), True).as_py() + 1} of {path} does not have the "
            "header's number of fields. Close each quote, and quote values that hold the "
            "separator. --footer N leaves out the last N rows."
        )
    for column in table.columns if footer is None and len(table) > 1 else ():
        last = column[-1].as_py()
        if _TOTAL.fullmatch(last.strip()) and pc.index(column, last).as_py() == len(table) - 1:
            raise ValueError(
                f"The last row of {path} says {last!r}, so it looks like totals. Give --footer 1 "
                "to leave it out, or --footer 0 if it is data."
            )
    return table
