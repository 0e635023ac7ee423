"""Which outputs a learner moves, and what it is shown for each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from plugboost.base.arrays import Matrix, read_only
from plugboost.learners.contract import Data, Proposer
from plugboost.objective.resolve import ResolvedLoss
from plugboost.outputs.monotone import AGAINST, BLIND, FREE, WITH, output_roles
from plugboost.outputs.narrowed import Narrowed, narrow
from plugboost.table.view import View
from plugboost.training.plan import Member, Plan, Prepare


def divided(plan: Plan, member: Member, view: View, data: Data, prepare: Prepare) -> Proposer:
    """For `Plan.proposer`: the learner, prepared for each group of the outputs that it moves."""
    groups = _divide(data, member.outputs, plan.loss, plan.monotone[view.source])
    parts = [(prepare(own, outputs), outputs) for outputs, own in groups]
    return parts[0][0] if len(parts[0][1]) == plan.loss.n_outputs else Narrowed(parts)


def _divide(
    data: Data, held_to: np.ndarray | None, loss: ResolvedLoss, constrained: np.ndarray
) -> Iterator[tuple[np.ndarray, Data]]:
    """The outputs that a learner moves, in groups that it is prepared for apart.

    Under monotone constraints a learner gets one output at a time, but for the free ones.

    Args:
        data: What it would get for all outputs.
        held_to: Its own ``outputs``, if any.
        constrained: For each of its columns, the constraint on the feature that it comes from.
    """
    moved = np.flatnonzero(loss.free)
    moved = moved if held_to is None else np.intersect1d(moved, held_to)
    roles = output_roles(loss)[moved] if constrained.any() else np.full(len(moved), FREE)
    if constrained.all():
        moved, roles = moved[roles != BLIND], roles[roles != BLIND]
    if not len(moved):
        raise ValueError("it has no output to move: its outputs are one number for all rows.")
    groups = [(moved[[i]], roles[i]) for i in range(len(moved)) if roles[i] in (WITH, AGAINST)]
    groups += [(moved[roles == role], role) for role in (FREE, BLIND) if role in roles]
    for outputs, role in groups:
        own = data if len(outputs) == loss.n_outputs else _narrowed(data, outputs)
        X = _blanked(data.X, constrained != 0) if role == BLIND else data.X
        direction = 0 if role == BLIND else int(role)
        yield outputs, replace(own, X=X, monotone=data.monotone * direction)


def _narrowed(data: Data, outputs: np.ndarray) -> Data:
    factor = data.hessian_factor
    return replace(
        data,
        unit=read_only(data.unit[outputs]),
        gradient=narrow(data.gradient, outputs),
        hessian=narrow(data.hessian, outputs),
        hessian_factor=None if factor is None else read_only(factor[outputs]),
    )


def _blanked(X: Matrix, hidden: np.ndarray) -> Matrix:
    """With zeros in the `hidden` columns, from which nothing can be learned."""
    if not sparse.issparse(X):
        return read_only(np.where(hidden, X.dtype.type(0), X))
    X = X.copy()
    X.data[hidden[X.indices]] = 0
    X.eliminate_zeros()
    return X
