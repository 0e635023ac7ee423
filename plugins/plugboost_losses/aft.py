"""Accelerated failure time: ``log(time) = location + scale * noise``, with any censoring."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special, stats

import plugboost as pb
from plugboost_losses.arithmetic import columns, softplus
from plugboost_losses.distributions import LOG_ROOT_TWO_PI
from plugboost_losses.survival import check_events

Map = Callable[[np.ndarray], np.ndarray]
# Beyond this, the extreme value's exponential goes on as a line, so that no trial step overflows.
MAX_EXPONENT = 30.0
# In scales. In a tail where the loss is nearly straight, no row asks for a longer Newton step.
LONGEST_STEP = 3.0
# In scales. A narrower interval counts as its middle, since its two ends' chances would cancel.
NARROW = 1e-5


@dataclass(frozen=True)
class Noise:
    """A standard distribution, in logarithms that stay exact in both tails.

    Attributes:
        slope: The derivative of minus the `log_pdf`.
        curvature: Its second derivative.
        times: From the location and the scale to the distribution of the time.
    """

    log_pdf: Map
    log_cdf: Map
    log_sf: Map
    slope: Map
    curvature: Map
    median: float
    times: Callable[[np.ndarray, np.ndarray], Any]


def _exp(z: np.ndarray) -> np.ndarray:
    return _exp_slope(z) * (1 + np.maximum(z - MAX_EXPONENT, 0))


def _exp_slope(z: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(z, MAX_EXPONENT))


NORMAL = Noise(
    lambda z: -(z**2) / 2 - LOG_ROOT_TWO_PI,
    special.log_ndtr,
    lambda z: special.log_ndtr(-z),
    lambda z: z,
    np.ones_like,
    0.0,
    lambda location, scale: stats.lognorm(scale, scale=np.exp(location)),
)
LOGISTIC = Noise(
    lambda z: -np.abs(z) - 2 * softplus(-np.abs(z)),
    lambda z: -softplus(-z),
    lambda z: -softplus(z),
    lambda z: np.tanh(z / 2),
    lambda z: 2 * special.expit(z) * special.expit(-z),
    0.0,
    lambda location, scale: stats.fisk(1 / scale, scale=np.exp(location)),
)
EXTREME = Noise(
    lambda z: np.minimum(z, MAX_EXPONENT) - _exp(z),
    lambda z: np.where(z < -MAX_EXPONENT, z, np.log(-np.expm1(-_exp(z)))),
    lambda z: -_exp(z),
    lambda z: _exp_slope(z) - (z < MAX_EXPONENT),
    _exp_slope,
    float(np.log(np.log(2))),
    lambda location, scale: stats.weibull_min(1 / scale, scale=np.exp(location)),
)
# By the noise's name, as in XGBoost, and by the time's, as in lifelines.
NOISES = {"normal": NORMAL, "logistic": LOGISTIC, "extreme": EXTREME}
NOISES |= {"lognormal": NORMAL, "loglogistic": LOGISTIC, "weibull": EXTREME}


class AFTLink(pb.Link):
    """The location of ``log(time)``, and the log of its scale. It predicts the median time."""

    n_outputs, scale, predicts_time = 2, "log", True

    def __init__(self, noise: str = "normal") -> None:
        pb.check_names([noise], NOISES, "distribution of aft")
        self.noise = noise

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw[:, 0] + NOISES[self.noise].median * np.exp(raw[:, 1]))

    def distribution(self, raw: np.ndarray) -> Any:
        return NOISES[self.noise].times(raw[:, 0], np.exp(raw[:, 1]))

    def to_onnx(self, graph: "pb.Graph", raw: str) -> str:
        shift = graph.op("Mul", graph.op("Exp", graph.columns(raw, [1])), NOISES[self.noise].median)
        return graph.op("Exp", graph.op("Add", graph.columns(raw, [0]), shift))


@dataclass(eq=False, repr=False)
class AFT(pb.Loss):
    """Minus the log of a time's density, or of the chance of the interval that it lies in.

    Wei (1992), "The accelerated failure time model". The scale is one number for all rows.

    Args:
        distribution: That of the time: ``"lognormal"``, ``"loglogistic"`` or ``"weibull"``. Or
            that of its logarithm: ``"normal"``, ``"logistic"`` or ``"extreme"``.
        interval: Whether the target is a lower and an upper bound, and not a time and an event
            flag. Equal bounds are an exact time; an open end is 0 or infinity.
    """

    distribution: str = "normal"
    interval: bool = False
    shared = (1,)
    target_columns = 2
    default_metric = "plugboost:c_index"
    trust_hessian = True

    def __post_init__(self) -> None:
        pb.check_names([self.interval], [True, False], "value of interval")
        self.link = AFTLink(self.distribution)
        self.domain = "a finite time, above zero for an event, then an event flag of 0 or 1"
        if self.interval:
            self.domain = "a finite lower bound of zero or more, then a positive one no less"

    def valid(self, y: np.ndarray) -> Any:
        lower, upper = self._bounds(y)
        sound = np.isfinite(lower) & (lower >= 0) & (upper >= lower) & (upper > 0)
        return sound if self.interval else sound & np.isin(y[:, 1], (0, 1))

    def adapt(self, y: np.ndarray, weight: np.ndarray | None) -> Self:
        lower, upper = self._bounds(y)
        check_events(np.isfinite(upper), "aft")
        if lower.max() <= upper.min():
            raise ValueError(
                f"One time, {upper.min():g}, agrees with all targets (n_samples={len(y)}), so aft "
                "would shrink its scale to zero."
            )
        return self

    def guess(self, y: np.ndarray) -> Any:
        bounds = np.array(self._bounds(y))
        logs = np.log(bounds[(bounds > 0) & np.isfinite(bounds)])
        return [logs.mean(), np.log(logs.std() or 1.0)] if len(logs) else None

    def _bounds(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y[:, 0], y[:, 1] if self.interval else np.where(y[:, 1] == 1, y[:, 0], np.inf)

    def _standard(self, y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, ...]:
        """In the noise's units: each middle, the censored rows, and their bounds; and the scale."""
        scale = np.exp(raw[:, 1])
        low = (np.log(y[:, 0]) - raw[:, 0]) / scale
        if not self.interval:
            rows = np.flatnonzero(y[:, 1] != 1)
            return low, rows, low[rows], np.full(len(rows), np.inf), scale
        high = (np.log(y[:, 1]) - raw[:, 0]) / scale
        rows = np.flatnonzero(~(high - low < NARROW))
        return (low + high) / 2, rows, low[rows], high[rows], scale

    def _log_chance(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Of an interval, from the tail in which its two ends' chances are small."""
        noise = NOISES[self.distribution]
        found = noise.log_sf(low)
        if not len(closed := np.flatnonzero(high < np.inf)):
            return found
        low, high = low[closed], high[closed]
        larger = np.where(low > 0, found[closed], noise.log_cdf(high))
        smaller = np.where(low > 0, noise.log_sf(high), noise.log_cdf(low))
        found[closed] = larger + np.log(-np.expm1(smaller - larger))
        return found

    @np.errstate(all="ignore")
    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        z, rows, low, high, _ = self._standard(y, raw)
        lower, upper = y[:, 0], y[:, 1]
        width = 1 / lower
        if self.interval:
            width = np.where(upper > lower, np.log1p((upper - lower) / lower), width)
        found = NOISES[self.distribution].log_pdf(z) - raw[:, 1] + np.log(width)
        found[rows] = self._log_chance(low, high)
        return -found

    @np.errstate(all="ignore")
    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        noise, (z, rows, low, high, scale) = NOISES[self.distribution], self._standard(y, raw)
        # In units of the noise: the slope and curvature in a shift, and the slope in log(scale).
        slope, curvature = -noise.slope(z), noise.curvature(z)
        stretch = 1 + z * slope
        slope[rows], curvature[rows], stretch[rows] = self._censored(low, high)
        curvature = np.maximum(curvature, np.abs(slope) / LONGEST_STEP)
        # No learner sees the second hessian, which is the normal's Fisher information.
        return columns(slope / scale, stretch), columns(curvature / (scale * scale), 2.0)

    def _censored(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
        """The slope, curvature and stretch of intervals, to which each finite end adds."""
        noise, log_chance = NOISES[self.distribution], self._log_chance(low, high)
        slope, curvature, stretch = np.zeros((3, len(low)))
        for sign, bound in ((-1, low), (1, high))[: 1 + self.interval]:
            is_finite = np.isfinite(bound)
            z = np.where(is_finite, bound, 0.0)
            density = np.where(is_finite, sign * np.exp(noise.log_pdf(z) - log_chance), 0.0)
            slope += density
            curvature += density * noise.slope(z)
            stretch += density * z
        return slope, curvature + slope * slope, stretch
