"""The weak learner ``"xgboost"``, and the adapter for ``XGBRegressor`` objects."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees.borrowed import BorrowedTree
from plugboost_xgboost import keywords

# What an ``XGBRegressor`` means by leaving a parameter at None.
DEFAULTS = {
    "n_estimators": 100,
    "learning_rate": 0.3,
    "max_depth": 6,
    "max_leaves": 0,
    "max_bin": 256,
    "grow_policy": "depthwise",
    "min_child_weight": 1.0,
    "reg_lambda": 1.0,
}


class XGBoost(BorrowedTree):
    """A tree grown by XGBoost, which bins the rows once. For the arguments see `BorrowedTree`.

    XGBoost limits a leaf's hessian, not its rows, so `min_samples_leaf` counts average rows.
    """

    @staticmethod
    def read_keywords(params: dict[str, Any]) -> dict[str, Any]:
        return keywords.read(params, ["rounds"], "learner")

    def prepare(self, data: pb.Data, centre: bool = False) -> pb.Proposer:
        pb.require("xgboost", "xgboost")
        from plugboost_xgboost.proposer import XGBoostProposer

        return XGBoostProposer(self, data, centre)


@dataclass(eq=False, repr=False)
class XGBAdapter(pb.Learner):
    """An ``XGBRegressor`` as an `XGBoost` learner: each step has its ``n_estimators`` trees."""

    estimator: Any
    takes = XGBoost.takes

    @staticmethod
    def claims(estimator: Any) -> bool:
        library = sys.modules.get("xgboost")
        return type(estimator) is getattr(library, "XGBRegressor", None) and bool(
            _as_learner(estimator)
        )

    def prepare(self, data: pb.Data) -> pb.Proposer:
        learner = _as_learner(self.estimator)
        assert learner is not None
        return learner.prepare(data, centre=True)


def _as_learner(estimator: Any) -> XGBoost | None:
    """None for what is not plain boosted trees on squared error, such as DART."""
    given = {name: value for name, value in estimator.get_params().items() if value is not None}
    params = DEFAULTS | given
    for unused in "importance_type", "n_jobs", "eval_metric", "enable_categorical":
        params.pop(unused, None)
    plain = params.pop("booster", "gbtree") == "gbtree" and np.isnan(params.pop("missing"))
    plain &= params.pop("objective", "reg:squarederror") == "reg:squarederror"
    if not plain or not isinstance(params.get("random_state", 0), int):
        return None
    try:
        return XGBoost(rounds=params.pop("n_estimators"), **params)
    except ValueError:
        return None
