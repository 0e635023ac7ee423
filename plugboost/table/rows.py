"""The user's input to `fit`, read and checked."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from plugboost.base.arrays import Matrix
from plugboost.base.team import Team
from plugboost.table.cells import Cells
from plugboost.table.labels import ClassWeights, Labels, in_order, read_indicators
from plugboost.table.original import Original
from plugboost.table.schema import Schema
from plugboost.table.source import Source
from plugboost.table.targets import (
    MAX_OUTPUTS,
    Targets,
    as_numbers,
    as_plain,
    read_columns,
    read_targets,
    read_weights,
)

MAX_EXPANDED_ROWS = 500  # On more rows than these, counts do as well as weights.
KEY_COLUMNS = 32  # Enough to tell rows apart, and few enough to make dense.


@dataclass(frozen=True, eq=False)
class Rows:
    """A feature matrix and its targets."""

    X: Matrix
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

    def expand_counts(self) -> "Rows":
        """A small table of counts as the rows that it stands for, in an order of their own.

        Leaf sizes, knots and landmarks go by rows, which on so few would misread such weights.
        """
        targets = self.targets
        counts = np.ones(len(self)) if targets.weight is None else targets.weight
        if targets.group is not None or counts.sum() > MAX_EXPANDED_ROWS or (counts % 1).any():
            return self
        leading = self.X[:, :KEY_COLUMNS]
        leading = leading.toarray() if sparse.issparse(leading) else leading
        order = np.lexsort(np.column_stack([targets.y, leading]).T)
        rows = self[np.repeat(order, counts[order].astype(np.intp))]
        return Rows(rows.X, replace(rows.targets, weight=None))


@dataclass(frozen=True, eq=False)
class Input:
    """A table with its target and weights, less the rows of weight zero.

    Attributes:
        y_type: The target's type, if it is an array.
        index: Where the remaining rows were.
        n_given: How many rows there were.
        X: The table as it was given.
        y_given: Likewise, the target.
    """

    source: Source
    y_columns: list[Cells]
    y_type: np.dtype | None
    weight: np.ndarray | None
    index: range | np.ndarray
    n_given: int
    X: Any
    y_given: Any = None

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
        return cls(
            source, columns, y_type, weight, range(n_rows), n_rows, X, y
        )._without_weightless()

    def weighted(self, class_weights: ClassWeights) -> "Input":
        """With each row's weight times that of its class, and less the rows that then have none."""
        if all(weight == 1 for weight in class_weights.values()):
            return self
        weight = self.labels.weights(class_weights, self.weight)
        return replace(self, weight=weight)._without_weightless()

    def _without_weightless(self) -> "Input":
        if self.weight is None or self.weight.all():
            return self
        kept = np.flatnonzero(self.weight)
        return replace(
            self,
            source=self.source.take(kept),
            y_columns=[cells.take(kept) for cells in self.y_columns],
            weight=self.weight[kept],
            index=kept if isinstance(self.index, range) else self.index[kept],
        )

    @cached_property
    def y(self) -> np.ndarray:
        """The target as an array, unchecked."""
        columns = [as_plain(cells, "y") for cells in self.y_columns]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    @cached_property
    def labels(self) -> Labels:
        return Labels.read(self.y_columns, self.index)

    def classes(self, team: Team, ordered: bool = False) -> np.ndarray:
        """The classes of all processes' rows: sorted, or if `ordered` in the target's own order.

        Several columns are labels, each of the classes 0 and 1.
        """
        if len(self.y_columns) > 1:
            return np.arange(2)
        classes = self.labels.classes(MAX_OUTPUTS, team)
        classes = in_order(classes, self.y_given) if ordered else classes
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
            y = as_numbers(self.y_columns, "y", self.index, finite=False)  # The loss decides.
        elif len(self.y_columns) > 1:
            y = read_indicators(self.y_columns, self.index)
        else:
            y = self.labels.positions(classes)
        targets = read_targets(schema, self.source, y, self.weight, self.index)
        targets.classes, targets.table = classes, Original(schema, self.X)
        return Rows(schema.matrix(self.source, fitting=fitting, team=team), targets)


def split_eval_set(eval_set: object) -> list[tuple[Any, ...]]:
    """``(X, y)`` or ``(X, y, sample_weight)``, bare or in a list, as a list of those."""
    if eval_set is None:
        return []
    problem = "eval_set must be (X, y), (X, y, sample_weight), or a list of those."
    if not isinstance(eval_set, list | tuple):
        raise TypeError(problem)
    tables = [eval_set] if eval_set and _depth(eval_set[0]) <= 2 else eval_set
    if not all(isinstance(parts, list | tuple) and len(parts) in (2, 3) for parts in tables):
        raise ValueError(problem)
    return [tuple(parts) for parts in tables]


def _depth(value: object) -> int:
    """The number of dimensions, by first items alone."""
    if isinstance(value, list | tuple):
        return 1 + (_depth(value[0]) if value else 0)
    return getattr(value, "ndim", None) or len(getattr(value, "shape", ()))
