"""Shares between 0 and 1: the beta regression of Ferrari and Cribari-Neto (2004)."""

from typing import Any

import numpy as np
from scipy import special, stats

import plugboost as pb


def shapes(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    precision = np.exp(raw[:, 1])
    return special.expit(raw[:, 0]) * precision, special.expit(-raw[:, 0]) * precision


class BetaLink(pb.Link):
    """The logit of the mean, and the log of the precision."""

    n_outputs, scale = 2, "logit"

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return special.expit(raw[:, 0])

    def distribution(self, raw: np.ndarray) -> Any:
        return stats.beta(*shapes(raw))

    def to_onnx(self, graph: pb.Graph, raw: str) -> str:
        return graph.sigmoid(graph.columns(raw, [0]))


class Beta(pb.Loss):
    link, target_columns, domain = "beta", 1, "above 0 and below 1"
    shared = (1,)

    def valid(self, y: np.ndarray) -> Any:
        return (y > 0) & (y < 1)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        a, b = shapes(raw)
        return special.betaln(a, b) - (a - 1) * np.log(y) - (b - 1) * np.log1p(-y)
