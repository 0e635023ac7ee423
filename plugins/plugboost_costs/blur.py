"""Derivatives for a loss with kinks, jumps or plateaus, whose own say little about where to go.

The loss is averaged over scores within a usual residual of each row's own, so the blur narrows as
the fit improves. A *pilot*, the residual itself, is mixed in: it shows the way to rows that lie
beyond the blur. Both only shape a step. Its size is searched on the loss, and both fade.
"""

import math

import numpy as np

from plugboost import Team
from plugboost.remedies import ONE, Index, Surrogate, chunks, read_only, shifted
from plugboost.toolkit import Objective, Targets
from plugboost_costs.ideals import SURE
from plugboost_costs.roughness import Roughness
from plugboost_costs.ties import find_ties

# The pilot's share by a fit's *age*: its round times its learning rate. By age 3 all but e**-3 of
# a signal can have been learned. Later it still steadies the splits, but a long fit ends without.
AGES, PILOT_SHARES = (3, 4, 10, 20), (0.85, 0.4, 0.4, 0)
# A quantile's own slope would set its few rows in the tail apart, and spoil the share below it.
CONVEX_PILOT_SHARES = (0.85, 0.75, 0.75, 0)
LEAST_PILOT = 0.25  # Of its share, under ties. On a plateau nothing else shows the way.
FADING_AGE = 10  # From here on the blur fades too, with the square of the age.
GLANCE_ROWS = 512  # A scale is then right to about 4%.
NARROWEST = 1e-9  # In scales. A perfect fit still needs a width to divide by.
SEARCH_WIDTH = 0.5  # In usual residuals: enough to smooth jumps, and it barely moves a minimum.
STEEP_SCALES = 4.0  # So far from its ideal, a row's loss shows how much the row matters.


class Blur(Surrogate):
    """A rough loss on one fold's training rows.

    Attributes:
        ideal: Each row's best raw scores.
        slopes: If each row's loss is a V with its tip at the ideal, the slopes below and above,
            at about the size 1, each by output or by row and output; otherwise None.
        bounds: The lowest and the highest ideal of each output.
        ties: Among the ideals, unless they are few.
    """

    def __init__(self, rough: Roughness, objective: Objective, targets: Targets, team: Team):
        from plugboost_costs import blur_kernels  # numba is slow to import.

        self._kernels = blur_kernels
        self.objective, self.rough, self.targets, self.team = objective, rough, targets, team
        self.ideal = np.asfortranarray(rough.ideals(targets))
        stride = team.sum(len(targets)) // GLANCE_ROWS | 1
        self._glance = slice(None, None, stride)
        self._seen = targets[self._glance]
        with np.errstate(all="ignore"):
            self.slopes = self._find_slopes() if rough.is_convex else None
            self._steepness = self._find_steepness()
            self.ties = find_ties(objective, rough, targets, self.ideal, self._glance, team)
        self._shares = np.array(CONVEX_PILOT_SHARES if rough.is_convex else PILOT_SHARES, float)
        if self.ties is not None:  # The more rows tie, the poorer a guide their mean is.
            self._shares[1:] *= max(1 - 2 * self.ties.chance, LEAST_PILOT)
        ends = np.array([-self.ideal.min(axis=0), self.ideal.max(axis=0)])
        self.bounds = team.max(ends) * [[-1], [1]]
        self._is_even = targets.weight is None and not team.sum((self._steepness != 1).any())
        self._total_weight = team.sum(targets.total_weight)
        least = 16 * objective.resolution(np.abs(objective.calibration.start))
        self._least_width = np.maximum(least, rough.plateau * (rough.kind == "jumps"))
        self._gradient, self._hessian = (np.empty(self.ideal.shape, order="F") for _ in range(2))
        self._views = read_only(self._gradient), read_only(self._hessian)
        self._constant = np.broadcast_to(objective.calibration.factor, self.ideal.shape)

    def _find_slopes(self) -> tuple[np.ndarray, np.ndarray] | None:
        objective, scale = self.objective, self.rough.scale
        below, above = (objective.gradient(self.targets, self.ideal + by * scale) for by in (-1, 1))
        rng, ideal = np.random.default_rng(0), self.ideal[self._glance]
        is_v = np.isfinite(above - below).all() and (below <= 0).all() and (above >= 0).all()
        tolerance = (0.05 if objective.calibration.single else 1e-4) * (above - below)[self._glance]
        side = rng.choice([-1.0, 1.0], ideal.shape)
        for error in side, -side:
            error = error * scale * 2 ** rng.uniform(-7, 7, ideal.shape)
            expected = np.where(error > 0, above[self._glance], below[self._glance])
            is_v &= (
                np.abs(objective.gradient(self._seen, ideal + error) - expected) <= tolerance
            ).all()
        if self.team.sum(not is_v):
            return None
        unit = objective.calibration.gradient_size
        return self._if_even(below / unit), self._if_even(above / unit)

    def _if_even(self, values: np.ndarray) -> np.ndarray:
        """One row of `values`, if all processes' rows have the same."""
        high, low = self.team.max(np.array([values.max(axis=0), -values.min(axis=0)])) * [[1], [-1]]
        is_even = (high - low <= 1e-4 * np.abs(high)).all()
        return (high + low)[None] / 2 if is_even else np.asfortranarray(values)

    def _find_steepness(self) -> np.ndarray:
        """How much each row's errors cost, beside the others': prices differ, as do MAPE's rows."""
        if self.slopes is not None:
            steepness = self.slopes[1] - self.slopes[0]
        else:
            steepness = np.zeros(self.ideal.shape, order="F")
            distance = self.rough.scale * STEEP_SCALES + 2 * self.rough.plateau
            if self.objective.loss.n_classes:  # Past the other classes' scores, and not onto them.
                distance = distance + 2 * SURE
            elif not self.objective.link.in_units:  # An exponential soon dwarfs all else.
                distance = np.minimum(distance, STEEP_SCALES)
            for output, by in enumerate(distance):
                for moved in (shifted(self.ideal, output, side) for side in (-by, by)):
                    change = self.objective.change(self.targets, self.ideal, moved)
                    steepness[:, output] += np.abs(np.nan_to_num(change, posinf=0, neginf=0))
            steepness = self._if_even(steepness)
        if len(steepness) == 1 and len(self.targets) > 1:
            return np.ones_like(steepness)
        mean = self.team.ratio(steepness.sum(axis=0), len(steepness))
        return np.maximum(steepness / np.where(mean > 0, mean, 1), 1e-9)

    @np.errstate(all="ignore")
    def derivatives(
        self, raw: np.ndarray, age: float, when: str = ""
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and hessian, read-only. A constant hessian is a broadcast view."""
        self._fade = (FADING_AGE / max(age, FADING_AGE)) ** 2
        seen = raw[self._glance].T
        glance = np.array([seen, seen - self.ideal[self._glance].T])
        scores, errors = np.concatenate(self.team.gather(glance), axis=-1)
        self._residuals = list(
            map(self._kernels.measure, scores, errors, NARROWEST * self.rough.scale)
        )
        share = float(np.interp(age, AGES, self._shares))
        for output in range(raw.shape[1]):
            self._fill(raw, output, share, when)
        is_even = self._is_even and not any(trend for *_, trend in self._residuals)
        return self._views[0], self._constant if is_even else self._views[1]

    def _fill(self, raw: np.ndarray, k: int, share: float, when: str) -> None:
        """One output's derivatives: slope and pilot at the same size, in their shares."""
        slopes, hessians, residuals = self._gradient[:, k], self._hessian[:, k], self._residuals[k]
        scores, ideal, weight = raw[:, k], self.ideal[:, k], self.targets.weight

        def weigh(rows: slice) -> np.ndarray:
            self._fill_slopes(slopes[rows], raw, rows, k)
            own = ONE if weight is None else weight[rows], of_rows(self._steepness, rows, k)
            columns = slopes[rows], hessians[rows], scores[rows], ideal[rows]
            return self._kernels.weigh(*columns, residuals, *own)

        mass, *totals = self.team.total(weigh, len(raw)).tolist()
        level, square, steep = (total / mass for total in totals)
        if not math.isfinite(steep):
            self.objective.check_finite(slopes, "gradient", self.targets, when)
        norm = self.objective.calibration.factor[k] * self._total_weight / mass
        size = norm * residuals[1]
        deviation = math.sqrt(max(square - level * level, 0)) or 1.0
        of_slope = (1 - share) * size * deviation / math.sqrt(steep) if steep > 0 else 0.0

        def mix(rows: slice) -> None:  # The level is the loss's to set, and not the pilot's.
            columns = slopes[rows], hessians[rows], scores[rows], ideal[rows]
            self._kernels.mix(*columns, residuals, (of_slope, share * size, norm), level)

        self.team.map(mix, chunks(len(raw)))

    @np.errstate(all="ignore")
    def _fill_slopes(self, slope: np.ndarray, raw: np.ndarray, rows: slice, k: int) -> None:
        """The blurred loss's slopes, at about the size 1."""
        scores = raw[rows, k]
        if self.slopes is None:
            width = np.maximum(self.sizes(scores, k, self._fade), self._least_width[k])
            secant = self.objective.secant(self.targets[rows], raw[rows], k, width)
            np.divide(secant, self.objective.calibration.gradient_size[k], out=slope)
        else:
            sides = (of_rows(side, rows, k) for side in self.slopes)
            ideal = self.ideal[rows, k]
            self._kernels.fill_slopes_of_vs(
                slope, scores, ideal, *sides, self._residuals[k], self._fade
            )

    def sizes(self, raw: np.ndarray, output: int, share: float = 1.0) -> float | np.ndarray:
        """This `share` of the usual residual of rows with these scores of one output."""
        _, size, _, trend = residuals = self._residuals[output]
        return self._kernels.sizes(raw, residuals, share) if trend else share * size

    @property
    def narrow(self) -> Objective:
        """The loss with just enough blur to have slopes."""
        width = SEARCH_WIDTH * self._fade * np.array([own[1] for own in self._residuals])
        return self.objective.having(width=np.maximum(width, self._least_width))

    @property
    def searched(self) -> Objective:
        """For a search that promises the loss's own minimum: blurred only if it has jumps."""
        return self.narrow if self.rough.kind == "jumps" else self.objective.having(width=None)

    @property
    def judge(self) -> Objective | None:
        """For the gain of a step, unless the loss's own value will do."""
        return None if self.rough.is_convex else self.narrow


def of_rows(values: np.ndarray, rows: Index, output: int) -> np.ndarray:
    """One output's `values` for some rows, from an array that may have one row for all."""
    return values[:, output] if len(values) == 1 else values[:, output][rows]
