"""What the first gradient says about a column, before any step is fitted."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

import plugboost as pb
from plugboost_smooth.basis import dense
from plugboost_smooth.rows import FoldRows

MIN_LEVEL_ROWS = 3
# Rarer levels may be ids. A model names them only if together they differ by more than chance,
# by this many standard deviations.
COMMON_LEVEL_ROWS = 10
SIGNIFICANT = 4
FEW_LEVELS = 20  # So few rare levels are no ids, and too few to judge together.
N_SLIPS = 4  # How many mistyped targets on either side make no difference.


@dataclass(frozen=True)
class Contrast:
    """How far the gradient differs between groups of rows.

    Attributes:
        share: About the largest share of its variance that the groups may hold.
        score: By how many standard deviations they differ more than chance would have it.
    """

    share: np.ndarray
    score: np.ndarray


class Evidence:
    """A one-way analysis of variance of the first gradient.

    Attributes:
        weight: The rows' `FoldRows.capped` weights.
        gradient: Without the weights; outliers are drawn in, and each output is standardised.
    """

    def __init__(self, rows: FoldRows) -> None:
        self.data, self.weight, team = rows.data, rows.capped, rows.data.team
        gradient = _winsorise(self.data.gradient / np.maximum(rows.weight, 1e-300)[:, None], team)
        gradient /= team.max(np.abs(gradient).max(axis=0, initial=1e-300))
        weight = self.weight[:, None]
        gradient -= team.sum((weight * gradient).sum(axis=0)) / rows.count
        variance = team.sum(((weight * gradient) ** 2).sum(axis=0)) / team.sum((weight**2).sum())
        self.gradient = gradient / np.sqrt(variance + 1e-300)
        self._parts = [None, self.weight, self.weight**2, *(self.weight * self.gradient.T)]

    def between(self, groupings: Iterable[np.ndarray], n_groups: int) -> np.ndarray:
        """`Contrast.share` for each way to put the rows in groups."""
        totals = np.array([self._totals(groups, n_groups) for groups in groupings])
        return _contrast(totals.swapaxes(0, 1)).share

    def levels(self, column: int) -> tuple[np.ndarray, np.ndarray, float]:
        """The levels that are worth a value of their own, their counts, and the column's share."""
        n_levels = self.data.levels[column]
        codes = np.nan_to_num(dense(self.data.X[:, [column]])[:, 0], nan=n_levels).astype(np.intp)
        totals = self._totals(codes, n_levels + 1)
        counts = totals[0, :-1]
        is_rare = counts < COMMON_LEVEL_ROWS
        rare_differ = _contrast(totals[:, :-1][:, is_rare]).score > SIGNIFICANT
        least = MIN_LEVEL_ROWS if rare_differ or is_rare.sum() <= FEW_LEVELS else COMMON_LEVEL_ROWS
        kept = np.flatnonzero(counts >= least)
        return kept, counts[kept], float(_contrast(totals).share)

    def _totals(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Each group's rows, weight and squared weight, then its sum of each output's gradient."""
        totals = np.array([np.bincount(groups, part, n_groups) for part in self._parts], np.float64)
        return self.data.team.sum(totals)


def _contrast(totals: np.ndarray) -> Contrast:
    """By chance alone, a group's squared sum is its squared weight on average.

    The groups are the last axis.
    """
    _, mass, squared, *sums = totals
    freedom = np.maximum(np.count_nonzero(squared, axis=-1) - 1, 1)
    squared = np.where(squared > 0, squared, np.inf)
    excess = (np.square(sums) / squared).sum(axis=(0, -1)) / len(sums) - freedom
    chance, effective_rows = np.sqrt(2 * freedom), np.maximum((mass**2 / squared).sum(axis=-1), 1)
    return Contrast((np.maximum(excess, 0) + chance) / effective_rows, excess / chance)


@np.errstate(over="ignore")  # A bound that overflows is no bound.
def _winsorise(values: np.ndarray, team: pb.Team) -> np.ndarray:
    """Each column, held to within one range of its values but for the most extreme few."""
    n = N_SLIPS + 1
    ends = values
    if len(values) > 2 * n:
        parted = np.partition(values, [n - 1, -n], axis=0)
        ends = np.concatenate([parted[:n], parted[-n:]])
    ends = np.sort(np.concatenate(team.gather(ends)), axis=0)
    if len(ends) < 2 * n:
        return values
    low, high = ends[n - 1], ends[-n]
    margin = np.where(high > low, high - low, np.inf)
    return np.clip(values, low - margin, high + margin)


def shrink_levels(share: float) -> float:
    """The penalty on a level's value, in rows.

    A random effect's would be noise over signal. Boosting fits the same levels again and again,
    which wears shrinkage away, so each step gets several times that.
    """
    return 4 / share
