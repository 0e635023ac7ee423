"""LightGBM as a weak learner, and as a backend to compare with."""

import plugboost as pb
from plugboost_lightgbm.backend import LightGBMBackend
from plugboost_lightgbm.converter import LightGBMConverter
from plugboost_lightgbm.learner import LGBMAdapter, LightGBM

__all__ = ["LightGBM", "LightGBMBackend"]


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"lightgbm": LightGBM}


@pb.hookimpl
def plugboost_adapters() -> dict[str, type]:
    return {"LGBMRegressor": LGBMAdapter}


@pb.hookimpl
def plugboost_backends() -> dict[str, type]:
    return {"lightgbm": LightGBMBackend}


@pb.hookimpl
def plugboost_converters() -> dict[str, type]:
    return {"lightgbm": LightGBMConverter}
