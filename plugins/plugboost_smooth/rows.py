"""How much each training row counts: in a fit, and in the statistics that a model stores."""

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost.toolkit import weight_cap

SAMPLE_ROWS = 20_000  # Enough for the quantiles of a column.
# Five folds of a smaller table each leave out less than a crowd, and the difference between two
# folds' statistics describes the rows left out.
TINY_ROWS = 4 * pb.CROWD
MAX_WEIGHT = 1e12  # In average rows. Beside a heavier row, rounding loses the others in any sum.
NEGLIGIBLE = 0.01  # Of an average row's weight. All lighter rows together hold under 1% of it.


class FoldRows:
    """One fold's rows, in all processes.

    Attributes:
        count: Their number.
        weight: This process's sample weights, in average rows, so that a penalty can be.
        capped: The same, but no row has over ``1 / sqrt(count)`` of the total, or over a fifth.
            These have a mean of 1, so a few very heavy rows do not set what an average row is.
        is_tiny: Whether exact means and quantiles of the columns would give single rows away.
    """

    def __init__(self, data: pb.Data) -> None:
        self.data, self.count = data, int(data.team.sum(data.X.shape[0]))
        self.weight = self.capped = np.ones(data.X.shape[0])
        if data.weight is not None:
            capped = np.minimum(data.weight, weight_cap(data.weight, data.team))
            average = data.team.sum(capped.sum()) / self.count
            heaviest = data.team.max(data.weight.max(initial=0))
            self.weight = data.weight / max(average, heaviest / MAX_WEIGHT)
            self.capped = capped / average
        # No cached_property: in Python 3.11 its one lock would deadlock workers that are threads.
        self.is_tiny = self._is_tiny()

    def _is_tiny(self) -> bool:
        X, team = self.data.X, self.data.team
        if self.count >= pb.CROWD * TINY_ROWS or X.shape[1] == 1:
            return False
        if sparse.issparse(X):
            X = X[:, np.union1d(X.indices, [0])].toarray()
        n_distinct = team.sum(len(distinct(X)))
        return bool(self.count / pb.CROWD < n_distinct < TINY_ROWS)

    def sample(self, limit: int) -> np.ndarray:
        """The positions of up to `limit` random rows, but for those of negligible weight."""
        rows = np.flatnonzero(self.capped >= NEGLIGIBLE)
        if len(rows) <= limit:
            return rows
        return np.sort(np.random.default_rng(self.data.seed).choice(rows, limit, replace=False))


def distinct(X: np.ndarray) -> np.ndarray:
    """The position of the first copy of each row."""
    X = np.ascontiguousarray(X)
    as_bytes = X.view(np.dtype((np.void, X.itemsize * X.shape[1])))
    return np.sort(np.unique(as_bytes, return_index=True)[1])
