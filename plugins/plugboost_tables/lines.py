"""A table as the sweep reads it: a line of bins for each column."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_tables.cuts import Cuts

MAX_PAIR_BINS = 64
DENSE = -1  # As a line's `zero`.


class Lines:
    """A fine line for each column, then a coarse one for each that is in a pair, and a constant.

    A sparse table's fine lines have only its entries, and its empty columns have none.

    Attributes:
        width: The number of fine lines.
        columns: Each line's, and -1 for the constant.
        bins: One line after another, from its place in `starts`.
        rows: For the bins of the sparse lines, their rows.
        zeros: For a sparse line, the bin of all other rows; else `DENSE`.
        marks: By line and bin, as in `Cuts`.
    """

    def __init__(self, data: pb.Data, paired: Sequence[int], max_bins: int) -> None:
        is_dense = isinstance(data.X, np.ndarray)
        X = data.X if is_dense else sparse.csc_array(data.X)
        n_rows, n_columns = X.shape
        used = np.arange(n_columns) if is_dense else np.flatnonzero(np.diff(X.indptr))
        self.width, self.columns = len(used), np.concatenate([used, paired, [-1]]).astype(np.intp)
        lengths = np.full(len(self.columns), n_rows)
        if not is_dense:
            lengths[: self.width] = np.diff(X.indptr)[used]
        self.starts = np.append(0, np.cumsum(lengths))
        self.bins = np.zeros(self.starts[-1], np.uint8)
        self.rows = np.array([] if is_dense else X.indices, np.uint32)
        self.zeros = np.full(len(self.columns), DENSE)
        self.marks = np.zeros((len(self.columns), 256))
        self.sizes = np.ones(len(self.columns), np.int64)
        fine = int(np.clip(n_rows // 4, min(32, max_bins), max_bins))
        coarse = min(int(np.clip(n_rows**0.5, 8, MAX_PAIR_BINS)), max_bins)
        for line, column in enumerate(self.columns[:-1].tolist()):
            if is_dense:
                x = X[:, column]
            elif lengths[line] < n_rows:
                x = X.data[X.indptr[column] : X.indptr[column + 1]]
            else:
                x = X[:, [column]].toarray()[:, 0]
            most, n_zeros = fine if line < self.width else coarse, n_rows - len(x)
            cuts = Cuts.learn(x, data.levels[column], most, n_zeros)
            self.bins[self.starts[line] : self.starts[line + 1]] = cuts.bins(x)
            self.sizes[line] = len(cuts.marks) + 1
            self.marks[line, 1 : self.sizes[line]] = cuts.marks
            if n_zeros:
                self.zeros[line] = cuts.bins(np.zeros(1))[0]
        self.is_category = data.levels[self.columns] > 0
        self.monotone = data.monotone[self.columns].astype(np.int64)
