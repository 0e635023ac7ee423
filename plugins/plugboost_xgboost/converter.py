"""The converter ``"xgboost"``. It imports XGBoost only when it is used."""

from collections.abc import Mapping
from typing import Any

import plugboost as pb


class XGBoostConverter:
    @staticmethod
    def read(source: Any) -> pb.Model:
        from plugboost_xgboost.parameters import to_estimator

        if isinstance(source, Mapping):
            return to_estimator(source)
        pb.require("xgboost", "xgboost")
        from plugboost_xgboost import importing

        return importing.read(source)
