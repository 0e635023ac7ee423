"""What the estimators of LightGBM, XGBoost and CatBoost need beyond scikit-learn's interface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils.validation import has_fit_parameter

from plugboost import LIGHTGBM_NAMES
from plugboost.toolkit import Schema

# For the libraries that take pandas categories: what to set where the user has not.
BOOSTERS: dict[str, dict[str, Any]] = {
    "lightgbm": {"verbose": -1},
    "xgboost": {},
    "catboost": {"logging_level": "Silent", "allow_writing_files": False},
}
# What these libraries use for a parameter that is not set. CatBoost's rate depends on the table.
UNSET = {
    "xgboost": {"learning_rate": 0.3},
    "catboost": {"learning_rate": 0.05, "depth": 6, "l2_leaf_reg": 3},
}
SAME_AS = {
    "learning_rate": ("eta",),
    "n_estimators": ("iterations", "num_boost_round", "num_trees"),
    "depth": ("max_depth",),
    "l2_leaf_reg": ("reg_lambda",),
    "verbose": ("verbosity",),
    "logging_level": ("verbose", "silent", "verbose_eval"),
    "random_state": ("random_seed", "seed"),
    "n_jobs": ("num_threads", "nthread"),
}
CLASS_WEIGHTS = "class_weight", "class_weights", "auto_class_weights", "is_unbalance"
PATIENCE = "early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change"
# For a keyword of ``fit``, the libraries' names for the same of the rows that they stop on.
OF_HELD_ROWS = {
    "sample_weight": ("eval_sample_weight", "sample_weight_eval_set"),
    "group": ("eval_group",),
    "qid": ("eval_qid",),
}


def library(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def name_of(estimator: Any, setting: str) -> str:
    """The name under which a setting takes effect. Of two, a library ignores one or refuses."""
    given = [name for name, value in estimator.get_params(deep=False).items() if value is not None]
    if library(estimator) == "lightgbm" and (main := LIGHTGBM_NAMES.get(setting)):
        # Its main name wins, or else the shortest; but n_estimators yields to any other.
        names = [name for name in given if LIGHTGBM_NAMES.get(name) == main]
        return min(
            names, key=lambda n: (n == "n_estimators", n != main, len(n), n), default=setting
        )
    return next((name for name in (setting, *SAME_AS.get(setting, ())) if name in given), setting)


def class_weights(estimator: Any) -> list[str]:
    """The parameters by which it weighs classes."""
    params = estimator.get_params(deep=False)
    scaled = [] if params.get("scale_pos_weight") in (None, 1) else ["scale_pos_weight"]
    return [name for name in CLASS_WEIGHTS if np.any(params.get(name))] + scaled


def patience(estimator: Any) -> list[str]:
    """The parameters that make it stop early, on rows that its ``fit`` must be given."""
    params = estimator.get_params(deep=False) if library(estimator) in BOOSTERS else {}
    return [name for name in PATIENCE if params.get(name)]


def to_stop_on(estimator: Any, X: Any, y: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords of ``fit`` for held-out rows, from what it would be `given` to train on them."""
    found: dict[str, Any] = {"eval_set": [(X, y)]}
    if has_fit_parameter(estimator, "eval_X"):  # LightGBM's later name for it.
        found = {"eval_X": X, "eval_y": y}
    for name in given.keys() & OF_HELD_ROWS:
        found |= {k: [given[name]] for k in OF_HELD_ROWS[name] if has_fit_parameter(estimator, k)}
    return found | ({"verbose": False} if library(estimator) == "xgboost" else {})


def best_round(estimator: Any) -> int:
    """Of one that has stopped early, counting from 1."""
    if library(estimator) == "xgboost":
        return estimator.best_iteration + 1
    if library(estimator) == "catboost":
        return estimator.tree_count_
    return estimator.best_iteration_ or estimator.n_estimators_


def probabilities(estimator: Any, X: Any) -> np.ndarray:
    """A classifier's. Under an objective function LightGBM gives only raw scores."""
    if library(estimator) != "lightgbm" or not callable(estimator.objective):
        return np.asarray(estimator.predict_proba(X))
    raw = estimator.predict(X, raw_score=True)
    return special.softmax(raw if raw.ndim == 2 else np.outer(raw, [0, 1]), axis=1)


def as_pandas(schema: Schema, matrix: np.ndarray, missing_is_level: bool) -> Any:
    import pandas as pd

    columns: dict[str, Any] = {}
    for name, n_levels, values in zip(schema.names, schema.levels, matrix.T, strict=True):
        if n_levels:
            codes = np.nan_to_num(values, nan=n_levels if missing_is_level else -1).astype(int)
            values = pd.Categorical.from_codes(codes, range(n_levels + missing_is_level))
        columns[name] = values
    return pd.DataFrame(columns)
