"""Whole predictions, for a cost that is lowest on whole-numbered targets and higher between them.

Counts and grades with a fee or a narrow tolerance are such a case. A sum of shrunken steps ends
between two targets, where it can cost more than a constant. So the link rounds it, and the fit is
given the cost of the rounded score.
"""

import numpy as np

from plugboost.links import Rounded
from plugboost.remedies import PROBE_ROWS, Remedy
from plugboost.toolkit import Objective, ResolvedLoss, Targets, sample_rows
from plugboost_costs.ideals import along

FINEST = 0.25  # Quarters and halves count as whole, since floats hold them exactly.
MAX_UNITS = 48  # Over a wider range, a fraction of a unit is nothing beside a residual.
POINTS = 16  # In each unit, at which the cost is tried.
N_GROUPS = 64  # Of rows with like targets, which stand for the leaves to come.
LEAST_SAVING = 0.02  # Of the cost. For less, a finer prediction is worth more.
SLIGHT = 1e-6  # Of the cost: more than rounding, even in float32.


@np.errstate(all="ignore")
def find_rounding(loss: ResolvedLoss, targets: Targets) -> Rounded | None:
    """The link that rounds to the targets' unit, if that lowers a cost that is not convex."""
    is_formula = loss.value is not None and loss.derivatives is None and loss.traits.scope == "row"
    if not (is_formula and loss.link.is_identity and loss.n_outputs == targets.y.ndim == 1):
        return None
    if not (unit := _unit(targets.y)):
        return None
    sample = targets[sample_rows(targets, "row", PROBE_ROWS)]
    y = sample.y / unit
    low, high = np.quantile(y, [0.01, 0.99], method="nearest")
    if high - low > MAX_UNITS:
        return None
    points = np.arange((low - 1) * POINTS, (high + 1) * POINTS + 1) / POINTS
    regrets = _regrets(Objective(loss), sample, points * unit)
    if regrets is None or not (np.diff(regrets, 2, axis=0) < -SLIGHT * regrets.max()).any():
        return None
    profiles = regrets @ _groups(y, sample.weight)
    whole = profiles[::POINTS].min(axis=0).mean()
    # An unrounded score hits the lowest point at best, and at worst scatters over a unit.
    windows = np.lib.stride_tricks.sliding_window_view(profiles, POINTS, axis=0)
    between = (profiles.min(axis=0) + windows.mean(axis=-1).min(axis=0)).mean() / 2
    return Rounded(unit) if whole < (1 - LEAST_SAVING) * between else None


class Rounding(Remedy):
    """Gives whole predictions, where they cost less."""

    link = staticmethod(find_rounding)


def _unit(y: np.ndarray) -> float:
    """The largest number that all targets are multiples of, or 0 if they are not whole or alike."""
    parts = y / FINEST
    if not (parts == np.round(parts)).all() or np.abs(parts).max() > 2**53 or not np.ptp(parts):
        return 0.0
    return float(np.gcd.reduce(parts.astype(np.int64)) * FINEST)


def _regrets(objective: Objective, sample: Targets, points: np.ndarray) -> np.ndarray | None:
    """By point and row, the cost above that at the target. None unless each row is best there."""
    exact = sample.y[:, None]
    try:
        alone = objective.values(sample, exact)
        grid = np.vstack([np.repeat(points[:, None], len(sample), axis=1), sample.y])
        costs = along(objective, sample, exact, 0, grid)
    except (ValueError, LookupError):  # It needs all training rows, or the fit will refuse it.
        return None
    regrets = costs[:-1] - alone
    if not np.isfinite(alone).all() or not np.allclose(costs[-1], alone):
        return None
    regrets = np.fmin(regrets, regrets[np.isfinite(regrets)].max(initial=0))  # Beyond its domain.
    is_best = regrets.min(axis=0) >= -SLIGHT * np.abs(alone)
    return regrets if is_best.mean() > 0.9 else None


def _groups(y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """By row and group, the row's share. A group spans half the targets' deviation, as a leaf's."""
    levels = (np.arange(N_GROUPS) + 0.5) / N_GROUPS
    within_unit = (np.arange(N_GROUPS) % POINTS + 0.5) / POINTS - 0.5
    centres = np.quantile(y, levels, method="nearest") + within_unit
    deviation = max(np.ptp(np.quantile(y, [0.16, 0.84])) / 4, 0.4)
    shares = np.exp(-0.5 * ((y[:, None] - centres) / deviation) ** 2)
    shares = shares if weight is None else shares * weight[:, None]
    return shares / shares.sum(axis=0)
