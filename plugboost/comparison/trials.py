"""A rival's choices, all made on a fold's training rows."""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from plugboost.comparison.folds import OuterFold

if TYPE_CHECKING:
    from plugboost.comparison.contenders import Contender

MAX_STEPS = 16  # In doublings, that mends a learning rate which is 65,000 times too small.


class Trials:
    """Tries contenders on hold-outs from one fold's training rows.

    Attributes:
        rounds: The mean number of rounds that each contender so tried has kept.
    """

    def __init__(self, fold: OuterFold) -> None:
        self.fold = fold
        self._losses: dict[Contender, float] = {}
        self.rounds: dict[Contender, float] = {}

    @cached_property
    def _folds(self) -> list[OuterFold]:
        try:
            return self.fold.inner()
        except ValueError:  # Too few rows or groups to hold any out.
            return []

    def loss(self, contender: "Contender", deadline: float = np.inf) -> float:
        """The mean held-out loss: infinite if it fails, or is cut short by the deadline."""
        if contender not in self._losses:
            self._losses[contender] = self._try(contender, deadline)
        return self._losses[contender]

    def _try(self, contender: "Contender", deadline: float) -> float:
        found = []
        for fold in self._folds:
            try:
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    found.append(contender.trial(fold, deadline))
            except Exception:  # Whatever fails for a real reason fails again in the final fit.
                return np.inf
            if time.perf_counter() > deadline:
                return np.inf
        if not found:
            return np.inf
        loss, self.rounds[contender] = np.mean(found, axis=0)
        return float(loss) if np.isfinite(loss) else np.inf

    def best(self, contenders: Sequence["Contender"]) -> "Contender":
        """The one with the lowest loss. A lone one is not tried."""
        return contenders[0] if len(contenders) == 1 else min(contenders, key=self.loss)

    def climb(self, start: "Contender", moved: Callable[[int], "Contender"]) -> "Contender":
        """The best of `start` and ``moved(steps)``, going up or else down while the loss falls."""
        best = start
        for direction in 1, -1:
            for steps in range(1, MAX_STEPS + 1):
                other = moved(direction * steps)
                # Where the start fails, as with steps that diverge, a lower setting may not.
                is_failing = direction < 0 and self.loss(best) == np.inf
                if not (self.loss(other) < self.loss(best) or is_failing):
                    break
                best = other
            if best is not start:
                break
        return best if self.loss(best) < np.inf else start
