"""Accelerated failure time: ``log(time) = location + scale * noise``, with any censoring."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special, stats

import plugboost as pb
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
    lambda z: special.log_expit(z) + special.log_expit(-z),
    special.log_expit,
    lambda z: special.log_expit(-z),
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
        """The bounds as values of the noise, and which rows are as good as exact."""
        low, high = (np.log(self._bounds(y)) - raw[:, 0]) * np.exp(-raw[:, 1])
        return low, high, high - low < NARROW

    def _log_chance(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Of an interval, from the tail in which its two ends' chances are small."""
        noise = NOISES[self.distribution]
        found = noise.log_sf(low)
        closed = np.flatnonzero(high < np.inf)
        low, high = low[closed], high[closed]
        larger = np.where(low > 0, found[closed], noise.log_cdf(high))
        smaller = np.where(low > 0, noise.log_sf(high), noise.log_cdf(low))
        found[closed] = larger + np.log(-np.expm1(smaller - larger))
        return found

    @np.errstate(all="ignore")
    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        (low, high, exact), found = self._standard(y, raw), np.empty(len(y))
        lower, upper = (bound[exact] for bound in self._bounds(y))
        width = np.where(upper > lower, np.log1p((upper - lower) / lower), 1 / lower)
        density = NOISES[self.distribution].log_pdf((low + high)[exact] / 2) - raw[exact, 1]
        found[exact] = density + np.log(width)
        found[~exact] = self._log_chance(low[~exact], high[~exact])
        return -found

    @np.errstate(all="ignore")
    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        noise, (low, high, exact) = NOISES[self.distribution], self._standard(y, raw)
        # In units of the noise: the slope and curvature in a shift, and the slope in log(scale).
        slope, curvature, stretch = np.zeros((3, len(y)))
        z = (low + high)[exact] / 2
        slope[exact], curvature[exact] = -noise.slope(z), noise.curvature(z)
        stretch[exact] = 1 + z * slope[exact]
        rows = np.flatnonzero(~exact)
        log_chance = self._log_chance(low[rows], high[rows])
        for sign, bound in ((-1, low[rows]), (1, high[rows])):
            finite = np.isfinite(bound)
            own, z = rows[finite], bound[finite]
            density = sign * np.exp(noise.log_pdf(z) - log_chance[finite])
            slope[own] += density
            stretch[own] += density * z
            curvature[own] += density * noise.slope(z)
        curvature[rows] += slope[rows] ** 2
        curvature, scale = np.maximum(curvature, np.abs(slope) / LONGEST_STEP), np.exp(raw[:, 1])
        # No learner sees the second hessian, which is the normal's Fisher information.
        hessian = np.array([curvature / scale**2, np.full(len(y), 2.0)])
        return np.array([slope / scale, stretch]).T, hessian.T
