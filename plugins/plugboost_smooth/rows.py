"""Which training rows a learner looks at, and how much each counts."""

import numpy as np

import plugboost as pb

SAMPLE_ROWS = 20_000  # Enough for the quantiles of a column.


def some_rows(n_rows: int, limit: int, seed: int) -> slice | np.ndarray:
    """An index for all rows, or for a random `limit` of them."""
    if n_rows <= limit:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(n_rows, limit, replace=False))


def row_weights(data: pb.Data) -> np.ndarray:
    """Sample weights with a mean of 1, so that a penalty counts in average rows."""
    if data.weight is None:
        return np.ones(data.X.shape[0])
    return data.weight * (data.team.sum(len(data.weight)) / data.team.sum(data.weight.sum()))
