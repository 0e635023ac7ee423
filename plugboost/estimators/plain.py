"""The plain estimators: one ensemble, and the rounds that you ask for."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from plugboost.base.checks import check_names, check_number
from plugboost.estimators import defaults
from plugboost.estimators.base import Fitted
from plugboost.estimators.callbacks import Report
from plugboost.estimators.job import Job
from plugboost.estimators.tasks import Classification, Regression, extends
from plugboost.estimators.warm_start import WarmStart
from plugboost.interactions.groups import Interactions
from plugboost.loop import Schedule
from plugboost.training.prepare import prepare_fold
from plugboost.training.resuming import State
from plugboost.training.run import Round, Run, Watch


class Boosting(WarmStart):
    """Gradient boosting with any loss and any weak learners.

    A *component* is a registered name, a name with literal keywords, or an object.

    Args:
        loss: A component, a function of ``(y, raw)`` that returns per-row values, a LightGBM
            objective, or a StarBoost loss. By default ``"l2"``, ``"log_loss"`` or ``"lambdarank"``.
        base_estimator: A component or a scikit-learn regressor; a list of them is a mix.
            By default ``"tree"``, or ``"cyclic"`` if `interactions` is a number.
        base_estimator_is_tree: Search a value for each leaf of a regressor that is not recognised
            as a tree, but whose ``apply`` names leaves.
        n_estimators: The number of rounds. A dropped step counts as a round.
        init_estimator: An estimator that predicts the start, in place of the best constant.
        line_searcher: A component. By default, what suits the loss and the learner.
        learning_rate: The share of each step that is taken; or a schedule, which is a function
            from the round's number, counted from 0, to that share.
        row_sampling: The share of rows that each round learns from.
        col_sampling: The share of columns that each round may use.
        eval_metric: A component, a loss or a function of ``(y_true, y_pred)``, or a list of them.
            Early stopping follows the first. By default, the loss.
        early_stopping_rounds: Stop after this many rounds without a new best, and keep the best.
        random_state: The seed of sampling, of the held-out rows and of random learners.
        offset: The column of X that is added to the raw score, or a list with one an output.
        extra: Columns of X for the loss and metrics, which take them as arguments of the same
            names; or a dict from argument to column.
        group: The column of X with query or cluster ids.
        monotone: A dict from column to 1 (predictions never fall as it rises) or -1.
        interactions: Which columns may meet. None: any. 0: none, for an additive model. A number:
            that many pairs, which the fit chooses. A list of lists of columns: those of one list.
        selection: The component that picks a learner from a mix each round.
        sampler: The component that draws each round's `row_sampling` share of the rows. By
            default ``"uniform"``.
        validation: The share of rows, or a splitter whose last split, is held out when that is
            needed: to choose within a mix, or to stop early without an ``eval_set``.
        refit: After holding rows out, replay the chosen rounds on all rows.
        warm_start: Let `fit` add rounds to the fitted model, up to `n_estimators` in all.
        n_jobs: The number of threads. By default, the cores that this process may use.
        verbose: Show a progress bar with the current metric.
    """

    def __init__(
        self,
        loss: Any = None,
        base_estimator: Any = None,
        base_estimator_is_tree: bool = False,
        n_estimators: int = 100,
        init_estimator: Any = None,
        line_searcher: Any = None,
        learning_rate: float | Schedule = 0.1,
        row_sampling: float = 1.0,
        col_sampling: float = 1.0,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        random_state: Any = None,
        *,
        offset: Any = None,
        extra: Any = None,
        group: Any = None,
        monotone: Any = None,
        interactions: Interactions = None,
        selection: Any = "held_out",
        sampler: Any = None,
        validation: Any = 0.2,
        refit: bool = True,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.base_estimator = base_estimator
        self.base_estimator_is_tree = base_estimator_is_tree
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
        self.interactions = interactions
        self.selection = selection
        self.sampler = sampler
        self.validation = validation
        self.refit = refit
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_numbers(self) -> None:
        super()._check_numbers()
        for name in "base_estimator_is_tree", "refit", "warm_start":
            check_names([getattr(self, name)], [True, False], f"value of {name}")
        if isinstance(self.validation, numbers.Real):
            check_number("validation", self.validation, 0, 0.99)

    def _train(self, job: Job, report: Report) -> None:
        if job.resumes and not self._goes_on(job):
            return
        selector, memory = self._start_selector(job)
        stops_itself = job.watch.patience is not None and not job.watch.eval_sets
        holds_out = selector.judge == "held_out" or stops_itself
        job = self._without_copies(job, self.validation) if holds_out else job
        run = self._run_holding_out(job) if holds_out else self._run_on_all(job, job.watch)

        def remembered(run: Run) -> Fitted:
            return memory | {"_chooser": None, "_last_states": {holds_out: State.of(run.folds[0])}}

        job.progress.later = float(holds_out and self.refit)
        fitted = self._choose(job, run, selector, report, remembered)
        with self._keeping(lambda: fitted):
            if holds_out and self.refit:
                chosen = run.rounds
                del run  # Its fold's memory is free for the refit.
                fitted = self._refit(job, chosen, fitted)
            else:
                fitted = self._finished(job, run.folds[0].objective, fitted, run)

    def _run_on_all(self, job: Job, watch: Watch) -> Run:
        resumed = self._resumed(job, holds_out=False) if job.resumes else None
        fold = prepare_fold(job.plan, job.rows, None, job.team, resumed)
        return Run([fold], watch, job.team, self.n_rounds_ if job.resumes else 0)

    def _run_holding_out(self, job: Job) -> Run:
        rows, team = job.rows, job.team
        train, held = job.splitting.hold_out(self.validation)
        if not team.sum(len(train)) or not team.sum(len(held)):
            raise ValueError(
                f"With n_samples={len(rows)}, validation={self.validation!r} leaves no rows to "
                "hold out or to train on. A mix and early stopping need both; or use "
                "selection='cycle'."
            )
        plan = replace(job.plan, rows_change=True)
        prepare = partial(prepare_fold, plan, rows[train], rows[held], team)
        if not job.resumes:
            return Run([prepare()], job.watch, team)
        return Run([prepare(self._resumed_chooser(job, prepare))], job.watch, team, self.n_rounds_)

    def _refit(self, job: Job, chosen: Sequence[Round], first: Fitted) -> Fitted:
        """Replay the chosen rounds on all rows, to the end. An eval_set then picks its best."""
        watch, job.progress.later = Watch(), 0.0
        if job.watch.eval_sets:
            watch = replace(job.watch, patience=job.watch.patience and len(chosen) + 1)
        run = self._run_on_all(job, watch)
        final, chooser = self._replay(job, run, chosen, first), first["ensemble_"]
        final = self._finished(job, run.folds[0].objective, final, run)
        final["_chooser"] = replace(chooser, rounds=chooser.rounds[: len(final["learners_"])])
        final["_last_states"] = first["_last_states"] | {False: State.of(run.folds[0])}
        return final


class BoostingRegressor(Regression, Boosting):
    """Boosting for numbers, counts, quantiles, distributions and survival: see `Boosting`."""

    _defaults = defaults.PLAIN | defaults.REGRESSION


class BoostingClassifier(Classification, Boosting):
    """Boosting for two classes or many, with any labels: see `Boosting`.

    Args:
        class_weight: What multiplies the weight of each class's rows, in an ``eval_set`` too: a
            dict by label, or a list in the order of ``classes_``. ``"balanced"`` is inverse to the
            classes' numbers of rows, with a mean of 1 over the rows. ``"minority"`` is the same for
            two classes, but leaves the larger at 1, as LightGBM's ``is_unbalance`` does.
    """

    _defaults = defaults.PLAIN | defaults.CLASSIFICATION

    @extends(Boosting.__init__)
    def __init__(self, *args: Any, class_weight: Any = None, **params: Any) -> None:
        super().__init__(*args, **params)
        self.class_weight = class_weight


class BoostingRanker(Boosting):
    """Boosting for the order of rows within each `group`: see `Boosting`. Higher ranks first."""

    _defaults = defaults.PLAIN | defaults.RANKING

    def _train(self, job: Job, report: Report) -> None:
        if job.rows.targets.group is None:
            raise ValueError("BoostingRanker needs group=, the column of X with the query ids.")
        super()._train(job, report)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The mean NDCG@10 of the groups."""
        return self.evaluate(X, y, defaults.RANKING_SCORE, sample_weight)
