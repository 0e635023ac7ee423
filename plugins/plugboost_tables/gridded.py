"""Any learner's steps as tables: they are read off at the cells of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import plugboost as pb
from plugboost_tables.cuts import LARGEST, Cuts
from plugboost_trees import SPLIT, Trees

BINS = {1: 128, 2: 20}  # Of each column, by their number. Each step stores a value a cell.
MAX_LEVELS = {1: 254, 2: 40}
EMPTY_CELL = 1e-6  # Its weight, in rows, since a leaf needs a positive one.


@dataclass(eq=False, repr=False)
class Gridded(pb.Learner):
    """Makes a table of each step of a learner on one or two columns, whatever its shape."""

    learner: pb.Learner

    def __post_init__(self) -> None:
        own = self.learner
        self.takes = own.takes & {"weights", "monotone"} | {"missing", "infinity", "categories"}
        self.flexible = own.flexible

    def prepare(self, data: pb.Data) -> pb.Proposer:
        return Tabulator(self.learner, data)


class Tabulator(pb.Proposer):
    """All its steps are one tree, which has a leaf for each cell, with other values."""

    def __init__(self, learner: pb.Learner, data: pb.Data) -> None:
        width, axes, cuts = data.X.shape[1], [], []
        for x, n_levels in zip(data.X.T, data.levels.tolist(), strict=True):
            cuts.append(Cuts.learn(x, n_levels, (MAX_LEVELS if n_levels else BINS)[width]))
            axes.append(_points(cuts[-1], x))
        points = np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])
        bins = [own.bins(x) for own, x in zip(cuts, data.X.T, strict=True)]
        self.cells = np.ravel_multi_index(bins, [len(axis) for axis in axes])
        counts = np.bincount(self.cells, minlength=len(points)) + EMPTY_CELL
        # How many rows a cell has would show single rows, so its margins stand in.
        grid = counts.reshape(len(axes[0]), -1)
        self.tree = _tree(cuts, np.outer(grid.sum(axis=1), grid.sum(axis=0)).ravel())
        name = type(learner).__name__
        view = pb.View.learn(data.X, data.levels, np.arange(width), learner.takes, name)
        is_value = view.level == pb.View.VALUE
        levels, monotone = (own[view.source] * is_value for own in (data.levels, data.monotone))
        own = replace(data, X=view(data.X), levels=levels, monotone=monotone, times=None)
        self.proposer, self.points = learner.prepare(replace(own, groups=None)), view(points)
        self._latest: tuple[pb.Proposal, pb.Proposal] | None = None

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        own = self.proposer.propose(gradient, hessian, replace(sample, columns=None))
        values = np.reshape(own.step.predict(self.points), (len(self.points), -1)) * own.scale
        step = Trees.stack([replace(self.tree, values=column.copy()) for column in values.T])
        self._latest = pb.Proposal(step, values[self.cells], own.newton), own
        return self._latest[0]

    def accepted(self, proposal: pb.Proposal) -> None:
        if self._latest is not None and self._latest[0].step is proposal.step:
            self._latest[1].shrink(proposal.scale)
            self.proposer.accepted(self._latest[1])


def _points(cuts: Cuts, x: np.ndarray) -> np.ndarray:
    """What stands for each bin: NaN, and then each level, or the median of each bin's numbers."""
    if cuts.is_category:
        return np.append(np.nan, cuts.marks)
    x = np.sort(x[~np.isnan(x)].clip(-LARGEST, LARGEST) if x.itemsize > 4 else x[~np.isnan(x)])
    ends = np.searchsorted(x, cuts.marks, "right")
    return np.append(np.nan, x[(np.append(0, ends[:-1]) + ends - 1) // 2] if len(x) else 0.0)


def _tree(cuts: Sequence[Cuts], weights: np.ndarray) -> Trees:
    """A balanced tree whose leaves are the cells, in their order."""
    splits: list[list[float]] = []
    levels: list[float] = []

    def node(column: int, first: int, stop: int, cell: int) -> int:
        """For these bins of a column, within a cell of the earlier columns."""
        own = cuts[column]
        if stop - first == 1:
            cell = cell * (len(own.marks) + 1) + first
            if column + 1 == len(cuts):
                return ~cell
            return node(column + 1, 0, len(cuts[column + 1].marks) + 1, cell)
        place, middle = len(splits), (first + stop) // 2
        splits.append([])
        sides = [(first, middle), (middle, stop)]
        test: list[float]
        if own.is_category:
            test = [0, stop - middle, False]
            levels.extend(own.marks[middle - 1 : stop - 1])
        elif first == 0:
            test, sides = [np.inf, 0, True], [(1, stop), (0, 1)]
        else:
            test = [own.marks[middle - 2], 0, False]
        splits[place] = [test[0], 0, column, *(node(column, *s, cell) for s in sides), *test[1:]]
        return place

    node(0, 0, len(cuts[0].marks) + 1, 0)
    nodes = np.zeros(len(splits), SPLIT)
    nodes[:] = [tuple(split) for split in splits] if splits else nodes
    nodes["gain"] = 1.0  # The columns share the credit for a step by their numbers of splits.
    return Trees.single(nodes, np.zeros(len(weights)), weights, levels)
