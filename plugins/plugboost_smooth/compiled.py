"""The loops that numpy cannot do quickly. Importing this imports numba, so it waits for first use.

Indices are unsigned where it matters: numba then leaves out its test for negative ones.
"""

import math

import numba
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from plugboost.jit import kernel

SOFTEN = 1e-3  # Added under the Laplace kernel's root, which would magnify rounding at its tip.
FARTHEST = 30.0  # The largest exponent. Products of smaller values would be subnormal, and slow.

# 2**r for r within a half of 0, to 14 digits; the highest power first.
_POWER = tuple(Chebyshev.interpolate(np.exp2, 9, [-0.5, 0.5]).convert(kind=Polynomial).coef[::-1])
_WHOLE = 1.5 * 2.0**52  # Adding this rounds to a whole number, which lands in the lowest bits.
_LOG2_E = 1 / math.log(2)


@numba.njit(fastmath={"contract"}, no_cpython_wrapper=True)
def _decay(x: float) -> float:
    """``exp(-x)`` from arithmetic alone, so that a loop over it vectorises."""
    exponent = -_LOG2_E * (FARTHEST if x > FARTHEST else x)
    shifted = np.float64(exponent + _WHOLE)
    rest = exponent - (shifted - _WHOLE)
    a, b, c, d, e, f, g, h, i, j = _POWER
    power = (((a * rest + b) * rest + c) * rest + d) * rest + e
    power = ((((power * rest + f) * rest + g) * rest + h) * rest + i) * rest + j
    return power * np.int64((shifted.view(np.int64) + 1023) << 52).view(np.float64)


@kernel
def decay(squared: np.ndarray, root: bool) -> None:
    """Turn squared distances, or with `root` distances, into ``exp(-distance)``, in place."""
    if root:
        for i in range(len(squared)):
            squared[i] = _decay(math.sqrt(abs(squared[i] + SOFTEN)))
    else:
        for i in range(len(squared)):
            squared[i] = _decay(abs(np.float64(squared[i])))


@kernel
def locate(
    X: np.ndarray, is_category: np.ndarray, knots: np.ndarray, starts: np.ndarray, slots: np.ndarray
) -> None:
    """Find each cell of ``X[column, row]`` among the knots of some `Curves`.

    Its slot is the feature at or below it, and the cell becomes the share of the next feature.
    All rows search in step and without branches, so that their loads overlap.
    """
    for column in range(len(X)):
        x, slot, last = X[column], slots[column], starts[column + 1] - 1
        for row in range(len(x)):
            slot[row] = starts[column]
        n_left = last - starts[column]
        while n_left > 1:
            half = np.uint32(n_left >> 1)
            for row in range(len(x)):
                slot[row] += half * np.uint32(knots[slot[row] + half] <= x[row])
            n_left -= n_left >> 1
        if is_category[column] or not n_left:
            for row in range(len(x)):
                slot[row], x[row] = slot[row] if knots[slot[row]] == x[row] else last, 0.0
            continue
        for row in range(len(x)):
            below, above = knots[slot[row]], knots[slot[row] + np.uint32(1)]
            share = (x[row] - below) / (above - below)  # NaN beyond the last knot.
            slot[row], x[row] = slot[row] if x[row] == x[row] else last, share if share > 0 else 0.0


@kernel
def interpolate(slots: np.ndarray, shares: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    """Add ``features @ coef`` to `out`, given what `locate` found."""
    for column in range(len(slots)):
        for row in range(len(out)):
            below, share = slots[column, row], shares[column, row]
            above = below + np.uint32(share > 0)
            for k in range(out.shape[1]):
                out[row, k] += coef[below, k] * (1 - share) + coef[above, k] * share


@kernel
def sparse_products(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    """Add the weighted products of a CSR matrix's columns to ``out + out.T``."""
    for row in range(len(weight)):
        stop = np.uint64(starts[row + 1])
        for first in range(np.uint64(starts[row]), stop):
            line, factor = out[columns[first]], weight[row] * values[first]
            line[columns[first]] += factor * values[first] / 2
            for second in range(np.uint64(first + 1), stop):
                line[np.uint32(columns[second])] += factor * values[second]
