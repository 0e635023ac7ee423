"""The memory in which trees grow, and the call that grows a round's."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import plugboost as pb
from plugboost_trees.binning.binned import Binned
from plugboost_trees.binning.coding import MAX_EDGES
from plugboost_trees.binning.layout import STRIDE
from plugboost_trees.compiled.intrinsics import address, aligned
from plugboost_trees.compiled.lanes import LANES
from plugboost_trees.format import SPLIT, Trees
from plugboost_trees.growth import cluster, histograms, rows, scoring, splitting, threads
from plugboost_trees.growth.grow import grow
from plugboost_trees.growth.state import CANDIDATE, LEAF, MEMORY, ROUND, SPAN, WORK
from plugboost_trees.inputs import DERIVATIVES
from plugboost_trees.penalties import Penalties
from plugboost_trees.predict import replay
from plugboost_trees.rarity import Rarity
from plugboost_trees.settings import Settings

# A leaf's histogram is kept to spare a pass over rows, which is worth little where they are few.
# So histograms get the memory of the table as floats, within these limits.
MIN_HISTOGRAM_BYTES, MAX_HISTOGRAM_BYTES = 2**24, 2**30
MIN_SHARD_ROWS = 1536
SLICE_ROWS = 512  # Fewer rows than this are not worth a histogram of their own.
MIN_HESSIAN = 0.01  # of a leaf, in average rows
# With few scores, helpers wait this many yields for the next round rather than go to sleep.
LINGER, LINGER_SCORES = 1500, 65_536
BATCH_CELLS = 2**28  # Trees are grown in calls of about a second at most, so that Ctrl-C is heard.


class Grown(NamedTuple):
    """A tree for each output, and ``totals[:, output, leaf]``: gradient, hessian and value."""

    trees: Trees
    totals: np.ndarray


class Workspace:
    """Grows one round's trees at a time.

    Attributes:
        works: Each output's `WORK` record.
    """

    def __init__(
        self,
        tree: Settings,
        binned: Binned,
        data: pb.Data,
        penalties: Sequence[Penalties],
        typical: float,
    ) -> None:
        self.binned, team, n_outputs = binned, data.team, len(data.unit)
        counts = team.gather(binned.n_rows)
        max_depth = min(tree.max_depth or tree.max_leaves, tree.max_leaves)
        max_leaves = max(min(tree.max_leaves, 2 ** min(max_depth, 32), sum(counts)), 2)
        self.small = max_leaves <= replay.MAX_LEAVES
        shape = _shape(binned, max_leaves, team)
        self._memories = [_memory(shape, team) for _ in range(binned.n_trees_at_once)]
        self._addresses = np.array(
            [tuple(address(own[name]) for name in MEMORY.names or ()) for own in self._memories],
            MEMORY,
        )
        self._round = np.zeros(1, ROUND)
        self._results = {
            "splits": np.zeros((n_outputs, max_leaves), SPLIT),
            "moves": np.zeros((n_outputs, max_leaves), replay.MOVE),
            "levels": np.zeros((n_outputs, max_leaves * MAX_EDGES), np.int32),
            "totals": np.zeros((n_outputs, 3 * max_leaves)),
        }
        apart = binned.n_trees_at_once > 1
        self._crew = threads.Crew(
            team,
            binned.n_trees_at_once * binned.n_threads,
            n_outputs if apart else max(len(binned.blocks), shape["n_shards"]),
            LINGER * (binned.n_rows * n_outputs <= LINGER_SCORES),
        )
        among_trees, within_tree = (self._crew.run, threads.run_alone)[:: 1 if apart else -1]
        self.works = works = aligned(n_outputs, WORK)
        shared = binned.arrays | {
            "features": binned.features,
            "orders": rows.ORDERS,
            "memories": self._addresses,
            "this_round": self._round,
        }
        fields: dict[str, Any] = {name: address(array) for name, array in shared.items()} | shape
        fields |= _routines(tree, binned) | {
            "share": within_tree.address,
            "signals": self._crew.signals,
            "first_row": sum(counts[: team.rank]),
            "max_depth": max_depth,
            "min_rows": tree.min_samples_leaf,
            "l2": tree.l2 or 0.0,
            "typical": typical,
            "min_hessian": MIN_HESSIAN,
            "max_features": tree.max_features,
        }
        for name, value in fields.items():
            works[name] = value
        works["output"], works["unit"] = np.arange(n_outputs), data.unit * typical
        for name, array in (self._results | {"address": works}).items():
            works[name] = address(array) + array.strides[0] * works["output"]
        works[list(Penalties._fields)] = penalties
        self._grower = None
        if team.size > 1:
            self._grower = cluster.Grower(works, self._memories[0] | shared | self._results, team)
        else:
            self._run, self._grow = among_trees.function, grow.address
        size = max(
            BATCH_CELLS // max(binned.n_rows * shape["n_features"], 1),
            4 * binned.n_trees_at_once if apart else 1,
        )
        self._batches = [
            (address(works[first:]), len(works[first:][:size]))
            for first in range(0, n_outputs, size)
        ]
        self._samples_columns = False
        self._rarities: Sequence[Rarity] = ()
        self._n_leaves, self._n_levels = works["n_leaves"], works["n_levels"]
        self._outputs = np.arange(n_outputs, dtype=np.int32)
        self._totals = self._results["totals"].reshape(n_outputs, 3, -1).swapaxes(0, 1)
        self._splits, self._moves, self._levels = (
            [memoryview(own.view(np.uint8)) for own in self._results[name]]
            for name in ("splits", "moves", "levels")
        )

    def routes(self, sample: pb.Sample) -> bool:
        """Whether growing also finds all rows' leaves. Unsampled rows need bins by column."""
        return self.small and (sample.rows is None or not self.binned.sparse)

    def moves(self) -> list[np.ndarray]:
        """The splits of the latest trees, for replay on bins."""
        return [
            _join([own], [n - 1], replay.MOVE)
            for own, n in zip(self._moves, self._n_leaves.tolist(), strict=True)
        ]

    def grow(
        self,
        gradient: np.ndarray,
        hessian: np.ndarray,
        rarities: Sequence[Rarity],
        sample: pb.Sample,
        leaves: np.ndarray | None,
    ) -> Grown:
        """If all rows' `leaves` are to be written, rounding does not show in the totals either."""
        constant = hessian.strides[0] == 0
        gradient, hessian = _by_output(gradient), hessian if constant else _by_output(hessian)
        sampled = None if sample.rows is None else np.ascontiguousarray(sample.rows, np.int64)
        self._round[0] = (
            address(gradient), gradient.strides[1], address(hessian), hessian.strides[1],
            constant,
            0 if sampled is None else address(sampled),
            len(gradient if sampled is None else sampled),
            0 if leaves is None else address(leaves),
            (rows.label if sampled is None else rows.label_by_replay).address,
            self._allow(sample.columns), sample.seed, sample.round,
        )  # fmt: skip
        if rarities is not self._rarities:
            self.works[list(Rarity._fields)] = self._rarities = rarities
        with self._crew:
            if self._grower is None:
                for works, n in self._batches:
                    self._run(self._crew.signals, self._grow, works, n)
            else:
                for output in range(len(self.works)):
                    self._grower.grow(output)
        return self._collect()

    def _allow(self, columns: np.ndarray | None) -> int:
        """Mark the features of these columns, and return the routine that fills histograms."""
        features, few = self.binned.features, False
        if columns is not None or self._samples_columns:  # A write makes helpers fetch them anew.
            self._samples_columns = columns is not None
            features["allowed"] = 1
        if columns is not None:
            is_sampled = np.zeros(self.binned.n_columns, bool)
            is_sampled[columns] = True
            features["allowed"] = is_sampled[features["column"]]
            few = 2 * len(columns) <= len(is_sampled)
        if self.binned.sparse:
            return histograms.fill_sparse.address
        return (histograms.fill_chosen if few else histograms.fill_dense).address

    def _collect(self) -> Grown:
        counts = self._n_leaves.tolist()
        if not min(counts):
            raise ValueError(DERIVATIVES)
        totals = self._totals[:, :, : max(counts)].copy()
        if min(counts) == max(counts):
            weights, values = totals[1:].reshape(2, -1).copy()
        else:
            is_leaf = np.arange(max(counts)) < self._n_leaves[:, None]
            totals[:, ~is_leaf] = 0
            weights, values = totals[1][is_leaf], totals[2][is_leaf]
        sizes = [count - 1 for count in counts]
        splits = _join(self._splits, sizes, SPLIT)
        levels = _join(self._levels, self._n_levels.tolist(), _INT32)
        arrays = splits, np.array(sizes, _INT32), self._outputs.copy(), values, weights, levels
        return Grown(Trees(*arrays, len(sizes)), totals)


_INT32 = np.dtype(np.int32)


def _by_output(values: np.ndarray) -> np.ndarray:
    return (
        values if values.strides[0] == 8 and values.flags.aligned else np.array(values, order="F")
    )


def _join(parts: list[memoryview], counts: list[int], dtype: np.dtype) -> np.ndarray:
    """The first items of each part; copied as bytes, which is far quicker than as records."""
    heads = [part[: n * dtype.itemsize] for part, n in zip(parts, counts, strict=True)]
    return np.frombuffer(bytearray().join(heads), dtype)


def _shape(binned: Binned, max_leaves: int, team: pb.Team) -> dict[str, int]:
    """The fields of a `WORK` record that size its memory."""
    n_rows, n_features = binned.n_rows, len(binned.features) - 1
    n_nodes = max_leaves if team.size == 1 else cluster.count_nodes(max_leaves)
    run = max(n_rows >> 14, 8) << 6
    n_shards = max(min(n_rows // MIN_SHARD_ROWS, binned.n_threads), 1)
    room = min(max(8 * team.sum(n_rows) * n_features, MIN_HISTOGRAM_BYTES), MAX_HISTOGRAM_BYTES)
    # Scratch memory is: what any task needs, the bounds of a block's features, and its tallies.
    # Before those come a spare feature's, for bundles.
    bounds = max(splitting.SCRATCH_BYTES, 8 * (run + LANES), 16 * rows.BANKS * replay.MAX_LEAVES)
    most_features = int((binned.wide["stop"] - binned.wide["start"]).max())
    tallies = bounds + 64 * (most_features // LANES + 2) + 8 * STRIDE
    return {
        "n_rows": n_rows,
        "n_columns": binned.n_columns,
        "n_features": n_features,
        "n_blocks": len(binned.blocks),
        "n_wide": len(binned.wide),
        "n_parts": min(binned.n_parts, binned.n_threads),
        "n_cells": binned.n_cells,
        "sparse": binned.sparse,
        "run": run,
        "n_shards": n_shards,
        "shard_rows": ((n_rows // run + 1) // n_shards + rows.STRETCHES + 1) * run
        + 2 * histograms.AHEAD,
        "slice_rows": SLICE_ROWS,
        "max_leaves": max_leaves,
        "n_nodes": n_nodes,
        "n_slots": max(min(room // (8 * binned.n_cells), n_nodes + 3), 4),
        "n_threads": binned.n_threads,
        "tallies": tallies,
        "bounds": bounds,
        "scratch_bytes": tallies + 8 * binned.n_tallies,
    }


def _memory(shape: dict[str, int], team: pb.Team) -> dict[str, np.ndarray]:
    """The arrays of a `MEMORY` record."""
    w = SimpleNamespace(**shape)
    n_posted = 0 if team.size == 1 else cluster.count_posted(w.max_leaves, w.n_cells)
    sizes = {
        "packed": (w.n_rows, np.int64),
        "rows": (w.n_shards * w.shard_rows, np.uint32),
        "rights": (w.n_shards * w.shard_rows, np.uint32),
        "spans": (w.n_shards * (w.n_nodes + 4), SPAN),
        "column": (w.n_rows * w.sparse, np.uint8),
        "histograms": ((w.n_slots + n_posted) * w.n_cells, np.int64),
        "partials": ((w.n_parts - 1) * w.n_cells, np.int64),
        "free": (w.n_slots, np.int64),
        "scratch": (w.n_threads * w.scratch_bytes, np.uint8),
        "leaves": (w.n_nodes, LEAF),
        "best": (w.n_nodes + 1, CANDIDATE),
        "candidates": (2 * w.n_blocks, CANDIDATE),
        "ranking": (2 * w.max_leaves, np.int64),
        "counts": (8 * w.n_shards, np.int64),
        "sums": (
            (w.n_rows // w.run + 1) * (8 + 2 * min(w.max_leaves, replay.MAX_LEAVES)),
            np.float64,
        ),
    }
    return {name: aligned(*size) for name, size in sizes.items()}


def _routines(tree: Settings, binned: Binned) -> dict[str, int]:
    """The addresses of the routines that these trees need. No others are compiled."""
    features = binned.features
    is_category = features["categorical"] > 0
    if is_category.any():
        features["search"][is_category] = splitting.search_levels.address
    if tree.random_thresholds:
        features["search"][~is_category] = splitting.search_at_random.address
    constrained = bool(features["monotone"].any() or tree.max_delta_step or tree.reg_alpha)
    return {
        "constrained": constrained,
        "score": (scoring.score_within_limits if constrained else scoring.score_freely).address,
        "scan": splitting.scan.address,
        "sum_block": histograms.sum_block.address,
        "measure": rows.measure.address,
        "quantise": rows.quantise.address,
        "partition": rows.partition.address,
        "spread": rows.spread.address if binned.sparse else 0,
        "total_leaves": rows.total_leaves.address,
    }
