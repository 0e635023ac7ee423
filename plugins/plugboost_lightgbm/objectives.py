"""LightGBM's objectives beside our losses."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import plugboost as pb

NO_DAMPING = 1e-9  # LightGBM refuses a poisson_max_delta_step of 0.


def damping(params: Mapping[str, Any]) -> float:
    """How many times LightGBM's hessian is that of plugboost's loss, which shortens its steps.

    Only Poisson's differs. For K classes, both multiply the true hessian by K / (K - 1).
    """
    if params.get("objective") == "poisson":
        return math.exp(params.get("poisson_max_delta_step", 0.7))
    return 1.0


def built_in(task: "pb.comparison.Task") -> dict[str, Any] | None:
    """The parameters of LightGBM's own objective for the task's loss, if it has one."""
    loss, params, y = task.loss, task.loss_params, task.train.y
    if loss == "log_loss" and task.n_classes:
        many = {"objective": "multiclass", "num_class": task.n_classes}
        return many if task.n_classes > 2 else {"objective": "binary"}
    # It refuses constraints under the objectives whose leaves it refits.
    if task.n_outputs > 1 or (loss in ("l1", "quantile", "mape") and task.monotone.any()):
        return None
    if loss == "poisson":
        return {"objective": loss, "poisson_max_delta_step": NO_DAMPING}
    if loss in ("l2", "l1", "gamma"):
        return {"objective": loss}
    if loss == "mape":  # Its floor is 1.
        is_same = params["floor"] == 1 or np.abs(y).min() >= max(params["floor"], 1)
        return {"objective": loss} if is_same else None
    if loss == "log_loss":
        return {"objective": "cross_entropy"}
    if loss == "quantile":
        return {"objective": loss, "alpha": float(np.ravel(params["alpha"])[0])}
    if loss == "huber":
        return {"objective": loss, "alpha": float(np.ravel(params["delta"])[0])}
    if loss == "tweedie" and params["power"] < 2:
        return {"objective": loss, "tweedie_variance_power": params["power"]}
    if loss == "lambdarank" and np.isin(y, range(31)).all():
        gains = {} if params["gain"] == "exponential" else {"label_gain": list(range(31))}
        return {"objective": loss, "lambdarank_truncation_level": params["k"] or 10_000} | gains
    return None
