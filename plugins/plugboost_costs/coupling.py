"""The line searcher for losses that couple rows, as a fairness penalty or a Sharpe ratio does.

Such a loss has curvature between rows, which its hessian leaves out. All leaves then answer the
same penalty at once, and together overshoot it many times.
"""

from collections.abc import Callable

import numpy as np

from plugboost import Line
from plugboost.line_searchers import Newton
from plugboost.remedies import Remedy, Values, find_minima, halved, shrunken

Slope = Callable[[np.ndarray], np.ndarray]

MAX_DIRECTIONS = 6  # A penalty on one statistic takes two, and each further statistic one more.
STIFF = 3.0  # A hessian that misses by this many times its own answer is given up.
SOLVED = 0.01  # The share of the squared slope that may be left.
PROBE = 1e-3  # In spans of the scores: a move that measures curvature, long enough for float32.
TOLERANCE = 0.01  # Of the search for its length: the learning rate swamps this error.
LONGEST = 4.0  # In spans. A ratio goes on falling, ever more slowly, however far a step goes.


class Coupling(Remedy):
    """Searches all values of a step together, for a loss that couples rows."""

    @staticmethod
    def line_searcher(line: Line) -> "Joint | None":
        return Joint() if line.objective.calibration.couples else None


class Joint(Newton):
    """Newton's step while the hessian foretells the slopes; from then on, all values together."""

    on_cluster = False
    is_stiff = False

    @np.errstate(all="ignore")
    def search(self, line: Line) -> Values:
        by_leaf, calibration = line.has_leaves, line.objective.calibration
        start = line.movable(line.sums(line.gradient, by_leaf))
        curvature = line.sums(line.hessian if by_leaf else line.hessian * line.direction, by_leaf)
        inverse = line.movable(1 / np.where(curvature > 0, curvature, np.inf))
        if not start.any():
            return 0.0
        slope = line.slope(inverse > 0)
        if not self.is_stiff and calibration.curvature != "none":
            answer = super().search(line)
            step = line.leafy.values if by_leaf and np.ndim(answer) < 2 else answer * (inverse > 0)
            step = step * line.learning_rate
            foretold = curvature * step
            missed = slope(step) - start - foretold
            if np.vdot(missed * inverse, missed) <= STIFF**2 * np.vdot(
                foretold * inverse, foretold
            ):
                return answer
            self.is_stiff = True

        # A stiff penalty makes the spread short, so steps may grow with the model.
        span = np.maximum(calibration.spread, line.raw.std(axis=0))

        def length(values: np.ndarray) -> float:
            reach = np.abs(values.T if by_leaf else line.direction * values).max(axis=0)
            return float(np.max(reach / span))

        values = _conjugate_gradients(slope, start, inverse, length)
        if not length(values) > 0:
            return 0.0
        longest = np.full(1, LONGEST / length(values))

        def along(by: np.ndarray) -> np.ndarray:
            return np.where(by > longest, np.nan, np.vdot(slope(values * by), values))

        first = np.full(1, np.vdot(start, values))
        by = find_minima(along, first, np.minimum(longest, 1.0), TOLERANCE)
        if line.objective.loss.value is not None:
            before, rate = line.loss(0.0), line.learning_rate
            by = halved(by, lambda by: ~np.array(line.loss(values * by * rate) <= before))
        return shrunken(line, values * by) if by_leaf else values * by


def _conjugate_gradients(
    slope: Slope, start: np.ndarray, inverse: np.ndarray, length: Callable[[np.ndarray], float]
) -> np.ndarray:
    """Newton's step under the whole curvature, which is measured along a few directions.

    Args:
        slope: Each value's derivative, given all the values.
        start: The derivatives at zero.
        inverse: That of each value's own curvature, as the loss gives it.
        length: How far some values move the scores, in spans.
    """
    values, left, direction = np.zeros(start.shape), start, -start * inverse
    size = first = np.vdot(left * inverse, left)
    for count in range(MAX_DIRECTIONS):
        by = PROBE / length(direction)
        response = (slope(direction * by) - start) / by
        curvature = np.vdot(direction, response)
        if not curvature > 0:  # The loss curves down, so the model has no minimum this way.
            return values if count else direction
        values, left = values + direction * (size / curvature), left + response * (size / curvature)
        size, before = np.vdot(left * inverse, left), size
        # The first direction may hold little but the penalty, which dwarfs what is left.
        first = size if not count else first
        if not size > SOLVED * first:
            break
        direction = direction * (size / before) - left * inverse
    return values
