"""The state of a round: one fold's rows, their scores and derivatives, and its learners."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from plugboost import boundary
from plugboost.base.arrays import Matrix, read_only
from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team, chunks
from plugboost.ensemble import Ensemble, Term
from plugboost.learners.contract import Proposal, Sample
from plugboost.line_searchers.line import Line
from plugboost.objective.derivatives import Derivatives
from plugboost.objective.objective import Objective
from plugboost.objective.scores import Scores, rise
from plugboost.prepared import PreparedLearner
from plugboost.samplers import Sampler, Uniform
from plugboost.table.rows import Rows


@dataclass(frozen=True, eq=False)
class Trial:
    """A finished step that may yet be dropped, with the held-out scores that it would give."""

    learner: int
    proposal: Proposal
    term: Term
    gain: float
    held: Scores | None


class Follower:
    """Follows each step with a move of the outputs that are one number for all rows."""

    def shift(
        self, raw: np.ndarray, proposal: Proposal, learner: int, round: int, learning_rate: float
    ) -> np.ndarray:
        """What to add to each output, after a learner's step from these training scores."""
        raise NotImplementedError(f"{type(self).__name__} must define shift().")

    def accepted(self, learner: int, shift: np.ndarray) -> None:
        """Told that this learner's step was kept."""


class Fold:
    """Owns its rows' scores. Only `accept` changes them.

    Args:
        objective: The calibrated loss.
        rows: The training rows.
        model: The model to go on from.
        team: Threads and sums.
        held: The held-out rows, if any.
        sampler: Draws each round's rows: about this `share` of them, given this `seed`.

    Attributes:
        raw: The training rows' scores, read-only.
        surrogate: What the derivatives come from, if not the loss.
        learners: Empty at first, since learners are prepared on the first derivatives.
        shared: Learns the outputs that are one number for all rows, if there are any.
    """

    def __init__(
        self,
        objective: Objective,
        rows: Rows,
        model: Ensemble,
        team: Team,
        held: Rows | None = None,
        sampler: Sampler | None = None,
        share: float = 1.0,
        seed: int = 0,
    ) -> None:
        self.objective, self.targets, self.model, self.team = objective, rows.targets, model, team
        self.sampler, self._share, self._seed = sampler or Uniform(), share, seed
        self.learners: list[PreparedLearner] = []
        self.shared: Follower | None = None
        self._raw = self.predict(rows)
        self.raw = read_only(self._raw)
        self.surrogate = objective.surrogate(rows.targets, team)
        self._derivatives = Derivatives(objective, rows.targets, team)
        self._current: tuple[np.ndarray, np.ndarray] | None = None
        self.held = None
        if held is not None:
            self.held = Scores.at(objective, held.targets, team, self.predict(held), rows.targets)
            self._on_held = self.watch(held.X)

    def predict(self, rows: Rows) -> np.ndarray:
        """The raw scores of the model that this fold started from."""
        return self.model.scores(rows, self.objective.link, self.team.n_threads)

    def amend(self, change: np.ndarray) -> None:
        """Before the first round: correct the scores of the model that this fold started from."""
        self._raw += change

    def watch(self, X: Matrix) -> Callable[[int, Term], np.ndarray]:
        """A function from a learner's position and its term to the term's output on `X`."""
        learners = self.learners  # Not self: with no cycle, a fold is freed when it is dropped.
        output = cache(lambda learner: learners[learner].watch(X))
        return lambda learner, term: output(learner)(term)

    def derivatives(self, round: int, learning_rate: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and hessian at the current scores, read-only."""
        when = f"in round {round + 1}"
        if self.surrogate is not None:  # It changes from round to round, even if the scores do not.
            return self.surrogate.derivatives(self.raw, round * learning_rate, when)
        if self._current is None:
            self._current = self._derivatives.at(self.raw, when)
        return self._current

    def sample_rows(self, gradient: np.ndarray, hessian: np.ndarray, round: int) -> Sample:
        """The rows that this round learns from, and their weights."""
        seed = spawn_seed(self._seed, "round", round)
        with boundary.Blame("sampler", self.sampler, round):
            own_seed = self.team.own_seed(seed)
            answer = self.sampler.sample(gradient, hessian, self._share, round, own_seed)
            rows, weight = boundary.check_rows(answer, len(gradient))
        return Sample(rows, None, seed, round, weight)

    def line(
        self,
        proposal: Proposal,
        gradient: np.ndarray,
        hessian: np.ndarray,
        sample: Sample,
        learning_rate: float,
    ) -> Line:
        """The loss along a proposal, which was fitted to these derivatives of this `sample`."""
        here = self.objective, self.targets, self.raw, gradient, hessian
        return Line(*here, proposal, sample, learning_rate, self.team, self.surrogate)

    @property
    def gain_objective(self) -> Objective | None:
        """What steps are judged by this round, if the loss's own value would hide their gain."""
        return None if self.surrogate is None else self.surrogate.judge

    def trial(
        self, learner: int, proposal: Proposal, judge: str | None, round: int, learning_rate: float
    ) -> Trial:
        """Measure a finished step's gain where the selector wants it measured."""
        shift = None
        if self.shared is not None:
            shift = self.shared.shift(self.raw, proposal, learner, round, learning_rate)
        term = Term(self.learners[learner].view, proposal.step, proposal.scale, shift)
        gain, held = 0.0, None
        if self.held is not None:
            moved = self.held.raw + self._on_held(learner, term)
            held = self.held.moved_to(moved, self.gain_objective)
            gain = self.held.progress - held.progress
        if judge == "train":
            gain = self._training_gain(term.shifted(self.raw + proposal.direction()))
        return Trial(learner, proposal, term, -np.inf if math.isnan(gain) else gain, held)

    def _training_gain(self, moved: np.ndarray) -> float:
        """How much the training loss would fall, if the scores were these."""
        if (objective := self.gain_objective) is not None:
            return -rise(objective, self.targets, self.raw, moved, self.team)
        # Steps are compared with each other, so any common base will do.
        mean = partial(self.objective.mean_after, self.targets, self.raw, 0.0, team=self.team)
        return mean(self.raw) - mean(moved)

    def accept(self, trial: Trial) -> None:
        """Add a round's step to the scores, and tell its learner."""
        raw = self._raw
        self.team.map(lambda rows: trial.proposal.add_to(raw, rows), chunks(*raw.shape))
        if trial.term.shift is not None:
            raw += trial.term.shift
            if self.shared is not None:
                self.shared.accepted(trial.learner, trial.term.shift)
        self.held, self._current = trial.held, None
        self.learners[trial.learner].accepted(trial.proposal)
