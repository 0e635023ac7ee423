"""From a column of text to numbers, times or labels. What is ambiguous is refused."""

from argparse import Namespace
from collections.abc import Sequence
from itertools import product
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from plugboost.cli.sheet import connect, tidy

# Gaps among numbers and times. Among labels they are labels: NA is also Namibia.
GAPS = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?", "-", "."]
TRUTH = ["false", "true"]
TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
DAYS = ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"]
DAYS += ["%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]

_ISO = r"^\d{4}-\d\d?-\d\d?([ T].+)?$"
_ZONED = r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"
_LIKE_DATE = (
    r"(?i)^(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d|\d\d?[- ][a-z]{3,9}\.?[- ]\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?, \d{4})([ T].*)?$"
)
_LIKE_NUMBER = (
    r"^[-+(<>~\x{2212}\p{Sc} ]*(?:[A-Z]{3} )?[.,]?\p{Nd}[\p{Nd}.,'\x{2019}\p{Zs}]*"
    r"(?:[eE][-+]?\d+)?[-)]?(?P<unit>\D{0,10})$"
)


class Text:
    """One column of text. Each distinct value is read once."""

    def __init__(self, name: str, column: Any, args: Namespace) -> None:
        self.name, self.args = name, args
        encoded = column.cast(pa.large_string()).fill_null("").combine_chunks().dictionary_encode()
        self.rows, self.written = encoded.indices, encoded.dictionary
        trimmed = pc.utf8_trim_whitespace(self.written)
        self.absent = pc.is_in(trimmed, pa.array(["", *args.missing]))
        gaps = pc.or_(self.absent, pc.is_in(pc.utf8_lower(trimmed), pa.array(GAPS)))
        self.values = pc.if_else(gaps, None, trimmed)
        self.known = self.values.drop_null()
        decimal = args.decimal or ("," if args.thousands == "." else ".")
        self.number = _number_pattern(decimal, args.thousands)

    def guess(self) -> pa.Array:
        """The column as what most of its values look like."""
        if not len(self.known):
            return self.numbers() if pc.all(self.absent).as_py() is not False else self.labels()
        if pc.all(pc.is_in(pc.utf8_lower(self.known), pa.array(TRUTH))).as_py():
            return self.numbers().cast(pa.bool_())
        form = self.args.date_format
        if form and self._mostly(_parse(self.known, {form: [form]})[form].is_valid()):
            return self.times()
        if self._mostly(self._matches(_LIKE_DATE)):
            return self.times()
        if self._all(r"^\d+$") and pc.any(self._matches(r"^0\d")).as_py():
            return self.labels()  # Codes, such as 007.
        if self._mostly(self._matches(self.number)):
            return self.numbers()
        # Numbers in disguise share a unit or have none, unlike 1st, 2nd and 3rd.
        units = pc.struct_field(pc.extract_regex(self.known, _LIKE_NUMBER), "unit").drop_null()
        counts = {each["values"]: each["counts"] for each in pc.value_counts(units).to_pylist()}
        alike = counts.pop("", 0) + max([n for n in counts.values() if n > 1], default=0)
        return self.numbers() if 2 * alike > len(self.known) else self.labels()

    def ids(self) -> pa.Array:
        """The column as integers if that keeps all values apart, and else as labels."""
        plain = pc.match_substring_regex(self.written, r"^(0|[1-9]\d{0,17})$")
        return self.numbers() if pc.all(plain).as_py() else self.labels()

    def labels(self, levels: Sequence[str] = ()) -> pa.Array:
        """The column as labels, spelt as in `levels` where they are among them."""
        spelling = {tidy(level): level for level in levels} | {level: level for level in levels}
        labels = [
            spelling.get(text) or spelling.get(tidy(text), tidy(text))
            for text in self.written.to_pylist()
        ]
        return pc.if_else(self.absent, None, pa.array(labels, pa.string())).take(self.rows)

    def numbers(self) -> pa.Array:
        """The column as integers or floats; true and false are 1 and 0."""
        truth = pc.index_in(pc.utf8_lower(self.values), pa.array(TRUTH))
        if truth.null_count == self.values.null_count:
            return truth.take(self.rows)
        if not self._all(self.number):
            self._refuse(self._matches(self.number), "is not a plain number", self._other_marks())
        self._check_points()
        plain = pc.utf8_ltrim(self.values, "+")
        if self.args.thousands:
            plain = pc.replace_substring_regex(plain, _mark(self.args.thousands), "")
        plain = pc.replace_substring(plain, ",", ".")
        try:
            return plain.cast(pa.int64()).take(self.rows)
        except pa.ArrowInvalid:
            return plain.cast(pa.float64()).take(self.rows)

    def times(self) -> pa.Array:
        """The column as timestamps, in UTC if it has time zones."""
        given = self.args.date_format
        forms = {given: [given]} if given else {day: [day + time for time in TIMES] for day in DAYS}
        # Only the forms that read most of the first values are worth trying on all.
        trial = _parse(self.known[:100], forms | {"ISO": []})
        fewest = min(found.null_count for found in trial.values())
        likely = [form for form, found in trial.items() if found.null_count == fewest]
        likely = [given] if given in likely else likely[:1] if fewest else likely
        readings = _parse(self.values, {form: forms.get(form, []) for form in likely})
        gaps = self.values.null_count
        complete = {form: found for form, found in readings.items() if found.null_count == gaps}
        if not complete:
            best = min(readings.values(), key=lambda found: found.null_count)
            self._refuse(best.is_valid(), "is not a date in a known form", "--date-format FORMAT")
        (form, found), *others = complete.items()
        for other, differently in others:
            if not differently.equals(found):
                flags = f"--date-format {form} or --date-format {other}"
                self._refuse(pc.equal(found, differently), "is an ambiguous date", flags)
        zoned = self._matches(_ZONED)
        if pc.any(zoned).as_py():
            if not self._all(_ZONED):
                self._refuse(zoned, "has no time zone, unlike other rows", "it one in the file")
            found = found.cast(pa.timestamp("us", "UTC"))
        return found.take(self.rows)

    def _other_marks(self) -> str:
        """The flags under which the column would be numbers."""
        flags: dict[str, str] = {}
        for decimal, thousands in product(".,", ["", *",. '"]):
            if decimal != thousands and self._all(_number_pattern(decimal, thousands)):
                more = f" --thousands {thousands!r}" * bool(thousands)
                flags.setdefault(decimal, f"--decimal {decimal!r}{more}")
        return " or ".join(flags.values()) or "the bare number in the file"

    def _check_points(self) -> None:
        """Refuse a column such as 951, 3.446, 12.500, whose points may stand between thousands."""
        if self.args.decimal or self.args.thousands:
            return
        whole = self._matches(r"^-?\d{1,3}$")
        mixed = pc.any(self._matches(r"^-?\d{3}$")).as_py() and not pc.all(whole).as_py()
        if mixed and self._all(r"^-?(\d{1,3}|[1-9]\d{0,2}\.\d{3})$"):
            self._refuse(whole, "is an ambiguous number", "--decimal . or --thousands .")

    def _matches(self, pattern: str) -> pa.Array:
        return pc.match_substring_regex(self.values, pattern)

    def _all(self, pattern: str) -> bool:
        return pc.all(self._matches(pattern)).as_py() is not False

    def _mostly(self, flags: pa.Array) -> bool:
        return 2 * (pc.sum(flags).as_py() or 0) > len(self.known)

    def _refuse(self, good: pa.Array, problem: str, flags: str) -> NoReturn:
        first = pc.index(pc.and_not(self.values.is_valid(), good), True).as_py()
        row, value = pc.index(self.rows, first).as_py() + 1, self.values[first].as_py()[:60]
        otherwise = f", --category {self.name!r} if the column holds labels" * (
            "category" in self.args
        )
        raise ValueError(
            f"In column {self.name!r}, row {row}, {value!r} {problem}. Give {flags}{otherwise}, "
            f"or --missing={value!r} if it stands for no value."
        )


def _parse(texts: pa.Array, forms: dict[str, list[str]]) -> dict[str, pa.Array]:
    """The times that each form reads, or nulls. A form without formats is ISO 8601."""
    iso = "CASE WHEN regexp_matches(text, $form) THEN try_cast(text AS TIMESTAMPTZ) END"
    # DuckDB takes 01/02/24 for the year 1 or 24, so a year needs all its digits, or %y.
    query = "SELECT CASE WHEN year(t) >= 100 THEN t::TIMESTAMP END FROM (SELECT {} AS t FROM cells)"
    readings = {}
    with connect() as database:
        database.execute("SET TimeZone = 'UTC'").register("cells", pa.table([texts], ["text"]))
        for name, formats in forms.items():
            time = "try_strptime(text, $form)" if formats else iso
            found = database.sql(query.format(time), params={"form": formats or _ISO})
            readings[name] = found.to_arrow_table()[0].combine_chunks()
    return readings


def _number_pattern(decimal: str, thousands: str | None) -> str:
    if decimal == thousands:
        raise ValueError("--decimal and --thousands must differ.")
    whole = r"\d+"
    if thousands:  # India groups by twos above the first thousand.
        mark = _mark(thousands)
        whole = rf"(\d+|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def _mark(thousands: str) -> str:
    return r"\p{Zs}" if thousands == " " else f"[{thousands}]"


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())
