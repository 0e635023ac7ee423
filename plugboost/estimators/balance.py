"""The level of a model of counts or amounts, whose totals people rely on."""

from dataclasses import replace

import numpy as np

from plugboost.base.team import Team
from plugboost.objective.objective import Objective
from plugboost.objective.start import best_constant
from plugboost.table.targets import Targets

# A total that is off by less is left alone, so that such a model is plain gradient boosting.
TOLERANCE = 0.04
PROBE_ROWS = 64


def has_level(objective: Objective) -> bool:
    """Whether adding to the first raw score multiplies the prediction, row by row."""
    link = objective.link
    is_first = link.located(objective.loss.n_outputs)[0]
    return link.scale == "log" and objective.scope == "row" and bool(is_first)


def balance(
    objective: Objective, targets: Targets, raw: np.ndarray, team: Team, chosen: bool
) -> np.ndarray:
    """What to add to the start of a model that `has_level`, whose training scores are `raw`.

    Only the Poisson loss is least where the totals agree. Others, such as Tweedie's, fall as the
    rows without a claim are driven towards zero, and half of the total can be lost that way.

    Args:
        chosen: Whether held-out rows chose the steps. They are too noisy to keep one that only
            mends the level, and the mean of folds' raw scores is a geometric mean, which falls
            short. So such a model first gets the level with the lowest loss.
    """
    link, shift = objective.link, np.zeros(raw.shape[1])
    if chosen and link.is_log:
        shift = best_constant(objective, targets, raw, team)
    y, predicted = targets.y.reshape(len(targets), -1), link.predictions(raw + shift)
    is_alike = y.shape == predicted.shape and objective.loss.predicts_each(targets.y)
    if not is_alike or team.sum(not _estimates_mean(objective, targets, raw)):
        return shift
    actual, total = team.sum(np.array([targets.weigh(part).sum(axis=0) for part in (y, predicted)]))
    with np.errstate(all="ignore"):
        off = np.isfinite(np.log(actual / total)) & (np.abs(total / actual - 1) > TOLERANCE)
        shift[: y.shape[1]] += np.where(off, np.log(actual / total), 0)
    return shift


def _estimates_mean(objective: Objective, targets: Targets, raw: np.ndarray) -> bool:
    """Whether the gradient is in proportion to the error, as it is for exactly those losses."""
    rows = slice(None, None, len(targets) // PROBE_ROWS + 1)
    some, raw = targets[rows], raw[rows]
    mean = objective.link.predictions(raw)

    def gradient_at(factor: float) -> np.ndarray:
        moved = replace(some, y=(factor * mean).reshape(some.y.shape))
        return objective.gradient(moved, raw)[:, : mean.shape[1]]

    with np.errstate(all="ignore"):
        low, high = gradient_at(0.5), gradient_at(3.0)  # Errors of -1/2 and 2 times the mean.
        return bool(np.mean(np.abs(high / low + 4) < 0.01) > 0.5)
