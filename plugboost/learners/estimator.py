"""Any scikit-learn regressor as a weak learner."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from plugboost import registry
from plugboost.base.arrays import Matrix
from plugboost.learners.contract import Data, LeafProposal, Learner, Proposal, Proposer, Sample
from plugboost.learners.step import Step

LEAST_HESSIAN = 1e-4  # Of the mean. A row with less curvature would get an enormous target.
# Regressors have absolute tolerances and may work in float32, so other targets are rescaled.
SMALLEST_TARGET, LARGEST_TARGET = 1e-3, 1e12


@dataclass(eq=False)
class EstimatorStep(Step):
    """Fitted regressors, one an output, on some `columns` (None for all), times `factor`."""

    estimators: list[BaseEstimator]
    columns: np.ndarray | None
    factor: float

    def predict(self, X: Matrix) -> np.ndarray:
        outputs = [np.ravel(e.predict(_own(X, self.columns))) for e in self.estimators]
        return np.column_stack(outputs) * self.factor


@dataclass(eq=False)
class EstimatorLeaves(Step):
    """Foreign trees, used only to find a row's leaf: ``ids[output]`` lists what `apply` gives."""

    estimators: list[BaseEstimator]
    columns: np.ndarray | None
    ids: list[np.ndarray]
    values: np.ndarray

    def predict(self, X: Matrix) -> np.ndarray:
        X = _own(X, self.columns)
        parts = zip(self.estimators, self.ids, self.values, strict=True)
        return np.column_stack(
            [values[np.searchsorted(ids[:-1], np.ravel(e.apply(X)))] for e, ids, values in parts]
        )

    def with_values(self, values: np.ndarray) -> Step:
        return EstimatorLeaves(self.estimators, self.columns, self.ids, values)


@dataclass(eq=False, repr=False)
class EstimatorLearner(Learner):
    """Fits a clone of a scikit-learn regressor each round, for each output.

    An adapter subclasses this and overrides `proposal`, to turn the fitted clones into plain data.

    Args:
        estimator: The regressor.
        is_tree: Search a value for each leaf that the regressor's ``apply`` names.
    """

    estimator: BaseEstimator
    is_tree: bool = False

    def __post_init__(self) -> None:
        if getattr(self.estimator, "monotonic_cst", None) is not None:
            raise ValueError(
                "A line search could undo monotonic_cst. Give the constraints to the booster "
                "instead, as in monotone={'age': 1}, with the learner 'tree'."
            )
        self.takes = capabilities(self.estimator)

    def prepare(self, data: Data) -> Proposer:
        return _Refitter(self, data)

    def proposal(self, step: EstimatorStep, data: Data) -> Proposal:
        """What to propose, given this round's fitted clones."""
        direction = step.predict(data.X)
        if not self.is_tree or not hasattr(step.estimators[0], "apply"):
            return Proposal(step, direction)
        X = _own(data.X, step.columns)
        found = [np.asarray(e.apply(X)) for e in step.estimators]
        if found[0].size != len(direction):
            raise ValueError(f"base_estimator_is_tree: {self.estimator!r} is not a single tree.")
        ids, leaves = zip(*(np.unique(f.ravel(), return_inverse=True) for f in found), strict=True)
        values = np.zeros((len(ids), max(map(len, ids))))
        for output, leaf in enumerate(leaves):
            values[output, leaf] = direction[:, output]
        leafy = EstimatorLeaves(step.estimators, step.columns, list(ids), values)
        return LeafProposal(leafy, np.column_stack(leaves), values)


class _Refitter(Proposer):
    def __init__(self, learner: EstimatorLearner, data: Data) -> None:
        self.learner, self.data = learner, data
        self.keyword = weight_keyword(learner.estimator)
        self.unseeded = unseeded(learner.estimator)

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: Sample) -> Proposal:
        X = self.data.X
        if sample.rows is not None:
            X, gradient, hessian = X[sample.rows], gradient[sample.rows], hessian[sample.rows]
        weighted = self.keyword is not None and hessian.strides[0] != 0
        mean = hessian.mean(axis=0)
        if weighted:
            own = np.ones(self.data.X.shape[0]) if self.data.weight is None else self.data.weight
            own = own if sample.weight is None else own * sample.weight
            own = (own if sample.rows is None else own[sample.rows])[:, None]
            hessian = np.maximum(hessian, LEAST_HESSIAN * mean * own / own.mean())
        target = -gradient / (hessian if weighted else mean)
        size = np.abs(target).max()
        is_usual = size == 0 or SMALLEST_TARGET < size < LARGEST_TARGET
        factor = 1.0 if is_usual else 2.0 ** np.round(np.log2(size))  # This scales exactly.
        fitted = []
        for output in range(target.shape[1]):
            estimator = clone(self.learner.estimator, safe=False)
            if self.unseeded:
                estimator.set_params(**dict.fromkeys(self.unseeded, sample.seed))
            weights = {self.keyword: hessian[:, output] / mean[output]} if weighted else {}
            _fit_on_array(estimator, _own(X, sample.columns), target[:, output] / factor, weights)
            fitted.append(estimator)
        return self.learner.proposal(EstimatorStep(fitted, sample.columns, factor), self.data)


def _fit_on_array(
    estimator: BaseEstimator, X: Matrix, y: np.ndarray, weights: dict[str, np.ndarray]
) -> None:
    try:
        fit_estimator(estimator, X, y, **weights)
    except ValueError as error:
        if "dataframe" not in str(error).lower():
            raise
        raise ValueError(
            f"{str(error).rstrip('.')}. A learner gets an array of numbers, whatever X was. To "
            "hold it to some columns, write plugboost.EstimatorLearner(estimator, columns=[...])."
        ) from error


def _own(X: Matrix, columns: np.ndarray | None) -> Matrix:
    """A copy, since an estimator may work in place (``copy_X=False``) on the caller's data."""
    return copy.deepcopy(X) if columns is None else X[:, columns]


def weight_keyword(estimator: BaseEstimator) -> Any:
    """The keyword by which an estimator's ``fit`` takes sample weights, or None."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def unseeded(estimator: BaseEstimator) -> list[str]:
    """The keys of the seeds that are left open in an estimator and its parts."""
    params: dict[str, Any] = getattr(estimator, "get_params", dict)()
    return [k for k, v in params.items() if k.rpartition("__")[2] == "random_state" and v is None]


def fit_estimator(estimator: BaseEstimator, X: Matrix, y: np.ndarray, **keywords: Any) -> None:
    """``estimator.fit``, with `keywords` written as for scikit-learn without metadata routing.

    That setting belongs to a thread, and the result must not. So it is switched on for a pipeline
    whose steps have all said whether they want the weights, and off for everything else.
    """
    keyword = weight_keyword(estimator) if isinstance(estimator, Pipeline) else None
    routes = keywords.keys() == {keyword} and _requests_weights(estimator)
    with config_context(enable_metadata_routing=routes):
        estimator.fit(X, y, **{"sample_weight": keywords[str(keyword)]} if routes else keywords)


def _requests_weights(pipeline: Pipeline) -> bool:
    try:
        if not get_routing_for_object(pipeline[-1]).consumes("fit", ["sample_weight"]):
            return False
        get_routing_for_object(pipeline).route_params(caller="fit", params={"sample_weight": 1})
    except (UnsetMetadataPassedError, NotImplementedError):
        return False
    return True


def capabilities(estimator: BaseEstimator) -> frozenset[str]:
    """What a foreign estimator takes, in the words of `Learner.takes`."""
    tags = get_tags(estimator).input_tags if hasattr(estimator, "__sklearn_tags__") else None
    takes = {
        "weights": weight_keyword(estimator) is not None,
        "missing": tags is not None and tags.allow_nan,
        "sparse": tags is None or tags.sparse,
    }
    return frozenset(name for name, yes in takes.items() if yes)


def learner_name(spec: object) -> str:
    """What results and messages call a learner."""
    if type(spec) is EstimatorLearner:
        return type(spec.estimator).__name__
    return registry.label("learner", spec)


def as_learner(spec: object, is_tree: bool = False) -> Learner:
    """A learner from a name, a learner or a regressor, which a plugin's adapter may claim."""
    found = registry.resolve("learner", spec)
    if type(found) is EstimatorLearner:
        learner = as_learner(found.estimator, is_tree or found.is_tree)
        learner.columns, learner.outputs = found.columns, found.outputs
        return learner
    if isinstance(found, Learner):
        return copy.copy(found)
    is_classifier = hasattr(found, "__sklearn_tags__") and get_tags(found).classifier_tags
    if is_classifier or not (hasattr(found, "fit") and hasattr(found, "predict")):
        raise TypeError(
            "A weak learner is a name, a plugboost.Learner or a scikit-learn regressor (for "
            f"classification too), not {spec!r}."
        )
    for adapter in registry.entries("adapter"):
        if adapter.cls.claims(found):
            return adapter.cls(found)
    return EstimatorLearner(found, is_tree)
