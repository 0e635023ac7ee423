"""XGBoost as a weak learner, and as a backend to compare with."""

import plugboost as pb
from plugboost_xgboost.backend import XGBoostBackend
from plugboost_xgboost.converter import XGBoostConverter
from plugboost_xgboost.learner import XGBAdapter, XGBoost

__all__ = ["XGBoost", "XGBoostBackend"]


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"xgboost": XGBoost}


@pb.hookimpl
def plugboost_adapters() -> dict[str, type]:
    return {"XGBRegressor": XGBAdapter}


@pb.hookimpl
def plugboost_backends() -> dict[str, type]:
    return {"xgboost": XGBoostBackend}


@pb.hookimpl
def plugboost_converters() -> dict[str, type]:
    return {"xgboost": XGBoostConverter}
