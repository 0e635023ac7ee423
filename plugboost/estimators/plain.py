"""The plain estimators: one ensemble, and the rounds that you ask for."""

import copy
import numbers
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plugboost.base.checks import check_names, check_number
from plugboost.ensemble import Ensemble
from plugboost.estimators.base import BaseBoosting, Job
from plugboost.estimators.tasks import Classification, Regression
from plugboost.fold import Fold
from plugboost.selectors import Replay, Selector
from plugboost.table.splits import hold_out
from plugboost.training.progress import Callbacks
from plugboost.training.run import Run, Watch

_DEFAULTS = {"base_estimator": "plugboost:tree", "selection": "plugboost:held_out"}


class Boosting(BaseBoosting):
    """Gradient boosting with any loss and any weak learners.

    A *component* is a registered name, a name with literal keywords, or an object.

    Args:
        loss: A component, a function of ``(y, raw)`` that returns per-row values, a LightGBM
            objective, or a StarBoost loss. By default ``"l2"``, ``"log_loss"`` or ``"lambdarank"``.
        base_estimator: A component or a scikit-learn regressor; a list of them is a mix.
            By default ``"tree"``.
        base_estimator_is_tree: Search a value for each leaf of a regressor that is not recognised
            as a tree, but whose ``apply`` names leaves.
        n_estimators: The number of rounds. A dropped step counts as a round.
        init_estimator: An estimator that makes the first guess, in place of the best constant.
        line_searcher: A component. By default, what suits the loss and the learner.
        learning_rate: The share of each step that is taken.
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
        selection: The component that picks a learner from a mix each round.
        validation: The share of rows, or a splitter whose last split, is held out when that is
            needed: to choose within a mix, or to stop early without an ``eval_set``.
        refit: After holding rows out, replay the chosen rounds on all rows.
        warm_start: Let `fit` add rounds to the fitted model, up to `n_estimators` in all.
        n_jobs: The number of threads. By default, the cores that this process may use.
        verbose: Show a progress bar with the current metric.
    """

    # What a warm start needs to go on as one long fit would have. A refitted model has seen the
    # held-out rows, so choosing goes on from the `_chooser`, the model that has not.
    _chooser: Ensemble | None = None
    _last_selector: tuple[Any, Selector] | None = None
    _last_seed: int | None = None

    def __init__(
        self,
        loss: Any = None,
        base_estimator: Any = None,
        base_estimator_is_tree: bool = False,
        n_estimators: int = 100,
        init_estimator: Any = None,
        line_searcher: Any = None,
        learning_rate: float = 0.1,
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
        selection: Any = "held_out",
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
        self.selection = selection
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

    def _seed(self) -> int:
        """A warm start keeps its seed, and so its held-out rows, unless it is given another."""
        keeps = self.warm_start and not isinstance(self.random_state, numbers.Integral)
        return self._last_seed if keeps and self._last_seed is not None else super()._seed()

    def _train(self, job: Job, callbacks: Callbacks) -> None:
        setting = repr(job.selector), tuple(member.name for member in job.plan.members)
        if job.resumes:
            self._check_resumable(job)
        if job.resumes and self._last_selector and self._last_selector[0] == setting:
            watch = replace(job.watch, selector_resumes=True)
            job = replace(job, selector=copy.deepcopy(self._last_selector[1]), watch=watch)
        memory = {"_last_seed": job.plan.seed, "_last_selector": (setting, job.selector)}

        stops_itself = job.watch.patience is not None and not job.watch.eval_sets
        holds_out = job.selector.judge == "held_out" or stops_itself
        runs = [self._run_holding_out(job) if holds_out else self._run_on_all(job, job.watch)]
        with self._keeping(lambda: self._outcome(job, *runs) | memory):
            self._boost(job, runs[0], job.selector, self.n_estimators, callbacks)
            if holds_out and self.refit:
                runs.append(self._refit(job, runs[0]))

    def _run_on_all(self, job: Job, watch: Watch) -> Run:
        model, first = (self.ensemble_, self.n_rounds_) if job.resumes else (None, 0)
        return Run([Fold(job.plan, job.rows, None, job.team, model)], watch, job.team, first)

    def _run_holding_out(self, job: Job) -> Run:
        rows, team, stratify = job.rows, job.team, job.classes is not None
        train, held = hold_out(self.validation, rows.targets, job.n_given, stratify, job.plan.seed)
        if not team.sum(len(train)) or not team.sum(len(held)):
            raise ValueError(
                f"With n_samples={len(rows)}, validation={self.validation!r} leaves no rows to "
                "hold out or to train on. A mix and early stopping need both; or use "
                "selection='cycle'."
            )
        fold = partial(Fold, replace(job.plan, rows_change=True), rows[train], rows[held], team)
        if not job.resumes:
            return Run([fold(None)], job.watch, team)
        model = self._chooser or self._replayed_chooser(job, fold) or self.ensemble_
        return Run([fold(model)], job.watch, team, self.n_rounds_)

    def _replayed_chooser(self, job: Job, fold: Callable[[None], Fold]) -> Ensemble | None:
        """The `_chooser` that a model file lacks, if these rows are the ones that made it."""
        places = {member.name: place for place, member in enumerate(job.plan.members)}
        names = self.history_["learner"][1 : self.n_rounds_ + 1]
        if not self.refit or "validation_loss" not in self.history_:
            return None
        run = Run([fold(None)], Watch(), job.team)
        run.boost(Replay(dict(enumerate(map(places.get, names)))), len(names))
        then, now = self.history_["validation_loss"][len(names)], run.history[-1]["validation_loss"]
        return run.model() if np.isclose(now, then, rtol=1e-4, atol=0) else None

    def _refit(self, job: Job, choosing: Run) -> Run:
        """Replay the chosen rounds on all rows, to the end. An eval_set then picks its best."""
        choices = dict(enumerate(choosing.choices[: choosing.n_kept], choosing.first))
        choosing.release()
        watch = Watch()
        if job.watch.eval_sets:
            patience = job.watch.patience and len(choices) + 1
            watch = replace(job.watch, patience=patience, selector_resumes=False)
        run = self._run_on_all(job, watch)
        self._boost(job, run, Replay(choices), run.first + len(choices), None)
        return run

    def _outcome(self, job: Job, run: Run, refit: Run | None = None) -> dict[str, Any]:
        """The fitted attributes: the refit's model, if any, with the first run's history."""
        first = self._fitted(job, run)
        if refit is None:
            return first | {"_chooser": None}
        final = self._fitted(job, refit, balance=job.selector.judge == "held_out")
        history = first["history_"]
        for key, curve in final["history_"].items():
            if key.startswith("eval"):  # An eval_set's curves describe the model that is kept.
                history[key] = curve + [np.nan] * (len(history["round"]) - len(curve))
        rounds = first["ensemble_"].rounds[: len(final["learners_"])]
        return final | {"history_": history, "_chooser": replace(first["ensemble_"], rounds=rounds)}

    def _check_resumable(self, job: Job) -> None:
        loss = job.plan.loss
        if self.n_estimators < self.n_rounds_:
            raise ValueError(
                f"With warm_start, n_estimators={self.n_estimators} must be at least the "
                f"{self.n_rounds_} rounds already fitted."
            )
        if not self.schema_.has_roles(self.offset, self.extra, self.group):
            raise ValueError("With warm_start, offset, extra and group must stay as they were.")
        if ((job.plan.monotone != 0) & (job.plan.monotone != self.monotone_)).any():
            raise ValueError(
                "With warm_start, monotone cannot add or turn a constraint: the rounds already "
                "fitted do not keep it."
            )
        if (loss.link, loss.n_outputs) != (self.link_, len(self.ensemble_.start)):
            raise ValueError(
                f"With warm_start, the loss must keep the model's {self.link_.name} link and its "
                f"{len(self.ensemble_.start)} output(s), which {loss.name} does not."
            )


class BoostingRegressor(Regression, Boosting):
    """Boosting for numbers, counts, quantiles, distributions and survival: see `Boosting`."""

    _defaults = _DEFAULTS | {"loss": "plugboost:l2"}


class BoostingClassifier(Classification, Boosting):
    """Boosting for two classes or many, with any labels: see `Boosting`."""

    _defaults = _DEFAULTS | {"loss": "plugboost:log_loss"}


class BoostingRanker(Boosting):
    """Boosting for the order of rows within each `group`: see `Boosting`. Higher ranks first."""

    _defaults = _DEFAULTS | {"loss": "plugboost:lambdarank"}

    def _train(self, job: Job, callbacks: Callbacks) -> None:
        if job.rows.targets.group is None:
            raise ValueError("BoostingRanker needs group=, the column of X with the query ids.")
        super()._train(job, callbacks)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean NDCG@10 of the groups."""
        return self.evaluate(X, y, "plugboost:ndcg(k=10)", sample_weight)
