"""Amounts that are often zero and otherwise skewed, such as a customer's spending."""

from typing import Any

import numpy as np
from scipy import special, stats

import plugboost as pb
from example_families.inflated import ZeroInflated


class ZILogNormalLink(pb.Link):
    """The mean of ``log(y)``, the log-odds of a zero, and the log of the deviation."""

    n_outputs, scale = 3, "log"

    def distribution(self, raw: np.ndarray) -> Any:
        amounts = stats.lognorm(np.exp(raw[:, 2]), scale=np.exp(raw[:, 0]))
        return ZeroInflated(special.expit(raw[:, 1]), amounts)

    def to_onnx(self, graph: pb.Graph, raw: str) -> str:
        mu, odds, log_sigma = (graph.columns(raw, [output]) for output in range(3))
        half_variance = graph.op("Mul", graph.op("Exp", graph.op("Mul", log_sigma, 2.0)), 0.5)
        mean = graph.op("Exp", graph.op("Add", mu, half_variance))
        return graph.op("Mul", graph.sigmoid(graph.op("Neg", odds)), mean)


class ZILogNormal(pb.Loss):
    link, target_columns, domain = "zi_lognormal", 1, "zero or positive"
    shared = (2,)

    def valid(self, y: np.ndarray) -> Any:
        return y >= 0

    def guess(self, y: np.ndarray) -> Any:
        logs = np.log(y[y > 0]) if y.any() else np.zeros(1)
        return [logs.mean(), 0.0, np.log(logs.std() or 1.0)]

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        (mu, odds, log_sigma), log_y = raw.T, np.log(np.where(y > 0, y, 1))
        z = (log_y - mu) * np.exp(-log_sigma)
        amount = z**2 / 2 + log_sigma + log_y + np.log(2 * np.pi) / 2
        return np.logaddexp(0, odds) + np.where(y > 0, amount, -odds)
