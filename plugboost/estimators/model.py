"""What every fitted estimator can do: predict, and be scored on its own loss."""

import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from plugboost import registry
from plugboost.base.checks import check_number
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.estimators import converters, defaults
from plugboost.estimators.params import Parameterised
from plugboost.links import Link
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import resolve_loss
from plugboost.scoring.forms import read_metric
from plugboost.table.original import Original
from plugboost.table.rows import Input
from plugboost.table.schema import Schema
from plugboost.table.source import Source
from plugboost.table.targets import read_offset

if TYPE_CHECKING:
    from plugboost.conformal import Calibration


class Model(Parameterised):
    """A boosted model.

    Attributes:
        schema_: The columns, their kinds and their roles.
        ensemble_: The start value and the steps.
        link_: The map from raw scores to predictions.
        loss_: The loss that it was trained with.
        learners_: The name of each kept round's learner.
        n_rounds_: The rounds that the model stands for, those with a dropped step included.
        history_: Equally long lists, with an entry for the start and one for each round run.
        monotone_: The constraint that each feature was fitted under: 1, -1 or 0.
        groups_: The positions of the features that may meet, in tuples of two or more; None if
            any may. `interactions_` has their names.
        centring_: What `tables` knows of the training rows, or None.
        background_: Made-up rows with each feature's spread in training, against which steps
            without exact contributions are explained. None if the model has no such step.
        baseline_hazard_: For proportional hazards, a row of times and a row of the cumulative
            hazards at them, where the prediction is 1. Otherwise None.
        multilabel_: Whether it is a classifier of several labels a row.
        metadata_: None, or a dict of plain data that a tool has attached, such as how the command
            line read the table. A model file keeps it, and a fit from scratch drops it.
    """

    schema_: Schema
    ensemble_: Ensemble
    link_: Link
    loss_: Any
    learners_: list[str]
    n_rounds_: int
    history_: dict[str, list[Any]]
    background_: np.ndarray | None = None
    groups_: list[tuple[int, ...]] | None = None
    centring_: np.ndarray | None = None
    metadata_: dict[str, Any] | None = None
    baseline_hazard_: np.ndarray | None = None
    multilabel_ = False
    monotone_: np.ndarray
    n_jobs: int | None
    _calibration: "Calibration | None" = None  # For intervals or sets.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ensemble_")

    def check_fitted(self) -> None:
        if not hasattr(self, "ensemble_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = [column.name for column in self.schema_.columns]
        if not self.schema_.named or all(name.isdigit() for name in names):
            raise AttributeError("The model was fitted on a table without column names.")
        return np.array(names, dtype=object)

    def target_classes(self) -> np.ndarray | None:
        """The values that a column of ``y`` may hold; None in a regressor."""
        return np.arange(2) if self.multilabel_ else getattr(self, "classes_", None)

    def output_names(self) -> list[str]:
        """What each raw score is called: its class, if it has one, or else its position."""
        n_outputs = len(self.ensemble_.start)
        has_classes = hasattr(self, "classes_") and n_outputs > 1 and not self.link_.n_outputs
        return [str(name) for name in (self.classes_ if has_classes else range(n_outputs))]

    def read(self, X: Any) -> tuple[Any, np.ndarray | None]:
        """A table as the feature matrix that steps see, and what is added to their sum, or None.

        That is the offset, plus the prediction of an ``init_estimator`` that reads the table.
        """
        self.check_fitted()
        source = Source(X)
        matrix = self.schema_.matrix(source, type(self).__name__)
        offset = read_offset(self.schema_, source, range(source.shape[0]))
        if self.ensemble_.table_init:
            initial = self.ensemble_.predict_table(Original(self.schema_, X))
            offset = self.link_.add_offset(initial, offset)
        return matrix, offset

    def _answer(self, method: str, X: Any) -> Any:
        """The public `method`'s answer: from the raw scores, or from an executor that claims X."""
        if (executor := executor_for(X)) is not None:
            self.check_fitted()
            return executor.apply(self, method, X)
        matrix, offset = self.read(X)
        raw = self.ensemble_.predict(matrix, self.n_jobs)
        return self._convert(method, self.link_.add_offset(raw, offset))

    def _stages(self, method: str, X: Any, include_init: bool) -> Iterator[np.ndarray]:
        matrix, offset = self.read(X)
        for stage, raw in enumerate(self.ensemble_.stages(matrix)):
            if stage or include_init:
                yield self._convert(method, self.link_.add_offset(raw, offset))

    def _convert(self, method: str, raw: np.ndarray) -> Any:
        answer = raw if method == "predict_raw" else self.link_.predictions(raw)
        return answer[:, 0] if answer.shape[1] == 1 else answer

    def predict(self, X: Any) -> Any:
        """Predictions in the units of the target: labels, in a classifier."""
        return self._answer("predict", X)

    def predict_raw(self, X: Any) -> Any:
        """Raw scores, with the start value and the offset."""
        return self._answer("predict_raw", X)

    def iter_predict(self, X: Any, include_init: bool = False) -> Iterator[np.ndarray]:
        """`predict` after each kept round, and first at the start if `include_init`."""
        return self._stages("predict", X, include_init)

    def _fitted_loss(self) -> Any:
        return self.component("loss") if self.loss_ is None else self.loss_

    def evaluate(self, X: Any, y: Any, metric: Any = None, sample_weight: Any = None) -> float:
        """A metric in any form that ``eval_metric`` takes; by default the model's mean loss."""
        self.check_fitted()
        classes = self.target_classes()
        rows = Input.read(X, y, sample_weight).rows(self.schema_, classes).by_group()
        loss = resolve_loss(
            self._fitted_loss(),
            rows.targets,
            None if classes is None else len(classes),
            adapt=False,
        )
        loss = loss.under(self.link_)
        if (loss.n_outputs, loss.multilabel) != (len(self.ensemble_.start), self.multilabel_):
            raise ValueError(
                f"The model has {len(self.ensemble_.start)} output(s), but on a y of shape "
                f"{rows.targets.y.shape} the loss {loss.name} has {loss.n_outputs}. Give y the "
                "columns of the training target."
            )
        raw = self.ensemble_.scores(rows, self.link_, self.n_jobs)
        if metric is not None:
            calibration = self._calibration
            intervals = partial(calibration.predict, self.link_, rows.X) if calibration else None
            scorer = read_metric(metric, loss, rows.targets, classes, intervals)
            return scorer.score(rows.targets, raw)
        return Objective(loss).mean(rows.targets, raw, Team(1))

    def explain(self, X: Any, background: Any = None, random_state: int = 0) -> Any:
        """Shapley values: for each row, ``values.sum() + base_values + offset`` is the raw score.

        Args:
            X: The rows to explain.
            background: Rows that stand in for absent columns, in steps whose contributions are
                estimated. By default `background_`. Time grows with their number.
            random_state: The seed of that estimate.

        Returns:
            A ``shap.Explanation``, or without shap a plain object. It has ``values`` of shape
            ``(rows, features)``, with a last axis for several outputs; ``base_values``,
            ``offset``, ``feature_names`` and ``data``; ``estimated``, the learners whose
            contributions are estimates; and ``exact``, which is True if there are none.
        """
        from plugboost.explaining import explanation

        check_number("random_state", random_state, 0, integer=True)
        return explanation.for_shap(explanation.explain(self, X, background, random_state))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in training loss; 0 for one that is not a feature."""
        from plugboost.explaining.importance import importances

        self.check_fitted()
        return importances(self)

    @property
    def interactions_(self) -> list[tuple[str, ...]] | None:
        """The names of the columns that may meet, chosen pairs best first; None if any may."""
        self.check_fitted()
        names = self.schema_.names
        return None if self.groups_ is None else [tuple(names[f] for f in g) for g in self.groups_]

    def tables(self, X: Any = None, sample_weight: Any = None) -> Any:
        """A model of columns and pairs as a mapping from each to a frame, with a ``base`` value.

        Args:
            X: The rows over which main effects have a mean of 0, and pairs no main effect. By
                default the training rows.
            sample_weight: Their weights, such as exposures.
        """
        return self.to_library(defaults.TABLES, X=X, sample_weight=sample_weight)

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree, of shape ``(rows, trees)``. Other steps have no column."""
        return self.to_library(defaults.LEAVES, X=X)

    def trees_frame(self) -> Any:
        """A pandas frame with a row for each node of each tree, numbered as in `apply`."""
        return self.to_library(defaults.NODES)

    def to_onnx(self, dtype: Any = np.float64) -> Any:
        """The model as an ``onnx.ModelProto``, with numbers coming in as `dtype`.

        A model fitted on an array of numbers takes one matrix, ``X``. Any other takes an input of
        shape ``(rows, 1)`` for each column, by name, with strings for categories. The outputs are
        ``prediction``, or ``label`` and ``probabilities``; then ``raw``.
        """
        from plugboost import export

        self.check_fitted()
        return export.to_onnx(self, dtype)

    def to_lightgbm(self, *, without_offset: bool = False) -> Any:
        """A model of trees as a ``lightgbm.Booster`` of its features, with the same raw scores.

        Args:
            without_offset: Leave out the offset, which a booster cannot add. Otherwise a model
                with one is refused.
        """
        return self.to_library(defaults.LIGHTGBM, without_offset=without_offset)

    def to_library(self, library: str, **options: Any) -> Any:
        """The model as another library's, through the converter registered as `library`."""
        self.check_fitted()
        return converters.converter(library, "write")(self, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, for `plugboost.load`. A failure leaves `path` as it was."""
        from plugboost import model_file

        self.check_fitted()
        model_file.save(self, path)


def executor_for(X: Any) -> Any:
    """The plugin that claims this kind of table, if any."""
    if type(X) is not np.ndarray:
        for entry in registry.entries("executor"):
            if entry.cls.claims(X):
                return entry.cls
    return None


def neg_loss(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """A scikit-learn scorer: minus the model's own mean loss. Use it as ``scoring=pb.neg_loss``."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return neg_loss(estimator[-1], X, y, sample_weight)
    if not isinstance(estimator, Model):
        raise TypeError(f"neg_loss scores plugboost models, not {type(estimator).__name__}.")
    return -estimator.evaluate(X, y, sample_weight=sample_weight)


def _request_weights() -> MetadataRequest:
    request = MetadataRequest(owner="neg_loss")
    request.score.add_request(param="sample_weight", alias=True)
    return request


# With metadata routing on, scikit-learn gives a scorer only what it asks for in this way.
neg_loss.get_metadata_routing = _request_weights  # type: ignore[attr-defined]
