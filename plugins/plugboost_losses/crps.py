"""The continuous ranked probability score, in closed form where there is one."""

import itertools
from typing import Any

import numpy as np
from scipy import special, stats

import plugboost as pb

# The cells' edges, in the targets' usual distances. Each is 4% further out than the last.
DISTANCES = np.geomspace(1e-5, 1e7, 700)
NEGLIGIBLE = 1e-7  # A share of the score, which no tail beyond is taken to exceed.


class CRPS(pb.Metric):
    """``E|X - y| - E|X - X'| / 2``, for independent draws from a row's distribution.

    It is in the target's units, and is the absolute error for a forecast with no spread. The
    closed forms are in Jordan, Krueger and Lerch (2019), "Evaluating probabilistic forecasts
    with scoringRules". Any other distribution is integrated, through its ``cdf``.
    """

    needs = "distribution"
    task = "regression"

    def value(self, y: np.ndarray, pred: Any, weight: np.ndarray | None = None) -> float:
        if y.ndim != 1:
            raise ValueError("crps needs one target column: it cannot score a censored target.")
        form = _FORMS.get(type(getattr(pred, "dist", None)))
        scores = _integrated(y, pred) if form is None else form(y, *pred.args, **pred.kwds)
        return float(np.average(scores, weights=weight))


def _integrated(y: np.ndarray, distribution: Any) -> np.ndarray:
    """The integral of ``(cdf(x) - (x >= y))**2``, in cells that widen away from `y`."""
    edges = np.append(0, (np.abs(y - np.median(y)).mean() or np.abs(y).max() or 1.0) * DISTANCES)
    if hasattr(distribution, "pmf") and not (y % 1).any():  # The cdf is flat between integers.
        edges = np.unique(np.round(np.append(edges, DISTANCES)))
    total = np.zeros(len(y))
    for side in (-1, 1):
        for near, far in itertools.pairwise(edges):
            tail = np.square(distribution.cdf(y + side * (near + far) / 2) - (side > 0))
            total += tail * (far - near)
            if not (tail * far > NEGLIGIBLE * total).any():
                break
    return total


def _normal(y: np.ndarray, loc: Any = 0.0, scale: Any = 1.0) -> np.ndarray:
    z = (y - loc) / scale
    return scale * (z * (2 * special.ndtr(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)


def _lognormal(y: np.ndarray, s: Any, loc: Any = 0.0, scale: Any = 1.0) -> np.ndarray:
    y = y - loc
    with np.errstate(divide="ignore"):
        z, mean = np.log(np.maximum(y, 0) / scale) / s, scale * np.exp(s**2 / 2)
    tails = special.ndtr(z - s) - special.ndtr(-s / np.sqrt(2))
    return y * (2 * special.ndtr(z) - 1) - 2 * mean * tails


def _student_t(y: np.ndarray, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> np.ndarray:
    z = (y - loc) / scale
    miss = z * (2 * special.stdtr(df, z) - 1) + 2 * stats.t.pdf(z, df) * (df + z**2) / (df - 1)
    betas = special.beta(0.5, df - 0.5) / special.beta(0.5, df / 2) ** 2
    return scale * (miss - 2 * np.sqrt(df) / (df - 1) * betas)


def _negative_binomial(y: np.ndarray, n: Any, p: Any, loc: Any = 0) -> np.ndarray:
    y, mean = y - loc, n * (1 - p) / p
    below, biased_below = stats.nbinom.cdf(y, n, p), stats.nbinom.cdf(y - 1, n + 1, p)
    miss = y * (2 * below - 1) - mean * (2 * biased_below - 1)
    # The published form of E|X - X'| / 2 is a hypergeometric function that scipy cannot evaluate
    # for large n. This is its integral over the characteristic function at u = cot(t / 2), by
    # the trapezoid rule in log(u), about the place where the integrand turns.
    ratio, half_distance, step = 4 * (1 - p) / p**2, 0.0, 0.5
    for log_u in np.arange(-16, 16, step):
        u = np.exp(log_u) * np.sqrt(1 + ratio * n)
        half_distance -= np.expm1(-n * np.log1p(ratio / (1 + u**2))) * u * step / (2 * np.pi)
    return miss - half_distance


_FORMS: dict[type, Any] = {
    type(stats.norm): _normal,
    type(stats.lognorm): _lognormal,
    type(stats.t): _student_t,
    type(stats.nbinom): _negative_binomial,
}
