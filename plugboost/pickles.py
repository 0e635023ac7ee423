"""The migration of stored pickles: where the modules that release 0.1.0 named are now."""

import importlib
import sys
from types import ModuleType

MOVED = {
    "plugboost.component": ["plugboost.base.component", "plugboost.base.checks"],
    "plugboost.foreign": ["plugboost.learners.estimator"],
    "plugboost.line": ["plugboost.line_searchers.line"],
    "plugboost.model": ["plugboost.estimators.model"],
    "plugboost.steps": ["plugboost.learners.step"],
    "plugboost.team": ["plugboost.base.team"],
    "plugboost.training.first_guess": ["plugboost.training.initial"],
}


def install_aliases() -> None:
    """Let pickle and skops, which look a class up by its module's name, find the old names."""
    for old, homes in MOVED.items():
        alias = sys.modules[old] = ModuleType(old)
        for home in homes:
            found = vars(importlib.import_module(home))
            vars(alias).update({name: found[name] for name in found if not name.startswith("__")})
