"""The estimators that need no tuning: a mix, boosted on several folds in step and averaged."""

import copy
import numbers
import time
from dataclasses import replace
from typing import Any

import numpy as np

from plugboost.base.checks import check_number
from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.estimators import defaults
from plugboost.estimators.base import BaseBoosting, Fitted, Job
from plugboost.estimators.callbacks import Report
from plugboost.estimators.tasks import Classification, Regression
from plugboost.fold import Fold
from plugboost.loop import Schedule
from plugboost.table.rows import Rows
from plugboost.training.prepare import prepare_fold
from plugboost.training.run import Run

THREADED_SCORES = 3_000  # Smaller folds would only queue for the GIL.
PREPARING_SHARE = 0.25  # Of a time limit. After it, no further fold is begun.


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
        learning_rate: float | Schedule = 0.1,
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
        sampler: Any = None,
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
        self.sampler = sampler
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_numbers(self) -> None:
        super()._check_numbers()
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, 0, above=True)
        if isinstance(self.cv, numbers.Real):
            check_number("cv", self.cv, 2, integer=True)

    def _learners(self, rows: Rows, monotone: np.ndarray, team: Team) -> object:
        if self.base_estimator is not None:
            return self.base_estimator
        return defaults.mix_for(rows, bool(monotone.all()), self.time_limit, team)

    def _train(self, job: Job, report: Report) -> None:
        folds = self._folds(job)
        patience = self.early_stopping_rounds or self.n_estimators + 1
        deadline = self.time_limit and job.watch.began + self.time_limit
        watch = replace(job.watch, patience=patience, deadline=deadline, out_of_fold=True)
        team = copy.copy(job.team)
        # Workers must make their sums in one order.
        if not team.is_local or folds[0].raw.size < THREADED_SCORES:
            team.n_threads = 1
        run = Run(folds, watch, team)

        def outcome(balance: bool) -> Fitted:
            return self._fitted(job, run, balance) | {"n_folds_": len(folds)}

        try:
            self._boost(job, run, job.started_selector(), self._rate, self.n_estimators, report)
            self.__dict__.update(outcome(balance=True))
        except KeyboardInterrupt:
            # Balancing sums over all rows, which a cluster that has stopped can no longer do.
            self.__dict__.update(outcome(balance=team.is_local))
            raise

    def _folds(self, job: Job) -> list[Fold]:
        rows, team, alone = job.rows, job.team, job.team.is_local
        splits = job.splitting.folds(self.cv, team)
        # Threads gain more from a fold each than from sharing small sums.
        own_team = Team(1) if alone and len(splits) >= min(team.n_threads, 3) else team

        def prepare(position: int) -> Fold | None:
            spent = time.perf_counter() - job.watch.began
            if position and alone and spent > PREPARING_SHARE * (self.time_limit or np.inf):
                return None
            plan = replace(
                job.plan, rows_change=True, seed=spawn_seed(job.plan.seed, "fold", position)
            )
            train, held = (rows[p].expand_counts() if alone else rows[p] for p in splits[position])
            return prepare_fold(plan, train, held, own_team)

        places = range(len(splits))
        folds = team.map(prepare, places) if alone else map(prepare, places)
        return [fold for fold in folds if fold is not None]


class BoostingRegressorCV(Regression, BoostingCV):
    """A regressor that needs no tuning: see `BoostingCV`."""

    _defaults = defaults.CROSS_VALIDATED | defaults.REGRESSION


class BoostingClassifierCV(Classification, BoostingCV):
    """A classifier that needs no tuning: see `BoostingCV`."""

    _defaults = defaults.CROSS_VALIDATED | defaults.CLASSIFICATION
