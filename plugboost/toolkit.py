"""The stages of a fit, for tools that read a table, a loss or a metric exactly as a fit does.

The bundled comparison, plots, checks and command line use nothing else beyond ``plugboost``.
"""

from plugboost.base.component import keywords, parse
from plugboost.base.seeds import read_seed
from plugboost.base.weights import weight_cap
from plugboost.explaining.explanation import explain
from plugboost.learners.estimator import as_learner, capabilities, fit_estimator, weight_keyword
from plugboost.learners.outputs import Placed, placed_parts
from plugboost.learners.step import describe
from plugboost.losses.contract import defines
from plugboost.metrics.contract import Scorer
from plugboost.model_file.parameters import NotSaved
from plugboost.model_file.writing import write_whole
from plugboost.objective.calibration import calibrate, sample_rows
from plugboost.objective.objective import Objective
from plugboost.objective.remedy import with_remedied_link
from plugboost.objective.resolve import (
    ResolvedLoss,
    check_targets,
    is_ordered,
    one_hot,
    resolve_loss,
)
from plugboost.objective.signature import WEIGHT_NAMES, bind
from plugboost.outputs.monotone import read_monotone
from plugboost.schemas.abridged import needed_levels
from plugboost.schemas.imported import IMPORTED, MAX_CODE, MISSING_LEVEL, Dialect, ImportedSchema
from plugboost.scoring.forms import as_raw, metric_kind, read_metric, read_metrics
from plugboost.table.cells import Cells
from plugboost.table.column import Column
from plugboost.table.frame import Frame
from plugboost.table.readers import read_cells
from plugboost.table.rows import Input, Rows
from plugboost.table.schema import Schema, as_list
from plugboost.table.source import Source
from plugboost.table.targets import (
    Targets,
    first_finite,
    has_events,
    read_columns,
    read_offset,
    read_weights,
)
from plugboost.training.stopping import EarlyStopping
from plugboost.validation.splits import Splitting, check_apart

__all__ = [
    "IMPORTED",
    "MAX_CODE",
    "MISSING_LEVEL",
    "WEIGHT_NAMES",
    "Cells",
    "Column",
    "Dialect",
    "EarlyStopping",
    "Frame",
    "ImportedSchema",
    "Input",
    "NotSaved",
    "Objective",
    "Placed",
    "ResolvedLoss",
    "Rows",
    "Schema",
    "Scorer",
    "Source",
    "Splitting",
    "Targets",
    "as_learner",
    "as_list",
    "as_raw",
    "bind",
    "calibrate",
    "capabilities",
    "check_apart",
    "check_targets",
    "defines",
    "describe",
    "explain",
    "first_finite",
    "fit_estimator",
    "has_events",
    "is_ordered",
    "keywords",
    "metric_kind",
    "needed_levels",
    "one_hot",
    "parse",
    "placed_parts",
    "read_cells",
    "read_columns",
    "read_metric",
    "read_metrics",
    "read_monotone",
    "read_offset",
    "read_seed",
    "read_weights",
    "resolve_loss",
    "sample_rows",
    "weight_cap",
    "weight_keyword",
    "with_remedied_link",
    "write_whole",
]
