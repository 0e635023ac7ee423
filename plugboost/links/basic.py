"""The links that the estimators start from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from plugboost.base.checks import check_number
from plugboost.links.contract import Link

if TYPE_CHECKING:
    from plugboost.export.graph import Graph


class Identity(Link):
    """The raw scores are the predictions."""

    scale, is_identity = "target", True

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def to_onnx(self, graph: "Graph", raw: str) -> str:
        return raw


@dataclass(eq=False, repr=False)
class Rounded(Link):
    """The predictions are the raw scores, rounded to a multiple of `unit`."""

    unit: float = 1.0
    scale, rounds_scores = "target", True

    def __post_init__(self) -> None:
        check_number("unit", self.unit, 0, above=True)

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.round(raw / self.unit) * self.unit + 0.0  # Never -0.

    def to_onnx(self, graph: "Graph", raw: str) -> str:
        unit = float(self.unit)
        return graph.op("Mul", graph.op("Round", graph.op("Div", raw, unit)), unit)


class Log(Link):
    """The raw scores are the predictions' logarithms."""

    scale, is_log = "log", True

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw)

    def to_onnx(self, graph: "Graph", raw: str) -> str:
        return graph.op("Exp", raw)


class Sigmoid(Link):
    """Each raw score is the log-odds of a probability."""

    scale, is_log_odds = "logit", True

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return special.expit(raw)

    def probabilities(self, raw: np.ndarray) -> np.ndarray:
        """Of two classes; or, as in an imported model, of each class against the rest."""
        return special.expit(raw * [-1, 1] if raw.shape[1] == 1 else raw)

    def labels(self, raw: np.ndarray) -> np.ndarray:
        return (raw[:, 0] > 0).astype(np.intp) if raw.shape[1] == 1 else raw.argmax(axis=1)

    def to_onnx(self, graph: "Graph", raw: str) -> str:
        return graph.sigmoid(raw)


class Softmax(Link):
    """A score for each class, of which only the differences count."""

    scale, is_log_odds, joint, locations = "logit", True, True, ()

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return special.softmax(raw, axis=1)

    probabilities = predict

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return Log().inverse(values)

    def labels(self, raw: np.ndarray) -> np.ndarray:
        return raw.argmax(axis=1)

    def to_onnx(self, graph: "Graph", raw: str) -> str:
        return graph.op("Softmax", raw, axis=1)
