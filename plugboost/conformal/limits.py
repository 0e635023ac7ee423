"""Where a target ends: at zero, or where its values pile up, as at a cap."""

from dataclasses import dataclass

import numpy as np

from plugboost.base.privacy import CROWD
from plugboost.conformal.skew import by_prediction

PILE_SHARE = 0.02  # Fewer rows than this at the lowest value may be there by chance.
MOST_BLOCKS, BLOCK_ROWS = 16, 30


@dataclass(frozen=True, eq=False)
class Floor:
    """A value that no target is below. A ceiling is the floor of the negated targets.

    Attributes:
        centres: The mean predictions of blocks of rows, rising; empty unless rows pile up here.
        shares: The share of each block that is at the floor.
    """

    value: float
    centres: np.ndarray
    shares: np.ndarray

    @classmethod
    def find(cls, y: np.ndarray, centre: np.ndarray, takes_zero: bool) -> "Floor | None":
        """With `takes_zero`, targets that are never negative are taken to end at zero."""
        values, counts = np.unique(y, return_counts=True)
        is_pile = counts[0] >= max(CROWD, PILE_SHARE * len(y), *counts[1:2])
        if not (is_pile or (values[0] == 0 and counts[0] >= CROWD)):
            return cls(0.0, np.zeros(0), np.zeros(0)) if takes_zero and values[0] >= 0 else None
        n_blocks = int(np.clip(len(y) // BLOCK_ROWS, 1, MOST_BLOCKS))
        centres, blocks = by_prediction(centre, n_blocks)
        shares = np.array([np.mean(y[rows] == values[0]) for rows in blocks])
        return cls(float(values[0]), centres, np.maximum.accumulate(shares[::-1])[::-1].copy())

    def apply(self, bounds: np.ndarray, centre: np.ndarray, tail: float) -> np.ndarray:
        """The bounds, of which none is below the floor.

        A lower bound just above a pile would miss all of it. So it is the floor itself wherever
        more than the `tail` share of such rows are there.
        """
        raised = np.maximum(bounds, self.value)
        if not len(self.centres):  # Zero was a guess, and a row that is wholly below refutes it.
            return np.where(bounds[:, 1:] < self.value, bounds, raised)
        raised[np.interp(centre, self.centres, self.shares) > tail, 0] = self.value
        return raised
