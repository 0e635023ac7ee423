"""Made-up rows that stand for the training table, so that a model need not keep any real one."""

from typing import Any

import numpy as np
from scipy import sparse

from plugboost.ensemble import Ensemble
from plugboost.steps import Step

N_ROWS = 32
SAMPLE_ROWS = 4096
MAX_CELLS = 2**20
MIN_SLICE = 5


def summarise(
    ensemble: Ensemble, X: Any, weight: np.ndarray | None, levels: np.ndarray
) -> np.ndarray | None:
    """A background for the steps that need one; None if none does.

    Each feature's sorted values are cut into equal slices, and each slice gives one row its mean,
    its middle category, or a gap. Then each feature is shuffled on its own: a Latin hypercube.
    """
    views = {term.view for term in ensemble.terms if not _explains_itself(type(term.step))}
    if not views:
        return None
    features = np.unique(np.concatenate([view.source for view in views]))
    rng = np.random.default_rng(0)
    n_rows = int(np.clip(min(MAX_CELLS // X.shape[1], X.shape[0] // MIN_SLICE), 2, N_ROWS))
    size = SAMPLE_ROWS // n_rows * n_rows
    mass = np.cumsum(np.ones(X.shape[0]) if weight is None else weight)
    # One draw from each stratum, so that an order in the rows does not bias the sample.
    rows = np.searchsorted(mass, (np.arange(size) + rng.random(size)) / size * mass[-1])
    sample = X[rows.clip(max=len(mass) - 1)]
    background = np.zeros((n_rows, X.shape[1]))
    if sparse.issparse(X):
        sample = sample.tocsc()
    for first in range(0, len(features), 256):
        some = features[first : first + 256]
        values = sample[:, some].toarray() if sparse.issparse(X) else sample[:, some]
        slices = np.sort(values.T, axis=1).reshape(len(some), n_rows, -1)
        middle, finite = slices[:, :, slices.shape[2] // 2], np.isfinite(slices)
        means = np.sum(slices / finite.sum(axis=2, keepdims=True).clip(1), axis=2, where=finite)
        background[:, some] = np.where(
            np.isfinite(middle.T) & (levels[some] == 0), means.T, middle.T
        )
    return rng.permuted(background, axis=0)


def _explains_itself(kind: type[Step]) -> bool:
    return kind.contributions is not Step.contributions and kind.importances is not Step.importances
