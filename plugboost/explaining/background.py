"""Made-up rows that stand for the training table, so that a model need not keep any real one."""

import hashlib
import math
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.spatial import KDTree

from plugboost.base.privacy import CROWD
from plugboost.ensemble import Ensemble
from plugboost.learners.step import Step, unwrapped

# Rows by features. More features need more rows for an estimate within a twentieth, but its time
# goes by the background's cells.
N_ROWS = {8: 192, 16: 256, 20: 256, 40: 128, 80: 64}
GROUP_ROWS = 16  # Neighbours around which a row is drawn. None of them has much say.
BLUR = 0.1  # In normal scores: it hides what a group's rows agree in.
MAX_JOINT_FEATURES = 256  # More are too many for so few rows to show how they go together.
SAMPLE_ROWS = 4096
MAX_CELLS = 2**20


def summarise(
    ensemble: Ensemble, X: Any, weight: np.ndarray | None, levels: np.ndarray
) -> np.ndarray | None:
    """A background for the steps that need one; None if none does.

    Each feature's sorted values are cut into equal slices, and each slice gives one row its mean,
    its middle category, or NaN. No row weighs more than a fifth of a slice. Each feature's values
    are then put in an order of their own, so that the features go together as in training.
    """
    views = {term.view for term in ensemble.terms if not explains_itself(term.step)}
    if not views or not X.shape[0]:
        return None
    rng = np.random.default_rng(0)
    weight = np.ones(X.shape[0]) if weight is None else _capped(weight)
    n_slices = _effective_rows(X, weight) // CROWD
    wanted = int(np.interp(X.shape[1], [*N_ROWS], [*N_ROWS.values()]))
    wanted = min(wanted, MAX_CELLS // X.shape[1])
    n_rows = max(min(wanted, n_slices), 2)
    size = min(SAMPLE_ROWS, 4 * X.shape[0]) // n_rows * n_rows
    mass = np.cumsum(weight)
    # One draw from each stratum, so that an order in the rows does not bias the sample.
    rows = np.searchsorted(mass, (np.arange(size) + rng.random(size)) / size * mass[-1])
    rows = rows.clip(max=len(mass) - 1)
    features = np.unique(np.concatenate([view.source for view in views]))
    background = np.zeros((n_rows, X.shape[1]))
    if sparse.issparse(X):
        background[:, features] = _sparse_slices(X[rows][:, features].tocsc(), n_rows)
    else:
        for some in np.array_split(features, -(-len(features) * size // MAX_CELLS)):
            background[:, some] = _slices(X[np.ix_(rows, some)], n_rows, levels[some] > 0)
    if n_slices < 2:
        return rng.permuted(_rounded(background, levels), axis=0)
    background = np.repeat(background, max(wanted // n_rows, 1), axis=0)
    if len(features) <= MAX_JOINT_FEATURES:
        sample = X[np.unique(rows)][:, features]
        sample = np.array(sample.toarray() if sparse.issparse(X) else sample, np.float64, order="C")
        if (draws := _draw_ranks(sample, len(background))) is not None:
            background[:, features] = np.take_along_axis(background[:, features], draws, axis=0)
            return background
    return rng.permuted(background, axis=0)


def _draw_ranks(sample: np.ndarray, n_draws: int) -> np.ndarray | None:
    """Each column's ranks among rows that are drawn around groups of the sample's distinct rows.

    A draw has its group's mean and covariance. Neighbouring draws are alike, so every fifth of them
    still covers the table evenly. What seeds them is not in the model.
    """
    as_bytes = sample.view(np.dtype((np.void, sample.strides[0])))
    sample = sample[np.sort(np.unique(as_bytes, return_index=True)[1])]
    if len(sample) < 2 * GROUP_ROWS:
        return None
    ranks = np.empty(sample.shape)
    for column, x in enumerate(sample.T):
        _, place, counts = np.unique(x, return_inverse=True, return_counts=True)
        ranks[:, column] = special.ndtri((np.cumsum(counts) - counts / 2) / len(x))[place]
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(ranks.tobytes()).digest(), "little"))
    order = KDTree(ranks, GROUP_ROWS).indices
    firsts = np.linspace(0, len(order) - GROUP_ROWS, n_draws).astype(np.intp)
    groups = ranks[order[firsts[:, None] + np.arange(GROUP_ROWS)]]
    means = groups.mean(axis=1, keepdims=True)
    signs = rng.choice([-1, 1], (n_draws, GROUP_ROWS, 1)) / math.sqrt(GROUP_ROWS)
    draws = means[:, 0] + (signs * (groups - means)).sum(axis=1)
    return (draws + BLUR * rng.normal(size=draws.shape)).argsort(axis=0).argsort(axis=0)


def _capped(weight: np.ndarray) -> np.ndarray:
    """Of n weights, the heaviest sqrt(n), and at least enough for two slices, made equal."""
    n_equal = min(max(math.isqrt(len(weight)), 2 * CROWD), len(weight))
    return np.minimum(weight, np.partition(weight, -n_equal)[-n_equal])


def _effective_rows(X: Any, weight: np.ndarray) -> int:
    """How many rows the table is worth, counted in its heaviest. In a small one, copies are one."""
    count = int((weight / weight.max()).sum())
    if X.shape[0] >= 2 * CROWD**2:
        return count
    if sparse.issparse(X):
        X = X[:, np.unique(X.indices)].toarray()
    return min(count, len({row.tobytes() for row in X}))


def _rounded(halves: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For too few rows to fill two slices: round numbers about them, and the outermost levels."""
    low, high = np.where(np.isfinite(halves), halves, 0.0)
    step = np.ldexp(1.0, np.frexp(high / 2 - low / 2)[1])
    numbers = np.where(high != low, [np.floor(low / step), np.ceil(high / step)], 0.0) * step
    return np.where(levels > 0, np.outer([0, 1], levels - 1), numbers)


def _slices(sample: np.ndarray, n_slices: int, is_category: np.ndarray) -> np.ndarray:
    slices = np.sort(sample.T, axis=1).reshape(sample.shape[1], n_slices, -1)
    middle, finite = slices[:, :, slices.shape[2] // 2].T, np.isfinite(slices)
    means = np.sum(slices / finite.sum(axis=2, keepdims=True).clip(1), axis=2, where=finite).T
    return np.where(np.isfinite(middle) & ~is_category, means, middle)


def _sparse_slices(sample: Any, n_slices: int) -> np.ndarray:
    """The slices' means from the stored entries alone. A missing value counts as a zero."""
    counts, size = np.diff(sample.indptr), len(sample.data)
    columns = np.repeat(np.arange(len(counts)), counts)
    values = np.where(np.isfinite(sample.data), sample.data, 0.0)
    values = values[np.lexsort((values, columns))]
    zeros_before = (values > 0) * (sample.shape[0] - counts[columns])
    ranks = np.arange(size) - sample.indptr[columns] + zeros_before
    means, width = np.zeros((n_slices, len(counts))), sample.shape[0] // n_slices
    np.add.at(means, (ranks // width, columns), values / width)
    return means


def explains_itself(step: Step) -> bool:
    """Whether its class has exact contributions and importances, which need no background."""
    kind = type(unwrapped(step))
    is_exact = kind.contributions is not Step.contributions and not kind.is_rough
    return is_exact and kind.importances is not Step.importances
