"""What sets a regressor and a classifier apart, however they are fitted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from plugboost.estimators import defaults
from plugboost.estimators.model import Model
from plugboost.metrics.scorer import label_positions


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


class Classification(ClassifierMixin, Model):
    classes_: np.ndarray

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
