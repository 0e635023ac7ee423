"""From a plan and some rows to a fold that is ready for its first round."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from plugboost import boundary, registry
from plugboost.base.arrays import read_only
from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble, Term
from plugboost.fold import Fold
from plugboost.learners.contract import Proposal, Proposer
from plugboost.learners.outputs import Narrowed, placed_parts
from plugboost.learners.step import as_scores
from plugboost.line_searchers import Line, LineSearcher, automatic
from plugboost.loop import Schedule
from plugboost.objective.calibration import calibrate
from plugboost.objective.objective import Objective
from plugboost.objective.shared import SharedOutputs
from plugboost.prepared import PreparedLearner
from plugboost.samplers import Sampler
from plugboost.table.rows import Rows
from plugboost.table.splits import Splitting
from plugboost.training.halves import CrossFitted
from plugboost.training.initial import initial_model
from plugboost.training.outputs import divide, scale_outputs, shared_outputs
from plugboost.training.plan import Member, Plan, view_for
from plugboost.training.screening import screen

MIN_HALVED_ROWS = 40  # On fewer, a default tree makes no split, and a half's scores are noise.


@dataclass(frozen=True, eq=False)
class State:
    """What a fold's sampler and line searchers have come to know, for a warm start to go on with.

    Attributes:
        searchers: By the name of their learner, as are the learners' `memories`.
    """

    sampler: Sampler | None = None
    searchers: Mapping[str, LineSearcher | None] = field(default_factory=dict)
    memories: Mapping[str, object] | None = None

    @classmethod
    def of(cls, fold: Fold) -> "State":
        searchers = {learner.name: learner.searcher for learner in fold.learners}
        return cls(fold.sampler, searchers, {each.name: each.memory for each in fold.learners})


@dataclass(frozen=True, eq=False)
class Resumed:
    """A model to go on from, with the learner and the number of each round that it kept."""

    model: Ensemble
    learners: list[str]
    state: State
    rounds: list[int]
    schedule: Schedule


def prepare_fold(
    plan: Plan, rows: Rows, held: Rows | None, team: Team, resumed: Resumed | None = None
) -> Fold:
    """Calibrate the loss on these rows, make the initial prediction, and prepare the learners."""
    objective = calibrate(plan.loss, rows.targets, team, plan.rows_change, plan.blurs_kinks)
    fold = _prepare(plan, objective, rows, held, team, resumed)
    outputs = shared_outputs(plan.loss, plan.monotone)
    scales = [] if plan.stops_in_time else scale_outputs(plan.loss, outputs)
    if outputs or scales:
        fold.shared = _shared(plan, fold, outputs, scales, rows, resumed)
    return fold


def _prepare(
    plan: Plan,
    objective: Objective,
    rows: Rows,
    held: Rows | None,
    team: Team,
    resumed: Resumed | None,
) -> Fold:
    model = initial_model(plan, objective, rows, team) if resumed is None else resumed.model
    state = State() if resumed is None else resumed.state
    sampler = registry.build("sampler", plan.sampler, Sampler, state.sampler)
    fold = Fold(objective, rows, model, team, held, sampler, plan.row_sampling, plan.seed)
    # Learners shape themselves to the first round, so a resumed fit prepares them there too.
    first = Fold(objective, rows, replace(model, rounds=()), team) if model.rounds else fold
    screens = plan.screens and team.is_local
    kept = screen(rows.X, plan.schema.levels, first.derivatives(0)[0]) if screens else None
    for position, member in enumerate(plan.members):
        if kept is not None and len(features := np.intersect1d(member.features, kept)):
            member = replace(member, features=features)
        own = replace(plan, seed=spawn_seed(plan.seed, "learner", position))
        prepare = partial(_prepare_learner, own, rows, first, resumed, fold)
        memory = (state.memories or {}).get(member.name)
        fold.learners.append(member.prepared(prepare, first, memory))
    return fold


def _shared(
    plan: Plan,
    fold: Fold,
    outputs: list[int],
    scales: list[int],
    rows: Rows,
    resumed: Resumed | None,
) -> SharedOutputs | None:
    """What learns the shared outputs: on two halves of the rows, if a learner could overfit."""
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
        halves.append(
            (_prepare(seeded, objective.having(start=start), rows[own], None, team, None), other)
        )
    shared = CrossFitted(fold, outputs, scales, rows, halves)
    if resumed is not None:  # No model keeps its halves, so they go through its rounds again.
        places = {member.name: place for place, member in enumerate(plan.members)}
        for round, name, terms in zip(
            resumed.rounds, resumed.learners, fold.model.rounds, strict=True
        ):
            shared.follow(places.get(name, 0), round, resumed.schedule(round))
            shared.accepted(places.get(name, 0), terms[0].shifted(0 * start))
    return shared


def _prepare_learner(
    plan: Plan, rows: Rows, first: Fold, resumed: Resumed | None, fold: Fold, member: Member
) -> PreparedLearner:
    calibration, (gradient, hessian) = first.objective.calibration, first.derivatives(0)
    view, data = view_for(member, plan, rows, calibration.unit, (gradient, hessian), first.team)
    if calibration.curvature != "numerical":  # A measured hessian stands for the loss's own.
        data = replace(data, hessian_factor=read_only(calibration.factor))
    parts = []
    with boundary.Blame("learner", member.name):
        for outputs, own in divide(data, member.outputs, plan.loss, plan.monotone[view.source]):
            proposer = member.learner.prepare(own)
            if not isinstance(proposer, Proposer):
                raise TypeError(f"prepare must return a plugboost.Proposer, not {proposer!r}.")
            if resumed is not None and _looks_back(type(proposer)):
                for name, terms in zip(resumed.learners, resumed.model.rounds, strict=True):
                    for term in terms if name == member.name else ():
                        if member.groups is None or {*term.view.source} == {*view.source}:
                            _report(proposer, outputs, term, rows, fold)
            parts.append((proposer, outputs))
    is_whole = len(parts[0][1]) == plan.loss.n_outputs
    earlier = None if resumed is None else resumed.state.searchers.get(member.name)
    return PreparedLearner(
        member.name,
        view,
        parts[0][0] if is_whole else Narrowed(parts, boundary.check_proposal),
        partial(_find_searcher, plan.line_searcher, earlier),
        plan.col_sampling,
        bool(plan.monotone.any()),
        "weights" in member.learner.takes,
    )


def _find_searcher(spec: object, earlier: LineSearcher | None, line: Line) -> LineSearcher:
    return registry.build("line searcher", spec or automatic(line), LineSearcher, earlier)


def _looks_back(kind: type[Proposer]) -> bool:
    return (kind.accepted, kind.cross_fitted) != (Proposer.accepted, Proposer.cross_fitted)


def _report(proposer: Proposer, outputs: np.ndarray, term: Term, rows: Rows, fold: Fold) -> None:
    """Tell a proposer of its step in an earlier fit, at the scale that it was kept."""
    for part in placed_parts(term.step, len(term.scale)):
        if np.array_equal(part.outputs, outputs):
            step, ones = part.step, np.ones(len(outputs))
            output = as_scores(step.predict(term.view(rows.X)), step, len(rows), ones)
            if (own := proposer.cross_fitted(step)) is not None:
                fold.amend(part.widen(own - output) * term.scale)
                output = own
            proposal = Proposal(step, output)
            proposal.shrink(term.scale[outputs])
            proposer.accepted(proposal)
