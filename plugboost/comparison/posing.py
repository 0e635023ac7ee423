"""The model's problem as a library gets it: under a stand-in, and perhaps an output at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from plugboost import Team
from plugboost.comparison.backend import Backend
from plugboost.comparison.folds import OuterFold
from plugboost.comparison.recognition import row_factors
from plugboost.comparison.stand_ins import StandIn
from plugboost.comparison.task import Judge, Settings, Task
from plugboost.toolkit import (
    Objective,
    ResolvedLoss,
    Rows,
    Schema,
    Targets,
    as_list,
    read_metric,
    read_monotone,
)

# These losses' outputs are independent, and libraries have them built in for one output.
SEPARABLE = ("l2", "l1", "quantile", "poisson", "gamma", "tweedie")


@dataclass(frozen=True, eq=False)
class Posed:
    """One fit's loss and rows.

    Attributes:
        to_raw: From the library's raw scores to the model's.
        judge: Scores the held-out rows.
    """

    stand_in: StandIn
    loss: ResolvedLoss
    schema: Schema
    monotone: np.ndarray
    train: Rows
    held: Rows | None
    to_raw: Callable[[np.ndarray], np.ndarray]
    judge: Judge | None

    def task(self, backend: Backend, settings: Settings, deadline: float = np.inf) -> Task:
        return Task(
            self.stand_in, self.loss, self.schema.levels, self.monotone, settings,
            self.train, self.held, self.judge, backend.least_gain, deadline,
        )  # fmt: skip


def pose(
    stand_in: StandIn, fold: OuterFold, schema: Schema, train: Rows, held: Rows | None = None
) -> list[Posed]:
    """The fits that together give the model's outputs."""
    loss, model = fold.resolved, fold.problem.model
    train, held = train.by_group(), held and held.by_group()
    monotone, centre = read_monotone(model.monotone, schema, loss), stand_in.centre(train.targets)

    def restated(rows: Rows) -> Rows:
        targets = replace(rows.targets, y=rows.targets.y - centre) if centre else rows.targets
        if stand_in.by_row:
            weight = targets.weigh(row_factors(stand_in, loss, rows.targets))
            targets = replace(targets, weight=weight)
        return Rows(fold.rescaling(rows.X), targets)

    own_train, own_held = restated(train), held and restated(held)
    own = stand_in.resolve(loss, own_train.targets)

    def to_raw(scores: np.ndarray) -> np.ndarray:
        scores = np.asarray(scores, np.float64).reshape(len(scores), -1)
        return stand_in.to_raw(own, scores + centre)

    by_label = loss.multilabel and stand_in.name == "log_loss"
    if loss.n_outputs == 1 or not (stand_in.name in SEPARABLE or by_label):
        judge = (
            None if held is None else _judge(fold.judged, held.targets, to_raw, fold, train.targets)
        )
        return [Posed(stand_in, own, schema, monotone, own_train, own_held, to_raw, judge)]
    found = []
    for output in range(loss.n_outputs):
        single = stand_in
        if train.targets.y.ndim == 1:  # The outputs are levels.
            single = replace(single, params={"alpha": float(np.sort(own.source.alpha)[output])})
        rows, held_rows = _output(own_train, output), own_held and _output(own_held, output)
        part = single.resolve(loss, rows.targets)
        judge = None if held_rows is None else _judge(part, held_rows.targets, np.asarray)
        found.append(Posed(single, part, schema, monotone, rows, held_rows, to_raw, judge))
    return found


def _output(rows: Rows, output: int) -> Rows:
    targets = rows.targets
    if targets.y.ndim == 2:
        targets = replace(targets, y=np.ascontiguousarray(targets.y[:, output]))
    if targets.offset is not None:
        targets = replace(targets, offset=targets.offset[:, [output % targets.offset.shape[1]]])
    return Rows(rows.X, targets)


def _judge(
    loss: ResolvedLoss,
    held: Targets,
    to_raw: Callable[[np.ndarray], np.ndarray],
    fold: OuterFold | None = None,
    train: Targets | None = None,
) -> Judge:
    """Follows the `loss`; given a `fold`, its model's first metric, if it has one."""
    objective, team, scorer = Objective(loss), Team(1), None
    if fold and train and (followed := as_list(fold.problem.model.eval_metric)):
        scorer = read_metric(followed[0], loss, train, fold.problem.classes)

    def judge(scores: np.ndarray) -> tuple[float, float]:
        raw = to_raw(scores)
        mean = objective.mean(held, raw, team)
        if scorer is None:
            return mean, mean
        return scorer.score(held, raw) * (-1 if scorer.higher_is_better else 1), mean

    return judge
