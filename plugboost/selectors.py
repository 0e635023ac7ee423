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


OPT = dict(memory=0.5, trust=0.7, every=4, idle=0.02)


class HeldOut(Selector):
    """The learner with the best recent held-out gain, and now and then a challenger beside it.

    A challenger never costs the leader a round, and waits twice as long each time that it loses.
    One step's gain is noisy, so a step is dropped when its learner has lately done no good, not
    whenever it fails to gain itself.
    """

    judge = "held_out"

    def start(self, n_learners: int, seed: int) -> None:
        super().start(n_learners, seed)
        self.recent = np.full(n_learners, np.nan)
        self.credit = np.zeros(n_learners)
        self.wait = np.full(n_learners, float(n_learners))
        self.due = np.zeros(n_learners)
        self.resting = np.zeros(n_learners, dtype=bool)
        self.usual = 0.0

    def choose(self, round: int) -> Sequence[int]:
        self.round = round
        if np.isnan(self.recent).all():
            return range(self.n_learners)
        if self.resting.all():
            self.resting[:] = False
            self.resting[self.due > self.due.min()] = True
        leader = int(np.where(self.resting, -np.inf, self.recent).argmax())
        overdue = np.where(np.arange(self.n_learners) == leader, -np.inf, round - self.due)
        if round % OPT["every"] == 0 and overdue.max() >= 0:
            return [leader, int(overdue.argmax())]
        return [leader]

    def keep(self, gains: dict[int, float]) -> int | None:
        helpful = []
        for learner, gain in gains.items():
            gain = max(gain, -1e300)
            before = self.recent[learner]
            m = OPT["memory"]
            self.recent[learner] = gain if np.isnan(before) else m * before + (1 - m) * gain
            self.credit[learner] = OPT["trust"] * max(self.credit[learner], 0) + gain
            if self.credit[learner] > 0 and abs(gain) > OPT["idle"] * self.usual:
                helpful.append(learner)
            else:
                self.resting[learner] = True
        chosen = max(helpful, key=gains.__getitem__, default=None)
        for learner in gains:
            self.wait[learner] = self.n_learners if learner == chosen else 2 * self.wait[learner]
            self.wait[learner] = min(self.wait[learner], 32)
            self.due[learner] = self.round + self.wait[learner]
        if chosen is not None:
            self.resting[:] = False
            self.usual = 0.7 * self.usual + 0.3 * abs(gains[chosen])
        else:
            self.usual *= 0.7
        return chosen


@dataclass(eq=False, repr=False)
class Replay(Selector):
    """The choices of an earlier run, by round; None where its step was dropped."""

    choices: dict[int, int | None]

    def choose(self, round: int) -> Sequence[int]:
        learner = self.choices[round]
        return [] if learner is None else [learner]
