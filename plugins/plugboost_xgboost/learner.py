"""The weak learner ``"xgboost"``, and the adapter for ``XGBRegressor`` objects."""

from typing import Any

import plugboost as pb
from plugboost_trees.borrowed import BorrowedEstimator, BorrowedTree
from plugboost_xgboost import keywords

# What an ``XGBRegressor`` means by leaving a parameter at None.
DEFAULTS: dict[str, Any] = {
    "n_estimators": 100,
    "learning_rate": 0.3,
    "max_depth": 6,
    "max_leaves": 0,
    "max_bin": 256,
    "grow_policy": "depthwise",
    "min_child_weight": 1.0,
    "reg_lambda": 1.0,
}
PLAIN = {"objective": "reg:squarederror", "booster": "gbtree", "missing": "nan"}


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


class XGBAdapter(BorrowedEstimator):
    claimed = ("xgboost", "XGBRegressor")

    @staticmethod
    def translate(params: dict[str, Any]) -> XGBoost:
        params = DEFAULTS | params
        for name, plain in PLAIN.items():
            pb.check_names([str(params.pop(name, plain))], [plain], name)
        return XGBoost(rounds=params.pop("n_estimators"), **params)
