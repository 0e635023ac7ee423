"""Honest scores for the shared outputs, from models that have not seen the rows they score.

Trees fit their training rows ever more closely. A dispersion learned on those scores would shrink
towards zero, and be far too sure of new rows. So two more models are boosted beside the fit, each
on half of its rows, and each scores the other half. All three have the same shared outputs.

A distribution's scale would shrink likewise. Learners still say how it differs between rows, but
their step is kept only where the halves bear it out, and its mean over all rows is the halves'.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plugboost.base.seeds import spawn_seed
from plugboost.fold import Fold, Trial
from plugboost.learners.contract import Proposal
from plugboost.loop import attempt
from plugboost.objective.resolve import ResolvedLoss
from plugboost.outputs.monotone import BLIND, output_roles
from plugboost.outputs.shared import SharedOutputs
from plugboost.table.rows import Rows
from plugboost.training.plan import Plan
from plugboost.training.prepare import prepare_calibrated
from plugboost.training.resuming import Resumed
from plugboost.validation.splits import Splitting

MIN_HALVED_ROWS = 40  # On fewer, a default tree makes no split, and a half's scores are noise.


@dataclass(frozen=True, eq=False)
class HalfSteps:
    """What the halves would do in a round.

    Attributes:
        kept: For each output, 1 if its step is taken, or 0.
        raw: The scores that they would then give each other's rows, before the `shift`.
    """

    trials: list[Trial]
    kept: np.ndarray
    raw: np.ndarray
    shift: np.ndarray


class CrossFitted(SharedOutputs):
    """Shared outputs that are learned on the scores of the `halves`.

    Args:
        fold: The fit itself.
        scales: The outputs that learners move, and whose level is learned here.
        rows: Its training rows.
        halves: A fold on each half, with the positions among `rows` of the other.
    """

    def __init__(
        self,
        fold: Fold,
        outputs: list[int],
        scales: list[int],
        rows: Rows,
        halves: Sequence[tuple[Fold, np.ndarray]],
    ) -> None:
        super().__init__(fold.objective, rows.targets, outputs + scales, fold.team)
        self._scales, self._own_targets = scales, rows.targets
        self._halves = [(half, other, half.watch(rows.X[other])) for half, other in halves]
        self._raw = halves[0][0].predict(rows)  # It serves for a lone row, which neither scores.
        self._raw[halves[1][1]] = halves[1][0].predict(rows[halves[1][1]])
        self._tried: dict[int, HalfSteps] = {}

    def follow(self, learner: int, round: int, learning_rate: float) -> HalfSteps:
        """Let the halves try the round's step as well."""
        trials, move = [], np.zeros_like(self._raw, order="F")
        for half, other, output in self._halves:
            trials.append(attempt([learner], round, learning_rate, None, half)[learner])
            move[other] = output(learner, trials[-1].term)
        kept = self._confirmed(move)
        raw = self._raw + move * kept
        shift = self.best_shift(raw)
        # A scale that hurried ahead of its steps would write off the rows that are not yet fitted.
        hurries = shift[self._scales] * self._mean(move * kept) > 0
        shift[self._scales] *= ~hurries
        self._tried[learner] = HalfSteps(trials, kept, raw, shift)
        return self._tried[learner]

    def _confirmed(self, move: np.ndarray) -> np.ndarray:
        """For each output, 1; or 0 for a scale whose move leads uphill on the unseen rows."""
        kept = np.ones(move.shape[1])
        if self._scales:
            raw = self._raw + move
            raw[:, self._scales] -= move[:, self._scales] / 2  # Halfway, the slope is the mean one.
            gradient = self.objective.gradient(self._own_targets, raw, self._scales)
            kept[self._scales] = self._mean(gradient * move) < 0
        return kept

    def _mean(self, values: np.ndarray) -> np.ndarray:
        """Over all rows, for each of the scales."""
        if not self._scales:
            return np.zeros(0)
        totals = self._own_targets.weigh(values[:, self._scales]).sum(axis=0)
        return np.asarray(self.team.ratio(totals, self._own_targets.total_weight))

    def shift(
        self, raw: np.ndarray, proposal: Proposal, learner: int, round: int, learning_rate: float
    ) -> np.ndarray:
        steps = self.follow(learner, round, learning_rate)
        proposal.shrink(steps.kept)
        shift = steps.shift.copy()
        shift[self._scales] += self._mean(steps.raw - raw - proposal.direction())
        return shift

    def accepted(self, learner: int, shift: np.ndarray) -> None:
        steps, shift = self._tried[learner], shift.copy()
        shift[self._scales] = steps.shift[self._scales]
        for (half, _, _), trial in zip(self._halves, steps.trials, strict=True):
            trial.proposal.shrink(steps.kept)
            half.accept(replace(trial, term=replace(trial.term, shift=shift)))
        self._raw, self._tried = steps.raw + shift, {}


def follower_for(
    plan: Plan, fold: Fold, rows: Rows, resumed: Resumed | None
) -> SharedOutputs | None:
    """For `Plan.shared`. It learns on two halves of the rows, if a learner could overfit."""
    outputs = _shared_outputs(plan.loss, plan.monotone)
    scales = [] if plan.stops_in_time else _scale_outputs(plan.loss, outputs)
    if not (outputs or scales):
        return None
    objective, team, splits = fold.objective, fold.team, []
    units = np.unique(rows.targets.group) if rows.targets.group is not None else rows
    can_split = team.sum(len(rows)) >= MIN_HALVED_ROWS and team.sum(len(units)) > 1
    if can_split and objective.scope != "fixed" and any(m.learner.flexible for m in plan.members):
        seed = spawn_seed(plan.seed, "halves")
        splits = Splitting(None, len(rows), rows, rows.targets.classes, seed, team).folds(2)
    if len(splits) < 2:
        return SharedOutputs(objective, rows.targets, outputs, team) if outputs else None
    halves, start = [], objective.calibration.start.copy()
    start[outputs] = fold.model.start[outputs]  # A resumed model began on other rows.
    for position, (own, other) in enumerate(splits):
        seeded = replace(plan, seed=spawn_seed(plan.seed, "half", position))
        half = prepare_calibrated(
            seeded, objective.having(start=start), rows[own], None, team, None
        )
        halves.append((half, other))
    shared = CrossFitted(fold, outputs, scales, rows, halves)
    if resumed is not None:  # No model keeps its halves, so they go through its rounds again.
        places = {member.name: place for place, member in enumerate(plan.members)}
        for round, name, terms in zip(
            resumed.rounds, resumed.learners, fold.model.rounds, strict=True
        ):
            shared.follow(places.get(name, 0), round, resumed.schedule(round))
            shared.accepted(places.get(name, 0), terms[0].shifted(0 * start))
    return shared


def _scale_outputs(loss: ResolvedLoss, shared: list[int]) -> list[int]:
    """A distribution's parameters that learners move, but for its locations."""
    others = np.flatnonzero(~loss.link.located(loss.n_outputs)).tolist()
    return [] if loss.link.distribution is None else [i for i in others if i not in shared]


def _shared_outputs(loss: ResolvedLoss, monotone: np.ndarray) -> list[int]:
    """The outputs that are one number for all rows: the loss's, and any with no column to see."""
    blind = output_roles(loss) == BLIND if monotone.all() else False
    return np.flatnonzero(~loss.free | blind).tolist()
