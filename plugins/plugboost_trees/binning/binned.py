"""One fold's rows as bins, laid out for growing trees."""

from functools import partial
from typing import Any

import numpy as np

import plugboost as pb
from plugboost.jit import Routine
from plugboost_trees.binning.bundles import bundle
from plugboost_trees.binning.coding import Coder
from plugboost_trees.binning.edges import learn_coder
from plugboost_trees.binning.layout import (
    BLOCK,
    BLOCK_BYTES,
    CHUNK,
    FEATURE,
    STRIDE,
    block_at,
    feature_at,
)
from plugboost_trees.compiled.intrinsics import address, aligned, u8
from plugboost_trees.compiled.lanes import LANES, smaller

# A tree's work is counted in rows times bundles, and scanning a histogram's cell costs as much as
# this many. A second thread joins at about six times `THREAD_WORK`.
ROWS_A_CELL, THREAD_WORK = 8, 14_000
HALF_GAIN_WORK = 200_000  # With this much, a further thread on a tree is worth half of the first.


class Binned:
    """Bins by row, in blocks of features, for histograms; and by column, for partitions.

    Attributes:
        features: A `FEATURE` each, and a last one that marks where cells and entries end.
        pooled: For each feature, whether its bins are pools of levels, which `recode` changes.
        arrays: What the kernels read, by its name in a `WORK` record.
    """

    def __init__(self, data: pb.Data, max_bins: int, min_rows: int) -> None:
        self.n_rows, self.n_columns = data.X.shape
        self.sparse = not isinstance(data.X, np.ndarray)
        coder = learn_coder(data, max_bins, min_rows)
        ranks = np.argsort(coder.sizes * (not self.sparse), kind="stable")  # For bundling.
        self.features = np.zeros(len(ranks) + 1, FEATURE)
        own = self.features[:-1]
        own["rank"], own["first"] = ranks, (np.diff(coder.columns, prepend=-1) > 0)[ranks]
        self.coder = coder = coder.reordered(ranks)
        own["column"], own["categorical"], own["n_edges"] = coder.features.T
        own["monotone"], own["allowed"] = data.monotone[coder.columns], 1
        own["n_cells"] = -(-(coder.sizes + 1 + coder.categorical) // LANES) * LANES
        self.features["cell"][1:] = np.cumsum(own["n_cells"])
        self.n_cells = int(self.features["cell"][-1]) + LANES
        levels = data.levels[coder.columns]
        self.pooled = (levels > 0) & (coder.sizes > 0) & (coder.tables[:, 0] >= levels)
        self.arrays = {"tables": coder.tables}
        if self.sparse:
            bundles = np.arange(len(own))
            self.features["tally"][1:] = np.cumsum(own["n_cells"] + LANES)
        else:
            self.arrays["columns"] = code_columns(coder, data.X, data.team)
            bundles = bundle(own, self.arrays["columns"], self.pooled)
            self.features["tally"] = STRIDE * np.append(bundles, bundles[-1] + 1)
        firsts = np.searchsorted(bundles, range(bundles[-1] + 2))  # Each bundle's first feature.
        self._count_threads(data, len(firsts) - 1)
        ends, narrow_ends = self._cut_blocks(firsts)
        self.wide = self.arrays["wide_blocks"] = self._blocks(ends, firsts)
        self.n_tallies = int(np.diff(self.features["tally"][firsts[ends]]).max())
        self._by_row = self._store_sparse(data) if self.sparse else self._store_dense(data.team)
        self.blocks = self.arrays["blocks"] = self._blocks(narrow_ends, firsts)
        within = np.searchsorted(ends, narrow_ends[:-1], side="right") - 1
        for name in "data", "width", "starts":
            self.blocks[name] = self.wide[name][within]
        self.blocks["data"] += narrow_ends[:-1] - ends[within]

    def recode(self, feature: int, bins: np.ndarray) -> None:
        """Give a dense, pooled feature's rows other bins, none above ``n_edges + 1``."""
        self.arrays["columns"][feature] = bins
        block = np.searchsorted(self.wide["stop"], feature, side="right")
        byte = (self.features["tally"][feature] - self.wide["tally"][block]) // STRIDE
        self._by_row[block][byte :: self.wide["width"][block]] = bins

    def _count_threads(self, data: pb.Data, n_bundles: int) -> None:
        """Set how many trees grow at once, and on how many threads each."""
        team, n_outputs = data.team, len(data.unit)
        # Threads meet at a cost that grows with their number, so small tables use fewer.
        work = self.n_rows * n_bundles + ROWS_A_CELL * self.n_cells
        self.n_threads = max(min(int((work / THREAD_WORK) ** 0.4), team.n_threads), 1)
        self.n_trees_at_once = 1
        # With several outputs, a tree for each thread may be quicker than all threads on each tree.
        together = 1 + (self.n_threads - 1) * work / (work + HALF_GAIN_WORK)
        if team.size == 1 and n_outputs / -(-n_outputs // team.n_threads) > together:
            self.n_trees_at_once, self.n_threads = min(team.n_threads, n_outputs), 1

    def _cut_blocks(self, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Set `n_parts`, and return the bundles at which wide and narrow blocks start and end."""
        threads, n_bundles = self.n_threads, len(firsts) - 1
        n_wide = min(2 * threads, n_bundles) if self.sparse else -(-n_bundles // BLOCK_BYTES)
        if not self.sparse and n_wide > 2 * threads:
            n_wide += -n_wide % threads
        even = threads % n_wide == 0 or n_wide % threads == 0  # If not, smaller tasks even out.
        self.n_parts = 1 if self.sparse else -(-threads * (1 if even else 2) // n_wide)
        ends = np.arange(n_wide + 1) * n_bundles // n_wide
        if self.n_parts == 1:
            return ends, ends
        # Parts of equal work: rows cost by the bundle, a scan by the cell, and levels are sorted.
        scans = 20 + self.coder.sizes * (1 + 15 * self.coder.categorical)
        work = np.cumsum(np.append(0, scans))[firsts] + 150 * np.arange(len(firsts))
        parts = np.arange(n_wide * self.n_parts + 1) / self.n_parts
        shares = np.interp(parts, range(len(ends)), work[ends])
        cuts = np.rint(np.interp(shares, work, range(len(work)))).astype(np.int64)
        return ends, np.unique(cuts)  # Parts may outnumber bundles, and no block may be empty.

    def _blocks(self, ends: np.ndarray, firsts: np.ndarray) -> np.ndarray:
        blocks = np.zeros(len(ends) - 1, BLOCK)
        blocks["start"], blocks["stop"] = firsts[ends[:-1]], firsts[ends[1:]]
        blocks["tally"], blocks["n_bytes"] = self.features["tally"][blocks["start"]], np.diff(ends)
        return blocks

    def _store_dense(self, team: pb.Team) -> Any:
        # A power of two keeps each row within one cache line.
        widths = [1 << (n - 1).bit_length() for n in self.wide["n_bytes"].tolist()]
        stores = [aligned(self.n_rows * width, np.uint8) for width in widths]
        self.wide["data"], self.wide["width"] = [address(store) for store in stores], widths
        arrays = [address(array) for array in (self.wide, self.features, self.arrays["columns"])]
        pack = partial(_pack.function, *arrays, len(stores), self.n_rows)
        team.map(lambda first: pack(first), range(0, self.n_rows, CHUNK))
        return stores

    def _store_sparse(self, data: pb.Data) -> Any:
        X = data.X.tocsc()[:, self.coder.columns]
        bins = self.coder.code_runs(X.data, X.indptr)
        zeros = code_columns(self.coder, np.zeros((1, data.X.shape[1])), data.team)
        self.features["zero"][:-1], self.features["entry"] = zeros[:, 0], X.indptr
        self.arrays |= {"entry_rows": X.indices.astype(np.int32, copy=False), "entry_bins": bins}
        cells = np.repeat(self.features["tally"][:-1].astype(np.uint32), np.diff(X.indptr)) + bins
        X = type(X)((cells, X.indices, X.indptr), shape=X.shape)
        parts = data.team.map(
            lambda block: X[:, block["start"] : block["stop"]].tocsr(), list(self.wide)
        )
        stores = [(part.data, part.indptr.astype(np.int64)) for part in parts]
        self.wide["data"], self.wide["starts"] = np.array([list(map(address, s)) for s in stores]).T
        return stores


def code_columns(coder: Coder, X: np.ndarray, team: pb.Team) -> np.ndarray:
    """A dense matrix's bins as ``[feature, row]``."""
    columns = np.empty((len(coder.tables), len(X)), np.uint8)
    size = min(CHUNK, max(len(X) // team.n_threads + 1, 1024))
    team.map(lambda i: coder.code(X[i : i + size], columns[:, i:]), range(0, len(X), size))
    return columns


@Routine
def _pack(blocks: int, features: int, columns: int, n_blocks: int, n_rows: int, start: int) -> None:
    """Add the digits of a chunk of rows to their bundles, in tiles that stay in the cache."""
    for first in range(start, smaller(start + CHUNK, n_rows), 512):
        for block in range(n_blocks):
            b = block_at(blocks, block)
            for feature in range(b.start, b.stop):
                f, bins = feature_at(features, feature), u8(columns + feature * n_rows)
                bundles = u8(b.data + (f.tally - b.tally) // STRIDE)
                width, lowest, weight = b.width, f.lowest, f.weight
                for row in range(first, smaller(first + 512, n_rows)):
                    bundles[row * width] += (bins[row] - lowest) * weight
