"""CatBoost as a backend to compare with."""

import plugboost as pb
from plugboost_catboost.backend import CatBoostBackend

__all__ = ["CatBoostBackend"]


@pb.hookimpl
def plugboost_backends() -> dict[str, type]:
    return {"catboost": CatBoostBackend}
