"""A text file's rows, from its header to its footer, as the table ``sheet``."""

import csv
import glob
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median_low

import duckdb
import numpy as np

from plugboost import check_number
from plugboost.cli.output import tell
from plugboost.cli.reading import Reading
from plugboost.cli.values import key, tidy

HEADER_WITHIN = 50
ADVICE = " Check the file's --separator, --encoding and --quote."
_QUOTES = "Close each quote, or give --quote none if quotes are plain text in this file."
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
# A number that only a decimal point explains.
_DECIMAL_POINT = re.compile(r"(?<![\d.])(0\.\d+|\d+\.(\d\d?|\d{4,}))(?![\d.])")

# With these settings every row arrives, an empty field as '' and one that the row lacks as NULL.
# Spare columns catch fields that it has too many.
_SPARE, _END = 8, "\x02"
_LOAD = """CREATE TABLE sheet AS FROM read_csv($path, delim = $separator, quote = $quote,
    escape = $quote, columns = $columns, header = false, comment = '', auto_detect = false,
    null_padding = true, nullstr = chr(1), parallel = false, hive_partitioning = false)"""


def load(
    database: duckdb.DuckDBPyConnection,
    copy: Path,
    data: bytes,
    expected: set[str],
    reading: Reading,
    footer: int | None,
    path: Path,
) -> tuple[Reading, list[tuple[str, tuple[str, str]]], np.ndarray]:
    """How the file is read, each column's name, SQL expression and type, and the rows of data."""
    *head, rest = (_decode(data, reading, path).lstrip("\n") + "\n").split("\n", 2 * HEADER_WITHIN)
    best = max(_headers(head, expected, reading), key=lambda found: found[0], default=None)
    if best is None:
        raise ValueError(f"{path} is empty.")
    _, reading, header, end = best
    reading.wary &= not _DECIMAL_POINT.search("\n".join(head[end:]))
    body, quote = "\n".join([*head[end:], rest]), _quote(reading)
    if len(header) == 1:  # DuckDB skips blank lines, which here are rows with a missing value.
        body = re.sub(r'(?m)^("[^"]*")+|^$', lambda match: match[0] or " ", body)
    # Most tab-separated files quote nothing, and two stray quotes would merge the rows between.
    is_tabbed = reading.separator == "\t" and not reading.quote
    if is_tabbed and re.search(r'"(?<![^\t\n]")(?=[^"]*\n)[^"]*\t[^"]*"', body):
        raise ValueError(
            f"In {path}, a quote spans tabs and lines. Give --quote none if quotes are plain text "
            "in this file, or --quote '\"' if that is one cell."
        )
    copy.write_text(f"{body}\n{_END}\n", encoding="utf-8", newline="")
    columns = {f"c{position}": "VARCHAR" for position in range(len(header) + _SPARE)}
    given = {"path": glob.escape(str(copy)), "separator": reading.separator, "quote": quote}
    try:
        database.execute(_LOAD, given | {"columns": columns})
    except duckdb.Error as error:
        cause = re.split(r"Possible (?:fixes|Solution)", str(error).partition(":")[2])[0].strip()
        raise ValueError(f"Cannot split {path} into fields. {_QUOTES} ({cause[:400]})") from error
    rows = _data_rows(database, header, footer, path)
    return reading, [(n, (f"c{i}", "VARCHAR")) for i, n in enumerate(header) if n], rows


def _decode(data: bytes, reading: Reading, path: Path) -> str:
    """The file as text with one kind of line end."""
    if not reading.encoding and reading.earlier and reading.earlier.encoding:
        # UTF-8 is taken at its word, but for the control bytes that betray UTF-16 and ISO 2022.
        is_utf8 = data.decode(errors="ignore").encode().translate(None, b"\0\x1b") == data
        reading.encoding = None if is_utf8 else reading.earlier.encoding
    encoding = reading.encoding or "utf-8"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"Cannot read {path} as Parquet or as {encoding} text. If it is text, give its "
            f"--encoding, such as cp1252 or utf-16. ({error})"
        ) from error
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _quote(reading: Reading) -> str:
    return "" if reading.quote == "none" else reading.quote or '"'


def _headers(
    lines: list[str], expected: set[str], given: Reading
) -> Iterator[tuple[tuple[int, ...], Reading, list[str], int]]:
    """Each line that may be the header, under each separator: its merit, names and end.

    DuckDB's sniffer is not asked: a title misleads it, and it does not know the expected names.
    """
    csv.field_size_limit(2**31 - 1)  # Under the wrong separator, a whole line is one field.
    usual = [given.earlier.separator if given.earlier else None, *",;\t|"]
    for separator in [given.separator] if given.separator else filter(None, dict.fromkeys(usual)):
        reading = given.separated_by(separator)
        marked = [line.replace(separator, "\x1f") + "\n" for line in lines]  # It may be long.
        rows = []
        for top in range(len(lines)):
            split = csv.reader(
                marked[top:], delimiter="\x1f", quotechar=_quote(reading) or None,
                skipinitialspace=True,
            )  # fmt: skip
            row = next(split)
            if filled := [i for i, cell in enumerate(row, 1) if cell.strip()]:
                rows.append((top, top + split.line_num, row, filled))
        for place, (top, end, row, filled) in enumerate(rows[:HEADER_WITHIN]):
            width = median_low(filled[-1] for *_, filled in rows[place:])
            agree = sum(len(other) == len(row) for _, _, other, _ in rows[place:])
            names = [tidy(cell.replace("\x1f", separator)) for cell in row]
            n_expected = len(expected.intersection(map(key, names)))
            # A title such as 'Shops, sales' has a space after its comma, unlike the table.
            is_prose = "\x1f " in marked[top] and "\x1f " not in marked[rows[-1][0]]
            merit = (
                n_expected,
                len(row) >= width and 2 * len(filled) > width,
                len(row) > 1 and 2 * agree > len(rows) - place,
                not (n_expected and is_prose),
                -top,
                agree,
            )
            yield merit, reading, names, end


def _data_rows(
    database: duckdb.DuckDBPyConnection, header: list[str], footer: int | None, path: Path
) -> np.ndarray:
    """The positions of the rows that hold data. A ragged row, or one of totals, is refused."""

    def filled(positions: range | list[int]) -> str:
        return f"regexp_matches(concat({', '.join(f'c{i}' for i in positions)}), '[^\\s\\pZ]')"

    width, named = len(header), [position for position, name in enumerate(header) if name]
    query = f"""SELECT {filled(range(width + _SPARE))}, c1 IS NOT NULL, c0 = '{_END}',
        c{named[-1]} IS NULL OR {filled(range(width, width + _SPARE))} FROM sheet"""
    real, separated, is_end, ragged = database.execute(query).fetchnumpy().values()
    # After a quote that is never closed, DuckDB drops the rest of the file without a word.
    if not is_end[-1:].any():
        raise ValueError(f"{path} has an unclosed quote, near row {len(real) + 1:,}. {_QUOTES}")
    # Bare separators are a row of missing values, unless only such rows follow.
    rows = np.flatnonzero(real | separated)
    rows = rows[rows <= np.flatnonzero(real[:-1]).max(initial=-1)]
    if footer is not None:
        check_number("--footer", footer, 0, len(rows), integer=True)
        rows = rows[: len(rows) - footer]
    if not len(rows):
        return rows
    rows = np.arange(rows[-1] + 1) if width == 1 else rows
    if ragged[rows].any():
        raise ValueError(
            f"Row {ragged[rows].argmax() + 1} of {path} does not have the header's number of "
            f"fields. Quote values that hold the separator. {_QUOTES} --footer N leaves out the "
            "last N rows."
        )

    def occurs(condition: str, end: int, *values: str) -> bool:
        query = f"SELECT 1 FROM sheet WHERE rowid < {end} AND {condition} LIMIT 1"
        return bool(database.execute(query, values).fetchall())

    (last,) = database.execute(f"FROM sheet WHERE rowid = {rows[-1]}").fetchall()
    for i, name in enumerate(header):
        if not name and occurs(filled([i]), rows[-1] + 1):
            tell(f"Column {i + 1} of {path} has no name, so it is left out.")
        is_total = name and footer is None and len(rows) > 1 and _TOTAL.fullmatch(last[i].strip())
        if is_total and not occurs(f"c{i} = ?", rows[-1], last[i]):
            raise ValueError(
                f"The last row of {path} says {last[i]!r}, so it looks like totals. Give "
                "--footer 1 to leave it out, or --footer 0 if it is data."
            )
    return rows
