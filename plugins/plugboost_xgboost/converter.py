"""The converter ``"xgboost"``. It imports XGBoost only when it is used."""

from typing import Any

import plugboost as pb


class XGBoostConverter:
    @staticmethod
    def read(source: Any) -> pb.Model:
        from plugboost_xgboost.parameters import to_estimator

        return to_estimator(source)
