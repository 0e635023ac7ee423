"""The estimators that need no tuning: a mix, boosted on several folds in step and averaged."""

import numbers
import warnings
from dataclasses import replace
from typing import Any, SupportsIndex

import numpy as np
from sklearn.base import is_classifier

from plugboost.base.checks import check_names, check_number
from plugboost.base.team import Team
from plugboost.estimators import defaults
from plugboost.estimators.callbacks import Report
from plugboost.estimators.job import Job
from plugboost.estimators.on_folds import OnFolds
from plugboost.estimators.outliers import MISTYPED_JUMP, find_mistyped
from plugboost.estimators.params import AdaptiveMix
from plugboost.estimators.tasks import Classification, Regression, extends
from plugboost.interactions.groups import Interactions
from plugboost.loop import Schedule
from plugboost.table.rows import Rows
from plugboost.validation.folds import Folds
from plugboost.validation.screening import screen


class BoostingCV(OnFolds):
    """Boosts a mix on folds, chooses learners and rounds on out-of-fold loss, and averages.

    Parameters that are not listed are those of `Boosting`. An ``eval_set`` is only monitored.
    If some rows have only been held out, as after ordered splits or a single one, the chosen rounds
    are fitted again on all rows that the splits name, and that is the model.

    Args:
        base_estimator: By default a mix of trees, ``linear``, ``spline`` and ``kernel``, less
            those that cannot take this table, or be prepared within `time_limit`.
        effort: ``"high"`` boosts several mixes, more slowly and on more folds, and takes their mean
            with the weights that do best out of fold. It takes up to ten times as long.
        n_estimators: The most rounds; at high effort, of each mix.
        early_stopping_rounds: Stop after this many rounds without a new best out of fold. With
            None, all rounds are run. Either way the model is that of the best round.
        cv: A number of folds, a scikit-learn splitter, or a list of ``(train, test)`` positions.
            By default five folds, of which fewer are used as the data grows, down to one.
        time_limit: Seconds after which to stop, with the best model so far. Reading the table,
            preparing one fold and the round under way are never cut short.

    Attributes:
        n_folds_: How many folds the model averages; 1 if it was refitted on all rows.
    """

    effort = "normal"  # For pickles from before there was a choice.
    _oof: np.ndarray | None = None  # The raw scores behind `oof_prediction_`.

    def __init__(
        self,
        loss: Any = None,
        base_estimator: Any = None,
        *,
        effort: str = "normal",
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
        interactions: Interactions = None,
        selection: Any = "held_out",
        sampler: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.base_estimator = base_estimator
        self.effort = effort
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
        self.interactions = interactions
        self.selection = selection
        self.sampler = sampler
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_numbers(self) -> None:
        super()._check_numbers()
        check_names([self.effort], ["normal", "high"], "effort")
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, 0, above=True)
        if isinstance(self.cv, numbers.Real):
            check_number("cv", self.cv, 2, integer=True)

    def _learners(self, rows: Rows, monotone: np.ndarray, team: Team) -> object:
        mix = self.component("base_estimator")
        if not isinstance(mix, AdaptiveMix):
            return mix
        suited = defaults.mix_for(rows, bool(monotone.all()), self.time_limit, team)
        if self.interactions is not None:
            suited = defaults.mix_under(self.interactions, suited)
        return mix.members(suited)

    def _train(self, job: Job, report: Report) -> None:
        read, job = job.rows, self._without_mistyped(self._without_copies(job, self.cv))
        high, mix = self.effort == "high", self.component("base_estimator")
        job = replace(
            job, plan=replace(job.plan, screen=screen if isinstance(mix, AdaptiveMix) else None)
        )
        folds = Folds(job.rows, job.splitting.folds(self.cv, high), job.team)
        # Learners beside the mix would undo a limit on the columns or outputs of all its members.
        learners = [member.learner for member in job.plan.members]
        is_free = any(each.columns is None and each.outputs is None for each in learners)
        if isinstance(mix, AdaptiveMix) and is_free and self.interactions is None:
            recipes = defaults.default_stack(job.plan, job.rows, high, self.time_limit, job.team)
        else:
            recipes = defaults.own_stack(job.plan, high)
        self._train_on(job, read, folds, recipes, report)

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

    def _is_chosen(self, job: Job) -> bool:
        return True

    def _most_rounds(self) -> int | None:
        """At high effort each mix may have `n_estimators` rounds. Otherwise they share them."""
        return self.n_estimators if self.effort == "normal" else None

    @property
    def oof_prediction_(self) -> np.ndarray:
        """For each row given to `fit`, the prediction of the folds that held it out; else NaN.

        It is in the units of ``predict_proba`` in a classifier, and otherwise of ``predict``.
        """
        self.check_fitted()
        if self._oof is None:
            raise AttributeError(
                "This model has no oof_prediction_. A model file leaves it out, and so does a fit "
                "on a cluster, whose rows stay on the workers."
            )
        is_known = ~np.isnan(self._oof).any(axis=1)
        method = "predict_proba" if is_classifier(self) else "predict"
        known = self._convert(method, self._oof[is_known])
        predictions = np.full((len(is_known), *known.shape[1:]), np.nan)
        predictions[is_known] = known
        return predictions

    def __getstate__(self) -> dict[str, Any]:
        """What a model file stores of a model inside another: nothing that describes a row."""
        return {name: value for name, value in super().__getstate__().items() if name != "_oof"}

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """Pickles and copies do keep the out-of-fold scores."""
        build, arguments, _, *rest = super().__reduce_ex__(protocol)
        own = {"_oof": self._oof} if "_oof" in vars(self) else {}
        return build, arguments, self.__getstate__() | own, *rest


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
