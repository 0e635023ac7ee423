"""The catalogue of losses and metrics, written on the contracts that any plugin has."""

import plugboost as pb
from plugboost_losses import links
from plugboost_losses.aft import AFT, AFTLink
from plugboost_losses.counts import Gamma, Poisson, Tweedie
from plugboost_losses.crps import CRPS
from plugboost_losses.distributions import LogNormal, NegativeBinomial, Normal, StudentT
from plugboost_losses.focal import Focal
from plugboost_losses.intervals import Coverage, IntervalScore
from plugboost_losses.metrics import (
    AUC,
    F1,
    MAE,
    R2,
    RMSE,
    Accuracy,
    AveragePrecision,
    Brier,
    Gini,
    Hamming,
)
from plugboost_losses.ordinal import Ordinal, OrdinalLink
from plugboost_losses.ranking import NDCG, LambdaRank
from plugboost_losses.regression import MAPE, Expectile, Huber, Quantile
from plugboost_losses.survival import Concordance, Cox


@pb.hookimpl
def plugboost_losses() -> dict[str, type]:
    return {
        "huber": Huber,
        "quantile": Quantile,
        "expectile": Expectile,
        "mape": MAPE,
        "poisson": Poisson,
        "gamma": Gamma,
        "tweedie": Tweedie,
        "focal": Focal,
        "normal": Normal,
        "lognormal": LogNormal,
        "student_t": StudentT,
        "negative_binomial": NegativeBinomial,
        "ordinal": Ordinal,
        "cox": Cox,
        "aft": AFT,
        "lambdarank": LambdaRank,
    }


@pb.hookimpl
def plugboost_links() -> dict[str, type]:
    return {
        "sort": links.Sort,
        "signed_square": links.SignedSquare,
        "normal": links.NormalLink,
        "lognormal": links.LogNormalLink,
        "student_t": links.StudentTLink,
        "negative_binomial": links.NegativeBinomialLink,
        "ordinal": OrdinalLink,
        "aft": AFTLink,
    }


@pb.hookimpl
def plugboost_metrics() -> dict[str, type]:
    return {
        "rmse": RMSE,
        "mae": MAE,
        "r2": R2,
        "accuracy": Accuracy,
        "hamming": Hamming,
        "f1": F1,
        "auc": AUC,
        "average_precision": AveragePrecision,
        "gini": Gini,
        "brier": Brier,
        "crps": CRPS,
        "coverage": Coverage,
        "interval_score": IntervalScore,
        "c_index": Concordance,
        "ndcg": NDCG,
    }
