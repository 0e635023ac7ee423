"""A trend in time, which a line must carry alone: a tree's share of it would end with the rows."""

from dataclasses import dataclass, replace

import numpy as np

import plugboost as pb
from plugboost_smooth.evidence import Evidence
from plugboost_smooth.rows import FoldRows
from plugboost_smooth.steps import Expansion

SIGNIFICANT = 4.0  # Standard errors, of the slope in each half of the time.
# The later half's slope over the earlier's. Below, the trend is ending. Above, it is a late jump.
# Both are wide, since a gradient shows a straight trend as bent by the link.
LEAST_PACE, MOST_PACE = 0.2, 10.0
SAME_CLOCK = 0.8  # A column that correlates more with the time is another measure of it.
MAX_CONTROLS = 64  # Those that go most with the time. The others hardly bias its slope.
MAX_LEVELS = 32  # Enough for months, weekdays and hours.


@dataclass(frozen=True, eq=False)
class Trend:
    """A column with a clear trend.

    Attributes:
        own: For each row, the part of its time that the other columns, such as the month, do not
            explain. The slope is measured along it, so that a season does not pass for a trend.
    """

    column: int
    own: np.ndarray


def find_trend(rows: FoldRows, evidence: Evidence) -> Trend | None:
    """The time along which the gradient moves most, if it does so early and late alike."""
    data = rows.data
    if data.times is None or not data.times.any():
        return None
    columns, weight = np.flatnonzero(data.times), rows.capped
    times = _standardised(data.X[:, columns], rows)
    sums = data.team.sum(times.T @ (evidence.gradient * weight[:, None]))
    best, output = np.unravel_index(np.abs(sums).argmax(), sums.shape)
    if abs(sums[best, output]) < SIGNIFICANT * rows.count**0.5:
        return None
    time = times[:, best]
    halves = np.column_stack([np.minimum(time, 0), np.maximum(time, 0), time > 0])
    controls = _controls(time, rows)
    both = np.column_stack([halves, evidence.gradient[:, output]])
    both = _residuals(both, controls, rows)
    products = data.team.sum(both.T @ (both * weight[:, None]))
    inverse = np.linalg.pinv(products[:3, :3])
    slopes = inverse @ products[:3, 3]
    noise = max(products[3, 3] - slopes @ products[:3, 3], 0) / rows.count
    early, late = slopes[:2] * np.sign(slopes[0])
    is_clear = (np.square(slopes) > SIGNIFICANT**2 * noise * inverse.diagonal())[:2].all()
    if not (is_clear and LEAST_PACE * early < late < MOST_PACE * early):
        return None
    return Trend(int(columns[best]), both[:, 0] + both[:, 1])


def _standardised(X: np.ndarray, rows: FoldRows) -> np.ndarray:
    """Columns with a mean of 0 and a variance of 1, where what is not finite gets the mean."""
    team, is_known = rows.data.team, np.isfinite(X)
    X = np.where(is_known, X, 0).astype(np.float64)
    X /= team.max(np.abs(X).max(axis=0, initial=1e-300))
    X -= team.sum(rows.capped @ X) / np.maximum(team.sum(rows.capped @ is_known), 1e-300)
    X *= is_known
    return X / np.sqrt(team.sum(rows.capped @ X**2) / rows.count + 1e-24)


def _controls(time: np.ndarray, rows: FoldRows) -> np.ndarray:
    """The numbers and the flags of levels whose own effects could be taken for a trend."""
    data, team, kept = rows.data, rows.data.team, np.ones((len(time), 0))
    for x, n_levels in zip(data.X.T, data.levels.tolist(), strict=True):
        if n_levels > MAX_LEVELS:
            continue
        own = x[:, None] == np.arange(n_levels) if n_levels else x[:, None]
        own = _standardised(own, rows)
        if np.square(team.sum((rows.capped * time) @ own) / rows.count).sum() < SAME_CLOCK**2:
            kept = np.hstack([kept, own])
        if kept.shape[1] > (limit := min(MAX_CONTROLS, rows.count // 10)):
            closeness = np.abs(team.sum((rows.capped * time) @ kept))
            kept = kept[:, np.argsort(-closeness, kind="stable")[:limit]]
    left = _residuals(time[:, None], kept, rows)[:, 0]
    # Together they may still tell the time, as a month and a day do within one year.
    return kept if team.sum(rows.capped @ left**2) > 0.1 * rows.count else kept[:, :0]


def _residuals(values: np.ndarray, controls: np.ndarray, rows: FoldRows) -> np.ndarray:
    team, design = rows.data.team, np.column_stack([controls, np.ones(len(values))])
    weighted = design.T * rows.capped
    gram = team.sum(weighted @ design) + 1e-6 * rows.count * np.eye(design.shape[1])
    return values - design @ np.linalg.solve(gram, team.sum(weighted @ values))


class Trending(pb.Proposer):
    """Proposes the trend's Newton step, plus the `lines`' fit of what that leaves.

    Args:
        feature: Where the trend's line is among the features of their basis.
        line: That feature's value in each row.
    """

    def __init__(
        self, lines: pb.Proposer, trend: Trend, feature: int, line: np.ndarray, team: pb.Team
    ) -> None:
        self.lines, self.trend, self.feature, self.team = lines, trend, feature, team
        self.line, self.watch = line[:, None], lines.watch  # type: ignore[method-assign]

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        if sample.columns is not None and self.trend.column not in sample.columns:
            return self.lines.propose(gradient, hessian, sample)
        rows = slice(None) if sample.rows is None else sample.rows

        def total(values: np.ndarray) -> np.ndarray:
            return np.asarray(self.team.sum(values[rows].sum(axis=0)))

        mass = np.maximum(total(hessian), 1e-300)
        centre, own = total(hessian * self.line) / mass, self.trend.own[:, None]
        line, own = self.line - centre, own - total(hessian * own) / mass
        curvature = total(hessian * line * own)
        slope = -total(gradient * own) / np.where(curvature > 0, curvature, np.inf)
        rest = self.lines.propose(gradient + hessian * line * slope, hessian, sample)
        assert isinstance(rest.step, Expansion)
        coef = np.zeros(rest.step.coef.shape)
        coef[self.feature] = slope
        intercept = (rest.step.mean[self.feature] - centre) * slope
        return _WholeTrend(rest, replace(rest.step, coef=coef, intercept=intercept), line * slope)


class _WholeTrend(pb.Proposal):
    """A step of whose trend the learning rate leaves nothing for other learners to take."""

    def __init__(self, rest: pb.Proposal, trend: Expansion, output: np.ndarray) -> None:
        super().__init__(rest.step, rest.direction())
        self._trend, self._output = trend, output
        self._add_trend(1.0)

    def _add_trend(self, times: float | np.ndarray) -> None:
        step, trend = self.step, self._trend
        assert isinstance(step, Expansion)
        coef, intercept = step.coef + times * trend.coef, step.intercept + times * trend.intercept
        self.step = replace(step, coef=coef, intercept=intercept)
        self._direction = self._direction + times * self._output

    def shrink(self, learning_rate: float | np.ndarray) -> None:
        super().shrink(learning_rate)
        self._add_trend(1 / np.where(learning_rate, learning_rate, 1) - 1)
