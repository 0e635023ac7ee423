"""The estimators that need no tuning: a mix, boosted on several folds in step and averaged."""

import copy
import numbers
import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.base.checks import check_number
from plugboost.base.team import Team
from plugboost.estimators.base import BaseBoosting, Job
from plugboost.estimators.tasks import Classification, Regression
from plugboost.fold import Fold
from plugboost.selectors import Selector
from plugboost.table.folds import cross_splits, expand_counts
from plugboost.table.rows import Rows
from plugboost.table.view import MAX_DENSE_CELLS
from plugboost.training.progress import Callbacks
from plugboost.training.run import Run

THREADED_SCORES = 3_000
CREEP = 4e-5  # A share of the loss, per round.
SMOOTH_CELLS_A_SECOND = 2_000_000  # About how fast the smooth learners are prepared.


def default_mix(n_rows: int, kinds: Any = ("tree", "linear", "spline", "kernel")) -> list[str]:
    """The learners for a table of this many rows, of these `kinds` only."""

    def tree(leaves: float, keywords: str) -> str:
        return f"tree(max_leaves={min(round(leaves), 255)}, min_samples_leaf=2, {keywords})"

    growth = max(n_rows / 10_000, 1) ** 0.5  # More rows bear out finer interactions.
    extra_random = tree(100 * growth, "l2=2, random_thresholds=True")
    if n_rows < 2000:  # A deep greedy tree or a rough kernel would spend the residuals on noise.
        kernels = ["kernel"]
        trees = [
            tree(24, "l2=2, random_thresholds=True"),
            extra_random,
            tree(6, "l2=3, max_features=0.3"),
        ]
    else:
        kernels = ["kernel", "kernel(shape='laplace', n_landmarks=256)"]
        greedy = tree(48 * growth, f"l2=5, max_features={min(0.3 * growth**0.5, 0.6):.2g}")
        trees = [extra_random, greedy, tree(4, "l2=1")]
    mix = ["spline", *kernels, "linear(reach=0, fence=1, damping=0.03)", *trees]
    return [f"plugboost:{spec}" for spec in mix if spec.partition("(")[0] in kinds]


_DEFAULTS = {"base_estimator": tuple(default_mix(10_000)), "selection": "plugboost:held_out"}


class BoostingCV(BaseBoosting):
    """Boosts a mix on folds, chooses learners and rounds on out-of-fold loss, and averages.

    Parameters that are not listed are those of `Boosting`. An ``eval_set`` is only monitored.

    Args:
        base_estimator: By default a mix of trees, ``linear``, ``spline`` and ``kernel``, less
            those that cannot take this table, or be prepared within `time_limit`.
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
        n_rows, width = team.sum(len(rows)), rows.X.shape[1]
        hurried = (
            self.time_limit and n_rows * (width + 20) > SMOOTH_CELLS_A_SECOND * self.time_limit
        )
        if monotone.all() or hurried:
            return default_mix(n_rows, ["tree"])
        if not team.is_local or (
            sparse.issparse(rows.X) and n_rows * width > MAX_DENSE_CELLS // 10
        ):
            return default_mix(n_rows, ["tree", "linear"])
        return default_mix(n_rows)

    def _train(self, job: Job, callbacks: Callbacks) -> None:
        folds = self._folds(job)
        patience = self.early_stopping_rounds or self.n_estimators + 1
        deadline = self.time_limit and job.watch.began + self.time_limit
        watch = replace(job.watch, patience=patience, deadline=deadline)
        team = copy.copy(job.team)
        # Workers must make their sums in one order; and small folds would only queue for the GIL.
        if not team.is_local or folds[0].raw.size < THREADED_SCORES:
            team.n_threads = 1
        run = _SettlingRun(folds, watch, team)
        run.followed = f"validation_{watch.scorers[0].name if watch.scorers else 'loss'}"
        with self._keeping(lambda: self._fitted(job, run, balance=True) | {"n_folds_": len(folds)}):
            self._boost(job, run, job.selector, self.n_estimators, callbacks)

    def _folds(self, job: Job) -> list[Fold]:
        rows, team, stratify = job.rows, job.team, job.classes is not None
        splits = cross_splits(self.cv, rows.targets, job.n_given, stratify, job.plan.seed, team)
        alone = team.is_local
        # Threads gain more from a fold each than from sharing small sums.
        own_team = Team(1) if alone and len(splits) >= min(team.n_threads, 3) else team

        def prepare(position: int) -> Fold | None:
            spent = time.perf_counter() - job.watch.began
            if position and alone and self.time_limit and spent > self.time_limit / 4:
                return None
            seed = (job.plan.seed + 7919 * position) % 2**31
            plan = replace(job.plan, rows_change=True, seed=seed)
            train, held = (expand_counts(rows[p]) if alone else rows[p] for p in splits[position])
            return Fold(plan, train, held, own_team)

        places = range(len(splits))
        folds = team.map(prepare, places) if alone else map(prepare, places)
        return [fold for fold in folds if fold is not None]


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
        return before - now < CREEP * window * min(abs(now), 10 * (early - now))


class BoostingRegressorCV(Regression, BoostingCV):
    """A regressor that needs no tuning: see `BoostingCV`."""

    _defaults = _DEFAULTS | {"loss": "plugboost:l2"}


class BoostingClassifierCV(Classification, BoostingCV):
    """A classifier that needs no tuning: see `BoostingCV`."""

    _defaults = _DEFAULTS | {"loss": "plugboost:log_loss"}
