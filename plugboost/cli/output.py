"""What commands write: results on standard output, and everything else on standard error."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_SIGNED_NUMBER = re.compile(r"\s*[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


def tell(message: str) -> None:
    """One line on standard error, with no control character that a file may have put in it."""
    line = " ".join(message.split())
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def csv_lines(columns: Mapping[str, Iterable[Any]]) -> Iterator[str]:
    # The writer quotes the characters of its line end, so it is given both.
    writer = csv.writer(SimpleNamespace(write=lambda line: line[:-2] + "\n"))
    for row in chain([columns], zip(*columns.values(), strict=True)):
        yield writer.writerow(map(_as_text, row))


def _as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return "'" + cell
    return str(cell).lower() if isinstance(cell, bool) else cell


def check_destination(path: Path | None, *inputs: Path | None) -> None:
    """Refuse, before the work is done, a file that cannot or must not be written."""
    if path is None:
        return
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file to write.")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: the folder {path.parent} is missing or read-only.")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input of this command; write to another file.")
