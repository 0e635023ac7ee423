"""What all pluggable components share: parameters, and the text that can stand for one."""

import ast
import copy
import inspect
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, Self

from plugboost.base.checks import check_keywords
from plugboost.base.lightgbm_names import LIGHTGBM_NAMES

# A model file may hold a spec, and Python's parser is not made for any size.
MAX_SPEC_LENGTH = 10_000
NAME = re.compile(r"[\w.-]+")
_SPEC = re.compile(rf"((?:{NAME.pattern}:)?{NAME.pattern})\s*(\(.*\))?", re.DOTALL)
_LAMBDA = re.compile(r"([(,]\s*)lambda(?=\s*=)")  # Other libraries' keyword, which Python reserves.


class _InitSignature:
    """A class's signature is that of its ``__init__``, though it inherits a ``__new__``."""

    def __get__(self, instance: object, cls: type[object]) -> inspect.Signature | None:
        if instance is not None:
            return None
        if cls.__init__ is object.__init__:
            return inspect.Signature()
        return _unbound_signature(cls.__init__)


@lru_cache(maxsize=256)  # A fit asks for the same few many times over, and each takes long to read.
def _unbound_signature(method: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(partial(method, None))


def _parameters(function: Callable[..., Any]) -> Iterable[inspect.Parameter]:
    if inspect.ismethod(function) and inspect.isfunction(function.__func__):
        return _unbound_signature(function.__func__).parameters.values()
    return inspect.signature(function).parameters.values()


class Translating:
    """A class whose constructor, if it lacks a keyword of LightGBM's, says what to write."""

    __signature__ = _InitSignature()

    def __new__(cls, *args: Any, **given: Any) -> Self:
        foreign = [name for name in given if name in LIGHTGBM_NAMES]
        if foreign and not takes_any_keyword(cls):
            try:
                check_keywords(foreign, keywords(cls), f"keyword of {cls.__name__}")
            except ValueError as error:
                raise TypeError(*error.args) from None  # As Python's own refusal is.
        if (args or given) and cls.__init__ is object.__init__:  # With a __new__, that takes any.
            raise TypeError(f"{cls.__name__}() takes no arguments.")
        return super().__new__(cls)


class Component(Translating):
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
        """Change parameters by running the constructor again. If that refuses, nothing changes."""
        own = self.get_params(deep=False)
        for key, value in sorted(params.items()):
            name, _, inner = key.partition("__")
            if not takes_any_keyword(type(self)):
                check_keywords([name], keywords(type(self)), f"keyword of {type(self).__name__}")
            if inner and not hasattr(own.get(name), "set_params"):
                raise ValueError(f"Cannot set {key!r}: {name} has no parameters.")
            own[name] = copy.deepcopy(own[name]).set_params(**{inner: value}) if inner else value
        changed = copy.copy(self)
        type(self).__init__(changed, **own)
        vars(self).update(vars(changed))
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
    parameters = _parameters(function)
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in _parameters(function))


def parse(spec: str) -> tuple[str, dict[str, Any]]:
    """Split ``"quantile(alpha=0.9)"`` into a name and literal keywords. Nothing is evaluated."""
    if len(spec) > MAX_SPEC_LENGTH:
        raise ValueError(f"A component's text is limited to {MAX_SPEC_LENGTH:,} characters.")
    problem = f"Cannot read {spec!r}: write a name, or name(keyword=literal, ...)."
    match = _SPEC.fullmatch(spec.strip())
    if match is None:
        raise ValueError(problem)
    if match[2] is None:
        return match[1], {}
    try:
        call = ast.parse("f" + _LAMBDA.sub(r"\1__lambda__", match[2]), mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            given = {k.arg: ast.literal_eval(k.value) for k in call.keywords if k.arg}
            if len(given) == len(call.keywords):
                return match[1], {k.replace("__lambda__", "lambda"): v for k, v in given.items()}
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
