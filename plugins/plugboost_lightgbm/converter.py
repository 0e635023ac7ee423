"""The converter ``"lightgbm"``. It imports LightGBM only when it is used."""

from typing import Any

import plugboost as pb


class LightGBMConverter:
    @staticmethod
    def read(source: Any) -> pb.Model:
        from plugboost_lightgbm.parameters import to_estimator

        return to_estimator(source)
