"""What the first gradient says about a column, before any step is fitted."""

import numpy as np

import plugboost as pb
from plugboost_smooth.basis import dense
from plugboost_smooth.rows import row_weights

MIN_LEVEL_ROWS = 3


class Evidence:
    """What the first gradient says about groups of rows, by a one-way analysis of variance."""

    def __init__(self, data: pb.Data) -> None:
        self.data, self.weight, total = data, row_weights(data), data.team.sum
        self.n_rows = total(len(self.weight))
        size = np.max(data.team.gather(np.abs(data.gradient).max(axis=0, initial=1e-300)), axis=0)
        gradient = data.gradient / size
        gradient -= self.weight[:, None] * total(gradient.sum(axis=0)) / self.n_rows
        self.gradient = gradient / np.sqrt(total((gradient**2).sum(axis=0)) / self.n_rows + 1e-300)

    def between(self, groups: np.ndarray, n_groups: int) -> tuple[np.ndarray, float]:
        """Each group's rows, and about the largest share of variance that the groups may hold."""
        parts = [None, self.weight, *self.gradient.T]
        table = np.array([np.bincount(groups, part, n_groups) for part in parts], dtype=np.float64)
        counts, mass, *sums = self.data.team.sum(table)
        freedom = max(int(np.count_nonzero(counts)) - 1, 1)
        seen = (np.square(sums) / np.maximum(mass, 1e-300)).sum() / len(sums)
        return counts, (max(seen - freedom, 0) + np.sqrt(2 * freedom)) / self.n_rows

    def levels(self, column: int) -> tuple[np.ndarray, np.ndarray, float]:
        """A category's levels, but for the rarest, their counts, and the share of `between`."""
        n_levels = self.data.levels[column]
        codes = np.nan_to_num(dense(self.data.X[:, [column]])[:, 0], nan=n_levels).astype(np.intp)
        counts, share = self.between(codes, n_levels + 1)
        common = np.flatnonzero(counts[:-1] >= MIN_LEVEL_ROWS)
        return common, counts[common], share


def shrink_levels(share: float) -> float:
    """The penalty on a level's value, in rows.

    A random effect's would be noise over signal. Boosting fits the same levels again and again,
    which wears shrinkage away, so each step gets several times that.
    """
    return 4 / share
