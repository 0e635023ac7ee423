"""Each form of loss behind one interface: functions of the targets and the raw scores."""

import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from plugboost import links, registry
from plugboost.base.checks import check_names
from plugboost.losses.contract import Loss, defines
from plugboost.losses.functions import Function
from plugboost.losses.starboost import EQUIVALENTS
from plugboost.objective.layout import probe_scores, read_layout
from plugboost.objective.lightgbm_form import as_objective
from plugboost.objective.signature import (
    Caller,
    Formula,
    is_pair,
    optional_names,
    trial_call,
)
from plugboost.table.targets import Targets, refuse_rows

INFINITE = "y contains NaN or infinity"


@dataclass(eq=False)
class ResolvedLoss:
    """A loss, ready to call. Each formula takes ``(y, raw, targets)``; any may be absent.

    Attributes:
        source: The `Loss`, or the user's function or object.
        traits: The `Loss` whose attributes and optional methods apply.
        mean: The mean loss, where per-row values are not to be had.
        shared: The outputs that are one number for all rows.
        multilabel: Whether each column of the target is a label, with two classes of its own.
    """

    source: Any
    name: str
    link: links.Link
    n_outputs: int
    n_classes: int | None
    traits: Loss = field(default_factory=Loss)
    value: Formula | None = None
    derivatives: Formula | None = None
    mean: Formula | None = None
    shared: tuple[int, ...] = ()
    multilabel: bool = False

    @property
    def free(self) -> np.ndarray:
        """For each output, whether it may differ between rows."""
        return np.array([output not in self.shared for output in range(self.n_outputs)])

    def under(self, link: links.Link | None) -> "ResolvedLoss":
        """The loss of rounded scores, if this is a link that rounds them."""
        if link is None or not link.rounds_scores or not self.link.is_identity:
            return self
        cost = self.value
        value = cost and (lambda y, raw, targets: cost(y, link.predict(raw), targets))
        return replace(self, link=link, value=value)

    def predicts_each(self, y: np.ndarray) -> bool:
        """Whether every column of `y` is predicted, and none describes another, as a flag does."""
        return y.ndim == 1 or (not self.link.n_outputs and y.shape[1] == self.free.sum())


def as_loss(spec: object) -> Any:
    """The object or function that a fit uses for `spec`."""
    loss = registry.resolve("loss", spec)
    return EQUIVALENTS[type(loss)]() if type(loss) in EQUIVALENTS else loss


def is_ordered(spec: object) -> bool:
    """Whether a classifier with this loss takes its classes to have an order."""
    link = links.of_loss(as_loss(spec))
    return link is not None and link.ordered


def resolve_loss(
    spec: object, targets: Targets, n_classes: int | None, adapt: bool = True
) -> ResolvedLoss:
    """Tell which form a loss is in, and check that it suits the targets.

    With `n_classes`, a target of several columns is multilabel.
    """
    loss = as_loss(spec)
    name = registry.label("loss", loss.function if isinstance(loss, Function) else spec)
    if isinstance(loss, Loss) and (defines(loss, "value") or defines(loss, "derivatives")):
        return _from_class(copy.copy(loss), name, targets, n_classes, adapt)
    if callable(loss) and hasattr(loss, "gradient"):
        resolved = _from_starboost(loss, name, targets, n_classes)
    elif isinstance(loss, Loss):
        raise TypeError(f"The loss {name} must define value(y, raw).")
    else:
        loss = loss if isinstance(loss, Function) else Function(loss)
        resolved = _from_function(loss, name, targets, n_classes)
    _check_infinities(resolved, targets)
    return resolved


def _blank(
    loss: object, name: str, asked: int | None, y: np.ndarray, n_classes: int | None
) -> ResolvedLoss:
    link, n_outputs, shared = read_layout(
        f"The loss {name}", links.of_loss(loss), asked, getattr(loss, "shared", ()), y, n_classes
    )
    multilabel = bool(n_classes) and y.ndim == 2
    return ResolvedLoss(
        loss, name, link, n_outputs, n_classes, shared=shared, multilabel=multilabel
    )


def with_all_classes(y: np.ndarray, n_classes: int | None) -> np.ndarray:
    """A classifier's targets with a row for each class that they lack, for a loss that counts."""
    if not n_classes or y.ndim == 2:
        return y
    return np.append(y, np.flatnonzero(np.bincount(y.astype(np.intp), minlength=n_classes) == 0))


def _from_class(
    loss: Loss, name: str, targets: Targets, n_classes: int | None, adapt: bool
) -> ResolvedLoss:
    who = f"The loss {name}"
    check_names([loss.scope], ["row", "group", "all"], f"scope of the loss {name}")
    if loss.scope == "group" and targets.group is None:
        raise ValueError(f"{who} compares rows within groups: name their column with group=.")
    _check_domain(loss, name, targets, n_classes)
    if adapt:
        offset = {"offset": targets.offset} if "offset" in optional_names(loss.adapt) else {}
        try:
            with np.errstate(invalid="ignore"):  # Infinite targets are judged further on.
                loss = loss.adapt(targets.y, targets.weight, **offset)
        except ValueError:
            if not loss.target_columns or targets.y.ndim == 1:
                refuse_rows(np.isinf(targets.y), targets.index, INFINITE)
            raise
    asked = (
        loss.outputs(with_all_classes(targets.y, n_classes)) if defines(loss, "outputs") else None
    )
    resolved = _blank(loss, name, asked, targets.y, n_classes)
    resolved.traits = loss
    # A loss that names the softmax tells two classes from more by the shape of the scores.
    named = links.of_loss(loss)
    by_label = resolved.multilabel and named is not None and named.is_softmax
    for method in ("value", "derivatives"):
        if defines(loss, method):
            caller = Caller(getattr(loss, method), targets, who, weighs=loss.scope != "row")
            setattr(resolved, method, partial(_by_label, caller) if by_label else caller)
    _check_infinities(resolved, targets)
    return resolved


def _by_label(formula: Formula, y: np.ndarray, raw: np.ndarray, targets: Targets) -> Any:
    """A formula for two classes, on each label in turn."""

    def joined(columns: Any) -> np.ndarray | None:
        if columns[0] is None:
            return None
        return np.array([np.broadcast_to(column, len(y)) for column in columns]).T

    answers = [formula(*pair, targets) for pair in zip(y.T, raw.T, strict=True)]
    if is_pair(answers[0], (len(y),)):
        return tuple(map(joined, zip(*answers, strict=True)))
    return np.array(answers).T


def check_targets(resolved: ResolvedLoss, targets: Targets) -> None:
    """Refuse targets outside the loss's domain."""
    _check_domain(resolved.traits, resolved.name, targets, resolved.n_classes)
    _check_infinities(resolved, targets)


def _check_domain(loss: Loss, name: str, targets: Targets, n_classes: int | None) -> None:
    y, wanted = targets.y, loss.target_columns
    if wanted not in (None, found := 1 if y.ndim == 1 else y.shape[1]):
        count = {1: "one target column", 2: "two target columns"}.get(wanted)
        what = f", which are {loss.domain}" if wanted != 1 and defines(loss, "domain") else ""
        raise ValueError(
            f"The loss {name} takes {count or f'{wanted} target columns'}{what}, not {found}."
        )
    if not n_classes:
        problem = f"The loss {name} needs targets that are {loss.domain}"
        refuse_rows(~np.atleast_1d(loss.valid(y)), targets.index, problem)


def _check_infinities(resolved: ResolvedLoss, targets: Targets) -> None:
    """An infinite target is a bound, to a loss that expects one and has a finite answer for it."""
    y, traits = targets.y, resolved.traits
    if not (infinite := np.isinf(y)).any():
        return
    formula = resolved.value or resolved.derivatives
    says_so = resolved.value and defines(traits, "valid") and traits.scope == "row"
    if formula and (says_so or not resolved.predicts_each(y)):
        raw = np.tile(probe_scores(resolved.n_outputs)[0], (len(y), 1))
        answer = trial_call(resolved.name, formula, targets, links.flat(raw))
        found = np.reshape(answer if resolved.value else answer[0], (len(y), -1))
        finite = np.isfinite(found).min(axis=1)
        # So far from the targets, a formula may overflow for all rows, and then this says nothing.
        is_mute = not finite.any() and not resolved.predicts_each(y)
        if is_mute or finite[infinite.reshape(len(y), -1).any(axis=1)].any():
            return
    refuse_rows(infinite, targets.index, INFINITE)


def _from_starboost(loss: Any, name: str, targets: Targets, n_classes: int | None) -> ResolvedLoss:
    resolved = _blank(loss, name, None, targets.y, n_classes)
    resolved.traits.default_init_estimator = getattr(loss, "default_init_estimator", None)
    resolved.traits.tree_line_searcher = getattr(loss, "tree_line_searcher", None)

    def derivatives(y: np.ndarray, raw: np.ndarray, _: Targets) -> Any:
        if n_classes:
            raw = links.flat(resolved.link.predictions(raw.reshape(len(raw), -1)))
        return loss.gradient(one_hot(y, n_classes), raw), None

    resolved.derivatives = derivatives
    resolved.mean = lambda y, raw, _: loss(one_hot(y, n_classes), raw)
    return resolved


def one_hot(y: np.ndarray, n_classes: int | None) -> np.ndarray:
    """Targets in the shape of the predictions: one column a class, if there are more than two."""
    if not n_classes or n_classes == 2:
        return y
    return (y[:, None] == np.arange(n_classes)).astype(np.float64)


def _from_function(
    loss: Function, name: str, targets: Targets, n_classes: int | None
) -> ResolvedLoss:
    """Call the function once, to see whether it gives values or derivatives."""
    resolved = _blank(loss, name, loss.n_outputs, targets.y, n_classes)
    raw = links.flat(np.random.default_rng(0).random((len(targets), resolved.n_outputs)))
    if (found := as_objective(loss, name, targets, raw)) is not None:
        resolved.derivatives, takes_groups = found
        resolved.traits.trust_hessian = loss.trust_hessian
        if targets.group is not None and takes_groups:
            resolved.traits.scope = "group"
    elif loss.native:
        raise ValueError(f"The objective {name} must return (grad, hess) of shape {raw.shape}.")
    else:
        caller = Caller(loss.function, targets, f"The loss {name}", weighs=False)
        resolved.value = lambda y, raw, targets: caller(y.copy(), raw.copy(order="K"), targets)
    return resolved
