"""A held-out loss that neither one row nor one target can dominate.

It only chooses learners and rounds. Steps are always fitted to the loss as it is given.
"""

from dataclasses import dataclass, replace

import numpy as np

from plugboost import Team
from plugboost.remedies import Remedy, at_constant, best_constant, find_outliers
from plugboost.toolkit import Objective, Targets

UNLIKE_UNITS = 4.0  # Targets whose losses differ by less all have a say anyway.
CAP = 2.0  # In usual losses. No sound step makes a row worse than the best constant by more.
SAMPLE_ROWS = 4096  # Of each process, for a median.


@dataclass(frozen=True, eq=False)
class Judge:
    """The mean loss of some rows, with each target in its own unit, and harm to a row bounded.

    A mistyped target spoils the predictions for its neighbours by so much that, by the plain mean,
    no step would be worth keeping. Arrays have a column for each target, or one for all.

    Attributes:
        reference: Each row's loss under the best constant of the ordinary rows.
        unit: How far ordinary rows' losses usually differ there.
        cap: How much worse than that a row can get before further harm counts ever less.
        ordinary: False where a row is itself an outlier, and so has no say.
    """

    objective: Objective
    targets: Targets
    team: Team
    reference: np.ndarray
    unit: np.ndarray
    cap: np.ndarray
    ordinary: np.ndarray

    @np.errstate(all="ignore")
    def __call__(self, raw: np.ndarray) -> float:
        rise = self.objective.values_by_target(self.targets, raw) - self.reference
        rise = np.where(rise > self.cap, self.cap * (2 - self.cap / rise), rise)
        values = np.where(self.ordinary, self.reference + rise, 0) / self.unit
        mean = self.team.ratio(self.targets.weigh(values).sum(axis=0), self.targets.total_weight)
        return float(np.mean(mean))


@np.errstate(all="ignore")
def find_judge(objective: Objective, train: Targets, held: Targets, team: Team) -> Judge | None:
    """A judge for the `held` rows, or None where their plain mean loss will do."""
    if objective.scope != "row" or objective.loss.n_classes:
        return None
    start = objective.calibration.start
    rows = Targets.join([replace(part, weight=None) for part in (train, held)])
    gradient = objective.gradient(rows, at_constant(objective, rows, start))
    outliers = np.column_stack([find_outliers(np.abs(column), team) for column in gradient.T])
    has_outliers = bool(team.sum(outliers.any()))
    if not has_outliers and train.y.ndim == 1:
        return None

    usual = rows[np.flatnonzero(~outliers.any(axis=1))]
    if has_outliers:
        start = start + best_constant(objective, usual, at_constant(objective, usual, start), team)
    values = objective.values_by_target(usual, at_constant(objective, usual, start))
    middle = np.median(np.vstack(team.gather(values[:: len(values) // SAMPLE_ROWS + 1])), axis=0)
    unit = team.ratio(np.abs(values - middle).sum(axis=0), len(values))
    varies = np.isfinite(unit) & (unit > 0)
    if not varies.any() or not (has_outliers or unit.max() > UNLIKE_UNITS * unit[varies].min()):
        return None

    reference = objective.values_by_target(held, at_constant(objective, held, start))
    cap = CAP * unit + np.abs(reference - middle) if has_outliers else np.full(1, np.inf)
    ordinary = ~np.any(outliers[len(train) :], axis=1, keepdims=True)
    return Judge(objective, held, team, reference, np.where(varies, unit, np.inf), cap, ordinary)


class Outliers(Remedy):
    """Chooses learners and rounds by a `Judge`, where targets have outliers or unlike units."""

    criterion = staticmethod(find_judge)
