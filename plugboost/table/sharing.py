"""The sample of targets that all processes of a cluster see."""

import numpy as np

from plugboost.base.team import Team
from plugboost.table.targets import Targets

FEWEST_SHARED, MOST_SHARED = 500, 50_000  # Enough for a quantile; few enough to send to all.


def shared_sample(targets: Targets, team: Team, is_classifier: bool) -> Targets:
    """The targets that a loss adapts to and a metric is probed on: the same on every process.

    On one machine that is all of them. On a cluster each process gives its share of a sample.
    """
    if team.is_local:
        return targets
    n_rows = team.sum(len(targets))
    share = min(np.clip(n_rows // 4, FEWEST_SHARED, MOST_SHARED) / n_rows, 1)
    count = max(round(len(targets) * share), 1)
    places = np.arange(count) + np.random.default_rng(0).random(count)
    rows = (places * len(targets) / count).astype(np.intp)
    if is_classifier:
        rows = np.union1d(rows, np.unique(targets.strata, return_index=True)[1])
    return Targets.join(team.gather(targets[rows]))
