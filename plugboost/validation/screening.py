"""Which columns a fold learns from, when there are far more of them than rows.

So few rows cannot single out a column that says nothing by itself, and time and memory go by the
columns. This is sure independence screening. Each fold screens on its own training rows, so its
held-out rows stay a fair test.
"""

import numpy as np
from scipy import stats

from plugboost.base.arrays import Matrix

FEWEST_KEPT = 1000  # So many columns cost little, on any number of rows.
KEPT_PER_ROW = 2
BLOCK_CELLS = 2**20  # Ranks are copies, so they are made for a few columns at a time.


def screen(X: Matrix, levels: np.ndarray, gradient: np.ndarray) -> np.ndarray | None:
    """The columns that go most with the gradient, along a line or a bowl; None for all."""
    n_kept = max(FEWEST_KEPT, KEPT_PER_ROW * X.shape[0])
    is_exempt = levels > 3  # A line and a bowl can give three levels any values, but not more.
    if not isinstance(X, np.ndarray) or np.count_nonzero(~is_exempt) <= n_kept:
        return None
    # Ranks, so that no outlier decides.
    target, size = _unit(stats.rankdata(gradient, axis=0)), max(BLOCK_CELLS // len(X), 1)
    scores = np.empty(X.shape[1])
    for first in range(0, X.shape[1], size):
        block = X[:, first : first + size]
        rising = _unit(stats.rankdata(np.where(np.isnan(block), np.inf, block), axis=0))
        bowl = rising**2
        bowl = _unit(bowl - rising * (bowl * rising).sum(axis=0))
        fits = np.einsum("sij,ik->sjk", [rising, bowl], target)
        scores[first : first + size] = (fits**2).sum(axis=(0, 2))
    best = np.argsort(np.where(is_exempt, np.inf, -scores), kind="stable")[:n_kept]
    return np.union1d(best, np.flatnonzero(is_exempt))


def _unit(columns: np.ndarray) -> np.ndarray:
    """Centred and of length 1; or of length 0, if constant but for rounding."""
    columns = columns - columns.mean(axis=0)
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 1e-9, lengths, np.inf)
