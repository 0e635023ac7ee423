"""The initial prediction: the best constant, or that of the user's ``init_estimator``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from plugboost import boundary, links
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble, Term
from plugboost.init import ConstantEstimator
from plugboost.learners.contract import Sample
from plugboost.learners.estimator import capabilities, weight_keyword
from plugboost.learners.step import Step
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import one_hot
from plugboost.objective.start import best_constant
from plugboost.table.rows import Rows
from plugboost.table.view import View
from plugboost.training.plan import Member, Plan, read_members, view_for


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
            # Its rows may have lacked a class.
            guess = np.zeros((X.shape[0], max(len(self.outputs), 2)))
            known = getattr(self.estimator, "classes_", range(guess.shape[1]))
            guess[:, np.asarray(known, dtype=np.intp)] = self.estimator.predict_proba(X)
            guess = guess[:, -len(self.outputs) :]
        else:
            guess = np.reshape(self.estimator.predict(X), (X.shape[0], -1))
        link = links.get(self.link)
        highest = 1 - self.floor if link.gives_probabilities and not link.joint else None
        guess = np.clip(guess, self.floor, highest)
        return link.inverse(guess) * self.outputs


def initial_model(plan: Plan, objective: Objective, rows: Rows, team: Team) -> Ensemble:
    """The model before its first round."""
    loss, targets, estimator = plan.loss, rows.targets, plan.init_estimator
    start = objective.calibration.start
    if estimator is None:
        return Ensemble(start)
    y = one_hot(targets.y, loss.n_classes).reshape(len(rows), -1)
    if y.shape[1] not in (1, loss.n_outputs) or objective.scope != "row":
        raise ValueError(f"init_estimator cannot guess the raw scores of the loss {loss.name}.")
    constant = isinstance(estimator, ConstantEstimator | DummyRegressor | DummyClassifier)
    y, exposure = loss.link.without_offset(y, targets.offset)  # Or it would be counted twice.
    weight = targets.weight if exposure is None else targets.weigh(exposure / exposure.mean())
    if loss.link.is_identity and y.shape[1] == loss.n_outputs and not constant:
        (member,) = read_members([estimator], False, plan.schema, plan.monotone, rows, y.shape[1])
        return _fit_as_learner(member, plan, rows, y, team)
    view, fitted = _fit(estimator, plan, rows, y, weight, constant)
    outputs = np.ones(loss.n_outputs)
    outputs[1:] = loss.link.n_outputs is None
    start, in_units = start * (1 - outputs), loss.link.in_units

    def model_from(floor: float) -> Ensemble:
        guess = Guess(fitted, loss.link.name, outputs, floor)
        if constant:
            return Ensemble(start + guess.predict(view(rows.X[:1]))[0])
        return Ensemble(start, [Term(view, guess, np.ones(loss.n_outputs))])

    def scores(model: Ensemble) -> np.ndarray:
        return loss.link.add_offset(model.predict(rows.X), targets.offset)

    sizes = np.abs(y).mean(axis=0)
    if in_units:
        model = model_from(-np.inf)
    elif constant:  # Rare classes keep their shares.
        model = model_from(1e-3 * np.min(sizes, where=sizes > 0, initial=sizes.max()))
    elif hasattr(fitted, "predict_proba") or np.min(fitted.predict(view(rows.X))) > 0:
        model = model_from(1e-3 * sizes.mean())
    else:  # It knows nothing of the link, so its guesses near zero are far too low.
        models = [model_from(share * sizes.mean()) for share in (1e-3, 0.03, 0.3)]
        model = min(models, key=lambda model: objective.mean(targets, scores(model), team))
    if in_units or targets.offset is None:
        return model
    # Under a link the offset cannot be taken off the target exactly, so the level is fitted again.
    shift = best_constant(objective, targets, scores(model), team)
    return Ensemble(model.start + shift, model.init)


def _fit(
    estimator: Any, plan: Plan, rows: Rows, y: np.ndarray, weight: Any, constant: bool
) -> tuple[View, Any]:
    """A fitted clone, and its view of the table."""
    link, targets = plan.loss.link, rows.targets
    if not hasattr(estimator, "fit"):
        raise TypeError(f"With the {link.name} link, init_estimator must be an estimator.")
    classifies = hasattr(estimator, "predict_proba")
    if classifies and not link.gives_probabilities:
        raise TypeError(f"With the {link.name} link, init_estimator must be a regressor.")
    free = np.flatnonzero(plan.monotone * (not constant) == 0)
    keyword = weight_keyword(estimator)
    if not len(free) or (targets.weight is not None and keyword is None):
        what = "sample_weight" if len(free) else "monotone"
        raise ValueError(f"init_estimator {estimator!r} cannot honour {what}.")
    takes, features = capabilities(estimator), free[: 1 if constant else None]
    view = View.learn(rows.X, plan.schema.levels, features, takes, repr(estimator))
    fitted = clone(estimator, safe=False)
    weights = {} if weight is None or keyword is None else {keyword: weight}
    fitted.fit(view(rows.X), targets.y if classifies else links.flat(y), **weights)
    return view, fitted


def _fit_as_learner(member: Member, plan: Plan, rows: Rows, y: np.ndarray, team: Team) -> Ensemble:
    """One full step towards the target, so that adapters make plain data of it."""
    targets = rows.targets
    hessian = targets.weigh(np.broadcast_to(1.0, y.shape))
    gradient = np.asfortranarray(-targets.weigh(y))
    view, data = view_for(member, plan, rows, hessian.mean(axis=0), (gradient, hessian), team)
    with boundary.Blame("init_estimator", member.name):
        if member.outputs is not None:
            raise ValueError("it must predict all outputs.")
        proposal = member.learner.prepare(data).propose(gradient, hessian, Sample(seed=plan.seed))
        boundary.check_proposal(proposal, y.shape)
    return Ensemble(np.zeros(y.shape[1]), [Term(view, proposal.step, proposal.scale)])
