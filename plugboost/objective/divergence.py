"""Checks between rounds, when the scores have left the range that was probed at the start."""

import math

import numpy as np

from plugboost.base.team import Team
from plugboost.objective import checks
from plugboost.objective.calibration import PROBE_ROWS, sample_rows
from plugboost.objective.objective import Objective
from plugboost.objective.start import at_constant
from plugboost.table.targets import Targets

GRADIENT_ROUNDS = (32, 256, 2048)  # Ever rarer, as the scores move ever more slowly.
# A rise by this many times the loss's own scale is more than noise or overfitting can explain.
RUNAWAY = 10


class Watchdog:
    """Ends a fit whose gradient has stopped matching its loss, or whose loss is running away."""

    def __init__(self, objective: Objective, targets: Targets, team: Team) -> None:
        self.objective, self.targets, self.team = objective, targets, team
        calibration = objective.calibration
        scale = calibration.spread
        if calibration.residual is not None:  # Among ties, the spread may be a hair.
            scale = np.maximum(scale, calibration.residual)
        self._margin = RUNAWAY * float(calibration.gradient_size @ scale)
        self._alarm: float | None = None

    def check(self, raw: np.ndarray, curve: float, round: int) -> None:
        """Look at the training scores, given the training curve's value, from the start on."""
        if round in GRADIENT_ROUNDS and self.objective.scope == "row" and self.team.is_local:
            self._check_gradient(raw, round)
        if self._alarm is None:
            self._alarm = curve + self._margin
        elif curve > self._alarm:
            self._check_rise(raw, round)
            self._alarm = curve + max(self._margin, abs(curve))

    @np.errstate(all="ignore")
    def _check_gradient(self, raw: np.ndarray, round: int) -> None:
        rows, sharp = (
            sample_rows(self.targets, "row", PROBE_ROWS),
            self.objective.having(width=None),
        )
        checks.check_gradient(sharp, self.targets[rows], raw[rows], f"in round {round}")

    def _check_rise(self, raw: np.ndarray, round: int) -> None:
        """The curve is from a sample, which may lack the outliers that the model has followed."""
        before, after = self._against_constant(raw)
        if not after - before <= self._margin:
            raise ValueError(
                f"The fit diverged: by round {round}, the loss {self.objective.name} on the "
                f"training rows rose from {before:.6g} to {after:.6g}. Check its gradient, "
                "lower learning_rate, raise row_sampling, or leave line_searcher unset."
            )

    @np.errstate(all="ignore")
    def _against_constant(self, raw: np.ndarray) -> tuple[float, float]:
        """The loss on all training rows: of the best constant, and of these scores."""
        objective, targets, team = self.objective, self.targets, self.team
        constant = at_constant(objective, targets, objective.calibration.start)
        before = objective.mean(targets, constant, team)
        return before, objective.mean_after(targets, constant, before, raw, team)

    @np.errstate(all="ignore")
    def check_end(self, raw: np.ndarray, first: float, last: float) -> None:
        """Warn of steps that have gained nothing, given both ends of the training curve."""
        objective, targets, team = self.objective, self.targets, self.team
        is_rough, start = objective.calibration.surrogate is not None, objective.calibration.start
        # A rough loss's start is only near its best constant, so steps may move all rows alike.
        is_flat = is_rough and _is_constant(raw - at_constant(objective, targets, start), team)
        if last < first and not is_flat:
            return
        before, after = self._against_constant(raw)
        if (after < before and not is_flat) or _is_constant(targets.y, team):  # Nothing to gain.
            return
        has_risen = not (is_flat or math.isclose(after, before, rel_tol=1e-6))
        if has_risen and is_rough:
            cause = (
                "Steps keep a margin from its kinks and jumps, which here costs more than the "
                "columns gain. Set early_stopping_rounds, or lower a high learning_rate."
            )
        elif has_risen:
            cause = (
                "Its steps overshoot: lower learning_rate, raise row_sampling, or leave "
                "line_searcher unset."
            )
        else:
            cause = (
                "No step helped: a constant may be best, the columns may say nothing, the "
                "rows may be too few for the learner to split, or the rounds to cross a plateau."
            )
        team.warn(
            f"The fit is no better than a constant: the loss {objective.name} on the training rows "
            f"is {after:.6g}, against {before:.6g}. {cause}"
        )


def _is_constant(values: np.ndarray, team: Team) -> bool:
    ends = np.concatenate(team.gather(np.array([values.min(axis=0), values.max(axis=0)])))
    return np.allclose(ends, ends[0], rtol=1e-9, atol=0)
