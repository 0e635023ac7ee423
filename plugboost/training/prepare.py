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
from plugboost.learners.outputs import Narrowed, Placed, narrow
from plugboost.learners.step import as_scores
from plugboost.line_searchers import Line, LineSearcher, automatic
from plugboost.objective.calibration import calibrate
from plugboost.prepared import PreparedLearner
from plugboost.samplers import Sampler
from plugboost.table.rows import Rows
from plugboost.training.initial import initial_model
from plugboost.training.plan import Member, Plan, view_for


@dataclass(frozen=True, eq=False)
class State:
    """What a fold's sampler and line searchers have come to know, for a warm start to go on with.

    Attributes:
        searchers: By the name of their learner.
    """

    sampler: Sampler | None = None
    searchers: Mapping[str, LineSearcher | None] = field(default_factory=dict)

    @classmethod
    def of(cls, fold: Fold) -> "State":
        return cls(fold.sampler, {learner.name: learner.searcher for learner in fold.learners})


@dataclass(frozen=True, eq=False)
class Resumed:
    """A model to go on from, with the learner of each of its rounds."""

    model: Ensemble
    learners: list[str]
    state: State


def prepare_fold(
    plan: Plan, rows: Rows, held: Rows | None, team: Team, resumed: Resumed | None = None
) -> Fold:
    """Calibrate the loss on these rows, make the initial prediction, and prepare the learners."""
    objective = calibrate(plan.loss, rows.targets, team, plan.rows_change, plan.blurs_kinks)
    model = initial_model(plan, objective, rows, team) if resumed is None else resumed.model
    state = State() if resumed is None else resumed.state
    sampler = registry.build("sampler", plan.sampler, Sampler, state.sampler)
    fold = Fold(objective, rows, model, team, held, sampler, plan.row_sampling, plan.seed)
    # Learners shape themselves to the first round, so a resumed fit prepares them there too.
    first = Fold(objective, rows, replace(model, rounds=()), team) if model.rounds else fold
    for position, member in enumerate(plan.members):
        own = replace(plan, seed=spawn_seed(plan.seed, "learner", position))
        fold.learners.append(_prepare_learner(member, own, rows, first, resumed))
    return fold


def _prepare_learner(
    member: Member, plan: Plan, rows: Rows, first: Fold, resumed: Resumed | None
) -> PreparedLearner:
    calibration, (gradient, hessian) = first.objective.calibration, first.derivatives(0)
    unit, factor = calibration.unit, calibration.factor
    if (outputs := member.outputs) is not None:
        unit, factor = unit[outputs], factor[outputs]
        gradient, hessian = narrow(gradient, outputs), narrow(hessian, outputs)
    view, data = view_for(member, plan, rows, unit, (gradient, hessian), first.team)
    if calibration.curvature != "numerical":  # A measured hessian stands for the loss's own.
        data = replace(data, hessian_factor=read_only(factor))
    with boundary.Blame("learner", member.name):
        proposer = member.learner.prepare(data)
        if not isinstance(proposer, Proposer):
            raise TypeError(f"prepare must return a plugboost.Proposer, not {proposer!r}.")
        if resumed is not None and type(proposer).accepted is not Proposer.accepted:
            for name, terms in zip(resumed.learners, resumed.model.rounds, strict=True):
                for term in terms if name == member.name else ():
                    proposer.accepted(_as_proposal(term, rows))
    earlier = None if resumed is None else resumed.state.searchers.get(member.name)
    return PreparedLearner(
        member.name,
        view,
        proposer if outputs is None else Narrowed(proposer, outputs, boundary.check_proposal),
        partial(_find_searcher, plan.line_searcher, earlier),
        plan.col_sampling,
        bool(plan.monotone.any()),
        "weights" in member.learner.takes,
    )


def _find_searcher(spec: object, earlier: LineSearcher | None, line: Line) -> LineSearcher:
    return registry.build("line searcher", spec or automatic(line), LineSearcher, earlier)


def _as_proposal(term: Term, rows: Rows) -> Proposal:
    """A step of an earlier fit, as its learner proposed it and at the scale that it was kept."""
    step, scale = term.step, term.scale
    if isinstance(step, Placed):
        scale, step = scale[step.outputs], step.step
    output = as_scores(step.predict(term.view(rows.X)), step, len(rows), np.ones(len(scale)))
    proposal = Proposal(step, output)
    proposal.shrink(scale)
    return proposal
