"""LightGBM's objectives beside our losses."""

import math
from collections.abc import Mapping
from typing import Any


def damping(params: Mapping[str, Any]) -> float:
    """How many times LightGBM's hessian is that of plugboost's loss, which shortens its steps.

    Only Poisson's differs. For K classes, both multiply the true hessian by K / (K - 1).
    """
    if params.get("objective") == "poisson":
        return math.exp(params.get("poisson_max_delta_step", 0.7))
    return 1.0
