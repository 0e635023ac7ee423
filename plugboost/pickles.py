"""The migration of stored pickles: where the modules that they name are now."""

import importlib
import sys
from functools import partial
from types import ModuleType

MOVED = {
    "plugboost.component": ["plugboost.base.component", "plugboost.base.checks"],
    "plugboost.foreign": ["plugboost.learners.estimator"],
    "plugboost.line": ["plugboost.line_searchers.line"],
    "plugboost.line_searchers.blurred": ["plugboost_costs.searcher"],
    "plugboost.line_searchers.joint": ["plugboost_costs.coupling"],
    "plugboost.model": ["plugboost.estimators.model"],
    "plugboost.steps": ["plugboost.learners.step"],
    "plugboost.table.dialect": ["plugboost.schemas.imported"],
    "plugboost.team": ["plugboost.base.team"],
    "plugboost.training.first_guess": ["plugboost.initial.fitting"],
    "plugboost.training.initial": ["plugboost.initial.fitting"],
    "plugboost.training.levels": ["plugboost.schemas.abridged"],
}


def install_aliases() -> None:
    """Let pickle and skops, which look a class up by its module's name, find the old names."""
    for old, homes in MOVED.items():
        alias = sys.modules[old] = ModuleType(old)
        vars(alias)["__getattr__"] = partial(_find, old, homes)


def _find(old: str, homes: list[str], name: str) -> object:
    # Tools ask every loaded module for the likes of `__file__`, which must import nothing.
    for home in () if name.startswith("__") else homes:
        if name in (found := vars(importlib.import_module(home))):
            return found[name]
    raise AttributeError(f"module {old!r} has no attribute {name!r}")
