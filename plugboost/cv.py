"""The CV estimators, and the mix that they use by default."""

from plugboost.estimators.cross_validated import (
    BoostingClassifierCV,
    BoostingCV,
    BoostingRegressorCV,
)
from plugboost.estimators.defaults import default_mix

__all__ = ["BoostingCV", "BoostingClassifierCV", "BoostingRegressorCV", "default_mix"]
