"""What is learned of one column at fit, and how its values become floats."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from plugboost.table.cells import Cells
from plugboost.table.ids import find_ids, level_name
from plugboost.table.readers import as_values

Summary = tuple[str, Any]
PLAIN_NUMBERS: Summary = "number", (0, 0)
BLANK: Summary = "empty", None
SECONDS_A_DAY = 86_400
FLOAT32_EXACT, FLOAT64_EXACT = 2**24, 2**53  # Up to these, a float holds every integer.


@dataclass(frozen=True)
class Column:
    """One column of the training table.

    Attributes:
        kind: As in `Cells`. An ``"empty"`` column is ignored, whatever it holds to predict.
        levels: A category's levels; a level's position is its code. Those of one fit are sorted.
        origin: Taken off before conversion to float64, so that large integers stay distinct.
            A time's origin is in seconds since 1970.
        ids: Whether it holds ids or free text. Only values that repeat are then levels.
    """

    name: str
    kind: str = "number"
    levels: tuple[str, ...] = ()
    origin: int = 0
    ids: bool = False

    @cached_property
    def codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @property
    def unit(self) -> int:
        """Learners get ``(value - origin) / unit``: times in days, a scale that lines can fit."""
        return SECONDS_A_DAY if self.kind in ("datetime", "zoned datetime", "duration") else 1

    @property
    def can_grow(self) -> bool:
        """Whether further rows can teach it anything. A new column starts as an empty one."""
        return self.kind in ("empty", "category")

    def summarise(
        self, cells: Cells, beside: Callable[[], tuple[Sequence[Cells], Iterable[Cells]]]
    ) -> Summary:
        """The little that `learn` needs to know of some rows: their new levels, or their range.

        Args:
            beside: Gives the rows' target and other features, which show whether rows are copies.
        """
        if cells.is_blank:
            return BLANK
        if self.kind == "category" and cells.kind == "number":
            cells = cells.as_category()
        if cells.kind == "category":
            is_new = cells.counts > 0
            if self.levels:
                is_new[is_new] = [np.isnan(self._code(label)) for label in _labels(cells, is_new)]
            is_id = find_ids(self.name, cells, is_new, beside, self.ids)
            levels = [level_name(label) for label in _labels(cells, is_new & ~is_id)]
            if len(set(levels)) < len(levels):
                raise ValueError(
                    f"Column {self.name!r} has different levels that read the same as text."
                )
            # Each part of the table votes on whether it holds ids, with its rows.
            return cells.kind, (levels, int(cells.counts.sum()) * (1 if is_id.any() else -1))
        if cells.values.dtype.kind == "f":
            return PLAIN_NUMBERS
        if cells.kind == "number" and cells.values.itemsize < 8:  # Floats hold all of these.
            return PLAIN_NUMBERS
        known = cells.known
        return cells.kind, (int(known.min()) // cells.ticks, int(known.max()) // cells.ticks)

    def learn(self, summaries: list[Summary]) -> "Column":
        """This column, with what the summaries of all parts of a table add to it."""
        if self.kind == "empty" and summaries == [PLAIN_NUMBERS]:  # Quick, for very wide tables.
            return Column(self.name)
        name, kinds = self.name, {kind for kind, _ in summaries} - {"empty"}
        facts = [fact for kind, fact in summaries if kind != "empty"]
        if len(kinds) > 1:
            raise TypeError(f"Column {name!r} is of several kinds: {', '.join(sorted(kinds))}.")
        kind = kinds.pop() if kinds else "empty"
        if kind == "category":
            new = sorted({level for levels, _ in facts for level in levels})
            grown = self.with_levels(new) if new else self
            return replace(grown, ids=sum(votes for _, votes in facts) > 0)
        if kind == "empty" or self.kind == "category":  # `encode` refuses another kind.
            return self
        if kind == "duration":
            return Column(name, kind)
        low, high = min(fact[0] for fact in facts), max(fact[1] for fact in facts)
        if kind != "number":
            return Column(name, kind, origin=low)
        # As near to zero as the range allows, but not 0, which stands for ordinary numbers.
        nearest = min(max(low, 1), high) or 1
        return Column(name, kind, origin=nearest if max(high, -low) > FLOAT64_EXACT else 0)

    def with_levels(self, new: list[str]) -> "Column":
        """A category with these levels too. The present ones keep their codes."""
        return Column(self.name, "category", (*self.levels, *new))

    def encode(self, cells: Cells, fitting: bool = False) -> np.ndarray:
        """The cells as numbers that float64 holds, NaN where missing. May be the same memory."""
        if self.kind == "category" and cells.kind in ("category", "number"):
            return self._encode_levels(cells.as_category(), warn=not (fitting or self.ids))
        cells = as_values(cells, self.name)
        if cells.kind != self.kind:
            if cells.is_blank:
                return Cells.empty(len(cells)).values
            example = f", such as {cells.labels[0]!r}" if cells.labels else ""
            raise TypeError(
                f"Column {self.name!r} held {self.kind} values in training, but now holds "
                f"{cells.kind} values{example}."
            )
        values = cells.values
        if values.dtype.kind == "f":
            return values.astype(np.float64) - self.origin if self.origin else values
        if self.kind != "number":
            seconds = values // cells.ticks
            fraction = (values - seconds * cells.ticks) / cells.ticks
            values = ((seconds - self.origin) + fraction) / self.unit
        elif self.origin:
            values = _minus(values, self.origin)
            if fitting:
                self._check_distinct(cells.known, values[~cells.missing])
        if cells.mask is None or not cells.mask.any():
            return values
        return np.where(cells.mask, np.float32("nan"), values)

    def encode_plain(self, cell: Any) -> float | None:
        """`encode` for one Python number, known level or missing value; else None."""
        cls = type(cell)
        if self.kind == "number" and (cls is float or (cls in (int, bool) and abs(cell) < 2**64)):
            return cell - self.origin
        if cell is None or self.kind == "empty" or (cls is float and cell != cell):
            return np.nan
        return self.codes.get(str(cell)) if cls in (str, int, bool) else None

    def _check_distinct(self, integers: np.ndarray, floats: np.ndarray) -> None:
        if len(np.unique(floats)) < np.count_nonzero(np.diff(np.sort(integers))) + 1:
            raise ValueError(
                f"Column {self.name!r} holds integers over so wide a range that floats would merge "
                "some. If they are ids, make them text or drop the column; else cast it to float."
            )

    def _code(self, label: Any) -> float:
        """Text matches only itself. A whole number matches however a container spelt it."""
        code = self.codes.get(level_name(label))
        if code is None and isinstance(label, int | float | np.integer) and label % 1 == 0:
            spellings = [f"{int(label)}", f"{int(label)}.0"]
            spellings += [str(bool(label))] if label in (0, 1) else []
            code = next((self.codes[name] for name in spellings if name in self.codes), None)
        return np.nan if code is None else code

    def _encode_levels(self, cells: Cells, warn: bool) -> np.ndarray:
        width = np.float32 if len(self.levels) < FLOAT32_EXACT else np.float64
        codes, used = np.full(len(cells.labels) + 1, np.nan, width), cells.counts.nonzero()[0]
        codes[used] = [self._code(cells.labels[position]) for position in used.tolist()]
        if warn and len(unknown := used[np.isnan(codes[used])]):
            warnings.warn(
                f"Column {self.name!r} has {len(unknown):,} categories that are unseen in "
                f"training, such as {cells.labels[unknown[0]]!r}. They are treated as missing.",
                stacklevel=2,
            )
        return codes.take(cells.values)


def _labels(cells: Cells, chosen: np.ndarray) -> list[Any]:
    return list(itertools.compress(cells.labels, chosen.tolist()))


def _minus(values: np.ndarray, origin: int) -> np.ndarray:
    """``values - origin`` with one rounding, by halves of 32 bits so that nothing overflows."""
    values = (
        values if values.dtype.kind == "u" and values.itemsize == 8 else values.astype(np.int64)
    )
    high = (values >> 32).astype(np.int64) - (origin >> 32)
    low = (values & 0xFFFFFFFF).astype(np.int64) - (origin & 0xFFFFFFFF)
    return high * 2.0**32 + low
