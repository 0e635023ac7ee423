"""The learner ``linear``: ridge regression, which carries a trend beyond the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.basis import LARGEST, blocks, dense
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.curves import Curves
from plugboost_smooth.evidence import Evidence, shrink_levels
from plugboost_smooth.knots import round_out
from plugboost_smooth.lines import Lines
from plugboost_smooth.projection import Projection
from plugboost_smooth.rows import SAMPLE_ROWS, FoldRows
from plugboost_smooth.spline import Spline
from plugboost_smooth.trend import Trending, find_trend

SURVEY_ROWS = 16_384
# A column that is mostly zero is searched for slips from this share of nonzero values on, which
# keeps the search short on a wide sparse table.
SEARCHED_SHARE = 0.01
FARTHEST = 100.0  # In ranges of its middle. A longer tail would set a column's slope alone.


@dataclass(eq=False, repr=False)
class Linear(pb.Learner):
    """A slope for each number and a shrunken value for each level, fitted jointly.

    Args:
        l2: The penalty on standardised slopes, as a share of the rows.
        reach: How far a line goes on beyond its column's training values, as a multiple of their
            range, before it turns flat. By default it has no end.
        fence: Outside the middle 96% of a column, a training value is taken for a code or a slip
            if the gap before it is this many times the range so far. A long tail has no such gap.
            The line then turns flat at the last value before it.
        damping: A further penalty on each slope, as a share of its column's own sum of squares.
            Without it, columns that move together get large slopes that cancel only while they do.
        horizon: In place of `reach`, for a clear trend in time. In a mix such a trend is fitted
            without the learning rate, so that no other learner takes a share of it.
    """

    l2: float = 1e-4
    reach: float | None = None
    fence: float = 100.0
    damping: float = 0.0
    horizon: float | None = None
    takes = Spline.takes | {"sparse", "cluster"}
    flexible = False

    def __post_init__(self) -> None:
        pb.check_number("l2", self.l2, 0)
        pb.check_number("fence", self.fence, 0, above=True)
        pb.check_number("damping", self.damping, 0)
        for name in "reach", "horizon":
            if getattr(self, name) is not None:
                pb.check_number(name, getattr(self, name), 0)

    @serial_blas()
    def prepare(self, data: pb.Data) -> pb.Proposer:
        rows = FoldRows(data)
        evidence, columns = Evidence(rows), np.flatnonzero(data.levels)
        found = [evidence.levels(column) for column in columns.tolist()]
        categories = Curves.at(columns, data.levels, [codes for codes, _, _ in found])
        reach = np.full(len(data.levels), np.inf if self.reach is None else self.reach, float)
        if (trend := find_trend(rows, evidence)) is not None and self.horizon is not None:
            reach[trend.column] = self.horizon
        ordered = np.flatnonzero(data.monotone)
        # A constrained line ends, so that an infinity has a place on it: in training, a near one.
        is_infinite = data.team.sum(np.isinf(dense(data.X[:, ordered])).sum(axis=0)) > 0
        reach[ordered] = np.where(is_infinite, 0, np.minimum(reach[ordered], FARTHEST))
        basis, mass = self._lines(rows, categories, reach)
        basis = replace(basis, ordered=ordered) if len(ordered) else basis
        penalty = np.concatenate(
            [self.l2 * rows.count + self.damping * np.append(mass, np.zeros(len(basis.gapped)))]
            + [np.full(len(codes) + 1, shrink_levels(share)) for codes, _, share in found]
        )
        matrix = sparse.diags_array(penalty, format="csr")
        lines = Projection(rows, basis, matrix, np.float64)
        if trend is None or data.monotone[trend.column]:
            return lines
        feature = basis.numbers.tolist().index(trend.column)
        line = basis.standardise(data.X[:, trend.column].astype(np.float64), feature)
        return Trending(lines, trend, feature, line, data.team)

    @np.errstate(over="ignore")  # A bound that overflows is no bound.
    def _lines(
        self, rows: FoldRows, categories: Curves, reach: np.ndarray
    ) -> tuple[Lines, np.ndarray]:
        """The basis, and about each of its numbers' sum of squares."""
        data, weight, n_rows = rows.data, rows.capped, rows.count
        missing, nonzero, size, least, most = _survey(data, weight)
        is_number, is_full = data.levels == 0, nonzero > 0.5001 * (n_rows - missing)
        full = np.flatnonzero(is_number & is_full)
        centre, scale = np.zeros(len(size)), np.where(size > 0, size, 1.0)
        low, high = np.full(len(size), -LARGEST), np.full(len(size), LARGEST)

        thin = np.flatnonzero(is_number & ~is_full & (nonzero >= SEARCHED_SHARE * n_rows))
        for column, x in _sampled_values(rows, full, thin):
            is_thin = not is_full[column]
            x, below, above = self._inside_fence(x, is_thin)
            if least[column] < below:
                least[column] = low[column] = x.min()
            if most[column] > above:
                most[column] = high[column] = x.max()
            if is_thin and (low[column] > -LARGEST or high[column] < LARGEST):
                scale[column] = np.abs(x).mean()

        centre[full], scale[full] = _moments(data, weight, full, least[full], most[full])
        if rows.is_tiny:
            least, most = round_out(least, most)
            centre[full], scale = (least + most)[full] / 2, (most - least) / 4
            low, high = np.where(low > -LARGEST, least, low), np.where(high < LARGEST, most, high)
        beyond = reach * np.where(most > least, most - least, 1)
        low, high = np.maximum(low, least - beyond), np.minimum(high, most + beyond)
        is_flat = least >= most  # Its feature is 0, so the value need not be stored.
        centre[is_flat], scale[is_flat], low[is_flat], high[is_flat] = 0, 1, 0, 0
        at = np.concatenate([full, np.flatnonzero(is_number & ~is_full)])
        gapped = np.flatnonzero(is_number & (missing > 0))
        basis = Lines(at, centre[at], scale[at], low[at], high[at], len(full), gapped, categories)
        return basis, np.where(is_full, n_rows - missing, nonzero)[at]

    def _inside_fence(self, x: np.ndarray, with_zero: bool) -> tuple[np.ndarray, float, float]:
        """Those of a column's values that are no slips, and the fence below and above them."""
        x = np.sort(x[np.abs(x) < LARGEST]).astype(np.float64)
        if len(x) < 10:
            return x, -np.inf, np.inf
        first, last = x[len(x) // 50 + 1], x[-2 - len(x) // 50]
        if with_zero:
            first, last, x = min(first, 0), max(last, 0), np.append(x, 0)
        if first == last:
            return x, -np.inf, np.inf
        x = np.sort(x)
        below = -_fence_above(-x[::-1], -last, -first, self.fence)
        above = _fence_above(x, first, last, self.fence)
        return x[(x >= below) & (x <= above)], below, above


def _fence_above(x: np.ndarray, first: float, last: float, fence: float) -> float:
    """Where slips begin among the sorted `x`, whose middle runs from `first` to `last`."""
    tail = np.append(last, x[x > last])
    limits = tail + fence * (tail - first)
    end = np.argmax(np.append(tail[1:] > limits[:-1], True))
    return min(limits[end], last + max(fence, FARTHEST) * (last - first))


def _sampled_values(
    rows: FoldRows, full: np.ndarray, thin: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each column and its values in a sample of all processes' rows; a `thin` one without zeros."""
    data = rows.data
    X = data.X[rows.sample(max(SAMPLE_ROWS * len(rows.weight) // rows.count, 1))]
    stored = sparse.csc_array(X[:, thin])
    nonzero = (x[x != 0] for x in np.split(stored.data, stored.indptr[1:])[:-1])
    # Sorted, so that values travel but no row does.
    parts = data.team.gather([np.sort(x) for x in (*dense(X[:, full]).T, *nonzero)])
    for column, *values in zip([*full, *thin], *parts, strict=True):
        yield column, np.concatenate(values)


def _survey(data: pb.Data, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each column's weight of missing and of nonzero values, their mean size, and its extremes."""
    X, team, width, n_rows = data.X, data.team, data.X.shape[1], data.team.sum(len(weight))
    sums, least, most = np.zeros((4, width)), np.full(width, np.inf), np.full(width, -np.inf)
    for rows in blocks(X.shape[0], SURVEY_ROWS):
        entries = sparse.coo_array(X[rows])
        known = np.isfinite(entries.data)
        x = np.clip(entries.data[known].astype(np.float64), -LARGEST, LARGEST)
        columns, own = entries.col[known], weight[rows][entries.row]
        sums[0] += np.bincount(entries.col[~known], own[~known], width)
        sums[1] += np.bincount(columns, own[known] * (x != 0), width)
        sums[2] += np.bincount(columns, own[known] / n_rows * np.abs(x), width)
        sums[3] += entries.shape[0] - np.bincount(entries.col, minlength=width)
        np.minimum.at(least, columns, x)
        np.maximum.at(most, columns, x)
    missing, nonzero, total, n_zeros = team.sum(sums)
    least, most = np.min(team.gather(least), axis=0), np.max(team.gather(most), axis=0)
    has_zero = (n_zeros > 0) | (nonzero == 0)
    least[has_zero], most[has_zero] = np.minimum(least, 0)[has_zero], np.maximum(most, 0)[has_zero]
    return missing, nonzero, total / np.where(nonzero > 0, nonzero / n_rows, 1), least, most


def _moments(
    data: pb.Data, weight: np.ndarray, columns: np.ndarray, least: np.ndarray, most: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of finite values, clipped; 1 for a constant's."""
    span, sums = np.where(most > least, most - least, 1.0), np.zeros((3, len(columns)))
    for rows in blocks(len(weight), SURVEY_ROWS):
        x = dense(data.X[rows][:, columns])
        known = np.isfinite(x)
        z = np.where(known, (np.clip(x, least, most) - least) / span, 0)
        sums += [np.einsum("i,ij->j", weight[rows], part) for part in (known, z, z * z)]
    mass, first, second = data.team.sum(sums)
    mass = np.where(mass > 0, mass, 1)  # A column may be empty.
    deviation = np.sqrt(np.maximum(second / mass - (first / mass) ** 2, 0))
    return least + span * (first / mass), span * np.where(deviation > 0, deviation, 1)
