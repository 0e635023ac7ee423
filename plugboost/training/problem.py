"""The user's input to `fit`, read and checked."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from plugboost.objective.forms import MAX_OUTPUTS
from plugboost.table import cells
from plugboost.table.schema import Schema
from plugboost.table.source import Source
from plugboost.table.targets import (
    Targets,
    as_array,
    as_numbers,
    read_targets,
    read_weights,
    refuse_rows,
)
from plugboost.team import Team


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
        index: Where the remaining rows were.
        n_given: How many rows there were.
    """

    source: Source
    y: np.ndarray
    weight: np.ndarray | None
    index: range | np.ndarray
    n_given: int

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None) -> "Input":
        source = Source(X)
        n_rows = source.shape[0]
        if y is None:
            raise ValueError("The model requires y to be passed, but the target y is None.")
        y, weight = as_array(y, "y", n_rows), read_weights(sample_weight, n_rows)
        if y.ndim == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
            y = y[:, 0]
        if weight is None or weight.all():
            return cls(source, y, weight, range(n_rows), n_rows)
        kept = np.flatnonzero(weight)
        return cls(source.take(kept), y[kept], weight[kept], kept, n_rows)

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels, sorted, and each row's position among them."""
        if self.y.ndim != 1:
            raise ValueError(f"A classifier takes one column of labels, not shape {self.y.shape}.")
        found = cells.read(self.y, "y")
        if found.kind == "number":
            values = found.values
            gaps = ~np.isfinite(values) if found.gaps is None else found.gaps
            refuse_rows(gaps, self.index, "y contains NaN or infinity")
            if values.dtype.kind == "f" and (values != np.round(values)).any():
                raise ValueError(
                    "Unknown label type: continuous. Use BoostingRegressor for this y."
                )
        found = found.as_category()
        refuse_rows(found.values < 0, self.index, "y has missing labels")
        examples = np.full(len(found.labels), -1)
        examples[found.values] = np.arange(len(self.y))
        labels = self.y[examples]
        if labels.dtype == object and not isinstance(found.labels[0], str):
            labels = np.array(labels.tolist())
        order = np.argsort(labels)
        return labels[order], np.argsort(order)[found.values]

    def classes(self, team: Team) -> np.ndarray:
        """The classes of all processes' rows."""
        labels, positions = self.labels()
        classes = np.unique(np.concatenate(team.gather(labels)))
        lonely = np.count_nonzero(np.bincount(positions) == 1) if team.size == 1 else 0
        if len(classes) > MAX_OUTPUTS or lonely > max(100, len(classes) / 3):
            raise ValueError(
                f"y has {len(classes):,} distinct values in {len(self.y):,} rows, so it looks "
                f"continuous: use BoostingRegressor. A classifier takes up to {MAX_OUTPUTS:,} "
                "classes, and no more than 100, or a third of them, with one row each."
            )
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]}; a classifier needs two or more.")
        return classes

    def rows(self, schema: Schema, classes: np.ndarray | None, fitting: bool = False) -> Rows:
        """The matrix and the targets."""
        if classes is None:
            y = as_numbers(self.y, "y", self.index)
        else:
            labels, positions = self.labels()
            known = {label: position for position, label in enumerate(classes.tolist())}
            codes = np.array([known.get(label, -1) for label in labels.tolist()], dtype=np.intp)
            y = (codes if len(classes) > 2 else codes.astype(np.float64))[positions]
            refuse_rows(y < 0, self.index, f"y has labels outside the classes {classes[:20]}")
            y.flags.writeable = False
        targets = read_targets(schema, self.source, y, self.weight, self.index)
        return Rows(schema.matrix(self.source, fitting=fitting), targets)


def read_eval_sets(eval_set: Any, schema: Schema, classes: np.ndarray | None) -> list[Rows]:
    """``(X, y)`` or ``(X, y, sample_weight)``, bare or in a list."""
    if eval_set is None:
        return []
    problem = "eval_set must be (X, y), (X, y, sample_weight), or a list of those."
    if not isinstance(eval_set, list | tuple):
        raise TypeError(problem)
    bare = len(eval_set) and not all(isinstance(part, tuple) for part in eval_set)
    found = []
    for parts in [eval_set] if bare else eval_set:
        if len(parts) not in (2, 3):
            raise ValueError(problem)
        try:
            given = Input.read(*parts)
            if not given.n_given:
                raise ValueError("it has no rows.")
            found.append(given.rows(schema, classes).by_group())
        except ValueError as error:
            raise ValueError(f"In eval_set: {error}") from error
    return found
