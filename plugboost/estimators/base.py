"""Fitting, as all estimators share it: read the input, make a plan, run the loop, keep a model."""

import numbers
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from plugboost import boundary, registry
from plugboost.base.checks import check_number
from plugboost.base.seeds import read_seed
from plugboost.base.team import Team, refuse_on_cluster
from plugboost.estimators import cluster
from plugboost.estimators.callbacks import CallbackSupport, Report
from plugboost.estimators.model import Model, executor_for
from plugboost.line_searchers.contract import LineSearcher
from plugboost.loop import Schedule
from plugboost.metrics.pooled import pooled
from plugboost.metrics.scorer import Scorer, read_metrics
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import ResolvedLoss, check_targets, is_ordered, resolve_loss
from plugboost.objective.rounding import as_rounded, find_rounding
from plugboost.samplers import Sampler
from plugboost.selectors import Cycle, Replay, Selector
from plugboost.table.class_weights import ClassWeights, read_class_weight
from plugboost.table.copies import once_over
from plugboost.table.rows import Input, Rows, split_eval_set
from plugboost.table.schema import Schema
from plugboost.table.sharing import shared_sample
from plugboost.table.splits import Splitting
from plugboost.table.targets import Targets
from plugboost.table.times import find_times
from plugboost.training.background import summarise
from plugboost.training.balance import balance, has_level
from plugboost.training.baseline import find_baseline
from plugboost.training.history import join_histories
from plugboost.training.monotone import read_monotone
from plugboost.training.plan import Plan, check_offset, read_members
from plugboost.training.progress import Progress
from plugboost.training.run import Round, Run, Watch
from plugboost.training.stopping import why_no_round

Fitted = dict[str, Any]  # An estimator's fitted attributes, by name.


@dataclass(frozen=True, eq=False)
class Job:
    """One call of `fit`, read and checked.

    Attributes:
        rows: The rows of positive weight, with each group's together.
        resumes: Whether to continue the fitted model.
    """

    plan: Plan
    rows: Rows
    splitting: Splitting
    classes: np.ndarray | None
    selector: Selector
    watch: Watch
    team: Team
    resumes: bool
    progress: Progress = field(default_factory=Progress)

    def started_selector(self) -> Selector:
        with boundary.Blame("selector", self.selector):
            self.selector.start(len(self.plan.members), self.plan.seed)
        return self.selector


class BaseBoosting(CallbackSupport, Model):
    """A model that can be fitted. Subclasses say which folds to boost, in `_train`."""

    base_estimator: Any
    init_estimator: Any
    line_searcher: Any
    sampler: Any = None  # For pickles from before there were samplers.
    class_weight: Any = None  # Only the classifiers take it.
    eval_metric: Any
    offset: Any
    extra: Any
    group: Any
    monotone: Any
    random_state: Any
    n_estimators: int
    learning_rate: float | Schedule
    row_sampling: float
    col_sampling: float
    early_stopping_rounds: int | None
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

    def _read(self, team: Team, X: Any, y: ArrayLike, eval_set: Any, sample_weight: Any) -> Job:
        """Everything that can be refused before training is refused here."""
        began = time.perf_counter()
        self._check_numbers()
        given = Input.read(X, y, sample_weight)
        if not team.sum(given.n_given):
            raise ValueError(f"X has 0 sample(s) (shape={given.source.shape}); a fit needs rows.")
        resumes, class_weights = self._resumes(), {}
        classes = self.target_classes() if resumes else None
        if self.class_weight is not None:
            ordered = is_ordered(self.component("loss"))
            known = given.classes(team, ordered) if classes is None else classes
            class_weights = read_class_weight(self.class_weight, given.labels, known, team)
            given = given.weighted(class_weights)
        roles = self.offset, self.extra, self.group
        if resumes:
            schema = self.schema_.with_roles(given.source, *roles)
            schema = schema.extended(given.source, team, given.y_columns)
        else:
            if is_classifier(self):
                classes = given.classes(team, is_ordered(self.component("loss")))
            schema = Schema.learn(given.source, *roles, team, given.y_columns)
        schema.warn_of_ids(team)
        ungrouped = given.rows(schema, classes, fitting=True, team=team)
        rows = ungrouped.by_group()

        moved = rows is not ungrouped or len(rows) < given.n_given
        loss, scorers = self._measures(rows.targets, classes, team)
        plan = self._plan(schema, loss, rows, team, rows_change=moved or eval_set is not None)
        eval_sets = [
            _read_eval_set(table, plan, class_weights, rows, team)
            for table in split_eval_set(eval_set)
        ]
        watch = Watch(eval_sets, scorers, self.early_stopping_rounds, began=began)
        selector = registry.build("selector", self.component("selection"), Selector)
        # With one learner there is nothing to choose, and so no need to hold rows out.
        selector = selector if len(plan.members) > 1 else Cycle()
        splitting = Splitting(X, given.n_given, rows, classes, plan.seed, team)
        return Job(plan, rows, splitting, classes, selector, watch, team, resumes)

    def _measures(
        self, targets: Targets, classes: np.ndarray | None, team: Team
    ) -> tuple[ResolvedLoss, list[Scorer]]:
        """The loss and the metrics, which all processes must read from the same targets."""
        shared = shared_sample(targets, team, classes is not None)
        n_classes = None if classes is None else len(classes)
        loss = resolve_loss(self.component("loss"), shared, n_classes)
        loss = as_rounded(loss, find_rounding(loss, shared))
        if shared is not targets:
            check_targets(loss, targets)
        scorers = read_metrics(self.eval_metric, loss, shared, classes)
        return loss, [pooled(scorer, loss, shared, team) for scorer in scorers]

    def _plan(
        self, schema: Schema, loss: ResolvedLoss, rows: Rows, team: Team, rows_change: bool
    ) -> Plan:
        check_offset(schema, loss)
        monotone = read_monotone(self.monotone, schema, loss)
        learners = self._learners(rows, monotone, team)
        is_tree = getattr(self, "base_estimator_is_tree", False)
        if self.line_searcher is not None:
            registry.build("line searcher", self.line_searcher, LineSearcher)
        init = self.init_estimator
        members = read_members(learners, is_tree, schema, monotone, rows, loss.n_outputs)
        return Plan(
            schema,
            loss,
            members,
            loss.traits.default_init_estimator if init is None else init,
            self.line_searcher,
            registry.build("sampler", self.component("sampler"), Sampler),
            monotone,
            self.row_sampling,
            self.col_sampling,
            seed=team.gather(self._seed())[0],
            rows_change=rows_change,
            times=find_times(schema, rows, team) if len(members) > 1 else None,
        )

    def _learners(self, rows: Rows, monotone: np.ndarray, team: Team) -> object:
        """What `base_estimator` stands for on this table."""
        return self.component("base_estimator")

    def _resumes(self) -> bool:
        return False

    def _past(self, job: Job) -> dict[str, list[Any]]:
        """The history that a warm start adds to."""
        return self.history_

    def _seed(self) -> int:
        return read_seed(self.random_state)

    def _rate(self, round: int) -> float:
        """The schedule. It reads the parameter each round, since a callback may change it."""
        if not callable(self.learning_rate):
            check_number("learning_rate", self.learning_rate, 0, above=True)
            return float(self.learning_rate)
        with boundary.Blame("schedule", "in learning_rate", round):
            rate: Any = self.learning_rate(round)
            rate = rate[()] if isinstance(rate, np.ndarray) else rate  # np.where gives an array.
            check_number(f"learning_rate({round})", rate, 0)
        return float(rate)

    def _check_numbers(self) -> None:
        check_number("n_estimators", self.n_estimators, 0, integer=True)
        if not callable(self.learning_rate):
            self._rate(0)
        check_number("row_sampling", self.row_sampling, 0, 1, above=True)
        check_number("col_sampling", self.col_sampling, 0, 1, above=True)
        if self.early_stopping_rounds is not None:
            check_number("early_stopping_rounds", self.early_stopping_rounds, 1, integer=True)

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
            "metadata_": self.metadata_ if job.resumes else None,
            "_balance": None,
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

    def _with_rows(self, job: Job, rows: Rows) -> Job:
        """The job for some of its rows."""
        plan = self._plan(job.plan.schema, job.plan.loss, rows, job.team, rows_change=True)
        splitting = replace(job.splitting, rows=rows)
        return replace(job, plan=replace(plan, seed=job.plan.seed), rows=rows, splitting=splitting)

    def _without_copies(self, job: Job, splitter: object) -> Job:
        """Where the splits are ours to draw, a table that repeats itself is taken once."""
        if not isinstance(splitter, numbers.Real | None) or not job.team.is_local:
            return job
        rows = job.rows if job.splitting.copies is None else once_over(job.rows)
        return job if rows is job.rows else self._with_rows(job, rows)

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
        return fitted | {"baseline_hazard_": baseline}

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

    def _repeat(self, job: Job, run: Run, chosen: Sequence[Round], stage: str) -> None:
        by_round = dict(enumerate(chosen, run.first))
        replay = Replay({round: each.learner for round, each in by_round.items()})
        job.progress.stage(stage)
        self._boost(job, run, replay, lambda i: by_round[i].learning_rate, run.first + len(chosen))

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


def _read_eval_set(
    table: tuple[Any, ...], plan: Plan, class_weights: ClassWeights, rows: Rows, team: Team
) -> Rows:
    """One ``(X, y)`` or ``(X, y, sample_weight)``, to match the training `rows`."""
    try:
        given = Input.read(*table).weighted(class_weights)
        if not team.sum(given.n_given):
            raise ValueError("it has no rows.")
        own = given.rows(plan.schema, rows.targets.classes, team=team).by_group()
        if own.targets.y.shape[1:] != rows.targets.y.shape[1:]:
            raise ValueError("y has other columns than the training target.")
        check_targets(plan.loss, own.targets)
    except ValueError as error:
        raise ValueError(f"In eval_set: {error}") from error
    return own
