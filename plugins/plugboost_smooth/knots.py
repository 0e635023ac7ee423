"""Where a number's knots go, and how far apart they count as being."""

import numpy as np

from plugboost_smooth.basis import LARGEST
from plugboost_smooth.rows import CROWD


def round_out(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Ranges widened to multiples of about a quarter of their size; (0, 0) if they have none."""
    step = np.ldexp(1.0, np.frexp(most / 4 - least / 4)[1].clip(-1000))
    with np.errstate(over="ignore"):
        ends = np.array([np.floor(least / step), np.ceil(most / step)]) * step
    return np.where(most > least, ends.clip(-LARGEST / 2, LARGEST / 2), 0.0)


def outline(x: np.ndarray) -> np.ndarray:
    """What stands in for a column of a tiny table: five even values over its rounded range."""
    x = x[np.abs(x) < LARGEST].astype(np.float64)
    if not len(x):
        return x
    low, high = round_out(x.min(), x.max())
    return np.linspace(low, high, 5)


def place_knots(x: np.ndarray, n_knots: int) -> np.ndarray:
    """Quantiles, closer in rank towards the ends, where values lie further apart."""
    x = np.sort(x[np.abs(x) < LARGEST]).astype(np.float64)
    # A few values far from all others may be slips, and their knots would spell their rows out.
    if len(x) >= 2 * CROWD and (margin := x[-CROWD] / 2 - x[CROWD - 1] / 2) > 0:
        x = x[(x / 2 >= x[CROWD - 1] / 2 - margin) & (x / 2 <= x[-CROWD] / 2 + margin)]
    distinct = np.unique(x)
    if len(distinct) == 1:  # The curve is flat, so the value need not be stored.
        return np.zeros(1)
    if len(distinct) <= n_knots:
        return distinct
    even = np.linspace(0, 1, n_knots)
    ranks = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    # A value that fills most of a column must not take most of the knots.
    repeats = np.minimum(np.diff(np.searchsorted(x, distinct), append=len(x)), len(x) / n_knots)
    mass = np.cumsum(repeats)
    return np.unique(distinct[np.searchsorted(mass, ranks * mass[-1]).clip(max=len(mass) - 1)])


def blend(knots: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Knots on a scale half that of the sorted values `x` and half that of their ranks.

    The first keeps a straight line straight; the second tames skew and outliers.
    """
    x = x[np.searchsorted(x, knots[0]) : np.searchsorted(x, knots[-1], "right")]
    ranks = (np.searchsorted(x, knots) + np.searchsorted(x, knots, "right")) / (2 * len(x))
    centre = x[len(x) // 2]
    spread = np.quantile(np.abs(x[x != centre] - np.float64(centre)), 0.68)
    with np.errstate(over="ignore"):
        scores = np.clip((knots - centre) / spread, -1e100, 1e100)
    return (3 * np.arcsinh(scores / 3) + (ranks - 0.5) * 12**0.5) / 2
