"""The memory in which trees grow, and the call that grows a round's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees.binning.binned import Binned
from plugboost_trees.compiled.intrinsics import address, aligned
from plugboost_trees.format import SPLIT, Trees
from plugboost_trees.growth import cluster, histograms, replay, rows, scoring, splitting, threads
from plugboost_trees.growth.grow import grow
from plugboost_trees.growth.memory import allocate, shape_of
from plugboost_trees.growth.state import MEMORY, ROUND, WORK
from plugboost_trees.inputs import DERIVATIVES
from plugboost_trees.penalties import Penalties
from plugboost_trees.rarity import Rarity
from plugboost_trees.settings import Settings

MAX_HISTOGRAM_BYTES = 2**30
MIN_HESSIAN = 0.01  # of a leaf, in average rows
# With few scores, helpers wait this many spins for the next round rather than go to sleep.
LINGER, LINGER_SCORES = 25_000, 65_536
BATCH_CELLS = 2**28  # Trees are grown in calls of about a second at most, so that Ctrl-C is heard.

_SPLIT_BYTES = np.dtype((np.void, SPLIT.itemsize))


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
        shape = shape_of(binned, max_leaves, MAX_HISTOGRAM_BYTES, team)
        self._memories = [allocate(shape, team) for _ in range(binned.n_trees_at_once)]
        self._addresses = np.array(
            [tuple(address(own[name]) for name in MEMORY.names or ()) for own in self._memories],
            MEMORY,
        )
        self._round = np.zeros(1, ROUND)
        most_levels = binned.coder.sizes[binned.coder.categorical > 0].max(initial=1)
        self._results = {
            "moves": np.zeros((n_outputs, max_leaves), replay.MOVE),
            "levels": np.zeros((n_outputs, max_leaves * most_levels), np.int32),
        }
        apart = binned.n_trees_at_once > 1
        most_tasks = max(len(binned.wide) * binned.n_parts, shape["n_shards"])
        self._crew = threads.Crew(
            team,
            binned.n_trees_at_once * binned.n_threads,
            n_outputs if apart else most_tasks,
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
            "n_outputs": n_outputs,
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
        self._n_splits, self._totals_shape = (
            n_outputs * (max_leaves - 1),
            (3, n_outputs, max_leaves),
        )
        self._levels = list(self._results["levels"])
        self._full = [max_leaves] * n_outputs
        self._outputs, self._sizes = np.array(
            [range(n_outputs), [max_leaves - 1] * n_outputs], np.int32
        )

    def routes(self, sample: pb.Sample) -> bool:
        """Whether growing also finds all rows' leaves. Unsampled rows need bins by column."""
        return self.small and (sample.rows is None or not self.binned.sparse)

    def score(self, values: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """The outputs of the latest trees on other rows' bins, given their leaves' `values`."""
        values, n_outputs = np.ascontiguousarray(values, np.float64), len(self.works)
        scores = np.empty((bins.shape[1], n_outputs), order="F")
        arguments = address(values), address(bins), len(scores), address(scores)
        replay.score_rows.function(address(self.works), n_outputs, *arguments)
        return scores

    def grow(
        self,
        gradient: np.ndarray,
        hessian: np.ndarray,
        rarities: Sequence[Rarity],
        sample: pb.Sample,
        leaves: np.ndarray | None,
    ) -> tuple[Trees, np.ndarray]:
        """A tree for each output, and its leaves' gradients, hessians and values, then zeros.

        If all rows' `leaves` are to be written, rounding does not show in those totals.
        """
        constant = hessian.strides[0] == 0
        gradient, hessian = _by_output(gradient), hessian if constant else _by_output(hessian)
        sampled = None if sample.rows is None else np.ascontiguousarray(sample.rows, np.int64)
        splits, totals = np.zeros(self._n_splits, SPLIT), np.zeros(self._totals_shape)
        self._round[0] = (
            address(gradient), gradient.strides[1], address(hessian), hessian.strides[1],
            constant,
            0 if sampled is None else address(sampled),
            len(gradient if sampled is None else sampled),
            0 if leaves is None else address(leaves),
            (rows.label if sampled is None else rows.label_by_replay).address,
            self._allow(sample.columns), sample.seed, sample.round,
            address(splits), address(totals),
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
        counts = self._n_leaves.tolist()
        trees = self._collect(splits, totals, counts)
        return trees, totals if counts == self._full else totals[:, :, : max(counts)]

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

    def _collect(self, splits: np.ndarray, totals: np.ndarray, counts: list[int]) -> Trees:
        sizes = self._sizes
        if counts == self._full:
            values, weights = totals[2].flatten(), totals[1].flatten()
        elif 0 in counts:
            raise ValueError(DERIVATIVES)
        else:
            sizes, is_leaf = (
                (self._n_leaves - 1).astype(np.int32),
                np.arange(self._full[0]) < self._n_leaves[:, None],
            )
            values, weights = totals[2][is_leaf], totals[1][is_leaf]
            # As bytes, which numpy copies far faster than records.
            splits = splits.view(_SPLIT_BYTES)[is_leaf[:, 1:].ravel()].view(SPLIT)
        levels = [own[:n] for own, n in zip(self._levels, self._n_levels.tolist(), strict=True)]
        arrays = splits, sizes.copy(), self._outputs.copy(), values, weights, np.concatenate(levels)
        return Trees(*arrays, len(counts))


def _by_output(values: np.ndarray) -> np.ndarray:
    return (
        values if values.strides[0] == 8 and values.flags.aligned else np.array(values, order="F")
    )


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
        "peel": histograms.peel.address if features["weight"].max() > 1 else 0,
        "measure": rows.measure.address,
        "quantise": rows.quantise.address,
        "partition": rows.partition.address,
        "spread": rows.spread.address if binned.sparse else 0,
        "total_leaves": rows.total_leaves.address,
    }
