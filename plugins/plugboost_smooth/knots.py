"""Where a number's knots go, and how far apart they count as being."""

import numpy as np

from plugboost_smooth.basis import LARGEST


def place_knots(x: np.ndarray, n_knots: int) -> np.ndarray:
    """Quantiles, closer in rank towards the ends, where values lie further apart."""
    x = np.sort(x[np.abs(x) < LARGEST]).astype(np.float64)
    distinct = np.unique(x)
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
