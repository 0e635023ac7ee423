"""Ordered classes: one score a row, and cut-points that all rows share."""

from typing import Any

import numpy as np
from scipy import special

import plugboost as pb
from plugboost_losses.arithmetic import softplus

TINY = 1e-12  # A probability or a gap that stands for zero, whose logarithm would be infinite.


def _distinct(raw: np.ndarray) -> np.ndarray:
    """One row, if all have the same cut-points, as they do as a rule; else all rows."""
    return raw[:1] if (raw[:, 1:] == raw[:1, 1:]).all() else raw


class OrdinalLink(pb.Link):
    """``P(class <= k) = sigmoid(cut[k] - score)``.

    The raw scores are the score, the first cut-point, and the logs of the gaps to the later ones,
    which keeps those in order.
    """

    ordered = True

    def cut_points(self, raw: np.ndarray) -> np.ndarray:
        """Each row's, of shape ``(rows, classes - 1)``."""
        return np.cumsum(np.column_stack([raw[:, 1], np.exp(raw[:, 2:])]), axis=1)

    def probabilities(self, raw: np.ndarray) -> np.ndarray:
        # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), where nothing cancels.
        distinct = _distinct(raw)
        margins = self.cut_points(distinct).T - raw[:, 0]
        found = np.ones(raw.shape[::-1])
        found[:-1] = special.expit(margins)
        found[1:] *= special.expit(-margins)
        found[1:-1] *= -np.expm1(-np.exp(distinct[:, 2:].T))
        return found.T

    def inverse(self, values: np.ndarray) -> np.ndarray:
        """Any probabilities, as a score of zero and cut-points for each row."""
        values = np.maximum(
            values if values.shape[1] > 1 else np.hstack([1 - values, values]), TINY
        )
        below, above = np.cumsum(values, axis=1), np.cumsum(values[:, ::-1], axis=1)[:, ::-1]
        cuts = np.log(below[:, :-1] / above[:, 1:])
        gaps = np.log(np.maximum(np.diff(cuts), TINY))
        return np.column_stack([np.zeros(len(values)), cuts[:, 0], gaps])

    def to_onnx(self, graph: "pb.Graph", raw: str) -> str:
        gaps = graph.op("Exp", graph.op("Slice", raw, [2], [np.iinfo(np.int64).max], [1]))
        first = graph.op("Sub", graph.columns(raw, [1]), graph.columns(raw, [0]))
        below = graph.sigmoid(graph.op("CumSum", graph.op("Concat", first, gaps, axis=1), 1))
        zeros = graph.zeros(raw)
        upper = graph.op("Concat", below, graph.op("Add", zeros, 1.0), axis=1)
        return graph.op("Sub", upper, graph.op("Concat", zeros, below, axis=1))


class Ordinal(pb.Loss):
    """``-log(sigmoid(cut[y] - score) - sigmoid(cut[y - 1] - score))``: the ordered logit.

    The proportional odds model of McCullagh (1980), "Regression models for ordinal data".
    """

    link = "ordinal"
    shared = slice(1, None)
    target_columns = 1
    trust_hessian = True

    def outputs(self, y: np.ndarray) -> int:
        return len(np.unique(y))

    def _interval(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, ...]:
        """The cut-points below and above each row's class, less its score; and the classes' gaps.

        Those are by `_distinct` row and class, and come with each row's flat position in them.
        """
        distinct, (n_rows, n_classes) = _distinct(raw), raw.shape
        at = y.astype(np.intp, copy=False)
        if len(distinct) > 1:
            at = at + n_classes * np.arange(n_rows)
        below, above, gaps = np.full((3, len(distinct), n_classes), np.inf)
        below[:, 0], gaps[:, 1:-1] = -np.inf, np.exp(distinct[:, 2:])
        below[:, 1:] = above[:, :-1] = OrdinalLink().cut_points(distinct)
        return below.take(at) - raw[:, 0], above.take(at) - raw[:, 0], gaps, at

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        lower, upper, gaps, at = self._interval(y, raw)
        return softplus(-upper) + softplus(lower) - np.log(-np.expm1(-gaps)).take(at)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        lower, upper, gaps, at = self._interval(y, raw)
        below, above = special.expit(lower), special.expit(-upper)
        gradient, hessian = np.empty(raw.shape[::-1]), np.ones(raw.shape[::-1])
        gradient[0], gradient[1] = above - below, below - above
        hessian[0] = below * (1 - below) + above * (1 - above)  # No learner sees the others.
        # A gap below a row's class moves both of its cut-points, and its own gap the upper one.
        own = -above - (1 / np.expm1(gaps)).take(at)
        inner = np.arange(1, raw.shape[1] - 1)[:, None]
        np.multiply(gradient[1], y > inner, out=gradient[2:])
        rows = np.flatnonzero((y > 0) & (y < raw.shape[1] - 1))
        gradient[y[rows].astype(np.intp) + 1, rows] = own[rows]
        gradient[2:] *= gaps.T[1:-1]
        return gradient.T, hessian.T
