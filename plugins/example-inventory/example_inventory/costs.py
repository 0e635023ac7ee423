"""What an order costs, and how much of the demand it meets."""

from dataclasses import dataclass

import numpy as np

import plugboost as pb


@dataclass
class Newsvendor(pb.Loss):
    """`shortage` for each unit of demand that goes unmet, and `holding` for each left over."""

    shortage: float = 3.0
    holding: float = 1.0

    def __post_init__(self) -> None:
        pb.check_number("shortage", self.shortage, 0, above=True)
        pb.check_number("holding", self.holding, 0, above=True)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.maximum(self.shortage * (y - raw), self.holding * (raw - y))


class FillRate(pb.Metric):
    """The share of the demand that is met from stock."""

    task = "regression"
    higher_is_better = True

    def value(self, y: np.ndarray, pred: np.ndarray, weight: np.ndarray | None = None) -> float:
        sold = np.minimum(y, np.maximum(pred, 0))
        return float(np.average(sold, weights=weight) / np.average(y, weights=weight))
