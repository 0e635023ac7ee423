"""One column's values, in one of a few plain forms that owe nothing to their container."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

MAX_COUNTED = 2**16  # Whole numbers below this are quicker to count than to sort.


@dataclass(frozen=True, eq=False)
class Cells:
    """A column's values. They may be the caller's own memory.

    Attributes:
        kind: ``"number"``, ``"category"``, ``"datetime"``, ``"zoned datetime"``,
            ``"duration"``, or ``"empty"`` if it holds only missing values.
        values: Floats, with NaN where missing; integers or booleans; for a time, ticks; for a
            category, positions in `labels`, with -1 where missing.
        mask: Where integers, booleans or ticks mean nothing.
        ticks: How many of `values` make a second, for a time.
        labels: A category's distinct values, some of which no row may have.
    """

    kind: str
    values: np.ndarray
    mask: np.ndarray | None = None
    ticks: int = 1
    labels: Sequence[Any] = ()

    @classmethod
    def empty(cls, n_rows: int) -> "Cells":
        return cls("empty", np.full(n_rows, np.nan, np.float32))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def missing(self) -> np.ndarray:
        """Which rows are missing."""
        if self.kind == "category":
            return self.values < 0
        return self.values != self.values if self.mask is None else self.mask

    @property
    def is_blank(self) -> bool:
        """Whether all rows are missing. The first row usually settles that."""
        if len(self.values) and self.mask is None:
            first = self.values[0]
            if first >= 0 if self.kind == "category" else first == first:
                return False
        return bool(self.missing.all())

    @property
    def known(self) -> np.ndarray:
        """The values that are not missing."""
        if self.kind == "number" and self.mask is None and self.values.dtype.kind != "f":
            return self.values
        return self.values[~self.missing] if self.missing.any() else self.values

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows have each of a category's labels."""
        shifted = np.add(self.values, 1, dtype=np.intp)
        return np.bincount(shifted, minlength=len(self.labels) + 1)[1:]

    def take(self, rows: np.ndarray) -> "Cells":
        """The cells at these positions, with a missing value for -1."""
        if not len(self):
            return Cells.empty(len(rows))
        values = self.values[rows]
        if self.kind == "category" or values.dtype.kind == "f":
            values[rows < 0] = -1 if self.kind == "category" else np.nan
            return replace(self, values=values)
        return replace(self, values=values, mask=self.missing[rows] | (rows < 0))

    def as_category(self) -> "Cells":
        """The same rows as a category. Numbers become its labels, in order."""
        if self.kind == "category":
            return self
        labels, codes = distinct(self.known)
        if len(codes) < len(self):
            codes, known = np.full(len(self), -1), codes
            codes[~self.missing] = known
        return Cells("category", codes, labels=labels.tolist())

    def in_order(self) -> "Cells":
        """A category with only the labels that rows have, sorted."""
        used = np.flatnonzero(self.counts).tolist()
        try:
            used.sort(key=self.labels.__getitem__)
        except TypeError:
            used.sort(key=lambda code: str(self.labels[code]))
        ranks = np.full(len(self.labels) + 1, -1)
        ranks[used] = np.arange(len(used))
        return Cells("category", ranks[self.values], labels=[self.labels[code] for code in used])

    def as_objects(self) -> np.ndarray:
        """A category's labels by row, with None where missing."""
        return np.fromiter([*self.labels, None], dtype=object)[self.values]


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, but without a sort for values that look like class labels."""
    if len(values):
        low, high = values.min(), values.max()
        is_high = values == high
        if np.count_nonzero(is_high) + np.count_nonzero(values == low) == len(values):
            return np.array([low, high]), is_high.view(np.int8)
        if 0 <= low.item() <= high.item() < MAX_COUNTED:
            whole = values.astype(np.intp)
            if (whole == values).all():
                present = np.bincount(whole) > 0
                return np.flatnonzero(present).astype(values.dtype), (present.cumsum() - 1)[whole]
    return np.unique(values, return_inverse=True)
