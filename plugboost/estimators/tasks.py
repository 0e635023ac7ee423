"""What sets a regressor and a classifier apart, however they are fitted."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from plugboost import registry
from plugboost.base.checks import as_floats
from plugboost.base.component import keywords
from plugboost.base.team import Team
from plugboost.estimators import defaults
from plugboost.estimators.class_weights import read_class_weight
from plugboost.estimators.model import Model
from plugboost.links import Link, Sigmoid, flat
from plugboost.objective.resolve import is_ordered
from plugboost.table.rows import Input
from plugboost.table.targets import has_events

Init = TypeVar("Init", bound=Callable[..., None])


class Calibrating(Model):
    def calibrate(self, X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Self:
        """Prepare ``predict_interval`` or ``predict_set`` on rows that the model has not seen.

        Predictions do not change. It replaces an earlier calibration, and the next fit drops it.
        """
        from plugboost import conformal

        self._calibration = conformal.on_rows(self, X, y, sample_weight)
        return self


class Regression(RegressorMixin, Calibrating):
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """Bounds that hold this share of targets: ``(rows, 2)``, or ``(rows, targets, 2)``.

        A model needs `calibrate` first, unless it is a CV estimator.
        """
        from plugboost import conformal

        return conformal.predict(self, "predict_interval", X, coverage)

    def predict_dist(self, X: Any) -> Any:
        """A frozen scipy distribution with parameters for each row, if the loss fits one."""
        self.check_fitted()
        if self.link_.distribution is None:
            raise ValueError(
                "predict_dist needs a loss that fits a distribution, such as 'normal'."
            )
        return self.link_.distribution(self._raw_matrix(X))

    def predict_survival(self, X: Any, times: ArrayLike) -> np.ndarray:
        """Each row's chance to outlive each of the `times`, of shape ``(rows, times)``."""
        self.check_fitted()
        times = np.atleast_1d(as_floats(times, "times"))
        if times.ndim != 1 or not len(times) or np.isnan(times).any():
            raise ValueError(f"times must list one or more numbers, without NaN, not {times}.")
        link = self.link_
        if self.baseline_hazard_ is not None:
            hazard = np.interp(times, self.baseline_hazard_[0], self.baseline_hazard_[1], left=0)
            return np.exp(-link.predictions(self._raw_matrix(X)) * hazard)
        if link.distribution is None and type(link).survival is Link.survival:
            raise ValueError(
                "predict_survival needs a loss with a distribution, such as 'aft', or with a "
                "baseline hazard, such as 'cox'. A cox model has none if it was imported, "
                "interrupted, saved by release 0.1.0, or fitted on fewer than five events."
            )
        return link.survival(self._raw_matrix(X), times)

    def _raw_matrix(self, X: Any) -> np.ndarray:
        return np.asarray(self.predict_raw(X)).reshape(-1, len(self.ensemble_.start))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², of the middle one of several quantiles; or the loss's ``default_metric``.

        For time and event it is the concordance, and for other targets whose columns are not each
        predicted, minus the mean loss.
        """
        predicted, given = self.predict(X), np.asarray(y)
        metric = getattr(self._installed_loss(), "default_metric", None)
        if metric is not None:
            return self.evaluate(X, y, metric, sample_weight)
        n_columns, link = int(np.prod(given.shape[1:])), self.link_
        if predicted.ndim == 2 and not link.n_outputs and link.locations:
            predicted = flat(predicted[:, list(link.locations)])
        if predicted.ndim == 2 and n_columns == 1 and link.orders_outputs:
            predicted = np.median(predicted, axis=1)
        if predicted.ndim == 1 and has_events(given):
            return self.evaluate(X, y, defaults.SURVIVAL_SCORE, sample_weight)
        if n_columns != np.prod(predicted.shape[1:]):
            return -self.evaluate(X, y, sample_weight=sample_weight)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

    def _installed_loss(self) -> Any:
        """None if a model file names a loss that is not at hand. R² needs none."""
        try:
            return registry.resolve("loss", self._fitted_loss())
        except ValueError:
            return None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def extends(parent: Callable[..., None]) -> Callable[[Init], Init]:
    """Spell out the ``*args`` and ``**params`` that a constructor hands on to its `parent`'s.

    scikit-learn finds an estimator's parameters in that signature.
    """

    def decorate(init: Init) -> Init:
        inherited, own = inspect.signature(parent), keywords(init).values()
        added = [parameter for parameter in own if parameter.kind is parameter.KEYWORD_ONLY]
        signature = inherited.replace(parameters=[*inherited.parameters.values(), *added])
        vars(init)["__signature__"] = signature
        return init

    return decorate


class Classification(ClassifierMixin, Calibrating):
    classes_: np.ndarray
    class_weight: Any

    def row_weights(self, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """The weight that a fit on `y` gives each row: its own, times that of its class.

        It is None if there is neither a `sample_weight` nor a ``class_weight``. No fit is needed.
        """
        given = Input.read(np.zeros((len(np.asarray(y)), 1)), y, sample_weight)
        if self.class_weight is not None:
            team = Team(1)
            classes = given.classes(team, is_ordered(self.component("loss")))
            by_class = read_class_weight(self.class_weight, given.labels, classes, team)
            given = given.weighted(by_class)
        if given.weight is None:
            return None
        weights = np.zeros(given.n_given)
        weights[given.index] = given.weight
        return weights

    def _convert(self, method: str, raw: np.ndarray) -> Any:
        link = self.link_
        if method == "predict_raw":
            return flat(raw)
        if self.multilabel_:
            probabilities = link.predictions(raw)
            return probabilities if method == "predict_proba" else (probabilities > 0.5).astype(int)
        if method == "predict":
            return self.classes_[link.labels(raw)]
        return link.class_probabilities(raw)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict_proba(self, X: Any) -> Any:
        """Probabilities, with a column for each of ``classes_``."""
        return self._answer("predict_proba", X)

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """A mask of shape ``(rows, classes)`` that holds the true class in this share of rows.

        A model needs `calibrate` first, unless it is a CV estimator.
        """
        from plugboost import conformal

        return conformal.predict(self, "predict_set", X, coverage)

    def decision_function(self, X: Any) -> Any:
        """A score for each class, or one for two. Under the sigmoid or softmax, `predict_raw`."""
        self.check_fitted()
        if self.link_.is_log_odds:
            return self.predict_raw(X)
        probabilities = np.asarray(self.predict_proba(X))
        if self.multilabel_:
            return Sigmoid().inverse(probabilities)
        logs = np.log(np.maximum(probabilities, np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def iter_predict_proba(self, X: Any, include_init: bool = False) -> Iterator[np.ndarray]:
        """`predict_proba` after each kept round, and first at the start if `include_init`."""
        return self._stages("predict_proba", X, include_init)
