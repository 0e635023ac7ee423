"""A blur's passes over rows, compiled. Each takes one output of a run of rows.

`residuals` is what `measure` gives. An array that is read through `of_row` may have one entry for
all rows.
"""

import numpy as np

from plugboost.jit import inner, kernel
from plugboost_costs.ideals import CAPPED_SHARE

Residuals = tuple[float, float, float, float]

EVEN = 0.25  # Residuals' sizes count as even if their trend explains less than this share.
LEAST_SIZE = 0.05  # Of the usual residual. Below that, a trend in sizes is not believed.
REACH = 4.0  # In usual residuals. The pilot counts a row that is farther off as that far.


@inner
def of_row(values: np.ndarray, row: int) -> float:
    return values[row] if len(values) > 1 else values[0]


@inner
def size_at(residuals: Residuals, raw: float) -> float:
    """The usual size of the residuals of rows with this score."""
    _, size, base, trend = residuals
    return max(base + trend * raw, LEAST_SIZE * size)


def measure(raw: np.ndarray, errors: np.ndarray, least: float) -> Residuals:
    """The errors' middle, their usual distance from it, and that as ``base + trend * raw``."""
    half = len(errors) // 2
    middle = np.partition(errors, half)[half]
    distance = np.abs(errors - middle)
    # Ties, which may be most rows, do not decide what is an outlier.
    last = len(errors) - 1 - int(CAPPED_SHARE * np.count_nonzero(distance > least))
    return middle, *_size_and_trend(raw, distance, np.partition(distance, last)[last], least)


@kernel
def _size_and_trend(
    raw: np.ndarray, distance: np.ndarray, cap: float, least: float
) -> tuple[float, float, float]:
    size = centre = variance = covariance = 0.0
    for row in range(len(raw)):
        size += min(distance[row], cap)
        centre += raw[row]
    size, centre = max(size / len(raw), least), centre / len(raw)
    for row in range(len(raw)):
        offset = (raw[row] - centre) / size
        variance += offset * offset / len(raw)
        covariance += offset * min(distance[row], cap) / (size * len(raw))
    trend = covariance / variance if covariance * covariance > EVEN**2 * variance else 0.0
    return size, size - trend * centre, trend


@kernel
def sizes(raw: np.ndarray, residuals: Residuals, share: float) -> np.ndarray:
    """This `share` of each row's usual residual."""
    found = np.empty(len(raw))
    for row in range(len(raw)):
        found[row] = share * size_at(residuals, raw[row])
    return found


@kernel
def fill_slopes_of_vs(
    slope: np.ndarray,
    raw: np.ndarray,
    ideal: np.ndarray,
    below: np.ndarray,
    above: np.ndarray,
    residuals: Residuals,
    share: float,
) -> None:
    """The mean slope, within this `share` of the usual residual, of a V with these two slopes."""
    for row in range(len(raw)):
        place = (raw[row] - ideal[row]) / (share * size_at(residuals, raw[row]))
        part = 0.5 + 0.5 * min(max(place, -1.0), 1.0)
        slope[row] = of_row(below, row) + part * (of_row(above, row) - of_row(below, row))


@inner
def _pilot(residuals: Residuals, raw: float, ideal: float) -> float:
    """A row's residual, at about the size 1."""
    reach = REACH * size_at(residuals, raw)
    return min(max(raw - ideal - residuals[0], -reach), reach) * (1 / residuals[1])


@kernel
def weigh(
    slope: np.ndarray,
    hessian: np.ndarray,
    raw: np.ndarray,
    ideal: np.ndarray,
    residuals: Residuals,
    weight: np.ndarray,
    steepness: np.ndarray,
) -> np.ndarray:
    """Weigh the slopes, and fill the hessian: the narrower a row's blur, the higher.

    Returns:
        The hessian's total, and the totals, weighted by it, of the pilot, of its square, and of
        the square of the slope's Newton step.
    """
    pilot, newton = np.empty(len(raw)), np.empty(len(raw))
    for row in range(len(raw)):
        size = size_at(residuals, raw[row]) * (1 / residuals[1])
        newton[row] = slope[row] * size / of_row(steepness, row)
        slope[row] *= of_row(weight, row)
        hessian[row] = of_row(weight, row) * of_row(steepness, row) / size
    for row in range(len(raw)):
        pilot[row] = _pilot(residuals, raw[row], ideal[row])
    totals = np.empty(4)
    mass = total = square = steep = 0.0
    for row in range(len(raw)):  # Apart, since sums keep a loop from using vector instructions.
        mass += hessian[row]
        total += hessian[row] * pilot[row]
        square += hessian[row] * pilot[row] * pilot[row]
        steep += slope[row] * newton[row]
    totals[0], totals[1], totals[2], totals[3] = mass, total, square, steep
    return totals


@kernel
def mix(
    slope: np.ndarray,
    hessian: np.ndarray,
    raw: np.ndarray,
    ideal: np.ndarray,
    residuals: Residuals,
    factors: tuple[float, float, float],
    level: float,
) -> None:
    """Multiply the slope, the pilot less its `level`, and the hessian; and add the first two."""
    of_slope, of_pilot, of_hessian = factors
    for row in range(len(raw)):
        pilot = _pilot(residuals, raw[row], ideal[row]) - level
        slope[row] = of_slope * slope[row] + of_pilot * hessian[row] * pilot
        hessian[row] *= of_hessian
