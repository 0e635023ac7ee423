"""The level of a model of counts or amounts, whose totals people rely on."""

from dataclasses import replace

from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.objective.objective import Objective
from plugboost.objective.start import best_constant
from plugboost.table.rows import Rows


def balanced(model: Ensemble, objective: Objective, rows: Rows, team: Team) -> Ensemble:
    """Under a log link, the model times the factor that gives these rows their lowest loss.

    Held-out rows are too noisy to keep a step that only mends the level, and the mean of folds'
    raw scores is a geometric mean, which falls short. Either can put a total off by 5%.
    """
    if not objective.link.is_log or objective.scope != "row":
        return model
    raw = objective.link.add_offset(model.predict(rows.X, team.n_threads), rows.targets.offset)
    return replace(model, start=model.start + best_constant(objective, rows.targets, raw, team))
