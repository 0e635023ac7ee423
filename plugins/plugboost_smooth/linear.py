"""The learner ``linear``: ridge regression, which carries a trend beyond the training rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.basis import LARGEST, blocks, dense
from plugboost_smooth.curves import Curves
from plugboost_smooth.evidence import Evidence, shrink_levels
from plugboost_smooth.lines import Lines
from plugboost_smooth.projection import Projection
from plugboost_smooth.rows import SAMPLE_ROWS, row_weights, some_rows

SURVEY_ROWS = 16_384
WILD = 100


@dataclass(eq=False, repr=False)
class Linear(pb.Learner):
    """A slope for each number and a shrunken value for each level, fitted jointly.

    Args:
        l2: The penalty on standardised slopes, as a share of the rows.
        reach: How far a line goes on beyond its column's training values, as a multiple of their
            range, before it turns flat. By default it has no end.
    """

    l2: float = 1e-4
    reach: float | None = None
    takes = frozenset({"missing", "infinity", "categories", "weights", "sparse", "cluster"})

    def __post_init__(self) -> None:
        pb.check_number("l2", self.l2, 0)
        if self.reach is not None:
            pb.check_number("reach", self.reach, 0)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        evidence, columns = Evidence(data), np.flatnonzero(data.levels)
        found = [evidence.levels(column) for column in columns.tolist()]
        categories = Curves.at(columns, data.levels, [codes for codes, _, _ in found])
        basis = self._lines(data, categories, evidence.n_rows)
        penalty = np.concatenate(
            [np.full(len(basis.numbers) + len(basis.gapped), self.l2 * float(evidence.n_rows))]
            + [np.full(len(codes) + 1, shrink_levels(share)) for codes, _, share in found]
        )
        matrix = sparse.diags_array(penalty, format="csr")
        return Projection(data, basis, matrix, np.float64)

    @np.errstate(over="ignore")  # A bound that overflows is no bound.
    def _lines(self, data: pb.Data, categories: Curves, n_rows: int) -> Lines:
        weight = row_weights(data)
        missing, nonzero, size, least, most = _survey(data, weight)
        is_number, is_full = data.levels == 0, nonzero > 0.5001 * (n_rows - missing)
        full = np.flatnonzero(is_number & is_full)
        centre, scale = np.zeros(len(size)), np.where(size > 0, size, 1.0)
        low, high = np.full(len(size), -LARGEST), np.full(len(size), LARGEST)

        # A value a hundred ranges out is a code or a slip, and would flatten the line.
        rows = some_rows(len(weight), max(SAMPLE_ROWS * len(weight) // n_rows, 1), data.seed)
        sample = np.concatenate(data.team.gather(np.sort(dense(data.X[rows][:, full]), axis=0)))
        for column, x in zip(full, sample.T, strict=True):
            x = np.sort(x[np.abs(x) < LARGEST]).astype(np.float64)
            if len(x) < 10:
                continue
            first, last = x[len(x) // 50 + 1], x[-2 - len(x) // 50]
            margin = WILD * (last - first) or np.inf
            x = x[(x >= first - margin) & (x <= last + margin)]
            if least[column] < first - margin:
                least[column] = low[column] = x[0]
            if most[column] > last + margin:
                most[column] = high[column] = x[-1]

        centre[full], scale[full] = _moments(data, weight, full, least[full], most[full])
        if self.reach is not None:
            low = np.maximum(low, least - self.reach * (most - least))
            high = np.minimum(high, most + self.reach * (most - least))
        at = np.concatenate([full, np.flatnonzero(is_number & ~is_full)])
        gapped = np.flatnonzero(is_number & (missing > 0))
        return Lines(at, centre[at], scale[at], low[at], high[at], len(full), gapped, categories)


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
    deviation = np.sqrt(np.maximum(second / mass - (first / mass) ** 2, 0))
    return least + span * (first / mass), span * np.where(deviation > 0, deviation, 1)
