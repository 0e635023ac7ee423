"""Right-censored survival. The target has two columns: the time, and 1 for an event or else 0."""

from typing import Any, Self

import numpy as np

import plugboost as pb
from plugboost_losses.weights import row_weights


def _check_columns(y: np.ndarray, name: str) -> None:
    if y.shape[1:] != (2,):
        raise ValueError(f"{name} needs two target columns, time and event, not shape {y.shape}.")


class Cox(pb.Loss):
    """For an event, ``log(sum(exp(raw) of the rows still at risk)) - raw``; for others, 0.

    The partial likelihood of Cox (1972), "Regression models and life-tables", with Breslow's
    treatment of tied times, under which a weight of 2 equals a repeated row. It predicts the
    relative hazard, so a higher prediction means an earlier event.
    """

    link = "log"
    scope = "all"
    domain = "a time of zero or more, then an event flag of 0 or 1"
    trust_hessian = True

    def outputs(self, y: np.ndarray) -> int:
        _check_columns(y, "cox")
        return 1

    def valid(self, y: np.ndarray) -> Any:
        return (y[:, 0] >= 0) & np.isin(y[:, 1], (0, 1))

    def adapt(self, y: np.ndarray, weight: np.ndarray | None) -> Self:
        if not y[:, 1].any():
            raise ValueError("cox needs some events, but the second target column is all 0.")
        return self

    def _risks(self, y: np.ndarray, raw: np.ndarray, weight: Any) -> tuple[np.ndarray, ...]:
        """Each row's hazard, the rank of its time, and the hazard at risk at each rank."""
        _check_columns(y, "cox")
        if raw.shape != y.shape[:1]:
            raise ValueError(f"cox needs raw scores of shape {y.shape[:1]}, not {raw.shape}.")
        hazard = np.exp(np.maximum(raw - raw.max(), -600))
        rank = np.unique(y[:, 0], return_inverse=True)[1]
        leaving = np.bincount(
            rank, hazard if weight is None else hazard * row_weights(weight, len(y))
        )
        return hazard, rank, np.cumsum(leaving[::-1])[::-1]

    def value(self, y: np.ndarray, raw: np.ndarray, weight: Any = None) -> np.ndarray:
        hazard, rank, at_risk = self._risks(y, raw, weight)
        return y[:, 1] * np.log(at_risk[rank] / hazard)

    def derivatives(self, y: np.ndarray, raw: np.ndarray, weight: Any = None) -> Any:
        hazard, rank, at_risk = self._risks(y, raw, weight)
        events = np.bincount(rank, y[:, 1] if weight is None else y[:, 1] * weight)
        # With the baseline hazard held still, this is a Poisson loss on the expected events.
        expected = hazard * np.cumsum(events / at_risk)[rank]
        # A Newton step, events / expected - 1, overshoots the log of that ratio where events
        # exceed what was expected. There, their mean as the hessian gives Halley's step.
        return expected - y[:, 1], np.maximum(expected, (expected + y[:, 1]) / 2)


class Concordance(pb.Metric):
    """Harrell's C: of the pairs known to fail in order, the share whose first has more risk.

    Tied predictions count half, a row censored at the time of an event outlives it, and a pair's
    weight is the product of its rows'. Harrell and others (1982), "Evaluating the yield of
    medical tests".
    """

    task = "regression"
    higher_is_better = True

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Any = None) -> float:
        from plugboost_losses.kernels import count_pairs

        _check_columns(y, "c_index")
        if pred.shape != y.shape[:1] or not np.isin(y[:, 1], (0, 1)).all():
            raise ValueError("c_index needs an event flag of 0 or 1, and one risk for each row.")
        event = y[:, 1] == 1
        stage = 2 * np.unique(y[:, 0], return_inverse=True)[1] + ~event
        order, risk = np.argsort(-stage), np.unique(pred, return_inverse=True)[1]
        weight = row_weights(weight, len(y))
        right, total = count_pairs(stage[order], event[order], risk[order], weight[order])
        return right / total if total else np.nan
