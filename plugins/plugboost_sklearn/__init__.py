"""scikit-learn's trees as plain steps, and its histogram booster as a backend to compare with."""

import plugboost as pb
from plugboost_sklearn.adapter import TreeAdapter
from plugboost_sklearn.backend import SklearnBackend

__all__ = ["SklearnBackend"]


@pb.hookimpl
def plugboost_adapters() -> dict[str, type]:
    return {"sklearn_trees": TreeAdapter}


@pb.hookimpl
def plugboost_backends() -> dict[str, type]:
    return {"sklearn": SklearnBackend}
