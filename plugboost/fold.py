"""A fold: training rows with their scores, and the learners prepared on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from plugboost import registry
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble, Term
from plugboost.learners.contract import Proposal, Sample
from plugboost.line_searchers.contract import LineSearcher, automatic
from plugboost.line_searchers.line import Line
from plugboost.objective.calibration import calibrate
from plugboost.objective.objective import Objective
from plugboost.table.rows import Rows
from plugboost.table.targets import Targets
from plugboost.training.initial import first_guess
from plugboost.training.plan import Plan, view_for


@dataclass(frozen=True, eq=False)
class Scores:
    """Some rows' raw scores, and their mean loss."""

    objective: Objective
    targets: Targets
    team: Team
    raw: np.ndarray
    loss: float

    @classmethod
    def at(cls, objective: Objective, targets: Targets, team: Team, raw: np.ndarray) -> "Scores":
        return cls(objective, targets, team, raw, objective.mean(targets, raw, team))

    def moved_to(self, raw: np.ndarray) -> "Scores":
        loss = self.objective.mean_after(self.targets, self.raw, self.loss, raw, self.team)
        return Scores(self.objective, self.targets, self.team, raw, loss)


@dataclass(frozen=True, eq=False)
class Trial:
    """A finished step that may yet be dropped, with the held-out scores that it would give."""

    fold: "Fold"
    round: int
    learner: int
    proposal: Proposal
    term: Term
    gain: float
    held: Scores | None


class Fold:
    """Owns its rows and their scores. Only `accept` changes the scores.

    Args:
        plan: What to fit.
        rows: The training rows.
        held: The held-out rows, if any.
        team: Threads and sums.
        model: The model to continue from, if any.
    """

    def __init__(
        self, plan: Plan, rows: Rows, held: Rows | None, team: Team, model: Ensemble | None = None
    ) -> None:
        self.plan, self.targets, self.team = plan, rows.targets, team
        self.objective = calibrate(plan.loss, rows.targets, team, plan.rows_change)
        start = self.objective.calibration.start
        estimator = plan.init_estimator
        if model is None and estimator is not None:
            model = first_guess(estimator, plan, self.objective, start, rows, team)
        model = model or Ensemble(start)
        # Learners shape themselves to the first round, so a resumed fit prepares them there too.
        self.model = replace(model, rounds=())
        self.raw = self.predict(rows)
        self.gradient, self._hessian = np.empty_like(self.raw), np.empty_like(self.raw)
        self._differentiate(0)
        self._searchers: dict[int, LineSearcher] = {}
        self.views, self.proposers = [], []
        for position, member in enumerate(plan.members):
            own = replace(plan, seed=(plan.seed + position) % 2**31)
            view, data = view_for(
                member,
                own,
                rows,
                self.objective.calibration.unit,
                (self.gradient, self.hessian),
                team,
            )
            self.views.append(view)
            self.proposers.append(member.learner.prepare(data))
        if model.rounds:
            self.model = model
            self.raw = self.predict(rows)
            self._differentiate(0)
        self.held = None
        if held is not None:
            self.held = Scores.at(self.objective, held.targets, team, self.predict(held))
            self._on_held = self.watch(held.X)

    def predict(self, rows: Rows) -> np.ndarray:
        """The raw scores of the model that this fold started from."""
        raw = self.model.predict(rows.X, self.team.n_threads)
        return self.objective.link.add_offset(raw, rows.targets.offset)

    def watch(self, X: Any) -> Callable[[int, Term], np.ndarray]:
        """A function from a learner's position and its term to the term's output on `X`."""
        output = cache(lambda learner: self.proposers[learner].watch(self.views[learner](X)))
        shape = (X.shape[0], self.raw.shape[1])
        return lambda learner, term: output(learner)(term.step).reshape(shape) * term.scale

    def _differentiate(self, round: int, step: Proposal | None = None) -> None:
        """Take a `step`, and find the derivatives for `round` while the scores are in the cache."""
        when = f"in round {round + 1}"

        def fill(rows: slice) -> tuple[slice, np.ndarray | None]:
            if step is not None:
                step.add_to(self.raw, rows)
            gradient, hessian = self.objective.derivatives(self.targets[rows], self.raw[rows], when)
            self.gradient[rows] = gradient
            if hessian.ndim == 1:
                return rows, hessian
            self._hessian[rows] = hessian
            return rows, None

        parts = self.objective.over(fill, len(self.raw), self.team, self.targets.group)
        # Learners treat a constant hessian apart, so all processes must agree that it is one.
        first, *others = (found for own in self.team.gather(parts) for _, found in own)
        if first is not None and all(np.array_equal(first, other) for other in others):
            self.hessian = np.broadcast_to(first, self.raw.shape)
        else:
            self.hessian = self._hessian
            for rows, constant in parts:
                if constant is not None:
                    self.hessian[rows] = constant

    def sample(self, learner: int, round: int) -> Sample:
        """This round's rows and columns. They follow from the seed and the round alone."""
        plan, rows, columns = self.plan, None, None
        seed = (plan.seed + 1_000_003 * (round + 1)) % 2**31
        if plan.row_sampling < 1:
            bits = np.random.PCG64([seed, self.team.rank + 1]).random_raw(len(self.raw) // 4 + 1)
            draws = bits.view(np.uint16)[: len(self.raw)]
            rows = np.flatnonzero(
                draws <= max(int(plan.row_sampling * 2**16), draws.min(initial=2**16 - 1))
            )
        if plan.col_sampling < 1:
            width = len(self.views[learner].source)
            order = np.random.default_rng(seed).permutation(width)
            columns = np.sort(order[: max(int(plan.col_sampling * width + 0.5), 1)])
        return Sample(rows, columns, seed, round)

    def line_search(self, learner: int, proposal: Proposal, sample: Sample) -> Any:
        """The line searcher's values for a proposal."""
        line = Line(
            self.objective, self.targets, self.raw, self.gradient, self.hessian,
            proposal, sample, self.plan.learning_rate, self.team,
        )  # fmt: skip
        if learner not in self._searchers:
            self._check_shape(learner, proposal)
            spec = self.plan.line_searcher or automatic(line)
            self._searchers[learner] = registry.build("line searcher", spec, LineSearcher)
        values = self._searchers[learner].search(line)
        if not (np.isfinite(values).all() and proposal.is_finite()):
            raise ValueError(
                f"The step of the learner {self.plan.members[learner].name}, searched by "
                f"{self._searchers[learner]!r}, is NaN or infinite in round {sample.round + 1}."
            )
        # A negative length would turn a monotone step around.
        return np.maximum(values, 0) if np.ndim(values) < 2 and self.plan.is_monotone else values

    def _check_shape(self, learner: int, proposal: Proposal) -> None:
        if proposal.shape != self.raw.shape:
            raise ValueError(
                f"The learner {self.plan.members[learner].name} must propose a step of shape "
                f"{self.raw.shape}, (rows, outputs), not {proposal.shape}."
            )

    def trial(self, round: int, learner: int, proposal: Proposal, judge: str | None) -> Trial:
        """Measure a finished step's gain where the selector wants it measured."""
        term = Term(self.views[learner], proposal.step, proposal.scale)
        gain, held = 0.0, None
        if self.held is not None:
            held = self.held.moved_to(self.held.raw + self._on_held(learner, term))
            gain = self.held.loss - held.loss
        if judge == "train":  # Steps are compared with each other, so any common base will do.
            moved = self.raw + proposal.direction()
            gain = -self.objective.mean_after(self.targets, self.raw, 0.0, moved, self.team)
            gain += self.objective.mean_after(self.targets, self.raw, 0.0, self.raw, self.team)
        return Trial(
            self, round, learner, proposal, term, -np.inf if np.isnan(gain) else gain, held
        )

    def accept(self, trial: Trial) -> None:
        """Add a round's step to the scores, and bring the gradient and hessian up to date."""
        self._differentiate(trial.round + 1, trial.proposal)
        self.held = trial.held
