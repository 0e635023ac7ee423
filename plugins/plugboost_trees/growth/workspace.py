"""The memory in which trees grow, and the call that grows one."""

from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

import plugboost as pb
from plugboost_trees.binning.binned import Binned
from plugboost_trees.compiled.intrinsics import address, aligned
from plugboost_trees.format import SPLIT, Trees
from plugboost_trees.growth import cluster, stages, threads
from plugboost_trees.growth.categories import MAX_SET
from plugboost_trees.growth.grow import grow
from plugboost_trees.growth.histograms import AHEAD, STRETCHES
from plugboost_trees.growth.state import CANDIDATE, LEAF, SPAN, WORK
from plugboost_trees.inputs import DERIVATIVES
from plugboost_trees.penalties import Penalties
from plugboost_trees.predict import replay
from plugboost_trees.rarity import Rarity
from plugboost_trees.settings import Settings

MAX_HISTOGRAM_BYTES = 2**30
MIN_SHARD_ROWS = 4096
MIN_HESSIAN = 0.01  # of a leaf, in average rows
# On small tables, helpers wait this many yields for the next tree rather than go to sleep.
LINGER, LINGER_ROWS = 1500, 65_536


class Grown(NamedTuple):
    """One output's tree.

    Attributes:
        moves: Its splits, for replay on the training rows' bins.
        totals: Its leaves' gradients, hessians and values.
        penalty: What was added to each leaf's hessian to find its value.
    """

    tree: Trees
    moves: np.ndarray
    totals: np.ndarray
    penalty: float


class Workspace:
    """Grows one tree at a time, on `n_threads` of the team's threads."""

    def __init__(
        self, tree: Settings, binned: Binned, team: pb.Team, n_threads: int, typical: float
    ) -> None:
        self.binned, self.team, n_rows = binned, team, binned.n_rows
        max_depth = min(tree.max_depth or tree.max_leaves, tree.max_leaves)
        counts = team.gather(n_rows)
        max_leaves = max(min(tree.max_leaves, 2 ** min(max_depth, 32), sum(counts)), 2)
        n_nodes = max_leaves if team.size == 1 else cluster.count_nodes(max_leaves)
        self.small = max_leaves <= replay.MAX_LEAVES
        n_blocks, run = len(binned.blocks), max(n_rows >> 16, 4) << 6
        n_runs, n_shards = n_rows // run + 1, int(np.clip(n_rows // MIN_SHARD_ROWS, 1, n_threads))
        shard_rows = (n_runs // n_shards + STRETCHES + 1) * run + 2 * AHEAD
        n_slots = int(np.clip(MAX_HISTOGRAM_BYTES // (8 * binned.n_cells), 4, n_nodes + 3))
        n_posted = 0 if team.size == 1 else cluster.count_posted(max_leaves, binned.n_cells)
        sizes = {
            "packed": (n_rows, np.int64),
            "rows": (n_shards * shard_rows, np.uint32),
            "rights": (n_shards * shard_rows, np.uint32),
            "spans": (n_shards * (n_nodes + 4), SPAN),
            "column": (n_rows * binned.sparse, np.uint8),
            "histograms": ((n_slots + n_posted) * binned.n_cells, np.int64),
            "partials": ((min(binned.n_parts, n_threads) - 1) * binned.n_cells, np.int64),
            "free": (n_slots, np.int64),
            "scratch": (n_threads * threads.SCRATCH_BYTES, np.uint8),
            "signals": (threads.TICKETS + 64 * max(n_blocks, n_shards), np.uint8),
            "counts": (8 * n_shards, np.int64),
            "sums": (n_runs * (8 + 2 * max_leaves * self.small), np.float64),
            "totals": (3 * max_leaves, np.float64),
            "leaves": (n_nodes, LEAF),
            "best": (n_nodes + 1, CANDIDATE),
            "candidates": (2 * n_blocks, CANDIDATE),
            "ranking": (2 * max_leaves, np.int64),
            "splits": (max_leaves, SPLIT),
            "moves": (max_leaves, replay.MOVE),
            "levels": (max_leaves * MAX_SET, np.int32),
        }
        bounded = binned.features["monotone"].any() or tree.max_delta_step > 0
        self.arrays = {name: aligned(*size) for name, size in sizes.items()}
        self.arrays |= binned.arrays | {"features": binned.features}
        settings = {name: address(array) for name, array in self.arrays.items()} | {
            "n_rows": n_rows,
            "first_row": sum(counts[: team.rank]),
            "n_columns": binned.n_columns,
            "n_features": len(binned.features) - 1,
            "n_blocks": n_blocks,
            "n_shards": n_shards,
            "shard_rows": shard_rows,
            "run": run,
            "n_wide": len(binned.wide),
            "n_parts": min(binned.n_parts, n_threads),
            "n_cells": binned.n_cells,
            "sparse": binned.sparse,
            "n_threads": n_threads,
            "n_slots": n_slots,
            "linger": LINGER * (n_rows <= LINGER_ROWS),
            "max_leaves": max_leaves,
            "n_nodes": n_nodes,
            "max_depth": max_depth,
            "min_rows": tree.min_samples_leaf,
            "random_thresholds": tree.random_thresholds,
            "constrained": bounded or bool(tree.reg_alpha),
            "l2": tree.l2 or 0.0,
            "typical": typical,
            "min_hessian": MIN_HESSIAN,
            "max_features": tree.max_features,
        }
        self._record = aligned(1, WORK)
        self._record[0] = tuple(settings.get(name, 0) for name in WORK.names or ())
        self._work, self._address = self._record[0], address(self._record)
        self._totals = self.arrays["totals"].reshape(3, -1)
        self._helpers: list[Future[Any] | None] = [None] * (n_threads - 1)
        self._compiled: bool = False
        self._grower = cluster.Grower(self._record, self.arrays, team) if team.size > 1 else None
        self._kernel = grow if self._grower is None else stages.run

    def routes(self, sample: pb.Sample) -> bool:
        """Whether growing also finds all rows' leaves. Unsampled rows need bins by column."""
        return self.small and (sample.rows is None or not self.binned.sparse)

    def grow(
        self,
        gradient: np.ndarray,
        hessian: np.ndarray,
        unit: float,
        rarity: Rarity,
        penalties: Penalties,
        sample: pb.Sample,
        seed: int,
        leaves: np.ndarray,
    ) -> Grown:
        """A tree for one output.

        If `routes`, all rows' `leaves` are written, and rounding does not show in the totals.
        """
        w, constant = self._work, hessian.strides[0] == 0
        gradient = np.ascontiguousarray(gradient, np.float64)
        hessian = hessian if constant else np.ascontiguousarray(hessian, np.float64)
        rows = None if sample.rows is None else np.ascontiguousarray(sample.rows, np.int64)
        w["gradient"], w["hessian"] = address(gradient), 0 if constant else address(hessian)
        w["sampled"], w["n_sampled"] = (
            (0, len(gradient)) if rows is None else (address(rows), len(rows))
        )
        w["constant"] = hessian[0] if constant else 0
        w["unit"], w["seed"], w["round"] = unit, seed, sample.round
        w["rows_per_event"], w["leaves_only"] = rarity
        if any(penalties):  # Then some are for all outputs, so none is left from another's tree.
            for name, value in zip(penalties._fields, penalties, strict=True):
                w[name] = value
        w["leaf_ids"] = address(leaves) if self.routes(sample) else 0
        self._compiled = self._compiled or bool(self._kernel.signatures)
        if self._compiled:  # Helpers would otherwise compile it too, deaf to Ctrl-C.
            for thread, helper in enumerate(self._helpers):
                if helper is None or helper.done():
                    self._helpers[thread] = self.team.submit(self._help, thread + 1)
        n = grow(self._address, 0) if self._grower is None else self._grower.grow()
        if not n:
            raise ValueError(DERIVATIVES)
        totals, levels = self._totals[:, :n].copy(), self.arrays["levels"][: w["n_levels"]]
        tree = Trees.single(_head(self.arrays["splits"], n - 1), totals[2], totals[1], levels)
        return Grown(tree, _head(self.arrays["moves"], n - 1), totals, w["leaf_penalty"])

    def _help(self, thread: int) -> None:
        """A method, so that the arrays outlive a helper that is still spinning."""
        if self._grower is None:
            grow(self._address, thread)
        else:
            stages.run(self._address, stages.SERVE, thread, 0, 0)


def _head(records: np.ndarray, n: int) -> np.ndarray:
    """A copy of the first records; as bytes, which numpy copies far faster."""
    return records[:n].view(np.uint8).copy().view(records.dtype)
