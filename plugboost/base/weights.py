"""Sample weights of which a few may dwarf the rest."""

import numpy as np

from plugboost.base.privacy import CROWD
from plugboost.base.team import Team


def weight_cap(weight: np.ndarray, team: Team) -> float:
    """What to cut weights to, so that of n rows none has over ``1 / sqrt(n)`` of the total.

    Nor has any over a `CROWD`'s share. Ordinary weights are all below the cap.
    """
    count = int(team.sum(len(weight)))
    fewest, cap, n_over = min(max(count**0.5, CROWD), count), np.inf, -1
    while True:
        is_over = weight > cap
        now, rest = team.sum(np.array([is_over.sum(), weight[~is_over].sum()]))
        if now <= n_over or now >= fewest:
            return cap
        cap, n_over = rest / (fewest - now), now
