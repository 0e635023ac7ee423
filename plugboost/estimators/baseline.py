"""The baseline hazard, which turns a model of relative hazards into survival curves."""

import numpy as np

from plugboost.base.checks import as_floats
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.links import flat
from plugboost.losses.contract import defines
from plugboost.objective.resolve import ResolvedLoss
from plugboost.table.rows import Rows


def find_baseline(loss: ResolvedLoss, model: Ensemble, rows: Rows, team: Team) -> np.ndarray | None:
    """The loss's `Loss.baseline_hazard`, as a row of times and a row of cumulative hazards."""
    if not defines(loss.traits, "baseline_hazard"):
        return None
    raw = flat(model.scores(rows, loss.link, team.n_threads))
    answer = loss.traits.baseline_hazard(rows.targets.y, raw, rows.targets.weight)
    if answer is None:
        return None
    found = as_floats(answer, what := f"The baseline_hazard of the loss {loss.name}")
    if not is_baseline(found):
        raise ValueError(f"{what} must be (times, cumulative hazards): finite, and never falling.")
    return found


def is_baseline(found: np.ndarray) -> bool:
    if found.ndim != 2 or len(found) != 2 or not found.size or not np.isfinite(found).all():
        return False
    return bool((np.diff(found) >= 0).all() and found[1, 0] >= 0)
