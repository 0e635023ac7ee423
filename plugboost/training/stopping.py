"""When a fit has nothing left to gain."""

from collections.abc import Sequence

import numpy as np

CREEP = 4e-5  # A share of the loss, per round: at this pace a hundred rounds gain under 0.5%.


class EarlyStopping:
    """Follows a metric on which lower is better.

    A metric of labels, such as F1, can stay flat for many rounds before the first row crosses a
    threshold. So until the metric has beaten its first value, a new best loss resets the wait, and
    decides between rounds that tie.

    Attributes:
        patience: How many values without a new best make it `is_stale`; None for no limit.
        best: The position of the best value so far.
    """

    def __init__(self, patience: int | None) -> None:
        self.patience, self.best = patience, 0
        self._count = self._waited = 0
        self._lowest = self._lowest_loss = np.inf
        self._is_flat = True

    def record(self, value: float, loss: float = np.inf) -> None:
        progress = self._is_flat and loss < self._lowest_loss
        self._lowest_loss = min(self._lowest_loss, loss)
        if value < self._lowest:
            self._is_flat, progress = not self._count, True
        if progress and value <= self._lowest:
            self.best, self._lowest = self._count, value
        self._waited = 0 if progress or not self._count else self._waited + 1
        self._count += 1

    @property
    def is_stale(self) -> bool:
        return self.patience is not None and self._waited >= self.patience

    def expected_rounds(self, losses: Sequence[float]) -> float:
        """How many more rounds a run will take, if its gains go on fading as they lately have."""
        if self.patience is None:
            return np.inf
        done, waiting = len(losses) - 1, self.patience - self._waited
        early, middle, now = losses[done // 4], losses[done // 2], losses[done]
        if not early > middle > now:
            return waiting
        # Gains a round fall about as a power of the round's number. The run ends as they creep.
        pace, slowest = (middle - now) / (done - done // 2), CREEP * abs(now) + 1e-300
        power = max(np.log2(2 * (early - middle) / (middle - now)), 1.5)
        end = 0.7 * done * (pace / slowest) ** (1 / power)
        return float(np.clip(end - done, 0, 10 * done)) + waiting


def has_settled(losses: Sequence[float], window: int) -> bool:
    """Whether the loss only creeps, as it can for ever once harmful steps are dropped."""
    done = len(losses) - 1
    if done <= window:
        return False
    early, before, now = losses[done // 8], losses[done - window], losses[done]
    # A loss may hold any constant, so its size alone is no measure of what is left to gain.
    return before - now < CREEP * window * min(abs(now), 10 * (early - now))
