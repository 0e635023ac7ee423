"""Links from raw scores to the user's units. The set is closed, so models predict without code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import special, stats

from plugboost.base.checks import check_names

if TYPE_CHECKING:
    from plugboost.export.graph import Graph

Map = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Link:
    """How raw scores of shape ``(rows, outputs)`` become predictions.

    Attributes:
        predict: Raw scores to two-dimensional predictions.
        inverse: Predictions to raw scores; for a distribution, to its first output.
        n_outputs: The number of parameters, for a distribution.
        distribution: Raw scores to a frozen scipy distribution.
        scale: What the raw score is (for a distribution, the first): in the ``"target"``'s units,
            its ``"log"``, the ``"logit"`` of a probability, or something ``"other"``.
        joint: Whether each prediction depends on all of its row's outputs.
        to_onnx: Adds `predict` to a graph, given the name of the raw scores, and names the result.
    """

    name: str
    predict: Map
    inverse: Map
    n_outputs: int | None = None
    distribution: Callable[[np.ndarray], Any] | None = None
    scale: Literal["target", "log", "logit", "other"] = "target"
    joint: bool = False
    to_onnx: Callable[["Graph", str], str] | None = None

    @property
    def in_units(self) -> bool:
        """Whether the (first) raw score is in the target's units."""
        return self.scale == "target"

    @property
    def gives_probabilities(self) -> bool:
        return self.scale == "logit"

    @property
    def predicts_scores(self) -> bool:
        """Whether the predictions are the raw scores, in some order."""
        return self.in_units and self.n_outputs is None

    @property
    def is_identity(self) -> bool:
        return self.predicts_scores and not self.joint

    @property
    def orders_outputs(self) -> bool:
        return self.predicts_scores and self.joint

    @property
    def is_log(self) -> bool:
        """Whether every raw score is the logarithm of a prediction."""
        return self.scale == "log" and self.n_outputs is None

    def add_offset(self, raw: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """Add offsets in place. One column goes to all outputs, or to a distribution's first."""
        if offset is not None:
            raw[:, : offset.shape[1] if self.n_outputs else None] += offset
        return raw

    def without_offset(
        self, y: np.ndarray, offset: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The target that an offset leaves: a difference, or a rate with each row's exposure.

        An offset cannot be taken off a class, or on another scale: `y` is then returned as it is.
        """
        if offset is None or self.scale not in ("target", "log"):
            return y, None
        if offset.size > y.size:
            offset = offset[:, :1] if self.n_outputs else offset.mean(axis=1, keepdims=True)
        if self.in_units:
            return (y.T - offset.T).T.reshape(y.shape), None
        exposure = np.exp(offset)
        return (y.T / exposure.T).T.reshape(y.shape), exposure.mean(axis=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return get, (self.name,)


def _same(values: np.ndarray) -> np.ndarray:
    return values


def _log(values: np.ndarray) -> np.ndarray:
    """The logarithm, with zeros held a finite distance below the other values."""
    return np.log(np.where(values > 0, values, 1e-9 * (np.abs(values).max(initial=0) or 1.0)))


def _logit(values: np.ndarray) -> np.ndarray:
    return special.logit(np.clip(values, 1e-9, 1 - 1e-9))


def _negative_binomial(raw: np.ndarray) -> Any:
    return stats.nbinom(np.exp(raw[:, 1]), special.expit(raw[:, 1] - raw[:, 0]))


def _onnx_sigmoid(graph: "Graph", raw: str) -> str:
    odds_against = graph.op("Exp", graph.op("Neg", raw))
    return graph.op("Reciprocal", graph.op("Add", odds_against, 1.0))


def _onnx_sort(graph: "Graph", raw: str) -> str:
    return graph.ops("TopK", 2, raw, graph.op("Shape", raw, start=1), axis=1, largest=0)[0]


def _onnx_first(graph: "Graph", raw: str) -> str:
    return graph.columns(raw, [0])


def _onnx_lognormal(graph: "Graph", raw: str) -> str:
    variance = graph.op("Exp", graph.op("Mul", graph.columns(raw, [1]), 2.0))
    return graph.op("Exp", graph.op("Add", _onnx_first(graph, raw), graph.op("Mul", variance, 0.5)))


LINKS = {
    link.name: link
    for link in [
        Link("identity", _same, _same, to_onnx=lambda graph, raw: raw),
        Link("log", np.exp, _log, scale="log", to_onnx=lambda graph, raw: graph.op("Exp", raw)),
        Link("sigmoid", special.expit, _logit, scale="logit", to_onnx=_onnx_sigmoid),
        Link(
            "softmax",
            lambda raw: special.softmax(raw, axis=1),
            _log,
            scale="logit",
            joint=True,
            to_onnx=lambda graph, raw: graph.op("Softmax", raw, axis=1),
        ),
        Link("sort", lambda raw: np.sort(raw, axis=1), _same, joint=True, to_onnx=_onnx_sort),
        Link(
            "signed_square",
            lambda raw: raw * np.abs(raw),
            lambda values: np.sign(values) * np.sqrt(np.abs(values)),
            scale="other",
            to_onnx=lambda graph, raw: graph.op("Mul", raw, graph.op("Abs", raw)),
        ),
        # mean, log of the standard deviation
        Link(
            "normal",
            lambda raw: raw[:, :1],
            _same,
            2,
            lambda raw: stats.norm(raw[:, 0], np.exp(raw[:, 1])),
            to_onnx=_onnx_first,
        ),
        # the same two, of log(y)
        Link(
            "lognormal",
            lambda raw: np.exp(raw[:, :1] + np.exp(2 * raw[:, 1:]) / 2),
            _log,
            2,
            lambda raw: stats.lognorm(np.exp(raw[:, 1]), scale=np.exp(raw[:, 0])),
            scale="log",
            to_onnx=_onnx_lognormal,
        ),
        # location, log of the scale, log of (degrees of freedom - 1), so that the mean exists
        Link(
            "student_t",
            lambda raw: raw[:, :1],
            _same,
            3,
            lambda raw: stats.t(1 + np.exp(raw[:, 2]), raw[:, 0], np.exp(raw[:, 1])),
            to_onnx=_onnx_first,
        ),
        # log of the mean, log of the size r; the variance is mean + mean**2 / r
        Link(
            "negative_binomial",
            lambda raw: np.exp(raw[:, :1]),
            _log,
            2,
            _negative_binomial,
            scale="log",
            to_onnx=lambda graph, raw: graph.op("Exp", _onnx_first(graph, raw)),
        ),
    ]
}


def get(name: str) -> Link:
    """The link of that name. ``"logit"`` is statisticians' name for ``"sigmoid"``."""
    check_names([name], [*LINKS, "logit"], "link")
    return LINKS["sigmoid" if name == "logit" else name]


def flat(values: np.ndarray) -> np.ndarray:
    """Drop the output axis when there is one output, as users see scores."""
    return values[:, 0] if values.shape[1] == 1 else values
