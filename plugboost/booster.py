"""Fitting, as all estimators share it: read the input, make a plan, run the loop, keep a model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import check_random_state

from plugboost import registry
from plugboost.component import check_number
from plugboost.line_searchers import LineSearcher
from plugboost.model import Model, executor_for
from plugboost.objective.forms import check_targets, read_loss
from plugboost.selectors import Cycle, Selector
from plugboost.table.schema import Schema, as_list
from plugboost.team import Team
from plugboost.training.plan import Plan, read_members, read_monotone
from plugboost.training.problem import Input, Rows, read_eval_sets
from plugboost.training.run import Run, Watch
from plugboost.training.scoring import read_metric


@dataclass(frozen=True, eq=False)
class Job:
    """One call of `fit`, read and checked.

    Attributes:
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


class Booster(CallbackSupportMixin, Model):
    """A model that can be fitted. Subclasses say which folds to boost, in `_train`."""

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
        """`fit` on this process's rows, as one of a `team`: what an executor runs on each worker."""
        job = self._read(team, X, y, eval_set, sample_weight)
        context = self._init_callback_context(max_subtasks=None)
        context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        self._train(job, context)
        context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})
        return self

    def _train(self, job: Job, context: Any) -> None:
        raise NotImplementedError

    def _read(self, team: Team, X: Any, y: Any, eval_set: Any, sample_weight: Any) -> Job:
        began = time.perf_counter()
        self._check_numbers()
        given = Input.read(X, y, sample_weight)
        if not team.sum(given.n_given):
            raise ValueError(f"X has 0 sample(s) (shape={given.source.shape}); a fit needs rows.")
        resumes = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        if resumes:
            schema, classes = self.schema_, getattr(self, "classes_", None)
        else:
            schema = Schema.learn(given.source, self.offset, self.extra, self.group, team)
            classes = given.classes(team) if is_classifier(self) else None
        rows = given.rows(schema, classes, fitting=not resumes)
        grouped = rows.targets
        if grouped.group is not None:
            grouped = grouped[np.argsort(grouped.group, kind="stable")]
        form = read_loss(self.component("loss"), grouped, None if classes is None else len(classes))
        if len(schema.offset) not in (0, form.n_outputs, 1 - (form.link.name == "softmax")):
            raise ValueError(f"offset must name a column for each of the {form.n_outputs} outputs.")
        eval_sets = read_eval_sets(eval_set, schema, classes)
        for each in eval_sets:
            if each.targets.y.shape[1:] != rows.targets.y.shape[1:]:
                raise ValueError("In eval_set: y has other columns than the training target.")
            check_targets(form, each.targets)
        monotone = read_monotone(self.monotone, schema, form)
        is_tree = getattr(self, "base_estimator_is_tree", False)
        members = read_members(
            self.component("base_estimator"), is_tree, schema, monotone, rows, team
        )
        selector = registry.build("selector", self.component("selection"), Selector)
        if self.line_searcher is not None:
            registry.build("line searcher", self.line_searcher, LineSearcher)
        init = self.init_estimator
        plan = Plan(
            schema,
            form,
            members,
            form.traits.default_init_estimator if init is None else init,
            self.line_searcher,
            monotone,
            self.learning_rate,
            self.row_sampling,
            self.col_sampling,
            seed=team.gather(self._seed())[0],
            rows_change=bool(eval_sets) or len(rows) < given.n_given or grouped is not rows.targets,
        )
        scorers = [read_metric(spec, form, grouped, classes) for spec in as_list(self.eval_metric)]
        watch = Watch(eval_sets, scorers, self.early_stopping_rounds, began=began)
        selector = selector if len(members) > 1 else self._lone_selector(selector)
        return Job(plan, rows, given.n_given, classes, selector, watch, team, resumes)

    def _lone_selector(self, selector: Selector) -> Selector:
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

    def _fitted(self, job: Job, run: Run) -> dict[str, Any]:
        """The fitted attributes that a run stands for."""
        names = [row["learner"] for row in run.history[1 : run.n_kept + 1] if row["learner"]]
        history = {key: [row[key] for row in run.history] for key in run.history[0]}
        if job.resumes:
            names = self.learners_ + names
            before = {key: self.history_.get(key, [np.nan] * run.first) for key in history}
            history = {key: before[key][: run.first] + history[key] for key in history}
            history["learner"][run.first] = self.history_["learner"][run.first]
        fitted = {
            "schema_": job.plan.schema,
            "link_": job.plan.form.link,
            "loss_": job.plan.form.loss,
            "learners_": names,
            "n_rounds_": run.first + run.n_kept,
            "history_": history,
            "ensemble_": run.model(),
        }
        return fitted if job.classes is None else fitted | {"classes_": job.classes}

    def _boost(self, job: Job, run: Run, selector: Selector, n_rounds: int, context: Any) -> None:
        """Run the loop, with the progress bar and scikit-learn's callbacks."""

        def report(run: Run) -> bool:
            row = run.history[-1]
            if bar is not None:
                bar.set_postfix_str(f"{run.followed}={row[run.followed]:.5g}", refresh=False)
                bar.update()
            if context is None:
                return False
            task = context.subcontext(task_name="round").call_on_fit_task_begin(estimator=self)
            return task.call_on_fit_task_end(
                estimator=self,
                metadata=row,
                reconstruction_attributes=lambda: self._fitted(job, run),
            )

        with self._progress(n_rounds - run.first, job.team) as bar:
            run.watch = replace(run.watch, report=report)
            run.boost(selector, n_rounds)

    @contextmanager
    def _progress(self, total: int, team: Team) -> Iterator[Any]:
        if not self.verbose or team.rank:
            yield None
            return
        from tqdm.auto import tqdm

        with tqdm(total=total, desc=type(self).__name__, unit="round") as bar:
            yield bar

    @contextmanager
    def _keeping(self, fitted: Any) -> Iterator[None]:
        """Take on ``fitted()`` when the block ends, or is interrupted, but not if it fails."""
        try:
            yield
        except KeyboardInterrupt:
            vars(self).update(fitted())
            raise
        vars(self).update(fitted())

    loss: Any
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
