"""The plain estimators: one ensemble, and the rounds that you ask for."""

from dataclasses import replace
from typing import Any

import numpy as np

from plugboost.booster import Booster, Job
from plugboost.selectors import Replay
from plugboost.tasks import Classification, Regression
from plugboost.training.fold import Fold
from plugboost.training.run import Run
from plugboost.training.splits import hold_out

_DEFAULTS = {"base_estimator": "plugboost:tree", "selection": "plugboost:held_out"}


class Boosting(Booster):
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

    def _train(self, job: Job, context: Any) -> None:
        plan, rows, watch, team = job.plan, job.rows, job.watch, job.team
        model, first = (self.ensemble_, self.n_rounds_) if job.resumes else (None, 0)
        if job.resumes:
            self._check_resumable(job)
        stops_itself = watch.patience is not None and not watch.eval_sets
        if job.selector.judge != "held_out" and not stops_itself:
            run = Run([Fold(plan, rows.by_group(), None, team, model)], watch, team, first)
            with self._keeping(lambda: self._fitted(job, run) | {"_chooser": None}):
                self._boost(job, run, job.selector, self.n_estimators, context)
            return

        stratify = job.classes is not None
        train, held = hold_out(self.validation, rows.targets, job.n_given, stratify, plan.seed)
        if not team.sum(len(train)) or not team.sum(len(held)):
            raise ValueError(
                f"With n_samples={len(rows)}, validation={self.validation!r} leaves no rows to hold "
                "out or to train on. A mix and early stopping need both; or use selection='cycle'."
            )
        # A refitted model has seen the held-out rows, so choosing goes on from the one that has not.
        chooser = getattr(self, "_chooser", None) if job.resumes else None
        held_plan = replace(plan, rows_change=True)
        fold = Fold(
            held_plan, rows[train].by_group(), rows[held].by_group(), team, chooser or model
        )
        choosing, refitting = Run([fold], watch, team, first), None
        del fold

        def fitted() -> dict[str, Any]:
            found = self._fitted(job, choosing) | {"_chooser": None}
            if refitting is not None:
                final = self._fitted(job, refitting)
                n_rows = len(found["history_"]["round"])
                for key, curve in final.pop("history_").items():
                    if key.startswith("eval"):
                        found["history_"][key] = curve + [np.nan] * (n_rows - len(curve))
                kept = found["ensemble_"].rounds[: len(final["learners_"])]
                chooser = replace(found["ensemble_"], rounds=kept) if self.warm_start else None
                found |= final | {"_chooser": chooser}
            return found

        with self._keeping(fitted):
            self._boost(job, choosing, job.selector, self.n_estimators, context)
            if self.refit:
                choices = dict(enumerate(choosing.choices[: choosing.n_kept], first))
                choosing.release()
                # The replay runs to its end; an eval_set then picks its best round again.
                again = replace(watch, patience=watch.patience and len(choices) + 1)
                again = again if watch.eval_sets else replace(watch, patience=None, scorers=())
                run = Run([Fold(plan, rows.by_group(), None, team, model)], again, team, first)
                self._boost(job, run, Replay(choices), first + len(choices), None)
                refitting = run

    def _check_resumable(self, job: Job) -> None:
        form = job.plan.form
        if self.n_estimators < self.n_rounds_:
            raise ValueError(
                f"With warm_start, n_estimators={self.n_estimators} must be at least the "
                f"{self.n_rounds_} rounds already fitted."
            )
        if (form.link, form.n_outputs) != (self.link_, len(self.ensemble_.start)):
            raise ValueError(
                f"With warm_start, the loss must keep the model's {self.link_.name} link and its "
                f"{len(self.ensemble_.start)} output(s), which {form.name} does not."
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

    def _train(self, job: Job, context: Any) -> None:
        if job.rows.targets.group is None:
            raise ValueError("BoostingRanker needs group=, the column of X with the query ids.")
        super()._train(job, context)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean NDCG@10 of the groups."""
        return self.evaluate(X, y, "plugboost:ndcg(k=10)", sample_weight)
