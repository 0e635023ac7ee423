"""The sizes of the arrays in which a tree grows."""

from types import SimpleNamespace

import numpy as np

import plugboost as pb
from plugboost_trees.binning.binned import Binned
from plugboost_trees.binning.layout import STRIDE
from plugboost_trees.compiled.intrinsics import aligned
from plugboost_trees.compiled.lanes import LANES
from plugboost_trees.growth import cluster, histograms, replay, rows, splitting
from plugboost_trees.growth.state import CANDIDATE, LEAF, SPAN

# A leaf's histogram is kept to spare a pass over rows, which is worth little where they are few.
# So histograms get the memory of the table as floats, or this much.
MIN_HISTOGRAM_BYTES = 2**24
MIN_SHARD_ROWS = 1536  # Fewer are partitioned sooner than a second thread hears of them.
SLICE_ROWS = 1024  # Fewer rows than this are not worth a histogram of their own.


def shape_of(binned: Binned, max_leaves: int, most_bytes: int, team: pb.Team) -> dict[str, int]:
    """The fields of a `WORK` record that size its memory."""
    n_rows, n_features = binned.n_rows, len(binned.features) - 1
    n_nodes = max_leaves if team.size == 1 else cluster.count_nodes(max_leaves)
    run = max(n_rows >> 14, 8) << 6
    n_shards = max(min(n_rows // MIN_SHARD_ROWS, binned.n_threads), 1)
    room = min(max(8 * team.sum(n_rows) * n_features, MIN_HISTOGRAM_BYTES), most_bytes)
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


def allocate(shape: dict[str, int], team: pb.Team) -> dict[str, np.ndarray]:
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
        "magnitudes": (3, np.float64),
        "counts": (8 * w.n_shards, np.int64),
        "sums": (
            (w.n_rows // w.run + 1) * (8 + 2 * min(w.max_leaves, replay.MAX_LEAVES)),
            np.float64,
        ),
    }
    return {name: aligned(*size) for name, size in sizes.items()}
