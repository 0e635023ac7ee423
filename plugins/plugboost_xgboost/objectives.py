"""XGBoost's objectives beside our losses."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

import plugboost as pb

OBJECTIVES = {
    "l2": "reg:squarederror",
    "l1": "reg:absoluteerror",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "log_loss": "binary:logistic",
}
# It names the distribution of a time's logarithm, and not the time's.
NOISES = {"lognormal": "normal", "loglogistic": "logistic", "weibull": "extreme"}


def damping(params: Mapping[str, Any]) -> float:
    """How many times XGBoost's hessian is that of plugboost's loss, which shortens its steps.

    For K classes it doubles the true hessian, which plugboost multiplies by K / (K - 1). It
    doubles that of a ranked pair too.
    """
    if params.get("objective") == "count:poisson":
        return math.exp(params.get("max_delta_step", 0.7))
    if params.get("objective") in ("multi:softprob", "multi:softmax"):
        return 2 * (params["num_class"] - 1) / params["num_class"]
    return 2.0 if str(params.get("objective")).startswith("rank:") else 1.0


def capped(objective: dict[str, Any], max_step: float | None) -> dict[str, Any]:
    """With a cap on a leaf's value, as plugboost's hessian would give that value; None for none."""
    if objective.get("objective") == "count:poisson":
        # One parameter d is both the cap and the damping, so the cap in effect is d * exp(d).
        return objective | {"max_delta_step": float(special.lambertw(max_step or 0).real)}
    if not max_step:
        return objective
    return objective | {"max_delta_step": max_step / damping(objective)}


def refits_leaves() -> bool:
    """Whether XGBoost sets each leaf to its rows' quantile, as it did before version 3.4."""
    return _version() < (3, 4)


def _version() -> tuple[int, ...]:
    """That of the installed XGBoost. Parameters convert without one, as for the latest."""
    try:
        import xgboost
    except ImportError:
        return (99,)
    return tuple(map(int, xgboost.__version__.split(".")[:2]))


def bounds(task: "pb.comparison.Task", part: "pb.comparison.Part") -> dict[str, np.ndarray]:
    """The labels of its ``survival:aft``."""
    lower, second = part.y.T
    upper = second if task.loss_params.get("interval") else np.where(second == 1, lower, np.inf)
    return {"label_lower_bound": lower, "label_upper_bound": upper}


def built_in(task: "pb.comparison.Task") -> dict[str, Any] | None:
    """The parameters of XGBoost's own objective for the task's loss, if it has one."""
    loss, params, train = task.loss, task.loss_params, task.train
    if loss == "log_loss" and (task.n_classes or 0) > 2:
        return {"objective": "multi:softprob", "num_class": task.n_classes}
    if loss == "aft":
        noise = NOISES.get(params["distribution"], params["distribution"])
        scale = {"aft_loss_distribution_scale": math.exp(task.start[1])}
        return {"objective": "survival:aft", "aft_loss_distribution": noise} | scale
    if task.n_outputs > 1:
        return None
    if loss in ("l1", "quantile") and task.monotone.any() and refits_leaves():
        return None  # It refits them with no regard for constraints.
    if loss in OBJECTIVES:
        return {"objective": OBJECTIVES[loss]}
    if loss == "quantile":
        alpha = float(np.ravel(params["alpha"])[0])
        return {"objective": "reg:quantileerror", "quantile_alpha": alpha}
    if loss == "expectile" and _version() >= (3, 3):
        alpha = float(np.ravel(params["alpha"])[0])
        return {"objective": "reg:expectileerror", "expectile_alpha": alpha}
    if loss == "tweedie" and params["power"] < 2:
        return {"objective": "reg:tweedie", "tweedie_variance_power": params["power"]}
    if train.weight is not None:  # Its Cox and ranking objectives weigh rows in other ways.
        return None
    if loss == "cox":
        return {"objective": "survival:cox"}
    if loss == "lambdarank" and np.isin(train.y, range(31)).all():
        return {
            "objective": "rank:ndcg",
            "lambdarank_num_pair_per_sample": params["k"] or 10_000,
            "ndcg_exp_gain": params["gain"] == "exponential",
        }
    return None
