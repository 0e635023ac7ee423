"""Metrics over the rows of all processes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from operator import attrgetter

import numpy as np

from plugboost.base.team import Team, refuse_on_cluster
from plugboost.metrics.contract import Scorer
from plugboost.objective.layout import probe_scores
from plugboost.objective.resolve import ResolvedLoss
from plugboost.table.targets import Targets


def pooled(scorer: Scorer, loss: ResolvedLoss, sample: Targets, team: Team) -> Scorer:
    """The metric over all processes' rows, if it is a mean over rows or the root of one.

    Trial predictions tell: the scores of two unlike parts must combine into that of the whole.
    """
    if team.is_local:
        return scorer
    rng = np.random.default_rng(0)
    first = rng.random(len(sample)) < 0.3
    raw = rng.normal(size=(len(sample), loss.n_outputs))
    raw[first] = 2 * raw[first] + 1
    raw = np.where(loss.free, raw, probe_scores(loss.n_outputs)[0])
    parts = [np.flatnonzero(first), np.flatnonzero(~first)]
    with np.errstate(all="ignore"):
        whole = scorer.score(sample, raw)
        scores = np.array([scorer.score(sample[rows], raw[rows]) for rows in parts])
    sizes: list[Callable[[Targets], float]] = [attrgetter("total_weight"), len]
    for power, size in product((1, 2), sizes):
        mean = np.average(scores**power, weights=[size(sample[rows]) for rows in parts])
        if np.isclose(mean ** (1 / power), whole, rtol=1e-9, atol=0):
            return replace(scorer, score=partial(_pooled_score, scorer, power, size, team))
    refuse_on_cluster(
        f"The metric {scorer.name}",
        "it is not a mean over rows, or the root of one, as are any loss, rmse, mae, accuracy and "
        "brier",
    )


def _pooled_score(
    scorer: Scorer,
    power: int,
    size: Callable[[Targets], float],
    team: Team,
    targets: Targets,
    raw: np.ndarray,
) -> float:
    total, weight = team.sum(np.array([scorer.score(targets, raw) ** power, 1]) * size(targets))
    return float((total / weight) ** (1 / power))
