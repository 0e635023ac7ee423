"""Rows that a fit watches."""

from dataclasses import dataclass, field

import numpy as np

from plugboost.base.team import Team
from plugboost.objective.blur import rise
from plugboost.objective.judge import Judge, find_judge
from plugboost.objective.objective import Objective
from plugboost.table.targets import Targets


@dataclass(eq=False)
class Scores:
    """Some rows' raw scores, and their mean loss.

    Attributes:
        criterion: What learners and rounds are chosen by: the `judge`'s verdict, or else the loss.
        progress: The criterion; under a blur, what the moves so far have made of it. It tells a
            step across a plateau from none.
    """

    objective: Objective
    targets: Targets
    team: Team
    raw: np.ndarray
    loss: float
    judge: Judge | None
    criterion: float = field(init=False)
    progress: float = field(init=False)

    def __post_init__(self) -> None:
        self.criterion = self.loss if self.judge is None else self.judge(self.raw)
        self.progress = self.criterion

    @classmethod
    def at(
        cls,
        objective: Objective,
        targets: Targets,
        team: Team,
        raw: np.ndarray,
        train: Targets | None = None,
    ) -> "Scores":
        """Rows that are to judge a fit need its training rows too, in `train`."""
        judge = None if train is None else find_judge(objective, train, targets, team)
        return cls(objective, targets, team, raw, objective.mean(targets, raw, team), judge)

    def moved_to(self, raw: np.ndarray, blurred: Objective | None = None) -> "Scores":
        loss = self.objective.mean_after(self.targets, self.raw, self.loss, raw, self.team)
        moved = Scores(self.objective, self.targets, self.team, raw, loss, self.judge)
        if blurred is not None:
            moved.progress = self.progress + rise(blurred, self.targets, self.raw, raw, self.team)
        return moved
