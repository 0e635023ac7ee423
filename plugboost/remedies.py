"""For the author of a `Remedy`: the contracts, and the core's own probes and searches.

The loss and its rows come as a ``toolkit.Objective`` and ``toolkit.Targets``. The bundled
``plugboost_costs`` is written on these names.
"""

from plugboost.base.arrays import ONE, Index, clip, read_only
from plugboost.base.team import CHUNK_CELLS, chunks
from plugboost.estimators.outliers import find_outliers
from plugboost.line_searchers import usual_tolerance
from plugboost.line_searchers.exact import LOW_RATE, shrunken
from plugboost.line_searchers.line import Values
from plugboost.line_searchers.minima import find_minima
from plugboost.line_searchers.safeguards import halved, leaves_domain
from plugboost.line_searchers.thinning import rows_to_search
from plugboost.objective.calibration import PROBE_ROWS, calibrate_by_slopes, find_unit
from plugboost.objective.checks import (
    MAX_PROBED_OUTPUTS,
    check_range,
    check_sign,
    refuse_sign,
    usual_size,
)
from plugboost.objective.objective import shifted
from plugboost.objective.probes import find_gradient_size, is_bounded
from plugboost.objective.remedy import Remedy
from plugboost.objective.start import at_constant, best_constant, own_start, refuse_endless
from plugboost.objective.surrogate import Surrogate

__all__ = [
    "CHUNK_CELLS",
    "LOW_RATE",
    "MAX_PROBED_OUTPUTS",
    "ONE",
    "PROBE_ROWS",
    "Index",
    "Remedy",
    "Surrogate",
    "Values",
    "at_constant",
    "best_constant",
    "calibrate_by_slopes",
    "check_range",
    "check_sign",
    "chunks",
    "clip",
    "find_gradient_size",
    "find_minima",
    "find_outliers",
    "find_unit",
    "halved",
    "is_bounded",
    "leaves_domain",
    "own_start",
    "read_only",
    "refuse_endless",
    "refuse_sign",
    "rows_to_search",
    "shifted",
    "shrunken",
    "usual_size",
    "usual_tolerance",
]
