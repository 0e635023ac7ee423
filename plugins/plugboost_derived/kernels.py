"""Combining columns, and measuring what a combination would gain."""

import numpy as np

from plugboost.jit import kernel

N_CUTS = 15  # Enough to see a trend or a bend, and cheap to count.
PRIOR_ROWS = 10.0  # A bin's value is shrunk as if it also had this many rows with no gradient.


@kernel
def combine(
    X: np.ndarray, parents: np.ndarray, ends: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """Sums, products and ratios; the first two up to their `ends`. `X` and `out` are by column."""
    for column in range(len(parents)):
        if max(parents[column, 0], parents[column, 1]) >= len(X):
            raise ValueError("X has fewer columns than are combined.")
        a, b, result = X[parents[column, 0]], X[parents[column, 1]], out[column]
        factor = factors[column]
        if column < ends[0]:
            for row in range(len(a)):
                result[row] = a[row] + factor * b[row]
        elif column < ends[1]:
            for row in range(len(a)):
                result[row] = a[row] * b[row]
        else:
            for row in range(len(a)):
                result[row] = a[row] / (b[row] + 0.0)  # Adding zero takes the sign off -0.0.


@kernel
def cut(values: np.ndarray, cuts: np.ndarray, bins: np.ndarray) -> None:
    """Each value's number of its column's `cuts` below it; for a missing value, one over all."""
    for column in range(len(values)):
        own, edges, found = values[column], cuts[column], bins[column]
        for row in range(len(own)):
            below = (N_CUTS + 1) * (own[row] != own[row])
            for i in range(N_CUTS):
                below += own[row] > edges[i]
            found[row] = below


@kernel
def fit_bins(
    bins: np.ndarray, columns: np.ndarray, gradient: np.ndarray, hessian: np.ndarray,
    rate: float, gains: np.ndarray,
) -> None:  # fmt: skip
    """For each of the `columns` in turn, what a value for each bin gains beyond chance.

    This share of those values is then taken, which changes ``gradient[output, row]``.
    """
    sums = np.empty((3, N_CUTS + 2))
    for position, column in enumerate(columns):
        own, gain = bins[column], 0.0
        for output in range(len(gradient)):
            g, h = gradient[output], hessian[output]
            for i in range(N_CUTS + 2):
                sums[0, i], sums[1, i], sums[2, i] = 0.0, PRIOR_ROWS, 0.0
            for row in range(len(own)):
                sums[0, own[row]] += g[row]
                sums[1, own[row]] += h[row]
                sums[2, own[row]] += g[row] * g[row]
            for i in range(N_CUTS + 2):
                gain += (sums[0, i] ** 2 - sums[2, i]) / sums[1, i]
                sums[0, i] *= rate / sums[1, i]
            for row in range(len(own) if rate else 0):
                g[row] -= h[row] * sums[0, own[row]]
        gains[position] = gain
