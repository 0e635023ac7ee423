"""The converter ``"lightgbm"``. It imports LightGBM only when it is used."""

from typing import Any

import plugboost as pb


class LightGBMConverter:
    @staticmethod
    def read(source: Any) -> pb.Model:
        from plugboost_lightgbm import importing

        return importing.read(source)

    @staticmethod
    def write(model: pb.Model, without_offset: bool = False) -> Any:
        from plugboost_lightgbm import exporting

        return exporting.write(model, without_offset)
