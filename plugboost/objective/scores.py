"""Rows that a fit watches."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from plugboost.base.team import Team
from plugboost.objective.objective import Objective
from plugboost.objective.remedy import ask_remedies
from plugboost.table.targets import Targets


@dataclass(eq=False)
class Scores:
    """Some rows' raw scores, and their mean loss.

    Attributes:
        criterion: What learners and rounds are chosen by: a `Remedy.criterion`, or else the loss.
        progress: The criterion; with a `Surrogate.judge`, what the moves so far have made of it.
            That tells a step across a plateau from none.
    """

    objective: Objective
    targets: Targets
    team: Team
    raw: np.ndarray
    loss: float
    own_criterion: Callable[[np.ndarray], float] | None
    criterion: float = field(init=False)
    progress: float = field(init=False)

    def __post_init__(self) -> None:
        self.criterion = self.loss if self.own_criterion is None else self.own_criterion(self.raw)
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
        own = None if train is None else ask_remedies("criterion", objective, train, targets, team)
        return cls(objective, targets, team, raw, objective.mean(targets, raw, team), own)

    def moved_to(self, raw: np.ndarray, judge: Objective | None = None) -> "Scores":
        loss = self.objective.mean_after(self.targets, self.raw, self.loss, raw, self.team)
        moved = Scores(self.objective, self.targets, self.team, raw, loss, self.own_criterion)
        if judge is not None:
            moved.progress = self.progress + rise(judge, self.targets, self.raw, raw, self.team)
        return moved


def rise(
    judge: Objective, targets: Targets, raw: np.ndarray, moved: np.ndarray, team: Team
) -> float:
    """How much a `Surrogate.judge`'s mean loss rises over a short move, by its slope halfway."""

    def change(part: Targets, rows: slice) -> np.ndarray:
        move = moved[rows] - raw[rows]
        return (judge.gradient(part, raw[rows] + move / 2) * move).sum(axis=1)

    return float(judge.average(change, targets, team)[0])
