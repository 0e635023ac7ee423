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
        failure: The latest error of a trial, if there was any.
    """

    def __init__(self, fold: OuterFold) -> None:
        self.fold = fold
        self._losses: dict[Contender, float] = {}
        self.rounds: dict[Contender, float] = {}
        self.failure: str | None = None

    @cached_property
    def _folds(self) -> list[OuterFold]:
        try:
            return list(self.fold.inner())
        except ValueError:
            self.failure = "the training rows, or their groups, are too few to hold any out."
            return []

    def loss(self, contender: "Contender", deadline: float = np.inf) -> float:
        """The mean held-out loss: infinite if it fails, or misses a hold-out for lack of time.

        A contender that can be stopped shares the time between the hold-outs, and is judged by
        the rounds that it reaches.
        """
        if contender not in self._losses:
            self._losses[contender] = self._try(contender, deadline)
        return self._losses[contender]

    def _try(self, contender: "Contender", deadline: float) -> float:
        found = []
        for number, fold in enumerate(self._folds):
            if (now := time.perf_counter()) > deadline:
                return np.inf
            own_deadline = now + (deadline - now) / (len(self._folds) - number)
            try:
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    found.append(contender.trial(fold, own_deadline))
            except Exception as error:  # A real fault fails again in the final fit.
                self.failure = str(error)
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
