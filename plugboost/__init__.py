"""Fast gradient boosting with your own loss and any mix of weak learners."""

import importlib.metadata
from typing import TYPE_CHECKING, Any

from plugboost import cv, init, line_searchers, links, losses, pickles, registry, samplers
from plugboost.base.checks import (
    check_keywords,
    check_names,
    check_number,
    check_tree_size,
    require,
)
from plugboost.base.component import Component
from plugboost.base.lightgbm_names import LIGHTGBM_NAMES
from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble, Term
from plugboost.estimators.converters import from_library, from_lightgbm, from_xgboost
from plugboost.estimators.cross_validated import BoostingClassifierCV, BoostingRegressorCV
from plugboost.estimators.model import Model, neg_loss
from plugboost.estimators.plain import BoostingClassifier, BoostingRanker, BoostingRegressor
from plugboost.hookspecs import hookimpl
from plugboost.learners.contract import Data, LeafProposal, Learner, Proposal, Proposer, Sample
from plugboost.learners.estimator import EstimatorLearner, EstimatorStep
from plugboost.learners.step import Shared, Step
from plugboost.line_searchers.contract import LineSearcher
from plugboost.line_searchers.line import Line
from plugboost.links import Link
from plugboost.losses import Loss
from plugboost.metrics.contract import Metric
from plugboost.samplers import Sampler
from plugboost.selectors import Selector
from plugboost.table.view import MAX_DENSE_CELLS, View

if TYPE_CHECKING:
    from plugboost import comparison, jit, mix, plots, testing, toolkit
    from plugboost.comparison import Backend, Comparison, compare
    from plugboost.export.graph import Graph
    from plugboost.model_file import ModelFileError, load
    from plugboost.model_file.record import Record

__all__ = [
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
    "require",
    "samplers",
    "spawn_seed",
    "testing",
    "toolkit",
]

pickles.install_aliases()

# What is built on the core loads on first use: the module, and the name in it if any.
_ON_DEMAND = {
    "Backend": ("plugboost.comparison", "Backend"),
    "Comparison": ("plugboost.comparison", "Comparison"),
    "compare": ("plugboost.comparison", "compare"),
    "comparison": ("plugboost.comparison", None),
    "Graph": ("plugboost.export.graph", "Graph"),
    "jit": ("plugboost.jit", None),
    "mix": ("plugboost.mix", None),
    "plots": ("plugboost.plots", None),
    "load": ("plugboost.model_file", "load"),
    "ModelFileError": ("plugboost.model_file", "ModelFileError"),
    "Record": ("plugboost.model_file.record", "Record"),
    "testing": ("plugboost.testing", None),
    "toolkit": ("plugboost.toolkit", None),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.metadata.version("plugboost")
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'plugboost' has no attribute {name!r}")
    module, attribute = _ON_DEMAND[name]
    found = importlib.import_module(module)
    return getattr(found, attribute) if attribute else found


def __dir__() -> list[str]:
    return __all__
