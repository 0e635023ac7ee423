"""A loss as the loop uses it: its values and derivatives, however few of them it gives."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from plugboost.base.arrays import Numbers
from plugboost.base.team import Team, chunks
from plugboost.losses.contract import Loss
from plugboost.objective import integral
from plugboost.objective.checked import CheckedLoss
from plugboost.objective.findings import Calibration
from plugboost.objective.resolve import ResolvedLoss
from plugboost.objective.signature import Formula
from plugboost.objective.surrogate import Surrogate
from plugboost.table.targets import Targets

T = TypeVar("T")
# Finite differences step this share of `Calibration.spread`: wide enough to keep rounding out of
# a second difference, and narrow where the loss may have kinks. Powers of two add exactly.
SMOOTH_STEP, KINKED_STEP = 2.0**-10, 2.0**-16
# The same for a loss that computes in float32, whose rounding is 2**29 times as large.
SINGLE_STEPS = {SMOOTH_STEP: 2.0**-4, KINKED_STEP: 2.0**-9}
GROUP_CHUNK_ROWS = 8192  # Whole groups: enough rows to outweigh the cost of a call.
EVEN = 1e-6  # Hessians that differ by a smaller share are one constant, but for numerical noise.
LEAST_CURVATURE = 1e-12  # Of the usual one. It only keeps a leaf's Newton step finite.
_ACROSS = (-0.75, -0.25, 0.25, 0.75)  # The middles of the four quarters of a width.


class Objective(CheckedLoss):
    """Evaluates a loss on raw scores of shape ``(rows, outputs)``, offsets included.

    Args:
        loss: The loss.
        calibration: From `calibrate`. Without it the loss is taken at its word, on a scale of 1,
            and is given all rows at once, since nobody has checked that it can do with fewer.
    """

    def __init__(self, loss: ResolvedLoss, calibration: Calibration | None = None) -> None:
        self._chunked = calibration is not None
        if calibration is None:
            zeros, ones = np.zeros(loss.n_outputs), np.ones(loss.n_outputs)
            calibration = Calibration(loss.traits.scope, zeros, ones, ones, ones, ones)
        super().__init__(loss, calibration.scope)
        self.calibration = calibration

    @cached_property
    def stride(self) -> np.ndarray:
        """What a step's length is measured in: the spread, but on a logarithm's scale 1 at most."""
        spread = self.calibration.spread
        return spread if self.link.in_units else np.minimum(spread, 1.0)

    def having(self, **findings: Any) -> "Objective":
        """The same loss, with these fields of its `Calibration` changed."""
        return Objective(self.loss, replace(self.calibration, **findings))

    def surrogate(self, targets: Targets, team: Team) -> Surrogate | None:
        """What stands in for its derivatives on these training rows, if anything does."""
        make = self.calibration.surrogate
        return None if make is None else make(self, targets, team)

    def step(self, raw: np.ndarray, output: int) -> float:
        """The step of finite differences."""
        share = KINKED_STEP if self.calibration.curvature == "none" else SMOOTH_STEP
        share = SINGLE_STEPS[share] if self.calibration.single else share
        least = 16 * self.resolution(abs(raw[0, output])) if len(raw) else 0
        return max(self.calibration.spread[output] * share, least)

    def resolution(self, size: Any) -> Any:
        """The spacing of the numbers of this size that the loss can tell apart."""
        return np.spacing(size) * (2.0**29 if self.calibration.single else 1.0)

    @np.errstate(all="ignore")
    def secant(self, targets: Targets, raw: np.ndarray, output: int, width: Numbers) -> np.ndarray:
        """One output's mean slope within `width` of the scores."""
        if self.loss.value is None:
            points = (shifted(raw, output, width * at) for at in _ACROSS)
            return np.mean([self.given(targets, at)[0][:, output] for at in points], axis=0)
        up, down = self._around(targets, raw, output, width)
        slope = (up - down) * (0.5 / width)
        if self.calibration.bounded:  # A domain may be narrower than the width.
            slope[np.isnan(slope) & np.isfinite(self.values(targets, raw))] = 0
        return slope

    def _around(
        self, targets: Targets, raw: np.ndarray, output: int, step: Numbers
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values a step above and below. At the edge of a domain, one side serves for both."""
        up, down = (self.values(targets, shifted(raw, output, by)) for by in (step, -step))
        if self.calibration.bounded and not np.isfinite(up - down).all():
            twice = 2 * self.values(targets, raw)
            up = np.where(np.isfinite(up), up, twice - down)
            down = np.where(np.isfinite(down), down, twice - up)
        return up, down

    def gradient(
        self, targets: Targets, raw: np.ndarray, outputs: Sequence[int] | None = None
    ) -> np.ndarray:
        """The unweighted gradient; only the columns in `outputs` are sure to be filled."""
        width = self.calibration.width
        if self.loss.derivatives is not None and width is None:
            return self.given(targets, raw)[0]
        gradient = np.zeros(raw.shape, order="F")
        for output in range(raw.shape[1]) if outputs is None else outputs:
            step = self.step(raw, output) if width is None else width[output]
            gradient[:, output] = self.secant(targets, raw, output, step)
        return gradient

    @np.errstate(all="ignore")
    def numerical(self, targets: Targets, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, with a hessian from finite differences."""
        hessian = np.empty_like(raw)
        if self.loss.derivatives is not None:
            gradient = self.gradient(targets, raw)
            for output in range(raw.shape[1]):
                least = 16 * self.resolution(abs(raw[:1, output].sum()))
                step = max(self.step(raw, output) / (8 if self.calibration.single else 64), least)
                moved = self.gradient(targets, shifted(raw, output, step))
                hessian[:, output] = (moved[:, output] - gradient[:, output]) / step
            return gradient, hessian
        gradient, twice = np.empty_like(raw), 2 * self.values(targets, raw)
        for output in range(raw.shape[1]):
            step = self.step(raw, output)
            up, down = self._around(targets, raw, output, step)
            np.multiply(up - down, 0.5 / step, out=gradient[:, output])
            np.multiply(up + down - twice, step**-2, out=hessian[:, output])
        return gradient, hessian

    def derivatives(
        self, targets: Targets, raw: np.ndarray, when: str = ""
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and a positive, weighted hessian.

        A hessian that is the same for all rows has shape ``(outputs,)``.
        """
        hessian: Any
        if self.calibration.curvature == "none":
            gradient, hessian = self.gradient(targets, raw), 1.0
        elif self.calibration.curvature == "numerical":
            gradient, hessian = self.numerical(targets, raw)
        else:
            gradient, hessian = self.given(targets, raw)
        self.check_finite(gradient, "gradient", targets, when)
        if hessian is None or (isinstance(hessian, float) and not math.isfinite(hessian)):
            raise ValueError(f"The loss {self.name} gave the hessian {hessian} {when}.")
        if isinstance(hessian, float):
            hessian = self.calibration.factor * (abs(hessian) or 1.0)
        elif len(hessian):
            hessian = self._safe(hessian, targets, when)
        if targets.weight is None:
            return gradient, hessian
        return targets.weigh(gradient), targets.weigh(
            hessian if hessian.ndim == 2 else hessian[None]
        )

    def _safe(self, hessian: np.ndarray, targets: Targets, when: str) -> np.ndarray:
        cells = hessian.ravel("K")
        low, high = cells.item(cells.argmin()), cells.item(cells.argmax())  # Or else a NaN.
        if not (math.isfinite(low) and math.isfinite(high)):
            self.check_finite(hessian, "hessian", targets, when)
        if low > 0 and high - low <= EVEN * high:
            return self.calibration.factor * float(f"{high:.6g}")
        if set(self.calibration.factor.tolist()) != {1}:
            hessian = hessian * self.calibration.factor
        if low <= 0:
            usual = self.calibration.gradient_size / self.calibration.spread
            hessian = np.maximum(np.abs(hessian), LEAST_CURVATURE * usual)
        return hessian

    def parts(self, n_rows: int, group: np.ndarray | None = None) -> Sequence[slice]:
        """Runs of rows that the loss can be called on apart, on several threads."""
        if self._chunked and self.scope == "row":
            return chunks(n_rows, self.loss.n_outputs)
        # A function that takes groups has not promised to look no further.
        if self.scope == "group" and isinstance(self.loss.source, Loss) and group is not None:
            cuts = np.searchsorted(group, group[GROUP_CHUNK_ROWS::GROUP_CHUNK_ROWS]).tolist()
            edges = [*sorted({0, *cuts}), n_rows]
            return [slice(*ends) for ends in itertools.pairwise(edges)]
        return [slice(0, n_rows)]

    def over(
        self, work: Callable[[slice], T], n_rows: int, team: Team, group: np.ndarray | None = None
    ) -> list[T]:
        """``work(rows)`` for each of the `parts`."""
        return team.map(work, self.parts(n_rows, group))

    def average(
        self,
        per_row: Callable[[Targets, slice], np.ndarray],
        targets: Targets,
        team: Team,
        factor: np.ndarray | None = None,
    ) -> np.ndarray:
        """The mean of ``per_row(targets[rows], rows)`` over all processes' rows.

        A row counts by its weight, times any `factor`.
        """
        parts = self.parts(len(targets), targets.group)
        totals = sum(team.map(lambda rows: _total(per_row, targets, factor, rows), parts))
        weight = targets.total_weight if factor is None else targets.weigh(factor).sum()
        return np.array(team.ratio(totals, weight), ndmin=1)

    def mean(
        self, targets: Targets, raw: np.ndarray, team: Team, factor: np.ndarray | None = None
    ) -> float:
        """The `average` loss: infinite if a row is outside a `bounded` loss's domain."""
        if factor is None and (mean_formula := self._own_mean(targets, team)):
            return float(self._call(mean_formula, targets, raw))
        mean = self.average(
            lambda part, rows: self.values(part, raw[rows]), targets, team, factor
        ).item()
        return math.inf if self.calibration.bounded and not math.isfinite(mean) else mean

    def _own_mean(self, targets: Targets, team: Team) -> Formula | None:
        """The loss's own mean, if it has one and that covers these rows: it knows no others."""
        return self.loss.mean if targets.weight is None and team.is_local else None

    def mean_after(
        self, targets: Targets, raw: np.ndarray, mean: float, moved: np.ndarray, team: Team
    ) -> float:
        """The mean loss at `moved`, given the `mean` at `raw`: a short integral is cheaper."""
        if self.loss.value or self._own_mean(targets, team):
            return self.mean(targets, moved, team)

        def change(part: Targets, rows: slice) -> np.ndarray:
            return self.change(part, raw[rows], moved[rows], integral.SHORT_RULE)

        return mean + float(self.average(change, targets, team)[0])


@np.errstate(all="ignore")
def _total(
    per_row: Callable[[Targets, slice], np.ndarray],
    targets: Targets,
    factor: np.ndarray | None,
    rows: slice,
) -> np.ndarray:
    part = targets[rows]
    found = part.weigh(per_row(part, rows))
    return np.add.reduce(found if factor is None else (found.T * factor[rows]).T)


def shifted(raw: np.ndarray, output: int, by: Numbers) -> np.ndarray:
    """A copy of `raw` with one output moved."""
    if raw.shape[1] == 1:
        return raw + np.reshape(by, (-1, 1))
    moved = raw.copy(order="K")
    moved[:, output] += by
    return moved
