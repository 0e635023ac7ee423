"""Fitting, as all estimators share it: run the loop on a `Job`, and keep the model."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from plugboost.base.team import Team, refuse_on_cluster
from plugboost.estimators import cluster, defaults
from plugboost.estimators.balance import balance, has_level
from plugboost.estimators.baseline import find_baseline
from plugboost.estimators.callbacks import CallbackSupport, Report
from plugboost.estimators.converters import converter
from plugboost.estimators.histories import join_histories, why_no_round
from plugboost.estimators.job import Job, JobReader
from plugboost.estimators.model import Model, executor_for
from plugboost.explaining.background import summarise
from plugboost.loop import Schedule
from plugboost.objective.objective import Objective
from plugboost.progress import Progress
from plugboost.selectors import Replay, Selector
from plugboost.table.rows import split_eval_set
from plugboost.training.run import Round, Run

Fitted = dict[str, Any]  # An estimator's fitted attributes, by name.


class BaseBoosting(CallbackSupport, JobReader):
    """A model that can be fitted. Subclasses say which folds to boost, in `_train`."""

    verbose: bool
    _balance: np.ndarray | None = None  # What was added to the start at the end of the fit.

    def fit(
        self, X: Any, y: ArrayLike, eval_set: Any = None, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model. An error leaves it as it was; after Ctrl-C it has the rounds so far.

        Args:
            X: An array, a sparse matrix, or a pandas, polars or Arrow frame.
            y: The target.
            eval_set: ``(X, y)`` or ``(X, y, sample_weight)``, bare or in a list. These rows are
                monitored, and the last set stops the fit early; they never choose a learner.
            sample_weight: A weight for each row. A row of weight 0 is as good as absent.
        """
        n_rounds, n_kept = (self.n_rounds_, len(self.learners_)) if self._resumes() else (0, 0)
        if (executor := executor_for(X)) is not None:
            executor.fit(self, X, y, split_eval_set(eval_set) or None, sample_weight)
        else:
            with Team(self.n_jobs) as team:
                self.fit_with(team, X, y, eval_set, sample_weight)
        is_exact = self.history_["train_loss"][-1] == 0  # As for a constant target.
        if self.n_estimators > n_rounds and len(self.learners_) == n_kept and not is_exact:
            warnings.warn(why_no_round(self.history_, n_rounds), stacklevel=2)
        return self

    def fit_with(self, team: Team, X: Any, y: ArrayLike, eval_set: Any, sample_weight: Any) -> Self:
        """`fit` on this process's rows, as one of a `team`: an executor runs it on each worker."""
        if not team.is_local:
            self.check_cluster()
        with Progress(type(self).__name__, self.verbose and team.leads) as progress:
            job = replace(self._read(team, X, y, eval_set, sample_weight), progress=progress)
            progress.stage("preparing")
            self._with_callbacks(partial(self._train, job), X, y, sample_weight)
        return self

    def check_cluster(self) -> None:
        """Refuse, by name, a parameter that needs all rows in one process. It needs no data."""
        for what, reason in cluster.obstacles(self):
            refuse_on_cluster(what, reason)

    def _train(self, job: Job, report: Report) -> None:
        raise NotImplementedError

    def _past(self, job: Job) -> dict[str, list[Any]]:
        """The history that a warm start adds to."""
        return self.history_

    def _fitted(self, job: Job, run: Run) -> Fitted:
        """The fitted attributes that a run stands for."""
        names, history, model, rows = run.learners, run.curves(), run.model(), job.rows
        if job.resumes:
            names, history = self.learners_ + names, join_histories(self._past(job), history)
        fitted = {
            "schema_": job.plan.schema,
            "link_": job.plan.loss.link,
            "loss_": job.plan.loss.source,
            "monotone_": job.plan.monotone,
            "groups_": job.plan.groups,
            "centring_": None,
            "metadata_": self.metadata_ if job.resumes else None,
            "_balance": None,
            "_calibration": None,
            "baseline_hazard_": None,
            "learners_": names,
            "n_rounds_": run.first + len(run.rounds),
            "history_": history,
            "ensemble_": model,
            "background_": summarise(model, rows.X, rows.targets.weight, job.plan.schema.levels),
        }
        if job.classes is None:
            return fitted
        multilabel = job.plan.loss.multilabel
        classes = np.arange(job.plan.loss.n_outputs) if multilabel else job.classes
        return fitted | {"classes_": classes, "multilabel_": multilabel}

    def _is_chosen(self, job: Job) -> bool:
        """Whether held-out rows choose the steps."""
        return job.selector.judge == "held_out"

    @property
    def start_shift_(self) -> np.ndarray:
        """What the fit's end added to each output's start, to meet the total under a log link."""
        return 0 * self.ensemble_.start if self._balance is None else self._balance

    def _finished(
        self, job: Job, objective: Objective, fitted: Fitted, run: Run | None = None
    ) -> Fitted:
        """The final attributes, with what only the whole model's training scores can tell.

        The `run` that made the model may still have those scores.
        """
        fitted = self._balanced(job, objective, fitted, run)
        baseline = find_baseline(job.plan.loss, fitted["ensemble_"], job.rows, job.team)
        return fitted | {"baseline_hazard_": baseline, "centring_": self._centring(job, fitted)}

    def _centring(self, job: Job, fitted: Fitted) -> np.ndarray | None:
        if job.plan.groups is None or any(len(group) > 2 for group in job.plan.groups):
            return None
        model = Model()
        model.__dict__.update(fitted)
        try:
            return converter(defaults.TABLES, "measure")(model, job.rows.X, job.rows.targets.weight)
        except ValueError:  # The fit stands, and `tables` says why when it is asked.
            return None

    def _balanced(self, job: Job, objective: Objective, fitted: Fitted, run: Run | None) -> Fitted:
        """Under a log link, the attributes with the start that gives the right level."""
        model, rows = fitted["ensemble_"], job.rows
        chosen = self._is_chosen(job)
        mirrors = all(member.learner.mirrors_library for member in job.plan.members)
        if not has_level(objective) or not model.rounds or (mirrors and not chosen):
            return fitted
        if run is None or (raw := run.raw) is None or run.folds[0].targets is not rows.targets:
            raw = model.scores(rows, objective.link, job.team.n_threads)
        shift = balance(objective, rows.targets, raw, job.team, chosen)
        return fitted | {"ensemble_": replace(model, start=model.start + shift), "_balance": shift}

    def _choose(
        self, job: Job, run: Run, selector: Selector, report: Report, more: Callable[[Run], Fitted]
    ) -> Fitted:
        """Boost, and give the fitted attributes with `more`. After Ctrl-C, take them on."""
        job.progress.stage("boosting")
        try:
            self._boost(job, run, selector, self._rate, self.n_estimators, report)
        except KeyboardInterrupt:
            self.__dict__.update(self._fitted(job, run) | more(run))
            raise
        return self._fitted(job, run) | more(run)

    def _replay(self, job: Job, run: Run, chosen: Sequence[Round], first: Fitted) -> Fitted:
        """Let a `run` on all rows repeat the rounds that held-out rows have chosen.

        Returns the fitted attributes: its model, with the history of the `first` run.
        """
        self._repeat(job, run, chosen, "refitting")
        final, history = self._fitted(job, run), dict(first["history_"])
        for key, curve in final["history_"].items():
            if key.startswith("eval"):  # An eval_set's curves describe the model that is kept.
                history[key] = curve + [np.nan] * (len(history["round"]) - len(curve))
        return first | final | {"history_": history}

    def _repeat(
        self, job: Job, run: Run, chosen: Sequence[Round], stage: str, report: Report | None = None
    ) -> None:
        by_round = dict(enumerate(chosen, run.first))
        replay = Replay({round: each.learner for round, each in by_round.items()})
        job.progress.stage(stage)
        n_rounds = run.first + len(chosen)
        self._boost(job, run, replay, lambda i: by_round[i].learning_rate, n_rounds, report)

    def _boost(
        self,
        job: Job,
        run: Run,
        selector: Selector,
        schedule: Schedule,
        n_rounds: int,
        report: Report | None = None,
    ) -> None:
        """Run the loop, with the progress bar. A run that does not `report` is a replay."""

        def after_round() -> bool:
            if job.progress.shown:
                job.progress.advance(run.followed, run.latest(run.followed), run.n_left(n_rounds))
            return report is not None and report(lambda: self._fitted(job, run))

        run.boost(selector, schedule, n_rounds, after_round)

    @contextmanager
    def _keeping(self, fitted: Callable[[], Fitted]) -> Iterator[None]:
        """Take on ``fitted()`` when the block ends, or is interrupted, but not if it fails."""
        try:
            yield
        except KeyboardInterrupt:
            self.__dict__.update(fitted())
            raise
        self.__dict__.update(fitted())
