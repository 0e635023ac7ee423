"""Fast gradient boosting with your own loss and any mix of weak learners."""

import importlib.util
from typing import TYPE_CHECKING, Any

from plugboost import pickles

# Each name loads on first use, so that the command line can answer without numpy and scikit-learn.
# These imports are for type checkers and the manual; `_HOMES` says the same to Python.
if TYPE_CHECKING:
    from plugboost import (
        comparison,
        cv,
        init,
        jit,
        line_searchers,
        links,
        losses,
        mix,
        plots,
        registry,
        remedies,
        samplers,
        testing,
        toolkit,
    )
    from plugboost.base.checks import (
        check_keywords,
        check_names,
        check_number,
        check_tree_size,
        require,
    )
    from plugboost.base.component import Component
    from plugboost.base.lightgbm_names import LIGHTGBM_NAMES
    from plugboost.base.privacy import CROWD
    from plugboost.base.seeds import spawn_seed
    from plugboost.base.team import Team
    from plugboost.comparison import Backend, Comparison, compare
    from plugboost.ensemble import Ensemble, Term
    from plugboost.estimators.converters import from_library, from_lightgbm, from_xgboost
    from plugboost.estimators.cross_validated import BoostingClassifierCV, BoostingRegressorCV
    from plugboost.estimators.model import Model, neg_loss
    from plugboost.estimators.plain import BoostingClassifier, BoostingRanker, BoostingRegressor
    from plugboost.export.graph import Graph
    from plugboost.hookspecs import hookimpl
    from plugboost.learners.contract import Data, LeafProposal, Learner, Proposal, Proposer, Sample
    from plugboost.learners.estimator import EstimatorLearner, EstimatorStep
    from plugboost.learners.step import Piece, Shared, Step, round_bits
    from plugboost.line_searchers.contract import LineSearcher
    from plugboost.line_searchers.line import Line
    from plugboost.links import Link
    from plugboost.losses import Loss
    from plugboost.metrics.contract import Metric
    from plugboost.model_file import ModelFileError, load
    from plugboost.model_file.record import Record
    from plugboost.samplers import Sampler
    from plugboost.selectors import Selector
    from plugboost.table.view import MAX_DENSE_CELLS, View

__all__ = [
    "CROWD",
    "LIGHTGBM_NAMES",
    "MAX_DENSE_CELLS",
    "Backend",
    "BoostingClassifier",
    "BoostingClassifierCV",
    "BoostingRanker",
    "BoostingRegressor",
    "BoostingRegressorCV",
    "Comparison",
    "Component",
    "Data",
    "Ensemble",
    "EstimatorLearner",
    "EstimatorStep",
    "Graph",
    "LeafProposal",
    "Learner",
    "Line",
    "LineSearcher",
    "Link",
    "Loss",
    "Metric",
    "Model",
    "ModelFileError",
    "Piece",
    "Proposal",
    "Proposer",
    "Record",
    "Sample",
    "Sampler",
    "Selector",
    "Shared",
    "Step",
    "Team",
    "Term",
    "View",
    "check_keywords",
    "check_names",
    "check_number",
    "check_tree_size",
    "compare",
    "comparison",
    "cv",
    "from_library",
    "from_lightgbm",
    "from_xgboost",
    "hookimpl",
    "init",
    "jit",
    "line_searchers",
    "links",
    "load",
    "losses",
    "mix",
    "neg_loss",
    "plots",
    "registry",
    "remedies",
    "require",
    "round_bits",
    "samplers",
    "spawn_seed",
    "testing",
    "toolkit",
]

_HOMES = {
    "base.checks": ["check_keywords", "check_names", "check_number", "check_tree_size", "require"],
    "base.component": ["Component"],
    "base.lightgbm_names": ["LIGHTGBM_NAMES"],
    "base.privacy": ["CROWD"],
    "base.seeds": ["spawn_seed"],
    "base.team": ["Team"],
    "comparison": ["Backend", "Comparison", "compare"],
    "ensemble": ["Ensemble", "Term"],
    "estimators.converters": ["from_library", "from_lightgbm", "from_xgboost"],
    "estimators.cross_validated": ["BoostingClassifierCV", "BoostingRegressorCV"],
    "estimators.model": ["Model", "neg_loss"],
    "estimators.plain": ["BoostingClassifier", "BoostingRanker", "BoostingRegressor"],
    "export.graph": ["Graph"],
    "hookspecs": ["hookimpl"],
    "learners.contract": ["Data", "LeafProposal", "Learner", "Proposal", "Proposer", "Sample"],
    "learners.estimator": ["EstimatorLearner", "EstimatorStep"],
    "learners.step": ["Piece", "Shared", "Step", "round_bits"],
    "line_searchers.contract": ["LineSearcher"],
    "line_searchers.line": ["Line"],
    "links": ["Link"],
    "losses": ["Loss"],
    "metrics.contract": ["Metric"],
    "model_file": ["ModelFileError", "load"],
    "model_file.record": ["Record"],
    "samplers": ["Sampler"],
    "selectors": ["Selector"],
    "table.view": ["MAX_DENSE_CELLS", "View"],
}

pickles.install_aliases()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("plugboost")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"plugboost.{home}"), name)
            return globals()[name]
    if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"plugboost.{name}"):
        return importlib.import_module(f"plugboost.{name}")
    raise AttributeError(f"module 'plugboost' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
