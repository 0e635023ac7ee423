"""Fitting the ``init_estimator`` on a fold, and turning its predictions into raw scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator

from plugboost import boundary, links
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble, TableTerm, Term
from plugboost.init import ConstantEstimator
from plugboost.initial import inputs
from plugboost.learners.contract import Sample
from plugboost.learners.estimator import capabilities, fit_estimator, unseeded, weight_keyword
from plugboost.learners.step import Step
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import one_hot
from plugboost.objective.start import best_constant
from plugboost.table.labels import SHOWN_CLASSES
from plugboost.table.original import Pick
from plugboost.table.rows import Rows
from plugboost.table.view import View
from plugboost.training.plan import Member, Plan, read_members, view_for

# The least prediction under a logarithm, as a share of the mean target. The first changes few
# sound predictions; the others are tried where the estimator predicts zero or less.
FLOORS = (1e-3, 0.03, 0.3)
BY_SCALE = {"target": "identity", "log": "log", "logit": "sigmoid"}
# How estimators fail on a kind of table that they cannot read.
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError)


@dataclass(eq=False)
class Guess(Step):
    """An estimator's predictions as raw scores.

    Attributes:
        link: The link, or its name, whose inverse gives the raw scores.
        outputs: For each output, 1 if the prediction goes to it and 0 if not.
        floor: The least prediction, for a link that takes its logarithm. A probability is kept
            as far from 1.
        classes: Where each of the estimator's classes is among the model's, or -1. None if it was
            fitted on those positions.
    """

    estimator: BaseEstimator
    link: str | links.Link
    outputs: np.ndarray
    floor: float
    classes: np.ndarray | None = None

    def predict(self, X: Any) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            predicted = self._probabilities(X)[:, -len(self.outputs) :]
        else:
            predicted = np.reshape(np.asarray(self.estimator.predict(X)), (X.shape[0], -1))
        link = links.get(self.link)
        highest = 1 - self.floor if link.scale == "logit" and not link.joint else None
        return link.inverse(np.clip(predicted, self.floor, highest)) * self.outputs

    def _probabilities(self, X: Any) -> np.ndarray:
        """Of the model's classes. The estimator's rows may have lacked some, or have had more."""
        found = np.zeros((X.shape[0], max(len(self.outputs), 2)))
        own = getattr(self.estimator, "classes_", range(found.shape[1]))
        places = np.asarray(own if self.classes is None else self.classes, dtype=np.intp)
        found[:, places[places >= 0]] = np.asarray(self.estimator.predict_proba(X))[:, places >= 0]
        if (places < 0).any():
            found += np.finfo(float).tiny  # It may be certain of a class that the model lacks.
            found /= found.sum(axis=1, keepdims=True)
        return found


def initial_model(
    estimator: BaseEstimator, plan: Plan, objective: Objective, rows: Rows, team: Team
) -> Ensemble:
    """The model before its first round. Given the `estimator`, this is a `Plan.initial`."""
    loss, targets = plan.loss, rows.targets
    y = one_hot(targets.y, loss.n_classes).reshape(len(rows), -1)
    if loss.n_classes:  # Otherwise each row would get shared outputs of its own.
        suits = loss.link.is_log_odds or loss.multilabel or loss.n_outputs == 1
    else:
        suits = y.shape[1] == 1 or (loss.predicts_each(y) and not loss.shared)
    if not (suits and loss.link.has_inverse and np.isfinite(y).all()) or objective.scope != "row":
        raise ValueError(f"init_estimator cannot predict the raw scores of the loss {loss.name}.")
    if loss.multilabel and hasattr(estimator, "predict_proba"):
        raise TypeError("With a multilabel target, init_estimator must be a regressor.")
    y, exposure = loss.link.without_offset(y, targets.offset)  # Or it would be counted twice.
    weight = targets.weight if exposure is None else targets.weigh(exposure / exposure.mean())
    fit = _InitialFit(estimator, plan, objective, rows, team, y, weight)
    if not hasattr(estimator, "fit") or fit.is_constant:
        return fit.on_numbers()
    # Nothing that an estimator declares says whether it picks columns by name, so it is tried.
    ways: dict[str, Callable[[], Ensemble]] = {"numbers": fit.on_numbers, "table": fit.on_table}
    errors: dict[str, Exception] = {}
    for form in inputs.forms(estimator, plan.schema, rows):
        try:
            return ways[form]()
        except UNREADABLE as error:
            errors[form] = error
    if "table" not in errors:
        raise errors["numbers"]
    raise inputs.refusal(estimator, plan, errors) from errors["table"]


@dataclass(frozen=True, eq=False)
class _InitialFit:
    """Fits the ``init_estimator`` on one fold's rows.

    Attributes:
        y: The target less the offset, of shape ``(rows, columns)``, with classes one-hot.
    """

    estimator: BaseEstimator
    plan: Plan
    objective: Objective
    rows: Rows
    team: Team
    y: np.ndarray
    weight: np.ndarray | None

    @property
    def is_constant(self) -> bool:
        constants = ConstantEstimator | DummyRegressor | DummyClassifier
        return isinstance(self.estimator, constants)

    def on_numbers(self) -> Ensemble:
        """On a view of the feature matrix, as a learner would be."""
        plan, rows, estimator = self.plan, self.rows, self.estimator
        is_direct = plan.loss.link.is_identity and self.y.shape[1] == plan.loss.n_outputs
        is_direct &= plan.loss.n_outputs == 1 or not plan.monotone.any()
        if is_direct and not self.is_constant and not isinstance(estimator, FrozenEstimator):
            n_outputs = plan.loss.n_outputs
            (member,) = read_members(
                [estimator], False, plan.schema, plan.monotone, rows, n_outputs
            )
            return self._as_learner(member)
        self._check()
        free = np.array([0]) if self.is_constant else np.flatnonzero(plan.monotone == 0)
        if not len(free):
            raise ValueError(f"init_estimator {estimator!r} cannot honour monotone.")
        takes = capabilities(estimator)
        view = View.learn(rows.X, plan.schema.levels, free, takes, repr(estimator))
        return self._model(view, view(rows.X))

    def on_table(self) -> Ensemble:
        """On the user's own columns."""
        self._check()
        original = self.rows.targets.original
        pick = Pick(inputs.columns(self.estimator, self.plan), original.library)
        return self._model(pick, pick(original))

    def _check(self) -> None:
        link, estimator = self.plan.loss.link, self.estimator
        if not hasattr(estimator, "fit"):
            raise TypeError(f"With the {link.name} link, init_estimator must be an estimator.")
        if hasattr(estimator, "predict_proba") and not link.gives_probabilities:
            raise TypeError(f"With the {link.name} link, init_estimator must be a regressor.")
        if isinstance(estimator, FrozenEstimator):
            if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
                raise TypeError("A frozen classifier needs predict_proba to be an init_estimator.")
        elif self.rows.targets.weight is not None and weight_keyword(estimator) is None:
            raise ValueError(f"init_estimator {estimator!r} cannot honour sample_weight.")

    def _fitted(self, X: Any) -> tuple[BaseEstimator, np.ndarray | None]:
        """A fitted estimator, and the `Guess.classes` of one that was fitted on labels."""
        estimator, classes = self.estimator, self.rows.targets.classes
        classifies = hasattr(estimator, "predict_proba")
        if isinstance(estimator, FrozenEstimator):
            fitted = estimator.fit(X, self.y).estimator  # This only checks that it is fitted.
            has_labels = classifies and hasattr(fitted, "classes_")
            return fitted, _place_classes(fitted.classes_, classes) if has_labels else None
        fitted, keyword = clone(estimator, safe=False), weight_keyword(estimator)
        if seeds := unseeded(fitted):
            fitted.set_params(**dict.fromkeys(seeds, self.plan.seed))
        weights = {} if self.weight is None or keyword is None else {keyword: self.weight}
        fit_estimator(
            fitted, X, self.rows.targets.y if classifies else links.flat(self.y), **weights
        )
        return fitted, None

    def _model(self, reader: View | Pick, X: Any) -> Ensemble:
        """From the estimator, fitted on the `X` that the `reader` gave."""
        link, rows, objective = self.plan.loss.link, self.rows, self.objective
        fitted, classes = self._fitted(X)
        ones = np.ones(self.plan.loss.n_outputs)
        outputs = ones if link.is_log_odds else link.located(len(ones)) * 1.0
        # Where its scale says all, raw scores need no link that a model file might lack.
        inverse = link if link.has_own_inverse else links.get(BY_SCALE[link.scale])
        start = objective.calibration.start * (1 - outputs)

        def model_from(floor: float) -> Ensemble:
            step = Guess(fitted, inverse, outputs, floor, classes)
            if isinstance(reader, Pick):
                return Ensemble(start, table_init=[TableTerm(reader, step, ones)])
            if self.is_constant:
                return Ensemble(start + step.predict(X[:1])[0])
            return Ensemble(start, [Term(reader, step, ones)])

        # Predicting also shows whether a frozen estimator can read this form of the table.
        models = map(model_from, self._floors(fitted, X))
        scored = [(model, model.scores(rows, link)) for model in models]
        if len(scored) > 1:
            scored.sort(key=lambda pair: objective.mean(rows.targets, pair[1], self.team))
        model, raw = scored[0]
        if link.in_units or rows.targets.offset is None:
            return model
        # Under a link the offset cannot be taken off the target exactly, so the level is refitted.
        shift = best_constant(objective, rows.targets, raw, self.team)
        return replace(model, start=model.start + shift)

    def _floors(self, fitted: BaseEstimator, X: Any) -> list[float]:
        """The values of `Guess.floor` to try."""
        link, sizes = self.plan.loss.link, np.abs(self.y).mean(axis=0)
        if link.in_units or (link.scale == "other" and self.y.min() < 0):
            return [-np.inf]
        # The smallest target sets the floor, and so does the rarest class, which may be the first.
        sizes = np.append(sizes, 1 - sizes) if link.scale == "logit" else sizes
        size = np.min(sizes, where=sizes > 0, initial=sizes.max())
        floor = FLOORS[0] * size
        if self.is_constant or hasattr(fitted, "predict_proba"):
            return [floor]
        least = np.min(fitted.predict(X))
        if least > 0:  # Amounts may span more orders of magnitude than the floor allows for.
            return [floor] if least >= floor else [floor, FLOORS[0] * least]
        # It knows nothing of the link, so its predictions near zero are far too low.
        return [share * size for share in FLOORS]

    def _as_learner(self, member: Member) -> Ensemble:
        """One full step towards the target, so that adapters make plain data of it."""
        plan, rows, y = self.plan, self.rows, self.y
        hessian = rows.targets.weigh(np.broadcast_to(1.0, y.shape))
        gradient = np.asfortranarray(-rows.targets.weigh(y))
        unit = hessian.mean(axis=0)
        view, data = view_for(member, plan, rows, unit, (gradient, hessian), self.team)
        with boundary.Blame("init_estimator", member.name):
            if member.outputs is not None:
                raise ValueError("it must predict all outputs.")
            proposer = member.learner.prepare(data)
            proposal = proposer.propose(gradient, hessian, Sample(seed=plan.seed))
            boundary.check_proposal(proposal, y.shape)
        return Ensemble(np.zeros(y.shape[1]), [Term(view, proposal.step, proposal.scale)])


def _place_classes(own: np.ndarray, classes: np.ndarray | None) -> np.ndarray | None:
    """`Guess.classes`, for an estimator with its `own` labels."""
    if classes is None:
        return None
    known = {label: place for place, label in enumerate(classes)}
    places = np.array([known.get(label, -1) for label in own], dtype=np.int64)
    if np.count_nonzero(places >= 0) == min(len(own), len(classes)):
        return places
    if (places < 0).all() and list(own) == list(range(len(classes))):  # Fitted on positions.
        return None
    theirs, ours = (np.asarray(labels)[:SHOWN_CLASSES].tolist() for labels in (own, classes))
    raise ValueError(f"Its classes, {theirs}, are not those of y, {ours}.")
