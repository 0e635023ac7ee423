"""Right-censored survival. The target has two columns: the time, and 1 for an event or else 0."""

from typing import Any, Self

import numpy as np

import plugboost as pb
from plugboost_losses.baseline import coarsened
from plugboost_losses.weights import row_weights


def _check_columns(y: np.ndarray, name: str) -> None:
    if y.shape[1:] != (2,):
        raise ValueError(f"{name} needs two target columns, time and event, not shape {y.shape}.")


def check_events(event: np.ndarray, name: str) -> None:
    if not event.any():
        raise ValueError(f"{name} needs some events, but all rows are censored.")


class Cox(pb.Loss):
    """For an event, ``log(sum(exp(raw) of the rows still at risk)) - raw``; for others, 0.

    The partial likelihood of Cox (1972), "Regression models and life-tables", with Breslow's
    treatment of tied times, under which a weight of 2 equals a repeated row. It predicts the
    relative hazard, so a higher prediction means an earlier event.
    """

    link = "log"
    scope = "all"
    default_metric = "plugboost:c_index"
    domain = "a finite time of zero or more, then an event flag of 0 or 1"
    trust_hessian = True

    def outputs(self, y: np.ndarray) -> int:
        return 1

    def valid(self, y: np.ndarray) -> Any:
        _check_columns(y, "cox")
        return np.isfinite(y[:, 0]) & (y[:, 0] >= 0) & np.isin(y[:, 1], (0, 1))

    def adapt(self, y: np.ndarray, weight: np.ndarray | None) -> Self:
        check_events(y[:, 1], "cox")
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

    def baseline_hazard(self, y: np.ndarray, raw: np.ndarray, weight: np.ndarray | None) -> Any:
        """Breslow's estimate, with at least five events to a step."""
        _, rank, at_risk = self._risks(y, raw, weight)
        events = np.bincount(rank, y[:, 1] * row_weights(weight, len(y)))
        seen, jumps = events > 0, events / at_risk * np.exp(-raw.max())
        if not np.isfinite(jumps.sum()):  # Its predictions are beyond floating point as well.
            return None
        return coarsened(np.unique(y[:, 0])[seen], np.bincount(rank, y[:, 1])[seen], jumps[seen])


class Concordance(pb.Metric):
    """Harrell's C: of the pairs known to fail in order, the share whose first has more risk.

    Tied predictions count half, a row censored at the time of an event outlives it, and a pair's
    weight is the product of its rows'. Harrell and others (1982), "Evaluating the yield of
    medical tests".

    If the second target column holds no flags, the two are a lower and an upper bound, and the
    pairs are those whose intervals do not overlap.
    """

    needs = "risk"
    task = "regression"
    higher_is_better = True

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Any = None) -> float:
        from plugboost_losses.kernels import count_pairs

        _check_columns(y, "c_index")
        (lower, upper), has_flags = y.T, pb.toolkit.has_events(y)
        if pred.shape != y.shape[:1] or not (has_flags or (lower <= upper).all()):
            raise ValueError(
                "c_index needs an event flag of 0 or 1, or an upper bound, and one risk a row."
            )
        upper = np.where(upper == 1, lower, np.inf) if has_flags else upper
        ranks = 2 * np.unique(np.append(lower, upper), return_inverse=True)[1].reshape(2, -1)
        # An interval is open at its lower end, so it comes after an event at that time.
        begins, ends = ranks[0] + (lower < upper), ranks[1]
        risk, weight = np.unique(pred, return_inverse=True)[1], row_weights(weight, len(y))
        events = np.flatnonzero(np.isfinite(upper))
        right, total = count_pairs(
            begins, ends, np.argsort(-begins), events[np.argsort(-ends[events])], risk, weight
        )
        return right / total if total else np.nan
