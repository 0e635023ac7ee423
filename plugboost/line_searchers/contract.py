"""Line searchers: how far to go along a proposed step."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from plugboost.base.checks import check_number
from plugboost.base.component import Component
from plugboost.line_searchers.line import Line
from plugboost.line_searchers.minima import find_minima, leaf_quantiles
from plugboost.objective.resolve import one_hot

MAX_SEARCHED_IN_TURN = 3
ROUGH = 0.01  # From this tolerance on, a search may look at a sample of a large leaf's rows.
LONG_STEP = 1.5  # in units of the loss's spread


class LineSearcher(Component):
    """Define `search`; or, as in StarBoost, `fit` and `update`. Each learner gets its own copy.

    Attributes:
        on_cluster: Whether `search` meets rows only through the line's ``sums``, ``slope``,
            ``loss`` and ``team``, so that all workers of a cluster find the same values.
    """

    on_cluster = False

    def search(self, line: Line) -> Any:
        """A step length, one for each output, or new leaf values: see `Line`."""
        y, rows, answers = _starboost_targets(line), line.rows, []
        for k, direction in enumerate(line.direction[rows].T):
            columns = y[rows, k % y.shape[1]], line.raw[rows, k], line.gradient[rows, k]
            searcher = copy.copy(self).fit(*np.array([*columns, direction]))
            updated = np.asarray(searcher.update(direction.copy()), dtype=np.float64)
            if line.has_leaves:
                leaves, values = line.leafy.leaves[rows, k], line.leafy.values[k].copy()
                values[leaves] = updated
                implied = values[leaves]
            else:
                values = np.sum(updated * direction) / (np.sum(direction**2) or 1.0)
                implied = values * direction
            if not np.allclose(implied, updated, rtol=1e-6, atol=0):
                raise ValueError(
                    f"{type(self).__name__}.update must rescale the direction or, for a tree, "
                    "give all rows of a leaf one value."
                )
            answers.append(values)
        return np.array(answers)

    def fit(self, y_true: Any, y_pred: Any, gradient: Any, direction: Any) -> Self:
        """Learn from one output's columns how to change its `direction`."""
        raise NotImplementedError(f"{type(self).__name__} must define search(line).")

    def update(self, direction: np.ndarray) -> np.ndarray:
        """The direction to take instead."""
        raise NotImplementedError(f"{type(self).__name__} must define search(line).")


def _starboost_targets(line: Line) -> np.ndarray:
    return one_hot(line.targets.y, line.objective.loss.n_classes).reshape(len(line.raw), -1)


class NoSearch(LineSearcher):
    """The step as it was proposed."""

    on_cluster = True

    def search(self, line: Line) -> Any:
        return 1.0


class Newton(LineSearcher):
    """The minimum of the loss's quadratic model, cut back where that model proves wrong.

    Checking costs an evaluation of the loss, so it is done only for steps longer than any that
    the model has got right, and for all steps at ever rarer rounds.
    """

    on_cluster = True
    trusted = 0.0

    def search(self, line: Line) -> Any:
        by_leaf = line.has_leaves
        if by_leaf and line.leafy.newton:
            values = line.leafy.values
        else:
            bend = line.sums(line.hessian if by_leaf else line.hessian * line.direction, by_leaf)
            values = -line.sums(line.gradient, by_leaf) / np.where(bend > 0, bend, np.inf)
        if by_leaf:
            size = np.abs(values) / line.objective.calibration.spread[:, None]
        else:
            longest = np.max(
                line.team.gather(np.abs(line.direction).max(axis=0, initial=0)), axis=0
            )
            size = np.abs(values) * longest / line.objective.calibration.spread
        if line.sample.round in (4, 16, 64) or line.sample.round % 256 == 0:
            self.trusted = 0.0
        if size.max() > self.trusted:
            values = self._guard(line, values, size)
        values = line.safe(values, line.learning_rate)
        return 1.0 if by_leaf and values is line.leafy.values else values

    @np.errstate(all="ignore")
    def _guard(self, line: Line, values: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Check the doubtful values, whose `size` is in units of the loss's spread."""
        doubtful, rate = size > self.trusted, line.learning_rate
        start = line.sums(line.gradient, values.ndim == 2)
        fall = np.abs(start * values)
        slope, step = line.slope(doubtful), values * doubtful * rate
        spent = (slope(step) - start) * values
        # The share of the first slope that the shrunken step uses up: `rate`, for a quadratic.
        # Outputs disturb each other, so a step with little to gain is measured against the mean.
        used = spent / np.maximum(fall, fall.mean())
        off = doubtful & ~(used <= 2 * rate + 0.1) & (fall > 0)
        overshoots = off & ~(used <= max(1.1, rate + 0.5))
        # A slope that saturates, as the log loss's does, hides how far a long step overshoots.
        # Unlike a quadratic's, it is then used up by halfway.
        hidden = doubtful & (size * rate > LONG_STEP) & ~(spent < 0.99 * fall)
        if hidden.any():
            overshoots |= hidden & ~((slope(step / 2) - start) * values < 0.7 * fall)
        self.trusted = min(0.99 * size[off].min() if off.any() else size.max(), LONG_STEP / rate)
        if not overshoots.any():
            return values
        guess = np.abs(values) * np.minimum(rate, LONG_STEP / size)
        found = find_minima(line.slope(overshoots), start * overshoots, guess, 0.01)
        return np.where(overshoots & (np.abs(found) < np.abs(values)), found, values)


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

    def search(self, line: Line) -> Any:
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


class Leaf(Scalar):
    """The value with the lowest loss for each leaf; a step without leaves gets one length.

    While a smooth loss's first tries prove good enough and the learning rate is low, a rough
    search (see `ROUGH`) takes them unchecked for a few rounds at a time.
    """

    unchecked = 0

    def proposed(self, line: Line) -> np.ndarray:
        return line.leafy.values if line.has_leaves else super().proposed(line)

    def search(self, line: Line) -> Any:
        if not line.has_leaves:
            return super().search(line)
        if line.objective.calibration.quantiles is not None:
            return self._sort(line, line.objective.calibration.quantiles)
        start = line.sums(line.gradient, True)
        guess = -np.sign(start) * np.abs(line.leafy.values) * self.stretch
        if self.unchecked:
            self.unchecked -= 1
            return line.safe(guess, 1.0)
        values = super().search(line)
        if self.tolerance >= ROUGH and line.learning_rate <= 0.25:
            # Were the loss quadratic, the guess would have missed this much of the gain.
            missed = np.vdot(-start / np.where(values, values, np.inf), np.square(values - guess))
            self.unchecked = 4 if missed < -2 * self.tolerance * np.vdot(start, values) else 0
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

    def search(self, line: Line) -> Any:
        if not line.has_leaves:
            return Scalar().search(line)
        y = _starboost_targets(line)
        rows, values = np.arange(len(y))[line.rows], line.leafy.values.copy()
        for k, leaves in enumerate(line.leafy.leaves[rows].T):
            order = np.argsort(leaves, kind="stable")
            ids, firsts = np.unique(leaves[order], return_index=True)
            for leaf, own in zip(ids, np.split(rows[order], firsts[1:]), strict=True):
                columns = y[own, k % y.shape[1]], line.raw[own, k], line.gradient[own, k]
                values[k, leaf] = self.update_leaf(*columns)
        return values


def automatic(line: Line) -> Any:
    """What ``line_searcher=None`` means for this loss and this kind of step."""
    own = line.objective.loss.traits.tree_line_searcher
    if own is not None and line.has_leaves:
        return own
    if line.objective.calibration.curvature != "none":
        return Newton()
    # The learning rate swamps a rough search's error, but on few rows precision is cheap.
    return Leaf(tolerance=1e-4 if line.team.sum(len(line.raw)) <= 1000 else 0.04)
