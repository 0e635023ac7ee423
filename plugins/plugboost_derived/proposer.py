"""A tree's proposer, on derived columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_derived.step import Columns, DerivedTrees


class DerivedProposer(pb.Proposer):
    """Wraps the tree's steps, so that they derive their columns themselves.

    Args:
        prepare: The tree's own.
        seen: The `columns` of the training rows, as the tree is to learn from them.
    """

    def __init__(
        self,
        prepare: Callable[[pb.Data], pb.Proposer],
        data: pb.Data,
        columns: Columns,
        seen: np.ndarray,
    ) -> None:
        self.columns, self.seen, self.parents = columns, seen, columns.parents
        levels, free = columns.levels(data.levels), np.zeros(len(columns), np.int8)
        self.tree = prepare(replace(data, X=seen, levels=levels, monotone=free))

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        if sample.columns is not None:
            allowed = np.isin(self.parents, sample.columns).all(axis=1)
            sample = replace(sample, columns=np.flatnonzero(allowed))
        proposal: Any = self.tree.propose(gradient, hessian, sample)
        proposal.step = DerivedTrees(self.columns, proposal.step)
        return proposal

    def watch(self, X: Any) -> Callable[[Any], np.ndarray]:
        output = self.tree.watch(self.columns(X))
        return lambda step: output(step.trees) if step.columns is self.columns else step.predict(X)


class CrossFittedProposer(DerivedProposer):
    """Where a training row's columns were worked out without its own target."""

    def cross_fitted(self, step: pb.Step) -> np.ndarray | None:
        if not isinstance(step, DerivedTrees):
            return None
        if step.columns is not self.columns:
            theirs, ours = step.columns.derived.to_data(), self.columns.derived.to_data()
            same = theirs.keys() == ours.keys() and np.array_equal(
                step.columns.kept, self.columns.kept
            )
            if not (same and all(np.array_equal(theirs[name], ours[name]) for name in ours)):
                return None
        return step.trees.predict(self.seen)
