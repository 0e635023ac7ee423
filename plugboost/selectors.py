"""Selection rules: which learner of a mix gets the next round."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plugboost.base.component import Component

CHALLENGE_EVERY = 5  # Rounds. Challengers then add at most a fifth to the steps fitted.
LONGEST_WAIT = 32  # Rounds. A learner that lost early may be the best on later residuals.
PROMISE_MEMORY = 0.6  # Short, so that a leader that has run dry is replaced within a few rounds.
CREDIT_MEMORY = 0.9  # About ten steps: enough to tell one noisy step from overfitting.
CARRYING_SHARE = 2 / 3  # Of all credit. Above a half, so that at most one learner carries the mix.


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
    """The learner with the best recent held-out gain, and now and then a challenger beside it.

    A challenger never costs the leader a round, and waits twice as long each time that it loses.
    A step that does not gain is dropped, with one exception. A step's gain is noisy, and a learner
    without randomness would offer the same step for ever; so while one learner carries the mix,
    it may give back some of what it has lately gained.

    Attributes:
        promise: Each learner's running mean gain. Harm is dropped, so it counts as no gain: else a
            learner whose steps do nothing would lead.
        credit: What each learner's kept steps gained, fading with every step kept since.
        resting: Who has been tried in vain at the current scores.
    """

    judge = "held_out"

    def start(self, n_learners: int, seed: int) -> None:
        super().start(n_learners, seed)
        self.promise, self.credit, self.due = np.zeros((3, n_learners))
        self.wait = np.full(n_learners, n_learners)
        self.resting = np.zeros(n_learners, dtype=bool)
        self.n_rounds = 0

    def choose(self, round: int) -> Sequence[int]:
        if not self.n_rounds:
            return range(self.n_learners)
        leader = int(np.where(self.resting, -np.inf, self.promise).argmax())
        overdue = self.n_rounds - self.due
        overdue[leader] = -1
        if self.n_rounds % CHALLENGE_EVERY == 0 and overdue.max() >= 0:
            return [leader, int(overdue.argmax())]
        return [leader]

    def keep(self, gains: dict[int, float]) -> int | None:
        credit = np.maximum(self.credit, 0)
        allowance = np.where(credit > CARRYING_SHARE * credit.sum(), credit, 0)
        worth = {i: gain + allowance[i] * (gain < 0) for i, gain in gains.items()}
        chosen = max((i for i in worth if worth[i] > 0), key=worth.__getitem__, default=None)
        memory = PROMISE_MEMORY if self.n_rounds else 0
        for i, gain in gains.items():
            self.promise[i] = memory * self.promise[i] + (1 - memory) * max(gain, 0)
            self.wait[i] = self.n_learners if i == chosen else min(2 * self.wait[i], LONGEST_WAIT)
            self.due[i] = self.n_rounds + self.wait[i]
            self.resting[i] = True
        if chosen is not None:
            self.credit *= CREDIT_MEMORY
            self.credit[chosen] += gains[chosen]
        if chosen is not None or self.resting.all():
            self.resting[:] = False
        self.n_rounds += 1
        return chosen


@dataclass(eq=False, repr=False)
class Replay(Selector):
    """The choices of an earlier run, by round; None where its step was dropped."""

    choices: dict[int, int | None]

    def choose(self, round: int) -> Sequence[int]:
        learner = self.choices[round]
        return [] if learner is None else [learner]
