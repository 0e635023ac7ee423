"""Line searchers that look for the minimum of the loss itself."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from plugboost.base.checks import check_names, check_number
from plugboost.line_searchers.contract import LineSearcher, starboost_targets
from plugboost.line_searchers.line import Line, Values
from plugboost.line_searchers.minima import find_minima, leaf_quantiles

MAX_SEARCHED_IN_TURN = 3  # The most parameters that a bundled distribution has.
ROUGH = 0.01  # From this tolerance on, a search may look at a sample of a large leaf's rows.
# Up to this learning rate, a first try that is several times too long still lowers the loss.
LOW_RATE = 0.25
UNCHECKED_ROUNDS = 4  # So four rounds in five cost no evaluation of the loss.


@dataclass(eq=False, repr=False)
class Scalar(LineSearcher):
    """The step length with the lowest loss, for each output.

    Args:
        tolerance: The share of the step's gain that the search may miss.
    """

    tolerance: float = 1e-6
    on_cluster = True
    stretch = 1.0

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, 1e-12, 1)

    def proposed(self, line: Line) -> np.ndarray:
        """The values to improve on, which give the first try its size."""
        return np.ones(line.raw.shape[1])

    def search(self, line: Line) -> Values:
        proposed = self.proposed(line)
        start, values = line.sums(line.gradient, proposed.ndim == 2), np.zeros(proposed.shape)
        size = np.abs(proposed)
        # Outputs may disturb each other, as a mean and a deviation do, so each is searched with
        # the others held still. With many, that would take time in the square of their number.
        outputs = range(len(values)) if len(values) <= MAX_SEARCHED_IN_TURN else [slice(None)]
        for output in outputs:
            moving = np.zeros(values.shape, dtype=bool)
            moving[output] = size[output] > 0
            if moving.any():
                slope = line.slope(moving, exact=self.tolerance < ROUGH)
                values += find_minima(slope, start * moving, size * self.stretch, self.tolerance)
        if values.any():  # The next round's first try follows this round's answer.
            stretch = np.vdot(np.abs(values), np.abs(start)) / np.vdot(size, np.abs(start))
            self.stretch = min(max(stretch, self.stretch / 4), self.stretch * 4)
        return line.safe(values, 1.0)


@dataclass(eq=False, repr=False)
class Leaf(Scalar):
    """The value with the lowest loss for each leaf; a step without leaves gets one length.

    While a smooth loss's first tries prove good enough and the learning rate is low, a rough
    search (see `ROUGH`) takes them unchecked for a few rounds at a time.

    Args:
        penalised: Shrink each value as the learner's penalties, such as ``reg_lambda``, shrank its
            own. Otherwise they only choose the splits, as under LightGBM's ``l1``.
    """

    penalised: bool = field(default=True, kw_only=True)
    unchecked = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names([self.penalised], [True, False], "value of penalised")

    def proposed(self, line: Line) -> np.ndarray:
        if not line.has_leaves:
            return super().proposed(line)
        values, shrinkage = line.leafy.values, line.leafy.shrinkage
        return values if shrinkage is None else values / np.where(shrinkage, shrinkage, 1)

    def search(self, line: Line) -> Values:
        if not line.has_leaves:
            return super().search(line)
        values = self._minima(line)
        return shrunken(line, values) if self.penalised else values

    def _minima(self, line: Line) -> Values:
        if line.objective.calibration.quantiles is not None and line.sample.weight is None:
            return self._sort(line, line.objective.calibration.quantiles)
        start = line.sums(line.gradient, True)
        guess = -np.sign(start) * np.abs(self.proposed(line)) * self.stretch
        if self.unchecked and line.learning_rate <= LOW_RATE:
            self.unchecked -= 1
            return line.safe(guess, 1.0)
        values = super().search(line)
        if self.tolerance >= ROUGH and line.learning_rate <= LOW_RATE:
            # Were the loss quadratic, the guess would have missed this much of the gain.
            missed = np.vdot(-start / np.where(values, values, np.inf), np.square(values - guess))
            good = missed < -2 * self.tolerance * np.vdot(start, values)
            self.unchecked = UNCHECKED_ROUNDS if good else 0
        return values

    def _sort(self, line: Line, levels: np.ndarray) -> np.ndarray:
        rows, n_leaves = line.rows, line.leafy.values.shape[1]
        errors = line.targets.y.reshape(len(line.raw), -1)[rows] - line.raw[rows]
        outputs = zip(
            errors.T,
            line.leafy.leaves[rows].T,
            levels,
            line.objective.calibration.spread,
            strict=True,
        )
        return np.array([leaf_quantiles(*output, n_leaves) for output in outputs])


@dataclass(eq=False, repr=False)
class LeafLineSearcher(LineSearcher):
    """Gives each leaf the value of ``update_leaf(y_true, y_pred, gradient)`` on its rows."""

    update_leaf: Callable[[np.ndarray, np.ndarray, np.ndarray], float]

    def search(self, line: Line) -> Values:
        if not line.has_leaves:
            return Scalar().search(line)
        y = starboost_targets(line)
        rows, values = np.arange(len(y))[line.rows], line.leafy.values.copy()
        for k, leaves in enumerate(line.leafy.leaves[rows].T):
            order = np.argsort(leaves, kind="stable")
            ids, firsts = np.unique(leaves[order], return_index=True)
            for leaf, own in zip(ids, np.split(rows[order], firsts[1:]), strict=True):
                columns = y[own, k % y.shape[1]], line.raw[own, k], line.gradient[own, k]
                values[k, leaf] = self.update_leaf(*columns)
        return shrunken(line, values)


def shrunken(line: Line, values: Values) -> Values:
    """What the learner's penalties leave of leaf values that were found without them."""
    return values if line.leafy.shrinkage is None else values * line.leafy.shrinkage
