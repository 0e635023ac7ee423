"""A few rows that stand for all."""

import numpy as np


def glance_rows(n_rows: int, share: float) -> np.ndarray | slice:
    """An index for this share of the rows: one from each of many equal stretches, on any seed.

    A fixed stride would miss most values of a periodic column, such as the hour.
    """
    if share >= 1:
        return slice(None)
    n = int(n_rows * share)
    # Just under a whole stretch, so that rounding takes no row beyond the last.
    return ((np.arange(n) + 0.999 * np.random.default_rng(0).random(n)) / share).astype(np.intp)
