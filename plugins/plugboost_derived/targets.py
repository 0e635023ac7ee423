"""The first round's derivatives, in the form on which columns are derived and chosen."""

from typing import Any

import numpy as np

import plugboost as pb

TINY = np.finfo(float).tiny
HEAVIEST = 4  # Median weights. A heavier row counts as this many, or a statistic would be its own.


def standardised(data: pb.Data, rows: Any, most: int) -> tuple[np.ndarray, np.ndarray]:
    """As ``[target, row]``: gradients of mean 0 and spread 1, and hessians of mean 1.

    Over `most` outputs are mixed down to that many targets at random, which keeps them apart.
    """
    gradient, hessian = (
        part[rows].T / data.unit[:, None] for part in (data.gradient, data.hessian)
    )
    if data.weight is not None:
        weight = data.weight[rows]
        kept = np.minimum(HEAVIEST * np.median(weight) / weight, 1)
        gradient, hessian = gradient * kept, hessian * kept
    if len(gradient) > most:
        mixture = np.random.default_rng(data.seed).normal(size=(most, len(gradient)))
        gradient = np.einsum("jk,ki->ji", mixture, gradient)  # Not BLAS, whose sums go by threads.
        hessian = np.tile(hessian.mean(axis=0), (most, 1))
    hessian = hessian / hessian.mean(axis=1, keepdims=True)
    gradient = gradient / np.abs(gradient).max(axis=1, keepdims=True, initial=TINY)
    gradient -= hessian * gradient.mean(axis=1, keepdims=True)
    gradient /= gradient.std(axis=1, keepdims=True) + TINY
    return np.ascontiguousarray(gradient), np.ascontiguousarray(hessian)
