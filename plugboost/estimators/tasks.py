"""What sets a regressor and a classifier apart, however they are fitted."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from plugboost.base.component import keywords
from plugboost.base.team import Team
from plugboost.estimators import defaults
from plugboost.estimators.model import Model
from plugboost.metrics.scorer import label_positions
from plugboost.table.class_weights import read_class_weight
from plugboost.table.rows import Input

Init = TypeVar("Init", bound=Callable[..., None])


class Regression(RegressorMixin, Model):
    def predict_dist(self, X: Any) -> Any:
        """A frozen scipy distribution with parameters for each row, if the loss fits one."""
        self.check_fitted()
        if self.link_.distribution is None:
            raise ValueError(
                "predict_dist needs a loss that fits a distribution, such as 'normal'."
            )
        return self.link_.distribution(np.asarray(self.predict_raw(X)))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R²: of the middle one of several quantiles. For time and event, the concordance."""
        predicted, shape = self.predict(X), np.asarray(y).shape
        if predicted.ndim == 1 and shape[1:] == (2,):
            return self.evaluate(X, y, defaults.SURVIVAL_SCORE, sample_weight)
        if predicted.ndim == 2 and shape[1:] in ((), (1,)) and self.link_.orders_outputs:
            predicted = np.median(predicted, axis=1)
        return float(r2_score(y, predicted, sample_weight=sample_weight))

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


class Classification(ClassifierMixin, Model):
    classes_: np.ndarray
    class_weight: Any

    def row_weights(self, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """The weight that a fit on `y` gives each row: its own, times that of its class.

        It is None if there is neither a `sample_weight` nor a ``class_weight``. No fit is needed.
        """
        given = Input.read(np.zeros((len(np.asarray(y)), 1)), y, sample_weight)
        if self.class_weight is not None:
            team = Team(1)
            by_class = read_class_weight(self.class_weight, given.labels, given.classes(team), team)
            given = given.weighted(by_class)
        if given.weight is None:
            return None
        weights = np.zeros(given.n_given)
        weights[given.index] = given.weight
        return weights

    def _convert(self, method: str, raw: np.ndarray) -> Any:
        if method == "predict":
            return self.classes_[label_positions(raw)]
        if method == "predict_proba" and raw.shape[1] == 1:
            return self.link_.predict(raw * [-1, 1])
        return super()._convert(method, raw)

    def predict_proba(self, X: Any) -> Any:
        """Probabilities, with a column for each of ``classes_``."""
        return self._answer("predict_proba", X)

    def decision_function(self, X: Any) -> Any:
        """`predict_raw`, by scikit-learn's name."""
        return self.predict_raw(X)

    def iter_predict_proba(self, X: Any, include_init: bool = False) -> Iterator[np.ndarray]:
        """`predict_proba` after each kept round, and first at the start if `include_init`."""
        return self._stages("predict_proba", X, include_init)
