"""Fitting, as all estimators share it: read the input, make a plan, run the loop, keep a model."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import check_random_state

from plugboost import registry
from plugboost.base.checks import check_number
from plugboost.base.team import Team
from plugboost.estimators.model import Model, executor_for
from plugboost.line_searchers.contract import LineSearcher
from plugboost.metrics.pooled import pooled
from plugboost.metrics.scorer import Scorer, read_metric
from plugboost.objective.resolve import ResolvedLoss, check_targets, resolve_loss
from plugboost.selectors import Cycle, Selector
from plugboost.table.rows import Input, Rows, read_eval_sets
from plugboost.table.schema import Schema, as_list
from plugboost.table.sharing import shared_sample
from plugboost.table.targets import Targets
from plugboost.training.background import summarise
from plugboost.training.balance import balanced
from plugboost.training.plan import Plan, check_offset, read_members, read_monotone
from plugboost.training.progress import Callbacks, progress_bar
from plugboost.training.run import Run, Watch, join_histories


@dataclass(frozen=True, eq=False)
class Job:
    """One call of `fit`, read and checked.

    Attributes:
        rows: The rows of positive weight, with each group's together.
        n_given: How many rows the user gave, those of weight zero included.
        resumes: Whether to continue the fitted model.
    """

    plan: Plan
    rows: Rows
    n_given: int
    classes: np.ndarray | None
    selector: Selector
    watch: Watch
    team: Team
    resumes: bool


class BaseBoosting(CallbackSupportMixin, Model):
    """A model that can be fitted. Subclasses say which folds to boost, in `_train`."""

    init_estimator: Any
    line_searcher: Any
    eval_metric: Any
    offset: Any
    extra: Any
    group: Any
    monotone: Any
    random_state: Any
    n_estimators: int
    learning_rate: float
    row_sampling: float
    col_sampling: float
    early_stopping_rounds: int | None
    verbose: bool

    def fit(self, X: Any, y: Any, eval_set: Any = None, *, sample_weight: Any = None) -> Self:
        """Fit the model. An error leaves it as it was; after Ctrl-C it has the rounds so far.

        Args:
            X: An array, a sparse matrix, or a pandas, polars or Arrow frame.
            y: The target.
            eval_set: ``(X, y)`` or ``(X, y, sample_weight)``, bare or in a list. These rows are
                monitored, and the last set stops the fit early; they never choose a learner.
            sample_weight: A weight for each row. A row of weight 0 is as good as absent.
        """
        if (executor := executor_for(X)) is not None:
            executor.fit(self, X, y, eval_set, sample_weight)
            return self
        with Team(self.n_jobs) as team:
            return self.fit_with(team, X, y, eval_set, sample_weight)

    @with_callbacks
    def fit_with(self, team: Team, X: Any, y: Any, eval_set: Any, sample_weight: Any) -> Self:
        """`fit` on this process's rows, as one of a `team`: an executor runs it on each worker."""
        job = self._read(team, X, y, eval_set, sample_weight)
        context = self._init_callback_context(max_subtasks=self.n_estimators)
        with Callbacks(self, context, X, y, sample_weight) as callbacks:
            self._train(job, callbacks)
        return self

    def _train(self, job: Job, callbacks: Callbacks) -> None:
        raise NotImplementedError

    def _read(self, team: Team, X: Any, y: Any, eval_set: Any, sample_weight: Any) -> Job:
        """Everything that can be refused before training is refused here."""
        began = time.perf_counter()
        self._check_numbers()
        given = Input.read(X, y, sample_weight)
        if not team.sum(given.n_given):
            raise ValueError(f"X has 0 sample(s) (shape={given.source.shape}); a fit needs rows.")
        resumes = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        if resumes:
            classes, schema = getattr(self, "classes_", None), self.schema_
        else:
            classes = given.classes(team) if is_classifier(self) else None
            schema = Schema.learn(given.source, self.offset, self.extra, self.group, team)
        ungrouped = given.rows(schema, classes, fitting=not resumes, team=team)
        rows = ungrouped.by_group()

        moved = rows is not ungrouped or len(rows) < given.n_given
        loss, scorers = self._measures(rows.targets, classes, team)
        plan = self._plan(schema, loss, rows, team, rows_change=moved or eval_set is not None)
        eval_sets = read_eval_sets(eval_set, schema, classes, loss, rows, team)
        watch = Watch(eval_sets, scorers, self.early_stopping_rounds, began=began)
        selector = registry.build("selector", self.component("selection"), Selector)
        selector = selector if len(plan.members) > 1 else self._lone_selector(selector)
        return Job(plan, rows, given.n_given, classes, selector, watch, team, resumes)

    def _measures(
        self, targets: Targets, classes: np.ndarray | None, team: Team
    ) -> tuple[ResolvedLoss, list[Scorer]]:
        """The loss and the metrics, which all processes must read from the same targets."""
        shared = shared_sample(targets, team, classes is not None)
        loss = resolve_loss(
            self.component("loss"), shared, None if classes is None else len(classes)
        )
        if shared is not targets:
            check_targets(loss, targets)
        scorers = [read_metric(spec, loss, shared, classes) for spec in as_list(self.eval_metric)]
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
        return Plan(
            schema,
            loss,
            read_members(learners, is_tree, schema, monotone, rows, team),
            loss.traits.default_init_estimator if init is None else init,
            self.line_searcher,
            monotone,
            self.learning_rate,
            self.row_sampling,
            self.col_sampling,
            seed=team.gather(self._seed())[0],
            rows_change=rows_change,
        )

    def _learners(self, rows: Rows, monotone: np.ndarray, team: Team) -> Any:
        """What `base_estimator` stands for on this table."""
        return self.component("base_estimator")

    def _lone_selector(self, selector: Selector) -> Selector:
        """With one learner there is nothing to choose, and so no need to hold rows out."""
        return Cycle()

    def _seed(self) -> int:
        state = self.random_state
        if state is None or isinstance(state, np.random.Generator):
            return int(np.random.default_rng(state).integers(2**31))
        return int(check_random_state(state).randint(2**31 - 1))

    def _check_numbers(self) -> None:
        check_number("n_estimators", self.n_estimators, 0, integer=True)
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_number("row_sampling", self.row_sampling, 0, 1, above=True)
        check_number("col_sampling", self.col_sampling, 0, 1, above=True)
        if self.early_stopping_rounds is not None:
            check_number("early_stopping_rounds", self.early_stopping_rounds, 1, integer=True)

    def _fitted(self, job: Job, run: Run, balance: bool = False) -> dict[str, Any]:
        """The fitted attributes that a run stands for, with a `balanced` model if asked."""
        names, history, model, rows = run.learners, run.curves(), run.model(), job.rows
        if balance:
            model = balanced(model, run.folds[0].objective, rows, job.team)
        if job.resumes:
            names, history = self.learners_ + names, join_histories(self.history_, history)
        fitted = {
            "schema_": job.plan.schema,
            "link_": job.plan.loss.link,
            "loss_": job.plan.loss.source,
            "monotone_": job.plan.monotone,
            "metadata_": self.metadata_ if job.resumes else None,
            "learners_": names,
            "n_rounds_": run.first + run.n_kept,
            "history_": history,
            "ensemble_": model,
            "background_": summarise(model, rows.X, rows.targets.weight, job.plan.schema.levels),
        }
        return fitted if job.classes is None else fitted | {"classes_": job.classes}

    def _boost(
        self, job: Job, run: Run, selector: Selector, n_rounds: int, callbacks: Callbacks | None
    ) -> None:
        """Run the loop, with the progress bar and scikit-learn's callbacks."""
        title = type(self).__name__ if callbacks else "refit"
        shown = self.verbose and not job.team.rank
        with progress_bar(title, n_rounds - run.first, shown) as advance:

            def report(run: Run) -> bool:
                advance(run.followed, run.history[-1][run.followed])
                return callbacks is not None and callbacks.round(lambda: self._fitted(job, run))

            run.watch = replace(run.watch, report=report)
            run.boost(selector, n_rounds)

    @contextmanager
    def _keeping(self, fitted: Callable[[], dict[str, Any]]) -> Iterator[None]:
        """Take on ``fitted()`` when the block ends, or is interrupted, but not if it fails."""
        try:
            yield
        except KeyboardInterrupt:
            self.__dict__.update(fitted())
            raise
        self.__dict__.update(fitted())
