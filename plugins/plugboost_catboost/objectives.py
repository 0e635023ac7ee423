"""CatBoost's objectives beside our losses."""

from typing import Any

import numpy as np
from scipy import special

import plugboost as pb

NAMES = {"l2": "RMSE", "l1": "Quantile:alpha=0.5;delta=0", "poisson": "Poisson", "cox": "Cox"}
# What the scores of CatBoost's objectives are, where they are not predictions.
LOGITS = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
LOGARITHMS = ("Poisson", "Tweedie", "LogLinQuantile", "Cox")
# Under the others it starts from zero.
FIND_THEIR_START = ("RMSE", "MAE", "Quantile", "MAPE", "RMSEWithUncertainty")


def built_in(task: "pb.comparison.Task") -> dict[str, Any] | None:
    """The parameters of CatBoost's own objective for the task's loss, if it has one.

    Its ``MAPE`` takes steps of a fixed length, and is better served by weights under ``l1``. Its
    quantile ignores errors below `delta`, which no scale of the target should have to exceed.
    """
    loss, params = task.loss, task.loss_params
    if loss == "log_loss":
        name = "MultiClass" if task.n_outputs > 1 else "Logloss"
        return {"loss_function": name if task.n_classes else "CrossEntropy"}
    if task.n_outputs > 1 or (loss == "cox" and task.train.weight is not None):
        return None
    if loss in ("l1", "quantile") and task.monotone.any():
        return None  # It then refits no leaf, and moves by at most the learning rate a round.
    if loss in NAMES:
        name = NAMES[loss]
    elif loss == "quantile":
        name = f"Quantile:alpha={np.ravel(params['alpha'])[0]};delta=0"
    elif loss == "expectile":
        name = f"Expectile:alpha={np.ravel(params['alpha'])[0]}"
    elif loss == "huber":
        name = f"Huber:delta={np.ravel(params['delta'])[0]}"
    elif loss == "tweedie" and 1 < params["power"] < 2:
        name = f"Tweedie:variance_power={params['power']}"
    elif loss == "lambdarank" and task.train.weight is None:
        name = f"LambdaMart:metric=NDCG;type={'Exp' if params['gain'] == 'exponential' else 'Base'}"
    else:
        return None
    return {"loss_function": name}


def start(task: "pb.comparison.Task", name: str) -> np.ndarray | None:
    """The scores to boost from under an objective that the user named; None if it finds them."""
    if name in FIND_THEIR_START or task.train.y.ndim > 1:
        return None
    y, weight = task.train.y, task.train.weight
    if name.startswith("MultiClass"):
        shares = np.average(y[:, None] == np.unique(y), axis=0, weights=weight)
        return np.log(shares) if name == "MultiClass" else special.logit(shares)
    mean = np.average(y[:, None], axis=0, weights=weight)
    return special.logit(mean) if name in LOGITS else np.log(mean) if name in LOGARITHMS else mean


def to_raw(task: "pb.comparison.Task", name: str, scores: np.ndarray) -> np.ndarray:
    """The model's raw scores, from those of an objective that the user named."""
    if name == "MultiClass":
        return task.inverse(special.softmax(scores, axis=1)[:, -task.n_outputs :])
    if name in LOGITS:
        return task.inverse(special.expit(scores)[:, -task.n_outputs :])
    if name == "RMSEWithUncertainty":
        scores = scores[:, :1]  # The second is the spread.
    return task.inverse(np.exp(scores) if name in LOGARITHMS else scores)


class Custom:
    """A loss as CatBoost's objective and metric. It passes rows without their positions."""

    def __init__(self, objective: "pb.comparison.RowObjective") -> None:
        self.objective = objective

    def calc_ders_range(self, raw: Any, y: Any, weight: Any) -> list[list[float]]:
        """CatBoost maximises, so both derivatives are negated."""
        found = -self.objective.derivatives(np.asarray(y, float), np.asarray(raw, float))
        return (found if weight is None else found * np.asarray(weight)[:, None]).tolist()

    def evaluate(self, raw: Any, y: Any, weight: Any) -> tuple[float, float]:
        values = self.objective.values(np.asarray(y, float), np.asarray(raw[0], float))
        weight = np.ones(len(values)) if weight is None else np.asarray(weight, float)
        return float(values @ weight), float(weight.sum())

    def get_final_error(self, total: float, weight: float) -> float:
        return total / weight

    def is_max_optimal(self) -> bool:
        return False
