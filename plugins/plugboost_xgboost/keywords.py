"""XGBoost's keywords. It only warns of one that it does not know, so they are checked here."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import plugboost as pb

ALIASES = {
    "max_bin": "max_bins",
    "eta": "learning_rate",
    "alpha": "reg_alpha",
    "lambda": "reg_lambda",
    "min_split_loss": "gamma",
    "random_state": "seed",
    "n_jobs": "nthread",
}
KEYWORDS = """
    max_leaves max_depth min_samples_leaf l2 min_child_weight max_delta_step grow_policy subsample
    colsample_bytree colsample_bylevel colsample_bynode max_cat_threshold max_cat_to_onehot
    interaction_constraints max_cached_hist_node verbosity tree_method
""".split()  # noqa: SIM905


def read(params: dict[str, Any], more: Iterable[str], what: str) -> dict[str, Any]:
    """`params` under their main names. `more` are further names to accept."""
    known = [*KEYWORDS, *ALIASES, *ALIASES.values(), *more]
    pb.check_keywords(params, known, f"keyword of the {what} 'xgboost'")
    pb.check_names([params.get("tree_method", "hist")], ["hist", "auto"], "tree_method")
    return {ALIASES.get(name, name): value for name, value in params.items()}


def tree_params(tree: Any) -> dict[str, Any]:
    """XGBoost's parameters for the size of a tree that has our keywords as attributes."""
    return {
        "tree_method": "hist",
        "grow_policy": "lossguide" if tree.max_leaves else "depthwise",
        "max_leaves": tree.max_leaves or 0,
        "max_depth": tree.max_depth or 0,
        "max_bin": tree.max_bins,
    }


def column_params(levels: np.ndarray) -> dict[str, Any]:
    """What tells a ``DMatrix`` which columns are categories."""
    if not levels.any():
        return {}
    return {"feature_types": np.where(levels, "c", "q").tolist(), "enable_categorical": True}
