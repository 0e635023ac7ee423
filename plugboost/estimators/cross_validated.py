"""The estimators that need no tuning: a mix, boosted on several folds in step and averaged."""

import copy
import numbers
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from plugboost.base.checks import check_number
from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.estimators import defaults
from plugboost.estimators.base import BaseBoosting, Job
from plugboost.estimators.callbacks import Report
from plugboost.estimators.params import AdaptiveMix
from plugboost.estimators.tasks import Classification, Regression, extends
from plugboost.fold import Fold
from plugboost.loop import Schedule
from plugboost.objective.outliers import MISTYPED_JUMP, find_mistyped
from plugboost.table.rows import Rows
from plugboost.table.splits import Split
from plugboost.training.prepare import prepare_fold
from plugboost.training.run import Run

THREADED_SCORES = 3_000  # Smaller folds would only queue for the GIL.
PREPARING_SHARE = 0.25  # Of a time limit. After it, no further fold is begun.


class BoostingCV(BaseBoosting):
    """Boosts a mix on folds, chooses learners and rounds on out-of-fold loss, and averages.

    Parameters that are not listed are those of `Boosting`. An ``eval_set`` is only monitored.
    If some rows have only been held out, as after ordered splits or a single one, the chosen rounds
    are fitted again on all rows that the splits name, and that is the model.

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
        n_folds_: How many folds the model averages; 1 if it was refitted on all rows.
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
        mix = self.component("base_estimator")
        if not isinstance(mix, AdaptiveMix):
            return mix
        return mix.members(defaults.mix_for(rows, bool(monotone.all()), self.time_limit, team))

    def _train(self, job: Job, report: Report) -> None:
        job = self._without_mistyped(self._without_copies(job, self.cv))
        run, named, refits = self._run_on_folds(job)
        job = job if named.all() else replace(job, rows=job.rows[np.flatnonzero(named)])
        count = {"n_folds_": len(run.folds)}
        fitted = self._choose(job, run, job.started_selector(), report, lambda _: count)
        with self._keeping(lambda: fitted):
            if refits:
                chosen = run.rounds
                del run  # Its folds' memory is free for the refit.
                fitted = self._replay(job, self._run_on_all(job), chosen, fitted) | {"n_folds_": 1}
            else:
                fitted = self._finished(job, run, fitted)

    def _without_mistyped(self, job: Job) -> Job:
        """Leave out a lone target that is out of all proportion, and say so.

        No fold could test what another made of it, and their mean would spread it over all rows.
        """
        targets = job.rows.targets
        mistyped = find_mistyped(job.plan.loss, targets, job.team)
        if not job.team.sum(mistyped.any()):
            return job
        for row in np.flatnonzero(mistyped):
            warnings.warn(
                f"The target {targets.y[row]} of row {targets.index[row]} (counting from 0) is "
                f"over {MISTYPED_JUMP:.0f} times as far out as any other. It looks mistyped, and "
                "is left out. BoostingRegressor fits every row as it is given.",
                stacklevel=2,
            )
        return self._with_rows(job, job.rows[np.flatnonzero(~mistyped)])

    def _run_on_folds(self, job: Job) -> tuple[Run, np.ndarray, bool]:
        """The run, which rows its splits name, and whether some of those are only held out."""
        splits = job.splitting.folds(self.cv)
        prepared, (named, trained) = self._folds(job, splits), np.zeros((2, len(job.rows)), bool)
        for position, (train, held) in enumerate(splits):
            named[train] = named[held] = True
            trained[train] |= position in prepared
        folds, refits = [*prepared.values()], bool(job.team.sum((named != trained).any()))
        # A refit shares the time, by the rows that each part learns from.
        n_trained = job.team.sum(sum(len(fold.targets) for fold in folds))
        share = n_trained / (n_trained + job.team.sum(named.sum())) if refits else 1.0
        deadline = self.time_limit and job.watch.began + share * self.time_limit
        patience = self.early_stopping_rounds or self.n_estimators + 1
        watch = replace(job.watch, patience=patience, deadline=deadline, out_of_fold=True)
        team = copy.copy(job.team)
        # Workers must make their sums in one order.
        if not team.is_local or folds[0].raw.size < THREADED_SCORES:
            team.n_threads = 1
        return Run(folds, watch, team), named, refits

    def _run_on_all(self, job: Job) -> Run:
        rows = job.rows.expand_counts() if job.team.is_local else job.rows
        fold = prepare_fold(replace(job.plan, rows_change=True), rows, None, job.team)
        return Run([fold], replace(job.watch, patience=None), job.team)

    def _is_chosen(self, job: Job) -> bool:
        return True

    def _folds(self, job: Job, splits: list[Split]) -> dict[int, Fold]:
        """By the position of their split. When time is short, the later ones are left out."""
        rows, team, alone = job.rows, job.team, job.team.is_local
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
        return {place: fold for place, fold in enumerate(folds) if fold is not None}


class BoostingRegressorCV(Regression, BoostingCV):
    """A regressor that needs no tuning: see `BoostingCV`."""

    _defaults = defaults.CROSS_VALIDATED | defaults.REGRESSION


class BoostingClassifierCV(Classification, BoostingCV):
    """A classifier that needs no tuning: see `BoostingCV`, and `BoostingClassifier`."""

    _defaults = defaults.CROSS_VALIDATED | defaults.CLASSIFICATION

    @extends(BoostingCV.__init__)
    def __init__(self, *args: Any, class_weight: Any = None, **params: Any) -> None:
        super().__init__(*args, **params)
        self.class_weight = class_weight
