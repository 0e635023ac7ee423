"""Where a number's knots go, and how far apart they count as being."""

import numpy as np

from plugboost_smooth.basis import LARGEST
from plugboost_smooth.rows import FoldRows


def round_out(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Ranges widened to multiples of about a quarter of their size; (0, 0) if they have none."""
    step = np.ldexp(1.0, np.frexp(most / 4 - least / 4)[1].clip(-1000))
    with np.errstate(over="ignore"):
        ends = np.array([np.floor(least / step), np.ceil(most / step)]) * step
    return np.where(most > least, ends.clip(-LARGEST / 2, LARGEST / 2), 0.0)


def ordered(rows: FoldRows, x: np.ndarray) -> np.ndarray:
    """A column's sorted finite values. In a tiny table, five even ones over its rounded range."""
    x = x.astype(np.float64)
    x = x[np.abs(x) < LARGEST]
    if rows.is_tiny and len(x):
        low, high = round_out(x.min(), x.max())
        return np.linspace(low, high, 5)
    x.sort()
    return x
