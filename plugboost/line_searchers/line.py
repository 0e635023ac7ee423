"""The loss along a proposed step, as a line searcher sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from plugboost.base.arrays import Index, Numbers, read_only
from plugboost.base.checks import as_floats
from plugboost.base.team import Team
from plugboost.learners.contract import LeafProposal, Proposal, Sample, spread
from plugboost.line_searchers import safeguards
from plugboost.line_searchers.thinning import rows_to_search
from plugboost.objective.objective import Objective
from plugboost.objective.surrogate import Surrogate
from plugboost.table.targets import Targets

Values = Numbers


@dataclass(eq=False)
class Line:
    """One proposal on one fold's training rows.

    A searcher answers with *values*: one step length, one for each output, or, if the proposal
    `has_leaves`, an array ``[output, leaf]`` of new leaf values. The learning rate is applied
    afterwards. Arrays by row cover all training rows, and are read-only; sums cover the round's
    `sample` of them.

    Attributes:
        raw: The current scores, of shape ``(rows, outputs)``.
        gradient: Weighted, by the sampler too, in the same shape.
        hessian: Likewise, and positive.
        learning_rate: This round's.
        surrogate: What the derivatives come from, if not the loss. Only a searcher that
            `takes_surrogate` gets a line with one.
    """

    objective: Objective
    targets: Targets
    raw: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    proposal: Proposal
    sample: Sample
    learning_rate: float
    team: Team
    surrogate: Surrogate | None = None

    def by_slopes(self, objective: Objective) -> "Line":
        """The line without a `surrogate`: its `gradient` is the slope of this `objective`."""
        if self.has_leaves and self.leafy.summed is None:
            self.leafy.summed = self.gradient, self.hessian
        gradient = self.sample.weigh(self.targets.weigh(objective.gradient(self.targets, self.raw)))
        return replace(self, objective=objective, gradient=read_only(gradient), surrogate=None)

    @property
    def has_leaves(self) -> bool:
        return isinstance(self.proposal, LeafProposal)

    @property
    def leafy(self) -> LeafProposal:
        """The proposal, for a searcher that needs its ``leaves`` and ``values``."""
        if not isinstance(self.proposal, LeafProposal):
            raise ValueError(f"A {type(self.proposal.step).__name__} step has no leaves to search.")
        return self.proposal

    @property
    def rows(self) -> Index:
        """An index for the round's rows."""
        return slice(None) if self.sample.rows is None else self.sample.rows

    @cached_property
    def direction(self) -> np.ndarray:
        """The proposed change to `raw`."""
        return read_only(self.proposal.direction())

    def longest(self) -> np.ndarray:
        """For each output, the most that `direction` moves any row."""
        return self.team.max(np.abs(self.direction).max(axis=0, initial=0))

    @cached_property
    def weight(self) -> np.ndarray | None:
        """What each row counts for: its sample weight times the sampler's. None for equal rows."""
        drawn = self.sample.weight
        return self.targets.weight if drawn is None else self.targets.weigh(drawn)

    def checked(self, values: object) -> np.ndarray:
        """Values as floats, if they have one of the shapes that this proposal takes."""
        array, n_outputs = as_floats(values, "the values"), self.raw.shape[1]
        if array.shape in ((), (1,), (n_outputs,)):
            return array
        by_leaf = self.leafy.values.shape if self.has_leaves else None
        if array.shape != by_leaf:
            leaves = f", or leaf values of shape {by_leaf}, (outputs, leaves)" if by_leaf else ""
            raise ValueError(
                f"the values have shape {array.shape}. Expected one step length, or one for each "
                f"output, of shape {(n_outputs,)}{leaves}."
            )
        return array

    def movable(self, values: np.ndarray) -> np.ndarray:
        """The values, with zeros for the outputs that the learner may not move."""
        return (values.T * (self.proposal.scale != 0)).T

    def move(self, values: Values) -> np.ndarray:
        """The change to `raw` if these values were taken, unshrunk."""
        values = self.checked(values)
        if values.ndim == 2:
            return spread(self.movable(values), self.leafy.leaves)
        return self.direction * values

    def loss(self, values: Values) -> float:
        """The mean loss if these values were taken, unshrunk."""
        objective, moved = self.objective, self.raw + self.move(values)
        if objective.scope != "row":
            return objective.mean(self.targets, moved, self.team)
        rows, drawn = self.rows, self.sample.weight
        extra = None if drawn is None else drawn[rows]
        return objective.mean(self.targets[rows], moved[rows], self.team, extra)

    def safe(self, values: np.ndarray, share: float) -> np.ndarray:
        """The values, each halved until it is free of the faults that slopes do not show.

        Taking `share` of it must not raise the loss, as a leap onto a plateau does. And the
        shrunken step must take no row over halfway to where its loss is undefined.
        """
        if safeguards.has_components(self):
            values = safeguards.within_reach(self, values)
        if self.objective.calibration.levels_off:
            values = safeguards.halved(values, partial(safeguards.raises_loss, self, share))
        if self.objective.calibration.bounded:
            values = safeguards.halved(values, partial(safeguards.leaves_domain, self))
        return values

    def by_value(self, per_row: np.ndarray, rows: Index, values: np.ndarray) -> np.ndarray:
        """For each value, the total of one number a row over the `rows` that it moves."""
        if values.ndim < 2:
            return np.full(values.shape, self.team.sum(per_row.sum()))
        leaves = self.leafy.leaves[rows]
        columns = np.broadcast_to(per_row[:, None], leaves.shape)
        return self.team.sum(self._total(columns, leaves, range(len(values))))

    def sums(self, per_row: np.ndarray, by_leaf: bool) -> np.ndarray:
        """Totals of an array like `gradient`: by leaf, or of its product with `direction`."""
        if by_leaf and self.leafy.totals is not None:
            summed = self.leafy.summed or (self.gradient, self.hessian)
            for known, totals in zip(summed, self.leafy.totals, strict=True):
                if per_row is known:
                    return totals
        outputs = range(self.raw.shape[1])
        n_rows = len(self.raw) if self.sample.rows is None else len(self.sample.rows)

        def total(chunk: slice) -> np.ndarray:
            rows = chunk if self.sample.rows is None else self.sample.rows[chunk]
            return self._total(per_row[rows], self._basis(by_leaf)[rows], outputs)

        return self.team.total(total, n_rows, len(outputs))

    def _basis(self, by_leaf: bool) -> np.ndarray:
        return self.leafy.leaves if by_leaf else self.direction

    def _total(self, per_row: np.ndarray, basis: np.ndarray, outputs: Sequence[int]) -> np.ndarray:
        if basis.dtype.kind == "f":
            return np.einsum("ik,ik->k", per_row, basis)
        totals = np.zeros(self.leafy.values.shape)
        for k in outputs:
            totals[k] = np.bincount(basis[:, k], per_row[:, k], len(totals[k]))
        return totals

    def slope(self, moving: np.ndarray, exact: bool = False) -> Callable[[np.ndarray], np.ndarray]:
        """The derivative of the total loss in each value, as a function of all the values.

        Args:
            moving: In the shape of the values: which will be other than zero. The derivatives of
                the rest are not computed.
            exact: Use every row. Otherwise a large leaf's *change* in slope is estimated from a
                sample of its rows, an error that vanishes as the steps do.
        """
        by_leaf = moving.ndim == 2
        outputs = np.flatnonzero(moving.any(axis=1) if by_leaf else moving).tolist()
        rows, boost = rows_to_search(self, moving, outputs, exact)
        targets, raw = self.targets[rows], _take(self.raw, rows)
        basis = _take(self._basis(by_leaf), rows)
        basis = basis.astype(np.intp) if by_leaf else basis
        weight = None if self.weight is None else self.weight[rows]
        correction: Values = 0.0
        if boost is not None:
            weight = boost if weight is None else boost * weight
            estimate = self._total(_take(self.gradient, rows) * boost[:, None], basis, outputs)
            correction = self.sums(self.gradient, by_leaf) - self.team.sum(estimate)
        parts = [
            (targets[part], raw[part], basis[part], None if weight is None else weight[part, None])
            for part in self.objective.parts(len(raw), targets.group)
        ]

        def slope(values: np.ndarray) -> np.ndarray:
            def total(part: tuple[Any, ...]) -> np.ndarray:
                targets, raw, basis, weight = part
                moved = spread(values, basis) if by_leaf else basis * values
                moved += raw
                gradient = self.objective.gradient(targets, moved, outputs)
                with np.errstate(all="ignore"):
                    weighted = gradient if weight is None else gradient * weight
                    return self._total(weighted, basis, outputs)

            with np.errstate(all="ignore"):
                return self.team.sum(sum(self.team.map(total, parts))) + correction

        return slope


def _take(columns: np.ndarray, rows: Index) -> np.ndarray:
    """``columns[rows]``, but quicker, and with each column still contiguous."""
    return columns[rows] if isinstance(rows, slice) else columns.T.take(rows, axis=1).T
