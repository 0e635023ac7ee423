"""Rounds of another library's trees: checks, scaling, and the training rows' leaves."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees import inputs
from plugboost_trees.borrowed.forks import fork_safe
from plugboost_trees.borrowed.learner import BorrowedTree, check_interactions
from plugboost_trees.format import Trees
from plugboost_trees.monotone import TreeProposal

COARSE = 64.0  # Units are its powers. They then seldom change, nor the parameters that follow them.


class Sweeper:
    """``tree.leaves(X)[:, 0]``, several times sooner, for the price of a copy in float32."""

    def __init__(self, X: Any, team: pb.Team | None = None) -> None:
        self._team = team or pb.Team(1)
        self._X, self._columns = inputs.checked_matrix(X), None
        if isinstance(self._X, np.ndarray):
            with np.errstate(over="ignore"):
                self._columns = np.ascontiguousarray(self._X.T, np.float32).view()
            self._columns.flags.writeable = False  # One compiled version then serves all arrays.

    def leaves(self, tree: Trees) -> np.ndarray:
        from plugboost_trees.borrowed import sweep  # Here, since it imports numba.

        if self._columns is None:
            return tree.leaves(self._X)[:, 0]
        return sweep.leaves(tree, self._X, self._columns, self._team)


class CheckedProposer(pb.Proposer):
    """Lets nothing malformed reach a library's compiled code. Subclasses define `propose_checked`.

    Attributes:
        data: The training rows, checked. Use these, rather than the ones passed in.
    """

    def __init__(self, data: pb.Data) -> None:
        self.data = inputs.checked_data(data)
        for column in np.flatnonzero(self.data.levels).tolist():
            inputs.count_levels(self.data, column)

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        gradient, hessian = inputs.checked_round(self.data, gradient, hessian, sample)
        inputs.check_derivatives(gradient, hessian if hessian.strides[0] else hessian[:1])
        return self.propose_checked(gradient, hessian, sample)

    def propose_checked(
        self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample
    ) -> pb.Proposal:
        """As `propose`, with arguments that keep its contract."""
        raise NotImplementedError


@dataclass(frozen=True)
class Units:
    """What the library's numbers stand for: it is handed gradients and hessians divided by these.

    Attributes:
        penalty: What 1 in the library's own penalties means. It is 1 unless the loss has an
            unusual scale, when those penalties follow that scale.
    """

    gradient: float
    hessian: float
    penalty: float

    def convert(self, params: dict[str, Any], **kinds: Sequence[str]) -> dict[str, Any]:
        """Scale the `params` named as a ``hessian``, ``gradient``, ``gain`` or ``step``."""
        factors = {
            "hessian": self.penalty / self.hessian,
            "gradient": self.penalty / self.gradient,
            "gain": self.penalty * self.hessian / self.gradient / self.gradient,
            "step": self.hessian / self.gradient,
        }
        return params | {
            name: min(params[name] * factors[kind], 1e37)
            for kind, names in kinds.items()
            for name in names
            if params.get(name)
        }


class BorrowedProposer(CheckedProposer):
    """Turns a library's trees into steps. Subclasses set `sweeper` and define `grow`.

    Args:
        learner: The settings.
        data: The training rows.
        centre: Start each step from the best constant, as the library's own estimator does.
    """

    sweeper: Sweeper

    def __init__(self, learner: BorrowedTree, data: pb.Data, centre: bool = False) -> None:
        super().__init__(data)
        # The constructor runs again, since attributes may have been assigned.
        self.learner, self.centre, data = copy.copy(learner).set_params(), centre, self.data
        check_interactions(self.learner.params, data.X.shape[1])
        self.mean_weight = 1.0 if data.weight is None else float(data.weight.mean())
        curvature = float(data.unit.mean()) / self.mean_weight
        self.penalty = 1.0 if 2**-10 <= curvature <= 2**10 else curvature

    def grow(
        self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample, units: Units, l2: float
    ) -> Trees:
        """One tree from float32 columns, which cover the sampled rows only. `l2` is in `units`."""
        raise NotImplementedError

    def propose_checked(
        self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample
    ) -> pb.Proposal:
        return fork_safe(self._propose, gradient, hessian, sample)

    def _propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        steps, columns = [], []
        for output, unit in enumerate(self.data.unit.tolist()):
            own = _reseeded(sample, "output", output)
            step, column = self._boost(gradient[:, output], hessian[:, output], own, unit)
            steps.append(step)
            columns.append(column)
        step = steps[0] if len(steps) == 1 else Trees.stack(steps)
        by_row = columns[0][:, None] if len(columns) == 1 else np.array(columns).T
        if self.learner.rounds > 1:
            return pb.Proposal(step, by_row)
        values = step.values[None] if len(steps) == 1 else None
        proposal = TreeProposal(step, by_row, self.data.monotone, values)
        proposal.newton = self.learner.learning_rate == 1
        return proposal

    def _boost(
        self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample, unit: float
    ) -> tuple[Trees, np.ndarray]:
        """One output's trees, with the rows' leaves if there is one tree, or else their scores."""
        rows = slice(None) if sample.rows is None else sample.rows
        g, h, trees, scores = gradient[rows], hessian[rows], [], 0.0
        h32, h_unit = _for_library(h)
        start = -g.sum() / h.sum() if self.centre else 0.0
        g = g + h * start if start else g
        for round in range(self.learner.rounds):
            g32, g_unit = _for_library(g)
            own = _reseeded(sample, "tree", round)
            l2 = self.learner.l2 * unit / h_unit
            tree = self.grow(g32, h32, own, Units(g_unit, h_unit, self.penalty), l2)
            values, leaves = tree.values, self.sweeper.leaves(tree)
            if (factor := self.learner.learning_rate * g_unit / h_unit) != 1 or start:
                values = values * factor
                tree = replace(tree, values=values + (0.0 if round else start))
            trees.append(tree)
            if self.learner.rounds == 1:
                return trees[0], leaves
            g, scores = g + h * values[leaves[rows]], scores + trees[-1].values[leaves]
        (step,) = Trees.pack(trees, [np.ones(1)] * len(trees))
        return step, scores  # type: ignore[return-value]


def _reseeded(sample: pb.Sample, purpose: str, number: int) -> pb.Sample:
    """The sample for one of a round's trees. The first has the round's own seed."""
    return replace(sample, seed=pb.spawn_seed(sample.seed, purpose, number)) if number else sample


def _for_library(values: np.ndarray) -> tuple[np.ndarray, float]:
    """The values as float32 whose sums are exact, and the power of two they were divided by.

    The libraries have absolute tolerances, so extreme scales are brought near 1. They add float32
    in float64, in an order that may follow the threads; with every value a multiple of 2**-52 of
    the total, no sum is rounded, and the order cannot matter.
    """
    if values.strides == (0,) and len(values) > 1:  # Equal float32 values add up exactly.
        one, unit = _for_library(values[:1])
        return np.full(len(values), one[0]), unit
    total = float(np.abs(values).sum())
    mean = total / len(values)
    unit = 1.0 if mean == 0 or 2**-7 < mean < 2**30 else COARSE ** round(math.log(mean, COARSE))
    large = 3 * 2.0 ** math.ceil(math.log2(total or 1.0))
    rounded = values + large
    rounded -= large
    return (rounded if unit == 1 else rounded / unit).astype(np.float32), unit
