"""The contract of a weak learner: prepare once a fold, then propose a step each round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plugboost.base.arrays import Index, Matrix, Numbers, all_finite, read_only
from plugboost.base.component import Component
from plugboost.base.team import Team
from plugboost.learners.step import Step


@dataclass(frozen=True, eq=False)
class Data:
    """One fold's training rows, as one learner sees them. The arrays are read-only.

    Attributes:
        X: A float32 or float64 matrix in any memory order, or a CSR array. A missing value is
            NaN, and a category is its code, from 0.
        levels: For each column, its number of category levels, or 0 for a number.
        monotone: For each column, 1, -1, or 0 where it is free.
        weight: Positive sample weights, or None. Gradients and hessians already include them.
        unit: For each output, a row's mean hessian at the start. State penalties in this unit,
            and the scale of the loss will not matter.
        gradient: The first round's gradient, for a learner that shapes itself to the target.
        hessian: The first round's hessian. Later rounds overwrite both.
        seed: For whatever `prepare` draws at random.
        team: Threads, and sums across a cluster.
        hessian_factor: For each output, what the loss's own hessian is multiplied by in those
            that a learner gets; None for 1. A loss without curvature counts as having 1.
        copies: When called, finds for each row the position of its first copy, as a join or
            oversampling makes them; or gives None if there are none.
        times: In a mix, for each column, whether it measures time. Otherwise None.
        groups: Under ``interactions``, the only sets of columns that may meet. Otherwise None.
    """

    X: Matrix
    levels: np.ndarray
    monotone: np.ndarray
    weight: np.ndarray | None
    unit: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    seed: int
    team: Team
    hessian_factor: np.ndarray | None = None
    copies: Callable[[], np.ndarray | None] = lambda: None
    times: np.ndarray | None = None
    groups: Sequence[np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class Sample:
    """What one round may learn from.

    Attributes:
        rows: Sorted positions of the sampled rows, or None for all.
        columns: Sorted positions of the sampled columns, or None for all.
        seed: For whatever the round draws at random; below 2**31.
        round: The round's number, from 0.
        weight: The sampler's weight for each of all rows, or None. The derivatives that a learner
            gets already include it.
    """

    rows: np.ndarray | None = None
    columns: np.ndarray | None = None
    seed: int = 0
    round: int = 0
    weight: np.ndarray | None = None

    def weigh(self, values: np.ndarray) -> np.ndarray:
        """An array of shape ``(rows, outputs)``, times the sampler's weights."""
        return values if self.weight is None else read_only((values.T * self.weight).T)


class Proposal:
    """A step, and its `direction`: its output on all training rows, sampled or not.

    Args:
        newton: Whether the step is already a Newton step, whose length a search should keep. A
            learner with a penalty of its own needs this: the search knows only the loss.

    Attributes:
        scale: For each output, what the step is multiplied by: its length and the learning rate.
    """

    newton = False

    def __init__(self, step: Step, direction: np.ndarray, newton: bool = False) -> None:
        self.step, self.newton = step, newton
        self._direction = direction if direction.ndim == 2 else direction[:, None]
        self.shape = self._direction.shape
        self.scale = np.array([1.0] * self.shape[1])

    def is_finite(self) -> bool:
        return all_finite(self._direction)

    def direction(self, rows: Index = slice(None)) -> np.ndarray:
        """The change to these rows' raw scores, of shape ``(rows, outputs)``."""
        return self._direction[rows] * self.scale

    def take(self, values: Numbers) -> None:
        """Apply a line searcher's answer: a step length, or one for each output."""
        self.scale = self.scale * values

    def shrink(self, learning_rate: Numbers) -> None:
        """Take only this share of the step."""
        self.take(learning_rate)

    def add_to(self, raw: np.ndarray, rows: slice) -> None:
        """Move a run of the training rows' scores."""
        raw[rows] += self.direction(rows)


class LeafProposal(Proposal):
    """A step that is constant in each leaf, so that each leaf can get a value of its own.

    Args:
        step: It must define `Step.with_values`.
        leaves: Each training row's leaf, from 0, of shape ``(rows, outputs)``; or
            one-dimensional if all outputs share them.
        values: The step's output, of shape ``(outputs, leaves)``; pad with zeros.
        newton: Whether the values are already Newton steps, which a search should keep.
        bounds: The lowest and highest `values` that keep the step monotone.
        totals: Each leaf's summed gradient and hessian over the sampled rows, if already known.

    Attributes:
        summed: The gradient and hessian that `totals` add up. Set it in a proposer that another
            may wrap, and so call with other derivatives than the round's.
        shrinkage: In the shape of `values`, the share of each that the learner's penalties have
            left, or None for all. A search for the loss's own minimum takes that share of it.
    """

    summed: tuple[np.ndarray, np.ndarray] | None = None
    shrinkage: np.ndarray | None = None

    def __init__(
        self,
        step: Step,
        leaves: np.ndarray,
        values: np.ndarray,
        newton: bool = False,
        bounds: tuple[np.ndarray, np.ndarray] | None = None,
        totals: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.step, self.newton, self.bounds, self.totals = step, newton, bounds, totals
        self.values = values if values.ndim == 2 else values[None]
        self.leaves = leaves if leaves.ndim == 2 else np.tile(leaves, (len(self.values), 1)).T
        self.shape = self.leaves.shape
        self.scale = np.array([1.0] * len(self.values))

    def is_finite(self) -> bool:
        return all_finite(self.values)

    def direction(self, rows: Index = slice(None)) -> np.ndarray:
        return spread(self.values * self.scale[:, None], self.leaves[rows])

    def take(self, values: Numbers) -> None:
        """Apply a line searcher's answer: step lengths, or ``values[output, leaf]``."""
        if isinstance(values, float) or np.ndim(values) < 2:
            super().take(values)
        else:
            self.values = values if self.bounds is None else np.clip(values, *self.bounds)
            self.step = self.step.with_values(self.values)


def spread(values: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """Give each row the value of its leaf, for each output."""
    result = np.empty(leaves.shape, values.dtype, order="F")
    for output, own in enumerate(values):
        own.take(leaves[:, output], out=result[:, output], mode="clip")
    return result


class Proposer:
    """A learner prepared for one fold."""

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: Sample) -> Proposal:
        """A step towards ``-gradient / hessian``, with `hessian` as each row's weight.

        Both have shape ``(rows, outputs)`` and cover all training rows. The hessian is positive.
        When it is the same for all rows it is a broadcast view: ``hessian.strides[0] == 0``.
        """
        raise NotImplementedError(f"{type(self).__name__} must define propose().")

    def accepted(self, proposal: Proposal) -> None:
        """Told that its latest proposal was kept. A dropped step gets no call.

        The model gains ``proposal.step`` times ``proposal.scale``, which on the training rows is
        ``proposal.direction()``. A warm start first reports the learner's earlier steps in order,
        each as a plain `Proposal`: keep state from those three alone, and it goes on where it was.
        """

    def cross_fitted(self, step: Step) -> np.ndarray | None:
        """For a learner that keeps each training row's own target from that row: a step's output.

        Its proposals' directions are then this, and not ``step.predict(X)``, which is for new
        rows. A warm start asks about earlier steps; answer None for those fitted on other rows.
        """
        return None

    def watch(self, X: Matrix) -> Callable[[Any], np.ndarray]:
        """A function from a step to its output on `X`. Override it to prepare `X` only once."""
        return lambda step: step.predict(X)


@dataclass(eq=False, repr=False)
class Learner(Component):
    """A kind of weak learner, with its parameters. It holds nothing that it has learned.

    Attributes:
        columns: Names (positions, in an array) of the only columns that it may use.
        outputs: Positions of the only outputs that it may move, and the only ones that it sees.
        takes: What it handles itself, and so what its view of the table holds. Without
            ``"missing"`` missing values are filled and flagged; without ``"infinity"`` infinite
            values become the column's extremes; without ``"categories"`` they are one-hot
            encoded; without ``"sparse"`` a small sparse table is made dense and a large one
            refused; without ``"monotone"`` it is kept off constrained columns. Without
            ``"interactions"`` it is prepared for each group of columns apart. Without
            ``"weights"`` or ``"cluster"`` it is refused for weights, or on a cluster.
        mirrors_library: Whether a model of it alone is meant to equal another library's. Its level
            is then left as it is, where under a log link the core would mend it.
        flexible: Whether many of its steps can follow single rows, as a tree's can and a plane's
            cannot. A loss's shared outputs are then learned on rows that the steps have not seen.
    """

    columns: Sequence[str | int] | None = field(default=None, kw_only=True)
    outputs: Sequence[int] | None = field(default=None, kw_only=True)
    takes = frozenset({"weights"})
    mirrors_library = False
    flexible = True

    @property
    def needs_exact_gradient(self) -> bool:
        """Whether its settings are in the units of the loss's own gradient.

        A convex loss with kinks, such as ``l1``, then gets no `Surrogate`.
        """
        return self.mirrors_library

    def prepare(self, data: Data) -> Proposer:
        """Do once what every round of this fold needs, such as binning or factorising."""
        raise NotImplementedError(f"{type(self).__name__} must define prepare(data).")
