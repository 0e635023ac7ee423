"""A start from the user's ``init_estimator``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from plugboost import links
from plugboost.ensemble import Ensemble, Term
from plugboost.foreign import EstimatorLearner, weight_keyword
from plugboost.init import ConstantEstimator
from plugboost.learners import Sample
from plugboost.objective.forms import one_hot
from plugboost.objective.objective import Objective
from plugboost.objective.start import IN_UNITS, add_offset, best_constant
from plugboost.steps import Step
from plugboost.table.view import View
from plugboost.team import Team
from plugboost.training.plan import Member, Plan, read_members, view_for
from plugboost.training.problem import Rows


@dataclass(eq=False)
class Guess(Step):
    """An estimator's predictions as raw scores.

    Attributes:
        link: The name of the model's link.
        outputs: For each output, 1 if the guess goes to it and 0 if not.
        floor: The least prediction, for a link that takes its logarithm. A probability is kept
            as far from 1.
    """

    estimator: Any
    link: str
    outputs: np.ndarray
    floor: float

    def predict(self, X: Any) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            guess = self.estimator.predict_proba(X)[:, -len(self.outputs) :]
        else:
            guess = np.reshape(self.estimator.predict(X), (X.shape[0], -1))
        guess = np.clip(guess, self.floor, 1 - self.floor if self.link == "sigmoid" else None)
        return links.get(self.link).inverse(guess) * self.outputs


def first_guess(
    estimator: Any, plan: Plan, objective: Objective, start: np.ndarray, rows: Rows, team: Team
) -> Ensemble:
    """The model before its first round. `start` is the best constant."""
    form, targets = plan.form, rows.targets
    if team.size > 1:
        raise ValueError(f"init_estimator {estimator!r} cannot be trained on a cluster.")
    y = one_hot(targets.y, form.n_classes).reshape(len(rows), -1)
    if y.shape[1] not in (1, form.n_outputs) or objective.scope != "row":
        raise ValueError(f"init_estimator cannot guess the raw scores of the loss {form.name}.")
    constant = isinstance(estimator, ConstantEstimator | DummyRegressor | DummyClassifier)
    additive = form.link.name == "identity" and y.shape[1] == form.n_outputs
    if additive and targets.offset is not None:
        y = y - targets.offset
    if additive and not constant:
        (member,) = read_members([estimator], False, plan.schema, plan.monotone, rows, team)
        return _fit_as_learner(member, plan, rows, y, team)
    if not hasattr(estimator, "fit"):
        raise TypeError(f"With the {form.link.name} link, init_estimator must be an estimator.")
    monotone = plan.monotone * (not constant)
    learner = EstimatorLearner(estimator)
    free = np.flatnonzero(monotone == 0)
    keyword = weight_keyword(estimator)
    if not len(free) or (targets.weight is not None and keyword is None):
        what = "sample_weight" if len(free) else "monotone"
        raise ValueError(f"init_estimator {estimator!r} cannot honour {what}.")
    view = View.learn(
        rows.X, plan.schema.levels, free[: 1 if constant else None], learner.takes, repr(estimator)
    )
    fitted, X = clone(estimator, safe=False), view(rows.X)
    weights = {} if targets.weight is None else {keyword: targets.weight}
    fitted.fit(X, targets.y if hasattr(fitted, "predict_proba") else links.flat(y), **weights)
    outputs = np.ones(form.n_outputs)
    outputs[1:] = form.link.n_outputs is None
    floor = -np.inf if form.link.name in IN_UNITS else 1e-3 * np.abs(y).mean()
    guess = Guess(fitted, form.link.name, outputs, floor)
    start = start * (1 - outputs)
    if constant:
        guess.floor = min(floor, 1e-3 * np.abs(y).mean(axis=0).min())  # Rare classes keep theirs.
        model = Ensemble(start + guess.predict(X[:1])[0])
    else:
        model = Ensemble(start, [Term(view, guess, np.ones(form.n_outputs))])
    if additive or targets.offset is None:
        return model
    # The estimator knew nothing of the offset, so its level is fitted again.
    raw = add_offset(model.predict(rows.X), targets.offset, form.link.n_outputs)
    return Ensemble(model.start + best_constant(objective, targets, raw, team), model.init)


def _fit_as_learner(member: Member, plan: Plan, rows: Rows, y: np.ndarray, team: Team) -> Ensemble:
    """One full step towards the target, so that adapters make plain data of it."""
    targets = rows.targets
    hessian = targets.weigh(np.broadcast_to(1.0, y.shape))
    gradient = np.asfortranarray(-targets.weigh(y))
    view, data = view_for(member, plan, rows, hessian.mean(axis=0), (gradient, hessian), team)
    proposal = member.learner.prepare(data).propose(gradient, hessian, Sample(seed=plan.seed))
    return Ensemble(np.zeros(y.shape[1]), [Term(view, proposal.step, proposal.scale)])
