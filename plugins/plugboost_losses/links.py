"""The links of quantiles and of distributions."""

from typing import Any

import numpy as np
from scipy import special, stats

import plugboost as pb


class Sort(pb.Link):
    """The raw scores in rising order, for quantiles that must not cross."""

    scale, orders_outputs, joint = "target", True, True

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.sort(raw, axis=1)

    def to_onnx(self, graph: "pb.Graph", raw: str) -> str:
        return graph.ops("TopK", 2, raw, graph.op("Shape", raw, start=1), axis=1, largest=0)[0]


class SignedSquare(pb.Link):
    """The square of each raw score, with its sign."""

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return raw * np.abs(raw)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.sign(values) * np.sqrt(np.abs(values))

    def to_onnx(self, graph: "pb.Graph", raw: str) -> str:
        return graph.op("Mul", raw, graph.op("Abs", raw))


class NormalLink(pb.Link):
    """The mean, and the log of the standard deviation."""

    n_outputs, scale = 2, "target"

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return raw[:, :1]

    def distribution(self, raw: np.ndarray) -> Any:
        return stats.norm(raw[:, 0], np.exp(raw[:, 1]))

    def to_onnx(self, graph: "pb.Graph", raw: str) -> str:
        return graph.columns(raw, [0])


class StudentTLink(NormalLink):
    """The location, the log of the scale, and the log of (degrees of freedom - 1).

    With more than one degree of freedom, the mean exists.
    """

    n_outputs = 3

    def distribution(self, raw: np.ndarray) -> Any:
        return stats.t(1 + np.exp(raw[:, 2]), raw[:, 0], np.exp(raw[:, 1]))


class LogNormalLink(pb.Link):
    """The mean of ``log(y)``, and the log of its standard deviation."""

    n_outputs, scale = 2, "log"

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw[:, :1] + np.exp(2 * raw[:, 1:]) / 2)

    def distribution(self, raw: np.ndarray) -> Any:
        return stats.lognorm(np.exp(raw[:, 1]), scale=np.exp(raw[:, 0]))

    def to_onnx(self, graph: "pb.Graph", raw: str) -> str:
        variance = graph.op("Exp", graph.op("Mul", graph.columns(raw, [1]), 2.0))
        half = graph.op("Mul", variance, 0.5)
        return graph.op("Exp", graph.op("Add", graph.columns(raw, [0]), half))


class NegativeBinomialLink(pb.Link):
    """The log of the mean, and the log of the size `r`. The variance is ``mean + mean**2 / r``."""

    n_outputs, scale = 2, "log"

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw[:, :1])

    def distribution(self, raw: np.ndarray) -> Any:
        return stats.nbinom(np.exp(raw[:, 1]), special.expit(raw[:, 1] - raw[:, 0]))

    def to_onnx(self, graph: "pb.Graph", raw: str) -> str:
        return graph.op("Exp", graph.columns(raw, [0]))
