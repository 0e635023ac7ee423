"""Nested parameters (``base_estimator__max_leaves``) for components in any of their forms."""

import copy
from typing import Any

from plugboost import registry
from plugboost.base.checks import check_names
from plugboost.learners.contract import Learner
from plugboost.learners.estimator import EstimatorLearner
from plugboost.metrics.scorer import metric_kind

KINDS = {
    "loss": "loss",
    "base_estimator": "learner",
    "init_estimator": "learner",
    "line_searcher": "line searcher",
    "eval_metric": "metric",
    "selection": "selector",
    "sampler": "sampler",
}


def get_nested(kind: str, spec: Any) -> dict[str, Any]:
    """The parameters inside a component, or inside each member of a list, by position."""
    if isinstance(spec, list | tuple):
        found = {str(position): member for position, member in enumerate(spec)}
        for position, member in enumerate(spec):
            found |= {
                f"{position}__{key}": value for key, value in get_nested(kind, member).items()
            }
        return found
    try:
        component = _resolve(kind, spec)
    except (ValueError, TypeError, ImportError):
        return {}  # As in scikit-learn, it is `fit` that reports a bad parameter.
    return component.get_params() if hasattr(component, "get_params") else {}


def set_nested(kind: str, spec: Any, key: str, value: Any) -> Any:
    """A copy of `spec` with one parameter changed.

    In a list, the key starts with a member's position or name; without either it
    reaches every member that has such a parameter.
    """
    if isinstance(spec, list | tuple):
        return _set_in_members(kind, list(spec), key, value)
    component = copy.deepcopy(_resolve(kind, spec))
    if kind == "learner" and key in registry.LEARNER_LIMITS:
        component = component if isinstance(component, Learner) else EstimatorLearner(component)
        setattr(component, key, value)
    elif hasattr(component, "set_params"):
        component.set_params(**{key: value})
    else:
        raise ValueError(f"Cannot set {key!r}: the {kind} {spec!r} has no parameters.")
    return component


def _set_in_members(kind: str, members: list[Any], key: str, value: Any) -> list[Any]:
    inside = [get_nested(kind, member) for member in members]
    chosen, rest = [i for i, params in enumerate(inside) if key in params], key
    if not chosen:
        head, _, rest = key.partition("__")
        names = [registry.label(kind, member).partition("(")[0].lower() for member in members]
        chosen = [i for i, name in enumerate(names) if head.lower() in (str(i), name)]
        if not chosen:
            known = dict.fromkeys([*names, *(name for params in inside for name in params)])
            check_names([key], known, "member or parameter of the list")
    for i in chosen:
        members[i] = set_nested(kind, members[i], rest, value) if rest else value
    return members


def _resolve(kind: str, spec: Any) -> Any:
    return registry.resolve(metric_kind(spec) if kind == "metric" else kind, spec)
