"""Probes of a loss far from its start: whether it has a floor, and whether it expects scores."""

import numpy as np

from plugboost.base.team import Team
from plugboost.objective import checks
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import one_hot
from plugboost.objective.start import at_constant
from plugboost.table.targets import Targets

PROBED_ROWS = 128  # These faults are in the formula, so a few rows show them.
_FAR = 2.0 ** np.array([8, 12, 16])  # Times the size of the targets, or of a probability.
STEADY = 8  # Over a stretch 16 times as long, a fall that does not fade is this many times as deep.
SLIGHT = 1e-3  # A smaller share of a change may be rounding, or a clip.
UNSURE = 1e-6  # As a score, a toss of a coin; as a probability, all but certain.


def _falls_without_end(
    objective: Objective, sample: Targets, raw: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """Which rows' loss goes on falling in this direction."""
    near, far, farthest = (raw + by * direction for by in _FAR)
    first, second = objective.change(sample, near, far), objective.change(sample, far, farthest)
    # Rounding, in a difference of huge terms, is no fall.
    size = checks.usual_size(objective.change(sample, raw, raw + direction))
    return (first < -SLIGHT * _FAR[1] * size) & (second < STEADY * first) & np.isfinite(second)


def warn_if_unbounded(objective: Objective, sample: Targets, team: Team) -> None:
    """A constant may have a minimum while single rows have none, and a learner finds those."""
    loss, calibration = objective.loss, objective.calibration
    if objective.scope != "row" or loss.n_outputs > 1 or loss.traits.trust_hessian:
        return
    raw = at_constant(objective, sample, calibration.start)
    reach = calibration.spread[None] + np.abs(sample.y).max() + np.abs(raw).max()
    for sign, way in (1, "rises"), (-1, "falls"):
        endless = _falls_without_end(objective, sample, raw, sign * reach)
        if endless.any():
            team.warn(
                f"The loss {objective.name} is unbounded below: for some rows, such as row "
                f"{sample.index[endless.argmax()]} (counting from 0), it falls without end as the "
                f"raw score {way}. Their scores can grow with every round. Clip the prediction "
                "in the formula, or add a cost that grows faster, such as its square."
            )
            return


def check_scores(objective: Objective, sample: Targets) -> None:
    """Refuse a classifier's loss that takes its raw scores for probabilities."""
    loss = objective.loss
    if not loss.n_classes or objective.scope != "row" or loss.traits.trust_hessian:
        return
    if not loss.link.is_log_odds:  # Its author has said what the scores mean.
        return
    sample = sample[np.argsort(sample.strata, kind="stable")[:: len(sample) // PROBED_ROWS + 1]]
    right = one_hot(sample.y, loss.n_classes).reshape(len(sample), -1) * 1.0
    if right.shape[1] == loss.n_outputs and (
        sign := _sign_of_probabilities(objective, sample, right)
    ):
        function = "expit(raw)" if loss.n_outputs == 1 else "softmax(raw, axis=1)"
        raise ValueError(
            f"The loss {objective.name} seems to be written on probabilities: {sign}. A "
            "classifier gives its loss raw scores, which may be any number. Begin the formula "
            f"with p = scipy.special.{function}."
        )


def _sign_of_probabilities(objective: Objective, sample: Targets, right: np.ndarray) -> str | None:
    """What gives such a loss away, if anything does. `right` are the true probabilities."""
    toward, inside = 2 * right - 1, np.clip(right, UNSURE, 1 - UNSURE)
    within, outside = (
        objective.change(sample, inside, at) for at in (0 * right + 0.5, -2 * toward)
    )
    if np.isfinite(within).all() and not np.isfinite(outside).any():
        return "it is defined only between 0 and 1"
    if _falls_without_end(objective, sample, right, toward).any():
        return "it falls without end as the scores leave the range from 0 to 1"
    gain = -objective.change(sample, 0 * right + UNSURE, inside)
    beyond = np.array([objective.change(sample, inside, by * toward) for by in (1.5, 4)])
    if not (gain > 0).any() or (beyond < -SLIGHT * gain.max()).any():
        return None
    if right.shape[1] > 1:  # Scores for the softmax mean the same when all move together.
        moves = (
            objective.change(sample, at, at + by) for at in (inside, 1 - inside) for by in (-2, 2)
        )
        if all((np.abs(move) <= SLIGHT * gain.max()).all() for move in moves):
            return None
    return "it is least at scores of 0 and 1"
