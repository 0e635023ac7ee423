"""What probes find out about a loss, and its `Objective` goes by."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from plugboost.base.team import Team
from plugboost.objective.surrogate import Surrogate
from plugboost.table.targets import Targets

if TYPE_CHECKING:
    from plugboost.objective.objective import Objective


@dataclass(frozen=True, eq=False)
class Calibration:
    """What probes have found out about a loss on some training rows. Arrays go by output.

    Attributes:
        scope: The loss's, or ``"fixed"`` if it works only on the training rows in their order.
        start: The constant raw scores with the lowest loss.
        spread: The distance in raw scores over which the gradient changes by its own size.
        gradient_size: The mean size of the gradient at the start.
        unit: A row's mean weighted hessian at the start.
        factor: What a given hessian is multiplied by; with no curvature, the constant.
        curvature: Where the hessian comes from: ``"given"``, ``"numerical"``, or ``"none"`` for
            a loss whose curvature is no guide, which gets a constant and a line search.
        bounded: Whether the loss is undefined for some raw scores, as a logarithm is below zero.
        levels_off: Whether it has plateaus, where slopes alone would mislead a search.
        quantiles: For a pinball loss on few, unweighted rows, each output's level.
        couples: Whether a row's gradient moves with other rows' scores, in a way that its hessian
            has not been vouched for.
        single: Whether it computes in float32.
        surrogate: Makes what stands in for its derivatives on a fold, if a `Remedy` has set that.
        residual: With a surrogate, how far the rows' best scores usually lie from a constant.
        width: How far to either side the gradient is averaged, if it is.
    """

    scope: str
    start: np.ndarray
    spread: np.ndarray
    gradient_size: np.ndarray
    unit: np.ndarray
    factor: np.ndarray
    curvature: str = "none"
    bounded: bool = False
    levels_off: bool = False
    quantiles: np.ndarray | None = None
    couples: bool = False
    single: bool = False
    surrogate: Callable[["Objective", Targets, Team], Surrogate] | None = None
    residual: np.ndarray | None = None
    width: np.ndarray | None = None
