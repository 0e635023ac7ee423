"""A classifier's expected cost, which is linear in its probabilities, as with a cost matrix.

Such a cost is flat wherever the model is sure, so a search leaps to certainty, and a row that is
surely wrong has no slope to be mended by. Steps follow ``sum(savings * (1 - p**power) / power)``
instead, where a class's saving is what choosing it costs less than the worst choice. At a power of
1 that is the cost, and towards 0 a log loss (Zhang and Sabuncu, 2018). At any power its likeliest
class is the one of least expected cost.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from plugboost import Line, Team
from plugboost.line_searchers import Newton
from plugboost.remedies import Remedy, Surrogate, at_constant, check_sign, find_unit, read_only
from plugboost.toolkit import Objective, Targets

CERTAIN = 40.0  # Log-odds at which the other classes are lost to rounding.
POWER = 0.5  # Nearer to 0, small savings blur the choice between the two best classes.
# Raw scores are so many times the stand-in's, since the cost is least where the model is sure.
SHARPNESS = 16.0
LINEAR = 1e-5  # Of the costs' range. It allows for a loss in float32.
LEAST = 1e-6  # Of the savings: what a class that never saves anything starts from.


def _by_class(raw: np.ndarray) -> np.ndarray:
    """A score for each class, where two share one."""
    raw = raw.reshape(len(raw), -1)
    return raw if raw.shape[1] > 1 else np.hstack([0 * raw, raw])


def _costs(objective: Objective, targets: Targets) -> np.ndarray:
    """What each row costs if each class is chosen."""
    n_outputs = objective.loss.n_outputs
    corners = CERTAIN * (np.eye(n_outputs) if n_outputs > 1 else np.array([[-1.0], [1.0]]))
    return np.column_stack(
        [objective.values(targets, np.tile(corner, (len(targets), 1))) for corner in corners]
    )


def _savings(objective: Objective, targets: Targets) -> np.ndarray:
    costs = _costs(objective, targets)
    return costs.max(axis=1, keepdims=True) - costs


def _is_expected_cost(objective: Objective, sample: Targets) -> bool:
    loss = objective.loss
    is_plain = loss.value is not None and objective.scope == "row" and not loss.shared
    if not (is_plain and loss.n_classes and loss.link.is_log_odds) or loss.multilabel:
        return False
    costs = _costs(objective, sample)
    raw = np.random.default_rng(0).normal(0, 2, (len(sample), loss.n_outputs))
    expected = (special.softmax(_by_class(raw), axis=1) * costs).sum(axis=1)
    errors = np.abs(objective.values(sample, raw) - expected)
    return bool(errors.max() < LINEAR * np.ptp(costs, axis=1).max() < np.inf)


def _power(objective: Objective) -> float:
    """Of two classes only one saves anything, so the convex log loss blurs nothing."""
    return POWER if objective.loss.n_outputs > 1 else 0.0


def _softened(objective: Objective) -> Objective:
    """What stands in for the cost. Its hessian is the one at its minimum, which is positive."""
    n_outputs, power = objective.loss.n_outputs, _power(objective)
    factor = (1 - power) * (n_outputs / (n_outputs - 1) if n_outputs > 1 else 1.0)

    def value(y: np.ndarray, raw: np.ndarray, targets: Targets) -> np.ndarray:
        logs = special.log_softmax(_by_class(raw) / SHARPNESS, axis=1)
        misses = -logs * special.exprel(power * logs)
        return np.asarray((_savings(objective, targets) * misses).sum(axis=1))

    def derivatives(y: np.ndarray, raw: np.ndarray, targets: Targets) -> tuple[np.ndarray, ...]:
        p = special.softmax(_by_class(raw) / SHARPNESS, axis=1)
        savings = _savings(objective, targets) * p**power
        shares = p * savings.sum(axis=1, keepdims=True)
        both = (shares - savings) / SHARPNESS, shares * (1 - p) * (factor / SHARPNESS**2)
        return both if n_outputs > 1 else tuple(part[:, 1] for part in both)

    loss = replace(objective.loss, value=value, derivatives=derivatives, mean=None)
    return Objective(loss, replace(objective.calibration, curvature="given", surrogate=None))


class Savings(Surrogate):
    """The softened cost, on one fold."""

    def __init__(self, objective: Objective, targets: Targets, team: Team) -> None:
        self.softened, self.targets = _softened(objective), targets

    def derivatives(
        self, raw: np.ndarray, age: float, when: str = ""
    ) -> tuple[np.ndarray, np.ndarray]:
        gradient, hessian = self.softened.derivatives(self.targets, raw, when)
        return read_only(gradient), np.broadcast_to(hessian, raw.shape)

    @property
    def searched(self) -> Objective:
        return self.softened


class Decisions(Remedy):
    """Gives an expected cost `Savings` as its surrogate, and chooses rounds by that too."""

    @staticmethod
    def calibrate(
        objective: Objective,
        targets: Targets,
        sample: Targets,
        origin: np.ndarray,
        team: Team,
        exact: bool,
    ) -> Objective | None:
        if exact or not _is_expected_cost(objective, sample):
            return None
        check_sign(objective, sample, at_constant(objective, sample, origin))
        totals = team.sum(targets.weigh(_savings(objective, targets)).sum(axis=0))
        logs = (
            SHARPNESS / (1 - _power(objective)) * np.log(np.maximum(totals / totals.sum(), LEAST))
        )
        start = logs - logs.mean() if len(origin) > 1 else np.diff(logs)
        objective = objective.having(start=start, spread=np.full(len(start), SHARPNESS))
        raw = at_constant(objective, sample, start)
        unit = find_unit(_softened(objective), targets, sample, raw, team)
        return objective.having(surrogate=Savings, unit=unit)

    @staticmethod
    def line_searcher(line: Line) -> Newton | None:
        return Newton() if isinstance(line.surrogate, Savings) else None

    @staticmethod
    def criterion(
        objective: Objective, train: Targets, held: Targets, team: Team
    ) -> Callable[[np.ndarray], float] | None:
        if objective.calibration.surrogate is not Savings:
            return None
        return partial(_softened(objective).mean, held, team=team)
