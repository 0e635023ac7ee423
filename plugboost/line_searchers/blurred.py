"""The line searcher for losses with kinks, jumps or plateaus.

A leaf's loss is measured at a few values around the middle of its residuals, and that profile is
blurred. The lowest point of the sharp one would sit right at the cliffs of the training rows,
which new rows fall off. The blur narrows as a leaf's residuals shrink, and as its rows grow.
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy import special

from plugboost.base.arrays import clip
from plugboost.base.team import CHUNK_CELLS
from plugboost.line_searchers import safeguards
from plugboost.line_searchers.exact import LOW_RATE, Scalar, shrunken
from plugboost.line_searchers.line import Line, Values
from plugboost.objective.blur import Blur, of_rows
from plugboost.objective.ideals import along
from plugboost.objective.objective import shifted

# Positions are in units of a leaf's usual residual, from its middle, and evenly spaced in their
# inverse hyperbolic sine: close together near the middle, and far out into heavy tails.
SPAN, N_POINTS = 3.6, 65
_POINTS = np.sinh(np.linspace(-SPAN, SPAN, N_POINTS))
_GAPS, _MIDDLES = np.diff(_POINTS), (_POINTS[1:] + _POINTS[:-1]) / 2
_TILT = 1e-7 * np.abs(_POINTS)  # Level ground then slopes to the middle, by more than rounding.
_IS_NEAR, _BESIDE = np.abs(_POINTS) < 3, np.array([[-1], [0], [1]])
# Each of these costs an evaluation of the loss.
_NODES = np.array([-18, -6, -3.5, -2.3, -1.4, -0.65, 0, 0.65, 1.4, 2.3, 3.5, 6, 18])
_BETWEEN = (_NODES[1:] + _NODES[:-1]) / 2
_IS_OUTER, _OUTWARDS = np.abs(_BETWEEN) > 1.5, np.sign(_BETWEEN)
# The blur is this many standard errors of a leaf's middle: about how much farther from the model
# new rows lie than training rows do. A width of 1 already hides all detail.
STANDARD_ERRORS, WIDEST = 6.0, 1.0
# Among cliffs and dips, the lowest point is noisier, however many rows there are.
NONCONVEX_ERRORS, NONCONVEX_LEAST = 8.0, 0.3
TIE_PULL = 30  # How much more a row counts for a leaf's middle and scale if all rows tie with it.
TIE_WEIGHT = 2  # A leaf is searched without any blur once half of its pairs of rows tie.
# On level ground a leaf would run off for next to nothing. So beyond this reach, and beyond where
# it is, each unit must gain a share of the profile's depth.
FREE_REACH, TOLL = 2.0, 0.02
PRIOR_ROWS = 10  # A leaf's scale counts the whole fit's as so many more rows.
CLIFF = 1e3  # Where the loss is undefined or vast, it rises by this many times its usual change.


@dataclass(eq=False, repr=False)
class Blurred(Scalar):
    """For each leaf, the value with the lowest blurred loss; without leaves, such a length."""

    def search(self, line: Line) -> Values:
        blur = line.blur
        assert blur is not None
        if not line.has_leaves:
            return super().search(line.by_slopes(blur.narrow))
        values = np.zeros(line.leafy.values.shape)
        with np.errstate(all="ignore"):
            for output in np.flatnonzero(line.proposal.scale).tolist():
                values[output] = _Leaves(line, blur, output).best()
        # A long step that the blur favours can raise the loss itself. Only jumps must be crossed.
        if blur.rough.kind == "nonconvex" and line.learning_rate > LOW_RATE:
            values = line.safe(values, line.learning_rate)
        elif line.objective.calibration.bounded:
            values = safeguards.halved(values, partial(safeguards.leaves_domain, line))
        return shrunken(line, values)


class _Leaves:
    """One output's leaves, each with the `middle` of its rows' best moves and their `scale`."""

    def __init__(self, line: Line, blur: Blur, output: int) -> None:
        self.line, self.blur, self.output = line, blur, output
        moving = np.zeros(line.leafy.values.shape, bool)
        moving[output] = True
        self.rows, boost = line.rows_to_search(moving, [output], exact=False)
        rows, self.n_leaves = self.rows, len(moving[output])
        self.leaves = line.leafy.leaves[rows, output].astype(np.intp)
        self.weight = boost
        if line.weight is not None:
            self.weight = line.weight[rows] * (1.0 if boost is None else boost)
        self.raw = raw = line.raw[rows, output]
        self.wanted = blur.ideal[rows, output] - raw
        mass = boost
        if line.hessian.strides[0]:
            mass = line.hessian[rows, output] * (1.0 if boost is None else boost)

        if blur.ties is not None:
            mass = (1 + TIE_PULL * blur.ties.shares[rows, output]) * (1.0 if mass is None else mass)

        # Means of the inverse hyperbolic sine are those of small numbers, and of large ones' logs.
        def total(values: np.ndarray) -> np.ndarray:
            return self._sums(values if mass is None else values * mass)

        size = blur.sizes(raw, output)
        counts = self._sums(boost)
        masses = counts if mass is boost else self._sums(mass)
        sizes = total(size) if np.ndim(size) else size * masses
        self.counts, masses, sizes = line.team.sum(np.array([counts, masses, sizes]))
        masses = np.where(masses > 0, masses, np.inf)
        unit = sizes / masses
        own = unit.take(self.leaves) if np.ndim(size) else size
        middle = line.team.sum(total(np.arcsinh(self.wanted / own)))
        self.middle = unit * np.sinh(middle / masses)
        self.wanted -= self.middle.take(self.leaves)
        distance = line.team.sum(total(np.arcsinh(np.abs(self.wanted) / own)))
        prior = PRIOR_ROWS / (self.counts + PRIOR_ROWS)
        self.scale = unit * (np.sinh(distance / masses) * (1 - prior) + prior)

    def _sums(self, values: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.leaves, values, self.n_leaves)

    def best(self) -> np.ndarray:
        """Each leaf's value."""
        by_nodes = self.blur.slopes is None
        rises = self._rises() if by_nodes else self._rises_of_vs()
        error = np.sqrt(np.count_nonzero(self.counts) / self.counts.sum())
        width = STANDARD_ERRORS * error
        if not self.blur.rough.is_convex:
            width = max(NONCONVEX_ERRORS * error, NONCONVEX_LEAST)
        place = self._place(rises, round(min(width, WIDEST), 2))
        if (ties := self.blur.ties) is not None:
            sharp = np.minimum(TIE_WEIGHT * self._means(ties.shares[self.rows, self.output]), 1)
            place += sharp * (self._place(rises, 0.0) - place)
        values = self.middle + self.scale * place
        if not by_nodes:  # A V gains nothing beyond the last ideal, wherever a blur may lead.
            clip(values, *(self.blur.bounds[:, [self.output]] - self._means(self.raw)))
        if ties is not None and not self.blur.rough.is_convex:  # Leaving a tie has its price.
            values = values * (self._changes(values) <= 0)
        return values

    def _means(self, values: np.ndarray) -> np.ndarray:
        total, count = self.line.team.sum(np.array([self._sums(values), self._sums(None)]))
        return total / np.maximum(count, 1)

    def _changes(self, values: np.ndarray) -> np.ndarray:
        """What these values would add to each leaf's sharp loss."""
        line, raw = self.line, self.line.raw[self.rows]
        moved = shifted(raw, self.output, values.take(self.leaves))
        change = line.objective.change(line.targets[self.rows], raw, moved)
        return line.team.sum(self._sums(change if self.weight is None else change * self.weight))

    def _place(self, rises: np.ndarray, width: float) -> np.ndarray:
        """Where each leaf's loss is lowest under a blur of this width."""
        profile = rises @ _blurring(self.blur.slopes is None, width)
        depth = np.abs(profile[:, _IS_NEAR]).max(axis=1, keepdims=True) + 1e-290
        profile += depth * _TILT
        for way in np.array([-1, 1])[self.blur.rough.level_sides[self.output]]:
            free = np.fmax(-way * self.middle / self.scale, FREE_REACH)[:, None]
            profile += depth * (TOLL * np.maximum(way * _POINTS - free, 0))
        return _lowest(profile)

    def _rises(self) -> np.ndarray:
        """How much each leaf's loss rises from each of the `_NODES` to the next."""
        line, output, by_value = self.line, self.output, self.line.objective.loss.value is not None
        nodes = _NODES if by_value else _BETWEEN
        order = np.argsort(self.leaves.astype(np.min_scalar_type(self.n_leaves)), kind="stable")
        rows, leaves = np.arange(len(line.raw))[self.rows][order], self.leaves[order]
        step = max(CHUNK_CELLS // (2 * len(nodes) * line.raw.shape[1]), 1)

        def total(first: int) -> np.ndarray:
            part = slice(first, first + step)
            own, raw = leaves[part], line.raw[rows[part]]
            points = np.multiply.outer(nodes, self.scale.take(own))
            points += raw[:, output] + self.middle.take(own)
            values = along(line.objective, line.targets[rows[part]], raw, output, points)
            if self.weight is not None:
                values = values * self.weight[order[part]]
            firsts = np.flatnonzero(np.concatenate([[True], own[1:] != own[:-1]]))
            totals = np.zeros((self.n_leaves, len(nodes)))
            totals[own[firsts]] = np.add.reduceat(values, firsts, axis=1).T
            return totals

        totals = line.team.sum(sum(line.team.map(total, range(0, len(rows), step))))
        rises = totals[:, 1:] - totals[:, :-1] if by_value else totals * np.diff(_NODES)
        if not by_value and not self.blur.rough.is_convex:
            # Between the outer nodes, a narrow dip could pass unseen or count many times over.
            rises[:, _IS_OUTER] = _OUTWARDS[_IS_OUTER] * np.abs(rises).max(axis=1, keepdims=True)
        return _tamed(rises)

    def _rises_of_vs(self) -> np.ndarray:
        """The same between all `_POINTS`, from a histogram: a V's slope changes only at its tip."""
        assert self.blur.slopes is not None
        below, above = (of_rows(side, self.rows, self.output) for side in self.blur.slopes)
        place = np.arcsinh(self.wanted / self.scale.take(self.leaves))
        place *= (N_POINTS - 1) / (2 * SPAN)
        place += N_POINTS / 2
        cells = clip(place, 0, N_POINTS - 1).astype(np.intp)
        cells += self.leaves * N_POINTS

        def counted(slope: np.ndarray) -> np.ndarray:
            weight = self.weight
            if np.ndim(slope):
                weight, slope = slope if weight is None else slope * weight, np.ones(())
            return (
                np.bincount(cells, weight, self.n_leaves * N_POINTS).reshape(-1, N_POINTS) * slope
            )

        turns = counted(above - below)
        share = below / (below - above)
        first = counted(below).sum(axis=1) if np.ndim(share) else -share * turns.sum(axis=1)
        slopes = self.line.team.sum(turns[:, :-1].cumsum(axis=1) + first[:, None])
        return slopes * _GAPS


def _tamed(rises: np.ndarray) -> np.ndarray:
    """Rises with a cliff where the loss is undefined, and none so vast as to swamp a blur."""
    known = np.isfinite(rises)
    sizes = np.where(known, np.abs(rises), 0)
    inner = sizes[:, ~_IS_OUTER].sum(axis=1, keepdims=True)
    cliff = CLIFF * np.where(inner > 0, inner, sizes.max(axis=1, keepdims=True) + 1e-300)
    return np.where(known, clip(rises, -cliff, cliff), _OUTWARDS * cliff)


@lru_cache(maxsize=256)
def _blurring(by_nodes: bool, width: float) -> np.ndarray:
    """From rises between nodes to the profile at `_POINTS`, under a normal blur of this width."""
    nodes, width = _NODES if by_nodes else _POINTS, max(width, 1e-3)
    z = (_POINTS - nodes[:, None]) / width
    # The blurred ramp that begins at each node. The outer slopes go on for ever.
    ramps = width * (z * special.ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
    ramps[0], ramps[-1] = _POINTS - nodes[0], 0
    shares = (ramps[:-1] - ramps[1:]) / np.diff(nodes)[:, None]
    return shares - shares[:, [N_POINTS // 2]]


def _lowest(profile: np.ndarray) -> np.ndarray:
    """Each row's lowest place, between `_POINTS`."""
    best = clip(profile.argmin(axis=1), 1, N_POINTS - 2)
    left, centre, right = profile.take(best + np.arange(len(profile)) * N_POINTS + _BESIDE)
    fall, climb = (left - centre) / _GAPS[best - 1], (right - centre) / _GAPS[best]
    share = np.fmin(np.fmax(fall / (fall + climb), 0), 1)
    return _MIDDLES[best - 1] + share * (_MIDDLES[best] - _MIDDLES[best - 1])
