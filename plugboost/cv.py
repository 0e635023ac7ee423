"""The estimators that need no tuning: a mix, boosted on several folds in step and averaged."""

import copy
import numbers
import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.booster import Booster, Job
from plugboost.component import check_number
from plugboost.selectors import Selector
from plugboost.table.targets import Targets
from plugboost.table.view import MAX_DENSE_CELLS
from plugboost.tasks import Classification, Regression
from plugboost.team import Team
from plugboost.training.fold import Fold
from plugboost.training.problem import Rows
from plugboost.training.progress import Callbacks
from plugboost.training.run import Run
from plugboost.training.splits import Split, shuffled_ranks, split_by

TREES = (
    "plugboost:tree(max_leaves=48, min_samples_leaf=5, max_features=0.4)",
    "plugboost:tree(max_leaves=48, min_samples_leaf=5, random_thresholds=True)",
    "plugboost:tree(max_leaves=4)",
)
LINEAR = ("plugboost:linear(reach=1)",)
CURVED = ("plugboost:spline", "plugboost:kernel", "plugboost:kernel(shape='laplace')")
_DEFAULTS = {"base_estimator": CURVED + LINEAR + TREES, "selection": "plugboost:held_out"}

OPT = dict(tol=4e-5)
FEW_ROWS = 500
N_FOLDS = 5
ENOUGH_HELD_ROWS = 20_000


class BoostingCV(Booster):
    """Boosts a mix on folds, chooses learners and rounds on out-of-fold loss, and averages.

    Parameters that are not listed are those of `Boosting`. An ``eval_set`` is only monitored.

    Args:
        base_estimator: By default a mix of trees, ``linear``, ``spline`` and ``kernel``, less
            those that cannot take this table.
        n_estimators: The most rounds.
        early_stopping_rounds: Stop after this many rounds without a new best out of fold. With
            None, all rounds are run. Either way the model is that of the best round.
        cv: A number of folds, a scikit-learn splitter, or a list of ``(train, test)`` positions.
            By default five folds, of which fewer are used as the data grows, down to one.
        time_limit: Seconds after which to stop, with the best model so far. Reading the table,
            preparing one fold and the round under way are never cut short.

    Attributes:
        n_folds_: How many folds the model averages.
    """

    def __init__(
        self,
        loss: Any = None,
        base_estimator: Any = None,
        *,
        cv: Any = None,
        time_limit: float | None = None,
        n_estimators: int = 2000,
        init_estimator: Any = None,
        line_searcher: Any = None,
        learning_rate: float = 0.1,
        row_sampling: float = 1.0,
        col_sampling: float = 1.0,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = 30,
        random_state: Any = None,
        offset: Any = None,
        extra: Any = None,
        group: Any = None,
        monotone: Any = None,
        selection: Any = "held_out",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.base_estimator = base_estimator
        self.cv = cv
        self.time_limit = time_limit
        self.n_estimators = n_estimators
        self.init_estimator = init_estimator
        self.line_searcher = line_searcher
        self.learning_rate = learning_rate
        self.row_sampling = row_sampling
        self.col_sampling = col_sampling
        self.eval_metric = eval_metric
        self.early_stopping_rounds = early_stopping_rounds
        self.random_state = random_state
        self.offset = offset
        self.extra = extra
        self.group = group
        self.monotone = monotone
        self.selection = selection
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_numbers(self) -> None:
        super()._check_numbers()
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, 0, above=True)
        if isinstance(self.cv, numbers.Real):
            check_number("cv", self.cv, 2, integer=True)

    def _learners(self, rows: Rows, monotone: np.ndarray, team: Team) -> Any:
        if self.base_estimator is not None:
            return self.base_estimator
        if monotone.all():
            return TREES
        too_wide = sparse.issparse(rows.X) and np.prod(rows.X.shape) > MAX_DENSE_CELLS // 10
        return LINEAR + TREES if too_wide or team.size > 1 else self.component("base_estimator")

    def _train(self, job: Job, callbacks: Callbacks) -> None:
        folds = self._folds(job)
        patience = self.early_stopping_rounds or self.n_estimators + 1
        deadline = self.time_limit and job.watch.began + self.time_limit
        watch = replace(job.watch, patience=patience, deadline=deadline)
        team = copy.copy(job.team)
        if team.size > 1:  # All workers must make their sums in the same order, fold after fold.
            team.n_threads = 1
        run = _SettlingRun(folds, watch, team)
        run.followed = f"validation_{watch.scorers[0].name if watch.scorers else 'loss'}"
        with self._keeping(lambda: self._fitted(job, run) | {"n_folds_": len(folds)}):
            self._boost(job, run, job.selector, self.n_estimators, callbacks)

    def _folds(self, job: Job) -> list[Fold]:
        rows, team, splits = job.rows, job.team, self._splits(job)
        alone = team.size == 1
        # Threads gain more from a fold each than from sharing small sums.
        own_team = Team(1) if alone and len(splits) >= min(team.n_threads, 3) else team

        def prepare(position: int) -> Fold | None:
            spent = time.perf_counter() - job.watch.began
            if position and alone and self.time_limit and spent > self.time_limit / 4:
                return None
            seed = (job.plan.seed + 7919 * position) % 2**31
            plan = replace(job.plan, rows_change=True, seed=seed)
            train, held = (_spelt_out(rows[p]) if alone else rows[p] for p in splits[position])
            return Fold(plan, train, held, own_team)

        places = range(len(splits))
        folds = team.map(prepare, places) if alone else map(prepare, places)
        return [fold for fold in folds if fold is not None]

    def _splits(self, job: Job) -> list[Split]:
        targets, team = job.rows.targets, job.team
        if self.cv is None or isinstance(self.cv, numbers.Real):
            n_folds, n_used = (self.cv, self.cv) if self.cv else _count(team.sum(len(targets)))
            fold = _deal(targets, job.classes is not None, n_folds, job.plan.seed)
            n_used = min(n_used, max(team.gather(fold.max(initial=0))) + 1)
            splits = [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(n_used)]
        else:
            splits = split_by(self.cv, targets, job.n_given)
        splits = [split for split in splits if all(team.sum(len(part)) for part in split)]
        if not splits:
            raise ValueError(
                f"With n_samples={len(targets)}, cv={self.cv!r} leaves no rows to hold out or to "
                "train on. It needs two rows, groups, or rows of one class."
            )
        return splits


class _SettlingRun(Run):
    """Also stops when the loss only creeps, as it can for ever once harmful steps are dropped."""

    def boost(self, selector: Selector, n_rounds: int) -> None:
        report = self.watch.report
        self.watch = replace(self.watch, report=lambda run: report(run) or self._has_settled())
        super().boost(selector, n_rounds)

    def _has_settled(self) -> bool:
        done, window = len(self.history) - 1, self.watch.patience
        if window is None or done <= window:
            return False
        early, before, now = (
            self.history[i]["validation_loss"] for i in (done // 8, done - window, done)
        )
        # A loss may hold any constant, so its size alone is no measure of what is left to gain.
        return before - now < OPT["tol"] * window * min(abs(now), 10 * (early - now))


def _count(n_rows: int) -> tuple[int, int]:
    """Into how many folds to cut the rows, and how many of those to hold out in turn."""
    n_folds = int(np.clip(n_rows // ENOUGH_HELD_ROWS, N_FOLDS, 20))
    return n_folds, int(np.clip(round(ENOUGH_HELD_ROWS * n_folds / n_rows), 1, n_folds))


def _deal(targets: Targets, stratify: bool, n_folds: int, seed: int) -> np.ndarray:
    """The fold that holds each row out, with classes spread evenly and groups kept whole.

    The only row of a class is in none, so that every fold learns of every class.
    """
    ranks, peers = shuffled_ranks(targets, stratify, seed)
    if stratify and targets.group is None:
        dealt = np.lexsort((ranks, targets.y, peers == 1))
        ranks[dealt] = np.arange(len(ranks))
    return np.where(peers > 1, ranks % n_folds, -1)


def _spelt_out(rows: Rows) -> Rows:
    """A small table of counts as the rows that it stands for, in an order of their own.

    Leaf sizes, knots and landmarks go by rows, which on so few would misread weights that count.
    """
    targets = rows.targets
    counts = np.ones(len(rows)) if targets.weight is None else targets.weight
    if targets.group is not None or counts.sum() > FEW_ROWS or (counts % 1).any():
        return rows
    leading = rows.X[:, :32]
    keys = np.column_stack([targets.y, leading.toarray() if sparse.issparse(leading) else leading])
    order = np.lexsort(keys.T)
    rows = rows[np.repeat(order, counts[order].astype(np.intp))]
    return Rows(rows.X, replace(rows.targets, weight=None))


class BoostingRegressorCV(Regression, BoostingCV):
    """A regressor that needs no tuning: see `BoostingCV`."""

    _defaults = _DEFAULTS | {"loss": "plugboost:l2"}


class BoostingClassifierCV(Classification, BoostingCV):
    """A classifier that needs no tuning: see `BoostingCV`."""

    _defaults = _DEFAULTS | {"loss": "plugboost:log_loss"}
