"""What learners share whose trees another library grows: keywords, scaling, rounds and forks."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

import plugboost as pb
from plugboost_trees.format import Trees
from plugboost_trees.learner import MAX_LEAVES
from plugboost_trees.monotone import TreeProposal

if TYPE_CHECKING:
    from plugboost_trees.predict.sweep import Sweeper

T = TypeVar("T")
OWN_KEYWORDS = (
    "max_leaves", "max_depth", "min_samples_leaf", "max_bins", "l2", "rounds", "learning_rate",
)  # fmt: skip
_FIRST_PROCESS = os.getpid()


def fork_safe(work: Callable[..., T], *args: Any) -> T:
    """Call code that uses OpenMP, also in a forked process.

    GNU OpenMP keeps a pool for each calling thread. A forked thread inherits its pool without the
    workers, and waits on them for ever; a new thread starts a pool of its own.
    """
    if os.getpid() == _FIRST_PROCESS and multiprocessing.parent_process() is None:
        return work(*args)
    return on_new_thread(work, *args)


def on_new_thread(work: Callable[..., T], *args: Any) -> T:
    """Wait for `work`, which Ctrl-C then cannot break into: it only ends the wait."""
    fresh = ThreadPoolExecutor(1)
    try:
        return fresh.submit(work, *args).result()
    finally:
        fresh.shutdown(wait=False)


class BorrowedTree(pb.Learner):
    """A tree grown by another library. The first five arguments are those of `Tree`.

    Args:
        rounds: The trees in a step, each fitted to what the last ones left.
        learning_rate: The share of each of those trees that is taken, within the step.
        params: The library's own keywords for trees, with their meaning there.
    """

    takes = frozenset({"missing", "infinity", "categories", "sparse", "weights", "monotone"})

    def __init__(
        self,
        max_leaves: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        max_bins: int = 255,
        l2: float = 0.0,
        rounds: int = 1,
        learning_rate: float = 1.0,
        *,
        columns: Sequence[str | int] | None = None,
        **params: Any,
    ) -> None:
        if "monotone_constraints" in params:
            raise ValueError(
                "A line search could undo monotone_constraints. Give them to the estimator "
                "instead, as in monotone={'age': 1}."
            )
        self.max_leaves, self.max_depth, self.max_bins = max_leaves, max_depth, max_bins
        self.min_samples_leaf, self.l2, self.columns = min_samples_leaf, l2, columns
        self.rounds, self.learning_rate = rounds, learning_rate
        self.params = self.read_keywords(params)
        for name in OWN_KEYWORDS:
            setattr(self, name, self.params.pop(name, getattr(self, name)))
        # The libraries write "no limit" as 0 or -1.
        self.max_leaves = None if self.max_leaves == 0 else self.max_leaves
        self.max_depth = None if self.max_depth in (0, -1) else self.max_depth
        if self.max_leaves is not None:
            pb.check_number("max_leaves", self.max_leaves, 2, MAX_LEAVES, integer=True)
        if self.max_depth is not None:
            pb.check_number("max_depth", self.max_depth, 1, integer=True)
        pb.check_number("min_samples_leaf", self.min_samples_leaf, 0, 10**9, integer=True)
        pb.check_number("max_bins", self.max_bins, 2, 2**20, integer=True)
        pb.check_number("l2", self.l2, 0)
        pb.check_number("rounds", self.rounds, 1, integer=True)
        pb.check_number("learning_rate", self.learning_rate, 0, above=True)

    @staticmethod
    def read_keywords(params: dict[str, Any]) -> dict[str, Any]:
        """The keywords under one name each, ours where we have one. Unknown ones are refused."""
        raise NotImplementedError

    def prepare(self, data: pb.Data, centre: bool = False) -> pb.Proposer:
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self.params

    def set_params(self, **params: Any) -> Self:
        type(self).__init__(self, **(self.get_params() | params))
        return self


@dataclass(eq=False, repr=False)
class BorrowedEstimator(pb.Learner):
    """A library's own regressor as a `BorrowedTree`: each step has its ``n_estimators`` trees."""

    estimator: Any
    takes = BorrowedTree.takes
    claimed = ("", "")  # The regressor's module and class.

    @staticmethod
    def translate(params: dict[str, Any]) -> BorrowedTree:
        """The learner for a regressor's parameters; a ValueError if it is not plain trees."""
        raise NotImplementedError

    @classmethod
    def claims(cls, estimator: Any) -> bool:
        module, name = cls.claimed
        if type(estimator) is not getattr(sys.modules.get(module), name, None):
            return False
        try:
            cls(estimator)._learner()
        except ValueError:
            return False
        return True

    def _learner(self) -> BorrowedTree:
        given = self.estimator.get_params()
        params = {name: value for name, value in given.items() if value is not None}
        if not isinstance(params.get("random_state", 0), int | np.integer):
            raise ValueError("Only a number can be passed on as a seed.")
        for unused in "importance_type", "n_jobs", "metric", "eval_metric", "enable_categorical":
            params.pop(unused, None)
        return self.translate(params)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        return self._learner().prepare(data, centre=True)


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


class BorrowedProposer(pb.Proposer):
    """Turns a library's trees into steps. Subclasses set `sweeper` and define `grow`.

    Args:
        learner: The settings.
        data: The training rows.
        centre: Start each step from the best constant, as the library's own estimator does.
    """

    sweeper: "Sweeper"

    def __init__(self, learner: BorrowedTree, data: pb.Data, centre: bool = False) -> None:
        self.learner, self.data, self.centre = learner, data, centre
        self.mean_weight = 1.0 if data.weight is None else float(data.weight.mean())
        curvature = float(data.unit.mean()) / self.mean_weight
        self.penalty = 1.0 if 2**-10 <= curvature <= 2**10 else curvature

    def grow(
        self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample, units: Units, l2: float
    ) -> Trees:
        """One tree from float32 columns, which cover the sampled rows only. `l2` is in `units`."""
        raise NotImplementedError

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        return fork_safe(self._propose, gradient, hessian, sample)

    def _propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        steps, columns = [], []
        for output, unit in enumerate(self.data.unit):
            own = replace(sample, seed=(sample.seed + 7919 * output) % 2**31)
            step, column = self._boost(gradient[:, output], hessian[:, output], own, unit)
            steps.append(step)
            columns.append(column)
        step = steps[0] if len(steps) == 1 else Trees.stack(steps)
        by_row = columns[0][:, None] if len(columns) == 1 else np.array(columns).T
        if self.learner.rounds > 1:
            return pb.Proposal(step, by_row)
        proposal = TreeProposal(step, by_row, self.data.monotone)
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
            own = replace(sample, seed=(sample.seed + 104_729 * round) % 2**31)
            l2 = self.learner.l2 * unit / h_unit
            tree = self.grow(g32, h32, own, Units(g_unit, h_unit, self.penalty), l2)
            values = tree.values * (self.learner.learning_rate * g_unit / h_unit)
            trees.append(replace(tree, values=values + (0.0 if round else start)))
            leaves = self.sweeper.leaves(tree)
            if self.learner.rounds == 1:
                return trees[0], leaves
            g, scores = g + h * values[leaves[rows]], scores + trees[-1].values[leaves]
        (step,) = Trees.pack(trees, [np.ones(1)] * len(trees))
        return step, scores  # type: ignore[return-value]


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
    unit = 1.0 if mean == 0 or 2**-7 < mean < 2**30 else 2.0 ** round(np.log2(mean))
    large = 3 * 2.0 ** np.ceil(np.log2(total or 1.0))
    rounded = values + large
    rounded -= large
    return (rounded if unit == 1 else rounded / unit).astype(np.float32), unit
