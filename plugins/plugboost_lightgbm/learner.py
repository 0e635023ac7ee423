"""The weak learner ``"lightgbm"``, and the adapter for ``LGBMRegressor`` objects."""

import sys
from dataclasses import dataclass
from typing import Any

import plugboost as pb
from plugboost_lightgbm import keywords
from plugboost_trees.borrowed import BorrowedTree


class LightGBM(BorrowedTree):
    """A tree grown by LightGBM, which bins the rows once. For the arguments see `BorrowedTree`."""

    @staticmethod
    def read_keywords(params: dict[str, Any]) -> dict[str, Any]:
        return keywords.read(params, ["rounds"], "learner")

    def prepare(self, data: pb.Data, centre: bool = False) -> pb.Proposer:
        from plugboost_lightgbm.proposer import LightGBMProposer

        return LightGBMProposer(self, data, centre)


@dataclass(eq=False, repr=False)
class LGBMAdapter(pb.Learner):
    """An ``LGBMRegressor`` as a `LightGBM` learner: each step has its ``n_estimators`` trees."""

    estimator: Any
    takes = LightGBM.takes

    @staticmethod
    def claims(estimator: Any) -> bool:
        library = sys.modules.get("lightgbm")
        return type(estimator) is getattr(library, "LGBMRegressor", None) and bool(
            _as_learner(estimator)
        )

    def prepare(self, data: pb.Data) -> pb.Proposer:
        learner = _as_learner(self.estimator)
        assert learner is not None
        return learner.prepare(data, centre=True)


def _as_learner(estimator: Any) -> LightGBM | None:
    """None for what is not plain boosted trees on squared error, such as DART or linear leaves."""
    params = {name: value for name, value in estimator.get_params().items() if value is not None}
    for unused in "importance_type", "n_jobs", "metric":
        params.pop(unused, None)
    plain = params.pop("boosting_type") == "gbdt"
    plain &= params.pop("objective", "l2") in ("l2", "mse", "regression", "regression_l2")
    if not plain or not isinstance(params.get("random_state", 0), int):
        return None
    try:
        return LightGBM(rounds=params.pop("n_estimators"), **params)
    except ValueError:
        return None
