"""One fold's rows as bins, laid out for growing trees."""

from itertools import pairwise
from typing import Any

import numpy as np

import plugboost as pb
from plugboost.jit import kernel
from plugboost_trees.binning.coding import Coder
from plugboost_trees.binning.edges import learn_coder
from plugboost_trees.binning.layout import BLOCK, BLOCK_FEATURES, CHUNK, FEATURE, STRIDE
from plugboost_trees.compiled.intrinsics import address, aligned, u8
from plugboost_trees.compiled.lanes import LANES


class Binned:
    """Bins by row, in blocks of features, for histograms; and by column, for partitions.

    Attributes:
        features: A `FEATURE` each, and a last one that marks where cells and entries end.
        arrays: What the kernels read, by its name in a `WORK` record.
    """

    def __init__(self, data: pb.Data, max_bins: int, min_rows: int) -> None:
        self.coder = coder = learn_coder(data, max_bins, min_rows)
        self.n_rows, self.n_columns = data.X.shape
        self.sparse = not isinstance(data.X, np.ndarray)
        self.features = np.zeros(len(coder.tables) + 1, FEATURE)
        own = self.features[:-1]
        own["column"], own["categorical"], own["n_edges"] = coder.features.T
        own["first"] = np.diff(coder.columns, prepend=-1) > 0
        own["monotone"], own["allowed"] = data.monotone[coder.columns], 1
        own["n_cells"] = -(-(coder.sizes + 1 + coder.categorical) // LANES) * LANES
        self.features["cell"][1:] = np.cumsum(own["n_cells"])
        self.features["tally"][1:] = np.cumsum(
            own["n_cells"] + LANES if self.sparse else [STRIDE] * len(own)
        )
        self.n_cells = int(self.features["cell"][-1]) + LANES
        # Threads meet at a cost that grows with their number, so small tables use fewer.
        threads = self.n_threads = int(
            np.clip((self.n_rows * len(own) / 10_000) ** 0.4, 1, data.team.n_threads)
        )
        # With many outputs, a tree for each thread is quicker than all threads on each tree.
        self.n_trees_at_once, n_outputs = 1, len(data.unit)
        if data.team.size == 1 and n_outputs >= 2 * threads:
            self.n_trees_at_once = min(data.team.n_threads, n_outputs)
            threads = self.n_threads = 1
        n_wide = min(2 * threads, len(own)) if self.sparse else -(-len(own) // BLOCK_FEATURES)
        if not self.sparse and n_wide > 2 * threads:
            n_wide += -n_wide % threads
        even = threads % n_wide == 0 or n_wide % threads == 0  # If not, smaller tasks even out.
        self.n_parts = 1 if self.sparse else -(-threads * (1 if even else 2) // n_wide)
        self.wide = np.zeros(n_wide, BLOCK)
        bounds = np.arange(n_wide * self.n_parts + 1) * len(own) // (n_wide * self.n_parts)
        spans = [slice(*pair) for pair in pairwise(bounds[:: self.n_parts].tolist())]
        self.wide["start"], self.wide["stop"] = np.array([(s.start, s.stop) for s in spans]).T
        self.arrays = {"wide_blocks": self.wide, "tables": coder.tables}
        self._by_row = (self._store_sparse if self.sparse else self._store_dense)(data, spans)
        if self.n_parts > 1:  # Parts of equal work: a scan costs by the bin, and levels are sorted.
            work = np.cumsum(np.append(0, 150 + coder.sizes * (1 + 15 * coder.categorical)))
            stops = bounds[:: self.n_parts]
            shares = np.interp(
                np.arange(len(bounds)) / self.n_parts, range(len(stops)), work[stops]
            )
            bounds = np.rint(np.interp(shares, work, range(len(work)))).astype(np.int64)
        self.blocks = self.arrays["blocks"] = np.repeat(self.wide, self.n_parts)
        self.blocks["data"] += bounds[:-1] - self.blocks["start"]
        self.blocks["start"], self.blocks["stop"] = bounds[:-1], bounds[1:]

    def recode(self, feature: int, bins: np.ndarray) -> None:
        """Give a dense feature's rows other bins, none above ``n_edges + 1``."""
        self.arrays["columns"][feature] = bins
        block = np.searchsorted(self.wide["stop"], feature, side="right")
        start, width = self.wide[["start", "width"]][block]
        self._by_row[block][feature - start :: width] = bins

    def _store_dense(self, data: pb.Data, spans: list[slice]) -> Any:
        columns = self.arrays["columns"] = code_columns(self.coder, data.X, data.team)
        # A power of two keeps each row within one cache line.
        widths = [1 << (span.stop - span.start - 1).bit_length() for span in spans]
        stores = [aligned(self.n_rows * width, np.uint8) for width in widths]
        self.wide["data"], self.wide["width"] = [address(store) for store in stores], widths

        def transpose(first: int) -> None:
            n = min(CHUNK, self.n_rows - first)
            for span, width, store in zip(spans, widths, stores, strict=True):
                source, target = (
                    address(columns[span.start, first:]),
                    address(store[first * width :]),
                )
                _transpose(source, self.n_rows, span.stop - span.start, n, target, width)

        data.team.map(transpose, range(0, self.n_rows, CHUNK))
        return stores

    def _store_sparse(self, data: pb.Data, spans: list[slice]) -> Any:
        X = data.X.tocsc()[:, self.coder.columns]
        bins = self.coder.code_runs(X.data, X.indptr)
        zeros = code_columns(self.coder, np.zeros((1, data.X.shape[1])), data.team)
        self.features["zero"][:-1], self.features["entry"] = zeros[:, 0], X.indptr
        self.arrays |= {"entry_rows": X.indices.astype(np.int32, copy=False), "entry_bins": bins}
        cells = np.repeat(self.features["tally"][:-1].astype(np.uint32), np.diff(X.indptr)) + bins
        X = type(X)((cells, X.indices, X.indptr), shape=X.shape)
        parts = data.team.map(lambda span: X[:, span].tocsr(), spans)
        stores = [(part.data, part.indptr.astype(np.int64)) for part in parts]
        self.wide["data"], self.wide["starts"] = np.array([list(map(address, s)) for s in stores]).T
        return stores


def code_columns(coder: Coder, X: np.ndarray, team: pb.Team) -> np.ndarray:
    """A dense matrix's bins as ``[feature, row]``."""
    columns = np.empty((len(coder.tables), len(X)), np.uint8)
    size = min(CHUNK, max(len(X) // team.n_threads + 1, 1024))
    team.map(lambda i: coder.code(X[i : i + size], columns[:, i:]), range(0, len(X), size))
    return columns


@kernel
def _transpose(source: int, stride: int, n_features: int, n: int, target: int, width: int) -> None:
    for first in range(0, n, 512):
        for feature in range(n_features):
            column, cells = u8(source + feature * stride), u8(target + feature)
            for row in range(first, min(first + 512, n)):
                cells[row * width] = column[row]
