"""Bins with round edges: they read well, and the folds of a fit mostly agree on them."""

from dataclasses import dataclass

import numpy as np

import plugboost as pb
from plugboost_trees import glance_rows

SAMPLE_ROWS = 50_000
LARGEST = 1e300  # Sums and differences of values up to this do not overflow.
STEPS = np.array([100.0, 50, 20, 10, 5, 2, 1])[:, None]  # Round numbers, the roundest first.
ROUNDING = 1e-6  # A value this near to an edge could cross it by being stored as a float32.


@dataclass(frozen=True, eq=False)
class Cuts:
    """One column's bins. Bin 0 has the missing values, and the levels that have no other.

    Attributes:
        marks: Bin ``1 + i`` has the level ``marks[i]``, or the numbers up to it. A number's last
            mark is infinity.
    """

    marks: np.ndarray
    is_category: bool

    @classmethod
    def learn(cls, x: np.ndarray, n_levels: int, max_bins: int, n_zeros: int = 0) -> "Cuts":
        """From a column's values, beside which a sparse one has `n_zeros`."""
        if n_levels:
            counts = np.bincount(x[~np.isnan(x)].astype(np.intp), minlength=n_levels)
            counts[0] += n_zeros
            common = np.argsort(-counts, kind="stable")[:max_bins]
            return cls(np.sort(common[counts[common] >= pb.CROWD]).astype(float), True)
        share = min(SAMPLE_ROWS / len(x), 1)
        x = x[glance_rows(len(x), share)].astype(np.float64)
        x = np.append(x[~np.isnan(x)].clip(-LARGEST, LARGEST), [0.0] * bool(n_zeros))
        values, counts = np.unique(x, return_counts=True)
        counts[values == 0] += max(int(n_zeros * share) - 1, 0)
        return cls(np.append(_edges(values, counts, max_bins), np.inf), False)

    def bins(self, x: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.marks, x)
        is_known = np.append(self.marks, np.nan)[places] == x if self.is_category else ~np.isnan(x)
        return np.where(is_known, places + 1, 0).astype(np.uint8)


def _edges(values: np.ndarray, counts: np.ndarray, max_bins: int) -> np.ndarray:
    """For sorted, distinct values: the roundest number near each quantile."""
    if len(values) <= max_bins:
        return _in_gaps(values, np.arange(len(values) - 1))
    # A value that fills most of a column must not take most of the bins.
    mass = np.cumsum(np.minimum(counts, counts.sum() / max_bins))
    # Bins narrow towards the ends, where values lie further apart.
    even = np.linspace(0, 1, max_bins + 1)[1:-1] + np.array([[-0.49], [0.49]]) / max_bins
    ranks = (even + (1 - np.cos(np.pi * even)) / 2) / 2
    low, high = np.searchsorted(mass, ranks * mass[-1]).clip(max=len(values) - 2)
    high = np.maximum(high, low + 1)
    edges = _roundest(values[low], values[high])
    gaps = (np.searchsorted(values, edges, "right") - 1).clip(0, len(values) - 2)
    is_near = np.isclose(edges, [values[gaps], values[gaps + 1]], ROUNDING, 0).any(axis=0)
    edges = np.where(is_near, _in_gaps(values, gaps), edges)
    return edges[np.unique(gaps, return_index=True)[1]]


def _in_gaps(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """An edge in the middle half between each of these values and the next."""
    low, high = values[gaps], values[gaps + 1]
    edges = _roundest(low + (high - low) / 4, high - (high - low) / 4)
    return np.where((low <= edges) & (edges < high), edges, low)


@np.errstate(all="ignore")
def _roundest(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """In each range, a multiple of the largest 1, 2 or 5 times a power of ten that has one."""
    power = np.floor(np.log10(high - low)).clip(-300, 300)
    up, down = 10 ** np.maximum(power, 0), 10 ** np.maximum(-power, 0)  # Each is exact.
    nearest = np.rint((low / 2 + high / 2) * down / up / STEPS) * STEPS * up / down
    fits = (low <= nearest) & (nearest <= high)
    roundest = nearest[fits.argmax(axis=0), np.arange(len(low))]
    return np.where(fits.any(axis=0), roundest, low) + 0.0
