"""Where a column's bins begin and end."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost.jit import inner, kernel
from plugboost_trees.binning.coding import MAX_EDGES, Coder
from plugboost_trees.binning.levels import level_tables
from plugboost_trees.binning.twins import merge_twins
from plugboost_trees.compiled.intrinsics import address, f64, i64
from plugboost_trees.compiled.lanes import larger, smaller
from plugboost_trees.glance import glance_rows
from plugboost_trees.inputs import count_levels

SAMPLE_ROWS = 200_000
# Weights add this many copies of rows at most, or as many as there are rows. Up to four copies of
# an average row follow small whole weights exactly, and leave light rows a fifth of the bins.
REPEATED_ROWS, MAX_MEAN_REPEATS = 65_536, 4
MIN_BIN_ROWS = 3


def learn_coder(data: pb.Data, max_bins: int, min_rows: int) -> Coder:
    """Edges from a sample of the rows, and the commonest levels of all rows."""
    X, team = data.X, data.team
    values_of, least = _sampler(data), min(MIN_BIN_ROWS, min_rows)
    dense, used = isinstance(X, np.ndarray), data.levels == 0
    if not dense:  # Hashed text leaves most columns empty. They get no feature.
        used[1:] &= team.sum(np.bincount(X.indices, minlength=X.shape[1]))[1:] > 0
    numbers = np.flatnonzero(used).tolist()

    def cut(column: int) -> list[np.ndarray]:
        return [_edges(*values_of(column), max_bins, least)]

    # On short columns, threads would only take turns at the GIL.
    found = team.map(cut, numbers) if dense and len(X) > 4096 else list(map(cut, numbers))
    tables = dict(zip(numbers, found, strict=True))
    for column in np.flatnonzero(data.levels).tolist():
        counts = team.sum(count_levels(data, column))
        tables[column] = level_tables(counts, len(data.unit) if dense else 0)
    features = [(column, table) for column in sorted(tables) for table in tables[column]]
    columns = [column for column, _ in features]
    return Coder(columns, data.levels[columns] > 0, [table for _, table in features])


def _sampled_rows(data: pb.Data) -> Any:
    """An index for the rows that place the edges. It repeats a row by its weight."""
    repeats = _repeats(data)
    n_own = data.X.shape[0] if repeats is None else int(repeats.sum())
    rows = glance_rows(n_own, SAMPLE_ROWS / data.team.sum(n_own))
    if repeats is None:
        return rows
    if isinstance(rows, slice):
        return np.repeat(np.arange(len(repeats)), repeats)
    return np.searchsorted(np.cumsum(repeats), rows, side="right")


def _repeats(data: pb.Data) -> np.ndarray | None:
    """How many rows each row counts as: its weight in whole units, and at least one."""
    if data.weight is None:
        return None
    own = len(data.weight), data.weight.sum(), data.weight.min(initial=np.inf)
    counts, totals, lightest = zip(*data.team.gather(own), strict=True)
    n_rows = sum(counts)
    finest = sum(totals) / n_rows / np.clip(REPEATED_ROWS / n_rows, 1, MAX_MEAN_REPEATS)
    repeats = np.rint(data.weight / max(min(lightest), finest))
    # A row can use no more than one bin, so it need not outweigh more than a few.
    return np.clip(repeats, 1, max(n_rows // 64, 16)).astype(np.intp)


def _sampler(data: pb.Data) -> Callable[[int], tuple[np.ndarray, int]]:
    """A function to a column's sampled values, and the number of zeros that they leave out."""
    X, team, rows = data.X, data.team, _sampled_rows(data)
    if not isinstance(X, np.ndarray):
        X = sparse.vstack(team.gather(X[rows]), format="csr").tocsc()
        ends = X.indptr.tolist()
        return lambda c: (X.data[ends[c] : ends[c + 1]], X.shape[0] - ends[c + 1] + ends[c])
    if team.size > 1:  # Sorted, so that values travel but no row does.
        X, rows = np.hstack(team.gather(np.sort(X[rows].T.copy()))).T, slice(None)
    return lambda column: (X[:, column][rows], 0)


def _edges(values: np.ndarray, n_zeros: int, max_bins: int, least: int) -> np.ndarray:
    ordered = np.sort(np.concatenate([values, [0]]) if n_zeros else values)
    ordered = ordered.astype(np.float64, copy=False)
    counts, edges = np.empty(len(ordered), np.int64), np.empty(MAX_EDGES + 2)
    arrays = address(ordered), address(counts), address(edges)
    merge_twins(arrays[0], len(ordered))
    return edges[: min(_cut(*arrays, len(ordered), n_zeros, max_bins, least), max_bins - 1)]


@kernel
def _cut(
    ordered: int, counted: int, out: int, n: int, n_zeros: int, max_bins: int, least: int
) -> int:
    """Cut sorted values into bins; one zero among them stands for `n_zeros`, if that is not 0.

    Zero gets a bin, and each sign a share of the rest. The rule is LightGBM's, so that the two
    grow the same trees from the same gradients, and a comparison shows no accident of binning.
    """
    values, counts, edges = f64(ordered), i64(counted), f64(out)
    n_distinct = n_negative = first_positive = below = above = 0
    for i in range(n):
        value = values[i]
        if value != value:
            max_bins = larger(max_bins - 1, 2)
            break
        if n_distinct == 0 or value != values[n_distinct - 1]:
            values[n_distinct], counts[n_distinct] = value, 0
            n_distinct += 1
            n_negative, first_positive = n_negative + (value < 0), first_positive + (value <= 0)
        counts[n_distinct - 1] += 1
        below, above = below + (value < 0), above + (value > 0)
    if max_bins < 8:  # Too few to spare one for zero.
        counts[n_negative if n_zeros else 0] += larger(n_zeros - 1, 0)
        return _fill_bins(ordered, counted, out, n_distinct, max_bins, least)
    share = larger(np.int64(below / larger(below + above, 1) * (max_bins - 1)), 1)
    n_edges = _fill_bins(
        ordered, counted, out, n_negative, smaller(share, max_bins - 1 - (above > 0)), least
    )
    share = max_bins - 1 - (n_edges + 1 if n_negative else 0)
    for first in range(n_negative, first_positive + 1):
        if 0 < first < n_distinct:
            edges[n_edges] = _between(values[first - 1], values[first])
            n_edges += 1
    skip, n_positive = 8 * first_positive, n_distinct - first_positive
    return n_edges + _fill_bins(
        ordered + skip, counted + skip, out + 8 * n_edges, n_positive, share, least
    )


@inner
def _fill_bins(distinct: int, counted: int, out: int, n: int, n_bins: int, least: int) -> int:
    """Edges that give bins of about equal counts, and at least `least` rows, from the left."""
    values, counts, edges = f64(distinct), i64(counted), f64(out)
    total = n_edges = held = 0
    for i in range(n):
        total += counts[i]
    crowded = n > n_bins
    n_bins = larger(smaller(n_bins, total // least), 1) if crowded else n_bins
    # A value common enough to fill a bin gets one alone; the other rows share the other bins.
    common, bins_left, rows_left = total / n_bins if crowded else np.inf, n_bins, total
    for i in range(n):
        if counts[i] >= common:
            bins_left, rows_left = bins_left - 1, rows_left - counts[i]
    full = rows_left / bins_left if crowded else least
    for i in range(n - 1):
        alone = counts[i] >= common
        held, rows_left = held + counts[i], rows_left - (0 if alone else counts[i])
        if n_edges < n_bins - 1 and (
            alone or held >= (full / 2 if counts[i + 1] >= common else full)
        ):
            edges[n_edges] = _between(values[i], values[i + 1])
            n_edges, held = n_edges + 1, 0
            if crowded and not alone:
                bins_left -= 1
                full = rows_left / bins_left
    return n_edges


@inner
def _between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low
