"""Any scikit-learn estimator as a contender. It keeps its settings, and gets a table it can use."""

import io
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from plugboost import Model, Team, View
from plugboost.comparison import boosters
from plugboost.comparison.boosters import BOOSTERS, UNSET, library
from plugboost.comparison.chains import (
    chain_of,
    end_of,
    fill_in,
    is_search,
    params_of,
    weight_name,
    without,
)
from plugboost.comparison.contenders import (
    Contender,
    FittedContender,
    from_predictions,
    from_probabilities,
    rescored,
)
from plugboost.comparison.folds import OuterFold, Table, group_order
from plugboost.comparison.trials import Trials
from plugboost.toolkit import (
    Schema,
    Source,
    Targets,
    capabilities,
    fit_estimator,
    read_offset,
)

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


@dataclass(frozen=True, eq=False)
class SklearnContender(Contender):
    is_rival = True
    estimator: Any
    unit_weights: bool = False  # Whether its weights are scaled to a mean of 1.

    def _settings(self) -> dict[str, Any]:
        """The predictor's parameters, which trials may change; none if a search sets them."""
        chain = chain_of(self.estimator)
        if any(map(is_search, chain)) or isinstance(chain[-1], Model):
            return {}
        params = chain[-1].get_params(deep=False)
        unset = UNSET.get(library(chain[-1]), {})
        own = {self._name_of(name): value for name, value in unset.items()}
        return params | {name: value for name, value in own.items() if params.get(name) is None}

    def _name_of(self, setting: str) -> str:
        return boosters.name_of(self._last, setting)

    @property
    def learning_rate(self) -> float | None:
        rate = self._settings().get(self._name_of("learning_rate"))
        return float(rate) if isinstance(rate, numbers.Real) else None

    def at_rate(self, rate: float) -> Contender:
        return self.with_draw({"learning_rate": rate})

    def retried(self, trials: Trials) -> Contender:
        """Weights alone can make it lose.

        Small ones meet a booster's thresholds, and its own class weights shift its probabilities.
        """
        options: list[Contender] = [self]
        if trials.fold.train.weight is not None:
            options.append(replace(self, unit_weights=True))
        if names := boosters.class_weights(self._last):
            options.append(replace(self, estimator=without(self.estimator, names)))
        return Contender.retried(trials.best(options), trials)

    def space(self) -> dict[str, tuple[float, float]]:
        settings, is_linear = self._settings(), "linear_model" in type(self._last).__module__
        space = {name: ends for name, ends in SPACE.items() if name in settings}
        space.pop("learning_rate", None)  # It may be a schedule's name, or be set as ``eta``.
        space |= {} if self.learning_rate is None else {"learning_rate": SPACE["learning_rate"]}
        return space | ({"alpha": PENALTY} if is_linear and "alpha" in settings else {})

    @property
    def _last(self) -> Any:
        return chain_of(self.estimator)[-1]

    def with_draw(self, settings: dict[str, Any]) -> "SklearnContender":
        changed = replace(self, estimator=clone(self.estimator))
        changed._last.set_params(**{self._name_of(name): settings[name] for name in settings})
        return changed

    def fit(self, fold: OuterFold) -> FittedContender:
        """One that stops early does so on a hold-out, and is then refitted on all rows."""
        if not (names := boosters.patience(self.estimator)):
            return self._fit(fold)
        rounds = boosters.best_round(self._fit(next(fold.inner()), stops=True).stored)
        plain = replace(self, estimator=without(self.estimator, names))
        fitted = plain.with_draw({"n_estimators": rounds})._fit(fold)
        note = "It stopped early on a fifth of its training rows, and was refitted on all."
        return replace(fitted, n_rounds=rounds, unmatched=[*fitted.unmatched, note])

    def _fit(self, fold: OuterFold, stops: bool = False) -> FittedContender:
        """If it `stops`, it does so on the fold's test rows."""
        model, loss = fold.problem.model, fold.resolved
        estimator = clone(self.estimator)
        chain = chain_of(estimator)
        fill_in(chain, Team(model.n_jobs).n_threads, model.random_state)
        if isinstance(chain[-1], Model):
            weight = fold.train.given_weight
            weights = {} if weight is None else {weight_name(chain): weight}
            fit_estimator(estimator, fold.train.X, fold.train.y, **weights)

            def scores(X: Any) -> np.ndarray:
                own, table = end_of(estimator, X)
                return rescored(own.predict_raw(table), own.link_, loss)

            return FittedContender(scores, estimator, params=params_of(estimator))

        schema, rows = fold.problem.read(fold.train)
        unmatched = ["It keeps its own loss and settings."]
        features, given = _table_for(chain, schema, rows.X, unmatched)
        X, y, of_rows = self._arguments(fold, fold.train, rows.targets)
        if stops:
            held, held_y, of_held = self._arguments(fold, fold.test, fold.targets)
            given |= boosters.to_stop_on(estimator, features(held), held_y, of_held)
        if has_fit_parameter(estimator, "log_cerr"):  # A silent CatBoost still remarks on rates.
            given["log_cerr"] = io.StringIO()
        fit_estimator(estimator, features(X), y, **given | of_rows)
        # On the model's own objective function, a booster predicts the model's raw scores.
        objective = getattr(chain[-1], "objective", None)
        gives_raw = callable(objective) and objective is getattr(loss.source, "function", None)

        def predict(X: Any) -> np.ndarray:
            if loss.multilabel:
                raw = from_predictions(_by_label(estimator, features(X)), loss)
            elif loss.n_classes:
                raw = from_probabilities(
                    boosters.probabilities(*end_of(estimator, features(X))), loss
                )
            else:
                found = estimator.predict(features(X))
                raw = found.reshape(len(found), -1) if gives_raw else from_predictions(found, loss)
            source = Source(X)
            offset = read_offset(schema, source, range(source.shape[0]))
            return raw if offset is None else raw + offset

        is_unweighted = getattr(model, "class_weight", None) is None
        weighs_alone = is_unweighted and bool(boosters.class_weights(chain[-1]))
        notes = {
            "It weighs classes and the compared loss does not, which shifts its probabilities.": (
                weighs_alone
            ),
            "It takes no sample weights, so it was fitted without them.": (
                weight_name(chain) is None
                and (rows.targets.weight is not None or (schema.offset and loss.link.is_log))
            ),
            "It was not given the monotone constraints.": model.monotone,
            "It was not given the limits on interactions.": model.interactions is not None,
        }
        return FittedContender(
            predict,
            getattr(estimator, "best_estimator_", estimator),
            params=params_of(estimator),
            unmatched=unmatched + [note for note, applies in notes.items() if applies],
            same_loss=not weighs_alone,
        )

    def _arguments(
        self, fold: OuterFold, table: Table, targets: Targets
    ) -> tuple[Any, np.ndarray, dict[str, Any]]:
        """For its ``fit`` on these rows: the user's table, the target, and weights and groups."""
        estimator, loss, given = self.estimator, fold.resolved, {}
        if boosters.class_weights(self._last):
            targets = replace(targets, weight=table.given_weight)  # Not the model's on top.
        if targets.group is not None and type(estimator).__name__.endswith("Ranker"):
            order = group_order(targets)
            ids = np.unique(targets.group[order], return_inverse=True)[1]
            table, targets = table[order], targets[order]
            forms = {"qid": ids, "group_id": ids, "group": np.bincount(ids)}
            name = next(name for name in forms if has_fit_parameter(estimator, name))
            given[name] = forms[name]
        y, weight, offset = targets.y, targets.weight, targets.offset
        if loss.n_classes:
            y = y.astype(np.intp) if library(self._last) == "xgboost" else table.y
        if offset is not None:
            if not (loss.link.is_identity or (loss.link.is_log and y.ndim == 1)):
                raise ValueError(
                    f"A scikit-learn estimator cannot take an offset under the {loss.link.name} "
                    "link."
                )
            y, exposure = loss.link.without_offset(y, offset)
            weight = weight if exposure is None else targets.weigh(exposure)
        if weight is not None and (keyword := weight_name(chain_of(estimator))):
            given[keyword] = weight / weight.mean() if self.unit_weights else weight
        if targets.group is not None and is_search(estimator):
            given |= {"groups": targets.group} if "Group" in type(estimator.cv).__name__ else {}
        return table.X, y, given


def _by_label(estimator: Any, X: Any) -> np.ndarray:
    """Each label's probability. Some estimators give a matrix for each, of the values it had."""
    found = estimator.predict_proba(X)
    if not isinstance(found, list):
        return found
    pairs = zip(found, estimator.classes_, strict=True)
    return np.column_stack([matrix @ np.asarray(values, float) for matrix, values in pairs])


def _table_for(
    chain: list[Any], schema: Schema, matrix: Any, unmatched: list[str]
) -> tuple[Callable[[Any], Any], dict[str, Any]]:
    """A function from the user's table to the estimator's, and keywords for its ``fit``."""
    last, categories = chain[-1], np.flatnonzero(schema.levels)
    if any(isinstance(each, Pipeline) for each in chain):  # It does its own encoding.
        return lambda X: _drop_roles(schema, Source(X)), {}
    native = library(last) in BOOSTERS or hasattr(last, "categorical_features")
    if native and schema.named and find_spec("pandas"):
        is_catboost = has_fit_parameter(last, "cat_features")
        if library(last) == "xgboost":
            last.set_params(enable_categorical=True)
        told = is_catboost and last.get_params().get("cat_features") is None
        given = {"cat_features": categories.tolist()} if told else {}
        return lambda X: boosters.as_pandas(schema, schema.matrix(Source(X)), is_catboost), given
    takes = capabilities(last) | ({"missing", "sparse"} if library(last) in BOOSTERS else set())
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
