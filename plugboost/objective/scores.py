"""Rows that a fit watches."""

from dataclasses import dataclass

import numpy as np

from plugboost.base.team import Team
from plugboost.objective.objective import Objective
from plugboost.table.targets import Targets


@dataclass(frozen=True, eq=False)
class Scores:
    """Some rows' raw scores, and their mean loss."""

    objective: Objective
    targets: Targets
    team: Team
    raw: np.ndarray
    loss: float

    @classmethod
    def at(cls, objective: Objective, targets: Targets, team: Team, raw: np.ndarray) -> "Scores":
        return cls(objective, targets, team, raw, objective.mean(targets, raw, team))

    def moved_to(self, raw: np.ndarray) -> "Scores":
        loss = self.objective.mean_after(self.targets, self.raw, self.loss, raw, self.team)
        return Scores(self.objective, self.targets, self.team, raw, loss)
