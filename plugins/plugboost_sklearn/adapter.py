"""scikit-learn's trees and forests as weak learners whose steps are `Trees`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_trees import Trees
from plugboost_trees.borrowed import (
    CheckedProposer,
    Ranked,
    from_nodes,
    merged_by_float32,
    rounding_edge,
)

KINDS = {
    "DecisionTreeRegressor",
    "ExtraTreeRegressor",
    "RandomForestRegressor",
    "ExtraTreesRegressor",
}
RESOLUTION = 1e-7  # scikit-learn never splits between values this close.


@dataclass(eq=False, repr=False)
class TreeAdapter(pb.EstimatorLearner):
    """A scikit-learn tree or forest. It sees categories one-hot encoded, but its steps do not."""

    @staticmethod
    def claims(estimator: Any) -> bool:
        kind = type(estimator)
        return kind.__name__ in KINDS and kind.__module__.startswith("sklearn.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if "missing" in self.takes:
            self.takes |= {"categories", "infinity"}

    def prepare(self, data: pb.Data) -> pb.Proposer:
        return _Converter(self.estimator, data)


class _Converter(CheckedProposer):
    """Fits clones on a float32 table made once, and rewrites their splits for the columns."""

    def __init__(self, estimator: Any, data: pb.Data) -> None:
        super().__init__(data)
        data = self.data
        self.X, X = data.X, data.X
        takes = {"missing", "infinity"}
        if not (sparse.issparse(X) and np.isnan(X.data).any()):  # It takes NaN only when dense.
            takes.add("sparse")
        if not data.levels.any():
            takes.add("categories")
        everything = np.arange(X.shape[1])
        self.view = pb.View.learn(X, data.levels, everything, takes, type(estimator).__name__)
        self.is_flag = data.levels[self.view.source] > 0
        spoils = partial(merged_by_float32, resolution=RESOLUTION)
        self.ranked = Ranked(self.view(X), spoils, np.float32)
        self.refitter = _Unread(estimator).prepare(replace(data, X=self.ranked.X))

    def propose_checked(
        self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample
    ) -> pb.Proposal:
        if sample.columns is not None:
            columns = np.flatnonzero(np.isin(self.view.source, sample.columns))
            sample = replace(sample, columns=columns if len(columns) else None)
        fitted: Any = self.refitter.propose(gradient, hessian, sample).step
        steps: list[Any] = []
        for estimator in fitted.estimators:
            members = getattr(estimator, "estimators_", [estimator])
            trees = [self._convert(member.tree_, fitted) for member in members]
            steps += Trees.pack(trees, [np.array([1 / len(trees)])] * len(trees))
        step = Trees.stack(steps)
        if len(step.sizes) > len(steps):
            return pb.Proposal(step, step.predict(self.X))
        return pb.LeafProposal(step, step.leaves(self.X), step.leaf_values())

    def _convert(self, nodes: Any, fitted: pb.EstimatorStep) -> Trees:
        left, right, weight = (
            nodes.children_left,
            nodes.children_right,
            nodes.weighted_n_node_samples,
        )
        error = nodes.impurity * weight * (fitted.factor**2 / 2)
        feature = np.maximum(nodes.feature, 0)
        # A row goes left if its value, as a float32, is at most the float64 threshold.
        bound = nodes.threshold.astype(np.float32)
        bound = np.where(bound > nodes.threshold, np.nextafter(bound, np.float32(-np.inf)), bound)
        tree = from_nodes(
            left,
            right,
            nodes.value[:, 0, 0] * fitted.factor,
            weight,
            feature=feature if fitted.columns is None else fitted.columns[feature],
            threshold=rounding_edge(bound),
            missing_right=nodes.missing_go_to_left == 0,
            gain=np.maximum(error - error[left] - error[right], 0),
        )
        tree = self.ranked.restore(tree)
        splits, column = tree.splits, tree.splits["feature"].copy()
        is_flag, level = self.is_flag[column], self.view.level[column]
        # A flag is 1 for one level of a category or, if its `level` is negative, for NaN.
        splits["feature"], splits["n_levels"] = self.view.source[column], is_flag & (level >= 0)
        splits["threshold"][is_flag], splits["missing_right"][is_flag] = np.inf, level[is_flag] < 0
        return replace(tree, levels=level[is_flag & (level >= 0)].astype(np.int32))


class _Unread(pb.EstimatorLearner):
    """Hands over the fitted clones without predicting with them."""

    def proposal(self, step: pb.EstimatorStep, data: pb.Data) -> pb.Proposal:
        return pb.Proposal(step, np.empty((0, len(step.estimators))))
