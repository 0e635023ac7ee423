"""Nested parameters (``base_estimator__max_leaves``) for components in any of their forms."""

import copy
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator

from plugboost import registry
from plugboost.base.checks import check_keywords
from plugboost.base.component import Translating
from plugboost.learners.contract import Learner
from plugboost.learners.estimator import EstimatorLearner
from plugboost.scoring.forms import metric_kind

KINDS = {
    "loss": "loss",
    "base_estimator": "learner",
    "init_estimator": "learner",
    "line_searcher": "line searcher",
    "eval_metric": "metric",
    "selection": "selector",
    "sampler": "sampler",
}


class Parameterised(Translating, BaseEstimator):
    """An estimator whose nested parameters reach into names and defaults, not only objects."""

    _defaults: dict[str, Any]

    def component(self, name: str) -> Any:
        """The parameter `name`, or the default that None stands for."""
        value = getattr(self, name)
        return self._defaults.get(name) if value is None else value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        found = super().get_params(deep=False)
        for name in found.keys() & KINDS.keys() if deep else ():
            nested = get_nested(KINDS[name], self.component(name))
            found |= {f"{name}__{key}": value for key, value in nested.items()}
        return found

    def set_params(self, **given: Any) -> Self:
        """As in scikit-learn, but if one parameter is refused, none changes."""
        staged = self.get_params(deep=False)
        for key in sorted(given, key=lambda key: key.count("__")):
            name, _, inner = key.partition("__")
            if name not in staged:
                inside = [full for full in self.get_params() if full.endswith(f"__{name}")]
                note = f" For that of a component, write {inside[0]}." if inside else ""
                check_keywords([name], staged, f"parameter of {type(self).__name__}", note)
            if not inner:
                staged[name] = given[key]
                continue
            spec = self._defaults.get(name) if staged[name] is None else staged[name]
            changed = set_nested(KINDS.get(name, name), spec, inner, given[key])
            if changed is not spec:  # Otherwise None goes on standing for the default.
                staged[name] = changed
        for name in {key.partition("__")[0] for key in given}:
            setattr(self, name, staged[name])
        return self


class AdaptiveMix(tuple[Any, ...]):
    """A default mix that depends on the table, with the changes that `set_params` made to it.

    As a tuple, it is the members that a typical table gets.

    Attributes:
        typical: Those members, unchanged.
        changes: By a member's position and a parameter's name; by "", what replaces the member.
    """

    typical: tuple[str, ...]
    changes: dict[int, dict[str, Any]]

    def __new__(cls, typical: Sequence[str], changes: Mapping[int, dict[str, Any]]) -> Self:
        members = [_changed(spec, changes.get(i, {})) for i, spec in enumerate(typical)]
        mix = super().__new__(cls, members)
        mix.typical, mix.changes = tuple(typical), {i: own for i, own in changes.items() if own}
        return mix

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.typical, self.changes)

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        return f"<the default mix, with {self.changes}>"

    @property
    def replacements(self) -> dict[int, Any]:
        """The members that the user has put in, by position."""
        return {i: self[i] for i, own in self.changes.items() if "" in own}

    def members(self, suited: Mapping[int, str]) -> list[Any]:
        """The mix for one table, from the learners that suit it, by their typical positions."""
        changed = {i: _changed(spec, self.changes.get(i, {})) for i, spec in suited.items()}
        return list((changed | self.replacements).values())

    def with_parameter(self, key: str, value: Any) -> "AdaptiveMix":
        changes = {i: dict(self.changes.get(i, {})) for i in range(len(self))}
        chosen, inner = _find_members("learner", self, key)
        for i in chosen:
            if not inner or "" in changes[i]:
                changes[i] = {"": set_nested("learner", self[i], inner, value) if inner else value}
            elif _has("learner", self.typical, key, value):  # Leave it to the table again.
                changes[i].pop(inner, None)
            else:
                changes[i][inner] = value
        return AdaptiveMix(self.typical, changes)


def _changed(spec: Any, changes: Mapping[str, Any]) -> Any:
    for key, value in changes.items():
        spec = set_nested("learner", spec, key, value) if key else value
    return spec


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
    """A copy of `spec` with one parameter changed; `spec` itself if it has that value.

    In a list, the key starts with a member's position or name; without either it
    reaches every member that has such a parameter.
    """
    if _has(kind, spec, key, value):
        return spec
    if isinstance(spec, AdaptiveMix):
        return spec.with_parameter(key, value)
    if isinstance(spec, list | tuple):
        members, (chosen, inner) = list(spec), _find_members(kind, spec, key)
        for i in chosen:
            members[i] = set_nested(kind, members[i], inner, value) if inner else value
        return members
    component = copy.deepcopy(_resolve(kind, spec))
    if kind == "learner" and key in registry.LEARNER_LIMITS:
        component = component if isinstance(component, Learner) else EstimatorLearner(component)
        setattr(component, key, value)
    elif hasattr(component, "set_params"):
        component.set_params(**{key: value})
    else:
        raise ValueError(f"Cannot set {key!r}: the {kind} {spec!r} has no parameters.")
    return component


def _has(kind: str, spec: Any, key: str, value: Any) -> bool:
    present = get_nested(kind, spec)
    return key in present and _is_same(present[key], value)


def _is_same(one: Any, other: Any) -> bool:
    """Plain data is compared by value, since a name is resolved afresh each time."""
    if one is other:
        return True
    if isinstance(one, numbers.Real) and isinstance(other, numbers.Real):
        return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return _is_same(list(one.items()), list(other.items()))
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_is_same, one, other))
    return isinstance(one, str) and one == other


def _find_members(kind: str, members: Sequence[Any], key: str) -> tuple[list[int], str]:
    """The positions that a key reaches, and its parameter there: "" for the members themselves."""
    inside = [get_nested(kind, member) for member in members]
    chosen, rest = [i for i, params in enumerate(inside) if key in params], key
    if not chosen:
        head, _, rest = key.partition("__")
        names = [registry.label(kind, member).partition("(")[0].lower() for member in members]
        chosen = [i for i, name in enumerate(names) if head.lower() in (str(i), name)]
        if not chosen:
            known = dict.fromkeys([*names, *(name for params in inside for name in params)])
            check_keywords([key], known, "member or parameter of the list")
    return chosen, rest


def _resolve(kind: str, spec: Any) -> Any:
    return registry.resolve(metric_kind(spec) if kind == "metric" else kind, spec)
