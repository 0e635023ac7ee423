"""Shared outputs that are learned on the training rows' own scores."""

from dataclasses import replace

import numpy as np

from plugboost.base.team import Team
from plugboost.fold import Follower
from plugboost.learners.contract import Proposal
from plugboost.objective.objective import Objective
from plugboost.objective.start import class_shares
from plugboost.table.targets import Targets

# In spreads: the move over which curvature is measured, wide enough for a loss in float32; and the
# longest move of a round, since the best value may be at infinity.
PROBE, LONGEST = 2.0**-6, 1.0
NEGLIGIBLE = 1e-6  # In spreads. A shorter move is not worth an evaluation of the loss.
MAX_HALVINGS = 12  # Each costs an evaluation of the loss, and the next round tries again.
RIDGE = 1e-8  # Beside a diagonal of 1, so that outputs which do the same thing share the move.


class SharedOutputs(Follower):
    """Moves some outputs of all training rows together, to where the loss is lowest.

    They may depend strongly on each other, as cut-points do. So the direction is Newton's, with
    the mean outer product of the rows' gradients as the hessian (Berndt, Hall, Hall and Hausman,
    1974), which costs no further evaluation. The length comes from the loss itself, and no
    learning rate applies.
    """

    def __init__(
        self, objective: Objective, targets: Targets, outputs: list[int], team: Team
    ) -> None:
        self.objective, self.outputs, self.team = objective, outputs, team
        self._spread = objective.calibration.spread[outputs]
        self._targets, self._rows = _with_absent_classes(objective, targets, team)

    def shift(
        self, raw: np.ndarray, proposal: Proposal, learner: int, round: int, learning_rate: float
    ) -> np.ndarray:
        return self.best_shift(raw + proposal.direction())

    @np.errstate(all="ignore")
    def best_shift(self, raw: np.ndarray) -> np.ndarray:
        """What to add to each output of these scores: zero, for those that are not shared."""
        raw, shift = raw[self._rows], np.zeros(raw.shape[1])
        slope, products = self._moments(raw)
        size = np.sqrt(np.diag(products))
        if not (np.isfinite(products).all() and slope.any()):
            return shift
        size[size == 0] = 1.0
        correlations = products / np.outer(size, size) + RIDGE * np.eye(len(size))
        direction = -np.linalg.solve(correlations, slope / size) / size
        direction /= np.abs(direction / self._spread).max()
        shift[self.outputs] = direction
        curvature = (self._moments(raw + PROBE * shift)[0] - slope) @ direction / PROBE
        length = min(-slope @ direction / curvature, LONGEST) if curvature > 0 else LONGEST
        if length < PROBE and self.objective.calibration.curvature != "none":
            return length * shift  # The slopes on both sides of it are known.
        if length > NEGLIGIBLE:
            for _ in range(MAX_HALVINGS):
                if self._rise(raw, length * shift) < 0:
                    return length * shift
                length /= 2
        return np.zeros(len(shift))

    def _moments(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The totals of the rows' gradients and of their outer products, in a usual gradient."""
        objective, targets = self.objective, self._targets
        unit = objective.calibration.gradient_size[self.outputs].max()

        def totals(rows: slice) -> np.ndarray:
            gradient = objective.gradient(targets[rows], raw[rows], self.outputs)[:, self.outputs]
            with np.errstate(all="ignore"):
                gradient /= unit
                weighted = targets[rows].weigh(gradient)
                return np.vstack([weighted.sum(axis=0), np.einsum("ij,ik->jk", weighted, gradient)])

        found = self.team.sum(sum(objective.over(totals, len(raw), self.team, targets.group)))
        return found[0], found[1:]

    def _rise(self, raw: np.ndarray, shift: np.ndarray) -> float:
        def change(part: Targets, rows: slice) -> np.ndarray:
            return self.objective.change(part, raw[rows], raw[rows] + shift)

        return float(self.objective.average(change, self._targets, self.team)[0])


def _with_absent_classes(
    objective: Objective, targets: Targets, team: Team
) -> tuple[Targets, slice | np.ndarray]:
    """The targets with half a row for each class that they lack, and whose scores each row takes.

    Such a class exists all the same, and its cut-points must not close up.
    """
    absent = np.flatnonzero(class_shares(objective, targets, team) == 0)
    if not len(absent) or not len(targets) or not team.leads or objective.scope != "row":
        return targets, slice(None)
    rows = np.append(np.arange(len(targets)), np.zeros(len(absent), np.intp))
    half = np.full(len(absent), targets.total_weight / len(targets) / 2)
    weight = np.append(targets.weigh(np.ones(len(targets))), half)
    return replace(targets[rows], y=np.append(targets.y, absent), weight=weight), rows
