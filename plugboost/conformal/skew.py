"""How each tail of the errors changes with the prediction: near a bound, one is short."""

from dataclasses import dataclass

import numpy as np

BLOCK_ROWS, MOST_BLOCKS = 300, 8  # Each block's tail then has some twenty rows to go by.
TAIL = 0.025, 0.1  # Shares of the rows. The few furthest out would bring only noise.
LARGEST_FACTOR = 4.0


@dataclass(frozen=True, eq=False)
class Skew:
    """What the spreads below and above are multiplied by.

    Attributes:
        centres: The mean predictions of blocks of rows, rising.
        factors: Of shape ``(2, blocks)``.
    """

    centres: np.ndarray
    factors: np.ndarray

    @classmethod
    def fit(cls, centre: np.ndarray, errors: np.ndarray) -> "Skew | None":
        if (n_blocks := min(len(centre) // BLOCK_ROWS, MOST_BLOCKS)) < 2:
            return None
        centres, blocks = by_prediction(centre, n_blocks)
        tails = np.column_stack([_tails(errors[rows]) for rows in blocks])
        if (tails <= 0).any():  # A block's errors have one sign, so it has no two tails.
            return None
        factors = tails / tails.mean(axis=1, keepdims=True)
        return cls(centres, factors.clip(1 / LARGEST_FACTOR, LARGEST_FACTOR))

    def __call__(self, centre: np.ndarray) -> np.ndarray:
        return np.array([np.interp(centre, self.centres, side) for side in self.factors])


def by_prediction(centre: np.ndarray, n_blocks: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Equal blocks of rows by rising prediction: the mean prediction of each, and its rows.

    Rows that tie are shuffled, since a table may be sorted by its target.
    """
    shuffled = np.random.default_rng(0).permutation(len(centre))
    blocks = np.array_split(shuffled[np.argsort(centre[shuffled], kind="stable")], n_blocks)
    return np.maximum.accumulate([centre[rows].mean() for rows in blocks]), blocks


def _tails(errors: np.ndarray) -> np.ndarray:
    """How far the errors reach below zero, and above."""
    errors, band = np.sort(errors), slice(*(int(share * len(errors)) for share in TAIL))
    return np.array([-errors[band].mean(), errors[::-1][band].mean()])
