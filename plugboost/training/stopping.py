"""When a fit has nothing left to gain."""

from collections.abc import Sequence

import numpy as np

CREEP = 4e-5  # A share of the loss, per round: at this pace a hundred rounds gain under 0.5%.


class EarlyStopping:
    """Follows a curve on which lower is better.

    Attributes:
        patience: How many values without a new best make it `is_stale`; None for no limit.
        best: The position of the best value so far.
    """

    def __init__(self, patience: int | None) -> None:
        self.patience, self.best = patience, 0
        self._count, self._lowest = 0, np.inf

    def record(self, value: float) -> None:
        if value < self._lowest:
            self.best, self._lowest = self._count, value
        self._count += 1

    @property
    def is_stale(self) -> bool:
        return self.patience is not None and self._count - 1 - self.best >= self.patience


def has_settled(losses: Sequence[float], window: int) -> bool:
    """Whether the loss only creeps, as it can for ever once harmful steps are dropped."""
    done = len(losses) - 1
    if done <= window:
        return False
    early, before, now = losses[done // 8], losses[done - window], losses[done]
    # A loss may hold any constant, so its size alone is no measure of what is left to gain.
    return before - now < CREEP * window * min(abs(now), 10 * (early - now))
