"""The best constant of a loss that is not convex, found by its values."""

from functools import partial

import numpy as np
from scipy import optimize

from plugboost import Team
from plugboost.remedies import at_constant, refuse_endless, shifted
from plugboost.toolkit import Objective, Targets

_LEVELS = np.array([0, 0.005, 0.01, 0.02, *np.linspace(0.05, 0.95, 19), 0.98, 0.99, 0.995, 1])
_BESIDE = np.array([-8, -2, -0.5, 0.5, 2, 8])  # In scales, for a best constant beyond all ideals.
_FAR = 2.0 ** np.array([10, 20, 30])  # Likewise. A loss that still falls there has no minimum.
TOLERANCE, MAX_TRIES = 1e-4, 20  # In scales. The first rounds mend what is left.


def lowest_constant(
    objective: Objective, targets: Targets, sample: Targets, ideal: np.ndarray, team: Team
) -> np.ndarray:
    """Try each output at quantiles of the `sample`'s `ideal` scores, and close in on the best."""
    wanted = -objective.link.add_offset(-ideal, sample.offset)
    constant = wanted.mean(axis=0) if objective.loss.n_classes else np.median(wanted, axis=0)

    def mean(output: int, by: float) -> float:
        moved = at_constant(objective, targets, shifted(constant[None], output, by)[0])
        found = objective.mean(targets, moved, team)
        return found if found < np.inf else np.inf

    for output, scale in enumerate(objective.calibration.spread):
        at = partial(mean, output)
        for sign in -1, 1:
            near, far, farthest = (at(sign * scale * by) for by in _FAR)
            if farthest == -np.inf or (far < near and farthest - far < far - near):
                refuse_endless(objective.name, rising=sign > 0)
        tries = np.quantile(wanted[:, output] - constant[output], _LEVELS, method="nearest")
        tries = np.unique([*tries, 0.0, *(scale * _BESIDE)])
        means = np.array([at(by) for by in tries])
        best = np.lexsort([np.abs(tries), means])[0]  # On a plateau, stay near the rows.
        low, high = tries[np.clip([best - 1, best + 1], 0, len(tries) - 1)] / scale
        found = optimize.minimize_scalar(
            lambda by, at=at, scale=scale: at(by * scale),
            bounds=(low, high),
            options={"xatol": TOLERANCE, "maxiter": MAX_TRIES},
        )
        constant[output] += found.x * scale if found.fun < means[best] else tries[best]
    return constant
