"""Nested parameters (``base_estimator__max_leaves``) for components in any of their forms."""

import copy
from typing import Any

from plugboost import registry
from plugboost.component import check_names

KINDS = {
    "loss": "loss",
    "base_estimator": "learner",
    "init_estimator": "learner",
    "line_searcher": "line searcher",
    "eval_metric": "metric",
    "selection": "selector",
}


def get_nested(kind: str, spec: Any) -> dict[str, Any]:
    """The parameters inside a component, or inside each member of a list, by position."""
    if isinstance(spec, list | tuple):
        return {
            f"{position}__{name}": value
            for position, member in enumerate(spec)
            for name, value in get_nested(kind, member).items()
        }
    try:
        component = registry.resolve(kind, spec)
    except (ValueError, TypeError):
        return {}  # As in scikit-learn, it is `fit` that reports a bad parameter.
    return component.get_params() if hasattr(component, "get_params") else {}


def set_nested(kind: str, spec: Any, key: str, value: Any) -> Any:
    """A copy of `spec` with one parameter changed.

    In a list, the key starts with a member's position or name; without either it
    reaches every member that has such a parameter.
    """
    if not isinstance(spec, list | tuple):
        component = copy.deepcopy(registry.resolve(kind, spec))
        if not hasattr(component, "set_params"):
            raise ValueError(f"Cannot set {key!r}: the {kind} {spec!r} has no parameters.")
        return component.set_params(**{key: value})
    head, _, rest = key.partition("__")
    names = [registry.label(kind, member).partition("(")[0].lower() for member in spec]
    chosen = [i for i, name in enumerate(names) if head.lower() in (str(i), name)]
    if not chosen:
        inside = [get_nested(kind, member) for member in spec]
        check_names([key], {name for params in inside for name in params}, "parameter of the list")
        chosen, rest = [i for i, params in enumerate(inside) if key in params], key
    members = list(spec)
    for i in chosen:
        members[i] = set_nested(kind, spec[i], rest, value) if rest else value
    return members
