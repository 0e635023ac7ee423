"""Leaf values for a loss with kinks, jumps or plateaus.

A leaf's loss is measured at a few values around the middle of its residuals, and that profile is
blurred. The lowest point of the sharp one would sit right at the cliffs of the training rows,
which new rows fall off. The blur narrows as a leaf's residuals shrink, and as its rows grow.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from plugboost import Line
from plugboost.remedies import CHUNK_CELLS, ONE, clip, rows_to_search, shifted
from plugboost_costs import profile_kernels as kernels
from plugboost_costs.blur import Blur, of_rows
from plugboost_costs.ideals import along

# Positions are in units of a leaf's usual residual, from its middle, and evenly spaced once
# compressed: close together near the middle, and far out into heavy tails.
SPAN, N_POINTS = 4.25, 69
_POINTS = kernels.expanded(np.linspace(-SPAN, SPAN, N_POINTS))
_SPACINGS = np.diff(_POINTS)
_TILT = 1e-7 * np.abs(_POINTS)[None]  # Level ground slopes to the middle, by more than rounding.
NEAR = 3.0  # A profile's depth is measured within this reach, where nearly all rows lie.
# Each of these costs an evaluation of the loss.
_NODES = np.array([-18, -6, -3.5, -2.3, -1.4, -0.65, 0, 0.65, 1.4, 2.3, 3.5, 6, 18])
_BETWEEN = (_NODES[1:] + _NODES[:-1]) / 2
_IS_OUTER, _OUTWARDS = np.abs(_BETWEEN) > 1.5, np.sign(_BETWEEN)
# The blur is this many standard errors of a leaf's middle: about how much farther from the model
# new rows lie than training rows do. A width of 1 already hides all detail.
STANDARD_ERRORS, WIDEST = 6.0, 1.0
# Among cliffs and dips, the lowest point is noisier, however many rows there are.
NONCONVEX_ERRORS, NONCONVEX_LEAST = 8.0, 0.3
TIE_MASS = 30  # How much more a row counts for a leaf's middle and scale if all rows tie with it.
TIE_WEIGHT = 2  # A leaf is searched without any blur once half of its pairs of rows tie.
# On level ground a leaf would run off for next to nothing. So beyond this reach, and beyond where
# it is, each unit must gain a share of the profile's depth.
FREE_REACH, TOLL = 2.0, 0.02
PRIOR_ROWS = 10  # A leaf's scale counts the whole fit's as so many more rows.
CLIFF = 1e3  # Where the loss is undefined or vast, it rises by this many times its usual change.


class Leaves:
    """One output's leaves, each with the `middle` of its rows' best moves and their `scale`."""

    def __init__(self, line: Line, blur: Blur, output: int) -> None:
        self.line, self.blur, self.output = line, blur, output
        moving = np.zeros(line.leafy.values.shape, bool)
        moving[output] = True
        self.rows, boost = rows_to_search(line, moving, [output], exact=False)
        rows, self.n_leaves = self.rows, len(moving[output])
        self.leaves = leaves = line.leafy.leaves[:, output][rows].astype(np.intp)
        self.boost = self.weight = mass = ONE if boost is None else boost
        if line.weight is not None:
            self.weight = self.weight * line.weight[rows]
        self.raw = line.raw[:, output][rows]
        self.wanted = blur.ideal[:, output][rows] - self.raw
        if line.hessian.strides[0]:
            mass = mass * line.hessian[:, output][rows]
        if blur.ties is not None:
            mass = mass * (1 + TIE_MASS * blur.ties.shares[:, output][rows])

        self.counts, self.mean_raw = self._means(self.boost, self.raw)
        size = blur.sizes(self.raw, output)
        masses, unit = self._means(mass, np.atleast_1d(size))
        masses[masses == 0] = np.inf

        # Means of compressed numbers are those of small numbers, and of large ones' logarithms.
        def mean(origin: np.ndarray, signed: bool) -> np.ndarray:
            totals = kernels.compressed_totals(leaves, mass, self.wanted, origin, unit, signed)
            return kernels.expanded(line.team.sum(totals) / masses)

        self.middle = unit * mean(np.zeros(self.n_leaves), signed=True)
        prior = PRIOR_ROWS / (self.counts + PRIOR_ROWS)
        self.scale = unit * (mean(self.middle, signed=False) * (1 - prior) + prior)

    def _means(self, weight: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each leaf's total weight, and its mean of these values."""
        totals = kernels.weighted_totals(self.leaves, weight, values, self.n_leaves)
        mass, total = self.line.team.sum(totals)
        return mass, total / np.maximum(mass, 1e-300)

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
            shares = ties.shares[:, self.output][self.rows]
            sharp = np.minimum(TIE_WEIGHT * self._means(self.boost, shares)[1], 1)
            place += sharp * (self._place(rises, 0.0) - place)
        values = self.middle + self.scale * place
        if not by_nodes:  # A V gains nothing beyond the last ideal, wherever a blur may lead.
            clip(values, *(self.blur.bounds[:, [self.output]] - self.mean_raw))
        if ties is not None and not self.blur.rough.is_convex:  # Leaving a tie has its price.
            values = values * (self._changes(values) <= 0)
        return values

    def _changes(self, values: np.ndarray) -> np.ndarray:
        """What these values would add to each leaf's mean sharp loss."""
        line, raw = self.line, self.line.raw[self.rows]
        moved = shifted(raw, self.output, values.take(self.leaves))
        change = line.objective.change(line.targets[self.rows], raw, moved)
        return self._means(self.weight, change)[1]

    def _place(self, rises: np.ndarray, width: float) -> np.ndarray:
        """Where each leaf's loss is lowest under a blur of this width."""
        profile = rises @ _blurring(self.blur.slopes is None, width)
        tolls = _TILT
        for way, is_level in zip((-1, 1), self.blur.rough.level_sides[self.output], strict=True):
            if is_level:
                free = np.fmax(-way * self.middle / self.scale, FREE_REACH)[:, None]
                tolls = tolls + TOLL * np.maximum(way * _POINTS - free, 0)
        return kernels.lowest_places(profile, _POINTS, NEAR, tolls)

    def _rises(self) -> np.ndarray:
        """How much each leaf's loss rises from each of the `_NODES` to the next."""
        line, output, by_value = self.line, self.output, self.line.objective.loss.value is not None
        nodes = _NODES if by_value else _BETWEEN
        step = max(CHUNK_CELLS // (2 * len(nodes) * line.raw.shape[1]), 1)

        def total(first: int) -> np.ndarray:
            part = slice(first, first + step)
            own = part if isinstance(self.rows, slice) else self.rows[part]
            leaves, weight = self.leaves[part], ONE if self.weight is ONE else self.weight[part]
            points = np.multiply.outer(nodes, self.scale.take(leaves))
            points += self.raw[part] + self.middle.take(leaves)
            values = along(line.objective, line.targets[own], line.raw[own], output, points)
            return kernels.totals_by_leaf(leaves, values, weight, self.n_leaves)

        totals = line.team.sum(sum(line.team.map(total, range(0, len(self.raw), step))))
        rises = totals[:, 1:] - totals[:, :-1] if by_value else totals * np.diff(_NODES)
        if not by_value and not self.blur.rough.is_convex:
            # Between the outer nodes, a narrow dip could pass unseen or count many times over.
            rises[:, _IS_OUTER] = _OUTWARDS[_IS_OUTER] * np.abs(rises).max(axis=1, keepdims=True)
        kernels.tame(rises, _IS_OUTER, CLIFF)
        return rises

    def _rises_of_vs(self) -> np.ndarray:
        """The same between all `_POINTS`, without a call of the loss."""
        assert self.blur.slopes is not None
        sides = (of_rows(side, self.rows, self.output) for side in self.blur.slopes)
        slopes = kernels.slopes_of_vs(
            self.leaves, self.wanted, self.weight, *sides, self.middle, self.scale, SPAN, N_POINTS
        )
        return self.line.team.sum(slopes * _SPACINGS)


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
