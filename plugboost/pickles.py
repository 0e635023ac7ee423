"""The migration of stored pickles: where the modules that release 0.1.0 named are now."""

import importlib
import sys

MOVED = {
    "plugboost.component": "plugboost.base.component",
    "plugboost.foreign": "plugboost.learners.estimator",
    "plugboost.line": "plugboost.line_searchers.line",
    "plugboost.model": "plugboost.estimators.model",
    "plugboost.steps": "plugboost.learners.step",
    "plugboost.team": "plugboost.base.team",
    "plugboost.training.first_guess": "plugboost.training.initial",
}


def install_aliases() -> None:
    """Let pickle and skops, which look a class up by its module's name, find the old names."""
    for old, new in MOVED.items():
        sys.modules[old] = importlib.import_module(new)
