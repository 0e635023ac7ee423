"""Discovery of plugins, and look-up of components by name."""

import copy
import functools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Any, TypeVar

import pluggy

from plugboost import hookspecs
from plugboost.base.checks import check_keywords, check_names
from plugboost.base.component import NAME, keywords, parse, takes_any_keyword

T = TypeVar("T")
# Every learner can be held to some columns and outputs, whether or not its constructor knows that.
LEARNER_LIMITS = frozenset({"columns", "outputs"})


@dataclass(frozen=True)
class Entry:
    """One registered component."""

    kind: str
    name: str
    cls: Any
    package: str
    version: str

    @property
    def full_name(self) -> str:
        """The name that stays unambiguous when two packages claim `name`."""
        return f"{self.package}:{self.name}"


@dataclass(frozen=True)
class Failure:
    """A plugin that could not be loaded."""

    plugin: str
    package: str
    version: str
    reason: str


def discover() -> tuple[tuple[Entry, ...], tuple[Failure, ...]]:
    """Load every plugin, each on its own so that a broken one takes nothing else down."""
    found, failures, is_complete = _load_plugins()
    # A plugin may look a name up while it is imported, before its own hooks exist.
    if not is_complete:
        _load_plugins.cache_clear()
    return found, failures


@functools.cache
def _load_plugins() -> tuple[tuple[Entry, ...], tuple[Failure, ...], bool]:
    found: list[Entry] = []
    failures, is_complete = [], True
    for point in metadata.entry_points(group="plugboost"):
        package, version = _origin(point.dist)
        try:
            found += [Entry(*claim, package, version) for claim in _offers(point.load())]
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            failures.append(Failure(point.name, package, version, reason))
        spec = getattr(sys.modules.get(point.value.partition(":")[0]), "__spec__", None)
        is_complete &= not getattr(spec, "_initializing", False)
    return tuple(dict.fromkeys(found)), tuple(failures), is_complete


@functools.cache
def _origin(distribution: metadata.Distribution | None) -> tuple[str, str]:
    return (distribution.name, distribution.version) if distribution else ("unknown", "")


def _offers(plugin: object) -> Iterator[tuple[str, str, Any]]:
    """The kind, name and class of all that a plugin registers."""
    manager = pluggy.PluginManager("plugboost")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    for name in dir(plugin):
        if name.startswith("plugboost_") and callable(getattr(plugin, name)):
            check_names([name], hookspecs.HOOKS.values(), "hook")
    manager.check_pending()
    for kind, hook in hookspecs.HOOKS.items():
        caller = getattr(manager.hook, hook)
        if callable(getattr(plugin, hook, None)) and not caller.get_hookimpls():
            raise TypeError(f"{hook} lacks the decorator @plugboost.hookimpl")
        for answer in caller():
            if not isinstance(answer, dict):
                raise TypeError(f"{hook} must return a dict of name to class, not {answer!r}")
            for name, cls in answer.items():
                if not (isinstance(name, str) and NAME.fullmatch(name) and callable(cls)):
                    raise TypeError(f"{hook} must map names to classes, not {name!r} to {cls!r}")
                if kind in ("adapter", "executor") and not hasattr(cls, "claims"):
                    raise TypeError(f"the {kind} {name!r} lacks the static method claims")
                yield kind, name, cls


def entries(kind: str) -> tuple[Entry, ...]:
    """All components of one kind, such as ``"loss"``."""
    return tuple(entry for entry in discover()[0] if entry.kind == kind)


def claims(kind: str, name: str) -> list[Entry]:
    """All that are registered as ``name`` or ``package:name``."""
    package, _, name = name.rpartition(":")
    named = [entry for entry in entries(kind) if entry.name == name]
    return [entry for entry in named if not package or _plain(package) == _plain(entry.package)]


def _plain(package: str) -> str:
    """A distribution's name as installers compare it."""
    return re.sub(r"[-_.]+", "-", package).lower()


def find(kind: str, name: str) -> Entry:
    """The one component that `name` stands for."""
    matches = claims(kind, name)
    if any(entry.cls is not matches[0].cls for entry in matches):
        choices = " or ".join(repr(entry.full_name) for entry in matches)
        raise ValueError(f"Several plugins claim the {kind} {name!r}. Choose one: {choices}.")
    if not matches:
        note = "".join(
            f" The plugin {failure.plugin!r} of {failure.package} failed to load, and may "
            f"be the one that has it ({failure.reason})."
            for failure in discover()[1]
        )
        package, installed = name.rpartition(":")[0], {_plain(e.package) for e in discover()[0]}
        if package and not note and _plain(package) not in installed:
            raise ValueError(f"Unknown {kind}: {name!r}. Its package, {package}, is not installed.")
        known = [entry.full_name if ":" in name else entry.name for entry in entries(kind)]
        check_names([name], dict.fromkeys(known), kind, note)
    return matches[0]


def resolve(kind: str, spec: object) -> Any:
    """A fresh component from a name or a name with keywords; any other object as it is."""
    if isinstance(spec, type):
        raise TypeError(f"The {kind} {spec.__name__} is a class; pass {spec.__name__}().")
    if not isinstance(spec, str):
        return spec
    name, given = parse(spec)
    cls = find(kind, name).cls
    known = keywords(cls)
    unknown = LEARNER_LIMITS - known.keys() if kind == "learner" else set()
    limits = {name: given.pop(name) for name in unknown & given.keys()}
    if not takes_any_keyword(cls):
        check_keywords(given, known, f"keyword of the {kind} {name!r}")
    component = cls(**given)
    for name, value in limits.items():
        setattr(component, name, value)
    return component


def build(kind: str, spec: object, contract: type[T], earlier: T | None = None) -> T:
    """Like `resolve`, but a private copy, which must meet the `contract`.

    An `earlier` component of the same class and parameters is copied instead, with its state.
    """
    component = resolve(kind, spec)
    if not isinstance(component, contract):
        raise TypeError(f"A {kind} is a name or a plugboost.{contract.__name__}, not {spec!r}.")
    same = type(earlier) is type(component) and repr(earlier) == repr(component)
    return copy.deepcopy(earlier if earlier is not None and same else component)


def label(kind: str, spec: object) -> str:
    """What results and messages call a component."""
    if isinstance(spec, str):
        return spec.strip().removeprefix("plugboost:")
    for entry in entries(kind):
        if type(spec) is entry.cls:
            return entry.name
    return getattr(getattr(spec, "func", spec), "__name__", type(spec).__name__)
