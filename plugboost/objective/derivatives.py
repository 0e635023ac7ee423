"""The derivatives of all training rows, round after round."""

import numpy as np

from plugboost.base.arrays import read_only
from plugboost.base.team import Team
from plugboost.objective.objective import Objective
from plugboost.table.targets import Targets


class Derivatives:
    """Fills the same two arrays each round, chunk by chunk on the team's threads."""

    def __init__(self, objective: Objective, targets: Targets, team: Team) -> None:
        self._objective, self._targets, self._team = objective, targets, team
        shape = len(targets), objective.loss.n_outputs
        self._gradient, self._hessian = np.empty(shape, order="F"), np.empty(shape, order="F")
        self._views = read_only(self._gradient), read_only(self._hessian)
        self._constant: np.ndarray | None = None
        self._may_be_constant = True

    def at(self, raw: np.ndarray, when: str) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and hessian, read-only. A constant hessian is a broadcast view."""

        def fill(rows: slice) -> tuple[slice, np.ndarray | None]:
            gradient, hessian = self._objective.derivatives(self._targets[rows], raw[rows], when)
            self._gradient[rows] = gradient
            if hessian.ndim == 1:
                return rows, hessian
            self._hessian[rows] = hessian
            return rows, None

        parts = self._objective.over(fill, len(raw), self._team, self._targets.group)
        # Learners treat a constant hessian apart, so all processes must agree that it is one.
        if self._may_be_constant:
            first, *others = (found for own in self._team.gather(parts) for _, found in own)
            if first is not None and all(np.array_equal(first, other) for other in others):
                if self._constant is None or self._constant[0].tobytes() != first.tobytes():
                    self._constant = np.broadcast_to(first, raw.shape)
                return self._views[0], self._constant
            self._may_be_constant = self._team.is_local  # Asking again would cost an exchange.
        for rows, constant in parts:
            if constant is not None:
                self._hessian[rows] = constant
        return self._views
