"""Any scikit-learn estimator as a contender. It keeps its settings, and gets a table it can use."""

import io
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from plugboost import Model, Team, View
from plugboost.comparison.contenders import (
    Contender,
    FittedContender,
    from_predictions,
    from_probabilities,
    rescored,
)
from plugboost.comparison.folds import OuterFold, group_order
from plugboost.comparison.trials import Trials
from plugboost.toolkit import (
    Schema,
    Source,
    capabilities,
    fit_estimator,
    read_offset,
    weight_keyword,
)

# For the libraries that take pandas categories: what to set where the user has not.
BOOSTERS: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1},
    "xgboost": {},
    "catboost": {"logging_level": "Silent", "allow_writing_files": False},
}
CLASS_WEIGHTS = ("class_weight", "class_weights", "scale_pos_weight", "is_unbalance")
# What these libraries use for a parameter that is not set. CatBoost's rate depends on the table.
UNSET = {
    "xgboost": {"learning_rate": 0.3},
    "catboost": {"learning_rate": 0.05, "depth": 6, "l2_leaf_reg": 3},
}
# What ``tune=`` searches, of the names that an estimator has: as in `Backend.space`.
PENALTY = 1e-4, 1e4
SPACE = {
    "learning_rate": (0.01, 0.5),
    "C": PENALTY,
    "n_neighbors": (1, 100),
    **dict.fromkeys(["num_leaves", "max_leaf_nodes"], (3, 256)),
    **dict.fromkeys(["max_depth", "depth"], (2, 12)),
    **dict.fromkeys(["min_child_samples", "min_samples_leaf"], (1, 100)),
    **dict.fromkeys(["reg_lambda", "l2_regularization", "l2_leaf_reg"], (0.01, 100.0)),
    **dict.fromkeys(["colsample_bytree", "max_features"], (0.3, 1.0)),
}
SAME_AS = {
    "learning_rate": ("eta",),
    "depth": ("max_depth",),
    "l2_leaf_reg": ("reg_lambda",),
    "verbose": ("verbosity",),
    "logging_level": ("verbose", "silent", "verbose_eval"),
    "random_state": ("random_seed", "seed"),
    "n_jobs": ("num_threads", "nthread"),
}


@dataclass(frozen=True, eq=False)
class SklearnContender(Contender):
    is_rival = True
    estimator: Any
    unit_weights: bool = False  # Whether its weights are scaled to a mean of 1.

    def _settings(self) -> dict[str, Any]:
        """The predictor's parameters, which trials may change; none if a search sets them."""
        chain = _chain(self.estimator)
        if any(map(_is_search, chain)) or isinstance(chain[-1], Model):
            return {}
        params = chain[-1].get_params(deep=False)
        unset = UNSET.get(_library(chain[-1]), {})
        own = {self._name_of(name): value for name, value in unset.items()}
        return params | {name: value for name, value in own.items() if params.get(name) is None}

    def _name_of(self, setting: str) -> str:
        """The name under which the user has set it, since a library may refuse to get two."""
        params = self._last.get_params(deep=False)
        names = setting, *SAME_AS.get(setting, ())
        return next((name for name in names if params.get(name) is not None), setting)

    @property
    def learning_rate(self) -> float | None:
        rate = self._settings().get(self._name_of("learning_rate"))
        return float(rate) if isinstance(rate, numbers.Real) else None

    def at_rate(self, rate: float) -> Contender:
        return self.with_draw({"learning_rate": rate})

    def retried(self, trials: Trials) -> Contender:
        """Boosters have thresholds on sums of weights, so small weights alone can stop one."""
        weighted = [] if trials.fold.train.weight is None else [replace(self, unit_weights=True)]
        return Contender.retried(trials.best([self, *weighted]), trials)

    def space(self) -> dict[str, tuple[float, float]]:
        settings, is_linear = self._settings(), "linear_model" in type(self._last).__module__
        space = {name: ends for name, ends in SPACE.items() if name in settings}
        space.pop("learning_rate", None)  # It may be a schedule's name, or be set as ``eta``.
        space |= {} if self.learning_rate is None else {"learning_rate": SPACE["learning_rate"]}
        return space | ({"alpha": PENALTY} if is_linear and "alpha" in settings else {})

    @property
    def _last(self) -> Any:
        return _chain(self.estimator)[-1]

    def with_draw(self, settings: dict[str, Any]) -> Contender:
        changed = replace(self, estimator=clone(self.estimator))
        changed._last.set_params(**{self._name_of(name): settings[name] for name in settings})
        return changed

    def fit(self, fold: OuterFold) -> FittedContender:
        model, loss = fold.problem.model, fold.resolved
        estimator = clone(self.estimator)
        chain = _chain(estimator)
        _fill_in(chain, Team(model.n_jobs).n_threads, model.random_state)
        keyword = weight_keyword(next(each for each in chain if not _is_search(each)))
        if isinstance(chain[-1], Model):
            weight = fold.train.given_weight
            weights = {} if weight is None else {keyword: weight}
            fit_estimator(estimator, fold.train.X, fold.train.y, **weights)
            return FittedContender(
                lambda X: rescored(*_raw_of(estimator, X), loss),
                estimator,
                params=_params_of(estimator),
            )

        schema, rows = fold.problem.read(fold.train)
        train, targets, unmatched = (
            fold.train,
            rows.targets,
            ["It keeps its own loss and settings."],
        )
        if any(chain[-1].get_params().get(name) for name in CLASS_WEIGHTS):
            targets = replace(targets, weight=train.given_weight)  # Not the model's on top.
        features, given = _table_for(chain, schema, rows.X, unmatched)
        if targets.group is not None and type(estimator).__name__.endswith("Ranker"):
            order = group_order(targets)
            ids = np.unique(targets.group[order], return_inverse=True)[1]
            train, targets = train[order], targets[order]
            forms = {"qid": ids, "group_id": ids, "group": np.bincount(ids)}
            name = next(name for name in forms if has_fit_parameter(estimator, name))
            given[name] = forms[name]
        y, weight, offset = targets.y, targets.weight, targets.offset
        if loss.n_classes:
            y = y.astype(np.intp) if _library(chain[-1]) == "xgboost" else train.y
        if offset is not None:
            if not (loss.link.is_identity or (loss.link.is_log and y.ndim == 1)):
                raise ValueError(
                    f"A scikit-learn estimator cannot take an offset under the {loss.link.name} "
                    "link."
                )
            y, exposure = loss.link.without_offset(y, offset)
            weight = weight if exposure is None else targets.weigh(exposure)
        if weight is not None and self.unit_weights:
            weight = weight / weight.mean()
        if weight is not None and keyword is None:
            unmatched.append("It takes no sample weights, so it was fitted without them.")
        elif weight is not None:
            given[keyword] = weight
        if targets.group is not None and _is_search(estimator):
            given |= {"groups": targets.group} if "Group" in type(estimator.cv).__name__ else {}
        if model.monotone:
            unmatched.append("It was not given the monotone constraints.")
        if model.interactions is not None:
            unmatched.append("It was not given the limits on interactions.")
        if has_fit_parameter(estimator, "log_cerr"):  # A silent CatBoost still remarks on rates.
            given["log_cerr"] = io.StringIO()
        fit_estimator(estimator, features(train.X), y, **given)

        def predict(X: Any) -> np.ndarray:
            if loss.multilabel:
                raw = from_predictions(_by_label(estimator, features(X)), loss)
            elif loss.n_classes:
                raw = from_probabilities(np.asarray(estimator.predict_proba(features(X))), loss)
            else:
                raw = from_predictions(estimator.predict(features(X)), loss)
            source = Source(X)
            offset = read_offset(schema, source, range(source.shape[0]))
            return raw if offset is None else raw + offset

        stored = getattr(estimator, "best_estimator_", estimator)
        return FittedContender(predict, stored, params=_params_of(estimator), unmatched=unmatched)


def _by_label(estimator: Any, X: Any) -> np.ndarray:
    """Each label's probability. Some estimators give a matrix for each, of the values it had."""
    found = estimator.predict_proba(X)
    if not isinstance(found, list):
        return found
    pairs = zip(found, estimator.classes_, strict=True)
    return np.column_stack([matrix @ np.asarray(values, float) for matrix, values in pairs])


def _params_of(estimator: Any) -> dict[str, Any]:
    """Those of a fitted estimator's predictor, as any search has chosen them."""
    while isinstance(estimator, Pipeline) or _is_search(estimator):
        estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator.best_estimator_
    return estimator.get_params(deep=False)


def _is_search(estimator: Any) -> bool:
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit"))


def _chain(estimator: Any) -> list[Any]:
    """The estimator and what it wraps, through searches and pipelines, down to the predictor."""
    if isinstance(estimator, Pipeline):
        return [estimator, *_chain(estimator[-1])]
    return [estimator, *(_chain(estimator.estimator) if _is_search(estimator) else ())]


def _library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def _fill_in(chain: list[Any], n_threads: int, seed: int) -> None:
    """Give it the model's threads and seed, and silence, wherever the user has left them open."""
    for each in chain:
        params, wanted = each.get_params(deep=False), {}
        if each is chain[-1]:
            wanted = dict(BOOSTERS.get(_library(each), {}))
            if _library(each) == "catboost":  # It lists only the parameters that are set.
                wanted |= {"thread_count": n_threads, "random_state": seed}
            elif _library(each) == "lightgbm":  # As by its own default.
                wanted |= {"n_jobs": min(n_threads, joblib.cpu_count(only_physical_cores=True))}
            elif {"n_jobs", "n_estimators"} <= params.keys():
                wanted |= {"n_jobs": n_threads}
        wanted |= {"random_state": seed} if "random_state" in params else {}
        for name, value in wanted.items():
            if all(params.get(alias) is None for alias in (name, *SAME_AS.get(name, ()))):
                each.set_params(**{name: value})


def _raw_of(estimator: Any, X: Any) -> tuple[np.ndarray, Any]:
    """The raw scores and link of a plugboost model inside searches and pipelines."""
    if isinstance(estimator, Pipeline):
        return _raw_of(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    if _is_search(estimator):
        return _raw_of(estimator.best_estimator_, X)
    return estimator.predict_raw(X), estimator.link_


def _table_for(
    chain: list[Any], schema: Schema, matrix: Any, unmatched: list[str]
) -> tuple[Callable[[Any], Any], dict[str, Any]]:
    """A function from the user's table to the estimator's, and keywords for its ``fit``."""
    last, categories = chain[-1], np.flatnonzero(schema.levels)
    if any(isinstance(each, Pipeline) for each in chain):  # It does its own encoding.
        return lambda X: _drop_roles(schema, Source(X)), {}
    native = _library(last) in BOOSTERS or hasattr(last, "categorical_features")
    if native and schema.named and find_spec("pandas"):
        is_catboost = has_fit_parameter(last, "cat_features")
        if _library(last) == "xgboost":
            last.set_params(enable_categorical=True)
        told = is_catboost and last.get_params().get("cat_features") is None
        given = {"cat_features": categories.tolist()} if told else {}
        return lambda X: _as_pandas(schema, schema.matrix(Source(X)), is_catboost), given
    takes = capabilities(last) | ({"missing", "sparse"} if _library(last) in BOOSTERS else set())
    everything = np.arange(len(schema.features))
    view = View.learn(matrix, schema.levels, everything, takes, type(last).__name__)
    if len(categories):
        unmatched.append("Categories were one-hot encoded for it.")
    if (
        "missing" not in takes
        and np.isnan(matrix.data if sparse.issparse(matrix) else matrix).any()
    ):
        unmatched.append("Missing values were filled with the mean, and flagged, for it.")
    return lambda X: view(schema.matrix(Source(X))), {}


def _drop_roles(schema: Schema, source: Source) -> Any:
    if source.labels is None:
        return source.matrix[:, list(schema.features)]
    return source.frame[:, list(schema.features)].to_native()


def _as_pandas(schema: Schema, matrix: np.ndarray, missing_is_level: bool) -> Any:
    import pandas as pd

    columns: dict[str, Any] = {}
    for name, n_levels, values in zip(schema.names, schema.levels, matrix.T, strict=True):
        if n_levels:
            codes = np.nan_to_num(values, nan=n_levels if missing_is_level else -1).astype(int)
            values = pd.Categorical.from_codes(codes, range(n_levels + missing_is_level))
        columns[name] = values
    return pd.DataFrame(columns)
