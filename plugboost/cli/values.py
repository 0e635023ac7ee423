"""From a column of text to numbers, times or labels. What is ambiguous is refused."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, count, product
from typing import Any, NoReturn
from unicodedata import normalize

import duckdb
import numpy as np

from plugboost.cli.parser import DECIMALS, THOUSANDS
from plugboost.cli.reading import Reading
from plugboost.toolkit import Cells

# Missing values among numbers and times. Among labels they are labels: NA is also Namibia.
MISSING = {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", "."}
TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
DAYS = ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"]
DAYS += ["%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]

_SPACES = " \xa0\u2000-\u200a\u202f\u205f\u3000"
_CURRENCIES = "$\xa2-\xa5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20cf\ufdfc\uff04\uffe0-\uffe6"
_TRUTH = "(?i:true|false)"
_POINTED = r"-?[1-9]\d{0,2}\.\d{3}"  # The point may be a decimal one, or stand for thousands.
_ISO = r"^\d{4}-\d\d?-\d\d?([ T].+)?$"
_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_LIKE_DATE = (
    r"(?i:(?:\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d|[a-z]{3,9}\.? \d\d?, \d{4}"
    r"|\d\d?[- ][a-z]{3,9}\.?[- ]\d{2,4})(?:[ T].*)?)"
)
_LIKE_NUMBER = (
    rf"[-+(<>~\u2212{_CURRENCIES} ]*(?:[A-Z]{{3}} )?[.,]?\d[\d.,'\u2019{_SPACES}]*"
    r"(?:[eE][-+]?\d+)?[-)]?([^\d\n]{0,10})"
)


def tidy(text: str) -> str:
    """Text without the differences that nobody sees: outer spaces, and how accents are stored."""
    return normalize("NFC", text).replace("\xa0", " ").strip()


def key(name: str) -> str:
    return tidy(name).casefold()


class Text:
    """One column of text. Each distinct value is read once.

    Attributes:
        written: The distinct values, and `rows` each row's position among them.
        known: Those that are not missing, trimmed, and `places` each row's position or -1.
        lines: `known` with a line break around each, so that one search covers them all.
    """

    def __init__(
        self, name: str, cells: list[Any], reading: Reading, database: duckdb.DuckDBPyConnection
    ) -> None:
        self.name, self.reading, self.database = name, reading, database
        self.written, self.rows = _distinct(cells)
        self.absent = {"", *reading.missing}
        trimmed = [text.strip().replace("\n", "\r") if text else "" for text in self.written]
        is_known = [text not in self.absent and text.lower() not in MISSING for text in trimmed]
        self.known = list(compress(trimmed, is_known))
        self.places = np.where(is_known, np.cumsum(is_known, dtype=int) - 1, -1)[self.rows]
        self.lines = "\n".join(["", *self.known, ""])
        self.number = _number_pattern(*reading.marks)

    def guess(self) -> Cells:
        """The column as what most of its values look like."""
        if not self.known:
            return self.labels()
        half, form = len(self.known) / 2, self.reading.date_format
        if form and (~np.isnat(self._parse(self.known, [form])[form])).sum() > half:
            return self.times()
        if self._all(r"[0-9]+") and re.search(r"\n0\d", self.lines):
            return self.labels()  # Codes, such as 007.
        if self._all(self.number) or self._all(_TRUTH):
            return self.numbers()
        if len(self._find(_LIKE_DATE)) > half:
            return self.times()
        # Numbers in disguise share a unit or have none, unlike 1st, 2nd and 3rd.
        units = Counter(self._find(_LIKE_NUMBER))
        alike = units.pop("", 0) + max([n for n in units.values() if n > 1], default=0)
        return self.numbers() if max(alike, len(self._find(self.number))) > half else self.labels()

    def ids(self) -> Cells:
        """The column as integers if that keeps all values apart, and else as labels."""
        plain = all(re.fullmatch(r"0|[1-9][0-9]{0,17}", text or "") for text in self.written)
        return self.numbers() if plain else self.labels()

    def labels(self, levels: Sequence[str] = ()) -> Cells:
        """The column as labels, spelt as in `levels` where they are among them."""
        # Under --quote none, a later file's proper quotes arrive as text.
        spelling = {'"' + level.replace('"', '""') + '"': level for level in levels}
        spelling |= {tidy(level): level for level in levels} | {level: level for level in levels}
        shown = np.array([(text or "").strip() not in self.absent for text in self.written], bool)
        written = list(compress(self.written, shown))
        labels, codes = list(map(tidy, written)), np.arange(len(written))
        if levels:
            pairs = zip(written, labels, strict=True)
            labels = [spelling.get(text) or spelling.get(label, label) for text, label in pairs]
        if labels != written:  # Some may now be alike.
            labels, codes = _distinct(labels)
        found = Cells("category", codes, labels=labels)
        return found.take(np.where(shown, shown.cumsum() - 1, -1)[self.rows])

    def numbers(self) -> Cells:
        """The column as integers or floats; true and false are 1 and 0."""
        if self._all(_TRUTH):
            truth = np.array([text.lower() == "true" for text in self.known], bool)
            return Cells("number", truth).take(self.places)
        if not self._all(self.number):
            self._refuse(self._other(self.number), "is not a plain number", self._other_marks())
        plain, thousands = self.lines, self.reading.thousands
        if thousands:
            plain = re.sub(_mark(thousands), "", plain)
        elif "." in plain and not self.reading.decimal:
            self._check_points()
        texts = plain.replace(",", ".").split()
        try:
            return Cells("number", np.array(texts, np.int64)).take(self.places)
        except (ValueError, OverflowError):
            return Cells("number", np.array(texts, np.float64)).take(self.places)

    def times(self) -> Cells:
        """The column as timestamps, in UTC if it has time zones."""
        given = self.reading.date_format
        chosen = given or self.reading.forms.get(self.name)
        # Only the forms that read most of the first values are worth trying on all.
        forms = [form for form in [chosen, *([] if given else DAYS), "ISO"] if form]
        unread = {f: np.isnat(t).sum() for f, t in self._parse(self.known[:100], forms).items()}
        readings = self._parse(self.known, [f for f in unread if unread[f] == min(unread.values())])
        complete = {form: found for form, found in readings.items() if not np.isnat(found).any()}
        if not complete:
            bad = min(map(np.isnat, readings.values()), key=np.sum).argmax()
            self._refuse(bad, "is not a date in a known form", "--date-format FORMAT")
        (form, found), *others = complete.items()
        for other, differently in others:
            if form != chosen and (differs := found != differently).any():
                flags = f"--date-format {form} or --date-format {other}"
                self._refuse(differs.argmax(), "is an ambiguous date", flags)
        if form == chosen or not others:
            self.reading.forms[self.name] = form
        is_zoned, zoned = re.search(_ZONE + r"\n", self.lines), f".*{_ZONE}"
        if is_zoned and not self._all(zoned):
            self._refuse(self._other(zoned), "has no time zone, unlike other rows", "it one")
        kind = "zoned datetime" if is_zoned else "datetime"
        return Cells(kind, found.view(np.int64), ticks=10**6).take(self.places)

    def _parse(self, texts: list[str], forms: list[str]) -> dict[str, np.ndarray]:
        """The times that each form reads, with NaT for the rest."""
        iso = "if(regexp_matches(text, ?), try_cast(text AS TIMESTAMPTZ), NULL)"
        times = ", ".join(iso if form == "ISO" else "try_strptime(text, ?)" for form in forms)
        formats = [
            _ISO if form == "ISO" else [form + time for time in TIMES] if form in DAYS else form
            for form in forms
        ]
        # DuckDB takes 01/02/24 for the year 1 or 24, so a year needs all its digits, or %y.
        query = f"""SELECT if(year(t) >= 100, t::TIMESTAMP, NULL) AS t FROM (
            SELECT unnest([{times}]) AS t FROM unnest(string_split(?, chr(10))) AS cells(text))"""
        found = self.database.execute(query, [*formats, "\n".join(texts)]).fetchnumpy()["t"]
        table = np.ma.filled(found, np.datetime64("NaT")).reshape(-1, len(forms))[: len(texts)]
        return dict(zip(forms, table.T.copy(), strict=True))

    def _other_marks(self) -> str:
        """The flags under which the column would be numbers."""
        flags: dict[str, str] = {}
        for decimal, thousands in product(DECIMALS, [None, *THOUSANDS]):
            if decimal != thousands and self._all(_number_pattern(decimal, thousands)):
                more = f" --thousands {thousands!r}" if thousands else ""
                flags.setdefault(decimal, f"--decimal {decimal!r}{more}")
        return " or ".join(flags.values()) or "the bare number in the file"

    def _check_points(self) -> None:
        """Refuse a column such as 951, 3.446, 12.500, whose points may stand between thousands."""
        if (
            self.reading.forms.get(self.name) != "."
            and self._all(rf"(?:-?\d{{1,3}}|{_POINTED})")
            and (self.reading.wary or self._find(r"-?\d{3}"))
        ):
            flags = "--decimal . or --thousands ."
            self._refuse(self._other(r"-?\d+"), "is an ambiguous number", flags)
        self.reading.forms[self.name] = "."

    def _find(self, pattern: str) -> list[str]:
        return re.findall(rf"\n{pattern}(?=\n)", self.lines)

    def _other(self, pattern: str) -> int:
        """The position of the first known value that does not match, or their number."""
        return self.lines.count(
            "\n", 0, next(re.finditer(rf"\n(?!{pattern}\n)", self.lines)).start()
        )

    def _all(self, pattern: str) -> bool:
        return self._other(pattern) == len(self.known)

    def _refuse(self, place: Any, problem: str, flags: str) -> NoReturn:
        row, value = (self.places == place).argmax() + 1, self.known[place][:60]
        raise ValueError(
            f"In column {self.name!r}, row {row}, {value!r} {problem}. Give {flags}, or "
            f"--missing={value!r} if it stands for no value. If the column holds labels, fit "
            f"with --category {self.name!r}."
        )


def plain_numbers(
    database: duckdb.DuckDBPyConnection, columns: dict[str, str], rows: np.ndarray, reading: Reading
) -> Iterator[tuple[str, Cells]]:
    """Those of these text columns that are numbers beyond doubt, as `Text` would read them.

    Measurements are mostly distinct, and DuckDB reads them several times faster than Python.
    """
    missing, whole, pointed, fraction, doubtful = range(5)
    plain = "regexp_replace(text, $mark, '', 'g')" if reading.thousands else "text"
    query = rf"""SELECT try_cast(plain AS DOUBLE), CASE
            WHEN list_contains($absent, text) THEN {missing}
            WHEN NOT regexp_full_match(text, $number)
                THEN if(list_contains($signs, lower(text)), {missing}, {doubtful})
            WHEN regexp_full_match(plain, '[-+]?\d+')
                THEN if(try_cast(plain AS BIGINT) IS NULL OR plain LIKE '0_%', {doubtful}, {whole})
            ELSE if(regexp_full_match(text, $pointed), {pointed}, {fraction}) END::UTINYINT AS kind,
            if(kind = {whole}, try_cast(plain AS BIGINT), 0)
        FROM (SELECT trim(coalesce(cell, '')) AS text, replace({plain}, ',', '.') AS plain
            FROM (SELECT unnest([{{}}]) AS cell FROM sheet) {{}})"""
    given = {"absent": ["", *reading.missing], "signs": [*MISSING], "pointed": _POINTED}
    given["number"] = _number_pattern(*reading.marks)
    given |= {"mark": _mark(reading.thousands)} if reading.thousands else {}

    def read(names: list[str], limit: str = "") -> Iterator[tuple[Any, ...]]:
        if names:
            sql = query.format(", ".join(map(columns.__getitem__, names)), limit)
            found = database.execute(sql, given).fetchnumpy().values()
            tables = (np.asarray(each).reshape(-1, len(names)).T for each in found)
            yield from zip(names, *tables, strict=True)

    first = read(list(columns), f"LIMIT {10 * len(columns)}")  # Ten rows rule out most labels.
    likely = [name for name, _, kinds, _ in first if doubtful not in kinds]
    for name, values, kinds, integers in read(likely):
        highest, is_missing = kinds[rows].max(initial=missing), kinds[rows] == missing
        if highest == whole:
            yield name, Cells("number", integers[rows], is_missing)
        elif highest == fraction:
            reading.forms[name] = reading.marks[0]
            yield name, Cells("number", np.where(is_missing, np.nan, values[rows]))


def _distinct(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    positions: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
    return list(positions), codes


def _number_pattern(decimal: str, thousands: str | None) -> str:
    if decimal == thousands:
        raise ValueError("--decimal and --thousands must differ.")
    whole = r"\d+"
    if thousands:  # India groups by twos above the first thousand.
        mark = _mark(thousands)
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}})"
    return (
        rf"(?i:[-+]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?|inf|infinity))"
    )


def _mark(thousands: str) -> str:
    return f"[{_SPACES if thousands == ' ' else thousands}]"
