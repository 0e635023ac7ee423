"""Rows with one and the same ideal, as where targets are counts, grades or mostly zero.

New rows will tie too. So a blur, which allows for their falling elsewhere, is needed less.
"""

from dataclasses import dataclass

import numpy as np

from plugboost import Team
from plugboost.remedies import shifted, usual_size
from plugboost.toolkit import Objective, Targets
from plugboost_costs.roughness import Roughness

FEW = 0.05  # Below this chance that two rows tie, the ideals count as continuous.
# A loss whose one side is over this many times as steep as the other is least in a tail, where
# ties are too rare to rely on.
LOPSIDED = 3


@dataclass(frozen=True, eq=False)
class Ties:
    """How the training rows tie.

    Attributes:
        shares: For each row and output, the share of all rows that have its ideal, if that matters.
        chance: That two rows tie.
    """

    shares: np.ndarray
    chance: float


def tie_chance(ideal: np.ndarray) -> float:
    """That two of these rows have the same ideal score, in the output where it is highest."""
    counts = (np.unique(column, return_counts=True)[1] for column in ideal.T)
    return float(max(own @ (own - 1) for own in counts) / len(ideal) ** 2)


def find_ties(
    objective: Objective,
    rough: Roughness,
    targets: Targets,
    ideal: np.ndarray,
    glance: slice,
    team: Team,
) -> Ties | None:
    """The ties among the training rows' `ideal` scores, unless a `glance` shows only a few."""
    if objective.loss.n_classes:  # Their ideals are only stand-ins.
        return None
    seen = np.vstack(team.gather(ideal[glance]))
    if (chance := tie_chance(seen)) < FEW:
        return None
    uniques = [np.unique(column, return_counts=True) for column in seen.T]
    shares = np.empty(ideal.shape, order="F")
    for own, column, (values, counts) in zip(shares.T, ideal.T, uniques, strict=True):
        place = np.minimum(values.searchsorted(column), len(values) - 1)
        own[:] = np.where(values[place] == column, counts[place] / len(seen), 0)
    some, raw, distances = targets[glance], ideal[glance], rough.scale + 2 * rough.plateau
    sides = ([shifted(raw, k, way * by) for k, by in enumerate(distances)] for way in (-1, 1))
    own = [[usual_size(objective.change(some, raw, at)) for at in side] for side in sides]
    rises = team.sum(np.array(own))
    shares *= np.fmin(LOPSIDED * rises.min(axis=0) / rises.max(axis=0), 1)
    return Ties(shares, chance)
