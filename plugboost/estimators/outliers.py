"""Rows that stand far apart from all others, as those with a mistyped target do."""

import numpy as np

from plugboost.base.team import Team
from plugboost.objective.resolve import ResolvedLoss
from plugboost.table.targets import Targets

# Outliers are a few rows that are many times as far out as all others, and whose squares make up a
# fair share of the whole. The tail of a skewed target seldom has such a jump.
MAX_OUTLIERS, JUMP, SHARE = 10, 5.0, 0.1
ORDINARY_ROWS = 20  # For each outlier. Among fewer, there is no telling what is ordinary.
# A lognormal sample with a sigma of 2 has such a jump after its largest value once in 200 times.
MISTYPED_JUMP = 20.0


def find_outliers(
    sizes: np.ndarray, team: Team, most: int = MAX_OUTLIERS, jump: float = JUMP
) -> np.ndarray:
    """Which of this process's rows stand far above the rest of all processes' rows."""
    count = min(most + 1, len(sizes))
    top = np.sort(np.concatenate(team.gather(np.partition(sizes, -count)[-count:])))[::-1]
    top = top[: min(most, team.sum(np.count_nonzero(sizes)) // ORDINARY_ROWS) + 1]
    (jumps,) = np.nonzero(top[:-1] > jump * top[1:])
    if not len(jumps):
        return np.zeros(len(sizes), bool)
    found, squares = sizes > top[jumps[-1] + 1], np.square(sizes / top[0])
    own, whole = team.sum(np.array([squares[found].sum(), squares.sum()]))
    return found & (own > SHARE * whole)


@np.errstate(all="ignore")
def find_mistyped(loss: ResolvedLoss, targets: Targets, team: Team) -> np.ndarray:
    """The one row, if any, whose target is out of all proportion, with its offset and without."""
    mistyped, y = np.zeros(len(targets), bool), targets.y.reshape(len(targets), -1)
    if loss.n_classes or loss.traits.scope != "row" or not loss.predicts_each(targets.y):
        return mistyped

    def is_apart(column: np.ndarray) -> np.ndarray:
        centre = np.median(team.gather(np.median(column)))
        return find_outliers(np.abs(column - centre), team, 1, MISTYPED_JUMP)

    for given, rest in zip(y.T, loss.link.without_offset(y, targets.offset)[0].T, strict=True):
        mistyped |= is_apart(given) if targets.offset is None else is_apart(given) & is_apart(rest)
    return mistyped
