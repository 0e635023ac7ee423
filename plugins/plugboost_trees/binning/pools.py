"""Categories of many levels: before each tree, their levels are pooled by what they now ask for.

A split then moves whole pools, so it can move thousands of levels, however small each is. Pools
are made from the very gradients that the tree is fitted to, so they always seem to gain. They are
therefore filled only while the rows of a level agree with each other more than chance explains,
which an id's never do. A level that asks for little is in no pool, and goes with unseen ones.
"""

from dataclasses import replace

import numpy as np

import plugboost as pb
from plugboost.jit import kernel
from plugboost_trees.binning.binned import Binned
from plugboost_trees.binning.levels import MIN_POOLED_ROWS, N_POOLS
from plugboost_trees.format import Trees
from plugboost_trees.inputs import count_levels

NO_POOL = N_POOLS + 1  # As a bin: that of every level that a feature does not list.
SIGNIFICANCE = 3.0  # Standard deviations above chance.
POOL_WIDTH = 0.5  # In standard deviations of the levels' true values.


class Pools:
    """One category's.

    Attributes:
        features: Those of its features whose bins are pools.
        codes: The levels that have enough rows to be in one.
        bins: For each of the `features`, each such level's bin; and last, any other level's.
    """

    def __init__(self, data: pb.Data, binned: Binned, column: int, features: list[int]) -> None:
        self.binned, self.team, self.column, self.features = binned, data.team, column, features
        counts = data.team.sum(count_levels(data, column))
        self.codes, self.n_levels = np.flatnonzero(counts >= MIN_POOLED_ROWS), len(counts)
        self.bins = np.full((len(features), len(self.codes) + 1), NO_POOL, np.uint8)
        self.lines = self.lines_of(data.X)
        self._n_filled = len(features)

    @classmethod
    def of(cls, data: pb.Data, binned: Binned) -> list["Pools"]:
        coder, pooled = binned.coder, np.flatnonzero(binned.pooled)
        return [
            cls(data, binned, column, pooled[coder.columns[pooled] == column].tolist())
            for column in np.unique(coder.columns[pooled]).tolist()
        ]

    def lines_of(self, X: np.ndarray) -> np.ndarray:
        """Each row's position in `bins`."""
        lines, x = np.full(self.n_levels + 1, len(self.codes), np.uint32), X[:, self.column]
        lines[self.codes] = np.arange(len(self.codes))
        return lines[np.where((x >= 0) & (x < self.n_levels), x, self.n_levels).astype(np.intp)]

    def fill(self, gradient: np.ndarray, hessian: np.ndarray, rows: np.ndarray | None) -> None:
        """Pool the levels for the outputs in which they differ most, and rebin the rows."""
        taken = slice(None) if rows is None else rows
        lines, found = self.lines[taken], []
        for g, h in zip(gradient.T, hessian.T, strict=True):
            sums, bins = np.zeros((self.bins.shape[1], 3)), np.empty_like(self.bins[0])
            _sum_levels(lines, _plain(g[taken]), _plain(h[taken]), sums)
            if gain := _pool(self.team.sum(sums), bins):
                found.append((gain, bins))
        found = sorted(found, key=lambda pair: -pair[0])[: len(self.features)]
        for i in range(max(len(found), self._n_filled)):
            self.bins[i] = found[i][1] if i < len(found) else NO_POOL
            self.binned.recode(self.features[i], self.rebinned(i, self.lines))
        self._n_filled = len(found)

    def rebinned(self, i: int, lines: np.ndarray) -> np.ndarray:
        """Some rows' bins of the feature at position `i`."""
        bins = np.empty(len(lines), np.uint8)
        _look_up(self.bins[i], lines, bins)
        return bins

    def spell_out(self, trees: Trees) -> Trees:
        """The trees with each split on this column's pools as a split on their levels."""
        if not self._n_filled:
            return trees
        counts, parts, done = trees.splits["n_levels"], [], 0
        ends = np.cumsum(counts).tolist()
        for split in np.flatnonzero(trees.splits["feature"] == self.column).tolist():
            first = ends[split] - counts[split]
            pools = trees.levels[first : ends[split]] - self.n_levels
            if len(pools) and pools[0] >= 0:
                goes_right = np.zeros(NO_POOL + 1, bool)
                goes_right[pools % N_POOLS + 1] = True
                codes = self.codes.compress(goes_right.take(self.bins[pools[0] // N_POOLS, :-1]))
                parts += [trees.levels[done:first], codes]
                counts[split], done = len(codes), ends[split]
        return replace(trees, levels=np.concatenate([*parts, trees.levels[done:]], dtype=np.int32))


def _plain(values: np.ndarray) -> np.ndarray:
    """Contiguous and read-only, so that a kernel is compiled for one type of array."""
    values = np.ascontiguousarray(values).view()
    values.flags.writeable = False
    return values


@kernel
def _sum_levels(lines: np.ndarray, g: np.ndarray, h: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(lines)):
        line = lines[row]
        sums[line, 0] += g[row]
        sums[line, 1] += h[row]
        sums[line, 2] += g[row] * g[row]


@kernel
def _look_up(table: np.ndarray, lines: np.ndarray, bins: np.ndarray) -> None:
    for row in range(len(lines)):
        bins[row] = table[lines[row]]


@kernel
def _pool(sums: np.ndarray, bins: np.ndarray) -> float:
    """Write the levels' bins, and return what they stand to gain; or 0 if chance explains that.

    A level's ``G**2 - Q`` is the sum of the products of its rows' gradients with each other. That
    is zero on average for noise, and about ``H**2`` times the variance of the levels' true values.
    """
    n, g_all, h_all, q_all = len(sums) - 1, 0.0, 0.0, 0.0
    for i in range(n + 1):
        g_all, h_all, q_all = g_all + sums[i, 0], h_all + sums[i, 1], q_all + sums[i, 2]
    mean, noise, typical = g_all / h_all, q_all / h_all, h_all / (n + 1)
    agreed = variance = size = 0.0
    for i in range(n):
        g, h, q = sums[i, 0] - mean * sums[i, 1], sums[i, 1], sums[i, 2] / noise
        weight = 1 / (h + typical)
        agreed += (g * g / noise - q) * weight
        variance, size = variance + 2 * (q * weight) ** 2, size + h * h * weight
    if not agreed > SIGNIFICANCE * np.sqrt(variance):
        return 0.0
    # Each level's value is shrunk by the noise over that variance, as its posterior mean is.
    prior, width = size / agreed, POOL_WIDTH * np.sqrt(noise * agreed / size)
    for i in range(n):
        value = (sums[i, 0] - mean * sums[i, 1]) / (sums[i, 1] + prior)
        grade = np.int64(min(abs(value) / width + 0.5, N_POOLS // 2))
        bins[i] = grade + (N_POOLS // 2) * (value > 0) if grade > 0 else NO_POOL
    bins[n] = NO_POOL
    return agreed * noise
