"""The derivatives of all training rows, round after round."""

import numpy as np

from plugboost.base.arrays import read_only
from plugboost.base.team import Team
from plugboost.objective.objective import Objective
from plugboost.table.targets import Targets


class Derivatives:
    """Fills the same two arrays each round, chunk by chunk on the team's threads."""

    def __init__(self, objective: Objective, targets: Targets, team: Team) -> None:
        self._objective, self._team = objective, team
        self._parts = [
            (rows, targets[rows]) for rows in objective.parts(len(targets), targets.group)
        ]
        shape = len(targets), objective.loss.n_outputs
        self._gradient, self._hessian = np.empty(shape, order="F"), np.empty(shape, order="F")
        self._views = read_only(self._gradient), read_only(self._hessian)
        self._constant: tuple[bytes, np.ndarray] | None = None
        self._may_be_constant = True

    def at(self, raw: np.ndarray, when: str) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and hessian, read-only. A constant hessian is a broadcast view."""

        def fill(part: tuple[slice, Targets]) -> np.ndarray | None:
            rows, targets = part
            self._gradient[rows], hessian = self._objective.derivatives(targets, raw[rows], when)
            if hessian.ndim == 1:
                return hessian
            self._hessian[rows] = hessian
            return None

        constants = self._team.map(fill, self._parts)
        # Learners treat a constant hessian apart, so all processes must agree that it is one.
        if self._may_be_constant:
            own = {None if found is None else found.tobytes() for found in constants}
            value, *others = own.union(*self._team.gather(own))
            if value is not None and not others:
                if self._constant is None or self._constant[0] != value:
                    self._constant = value, np.broadcast_to(np.frombuffer(value), raw.shape)
                return self._views[0], self._constant[1]
            self._may_be_constant = self._team.is_local  # Asking again would cost an exchange.
        for (rows, _), constant in zip(self._parts, constants, strict=True):
            if constant is not None:
                self._hessian[rows] = constant
        return self._views
