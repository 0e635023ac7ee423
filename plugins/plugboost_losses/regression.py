"""Losses on the error itself. Each also takes several target columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

import plugboost as pb


@dataclass(eq=False, repr=False)
class Huber(pb.Loss):
    """``r**2 / 2`` for an error ``|r| <= delta``, and ``delta * (|r| - delta / 2)`` beyond.

    Huber (1964), "Robust estimation of a location parameter".

    Args:
        delta: In the target's units; a list gives one a target column. By default, the median
            distance of the training targets, less any offset, from their median, so that their
            scale does not matter.
        search: Search for each leaf's best value. Otherwise the hessian is 1, as in LightGBM, and
            no step is longer than `delta`.
    """

    delta: float | Sequence[float] | None = None
    search: bool = field(default=True, kw_only=True)
    link = "identity"

    def __post_init__(self) -> None:
        pb.check_names([self.search], [True, False], "value of search")
        self.trust_hessian = not self.search
        for delta in () if self.delta is None else np.ravel(self.delta).tolist():
            pb.check_number("delta", delta, 0, above=True)

    def adapt(self, y: np.ndarray, weight: np.ndarray | None, offset: Any = None) -> Self:
        if self.delta is not None:
            if np.shape(self.delta) not in ((), y.shape[1:]):
                raise ValueError(f"delta must be one number, or one a target column: {self}.")
            return self
        weight = np.ones(len(y)) if weight is None else weight
        columns = y.reshape(len(y), -1).T
        if offset is not None:
            columns = columns - np.resize(offset.T, columns.shape)
        deltas = [_usual_distance(column, weight) for column in columns]
        return replace(self, delta=deltas if y.ndim == 2 else deltas[0])

    def _clipped(self, error: np.ndarray) -> np.ndarray:
        if self.delta is None:
            raise ValueError("Outside a fit, huber has no targets to take delta from: give one.")
        return np.clip(error, np.negative(self.delta), self.delta)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        clipped = self._clipped(raw - y)
        return clipped * (raw - y - clipped / 2)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        return self._clipped(raw - y), None if self.search else 1.0


def _usual_distance(y: np.ndarray, weight: np.ndarray) -> float:
    """The median distance from the median, among the rows that are not at it."""
    distance = np.abs(y - np.quantile(y, 0.5, weights=weight, method="inverted_cdf"))
    if not distance.any():
        return 1.0
    return float(np.quantile(distance, 0.5, weights=weight * (distance > 0), method="inverted_cdf"))


@dataclass(eq=False, repr=False)
class _Tilted(pb.Loss):
    """A loss that weighs low predictions by `alpha` and high ones by ``1 - alpha``."""

    alpha: float | Sequence[float] = 0.5

    def __post_init__(self) -> None:
        levels = np.ravel(self.alpha).tolist()
        for level in levels:
            pb.check_number("alpha", level, 0, 1, above=True)
        if not levels or np.ndim(self.alpha) > 1 or (np.diff([*levels, 1]) <= 0).any():
            raise ValueError(f"alpha must be below 1, and a list must rise, not {self.alpha!r}.")
        self.link = "sort" if len(levels) > 1 else "identity"

    def outputs(self, y: np.ndarray) -> int:
        if self.link == "identity":
            return super().outputs(y)
        if y.ndim > 1:
            raise ValueError(f"{self} has several levels, so it takes one target column.")
        return np.size(self.alpha)

    def _error_and_slope(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error = raw - (y[:, None] if y.ndim < raw.ndim else y)
        return error, (error > 0) - np.asarray(self.alpha)


class Quantile(_Tilted):
    """The pinball loss: ``alpha * (y - raw)`` below `y`, and ``(1 - alpha) * (raw - y)`` above.

    Koenker and Bassett (1978), "Regression quantiles". A rising list of levels gives a column
    for each. Predictions are sorted, so they never cross; sorting cannot raise the loss.
    """

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        error, slope = self._error_and_slope(y, raw)
        return error * slope

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        error, slope = self._error_and_slope(y, raw)
        # An exact prediction is left alone, or tied targets would drown the other gradients.
        return slope * (error != 0), None


class Expectile(_Tilted):
    """``alpha * (raw - y)**2`` below `y`, and ``(1 - alpha) * (raw - y)**2`` above.

    Newey and Powell (1987), "Asymmetric least squares estimation and testing". A rising list of
    levels works as in `Quantile`.
    """

    trust_hessian = True

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        error, slope = self._error_and_slope(y, raw)
        return np.abs(slope) * error**2

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        error, slope = self._error_and_slope(y, raw)
        hessian = 2 * np.abs(slope)
        return hessian * error, hessian


@dataclass(eq=False, repr=False)
class MAPE(pb.Loss):
    """The absolute error as a share of the target, ``|raw - y| / max(|y|, floor)``.

    Args:
        floor: The least divisor, which also admits targets of zero. LightGBM has 1.
    """

    floor: float = field(default=0.0, kw_only=True)
    link = "identity"
    domain = "not zero"

    def __post_init__(self) -> None:
        pb.check_number("floor", self.floor, 0)

    def _size(self, y: np.ndarray) -> np.ndarray:
        return np.maximum(np.abs(y), self.floor)

    def valid(self, y: np.ndarray) -> Any:
        return self._size(y) > 0

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.abs(raw - y) / self._size(y)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        return np.sign(raw - y) / self._size(y), None
