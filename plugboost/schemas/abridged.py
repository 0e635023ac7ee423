"""The category levels that predictions depend on. A file or graph spells out no others."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from plugboost.ensemble import Ensemble
from plugboost.learners.step import Step
from plugboost.table.cells import Cells
from plugboost.table.column import Column
from plugboost.table.ids import FEW_LEVELS
from plugboost.table.schema import Schema
from plugboost.table.view import EVERYTHING, MISSING, VALUE, View


@dataclass(frozen=True)
class AbridgedColumn(Column):
    """A category from a file that left levels out. Each keeps its code, under a `placeholder`."""

    def encode(self, cells: Cells, fitting: bool = False) -> np.ndarray:
        """Without the warning of unseen levels, since training may well have seen them."""
        return super().encode(cells, fitting=True)

    def with_levels(self, new: list[str]) -> Column:
        """New levels first take the codes of those left out, which no step tells from missing."""
        levels = list(self.levels)
        vacant = [code for code, level in enumerate(levels) if level == placeholder(code)]
        for code, level in zip(vacant, new, strict=False):
            levels[code] = level
        cls = AbridgedColumn if len(new) < len(vacant) else Column
        return cls(self.name, self.kind, (*levels, *new[len(vacant) :]))


def placeholder(code: int) -> str:
    return f"<left out: level {code}>"


def needed_levels(
    schema: Schema, ensemble: Ensemble, whole: Container[int] = ()
) -> list[list[str | None]]:
    """Each column's levels, with None for those left out: all steps take these for missing.

    The features in `whole` keep all of theirs.
    """
    is_read = {f: np.full(n, f in whole) for f, n in enumerate(schema.levels.tolist()) if n}
    for view, steps in ensemble.packed if is_read else ():
        for step in steps:
            _mark(is_read, view, step)
    needed: list[list[str | None]] = [[] for _ in schema.columns]
    for feature, keep in is_read.items():
        position = schema.features[feature]
        # A few names tell little, and with all of them a loaded model can warn of a misspelt one.
        if keep.any() and np.count_nonzero(~keep) <= FEW_LEVELS:
            keep[:] = True
        needed[position] = [
            level if keep[code] and level != placeholder(code) else None
            for code, level in enumerate(schema.columns[position].levels)
        ]
    return needed


def _mark(is_read: dict[int, np.ndarray], view: View, step: Step) -> None:
    """Set, for each categorical feature, the levels that the step tells from a missing value."""
    columns = step.reads()
    for column in range(len(view.source)) if columns is None else columns:
        feature, codes = view.source[column], view.level[column]
        known = EVERYTHING if view.known is None else view.known[column]
        if feature not in is_read or not known:
            continue
        if codes == VALUE:
            keeps_missing = view.fill is None or np.isnan(view.fill[0, column])
            codes = step.reads_levels(int(column)) if keeps_missing else None
        elif codes == MISSING:
            codes = None
        every = slice(None if known == EVERYTHING else known)
        is_read[feature][every if codes is None else codes] = True
