"""From a plan and some rows to a fold that is ready for its first round."""

from dataclasses import replace
from functools import partial

import numpy as np

from plugboost import boundary, registry
from plugboost.base.arrays import read_only
from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.fold import Fold
from plugboost.learners.contract import Data, Proposer
from plugboost.line_searchers import Line, LineSearcher, automatic
from plugboost.objective.calibration import calibrate
from plugboost.objective.objective import Objective
from plugboost.prepared import PreparedLearner
from plugboost.samplers import Sampler
from plugboost.table.rows import Rows
from plugboost.training.plan import Member, Plan, view_for
from plugboost.training.resuming import Resumed, State, looks_back, report


def prepare_fold(
    plan: Plan, rows: Rows, held: Rows | None, team: Team, resumed: Resumed | None = None
) -> Fold:
    """Calibrate the loss on these rows, make the initial prediction, and prepare the learners."""
    objective = calibrate(
        plan.loss, rows.targets, team, plan.rows_change, plan.wants_exact_gradient
    )
    fold = prepare_calibrated(plan, objective, rows, held, team, resumed)
    if plan.shared is not None:
        fold.shared = plan.shared(plan, fold, rows, resumed)
    return fold


def prepare_calibrated(
    plan: Plan,
    objective: Objective,
    rows: Rows,
    held: Rows | None,
    team: Team,
    resumed: Resumed | None,
) -> Fold:
    """A fold with its learners, but with nothing to learn its shared outputs."""
    model, state = Ensemble(objective.calibration.start), State()
    if resumed is not None:
        model, state = resumed.model, resumed.state
    elif plan.initial is not None:
        model = plan.initial(plan, objective, rows, team)
    sampler = registry.build("sampler", plan.sampler, Sampler, state.sampler)
    fold = Fold(objective, rows, model, team, held, sampler, plan.row_sampling, plan.seed)
    # Learners shape themselves to the first round, so a resumed fit prepares them there too.
    first = Fold(objective, rows, replace(model, rounds=()), team) if model.rounds else fold
    kept = None
    if plan.screen is not None and team.is_local:
        kept = plan.screen(rows.X, plan.schema.levels, first.derivatives(0)[0])
    for position, member in enumerate(plan.members):
        if kept is not None and len(features := np.intersect1d(member.features, kept)):
            member = replace(member, features=features)
        own = replace(plan, seed=spawn_seed(plan.seed, "learner", position))
        prepare = partial(_prepare_learner, own, rows, first, resumed, fold)
        memory = (state.memories or {}).get(member.name)
        fold.learners.append(member.prepared(prepare, first, memory))
    return fold


def _prepare_learner(
    plan: Plan, rows: Rows, first: Fold, resumed: Resumed | None, fold: Fold, member: Member
) -> PreparedLearner:
    calibration, (gradient, hessian) = first.objective.calibration, first.derivatives(0)
    view, data = view_for(member, plan, rows, calibration.unit, (gradient, hessian), first.team)
    if calibration.curvature != "numerical":  # A measured hessian stands for the loss's own.
        data = replace(data, hessian_factor=read_only(calibration.factor))

    def prepare(own: Data, outputs: np.ndarray) -> Proposer:
        proposer = member.learner.prepare(own)
        if not isinstance(proposer, Proposer):
            raise TypeError(f"prepare must return a plugboost.Proposer, not {proposer!r}.")
        if resumed is not None and looks_back(type(proposer)):
            for term in resumed.terms_of(member.name):
                if member.groups is None or {*term.view.source} == {*view.source}:
                    report(proposer, outputs, term, rows, fold)
        return proposer

    with boundary.Blame("learner", member.name):
        if plan.proposer is None:
            proposer = prepare(data, np.arange(plan.loss.n_outputs))
        else:
            proposer = plan.proposer(plan, member, view, data, prepare)
    earlier = None if resumed is None else resumed.state.searchers.get(member.name)
    return PreparedLearner(
        member.name,
        view,
        proposer,
        partial(_find_searcher, plan.line_searcher, earlier),
        plan.col_sampling,
        bool(plan.monotone.any()),
        "weights" in member.learner.takes,
    )


def _find_searcher(spec: object, earlier: LineSearcher | None, line: Line) -> LineSearcher:
    return registry.build("line searcher", spec or automatic(line), LineSearcher, earlier)
