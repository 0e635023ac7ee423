"""The training curve: the loss on a sample of the training rows, after each round."""

import math
from dataclasses import replace

import numpy as np

from plugboost.base.team import CHUNK_CELLS, Team
from plugboost.fold import Fold
from plugboost.objective.calibration import sample_rows
from plugboost.objective.integral import SHORT_RULE
from plugboost.objective.scores import Scores
from plugboost.table.targets import Targets

CURVE_ROWS = 2000  # The curve is from this many rows, so that it costs little a round.
MAX_BATCH = 16  # Rounds. Calling the loss then costs next to nothing, beside its arithmetic.


class TrainingCurve:
    """On so few rows a call of the loss costs more than its arithmetic, so rounds share calls.

    Batches start at one round and double, but only while the loss is below its start: a fit that
    runs away is seen at once.

    Args:
        at_once: Whether each round's scores are needed before the next round.

    Attributes:
        losses: At the start, and after each round up to the last `catch_up`.
        scores: The sample's, at that time.
    """

    def __init__(self, fold: Fold, team: Team, at_once: bool) -> None:
        objective, self._fold = fold.objective, fold
        share = max(CURVE_ROWS * len(fold.targets) // team.sum(len(fold.targets)), 1)
        # A penalty that all rows meet may be large on a sample of them.
        scope = "fixed" if objective.calibration.couples else objective.scope
        self._rows = rows = sample_rows(fold.targets, scope, share)
        self.scores = Scores.at(objective, fold.targets[rows], team, fold.raw[rows].copy("F"))
        self.losses = [self.scores.loss]
        self._waiting: list[np.ndarray] = []
        # Workers must make their sums in step, whichever of them is asked for the curve.
        stacks = scope == "row" and team.is_local and objective.loss.mean is None and not at_once
        self._batch = 1
        self._max_batch = (
            min(CHUNK_CELLS // max(self.scores.raw.size, 1), MAX_BATCH) if stacks else 1
        )

    def add_round(self, moved: bool) -> None:
        if not (moved or self._waiting):
            self.losses.append(self.scores.loss)
            return
        self._waiting.append(self._fold.raw[self._rows].copy("F"))
        if len(self._waiting) >= self._batch:
            self.catch_up()
            is_sound = self.losses[-1] < self.losses[0]
            self._batch = min(2 * self._batch, self._max_batch) if is_sound else 1

    def catch_up(self) -> None:
        """Score the rounds that are waiting."""
        if not (waiting := self._waiting):
            return
        if len(waiting) == 1:
            scores = self.scores.moved_to(waiting[0])
            losses = [scores.loss]
        else:
            losses = self._losses_along(waiting)
            scores = replace(self.scores, raw=waiting[-1], loss=losses[-1])
        self.scores, self._waiting = scores, []
        self.losses += losses

    def _losses_along(self, path: list[np.ndarray]) -> list[float]:
        """As `Scores.moved_to` would find them one by one, but from all the scores stacked."""
        now, objective = self.scores, self.scores.objective
        is_integral = objective.loss.value is None

        def by_round(part: Targets, rows: slice) -> np.ndarray:
            stacked = np.hstack([raw[rows].T for raw in (now.raw, *path)]).T
            tiled, after = part.tiled(len(path)), stacked[len(part) :]
            if is_integral:
                found = objective.change(tiled, stacked[: -len(part)], after, SHORT_RULE)
            else:
                found = objective.values(tiled, after)
            return found.reshape(len(path), -1).T

        means = objective.average(by_round, now.targets, now.team)
        losses = (now.loss + np.cumsum(means) if is_integral else means).tolist()
        is_bounded = objective.calibration.bounded
        return [math.inf if is_bounded and not math.isfinite(loss) else loss for loss in losses]
