"""Selection rules: which learner of a mix gets the next round."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plugboost.component import Component


class Selector(Component):
    """Names the learners to try each round, and keeps at most one of their steps.

    Attributes:
        judge: Where a step's gain is measured: ``"train"``, ``"held_out"``, or None for nowhere.
    """

    judge: str | None = None

    def start(self, n_learners: int, seed: int) -> None:
        """Called before the first round of each fit."""
        self.n_learners, self.seed = n_learners, seed

    def choose(self, round: int) -> Sequence[int]:
        """The positions in the mix of the learners to try; none skips the round."""
        raise NotImplementedError(f"{type(self).__name__} must define choose(round).")

    def keep(self, gains: dict[int, float]) -> int | None:
        """Told each tried learner's fall in loss, say whose step to keep, or None to drop all."""
        return max(gains, key=gains.__getitem__, default=None)


class Cycle(Selector):
    """Each learner in turn."""

    def choose(self, round: int) -> Sequence[int]:
        return [round % self.n_learners]


class Random(Selector):
    """A learner drawn at random."""

    def choose(self, round: int) -> Sequence[int]:
        return [int(np.random.default_rng([self.seed, round]).integers(self.n_learners))]


class Train(Selector):
    """Every learner is fitted, and the step with the lowest training loss is kept."""

    judge = "train"

    def choose(self, round: int) -> Sequence[int]:
        return range(self.n_learners)


class HeldOut(Selector):
    """One learner a round: the best by recent held-out gain, and now and then a neglected one."""

    judge = "held_out"

    def start(self, n_learners: int, seed: int) -> None:
        super().start(n_learners, seed)
        self.recent = np.full(n_learners, np.inf)
        self.last_tried = np.full(n_learners, -1)

    def choose(self, round: int) -> Sequence[int]:
        explore = round % 4 == 3 or self.recent.max() <= 0
        learner = int(self.last_tried.argmin() if explore else self.recent.argmax())
        self.last_tried[learner] = round
        return [learner]

    def keep(self, gains: dict[int, float]) -> int | None:
        ((learner, gain),) = gains.items()
        before = self.recent[learner]
        self.recent[learner] = gain if np.isinf(before) else (before + gain) / 2
        return learner if gain > 0 else None


@dataclass(eq=False, repr=False)
class Replay(Selector):
    """The choices of an earlier run, by round; None where its step was dropped."""

    choices: dict[int, int | None]

    def choose(self, round: int) -> Sequence[int]:
        learner = self.choices[round]
        return [] if learner is None else [learner]
