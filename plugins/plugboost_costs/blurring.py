"""Which losses are blurred, and how such a loss is calibrated."""

from functools import partial

import numpy as np

from plugboost import Line, Team
from plugboost.remedies import (
    Remedy,
    at_constant,
    calibrate_by_slopes,
    check_range,
    find_gradient_size,
    find_unit,
    is_bounded,
    own_start,
    usual_tolerance,
)
from plugboost.toolkit import Objective, Targets
from plugboost_costs import ties
from plugboost_costs.blur import Blur
from plugboost_costs.lowest import lowest_constant
from plugboost_costs.roughness import Roughness, find_roughness
from plugboost_costs.searcher import Blurred


class Blurring(Remedy):
    """Gives a loss with kinks, jumps or plateaus a `Blur` as its surrogate."""

    @staticmethod
    def calibrate(
        objective: Objective,
        targets: Targets,
        sample: Targets,
        origin: np.ndarray,
        team: Team,
        exact: bool,
    ) -> Objective | None:
        raw = at_constant(objective, sample, origin)
        rough = find_roughness(objective, targets, sample, raw, team)
        if rough is None:
            return None
        if not rough.is_convex:
            objective = _by_values(rough, objective, targets, sample, team)
        # Where targets tie, so will new ones: the best score is then right on a kink.
        elif exact or ties.tie_chance(rough.ideals(sample)) >= ties.FEW:
            return None
        else:
            objective = calibrate_by_slopes(objective, targets, sample, origin, team)
        return objective.having(surrogate=partial(Blur, rough), residual=rough.scale)

    @staticmethod
    def line_searcher(line: Line) -> Blurred | None:
        return Blurred(usual_tolerance(line)) if isinstance(line.surrogate, Blur) else None


def _by_values(
    rough: Roughness, objective: Objective, targets: Targets, sample: Targets, team: Team
) -> Objective:
    """The calibration of a loss whose slopes lead astray: they are taken over a wide blur."""
    objective = objective.having(spread=rough.scale, width=np.maximum(rough.scale, rough.plateau))
    ideal = rough.ideals(sample)
    size = find_gradient_size(objective, sample, ideal)
    objective = objective.having(
        gradient_size=size,
        factor=size / rough.scale,
        bounded=is_bounded(objective, sample, ideal),
        levels_off=rough.kind != "jumps",
    )
    check_range(objective, sample)
    if (start := own_start(objective, targets, team)) is None:
        start = lowest_constant(objective, targets, sample, ideal, team)
    objective = objective.having(start=start)
    raw = at_constant(objective, sample, objective.calibration.start)
    return objective.having(unit=find_unit(objective, targets, sample, raw, team))
