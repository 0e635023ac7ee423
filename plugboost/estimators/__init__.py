"""The scikit-learn estimators: they read parameters and input, train, and keep the model."""

from plugboost.estimators.plain import (
    Boosting,
    BoostingClassifier,
    BoostingRanker,
    BoostingRegressor,
)

__all__ = ["Boosting", "BoostingClassifier", "BoostingRanker", "BoostingRegressor"]
