"""Exact Shapley values of additive steps: each column's term, less its mean in training."""

from typing import Any

import numpy as np
from scipy import sparse


def additive(
    features: Any, mean: np.ndarray, coef: np.ndarray, source: np.ndarray, n_columns: int
) -> np.ndarray:
    """``(features - mean) * coef``, summed by each feature's `source` column."""
    values = np.empty((features.shape[0], n_columns, coef.shape[1]))
    for output, own in enumerate(coef.T):
        by_column = sparse.csr_array((own, (np.arange(len(own)), source)), (len(own), n_columns))
        terms = features @ by_column
        values[:, :, output] = terms.toarray() if sparse.issparse(terms) else terms
        values[:, :, output] -= mean @ by_column
    return values
