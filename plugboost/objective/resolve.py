"""Each form of loss behind one interface: functions of the targets and the raw scores."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from plugboost import links, registry
from plugboost.base.checks import check_names, check_number
from plugboost.losses.contract import Loss, defines
from plugboost.losses.functions import Function, TrainData
from plugboost.losses.starboost import EQUIVALENTS
from plugboost.objective.signature import WEIGHT_NAMES, Caller, bind, optional_names
from plugboost.table.targets import MAX_OUTPUTS, Targets, refuse_rows

Formula = Callable[[np.ndarray, np.ndarray, Targets], Any]
CLOSURE_ADVICE = (
    "If it uses an array from outside, with one entry a training row, put that column in X, list "
    "it in extra=, and take it as an argument of that name."
)


@dataclass(eq=False)
class ResolvedLoss:
    """A loss, ready to call. Each formula takes ``(y, raw, targets)``; any may be absent.

    Attributes:
        source: The `Loss`, or the user's function or object.
        traits: The `Loss` whose attributes and optional methods apply.
        mean: The mean loss, where per-row values are not to be had.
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


def as_loss(spec: object) -> Any:
    """The object or function that a fit uses for `spec`."""
    loss = registry.resolve("loss", spec)
    return EQUIVALENTS[type(loss)]() if type(loss) in EQUIVALENTS else loss


def resolve_loss(
    spec: Any, targets: Targets, n_classes: int | None, adapt: bool = True
) -> ResolvedLoss:
    """Tell which form a loss is in, and check that it suits the targets."""
    loss = as_loss(spec)
    name = registry.label("loss", loss.function if isinstance(loss, Function) else spec)
    if isinstance(loss, Loss) and (defines(loss, "value") or defines(loss, "derivatives")):
        return _from_class(copy.copy(loss), name, targets, n_classes, adapt)
    if callable(loss) and hasattr(loss, "gradient"):
        return _from_starboost(loss, name, targets, n_classes)
    if isinstance(loss, Loss):
        raise TypeError(f"The loss {name} must define value(y, raw).")
    return _from_function(
        loss if isinstance(loss, Function) else Function(loss), name, targets, n_classes
    )


def _blank(
    loss: Any, name: str, link: str | None, n_outputs: int, n_classes: int | None
) -> ResolvedLoss:
    found = links.get(link or ("softmax" if n_classes else "identity"))
    if n_classes:
        if not found.gives_probabilities or (n_classes > 2 and not found.joint):
            raise ValueError(
                f"The loss {name} has the {found.name} link, which cannot give the probabilities "
                f"of {n_classes} classes. A classifier needs the softmax or, for two, the sigmoid."
            )
        n_outputs = 1 if n_classes == 2 else n_classes
    n_outputs = found.n_outputs or n_outputs
    check_number("The number of outputs", n_outputs, 1, MAX_OUTPUTS, integer=True)
    if found.gives_probabilities and n_outputs == 1:
        found = links.get("sigmoid")
    return ResolvedLoss(loss, name, found, n_outputs, n_classes)


def _from_class(
    loss: Loss, name: str, targets: Targets, n_classes: int | None, adapt: bool
) -> ResolvedLoss:
    who = f"The loss {name}"
    check_names([loss.scope], ["row", "group", "all"], f"scope of the loss {name}")
    if loss.scope == "group" and targets.group is None:
        raise ValueError(f"{who} compares rows within groups: name their column with group=.")
    link = loss.link if defines(loss, "link") else None
    resolved = _blank(loss, name, link, loss.outputs(targets.y), n_classes)
    check_targets(replace(resolved, traits=loss), targets)
    offset = {"offset": targets.offset} if "offset" in optional_names(loss.adapt) else {}
    resolved.source = resolved.traits = (
        loss.adapt(targets.y, targets.weight, **offset) if adapt else loss
    )
    for method in ("value", "derivatives"):
        if defines(loss, method):
            caller = Caller(
                getattr(resolved.source, method), targets, who, weighs=loss.scope != "row"
            )
            setattr(resolved, method, caller)
    return resolved


def check_targets(resolved: ResolvedLoss, targets: Targets) -> None:
    """Refuse targets outside the loss's domain."""
    if targets.y.ndim == 2 and resolved.link.n_outputs:
        raise ValueError(
            f"The loss {resolved.name} takes one target column, not {targets.y.shape[1]}."
        )
    if not resolved.n_classes:
        problem = f"The loss {resolved.name} needs targets that are {resolved.traits.domain}"
        refuse_rows(~np.atleast_1d(resolved.traits.valid(targets.y)), targets.index, problem)


def _from_starboost(loss: Any, name: str, targets: Targets, n_classes: int | None) -> ResolvedLoss:
    link = loss.link if defines(loss, "link") else None
    resolved = _blank(loss, name, link, Loss().outputs(targets.y), n_classes)
    resolved.traits.default_init_estimator = getattr(loss, "default_init_estimator", None)
    resolved.traits.tree_line_searcher = getattr(loss, "tree_line_searcher", None)

    def derivatives(y: np.ndarray, raw: np.ndarray, _: Targets) -> Any:
        if n_classes:
            raw = links.flat(resolved.link.predict(raw.reshape(len(raw), -1)))
        return loss.gradient(one_hot(y, n_classes), raw), None

    resolved.derivatives = derivatives
    resolved.mean = lambda y, raw, _: loss(one_hot(y, n_classes), raw)
    return resolved


def one_hot(y: np.ndarray, n_classes: int | None) -> np.ndarray:
    """Targets in the shape of the predictions: one column a class, if there are more than two."""
    if not n_classes or n_classes == 2:
        return y
    return (y[:, None] == np.arange(n_classes)).astype(np.float64)


def is_pair(answer: Any, shape: tuple[int, ...]) -> bool:
    """Whether a loss's answer is a gradient and a hessian, for raw scores of this shape."""
    if isinstance(answer, tuple | list):
        return len(answer) == 2 and (isinstance(answer, tuple) or np.ndim(answer[0]) > 0)
    return np.shape(answer) == (2, *shape)


def _from_function(
    loss: Function, name: str, targets: Targets, n_classes: int | None
) -> ResolvedLoss:
    """Call the function once, to see whether it gives values or derivatives."""
    resolved = _blank(loss, name, loss.link, loss.n_outputs or Loss().outputs(targets.y), n_classes)
    if loss.n_outputs not in (None, resolved.n_outputs):
        raise ValueError(
            f"The loss {name} needs n_outputs={resolved.n_outputs}, not {loss.n_outputs}."
        )
    raw = links.flat(np.random.default_rng(0).random((len(targets), resolved.n_outputs)))
    extra, roles = ({}, {}) if loss.native else _lightgbm_arguments(loss.function, targets)
    call, answer = partial(_call_objective, loss, extra, roles or {}), None
    if roles is not None:
        try:
            answer = trial_call(name, call, targets, raw)
        except ValueError:
            if not roles:  # Otherwise its arguments may only mean something else.
                raise
    if is_pair(answer, raw.shape):
        weighted = targets.weight is not None and _applies_weights(call, targets, raw, answer)
        resolved.derivatives = partial(_unweighted, call) if weighted else call
        resolved.traits.trust_hessian = loss.trust_hessian
        if targets.group is not None and (loss.native or "group" in (roles or {}).values()):
            resolved.traits.scope = "group"
    elif loss.native:
        raise ValueError(f"The objective {name} must return (grad, hess) of shape {raw.shape}.")
    else:
        caller = Caller(loss.function, targets, f"The loss {name}", weighs=False)
        resolved.value = lambda y, raw, targets: caller(y.copy(), raw.copy(order="K"), targets)
    return resolved


def trial_call(name: str, formula: Formula, targets: Targets, raw: np.ndarray) -> Any:
    """A formula's answer, or its failure with what is likeliest to have caused that."""
    try:
        with np.errstate(all="ignore"):
            return formula(targets.y, raw, targets)
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"The loss {name} failed with y of shape {targets.y.shape} and raw of shape "
            f"{raw.shape}: {str(error).strip()}. {CLOSURE_ADVICE}"
        ) from error


def _lightgbm_arguments(
    function: Callable[..., Any], targets: Targets
) -> tuple[dict[str, str], dict[str, str] | None]:
    """The arguments that get extra columns, and the others' roles: None if those are ambiguous."""
    extra, left = bind(function, targets.extra)
    known = (*WEIGHT_NAMES, "group")
    further = left + [n for n in optional_names(function) if n in known and n not in extra]
    unused = set(targets.extra) - set(extra.values())
    if len(further) > 2 or (unused and set(left) - set(known)):
        return extra, None
    by_place = dict(zip(further, ("weight", "group"), strict=False))
    by_name = dict.fromkeys(WEIGHT_NAMES, "weight") | {"group": "group"}
    return extra, {name: by_name.get(name, role) for name, role in by_place.items()}


def _call_objective(
    loss: Function,
    extra: dict[str, str],
    roles: dict[str, str],
    y: np.ndarray,
    raw: np.ndarray,
    targets: Targets,
) -> Any:
    """Call as LightGBM would. Its objectives may write to their arguments, so they get copies."""
    y, raw = y.copy(), raw.copy(order="K")
    sizes = None
    if targets.group is not None and (roles or loss.native):
        sizes = np.diff(np.flatnonzero(np.diff(targets.group, prepend=-1, append=-1)))
    if loss.native:
        return loss.function(raw, TrainData(y, copy.copy(targets.weight), sizes))
    given: dict[str, Any] = {name: targets.extra[column] for name, column in extra.items()}
    for name, role in roles.items():
        given[name] = sizes if role == "group" else targets.weigh(np.ones(len(y)))
    return loss.function(y, raw, **given)


def _applies_weights(call: Formula, targets: Targets, raw: np.ndarray, answer: Any) -> bool:
    """An objective that is offered the weights may still ignore them."""
    with np.errstate(all="ignore"):
        other = call(targets.y, raw, replace(targets, weight=np.linspace(1, 2, len(targets))))
    return not np.array_equal(answer[0], other[0], equal_nan=True) and np.array_equal(
        answer[0], call(targets.y, raw, targets)[0], equal_nan=True
    )


def _unweighted(call: Formula, y: np.ndarray, raw: np.ndarray, targets: Targets) -> Any:
    """Take the weights back out, so that the core applies them to every loss alike."""
    parts = call(y, raw, targets)
    if targets.weight is None:
        return parts
    return [(np.transpose(p) / targets.weight).T if np.shape(p) == raw.shape else p for p in parts]
