"""The quantiles of some rows' scores, kept so that none is a single row's."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from plugboost.base.privacy import CROWD

POOLED_SHARE = 0.1  # Of the rows beyond a block: so narrow that its mean is its middle.
FEWEST_ROWS = 2 * CROWD


@dataclass(frozen=True, eq=False)
class Quantiles:
    """The means of blocks of sorted scores, and the chance that a new row's is below each.

    A new row falls below the `k`-th of `n` like it with a chance of ``k / (n + 1)``: that is all
    there is to conformal prediction (Lei and others, 2018, "Distribution-free predictive inference
    for regression").

    Attributes:
        n_rows: How many rows there were; with weights, how many equal ones they are worth.
        levels: Empty if the rows were too few to pool.
    """

    n_rows: float
    levels: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, weight: np.ndarray) -> "Quantiles":
        n_rows = effective_rows(weight)
        if n_rows < FEWEST_ROWS:
            return cls(n_rows, np.zeros(0), np.zeros(0))
        order, edges = np.argsort(scores, kind="stable"), _edges(len(scores))
        mass = np.add.reduceat(weight[order], edges[:-1]) / weight.sum()
        ranks = (np.cumsum(mass) - mass / 2) * n_rows + 0.5
        means = np.add.reduceat(scores[order], edges[:-1]) / np.diff(edges)
        return cls(n_rows, ranks / (n_rows + 1), np.maximum.accumulate(means))

    def check(self, coverage: float, tails: int) -> None:
        """Refuse a coverage that leaves less than one row's chance to each of its tails."""
        needed = max(math.ceil(round(tails / (1 - coverage), 6)) - 1, FEWEST_ROWS)
        if self.n_rows < needed:
            raise ValueError(
                f"coverage={coverage:g} needs at least {needed:,} calibration rows, but the model "
                f"has {int(self.n_rows):,} (unequal weights make rows count as fewer). Ask for "
                "less, or call calibrate(X, y) with more rows that it has not seen."
            )

    def at(self, level: float) -> float:
        """The score that a new row's is below with this chance.

        Beyond the outermost blocks it goes on as an exponential tail would.
        """
        odds, wanted, values = special.logit(self.levels), special.logit(level), self.values
        if odds[0] <= wanted <= odds[-1]:
            return float(np.interp(wanted, odds, values))
        end, inner = (0, 1) if wanted < odds[0] else (-1, -2)
        slope = (values[end] - values[inner]) / (odds[end] - odds[inner])
        return float(values[end] + slope * (wanted - odds[end]))


def effective_rows(weight: np.ndarray) -> float:
    """Kish's number of equal rows that would be as precise."""
    share = weight / weight.max(initial=0)
    return round(float(share.sum() ** 2 / np.square(share).sum()), 6) if len(share) else 0.0


def _edges(n_rows: int) -> np.ndarray:
    """Where the blocks begin and end: small ones in the tails, and none that overlap."""
    edges = [0, CROWD]
    while 2 * (edge := edges[-1] + max(CROWD, int(POOLED_SHARE * edges[-1]))) <= n_rows:
        edges.append(edge)
    upper = [n_rows - edge for edge in reversed(edges)]
    return np.array(edges + upper[upper[0] - edges[-1] < CROWD :])
