"""The user's input to `fit`, read and checked."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from plugboost.base.team import Team
from plugboost.objective.resolve import MAX_OUTPUTS, ResolvedLoss, check_targets
from plugboost.table.cells import Cells
from plugboost.table.labels import Labels
from plugboost.table.schema import Schema
from plugboost.table.source import Source
from plugboost.table.targets import (
    Targets,
    as_numbers,
    as_plain,
    read_columns,
    read_targets,
    read_weights,
)


@dataclass(frozen=True, eq=False)
class Rows:
    """A feature matrix and its targets."""

    X: Any
    targets: Targets

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        return Rows(self.X[rows], self.targets[rows])

    def by_group(self) -> "Rows":
        """The rows with each group's together."""
        group = self.targets.group
        if group is None or (np.diff(group) >= 0).all():
            return self
        return self[np.argsort(group, kind="stable")]


@dataclass(frozen=True, eq=False)
class Input:
    """A table with its target and weights, less the rows of weight zero.

    Attributes:
        y_type: The target's type, if it is an array.
        index: Where the remaining rows were.
        n_given: How many rows there were.
    """

    source: Source
    y_columns: list[Cells]
    y_type: np.dtype | None
    weight: np.ndarray | None
    index: range | np.ndarray
    n_given: int

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None) -> "Input":
        source = Source(X)
        n_rows = source.shape[0]
        if y is None:
            raise ValueError("The model requires y to be passed, but the target y is None.")
        columns, weight = read_columns(y, "y", n_rows), read_weights(sample_weight, n_rows)
        if len(columns) == 1 and _depth(y if hasattr(y, "__len__") else np.asarray(y)) == 2:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        y_type = y.dtype if isinstance(y, np.ndarray) else None
        if weight is None or weight.all():
            return cls(source, columns, y_type, weight, range(n_rows), n_rows)
        kept = np.flatnonzero(weight)
        columns = [cells.take(kept) for cells in columns]
        return cls(source.take(kept), columns, y_type, weight[kept], kept, n_rows)

    @cached_property
    def y(self) -> np.ndarray:
        """The target as an array, unchecked."""
        columns = [as_plain(cells, "y") for cells in self.y_columns]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    @cached_property
    def labels(self) -> Labels:
        return Labels.read(self.y_columns, self.index)

    def classes(self, team: Team) -> np.ndarray:
        """The classes of all processes' rows."""
        classes = self.labels.classes(MAX_OUTPUTS, team)
        is_text = self.y_type is not None and self.y_type.kind in "US"
        return classes.astype(self.y_type) if is_text else classes

    def rows(
        self,
        schema: Schema,
        classes: np.ndarray | None,
        fitting: bool = False,
        team: Team | None = None,
    ) -> Rows:
        """The matrix and the targets. `fitting` says that the schema was learned from these."""
        if classes is None:
            y = as_numbers(self.y_columns, "y", self.index)
        else:
            y = self.labels.positions(classes)
        targets = read_targets(schema, self.source, y, self.weight, self.index)
        return Rows(schema.matrix(self.source, fitting=fitting, team=team), targets)


def read_eval_sets(
    eval_set: Any,
    schema: Schema,
    classes: np.ndarray | None,
    loss: ResolvedLoss,
    rows: Rows,
    team: Team,
) -> list[Rows]:
    """``(X, y)`` or ``(X, y, sample_weight)``, bare or in a list, to match the `rows`."""
    if eval_set is None:
        return []
    problem = "eval_set must be (X, y), (X, y, sample_weight), or a list of those."
    if not isinstance(eval_set, list | tuple):
        raise TypeError(problem)
    found = []
    for parts in [eval_set] if eval_set and _depth(eval_set[0]) <= 2 else eval_set:
        if not isinstance(parts, list | tuple) or len(parts) not in (2, 3):
            raise ValueError(problem)
        try:
            given = Input.read(*parts)
            if not team.sum(given.n_given):
                raise ValueError("it has no rows.")
            own = given.rows(schema, classes, team=team).by_group()
            if own.targets.y.shape[1:] != rows.targets.y.shape[1:]:
                raise ValueError("y has other columns than the training target.")
            check_targets(loss, own.targets)
            found.append(own)
        except ValueError as error:
            raise ValueError(f"In eval_set: {error}") from error
    return found


def _depth(value: Any) -> int:
    """The number of dimensions, by first items alone."""
    if isinstance(value, list | tuple):
        return 1 + (_depth(value[0]) if value else 0)
    return len(getattr(value, "shape", ()))
