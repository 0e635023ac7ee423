"""The loops that numpy cannot do quickly. Importing this imports numba, so it waits for first use.

Indices are unsigned where it matters: numba then leaves out its test for negative ones.
"""

import math
from typing import Any

import numba
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from plugboost.jit import kernel
from plugboost_smooth.lanes import at_most, load, root, store, times_two_to, total

SOFTEN = 1e-3  # Added under the Laplace kernel's root, which would magnify rounding at its tip.
FARTHEST = 30.0  # The largest exponent. Products of smaller values would be subnormal, and slow.

# 2**-r for r within a half of 0, to 14 digits; the highest power first.
_POWER = Chebyshev.interpolate(lambda r: np.exp2(-r), 9, [-0.5, 0.5]).convert(kind=Polynomial)
_A, _B, _C, _D, _E, _F, _G, _H, _I, _J = _POWER.coef[::-1]
_WHOLE = 1.5 * 2.0**52  # Adding this rounds to a whole number, which lands in the lowest bits.
_LOG2_E = 1 / math.log(2)


@numba.njit(fastmath={"contract"}, no_cpython_wrapper=True, forceinline=True)
def _decay(x: Any) -> Any:
    """``exp(-x)`` of a float or of lanes: from arithmetic alone, so that it vectorises."""
    x = at_most(x, FARTHEST)
    whole = x * -_LOG2_E + _WHOLE
    rest = x * _LOG2_E + (whole - _WHOLE)
    power = (((rest * _A + _B) * rest + _C) * rest + _D) * rest + _E
    power = ((((power * rest + _F) * rest + _G) * rest + _H) * rest + _I) * rest + _J
    return times_two_to(power, whole)


@kernel
def decay(squared: np.ndarray, laplace: bool) -> None:
    """Turn squared distances into similarities, in place."""
    for i in range(len(squared) if laplace else 0):
        squared[i] = _decay(root(squared[i] + SOFTEN))
    for i in range(0 if laplace else len(squared)):
        squared[i] = _decay(abs(np.float64(squared[i])))


@kernel
def rectify(sums: np.ndarray) -> None:
    """Turn each ``z`` into ``z * sigmoid(2 * z)``, in place."""
    for i in range(len(sums)):
        z = np.float64(sums[i])
        tail = _decay(2 * abs(z)) if 2 * abs(z) < FARTHEST else 0.0
        sums[i] = z * (tail if z < 0 else 1.0) / (1 + tail)


@kernel
def add_bumps(
    Z: np.ndarray, points: np.ndarray, coef: np.ndarray, laplace: bool, out: np.ndarray
) -> None:
    """Add each row's similarities to the points, times `coef`, to `out`.

    The lifted `points` and `coef` are in tiles: ``[tile, coordinate or output, lane]``.
    """
    width, n_outputs, lengths = points.shape[1] - 2, out.shape[1], np.empty(len(Z))
    for row in range(len(Z)):
        lengths[row] = SOFTEN if laplace else 0.0
        for k in range(width):
            lengths[row] += Z[row, k] * Z[row, k]
    for tile in range(len(points)):
        first = tile * points.shape[1]
        for row in range(len(Z)):
            squared = load(points, first + width + 1) + lengths[row]
            for k in range(width):
                squared = squared + load(points, first + k) * Z[row, k]
            bumps = _decay(root(squared) if laplace else squared)
            for k in range(n_outputs):
                out[row, k] += total(bumps * load(coef, tile * n_outputs + k))


@kernel
def locate(
    X: np.ndarray, is_category: np.ndarray, knots: np.ndarray, starts: np.ndarray, slots: np.ndarray
) -> None:
    """Find each cell of ``X[column, row]`` among the knots of some `Curves`.

    Its slot is the feature at or below it, and the cell becomes the share of the next feature.
    All rows search in step, in two loops: of one, LLVM would make a branch that is hard to predict.
    """
    is_beyond = np.empty(X.shape[1], np.uint8)
    for column in range(len(X)):
        x, slot, last = X[column], slots[column], starts[column + 1] - 1
        for row in range(len(x)):
            slot[row] = starts[column]
        n_left = last - starts[column]
        while n_left > 1:
            half = np.uint32(n_left >> 1)
            for row in range(len(x)):
                is_beyond[row] = knots[slot[row] + half] <= x[row]
            for row in range(len(x)):
                slot[row] += half * is_beyond[row]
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
                # In this form a flat stretch is flat to the last digit, as a constraint needs.
                out[row, k] += coef[below, k] + (coef[above, k] - coef[below, k]) * share


@kernel
def embed(slots: np.ndarray, shares: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    """`interpolate` for many outputs, whose `coef` is in tiles: ``[tile, feature, lane]``."""
    for tile in range(len(coef)):
        first = tile * coef.shape[1]
        for row in range(len(out)):
            place = load(out, row * len(coef) + tile)
            for column in range(len(slots)):
                below, share = first + slots[column, row], shares[column, row]
                place = place + load(coef, below) * (1 - share)
                place = place + load(coef, below + (share > 0)) * share
            store(out, row * len(coef) + tile, place)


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
