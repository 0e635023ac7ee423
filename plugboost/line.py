"""The loss along a proposed step, as a line searcher sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plugboost.learners import LeafProposal, Proposal, Sample, spread
from plugboost.objective.objective import Objective
from plugboost.table.targets import Targets
from plugboost.team import Team, chunks

ROWS_PER_LEAF = 400


@dataclass(eq=False)
class Line:
    """One proposal on one fold's training rows.

    A searcher answers with *values*: one step length, one for each output, or, if the proposal
    `has_leaves`, an array ``[output, leaf]`` of new leaf values. The learning rate is applied
    afterwards. Arrays by row cover all training rows; sums cover the round's `sample` of them.

    Attributes:
        raw: The current scores, of shape ``(rows, outputs)``.
        gradient: Weighted, in the same shape.
        hessian: Weighted and positive, in the same shape.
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
    def rows(self) -> Any:
        """An index for the round's rows."""
        return slice(None) if self.sample.rows is None else self.sample.rows

    @cached_property
    def direction(self) -> np.ndarray:
        """The proposed change to `raw`."""
        return self.proposal.direction()

    def loss(self, values: Any) -> float:
        """The mean loss if these values were taken, unshrunk."""
        move = (
            spread(values, self.leafy.leaves) if np.ndim(values) == 2 else self.direction * values
        )
        rows = self.rows if self.objective.scope == "row" else slice(None)
        return self.objective.mean(self.targets[rows], (self.raw + move)[rows], self.team)

    def sums(self, per_row: np.ndarray, by_leaf: bool) -> np.ndarray:
        """Totals of an array like `gradient`: by leaf, or of its product with `direction`."""
        if by_leaf and self.leafy.totals is not None:
            for known, totals in zip((self.gradient, self.hessian), self.leafy.totals, strict=True):
                if per_row is known:
                    return totals
        outputs = np.arange(self.raw.shape[1])
        n_rows = len(self.raw) if self.sample.rows is None else len(self.sample.rows)

        def total(chunk: slice) -> np.ndarray:
            rows = chunk if self.sample.rows is None else self.sample.rows[chunk]
            return self._total(per_row[rows], self._basis(by_leaf)[rows], outputs)

        return self.team.total(total, n_rows, len(outputs))

    def _basis(self, by_leaf: bool) -> np.ndarray:
        return self.leafy.leaves if by_leaf else self.direction

    def _total(self, per_row: np.ndarray, basis: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        if basis.dtype.kind == "f":
            return (per_row * basis).sum(axis=0)
        totals = np.zeros(self.leafy.values.shape)
        for k in outputs:
            totals[k] = np.bincount(basis[:, k], per_row[:, k], totals.shape[1])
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
        outputs = np.flatnonzero(moving.any(axis=1) if by_leaf else moving)
        rows, boost = self._rows_to_search(moving, outputs, exact)
        targets, raw, basis = self.targets[rows], self.raw[rows], self._basis(by_leaf)[rows]
        basis = basis.astype(np.intp) if by_leaf else basis
        weight = targets.weight if boost is None else targets.weigh(boost)
        constant: Any = 0.0
        if boost is not None:
            estimate = self._total(self.gradient[rows] * boost[:, None], basis, outputs)
            constant = self.sums(self.gradient, by_leaf) - self.team.sum(estimate)

        def slope(values: np.ndarray) -> np.ndarray:
            def total(part: slice) -> np.ndarray:
                move = spread(values, basis[part]) if by_leaf else basis[part] * values
                move += raw[part]
                gradient = self.objective.gradient(targets[part], move, outputs)
                if weight is not None:
                    gradient = gradient * weight[part, None]
                return self._total(gradient, basis[part], outputs)

            with np.errstate(all="ignore"):
                return (
                    self.team.sum(sum(self.objective.over(total, len(raw), self.team))) + constant
                )

        return slope

    def _rows_to_search(self, moving: np.ndarray, outputs: np.ndarray, exact: bool) -> Any:
        """Rows, and the inverse of each one's chance of being among them (None if certain)."""
        n_rows = len(self.raw)
        if self.objective.scope != "row":
            if self.sample.rows is None:
                return slice(None), None
            return slice(None), np.bincount(self.sample.rows, minlength=n_rows).astype(float)
        n_moving = np.count_nonzero(moving)
        few = self.team.size == 1 and n_rows < 2 * ROWS_PER_LEAF * n_moving
        if moving.ndim == 1 or exact or (few and 2 * n_moving > moving.size):
            return self.rows, None
        if self.objective.curvature == "none":
            mass = self.hessian
        else:
            weight = 1.0 if self.targets.weight is None else self.targets.weight[:, None]
            mass = np.broadcast_to(weight, self.raw.shape)
        rate = ROWS_PER_LEAF * moving / np.maximum(self.sums(mass, True), 1e-300)
        parts = chunks(n_rows if self.sample.rows is None else len(self.sample.rows))

        def draw(part: slice) -> tuple[np.ndarray, np.ndarray]:
            rows = part if self.sample.rows is None else self.sample.rows[part]
            chance = None
            for k in outputs:
                own = rate[k].take(self.leafy.leaves[rows, k]) * mass[rows, k]
                chance = own if chance is None else np.maximum(chance, own)
            assert chance is not None
            first = self.sample.round * 7919 % (len(_DRAWS) - len(chance))
            kept = np.flatnonzero(_DRAWS[first : first + len(chance)] < chance)
            return kept + part.start, 1 / np.minimum(chance[kept], 1)

        kept, boost = map(np.concatenate, zip(*self.team.map(draw, parts), strict=True))
        return kept if self.sample.rows is None else self.sample.rows[kept], boost


_DRAWS = np.random.default_rng(0).random(2**17, dtype=np.float32)


@np.errstate(all="ignore")
def find_minima(
    slope: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    guess: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Where each of many slopes turns uphill, searched all at once.

    Only a slope's sign steers, so kinks do no harm; where it is undefined counts as uphill.

    Args:
        slope: Each value's derivative, given all the values.
        start: The derivatives at zero. Where one is zero, that value stays zero.
        guess: The size of the first try.
        tolerance: The width, relative to the value, to which each minimum is bracketed.
    """
    active = (start != 0) & (guess > 0)
    unit = np.where(active, -np.sign(start) * guess, 0.0)
    scale = np.where(active, -1 / start, 0.0)  # Slopes are rescaled to start at -1.
    near, far = np.zeros(start.shape), np.where(active, np.inf, 0.0)
    near_slope, far_slope = np.full(start.shape, -1.0), np.zeros(start.shape)
    tried = np.ones(start.shape)
    for _ in range(64):
        found = slope(tried * unit) * scale
        downhill = found < -tolerance / 100  # A slope that has all but died has arrived.
        near, near_slope = np.where(downhill, (tried, found), (near, near_slope))
        far, far_slope = np.where(downhill, (far, far_slope), (tried, found))
        if not ((far - near > tolerance * np.maximum(near, 0.125)) & active & (near < 1e12)).any():
            break
        tried = np.where(far == np.inf, near * np.maximum(near, 2), (near + far) / 2)
        tried = np.where(
            far > 8 * np.maximum(near, 1), np.minimum(tried, np.sqrt(near * far)), tried
        )
    between = near + (far - near) * np.minimum(near_slope / (near_slope - far_slope), 1)
    # A loss that falls without end gets the guess.
    return unit * np.where(far == np.inf, 1.0, np.where(np.isfinite(between), between, near))
