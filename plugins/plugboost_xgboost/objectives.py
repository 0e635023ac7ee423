"""XGBoost's objectives beside our losses."""

import math
from collections.abc import Mapping
from typing import Any


def damping(params: Mapping[str, Any]) -> float:
    """How many times XGBoost's hessian is that of plugboost's loss, which shortens its steps.

    For K classes it doubles the true hessian, which plugboost multiplies by K / (K - 1).
    """
    if params.get("objective") == "count:poisson":
        return math.exp(params.get("max_delta_step", 0.7))
    if params.get("objective") in ("multi:softprob", "multi:softmax"):
        return 2 * (params["num_class"] - 1) / params["num_class"]
    return 1.0
