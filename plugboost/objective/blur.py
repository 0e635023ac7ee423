"""Derivatives for a loss with kinks, jumps or plateaus, whose own say little about where to go.

The loss is averaged over scores within a usual residual of each row's own, so the blur narrows as
the fit improves. A *pilot*, the residual itself, is mixed in: it shows the way to rows that lie
beyond the blur. Both only shape a step. Its size is searched on the loss, and both fade.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from plugboost.base.arrays import clip, read_only
from plugboost.base.team import Team, chunks
from plugboost.objective.ideals import CAPPED_SHARE, SURE
from plugboost.objective.objective import Objective, Roughness, shifted
from plugboost.objective.ties import find_ties
from plugboost.table.targets import Targets

# The pilot's share by a fit's *age*: its round times its learning rate. By age 3 all but e**-3 of
# a signal can have been learned. Later it still steadies the splits, but a long fit ends without.
AGES, PILOT_SHARES = (3, 4, 10, 20), (0.85, 0.4, 0.4, 0)
# A quantile's own slope would set its few rows in the tail apart, and spoil the share below it.
CONVEX_PILOT_SHARES = (0.85, 0.75, 0.75, 0)
LEAST_PILOT = 0.25  # Of its share, under ties. On a plateau nothing else shows the way.
FADING_AGE = 10  # From here on the blur fades too, with the square of the age.
REACH = 4.0  # In usual residuals. The pilot counts a row that is farther off as that far.
GLANCE_ROWS = 512  # A scale is then right to about 4%.
EVEN = 0.25  # Residuals' sizes count as even if their trend explains less than this share.
LEAST_SIZE = 0.05  # Of the usual residual. Below that, a trend in sizes is not believed.
NARROWEST = 1e-9  # In scales. A perfect fit still needs a width to divide by.
SEARCH_WIDTH = 0.5  # In usual residuals: enough to smooth jumps, and it barely moves a minimum.
STEEP_SCALES = 4.0  # So far from its ideal, a row's loss shows how much the row matters.


@dataclass(frozen=True)
class _Residuals:
    """What a glance shows of one output's residuals, the scores less their ideals.

    Attributes:
        size: Their usual distance from their `middle`. A row's own is ``base + trend * raw``.
    """

    middle: float
    size: float
    base: float
    trend: float

    def sizes(self, raw: np.ndarray) -> Any:
        if not self.trend:
            return self.size
        return np.maximum(self.base + self.trend * raw, LEAST_SIZE * self.size)


class Blur:
    """A rough loss on one fold's training rows.

    Attributes:
        ideal: Each row's best raw scores.
        slopes: If each row's loss is a V with its tip at the ideal, the slopes below and above,
            each by output or by row and output; otherwise None.
        bounds: The lowest and the highest ideal of each output.
        ties: Among the ideals, unless they are few.
    """

    def __init__(self, objective: Objective, rough: Roughness, targets: Targets, team: Team):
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
        self._is_equally_steep = not team.sum((self._steepness != 1).any())
        self._total_weight = team.sum(targets.total_weight)
        least = 16 * objective.resolution(np.abs(objective.calibration.start))
        self._least_width = np.maximum(least, rough.plateau * (rough.kind == "jumps"))
        self._gradient, self._hessian = (np.empty(self.ideal.shape, order="F") for _ in range(2))
        self._pilot = np.empty(len(targets))
        self._views = read_only(self._gradient), read_only(self._hessian)
        self._constant = np.broadcast_to(objective.calibration.factor, self.ideal.shape)

    @classmethod
    def of(cls, objective: Objective, targets: Targets, team: Team) -> "Blur | None":
        rough = objective.calibration.roughness
        return None if rough is None else cls(objective, rough, targets, team)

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
        return self._if_even(below), self._if_even(above)

    def _if_even(self, values: np.ndarray) -> np.ndarray:
        """One row of `values`, if all processes' rows have the same."""
        high, low = self.team.max(np.array([values.max(axis=0), -values.min(axis=0)])) * [[1], [-1]]
        return (high + low)[None] / 2 if (high - low <= 1e-4 * np.abs(high)).all() else values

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
    def derivatives(self, raw: np.ndarray, age: float, when: str = "") -> tuple[Any, Any]:
        """The weighted gradient and hessian, read-only. A constant hessian is a broadcast view.

        They depend on nothing but these arguments, so a warm start goes on as one long fit would.
        """
        self._fade = (FADING_AGE / max(age, FADING_AGE)) ** 2
        seen = raw[self._glance].T
        glance = np.array([seen, seen - self.ideal[self._glance].T])
        scores, errors = np.concatenate(self.team.gather(glance), axis=-1)
        self._residuals = list(map(_measure, scores, errors, NARROWEST * self.rough.scale))
        is_even = self.targets.weight is None and self._is_equally_steep
        is_even = is_even and not any(own.trend for own in self._residuals)
        share = float(np.interp(age, AGES, self._shares))
        for output in range(raw.shape[1]):
            self._fill(raw, output, share, is_even, when)
        return self._views[0], self._constant if is_even else self._views[1]

    def _fill(self, raw: np.ndarray, k: int, share: float, is_even: bool, when: str) -> None:
        """One output's derivatives: slope and pilot at the same size, in their shares."""
        slopes, pilots, hessians = self._gradient[:, k], self._pilot, self._hessian[:, k]
        weight, calibration = self.targets.weight, self.objective.calibration

        def measure(rows: slice) -> np.ndarray:
            slope, pilot = slopes[rows], pilots[rows]
            relative = self._slope_and_pilot(raw[rows], rows, k, slope, pilot)
            if is_even:
                squares = _dot(pilot, pilot), _dot(slope, slope)
                return np.array([len(pilot), pilot.sum(), *squares])
            hessian = hessians[rows]
            hessian[:] = of_rows(self._steepness, rows, k) / relative
            if weight is not None:
                slope *= weight[rows]
                hessian *= weight[rows]
            weighed = hessian * pilot
            squares = _dot(weighed, pilot), _dot(slope, slope / hessian)
            return np.array([hessian.sum(), weighed.sum(), *squares])

        mass, *totals = self.team.total(measure, len(raw))
        mean, square, steep = (total / mass for total in totals)
        if not math.isfinite(steep):
            self.objective.check_finite(slopes, "gradient", self.targets, when)
        norm = calibration.factor[k] * self._total_weight / mass
        size = norm * self._residuals[k].size
        deviation = math.sqrt(max(square - mean * mean, 0)) or 1.0
        of_slope = (1 - share) * size * deviation / math.sqrt(steep) if steep > 0 else 0.0

        def mix(rows: slice) -> None:
            slope, pilot = slopes[rows], pilots[rows]
            slope *= of_slope
            pilot -= mean  # The level is the loss's to set.
            pilot *= share * size
            if not is_even:
                pilot *= hessians[rows]
                hessians[rows] *= norm
            slope += pilot

        self.team.map(mix, chunks(len(raw)))

    @np.errstate(all="ignore")
    def _slope_and_pilot(
        self, raw: np.ndarray, rows: slice, k: int, slope: np.ndarray, pilot: np.ndarray
    ) -> Any:
        """Fill both, each at about the size 1. Returns the residuals' sizes over the usual one."""
        residuals, unit = self._residuals[k], self.objective.calibration.gradient_size[k]
        size = residuals.sizes(raw[:, k])
        width, relative = size * self._fade, size / residuals.size
        np.subtract(raw[:, k], self.ideal[rows, k], out=pilot)
        if self.slopes is None:
            width = np.maximum(width, self._least_width[k])
            np.divide(self.objective.secant(self.targets[rows], raw, k, width), unit, out=slope)
        else:
            below, above = (of_rows(side, rows, k) for side in self.slopes)
            clip(np.multiply(pilot, 1 / width, out=slope), -1, 1)
            slope *= (above - below) * (0.5 / unit)
            slope += (above + below) * (0.5 / unit)
        pilot -= residuals.middle
        pilot *= 1 / residuals.size
        clip(pilot, -REACH * relative, REACH * relative)
        return relative

    def sizes(self, raw: np.ndarray, output: int) -> Any:
        """The usual size of the residuals of rows with these scores of one output."""
        return self._residuals[output].sizes(raw)

    @property
    def narrow(self) -> Objective:
        """The loss with just enough blur to have slopes."""
        width = SEARCH_WIDTH * self._fade * np.array([own.size for own in self._residuals])
        return self.objective.having(width=np.maximum(width, self._least_width))

    @property
    def searched(self) -> Objective:
        """For a search that promises the loss's own minimum: blurred only if it has jumps."""
        return self.narrow if self.rough.kind == "jumps" else self.objective.having(width=None)

    @property
    def judge(self) -> Objective | None:
        """For the gain of a step, unless the loss's own value will do."""
        return None if self.rough.is_convex else self.narrow


def of_rows(values: np.ndarray, rows: Any, output: int) -> Any:
    """One output's `values` for some rows, from an array that may have one row for all."""
    return values[0, output] if len(values) == 1 else values[rows, output]


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    """Without BLAS, whose threads would change the sum."""
    return np.einsum("i,i", one, other)


def _measure(raw: np.ndarray, errors: np.ndarray, least: float) -> _Residuals:
    half = len(errors) // 2
    middle = np.partition(errors, half)[half]
    distance = np.abs(errors - middle)
    # Ties, which may be most rows, do not decide what is an outlier.
    last = len(errors) - 1 - int(CAPPED_SHARE * np.count_nonzero(distance > least))
    np.minimum(distance, np.partition(distance, last)[last], out=distance)
    size = max(distance.sum() / len(errors), least)
    centre = raw.sum() / len(raw)
    offsets = (raw - centre) / size
    variance = offsets @ offsets / len(raw)
    covariance = offsets @ distance / (size * len(raw))
    if not covariance**2 > EVEN**2 * variance:
        return _Residuals(middle, size, size, 0.0)
    trend = covariance / variance
    return _Residuals(middle, size, size - trend * centre, trend)


def rise(
    blurred: Objective, targets: Targets, raw: np.ndarray, moved: np.ndarray, team: Team
) -> float:
    """How much a blurred loss's mean rises over a short move, by its slope halfway."""

    def change(part: Targets, rows: slice) -> np.ndarray:
        move = moved[rows] - raw[rows]
        return (blurred.gradient(part, raw[rows] + move / 2) * move).sum(axis=1)

    return float(blurred.average(change, targets, team)[0])
