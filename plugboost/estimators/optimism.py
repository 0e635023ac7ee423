"""When held-out rows have chosen so much that their loss is too low."""

import math
import numbers

import numpy as np

from plugboost.estimators.job import Job

# Choosing steps on n rows lowers their loss by about 12 in n, which is then under 2%.
FLATTERED_ROWS = 700
FLATTERED_ROWS_A_PAIR = 250  # Likewise: each pair that is chosen lowers it by up to 5 in n.


def pairs_flatter(job: Job, interactions: object) -> bool:
    """Whether the pairs, which all rows chose, are enough to flatter the held-out loss."""
    if not isinstance(interactions, numbers.Integral):
        return False
    n_chosen, n_pairs = len(job.plan.groups or ()), math.comb(job.rows.X.shape[1], 2)
    return _telling_rows(job) < FLATTERED_ROWS_A_PAIR * min(n_chosen, n_pairs - n_chosen)


def steps_flatter(job: Job) -> bool:
    """Whether the rows that chose among a mix's steps are so few that their loss flatters it."""
    chooses = job.selector.judge == "held_out" and job.team.is_local
    return chooses and _telling_rows(job) < FLATTERED_ROWS


def _telling_rows(job: Job) -> int:
    """The rows; with one class far the largest, twice those of the others."""
    targets = job.rows.targets
    rarer = len(targets) - (0 if job.classes is None else np.bincount(targets.strata).max())
    return int(min(len(targets), 2 * rarer))
