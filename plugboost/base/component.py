"""What all pluggable components share: parameters, and the text that can stand for one."""

import ast
import copy
import difflib
import importlib
import inspect
import numbers
import re
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Self

import numpy as np

MAX_SPEC_LENGTH = 10_000
NAME = re.compile(r"[\w.-]+")
_SPEC = re.compile(rf"((?:{NAME.pattern}:)?{NAME.pattern})\s*(\(.*\))?", re.DOTALL)


class Component:
    """An object whose constructor's arguments are its parameters, as in scikit-learn."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in keywords(type(self)) if hasattr(self, name)}
        nested = {
            f"{name}__{key}": inner
            for name, value in own.items()
            if deep and hasattr(value, "get_params") and not isinstance(value, type)
            for key, inner in value.get_params().items()
        }
        return own | nested

    def set_params(self, **params: Any) -> Self:
        """Change parameters by running the constructor again, so that its checks apply."""
        own = self.get_params(deep=False)
        for key, value in sorted(params.items()):
            name, _, inner = key.partition("__")
            if not takes_any_keyword(type(self)):
                check_names([name], keywords(type(self)), f"keyword of {type(self).__name__}")
            if inner and not hasattr(own.get(name), "set_params"):
                raise ValueError(f"Cannot set {key!r}: {name} has no parameters.")
            own[name] = own[name].set_params(**{inner: value}) if inner else value
        type(self).__init__(self, **own)
        return self

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        defaults = keywords(type(self))
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params(deep=False).items()
            if name not in defaults or repr(value) != repr(defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"


def keywords(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters of a function or constructor."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def parse(spec: str) -> tuple[str, dict[str, Any]]:
    """Split ``"quantile(alpha=0.9)"`` into a name and literal keywords. Nothing is evaluated."""
    if len(spec) > MAX_SPEC_LENGTH:
        raise ValueError(f"A component's text is limited to {MAX_SPEC_LENGTH:,} characters.")
    problem = f"Cannot read {spec!r}: write a name, or name(keyword=literal, ...)."
    match = _SPEC.fullmatch(spec.strip())
    if match is None:
        raise ValueError(problem)
    try:
        call = ast.parse("f" + (match[2] or "()"), mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            given = {k.arg: ast.literal_eval(k.value) for k in call.keywords if k.arg}
            if len(given) == len(call.keywords):
                return match[1], given
    except (
        SyntaxError,
        ValueError,
        TypeError,
        OverflowError,
        MemoryError,
        RecursionError,
    ) as error:
        raise ValueError(problem) from error
    raise ValueError(problem)


def check_names(given: Iterable[Any], known: Iterable[Any], what: str, note: str = "") -> None:
    """Refuse the first of `given` that is not `known`, and offer the nearest ones."""
    known = list(known)
    for name in given:
        if name not in known:
            options = [str(option) for option in known]
            near = difflib.get_close_matches(str(name), options)
            hint = f"Did you mean {' or '.join(map(repr, near))}?"
            listing = (
                f"Known: {', '.join(options[:30]) or 'none'}{', ...' if options[30:] else '.'}"
            )
            raise ValueError(f"Unknown {what}: {name!r}. {hint if near else listing}{note}")


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = float("inf"),
    *,
    integer: bool = False,
    above: bool = False,
) -> None:
    """Refuse a parameter outside ``[low, high]``, or outside ``(low, high]`` with `above`."""
    limits = f"{'above' if above else 'at least'} {low:,}"
    limits += f" and at most {high:,}" if high < float("inf") else ""
    problem = f"{name} must be {'an integer' if integer else 'a number'} {limits}, not {value!r}."
    kind = numbers.Integral if integer else numbers.Real
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(problem)
    number: Any = value.item() if isinstance(value, np.generic) else value
    if not low <= number <= min(high, sys.float_info.max) or (above and number == low):
        raise ValueError(problem)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module} ({error}). In a clone of plugboost, run: "
            f'pip install ".[{extra}]" (the extra plugboost[{extra}])'
        ) from error
