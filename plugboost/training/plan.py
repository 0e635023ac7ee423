"""An estimator's parameters, resolved and checked against the table before any training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plugboost.base.arrays import Matrix, read_only
from plugboost.base.checks import check_number
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.fold import Fold, Follower
from plugboost.learners.contract import Data, Learner, Proposer
from plugboost.learners.estimator import as_learner, learner_name
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import ResolvedLoss
from plugboost.prepared import PreparedLearner
from plugboost.table.rows import Rows
from plugboost.table.schema import Schema, as_keys, as_list
from plugboost.table.view import VALUE, View
from plugboost.training.resuming import Resumed

# From the data for some outputs, and their positions, to a learner's checked proposer.
Prepare = Callable[[Data, np.ndarray], Proposer]


@dataclass(frozen=True, eq=False)
class Member:
    """A learner of the mix, with the features that it may use, and its outputs unless all.

    Attributes:
        groups: The only sets of features that may meet, or None for any.
    """

    name: str
    learner: Learner
    features: np.ndarray
    outputs: np.ndarray | None = None
    groups: Sequence[np.ndarray] | None = None

    def prepared(
        self, prepare: Callable[["Member"], PreparedLearner], first: Fold, memory: object
    ) -> PreparedLearner:
        """Ready for a fold, given its `first` round and any `PreparedLearner.memory`."""
        return prepare(self)


@dataclass(frozen=True, eq=False)
class Plan:
    """All that the folds of one fit share.

    Attributes:
        monotone: For each feature, 1, -1 or 0.
        rows_change: Whether the loss will meet any rows but the user's own, in their order.
        initial: Makes a fold's model before its first round, if that is not the best constant.
        proposer: Makes a learner's proposer, if it may move less than all outputs at once.
        shared: Makes what learns a fold's shared outputs, or gives None if it has none.
        screen: From a fold's matrix, levels and first gradient to the only features that it learns
            from, or to None for all.
        copies: Finds the copies among a fold's rows, for `Data.copies`.
        times: For a mix, whether each feature measures time.
        stops_in_time: Whether folds choose the last round, before a scale can shrink too far.
        groups: The only sets of features that may meet, or None for any.
    """

    schema: Schema
    loss: ResolvedLoss
    members: list[Member]
    line_searcher: object
    sampler: object
    monotone: np.ndarray
    row_sampling: float
    col_sampling: float
    seed: int
    rows_change: bool
    initial: Callable[["Plan", Objective, Rows, Team], Ensemble] | None = None
    proposer: Callable[["Plan", Member, View, Data, Prepare], Proposer] | None = None
    shared: Callable[["Plan", Fold, Rows, Resumed | None], Follower | None] | None = None
    screen: Callable[[Matrix, np.ndarray, np.ndarray], np.ndarray | None] | None = None
    copies: Callable[[Rows], np.ndarray | None] = lambda _: None
    times: np.ndarray | None = None
    stops_in_time: bool = False
    groups: list[tuple[int, ...]] | None = None

    @property
    def wants_exact_gradient(self) -> bool:
        """Whether a line searcher or a learner has been asked for that promises exact steps."""
        named = self.line_searcher, self.loss.traits.tree_line_searcher
        exact = any(member.learner.needs_exact_gradient for member in self.members)
        return exact or any(searcher is not None for searcher in named)


def check_offset(schema: Schema, loss: ResolvedLoss) -> None:
    """One offset may serve all locations. The softmax has none: there it would cancel."""
    if len(schema.offset) not in (0, loss.n_outputs) and (
        len(schema.offset) > 1 or not loss.link.located(loss.n_outputs).any()
    ):
        raise ValueError(f"offset must name a column for each of the {loss.n_outputs} outputs.")


def read_members(
    specs: object, is_tree: bool, schema: Schema, monotone: np.ndarray, rows: Rows, n_outputs: int
) -> list[Member]:
    """The learners, each refused by name if it cannot honour what this fit asks."""
    members: list[Member] = []
    for spec in as_list(specs):
        learner = as_learner(spec, is_tree)
        name = learner_name(spec)
        if any(member.name == name for member in members):
            name = f"{name} #{len(members) + 1}"
        if rows.targets.weight is not None and "weights" not in learner.takes:
            raise ValueError(f"The learner {name} does not take sample_weight.")
        features = np.arange(len(schema.features))
        if learner.columns is not None:
            keys = as_keys(learner.columns)
            features = np.unique([schema.feature(key, f"columns of {name}") for key in keys])
        if "monotone" not in learner.takes and len(features):
            features = features[monotone[features] == 0]
        if not len(features):
            raise ValueError(
                f"The learner {name} has no column to use: it is held to none, or cannot honour "
                "the monotone constraints on those that it has."
            )
        members.append(Member(name, learner, features, _read_outputs(learner, name, n_outputs)))
    if not members:
        raise ValueError("base_estimator is an empty list; a mix needs at least one learner.")
    return members


def _read_outputs(learner: Learner, name: str, n_outputs: int) -> np.ndarray | None:
    if learner.outputs is None:
        return None
    keys = as_keys(learner.outputs)
    if not keys:
        raise ValueError(f"The learner {name} has no output to move: its outputs are empty.")
    for key in keys:
        what = f"Each of the outputs of the learner {name}, a position among {n_outputs:,},"
        check_number(what, key, -n_outputs, n_outputs - 1, integer=True)
    outputs = np.unique(np.mod(keys, n_outputs))
    return None if len(outputs) == n_outputs else outputs


def view_for(
    member: Member,
    plan: Plan,
    rows: Rows,
    unit: np.ndarray,
    derivatives: tuple[np.ndarray, np.ndarray],
    team: Team,
) -> tuple[View, Data]:
    """A learner's view, and the rows as seen through it."""
    levels = plan.schema.levels
    view = View.learn(rows.X, levels, member.features, member.learner.takes, member.name, team)
    levels = np.where(view.level == VALUE, levels[view.source], 0)
    monotone = np.where(view.level == VALUE, plan.monotone[view.source], 0).astype(np.int8)
    X, weight = view(rows.X), rows.targets.weight
    X = read_only(X) if isinstance(X, np.ndarray) else X
    weight = None if weight is None else read_only(weight)
    data = Data(X, levels, monotone, weight, read_only(unit), *derivatives, plan.seed, team)
    times = None if plan.times is None else plan.times[view.source] & (view.level == VALUE)
    groups = member.groups and [np.flatnonzero(np.isin(view.source, own)) for own in member.groups]
    copies = partial(plan.copies, rows)
    return view, replace(data, copies=copies, times=times, groups=groups)
