"""Smooth weak learners: ridge regression on lines, on curves, and on kernels."""

import plugboost as pb
from plugboost_smooth.adapter import Coefficients, LinearModel
from plugboost_smooth.kernel import Kernel
from plugboost_smooth.linear import Linear
from plugboost_smooth.network import Network, Networks
from plugboost_smooth.spline import Spline
from plugboost_smooth.steps import Expansion

__all__ = [
    "Coefficients",
    "Expansion",
    "Kernel",
    "Linear",
    "LinearModel",
    "Network",
    "Networks",
    "Spline",
]


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"linear": Linear, "spline": Spline, "kernel": Kernel, "network": Network}


@pb.hookimpl
def plugboost_steps() -> dict[str, type]:
    return {"expansion": Expansion, "coefficients": Coefficients, "networks": Networks}


@pb.hookimpl
def plugboost_adapters() -> dict[str, type]:
    return {"linear_model": LinearModel}
