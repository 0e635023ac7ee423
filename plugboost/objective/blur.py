"""Derivatives for a loss with kinks, jumps or plateaus, whose own say little about where to go.

The loss is averaged over scores within a usual residual of each row's own, so the blur narrows as
the fit improves. A *pilot*, the residual itself, is mixed in: it shows the way to rows that lie
beyond the blur. Both only shape a step. Its size is searched on the loss, and both fade.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plugboost.base.team import Team
from plugboost.objective.ideals import CAPPED_SHARE
from plugboost.objective.objective import Objective, Roughness, shifted
from plugboost.table.targets import Targets

# The pilot's share by a fit's *age*: its round times its learning rate. By age 3 all but e**-3 of
# a signal can have been learned. Later it still steadies the splits, but a long fit ends without.
AGES, PILOT_SHARES = (3, 4, 10, 20), (0.85, 0.5, 0.5, 0)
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
        pilot_mean: With `pilot_size` and `slope_size`, what puts both parts on one scale.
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
    """A rough loss on one fold's training rows. Call `focus` before each round.

    Attributes:
        ideal: Each row's best raw scores.
        slopes: If each row's loss is a V with its tip at the ideal, the slopes below and above,
            each by output or by row and output; otherwise None.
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

    @classmethod
    def of(cls, objective: Objective, targets: Targets, team: Team) -> "Blur | None":
        rough = objective.calibration.roughness
        return None if rough is None else cls(objective, rough, targets, team)

    def _find_slopes(self) -> tuple[np.ndarray, np.ndarray] | None:
        objective, scale = self.objective, self.rough.scale
        below, above = (
            objective.gradient(self.targets, self.ideal + by * scale) for by in (-1, 1)
        )
        rng, ideal = np.random.default_rng(0), self.ideal[self._glance]
        is_v = np.isfinite(above - below).all() and (below <= 0).all() and (above >= 0).all()
        tolerance = (0.05 if objective.calibration.single else 1e-4) * (above - below)[self._glance]
        side = rng.choice([-1.0, 1.0], ideal.shape)
        for error in side, -side:
            error = error * scale * 2 ** rng.uniform(-7, 7, ideal.shape)
            expected = np.where(error > 0, above[self._glance], below[self._glance])
            is_v &= (np.abs(objective.gradient(self._seen, ideal + error) - expected) <= tolerance).all()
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
            if not self.objective.link.in_units:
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
    def focus(self, raw: np.ndarray, age: float) -> None:
        """Fit the blur to these scores. It depends on nothing else, so a warm start finds it."""
        self._pilot_share = float(np.interp(age, AGES, PILOT_SHARES))
        self._fade = (FADING_AGE / max(age, FADING_AGE)) ** 2
        raw = raw[self._glance]
        scores, errors = self._pooled(np.array([raw.T, (raw - self.ideal[self._glance]).T]))
        self._residuals = list(map(_measure, scores, errors, NARROWEST * self.rough.scale))
        self._mixes = []
        for output in range(raw.shape[1]):
            slope, pilot, hessian = self._parts(self._glance, self._seen, raw, output)
            weight = self._seen.weigh(np.ones(len(raw)))
            hessian = hessian * weight
            sums = [weight.sum(), hessian.sum(), hessian @ pilot, hessian @ (pilot * pilot)]
            total, mass, mean, square, steep = self.team.sum(
                np.array([*sums, np.square(slope * weight / self._unit(output)) @ (1 / hessian)])
            )
            size = np.sqrt(max(square / mass - (mean / mass) ** 2, 0)) or 1.0
            times = size / np.sqrt(steep / mass) / self._unit(output) if steep > 0 else 0.0
            self._mixes.append((total / mass, mean / mass, times))

    def _unit(self, output: int) -> float:
        return self.objective.calibration.gradient_size[output]

    def _pooled(self, values: np.ndarray) -> np.ndarray:
        return values if self.team.is_local else np.concatenate(self.team.gather(values), axis=-1)

    def _parts(self, rows: slice, targets: Targets, raw: np.ndarray, k: int) -> tuple[Any, Any, Any]:
        """An output's blurred slope, its pilot in usual residuals, and the hessian's shape."""
        residuals, error = self._residuals[k], raw[:, k] - self.ideal[rows, k]
        size = residuals.sizes(raw[:, k])
        width = size * self._fade
        if self.slopes is None:
            least = self.rough.plateau[k] if self.rough.kind == "jumps" else 0.0
            least = max(least, 16 * self.objective.resolution(abs(raw[0, k])))
            slope = self.objective.secant(targets, raw, k, np.maximum(width, least))
        else:
            below, above = (of_rows(side, rows, k) for side in self.slopes)
            slope = error / width
            np.minimum(np.maximum(slope, -1, out=slope), 1, out=slope)
            slope *= (above - below) / 2
            slope += (above + below) / 2
        error -= residuals.middle
        reach = REACH * size
        np.minimum(np.maximum(error, -reach, out=error), reach, out=error)
        error *= 1 / residuals.size
        return slope, error, of_rows(self._steepness, rows, k) * (residuals.size / size)

    @np.errstate(all="ignore")
    def derivatives(self, rows: slice, raw: np.ndarray, when: str) -> tuple[Any, Any]:
        """As `Objective.derivatives`, for a run of the training rows with the scores `raw`."""
        targets, share = self.targets[rows], self._pilot_share
        gradient, hessians = np.empty(raw.shape, order="F"), []
        for k, (norm, mean, times) in enumerate(self._mixes):
            slope, pilot, hessian = self._parts(rows, targets, raw, k)
            factor = self.objective.calibration.factor[k] * norm
            size = factor * self._residuals[k].size
            pilot -= mean
            pilot *= hessian * (share * size)
            slope *= (1 - share) * size * times
            np.add(slope, pilot, out=gradient[:, k])
            hessians.append(hessian * factor if np.ndim(hessian) else factor / norm)
        self.objective.check_finite(gradient, "gradient", targets, when)
        if targets.weight is None and not any(map(np.ndim, hessians)):
            return gradient, np.array(hessians)
        columns = np.array([np.broadcast_to(own, len(raw)) for own in hessians]).T
        return targets.weigh(gradient), targets.weigh(columns)

    def sizes(self, raw: np.ndarray, output: int) -> Any:
        """The usual size of the residuals of rows with these scores of one output."""
        return self._residuals[output].sizes(raw)

    @property
    def narrow(self) -> Objective:
        """The loss with just enough blur to have slopes."""
        width = SEARCH_WIDTH * self._fade * np.array([own.size for own in self._residuals])
        least = 16 * self.objective.resolution(np.abs(self.objective.calibration.start))
        return self.objective.having(width=np.maximum(width, np.maximum(self.rough.plateau, least)))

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
