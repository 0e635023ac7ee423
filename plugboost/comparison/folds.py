"""The folds that all contenders share, and how raw scores on one are judged."""

import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier

from plugboost import Team, check_number
from plugboost.comparison.columns import Rescaling
from plugboost.toolkit import (
    Input,
    Objective,
    ResolvedLoss,
    Rows,
    Schema,
    Scorer,
    Source,
    Splitting,
    Targets,
    check_apart,
    check_targets,
    read_columns,
    read_metrics,
    resolve_loss,
    sample_rows,
    with_remedied_link,
)

Split = tuple[np.ndarray, np.ndarray]
Intervals = Callable[[Any, float], np.ndarray]  # From rows and a coverage to bounds, or sets.
# A rival's choices are judged on fifths of its training rows: as many as make this many rows, up to
# three. That tells apart what is worth choosing, at a fraction of a full cross-validation's cost.
INNER_FOLDS, ENOUGH_HELD_ROWS, MAX_HOLD_OUTS = 5, 1000, 3
# By whether there are classes, and whether there are groups.
KFOLDS = {
    (False, False): model_selection.KFold,
    (True, False): model_selection.StratifiedKFold,
    (False, True): model_selection.GroupKFold,
    (True, True): model_selection.StratifiedGroupKFold,
}


@dataclass(frozen=True, eq=False)
class Table:
    """Some of the user's rows, in the user's container.

    Attributes:
        weight: What all are judged by: the `given_weight`, times any ``class_weight`` of the model.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    given_weight: np.ndarray | None

    def __getitem__(self, rows: np.ndarray) -> "Table":
        X = Source(self.X).take(rows).native
        weights = (
            None if each is None else each[rows] for each in (self.weight, self.given_weight)
        )
        return Table(X, self.y[rows], *weights)


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows of positive weight, and the model whose loss and column roles everyone gets.

    Attributes:
        groups: For each row, the id that no fold may split, where the user gave such.
        seed: That of the folds.
        in_order: Whether every fold tests on rows that come after its training rows.
    """

    model: Any
    table: Table
    classes: np.ndarray | None
    groups: np.ndarray | None
    seed: int
    in_order: bool = False

    @classmethod
    def of(cls, model: Any, given: Input, as_given: Input, groups: Any, seed: int) -> "Problem":
        """`given` has the model's class weights, and `as_given` has not."""
        classes = given.classes(Team(1)) if is_classifier(model) else None
        kept = np.asarray(given.index)
        if groups is not None:
            column = read_columns(groups, "groups", given.n_given)[0]
            groups = column.take(kept).as_category().in_order().values
        weight = as_given.weight
        if weight is not None:
            weight = weight[np.searchsorted(np.asarray(as_given.index), kept)]
        table = Table(given.source.native, given.y, given.weight, weight)
        return cls(model, table, classes, groups, seed)

    def read(self, table: Table) -> tuple[Schema, Rows]:
        """Learn the columns from these rows alone, as a fit does."""
        model, given = self.model, Input.read(table.X, table.y, table.weight)
        roles = model.offset, model.extra, model.group
        schema = Schema.learn(given.source, *roles, Team(1), given.y_columns)
        return schema, given.rows(schema, self.classes, fitting=True)

    def resolve_loss(self, targets: Targets, loss: Any = None) -> ResolvedLoss:
        loss = self.model.component("loss") if loss is None else loss
        n_classes = None if self.classes is None else len(self.classes)
        return resolve_loss(loss, targets[group_order(targets)], n_classes)

    def scorers(
        self,
        metrics: Sequence[Any],
        loss: ResolvedLoss,
        targets: Targets,
        intervals: Intervals | None = None,
    ) -> list[Scorer]:
        """Where only a calibration gives intervals, a contender without one has no such score."""
        has_own = loss.link.orders_outputs or loss.link.distribution is not None
        if intervals is None and hasattr(self.model, "cv") and not has_own:
            intervals = _no_intervals
        return read_metrics(metrics, loss, targets[group_order(targets)], self.classes, intervals)


def _no_intervals(raw: np.ndarray, coverage: float) -> np.ndarray:
    raise ValueError("It has no intervals.")


def group_order(targets: Targets) -> Any:
    return slice(None) if targets.group is None else np.argsort(targets.group, kind="stable")


class OuterFold:
    """One split, read once, with the loss and metrics that judge every contender on it.

    Attributes:
        resolved: The loss that contenders train on.
        judged: The same; but where the model rounds its predictions, it rounds everyone's.
    """

    def __init__(self, problem: Problem, split: Split, metrics: Sequence[Any] = ()) -> None:
        self.problem, self.split = problem, split
        self.train, self.test = problem.table[split[0]], problem.table[split[1]]
        self.schema, self.rows = schema, rows = problem.read(self.train)
        self.rescaling = Rescaling.learn(rows.X, schema.levels)  # For backends.
        self.resolved = problem.resolve_loss(rows.targets)
        self.judged = with_remedied_link(self.resolved, rows.targets)
        self._metrics = metrics
        given = Input.read(self.test.X, self.test.y, self.test.weight)
        self.test_rows = given.rows(schema, problem.classes)
        self.targets = self.test_rows.targets
        check_targets(self.resolved, self.targets)

    def inner(self) -> Iterator["OuterFold"]:
        """Hold-outs from the training rows, of the same kind as this fold's test rows."""
        problem, (train, test) = self.problem, self.split
        if train.max() < test.min() and problem.in_order:
            cut = len(train) - len(train) // INNER_FOLDS
            splits = [(np.arange(cut), np.arange(cut, len(train)))]
        else:
            rows, classes = self.rows, problem.classes
            splitting = Splitting(None, len(rows), rows, classes, problem.seed, Team(1))
            ids = None if problem.groups is None else problem.groups[train]
            if ids is not None and not np.ptp(ids):  # The only group must be cut.
                ids = None
            wanted = -(-ENOUGH_HELD_ROWS * INNER_FOLDS // len(train))
            splits = splitting.grouped_by(ids).folds(INNER_FOLDS)[: min(wanted, MAX_HOLD_OUTS)]
        return (OuterFold(problem, (train[own], train[held])) for own, held in splits)

    def loss(self, raw: np.ndarray, rows: Any = slice(None)) -> float:
        """The mean loss of the test `rows`, whose scores are `raw`."""
        targets = self.targets[rows]
        order = group_order(targets)
        return Objective(self.judged).mean(targets[order], raw[order], Team(1))

    def metrics(self, raw: np.ndarray, intervals: Intervals | None = None) -> dict[str, float]:
        """Of the test rows. A calibrated contender gives its `intervals`."""
        order, found = group_order(self.targets), {}
        own = intervals and (lambda _, coverage: intervals(self.test.X, coverage)[order])
        for scorer in self.problem.scorers(self._metrics, self.judged, self.rows.targets, own):
            try:
                found[scorer.name] = scorer.score(self.targets[order], raw[order])
            except ValueError:  # Such as AUC on a fold with one class; the loss still stands.
                found[scorer.name] = np.nan
        return found

    def some_test_rows(self, size: int) -> np.ndarray:
        return few_rows(self.targets, size)


def few_rows(targets: Targets, size: int) -> np.ndarray:
    """About `size` rows, in whole groups."""
    order = np.arange(len(targets))[group_order(targets)]
    return order[sample_rows(targets[order], "row" if targets.group is None else "group", size)]


def make_splits(cv: Any, given: Input, rows: Rows, problem: Problem) -> list[Split]:
    """The training and test rows of each fold, as positions among the rows of positive weight."""
    targets, classes, seed = rows.targets, problem.classes, problem.seed
    splitting = Splitting(given.X, given.n_given, rows, classes, seed, Team(1))
    splitting = splitting.grouped_by(problem.groups)
    if isinstance(cv, numbers.Number | str) or cv is None:
        originals, places = splitting.originals()
        y = originals.targets.y if classes is None else originals.targets.strata
        group = originals.targets.group
        check_number("cv", cv, 2, len(y), integer=True)
        kfold = KFOLDS[classes is not None, group is not None](cv, shuffle=True, random_state=seed)
        tested = (np.isin(places, test) for _, test in kfold.split(y, y, group))
        splits = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tested]
    else:
        splits = splitting.by(cv)
    for number, (train, test) in enumerate(splits, 1):
        if not len(train) or not len(test):
            raise ValueError(f"Fold {number} has no rows to train on, or none to test on.")
        check_apart(train, test, targets.group, f"Fold {number}")
        has_classes = classes is not None and targets.y.ndim == 1
        if has_classes and len(unseen := np.setdiff1d(targets.y[test], targets.y[train])):
            raise ValueError(
                f"Fold {number} tests a class (number {int(unseen[0])} in sorted order, from 0) "
                "that its training rows lack, so no loss is finite. Drop or merge rare classes."
            )
    return splits
