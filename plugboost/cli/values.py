"""From a column of text to numbers, times or labels. What is ambiguous is refused."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
from duckdb import DuckDBPyConnection

from plugboost.toolkit import Cells, read_cells

# Missing values among numbers and times. Among labels they are labels: NA is also Namibia.
MISSING = ["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", "."]
TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
DAYS = ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"]
DAYS += ["%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
BLOCK_CELLS = 1_000_000  # A query costs milliseconds, and a cell of text a hundred bytes.

_MARKS = {None: "", ",": ",", ".": r"\.", " ": "[ \xa0\u2000-\u200a\u202f]", "'": "'"}
_TRUTH = "(?i)true|false"
_GROUPED = re.compile(r"\s*-?(\d{1,3}|[1-9]\d{0,2}\.\d{3})\s*")
_ISO = r"\d{4}-\d\d?-\d\d?([ T].+)?"
_ZONED = r".*:\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)"
_LIKE_DATE = (
    r"(?i)(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d|[a-z]{3,9}\.? \d\d?, \d{4}"
    r"|\d\d?[- ][a-z]{3,9}\.?[- ]\d{2,4})([ T].*)?"
)
_CURRENCIES = "$\xa2-\xa5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20cf\ufdfc\uff04\uffe0-\uffe6"
_LIKE_NUMBER = re.compile(
    rf"[-+(<>~\u2212{_CURRENCIES} ]*([A-Z]{{3}} )?[.,]?\d[\d.,'\u2019 ]*([eE][-+]?\d+)?[-)]?"
    r"(?P<unit>\D{0,10})"
)
# Each distinct text is read once, and each cell gets the position of its text.
_CODE = """CREATE OR REPLACE TABLE cells AS SELECT unnest([{}]) AS cell FROM sheet;
    CREATE OR REPLACE TABLE words AS SELECT DISTINCT cell AS written FROM cells;
    SELECT words.rowid AS code FROM cells JOIN words ON cell IS NOT DISTINCT FROM written
    ORDER BY cells.rowid"""
_READ = r"""WITH texts AS (SELECT written,
        trim(replace(coalesce(written, ''), chr(9), ' ')) AS text,
        text NOT IN $absent AND lower(text) NOT IN $missing AS is_known,
        if(is_known AND regexp_full_match(text, $number), text, NULL) AS number,
        if($mark = '', number, regexp_replace(number, $mark, '', 'g')) AS plain FROM words)
    SELECT written, is_known, text GLOB '0[0-9]*' AS is_padded, replace(plain, ',', '.')::DOUBLE,
        if(regexp_full_match(plain, '[-+]?\d+'), try_cast(plain AS BIGINT), NULL) FROM texts"""


def tidy(text: str) -> str:
    """Text without the differences that nobody sees: outer spaces, and how accents are stored."""
    return normalize("NFC", text).replace("\xa0", " ").strip()


def key(name: str) -> str:
    return tidy(name).casefold()


def read_texts(
    database: DuckDBPyConnection, columns: dict[str, str], args: Namespace
) -> Iterator["Text"]:
    """These columns of the table ``sheet``, each given by name and as an SQL expression."""
    decimal = args.decimal or ("," if args.thousands == "." else ".")
    given = {"absent": ["", *args.missing], "missing": MISSING, "mark": _MARKS[args.thousands]}
    given["number"] = _number(decimal, args.thousands)
    names, size = list(columns), 1 + BLOCK_CELLS // (len(database.table("sheet")) + 1)
    for block in (names[start : start + size] for start in range(0, len(names), size)):
        query = _CODE.format(", ".join(columns[name] for name in block))
        codes = database.execute(query).fetchnumpy()["code"].reshape(-1, len(block))
        facts = database.execute(_READ, given).fetchnumpy().values()
        for name, own in zip(block, codes.T, strict=True):
            yield Text(name, [fact[own] for fact in facts], database, args)


class Text:
    """A column of text, with what DuckDB made of each cell. What is no number is masked."""

    def __init__(self, name: str, facts: Any, db: DuckDBPyConnection, args: Namespace) -> None:
        self.name, self.database, self.args = name, db, args
        self.written, self.is_known, self.is_padded, self.floats, self.integers = facts

    @cached_property
    def distinct(self) -> Cells:
        """The known values as a category, with single spaces, so that each is looked at once."""
        cells = read_cells(np.ma.array(self.written, mask=~self.is_known), self.name)
        return replace(cells, labels=[" ".join(text.split()) for text in cells.labels])

    def guess(self) -> Cells:
        """The column as what most of its values look like."""
        form = self.args.date_format
        if form and np.isnat(self._parse(self.distinct.labels, form)).mean() < 0.5:
            return self.times()
        if not self.is_known.any() or (self.is_padded.any() and self._all(r"\d+")):
            return self.labels()  # Codes, such as 007.
        if not self._lacks(self.floats).any() or self._all(_TRUTH):
            return self.numbers()
        if self._matches(_LIKE_DATE).mean() > 0.5:
            return self.times()
        # Numbers in disguise share a unit or have none, unlike 1st, 2nd and 3rd.
        texts = self.distinct.labels
        units = Counter(match["unit"] for match in map(_LIKE_NUMBER.fullmatch, texts) if match)
        alike = units.pop("", 0) + max([n for n in units.values() if n > 1], default=0)
        return self.numbers() if 2 * alike > len(texts) else self.labels()

    def ids(self) -> Cells:
        """The column as integers if that keeps all values apart, and else as labels."""
        is_plain = self.is_known.all() and self._all(r"0|[1-9][0-9]{0,17}")
        return self.numbers() if is_plain else self.labels()

    def labels(self, levels: Sequence[str] = ()) -> Cells:
        """The column as labels, spelt as in `levels` where they are among them."""
        # Under --quote none, a later file's proper quotes arrive as text.
        spelling = {'"' + level.replace('"', '""') + '"': level for level in levels}
        spelling |= {tidy(level): level for level in levels} | {level: level for level in levels}
        cells, absent = read_cells(self.written, self.name), {"", *self.args.missing}
        labels = [spelling.get(t) or spelling.get(tidy(t), tidy(t)) for t in cells.labels]
        shown = np.array([None if label in absent else label for label in labels], object)
        return read_cells(shown, self.name).take(cells.values)

    def numbers(self) -> Cells:
        """The column as integers or floats; true and false are 1 and 0."""
        if not self._lacks(self.integers).any():
            return read_cells(self.integers, self.name)
        if self._lacks(self.floats).any():
            if self._all(_TRUTH):
                return read_cells(self._matches("(?i)true"), self.name).take(self.distinct.values)
            self._refuse(self._lacks(self.floats), "is not a plain number", self._other_marks())
        is_settled = self.args.decimal or self.args.thousands or self.name in self.args.forms
        if not is_settled and self._may_have_thousands():
            flags = "--decimal . or --thousands ."
            self._refuse(self._lacks(self.integers), "is an ambiguous number", flags)
        self.args.forms[self.name] = "."
        return read_cells(self.floats, self.name)

    def times(self) -> Cells:
        """The column as timestamps, in UTC if it has time zones."""
        texts, rows, given = self.distinct.labels, self.distinct.values, self.args.date_format
        if not texts:
            return self.distinct
        chosen = given or self.args.forms.get(self.name, "ISO")
        forms = [chosen, "ISO"] if given else [chosen, *DAYS, "ISO"]
        likely = [form for form in forms if not np.isnat(self._parse(texts[:1], form)[0])]
        readings = {form: self._parse(texts, form) for form in likely or [chosen]}
        complete = {form: found for form, found in readings.items() if not np.isnat(found).any()}
        if not complete:
            unread = min(map(np.isnat, readings.values()), key=np.sum)
            self._refuse(unread[rows], "is not a date in a known form", "--date-format FORMAT")
        (form, found), *others = complete.items()
        for other, differently in others:
            if form != chosen and (differs := found != differently).any():
                flags = f"--date-format {form} or --date-format {other}"
                self._refuse(differs[rows], "is an ambiguous date", flags)
        if form == chosen or not others:
            self.args.forms[self.name] = form
        if (is_zoned := self._matches(_ZONED)).any() and not is_zoned.all():
            self._refuse(~is_zoned[rows], "has no time zone, unlike other rows", "it one")
        cells = read_cells(found, self.name).take(rows)
        return replace(cells, kind="zoned datetime") if is_zoned.any() else cells

    def _parse(self, texts: Sequence[str], form: str) -> np.ndarray:
        """The times that a form reads, with NaT for the rest."""
        iso = "if(regexp_full_match(text, ?), try_cast(text AS TIMESTAMPTZ), NULL)"
        time = iso if form == "ISO" else "try_strptime(text, ?)"
        formats = _ISO if form == "ISO" else [form + t for t in TIMES] if form in DAYS else form
        # DuckDB takes 01/02/24 for the year 1 or 24, so a year needs all its digits, or %y.
        query = f"""SELECT if(year(t) >= 100, t::TIMESTAMP, NULL) AS t FROM (
            SELECT {time} AS t FROM unnest(string_split(?, chr(10))) AS cells(text))"""
        found = self.database.execute(query, [formats, "\n".join(texts)])
        return np.ma.filled(found.fetchnumpy()["t"], np.datetime64("NaT"))

    def _other_marks(self) -> str:
        """The flags under which the column would be numbers."""
        flags: dict[str, str] = {}
        for decimal, thousands in product(".,", _MARKS):
            if decimal != thousands and self._all(_number(decimal, thousands)):
                more = f" --thousands {thousands!r}" if thousands else ""
                flags.setdefault(decimal, f"--decimal {decimal!r}{more}")
        return " or ".join(flags.values()) or "the bare number in the file"

    def _may_have_thousands(self) -> bool:
        """Whether the column is like 951, 3.446, 12.500, with points between thousands."""
        is_doubtful = self.args.doubts_points or (abs(np.ma.compressed(self.integers)) >= 100).any()
        return bool(is_doubtful) and all(map(_GROUPED.fullmatch, self.written[self.is_known]))

    def _lacks(self, numbers: Any) -> np.ndarray:
        return self.is_known & np.ma.getmaskarray(numbers)

    def _matches(self, pattern: str) -> np.ndarray:
        return np.array([bool(re.fullmatch(pattern, text)) for text in self.distinct.labels])

    def _all(self, pattern: str) -> bool:
        return all(map(re.compile(pattern).fullmatch, self.distinct.labels))

    def _refuse(self, is_bad: np.ndarray, problem: str, flags: str) -> NoReturn:
        row = (is_bad & self.is_known).argmax()
        value = self.written[row].strip()[:60]
        raise ValueError(
            f"In column {self.name!r}, row {row + 1}, {value!r} {problem}. Give {flags}, or "
            f"--missing={value!r} if it stands for no value. If the column holds labels, fit "
            f"with --category {self.name!r}."
        )


def _number(decimal: str, thousands: str | None) -> str:
    """The pattern of a number that is written with these marks."""
    if decimal == thousands:
        raise ValueError("--decimal and --thousands must differ.")
    whole, point, mark = r"\d+", _MARKS[decimal], _MARKS[thousands]
    if thousands:  # India groups by twos above the first thousand.
        whole = rf"(\d+|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})"
    return rf"(?i)[-+]?(({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?|inf|infinity)"
