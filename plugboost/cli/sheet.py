"""A file as named columns. Those of a text file are still text, exactly as written."""

import glob
import json
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from plugboost import check_names, check_number
from plugboost.cli.output import tell
from plugboost.cli.parser import QUOTES
from plugboost.cli.values import Text, key, read_texts, tidy
from plugboost.toolkit import Cells, read_cells

HEADER_WITHIN = 50
ADVICE = " Check the file's --separator, --encoding and --quote."
_CLOSE = "Close each quote, or give --quote none if quotes are plain text in this file."
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?")
_ONLY_DECIMAL = re.compile(r"(?<![\d.])(0\.\d+|\d+\.(\d\d?|\d{4,}))(?![\d.])")
_SETTINGS = """SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;
    SET enable_progress_bar = false; SET temp_directory = ''; SET TimeZone = 'UTC'"""
_LOAD = """CREATE TABLE sheet AS SELECT coalesce(COLUMNS(*), '') FROM read_csv(?, delim = ?,
    quote = ?, escape = ?, columns = ?, header = false, auto_detect = false)"""


class Sheet:
    """The file that holds `data`, and whose header should have the `expected` names."""

    def __init__(self, path: Path, data: bytes, expected: list[str], args: Namespace) -> None:
        self.path, self.args, self.database = path, args, duckdb.connect().execute(_SETTINGS)
        # DuckDB reads a copy, so it cannot take the user's path for a pattern or an address.
        with TemporaryDirectory() as folder:
            try:
                if data.startswith(b"PAR1"):
                    header, kinds = self._load_parquet(Path(folder, "table"), data)
                else:
                    header = self._load_text(Path(folder, "table"), _decode(data, args), expected)
                    kinds = ["VARCHAR"] * len(header)
            except (ValueError, duckdb.Error) as error:
                raise ValueError(f"Cannot read {path}. {error}") from error
        if twice := [name for name, count in Counter(header).items() if name and count > 1]:
            raise ValueError(f"{path} has several columns named {twice[0]!r}; rename them.")
        # Each column's place in DuckDB's table ``sheet``, and its type.
        self.columns = {name: (f"#{i + 1}", kinds[i]) for i, name in enumerate(header) if name}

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
        note = ADVICE if len(self.columns) == 1 else ""
        check_names(found, list(self.columns), f"column of {self.path} in {flag}", note)
        return list(dict.fromkeys(found))

    def fetch(self, names: list[str], as_text: Collection[str]) -> Iterator[Text | Cells]:
        """These columns in turn. Times and decimals in `as_text` arrive as text."""
        texts, typed = {}, {}
        for name in names:
            sql, kind = self.columns[name]
            if kind == "VARCHAR" or (name in as_text and re.match("TIME|DATE|DECIMAL|UUID", kind)):
                texts[name] = f"{sql}::VARCHAR"
            else:  # Through text, a decimal becomes the nearest float, as it does in a CSV file.
                typed[name] = f"{sql}::VARCHAR::DOUBLE" if kind.startswith("DECIMAL") else sql
        query = f"SELECT {', '.join(typed.values())} FROM sheet"
        arrays = iter(self.database.execute(query).fetchnumpy().values() if typed else [])
        read = read_texts(self.database, texts, self.args)
        for name in names:
            yield next(read) if name in texts else _typed(next(arrays), name, self.columns[name][1])

    def _load_parquet(self, copy: Path, data: bytes) -> tuple[list[str], list[str]]:
        """Fill the table, and return the columns' names, empty for a row index, and types."""
        copy.write_bytes(data)
        path, run = glob.escape(str(copy)), self.database.execute
        table = self.database.read_parquet(path, hive_partitioning=False)
        table.create("sheet")
        # DuckDB adds a number to a name that differs from another only in case.
        stored = set(run("FROM parquet_schema(?)", [path]).fetchnumpy()["name"])
        names = [name if name in stored else name.rpartition("_")[0] for name in table.columns]
        # Parquet has no categories or durations, so pandas notes which columns are these.
        metadata = dict(run("SELECT key, value FROM parquet_kv_metadata(?)", [path]).fetchall())
        noted = {}
        for column in json.loads(metadata.get(b"pandas", "{}")).get("columns", []):
            if unit := re.match(r"(?:timedelta64|duration)(\[\w+\])", column["numpy_type"]):
                noted[column["name"], "BIGINT"] = f"m8{unit[1]}"
            elif column["pandas_type"] == "categorical":
                noted[column["name"], "VARCHAR"] = "CATEGORY"
        kinds = [noted.get((n, str(t)), str(t)) for n, t in zip(names, table.types, strict=True)]
        return ["" if name.startswith("__index_level_") else name for name in names], kinds

    def _load_text(self, copy: Path, text: str, expected: list[str]) -> list[str]:
        """Fill the table from the lines between titles and footer, and return the header."""
        args, run = self.args, self.database.execute
        usual = args.training.get("separator") or ","
        separators = [args.separator] if args.separator else [usual, *",;\t|"]
        quote = QUOTES[args.quote or '"']
        # A line goes on while a field's quotes are open.
        edge = re.escape("".join(separators)) + r"\s"
        quoted = rf"(?<![^{edge}])(?:{quote}[^{quote}]*{quote})+(?![^{edge}])"
        whole_line = rf"((?:[^{quote}\n]+|{quoted}|{quote})*)\n"
        lines = re.findall(whole_line, text) if quote in text else text.split("\n")
        top, args.separator, width = _find_header(lines, expected, separators, quoted)
        rows = _data_rows(lines[top + 1 :], args.separator, width, args)
        if args.separator == ";" or args.training.get("thousands") == ".":
            args.doubts_points = not any(map(_ONLY_DECIMAL.search, rows[:HEADER_WITHIN]))
        copy.write_bytes("\n".join([lines[top], *rows, ""]).encode())
        columns = {f"c{position}": "VARCHAR" for position in range(width)}
        try:
            run(_LOAD, [glob.escape(str(copy)), args.separator, quote, quote, columns])
        except duckdb.Error as error:
            if not (line := re.search(r"CSV Error on Line: (\d+)", str(error))):
                raise
            raise ValueError(
                f"Row {int(line[1]) - 1} does not split into the header's {width} fields. Quote "
                f"values that hold the separator. {_CLOSE} --footer N leaves out the last N rows."
            ) from error
        (header,) = run("DELETE FROM sheet WHERE rowid = 0 RETURNING *").fetchall()
        for i, name in enumerate(header):
            if not tidy(name) and run(f"FROM sheet WHERE trim(c{i}) != '' LIMIT 1").fetchall():
                tell(f"Column {i + 1} of {self.path} has no name, so it is left out.")
        return list(map(tidy, header))


def _typed(values: Any, name: str, kind: str) -> Cells:
    if kind == "BLOB":
        values = np.array([v if v is None else bytes(v) for v in values.tolist()], object)
    cells = read_cells(values.astype(kind) if kind.startswith("m8") else values, name)
    is_zoned = cells.kind == "datetime" and ("TZ" in kind or "ZONE" in kind)
    return replace(cells, kind="zoned datetime") if is_zoned else cells


def _decode(data: bytes, args: Namespace) -> str:
    """The file as text with one kind of line end."""
    try:
        text = data.decode(args.encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"If it is text, give its --encoding, such as cp1252 or utf-16. ({error})"
        ) from error
    if not text.strip():
        raise ValueError("It is empty.")
    return re.sub(r"\r(\r?\n)?", "\n", text).strip("\n") + "\n"


def _find_header(
    lines: list[str], expected: list[str], separators: list[str], quoted: str
) -> tuple[int, str, int]:
    """The line and separator that show most expected names, and the table's number of fields."""
    head = {i: re.sub(quoted, "text", s) for i, s in enumerate(lines[: 2 * HEADER_WITHIN]) if s}
    keys = set(map(key, expected))

    def usual_width(top: int, separator: str) -> int:
        return 1 + median_low(line.count(separator) for i, line in head.items() if i >= top)

    def merit(choice: tuple[int, str]) -> tuple[int, bool, int]:
        top, separator = choice
        cells, fields = _cells(lines[top], separator), head[top].split(separator)
        # A title is of another width than the table, or mostly empty, or spells a name as prose.
        fits = 1 < len(fields) == usual_width(top, separator) < 2 * sum(map(bool, fields))
        return len(keys & {*map(key, cells)}), fits, len({*expected} & {*cells})

    top, separator = max(product(list(head)[:HEADER_WITHIN], separators), key=merit)
    width, named = (1 + line.count(separator) for line in (head[top], head[top].rstrip(separator)))
    return top, separator, named if width > usual_width(top, separator) else width


def _cells(line: str, separator: str) -> list[str]:
    """Roughly the fields of a line: enough to look for a word."""
    return line.replace('"', "").split(separator)


def _data_rows(lines: list[str], separator: str, width: int, args: Namespace) -> list[str]:
    """The lines above the footer. A row of totals is refused, and so are merged rows."""
    while lines and not lines[-1].strip(f'{separator}" \t\xa0'):
        lines.pop()
    # Bare separators are a row of missing values, as is a blank line with nothing to separate.
    kept = [i for i, line in enumerate(lines) if separator in line or line.strip()]
    check_number("--footer", args.footer or 0, 0, len(kept), integer=True)
    kept = kept[: len(kept) - (args.footer or 0)]
    rows = lines[: kept[-1] + 1] if width == 1 and kept else [lines[i] for i in kept]
    for cell in _cells(rows[-1], separator) if args.footer is None and len(rows) > 1 else []:
        if _TOTAL.fullmatch(key(cell)) and sum(cell in _cells(row, separator) for row in rows) == 1:
            raise ValueError(
                f"The last row says {cell!r}, so it looks like totals. Give --footer 1 to leave "
                "it out, or --footer 0 if it is data."
            )
    # Between two stray quotes, each line would be a row by itself.
    parts = [part for row in rows if "\n" in row for part in row.split("\n") if part]
    if parts and not args.quote and all(part.count(separator) >= width - 1 for part in parts):
        raise ValueError(f"A quote spans whole rows. {_CLOSE} If that is a cell: --quote '\"'.")
    return rows
