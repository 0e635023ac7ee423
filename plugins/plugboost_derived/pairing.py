"""Choosing the combinations of numbers that a fold's trees get to see.

On a sample of the rows, a rough additive model first takes what single columns explain. Then, in
turn, the combination that explains most of the rest is chosen and takes its share.
"""

import numpy as np

import plugboost as pb
from plugboost_derived.arithmetic import PRODUCT, QUANTILES, RATIO, SUM, Arithmetic
from plugboost_derived.kernels import N_CUTS, cut, fit_bins
from plugboost_derived.targets import standardised

GLANCE_ROWS = 3000
CUT_ROWS = 128  # The first rows of the sample, whose quantiles are a column's cuts.
MAX_TARGETS = 4
MAX_ADDITIVE, N_PASSES = 64, 3  # The additive model's columns, and its passes over them.
RATE = 0.5  # A column takes this share of what it explains, so that a close rival can follow it.
MAX_PAIRED = 24  # The most telling numbers. They make up to 1,380 candidates.
RESCORED = 8  # Gains mostly fall, so only this many leaders are measured again for each choice.
BATCH = 32  # Candidates whose values are held at once.
MAX_CELLS, MIN_COMBINED = 2**24, 8  # A long table gets fewer columns, in 128 MB.
GRID_STEPS = 64  # Stored quantiles are rounded to at least this many steps a number's spread.
SAME_UNIT = 32  # Numbers whose spreads are within this factor may have a plain difference.


class Residuals:
    """What is left to explain on the sample."""

    def __init__(self, data: pb.Data, rows: np.ndarray) -> None:
        self.gradient, self.hessian = standardised(data, rows, MAX_TARGETS)

    def gains(self, bins: np.ndarray, columns: np.ndarray, rate: float = 0.0) -> np.ndarray:
        """What each of these columns explains. With a `rate`, each takes that share in turn."""
        gains = np.empty(len(columns))
        fit_bins(bins, np.ascontiguousarray(columns), self.gradient, self.hessian, rate, gains)
        return gains


def choose(data: pb.Data, n_combined: int) -> Arithmetic:
    n_combined = min(n_combined, max(MAX_CELLS // len(data.X), MIN_COMBINED))
    rows = np.random.default_rng(data.seed).permutation(len(data.X))[:GLANCE_ROWS]
    X, residuals = np.array(data.X[rows].T, np.float64, order="C"), Residuals(data, rows)
    bins = _binned(X)
    telling = _best(residuals.gains(bins, np.arange(len(X))), MAX_ADDITIVE)
    explained = np.sum([residuals.gains(bins, telling, RATE) for _ in range(N_PASSES)], axis=0)
    ranked = telling[_best(explained, len(telling))]
    candidates = _candidates(X, ranked[data.levels[ranked] == 0])
    every = np.arange(len(candidates.parents))
    if len(every) <= n_combined:
        return candidates
    bins, values = np.empty((len(every), len(rows)), np.uint8), np.empty((BATCH, len(rows)))
    for some in np.split(every, range(BATCH, len(every), BATCH)):
        candidates.only(some).write(X, values)
        bins[some] = _binned(values[: len(some)])
    gains = residuals.gains(bins, every)
    for n_chosen in range(n_combined):
        leaders = _best(gains, min(RESCORED, len(every) - n_chosen))
        gains[leaders] = residuals.gains(bins, leaders)
        best = leaders[_best(gains[leaders], 1)]
        residuals.gains(bins, best, RATE)
        gains[best] = -np.inf
    return candidates.only(np.flatnonzero(gains == -np.inf))


def _best(gains: np.ndarray, n: int) -> np.ndarray:
    return np.argsort(-gains, kind="stable")[:n]


def _binned(values: np.ndarray) -> np.ndarray:
    some = np.sort(values[:, :CUT_ROWS], axis=1)
    n_known = (some == some).sum(axis=1, keepdims=True)
    cuts = np.take_along_axis(some, n_known * np.arange(1, N_CUTS + 1) // (N_CUTS + 1), axis=1)
    bins = np.empty(values.shape, np.uint8)
    cut(values, cuts, bins)
    return bins


@np.errstate(all="ignore")
def _candidates(X: np.ndarray, numbers: np.ndarray) -> Arithmetic:
    """All combinations of the first `numbers` that have over two values."""
    ordered = np.sort(np.where(np.isfinite(X[numbers]), X[numbers], np.nan), axis=1)
    last = (ordered == ordered).sum(axis=1, keepdims=True) - 1
    low, high = np.take_along_axis(ordered, last * [1, 19] // 20, axis=1).T
    spread, n_zeros = high - low, (ordered == 0).sum(axis=1)
    # Rounded, so that a model file has no row's own value.
    usual = np.take_along_axis(ordered, (last * QUANTILES).astype(np.intp), axis=1)
    grid = 2 ** np.floor(np.log2(spread[:, None] / GRID_STEPS))
    usual = np.nan_to_num(np.rint(usual / grid) * grid)
    varies = (spread > 0) & (spread < np.inf) & ((np.diff(ordered) > 0).sum(axis=1) > 1)
    paired = np.flatnonzero(varies)[:MAX_PAIRED]
    # In a ratio, the number with fewer zeros divides.
    paired = paired[np.argsort(-n_zeros[paired], kind="stable")]
    pairs = paired[np.column_stack(np.triu_indices(len(paired), 1))]
    # Sums weigh both alike, by a power of two: that is exact, and mostly 1 for numbers in one unit.
    octaves = np.log2(spread[pairs]) @ [1, -1]
    factor = np.where(np.abs(octaves) < 1, 1.0, 2 ** np.rint(octaves.clip(-1000, 1000)))
    plain = pairs[(factor != 1) & (np.abs(octaves) < np.log2(SAME_UNIT))]
    parents = np.vstack([plain, pairs, pairs, pairs, pairs])
    return Arithmetic(
        numbers[parents],
        np.repeat([SUM, PRODUCT, RATIO], [len(plain) + 2 * len(pairs), len(pairs), len(pairs)]),
        np.concatenate([-np.ones(len(plain)), factor, -factor, np.ones(2 * len(pairs))]),
        usual[parents],
    )
