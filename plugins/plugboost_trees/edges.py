"""Where a column's bins begin and end."""

from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees.coding import MAX_EDGES, Coder
from plugboost_trees.jit import kernel
from plugboost_trees.machine import address, f64, i64

MIN_SAMPLE, MAX_SAMPLE = 50_000, 200_000
MIN_BIN_ROWS = 3
MAX_LEVELS = 32 * MAX_EDGES
MIN_LEVEL_ROWS = 10


def learn_coder(data: pb.Data, max_bins: int) -> Coder:
    """Edges of about equal counts from a sample of rows, and the commonest levels of all rows."""
    X, team = data.X, data.team
    n_rows = int(team.sum(X.shape[0]))
    share = min(np.clip(n_rows // 8, MIN_SAMPLE, MAX_SAMPLE) / n_rows, 1)
    sample = X
    if share < 1:  # One row from each of many equal stretches, whatever the seed.
        rows = np.arange(int(X.shape[0] * share))
        rows = ((rows + np.random.default_rng(0).random(len(rows))) / share).astype(np.intp)
        sample = (
            X[np.minimum(rows, X.shape[0] - 1)]
            if team.size > 1 or not isinstance(X, np.ndarray)
            else None
        )
        rows = np.minimum(rows, X.shape[0] - 1)
    if team.size > 1:
        sample = np.concatenate(team.gather(sample))
    if sample is not None and not isinstance(sample, np.ndarray):
        sample = sample.tocsc()

    def values_of(column: int) -> tuple[np.ndarray, int]:
        """A column's sampled values, and how many zeros a sparse one leaves out."""
        if sample is None:
            return X[:, column][rows], 0
        if isinstance(sample, np.ndarray):
            return sample[:, column], 0
        stored = sample.data[sample.indptr[column] : sample.indptr[column + 1]]
        return stored, sample.shape[0] - len(stored)

    numbers = np.flatnonzero(data.levels == 0).tolist()
    found = team.map(lambda column: [_edges(*values_of(column), max_bins)], numbers)
    tables = dict(zip(numbers, found, strict=True))
    for column in np.flatnonzero(data.levels).tolist():
        codes = X[:, column] if isinstance(X, np.ndarray) else X[:, [column]].toarray().ravel()
        counts = np.bincount(codes[codes == codes].astype(np.intp), minlength=data.levels[column])
        tables[column] = _level_tables(team.sum(counts))
    features = [(column, table) for column in sorted(tables) for table in tables[column]]
    columns = [column for column, _ in features]
    return Coder(columns, data.levels[columns] > 0, [table for _, table in features])


def _level_tables(counts: np.ndarray) -> list[np.ndarray]:
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    # Beyond one feature's worth, a level that is too rare to be split on is not worth a bin.
    least = np.where(np.arange(len(common)) < MAX_EDGES, 1, MIN_LEVEL_ROWS)
    common = common[counts[common] >= least]
    return [np.sort(common[i : i + MAX_EDGES]) for i in range(0, max(len(common), 1), MAX_EDGES)]


def _edges(values: Any, n_zeros: int, max_bins: int) -> np.ndarray:
    ordered = np.sort(values).astype(np.float64, copy=False)
    if n_zeros:
        ordered = np.insert(ordered, np.searchsorted(ordered, 0), 0)
    counts, edges = np.empty(len(ordered), np.int64), np.empty(MAX_EDGES)
    n_edges = _cut(
        address(ordered), len(ordered), n_zeros, max_bins, address(counts), address(edges)
    )
    return edges[:n_edges]


@kernel
def _cut(ordered: int, n: int, n_zeros: int, max_bins: int, counted: int, out: int) -> int:
    """Cut sorted values into bins; one zero among them stands for `n_zeros`, if that is not 0."""
    values, counts, edges = f64(ordered), i64(counted), f64(out)
    n_distinct = total = 0
    for i in range(n):
        value = values[i]
        if value != value:
            break
        if n_distinct == 0 or value != values[n_distinct - 1]:
            values[n_distinct], counts[n_distinct] = value, 0
            if value == 0 and n_zeros:
                counts[n_distinct] = n_zeros - 1
                total += n_zeros - 1
            n_distinct += 1
        counts[n_distinct - 1] += 1
        total += 1
    # A value common enough to fill a bin gets one alone; the other rows share the other bins.
    common, bins_left, rows_left = max(total / max_bins, MIN_BIN_ROWS), max_bins, total
    for i in range(n_distinct):
        if counts[i] >= common:
            bins_left, rows_left = bins_left - 1, rows_left - counts[i]
    n_edges = held = 0
    for i in range(n_distinct - 1):
        held += counts[i]
        alone = counts[i] >= common
        full = held >= max(rows_left / max(bins_left, 1), MIN_BIN_ROWS)
        if n_distinct <= max_bins or alone or full or counts[i + 1] >= common:
            if not alone:
                bins_left, rows_left = bins_left - 1, rows_left - held
            middle = values[i] / 2 + values[i + 1] / 2
            edges[n_edges] = middle if values[i] <= middle < values[i + 1] else values[i]
            n_edges, held = n_edges + 1, 0
            if n_edges == max_bins - 1:
                break
    return n_edges
