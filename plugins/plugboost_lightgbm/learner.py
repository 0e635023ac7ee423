"""The weak learner ``"lightgbm"``, and the adapter for ``LGBMRegressor`` objects."""

from typing import Any

import plugboost as pb
from plugboost_lightgbm import keywords
from plugboost_trees.borrowed import BorrowedEstimator, BorrowedTree


class LightGBM(BorrowedTree):
    """A tree grown by LightGBM, which bins the rows once. For the arguments see `BorrowedTree`."""

    @staticmethod
    def read_keywords(params: dict[str, Any]) -> dict[str, Any]:
        return keywords.read(params, ["rounds"], "learner")

    def prepare(self, data: pb.Data, centre: bool = False) -> pb.Proposer:
        from plugboost_lightgbm.proposer import LightGBMProposer

        return LightGBMProposer(self, data, centre)


class LGBMAdapter(BorrowedEstimator):
    claimed = ("lightgbm", "LGBMRegressor")

    @staticmethod
    def translate(params: dict[str, Any]) -> LightGBM:
        params = keywords.main_names(keywords.of_estimator(params))[0]
        squared_error = ["l2", "mse", "regression", "regression_l2"]
        pb.check_names([params.pop("objective", "l2")], squared_error, "objective")
        pb.check_names([params.pop("boosting")], ["gbdt"], "boosting_type")
        return LightGBM(rounds=params.pop("num_iterations"), **params)
