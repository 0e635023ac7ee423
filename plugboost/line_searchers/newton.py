"""The line searcher for losses with a useful hessian."""

import numpy as np

from plugboost.base.arrays import largest
from plugboost.line_searchers.contract import LineSearcher
from plugboost.line_searchers.line import Line, Values
from plugboost.line_searchers.minima import find_minima

# The loss changes its shape as the fit goes on, quickly at first. So trust is withdrawn in these
# rounds, and then in every so many.
EARLY_CHECKS, CHECK_EVERY = (4, 16, 64), 256
LONG_STEP = 1.5  # In spreads. No success with shorter steps vouches for one that is longer.
# A shrunken step uses up a share of its first slope: the learning rate, if the loss is quadratic.
# The model counts as right up to twice that, plus a margin for noise.
RIGHT_FACTOR, RIGHT_MARGIN = 2, 0.1
# Where it is all but exact, it is trusted twice as far, or each new longest step would be checked.
EXACT_FACTOR, EXACT_REACH = 1.25, 2
# At a share of 1 the step is at the minimum. It overshoots if it is clearly past that, and clearly
# past where a high learning rate asks it to be.
PAST_MINIMUM, PAST_RATE = 1.1, 0.5
# A quadratic has used half of its slope at half of a step that uses it all; much more is suspect.
NEARLY_ALL, HALFWAY_SHARE = 0.99, 0.7
TOLERANCE = 0.01  # Of the search that replaces a step: the learning rate swamps this error.
FEW_ROWS = 4096  # On so few rows, one slope costs less than choosing rows to estimate it from.


class Newton(LineSearcher):
    """The minimum of the loss's quadratic model, cut back where that model proves wrong.

    Checking costs an evaluation of the loss, so it is done only for steps that are longer, after
    shrinking, than any that the model has got right, and for all steps at ever rarer rounds.
    """

    on_cluster = True
    trusted = 0.0  # The longest shrunken step that needs no check, in spreads.

    def search(self, line: Line) -> Values:
        by_leaf = line.has_leaves
        proposed = line.leafy.values if by_leaf else np.array([1.0] * line.raw.shape[1])
        values = proposed if line.proposal.newton else self._minimum(line)
        if by_leaf:
            size = np.abs(values) / line.objective.stride[:, None]
        else:
            size = np.abs(values) * line.longest() / line.objective.stride
        if line.sample.round in EARLY_CHECKS or line.sample.round % CHECK_EVERY == 0:
            self.trusted = 0.0
        if largest(size) * line.learning_rate > self.trusted:
            values = self._guard(line, values, size)
        values = line.safe(values, line.learning_rate)
        return 1.0 if values is proposed else values

    @staticmethod
    def _minimum(line: Line) -> np.ndarray:
        by_leaf = line.has_leaves
        curvature = line.sums(line.hessian if by_leaf else line.hessian * line.direction, by_leaf)
        values = line.sums(line.gradient, by_leaf) / np.where(curvature > 0, -curvature, np.inf)
        return line.movable(values) if by_leaf else values  # A fixed output has no direction.

    @np.errstate(all="ignore")
    def _guard(self, line: Line, values: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Check the doubtful values, whose `size` before shrinking is in spreads."""
        rate = line.learning_rate
        length = size * rate
        doubtful = length > self.trusted
        start = line.sums(line.gradient, values.ndim == 2)
        fall = np.abs(start * values)
        exact = line.team.sum(len(line.raw)) <= FEW_ROWS
        slope, step = line.slope(doubtful, exact), values * doubtful * rate
        spent = (slope(step) - start) * values
        # Outputs disturb each other, so a short step with little to gain is held against the mean.
        used = spent / np.where(length > LONG_STEP, fall, np.maximum(fall, fall.mean()))
        wrong = doubtful & ~(used <= RIGHT_FACTOR * rate + RIGHT_MARGIN) & (fall > 0)
        overshoots = wrong & ~(used <= max(PAST_MINIMUM, rate + PAST_RATE))
        # A slope that saturates, as the log loss's does, hides how far a long step overshoots.
        # Unlike a quadratic's, it is then used up by halfway.
        hidden = doubtful & (length > LONG_STEP) & ~(spent < NEARLY_ALL * fall)
        if hidden.any():
            overshoots |= hidden & ~((slope(step / 2) - start) * values < HALFWAY_SHARE * fall)
        proved = NEARLY_ALL * length[wrong].min() if wrong.any() else length.max()
        if not (doubtful & ~(used <= EXACT_FACTOR * rate)).any():
            proved *= EXACT_REACH
        self.trusted = min(proved, LONG_STEP)
        if not overshoots.any():
            return values
        guess = np.abs(values) * np.minimum(rate, LONG_STEP / size)
        found = find_minima(line.slope(overshoots), start * overshoots, guess, TOLERANCE)
        return np.where(overshoots & (np.abs(found) < np.abs(values)), found, values)
