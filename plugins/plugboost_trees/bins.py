"""The trees' bins, for another package's own way of growing trees."""

import numpy as np

import plugboost as pb
from plugboost_trees import inputs


class Bins:
    """A byte for each cell of a dense table, learned from one fold's rows.

    Bin 0 holds missing values, and the levels that are rare or not among a category's 254
    commonest. Bin ``1 + i`` lies above ``i`` of a number's edges, or is a category's level ``i``.

    Attributes:
        tables: Each column's sorted edges, or its levels' codes.
    """

    def __init__(self, data: pb.Data, max_bins: int) -> None:
        from plugboost_trees.binning import coding, edges

        pb.check_number("max_bins", max_bins, 2, 255, integer=True)
        data = inputs.checked_data(data)
        self.categorical, self._team = data.levels > 0, data.team
        coder = edges.learn_coder(data, max_bins, edges.MIN_BIN_ROWS)
        firsts = np.searchsorted(coder.columns, np.arange(len(data.levels)))
        self.tables = [coder.tables[first, : coder.sizes[first]] for first in firsts]
        for column in np.flatnonzero(self.categorical).tolist():
            counts = data.team.sum(inputs.count_levels(data, column))
            common = np.argsort(-counts, kind="stable")[: coding.MAX_EDGES]
            self.tables[column] = np.sort(common[counts[common] >= pb.CROWD])
        self._coder = coding.Coder(range(len(firsts)), self.categorical, self.tables)

    def of(self, X: np.ndarray) -> np.ndarray:
        """The bins of these rows, as ``[column, row]``."""
        from plugboost_trees.binning.binned import code_columns

        X = inputs.checked_matrix(X)
        if not isinstance(X, np.ndarray) or X.shape[1] != len(self.tables):
            raise ValueError(f"X must be a dense matrix of {len(self.tables)} columns.")
        bins = code_columns(self._coder, X, self._team)
        for column in np.flatnonzero(self.categorical).tolist():
            bins[column] *= bins[column] <= len(self.tables[column])
        return bins
