"""Checks between rounds, when the scores have left the range that was probed at the start."""

import math

import numpy as np

from plugboost.base.team import Team
from plugboost.objective import checks
from plugboost.objective.calibration import PROBE_ROWS, sample_rows
from plugboost.objective.objective import Objective
from plugboost.objective.start import at_constant
from plugboost.table.targets import Targets

GRADIENT_ROUNDS = (32, 256, 2048)
# A rise by this many times the loss's own scale is more than noise or overfitting can explain.
RUNAWAY = 10


class Watchdog:
    """Ends a fit whose gradient has stopped matching its loss, or whose loss is running away."""

    def __init__(self, objective: Objective, targets: Targets, team: Team) -> None:
        self.objective, self.targets, self.team = objective, targets, team
        calibration = objective.calibration
        scale = calibration.spread
        if calibration.roughness is not None:  # Among ties, the spread may be a hair.
            scale = np.maximum(scale, calibration.roughness.scale)
        self._margin = RUNAWAY * float(calibration.gradient_size @ scale)
        self._alarm: float | None = None

    @np.errstate(all="ignore")
    def check(self, raw: np.ndarray, curve: float, round: int) -> None:
        """Look at the training scores, given the training curve's value, from the start on."""
        objective, targets, team = self.objective, self.targets, self.team
        if round in GRADIENT_ROUNDS and objective.scope == "row" and team.is_local:
            rows = sample_rows(targets, "row", PROBE_ROWS)
            sharp = objective.having(width=None)
            checks.check_gradient(sharp, targets[rows], raw[rows], f"in round {round}")
        if self._alarm is None:
            self._alarm = curve + self._margin
        elif curve > self._alarm:
            # The curve is from a sample, which may lack the outliers that the model has followed.
            constant = at_constant(objective, targets, objective.calibration.start)
            before = objective.mean(targets, constant, team)
            after = objective.mean_after(targets, constant, before, raw, team)
            if not after - before <= self._margin:
                raise ValueError(
                    f"The fit diverged: by round {round}, the loss {objective.name} on the "
                    f"training rows rose from {before:.6g} to {after:.6g}. Check its gradient, "
                    "lower learning_rate, raise row_sampling, or leave line_searcher unset."
                )
            self._alarm = curve + max(self._margin, abs(curve))

    @np.errstate(all="ignore")
    def check_end(self, raw: np.ndarray, first: float, last: float) -> None:
        """Warn of steps that have gained nothing, given both ends of the training curve."""
        objective, targets, team = self.objective, self.targets, self.team
        if last < first:
            return
        constant = at_constant(objective, targets, objective.calibration.start)
        before = objective.mean(targets, constant, team)
        after = objective.mean_after(targets, constant, before, raw, team)
        if (
            after < before
            or len(np.unique(np.concatenate(team.gather(_ends(targets.y))), axis=0)) < 2
        ):
            return
        rough, has_risen = (
            objective.calibration.roughness,
            not math.isclose(after, before, rel_tol=1e-6),
        )
        if has_risen and rough is not None and not rough.is_convex:
            cause = (
                "Steps keep a margin from its jumps and dips, which here costs more than the "
                "columns gain. Set early_stopping_rounds, so that only rounds that help are kept."
            )
        elif has_risen:
            cause = (
                "Its steps overshoot: lower learning_rate, raise row_sampling, or leave "
                "line_searcher unset."
            )
        else:
            cause = (
                "No step changed it: a constant may be best, the columns may say nothing, the "
                "rows may be too few for the learner to split, or the rounds to cross a plateau."
            )
        team.warn(
            f"The fit is no better than a constant: the loss {objective.name} on the training rows "
            f"is {after:.6g}, against {before:.6g}. {cause}"
        )


def _ends(y: np.ndarray) -> np.ndarray:
    """Two rows, which are the same only for a constant target: that leaves nothing to gain."""
    return np.array([y.min(axis=0), y.max(axis=0)])
