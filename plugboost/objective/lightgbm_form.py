"""A function that returns ``(gradient, hessian)``, called as LightGBM would call it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plugboost.losses.functions import Function, TrainData
from plugboost.objective.signature import (
    WEIGHT_NAMES,
    Formula,
    bind,
    is_pair,
    optional_names,
    trial_call,
)
from plugboost.table.targets import Targets


def as_objective(
    loss: Function, name: str, targets: Targets, raw: np.ndarray
) -> tuple[Formula, bool] | None:
    """Its unweighted derivatives, and whether it takes groups; None if it answers otherwise."""
    extra, roles = ({}, {}) if loss.native else _lightgbm_arguments(loss.function, targets)
    if roles is None:
        return None
    call = partial(_call_objective, loss, extra, roles)
    try:
        answer = trial_call(name, call, targets, raw)
    except ValueError:
        if roles:  # Its arguments may only mean something else.
            return None
        raise
    if not is_pair(answer, raw.shape):
        return None
    if targets.weight is not None and _applies_weights(call, targets, raw, answer):
        call = partial(_unweighted, call)
    return call, loss.native or "group" in roles.values()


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
