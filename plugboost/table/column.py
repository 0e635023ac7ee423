"""What is learned of one column at fit, and how its values become floats."""

import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plugboost.table.cells import Cells, level_name

MANY_LEVELS = 255


@dataclass(frozen=True)
class Column:
    """One column of the training table.

    Attributes:
        kind: As in `Cells`. An ``"empty"`` column is ignored, whatever it holds later.
        levels: A category's levels, sorted; a level's position is its code.
        origin: Taken off before conversion to float64, so that large integers stay distinct.
            Times become seconds since their origin.
    """

    name: str
    kind: str = "number"
    levels: tuple[str, ...] = ()
    origin: int = 0

    @cached_property
    def codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @staticmethod
    def summarise(name: str, cells: Cells) -> tuple[str, Any]:
        """The little that `learn` needs to know of some rows."""
        known = cells.known
        if not len(known):
            return "empty", None
        if cells.kind == "category":
            counts = np.bincount(known, minlength=len(cells.labels)).tolist()
            named = dict(zip(map(level_name, cells.labels), counts, strict=True))
            if len(named) < len(counts):
                raise ValueError(
                    f"Column {name!r} has different levels that read the same as text."
                )
            return cells.kind, named
        if known.dtype.kind == "f":
            return cells.kind, (0, 0)
        return cells.kind, (int(known.min()) // cells.ticks, int(known.max()) // cells.ticks)

    @classmethod
    def learn(cls, name: str, summaries: list[tuple[str, Any]]) -> "Column":
        """Combine the summaries of all parts of the table."""
        kinds = {kind for kind, _ in summaries} - {"empty"}
        facts = [fact for kind, fact in summaries if kind != "empty"]
        if len(kinds) > 1:
            raise TypeError(f"Column {name!r} is of several kinds: {', '.join(sorted(kinds))}.")
        kind = kinds.pop() if kinds else "empty"
        if kind == "category":
            counts: Counter[str] = Counter()
            for fact in facts:
                counts.update(fact)
            # Among many levels, one seen once is a row's id: it could only be memorised.
            least = 2 if len(counts) > MANY_LEVELS else 1
            levels = tuple(sorted(level for level, count in counts.items() if count >= least))
            return cls(name, kind if levels else "empty", levels)
        if kind in ("empty", "duration"):
            return cls(name, kind)
        low, high = min(fact[0] for fact in facts), max(fact[1] for fact in facts)
        return cls(name, kind, origin=low if kind != "number" or max(high, -low) > 2**53 else 0)

    def encode(self, cells: Cells, fitting: bool = False) -> np.ndarray:
        """The cells as floats, with NaN for a gap."""
        if self.kind == "empty" or (cells.kind != self.kind and not len(cells.known)):
            return np.full(len(cells.values), np.nan)
        if self.kind == "category" and cells.kind in ("category", "number"):
            return self._encode_levels(cells.as_category(), warn=not fitting)
        if (self.kind, cells.kind) == ("number", "category"):
            labels = np.array(cells.labels)
            if labels.dtype.kind in "fiub":
                return np.append(self.encode(Cells("number", labels)), np.nan)[cells.values]
        if cells.kind != self.kind:
            example = f", such as {cells.labels[0]!r}" if cells.labels else ""
            raise TypeError(
                f"Column {self.name!r} held {self.kind} values in training, but now holds "
                f"{cells.kind} values{example}."
            )
        values = cells.values
        if values.dtype.kind == "f":
            return values.astype(np.float64) - self.origin if self.origin else values
        if self.origin or cells.ticks > 1:
            whole, part = np.divmod(values, cells.ticks) if cells.ticks > 1 else (values, 0)
            floats = _minus(whole, self.origin) + part / cells.ticks
        else:
            floats = values.astype(np.float64)
        if cells.gaps is not None:
            floats[cells.gaps] = np.nan
        if fitting and self.kind == "number" and self.origin:
            self._check_distinct(cells.known, floats[~np.isnan(floats)])
        return floats

    def _check_distinct(self, integers: np.ndarray, floats: np.ndarray) -> None:
        if len(np.unique(floats)) < len(np.unique(integers)):
            raise ValueError(
                f"Column {self.name!r} holds integers over so wide a range that floats would merge "
                "some. If they are ids, make them text or drop the column; else cast it to float."
            )

    def _encode_levels(self, cells: Cells, warn: bool) -> np.ndarray:
        codes = [self.codes.get(level_name(label), np.nan) for label in cells.labels]
        unknown = [label for label, code in zip(cells.labels, codes, strict=True) if code != code]
        if unknown and warn:
            warnings.warn(
                f"Column {self.name!r} has {len(unknown)} categories that are unseen (or were seen "
                f"only once) in training, such as {unknown[0]!r}. They are treated as missing.",
                stacklevel=2,
            )
        return np.array([*codes, np.nan])[cells.values]


def _minus(values: np.ndarray, origin: int) -> np.ndarray:
    """``values - origin`` with one rounding, by halves of 32 bits so that nothing overflows."""
    values = values if values.dtype == np.uint64 else values.astype(np.int64)
    high = (values >> 32).astype(np.int64) - (origin >> 32)
    low = (values & 0xFFFFFFFF).astype(np.int64) - (origin & 0xFFFFFFFF)
    return high * 2.0**32 + low
