"""The histogram tree, prepared for one fold."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees import inputs
from plugboost_trees.binning.binned import Binned, code_columns
from plugboost_trees.binning.layout import CHUNK
from plugboost_trees.binning.pools import Pools
from plugboost_trees.compiled.intrinsics import address
from plugboost_trees.format import Trees
from plugboost_trees.growth.replay import add_leaf_values
from plugboost_trees.growth.workspace import Workspace
from plugboost_trees.monotone import TreeProposal
from plugboost_trees.penalties import Penalties
from plugboost_trees.rarity import Events, Rarity
from plugboost_trees.settings import Settings
from plugboost_trees.weights import typical_share

MAX_ROWS = 10**9  # More would overflow the fixed-point sums.


class _Routed(TreeProposal):
    """A proposal with a byte for each row's leaf, which a kernel adds to the scores."""

    def __init__(self, step: Trees, leaves: np.ndarray, monotone: Any, totals: np.ndarray) -> None:
        leaves.setflags(write=False)
        values = totals[2]
        super().__init__(step, leaves, monotone, values, (totals[0], totals[1]))
        self._grown = leaves, values.shape

    def add_to(self, raw: np.ndarray, rows: slice) -> None:
        grown, (n_outputs, n_leaves) = self._grown
        scale, values = np.asarray(self.scale), np.asarray(self.values)
        if scale.shape != (n_outputs,):
            raise ValueError(
                f"A proposal's scale must have shape {(n_outputs,)}, not {scale.shape}."
            )
        is_as_grown = self.leaves is grown and not grown.flags.writeable
        if not is_as_grown:
            n_leaves = _count_leaves(self.leaves, grown.shape)
        if values.ndim != 2 or len(values) != n_outputs or values.shape[1] < n_leaves:
            raise ValueError(
                f"A proposal's values must have shape {(n_outputs, n_leaves)}, not {values.shape}."
            )
        first, stop, stride = rows.indices(len(raw))
        is_plain = raw.dtype == np.float64 and raw.strides[0] == 8 and raw.flags.writeable
        if not (is_plain and is_as_grown and raw.shape == grown.shape and stride == 1):
            return super().add_to(raw, rows)
        values = np.ascontiguousarray(values * scale[:, None], np.float64)
        return add_leaf_values(
            address(grown), address(values), values.shape[1], address(raw), raw.strides[1],
            len(raw), first, stop, n_outputs,
        )  # fmt: skip


def _count_leaves(leaves: Any, shape: tuple[int, ...]) -> int:
    """The number of values that these leaves need, if they are leaves for scores of `shape`."""
    if np.shape(leaves) != shape or np.asarray(leaves).dtype.kind not in "iu" or np.min(leaves) < 0:
        raise ValueError(f"A proposal's leaves must be integers from 0, of shape {shape}.")
    return int(np.max(leaves)) + 1


class TreeProposer(pb.Proposer):
    def __init__(self, tree: Settings, data: pb.Data) -> None:
        self.data = data = inputs.checked_data(data)
        typical = typical_share(data)
        self.X, self.team = data.X, data.team
        self.events = Events(data) if tree.guards_rare_events else None
        assert data.hessian_factor is not None
        self.penalties = [Penalties.of(tree, factor) for factor in data.hessian_factor.tolist()]
        self.monotone = data.monotone if data.monotone.any() else None
        team = data.team
        if team.sum(data.X.shape[0]) > MAX_ROWS:
            raise ValueError(f"The learner tree takes up to {MAX_ROWS:,} rows.")
        self.binned = Binned(data, tree.max_bins, tree.min_samples_leaf)
        self.pools = Pools.of(data, self.binned) if data.levels.any() else []
        self.workspace = Workspace(tree, self.binned, data, self.penalties, typical)
        self.routes = self.workspace.routes
        self._unguarded = [Rarity()] * len(data.unit)
        self._turn = Lock()  # The workspace holds one round at a time.
        self._latest: tuple[np.ndarray | None, tuple[int, ...]] = None, ()

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        given = gradient, hessian
        gradient, hessian = inputs.checked_round(self.data, gradient, hessian, sample)
        events = self.events
        rarities = self._unguarded if events is None else events.rarities(gradient, hessian)
        leaves = np.empty(gradient.shape, np.uint8, order="F") if self.routes(sample) else None
        with self._turn:
            self._latest = None, ()
            for pools in self.pools:
                pools.fill(gradient, hessian, sample.rows)
            step, totals = self.workspace.grow(gradient, hessian, rarities, sample, leaves)
            for pools in self.pools:
                step = pools.spell_out(step)
            if leaves is None:
                penalties = self.workspace.works["leaf_penalty"][:, None]
                proposal = self._walked(step, gradient, hessian, sample, penalties)
            else:
                self._latest = step.splits, step.values.shape
                proposal = _Routed(step, leaves, self.monotone, totals)
        proposal.summed = given
        self._hold_penalties(proposal)
        return proposal

    def _hold_penalties(self, proposal: TreeProposal) -> None:
        """Tell the line search what it must not undo."""
        first = self.penalties[0]
        if first.max_delta_step:
            proposal.cap(first.max_delta_step)
        if first.reg_alpha or first.reg_lambda:
            assert proposal.totals is not None
            proposal.shrinkage = np.array(
                list(map(Penalties.shrinkage, self.penalties, *proposal.totals))
            )

    def _walked(
        self,
        step: Trees,
        gradient: np.ndarray,
        hessian: np.ndarray,
        sample: pb.Sample,
        penalties: np.ndarray,
    ) -> TreeProposal:
        """Where replay cannot find the leaves: walk, and correct the values by exact sums."""
        firsts = range(0, len(gradient), CHUNK)
        leaves = np.vstack(self.team.map(lambda i: step.leaves(self.X[i : i + CHUNK]), firsts))
        rows, values = slice(None) if sample.rows is None else sample.rows, step.leaf_values()
        sums = [
            [
                np.bincount(leaves[rows, k], part[rows, k], values.shape[1])
                for k in range(len(values))
            ]
            for part in (gradient, hessian)
        ]
        gradients, hessians = self.team.sum(np.array(sums))
        if self.monotone is None:
            left = self.penalties[0].thresholded(gradients)  # It is the same for all outputs.
            values = -left / np.where(hessians > 0, hessians + penalties, np.inf)
        return TreeProposal(
            step.with_values(values), leaves, self.monotone, values, (gradients, hessians)
        )

    def watch(self, X: Any) -> Callable[[Any], np.ndarray]:
        X = inputs.checked_matrix(X)
        if X.shape[1] != self.X.shape[1]:
            raise ValueError(f"To be watched, X needs {self.X.shape[1]} columns, not {X.shape[1]}.")
        if not isinstance(X, np.ndarray) or not self.routes(pb.Sample()):
            return super().watch(X)
        bins = code_columns(self.binned.coder, X, self.team)
        lines = [pools.lines_of(X) for pools in self.pools]

        def output(step: pb.Step) -> np.ndarray:
            with self._turn:
                splits, shape = self._latest
                if (
                    isinstance(step, Trees)
                    and step.splits is splits
                    and np.shape(step.values) == shape
                ):
                    for pools, own_lines in zip(self.pools, lines, strict=True):
                        for i, feature in enumerate(pools.features):
                            bins[feature] = pools.rebinned(i, own_lines)
                    return self.workspace.score(step.values, bins)
            return step.predict(X)

        return output
