"""Estimated Shapley values of kernels and networks, by the same chains as any step's, but sooner.

A row's product with a landmark is a sum over its columns. So a link of a chain, which swaps one
column, costs one addition for each landmark and not a whole distance. The reverse chain has the
other row's columns, so its products are what is left of both rows' together. Single precision is
far finer than the estimate.
"""

from typing import Any

import numba
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from plugboost.jit import kernel
from plugboost_smooth.compiled import FARTHEST, SOFTEN

ROUNDING = 1e-6  # Of one similarity, here.
# 2**r for r within a half of 0, to single precision; the highest power first.
_POWER = Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=Polynomial)
_A, _B, _C, _D, _E, _F = _POWER.coef[::-1].astype(np.float32)
_FARTHEST, _SOFTEN, _HALVINGS = np.array([FARTHEST, SOFTEN, -1 / np.log(2)], np.float32)
# Without reference counts, which for these few rows of arrays would take as long as the sums.
_vectorised = numba.njit(fastmath=True, error_model="numpy", no_cpython_wrapper=True, _nrt=False)


@numba.njit(fastmath=True, no_cpython_wrapper=True, forceinline=True)
def _decay(x: np.float32) -> np.float32:
    """``exp(-x)`` in single precision."""
    exponent = min(x, _FARTHEST) * _HALVINGS
    whole = np.rint(exponent)
    rest = exponent - whole
    power = ((((_A * rest + _B) * rest + _C) * rest + _D) * rest + _E) * rest + _F
    return power * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@kernel
def rectify(sums: np.ndarray) -> None:
    """Turn each float32 ``z`` into ``z * sigmoid(2 * z)``, in place."""
    for i in range(len(sums)):
        z = sums[i]
        tail = _decay(abs(z + z))
        sums[i] = (z * tail if z < 0 else z) / (np.float32(1) + tail)


@_vectorised
def _swap(state: Any, table: Any, old: int, old_share: Any, new: int, new_share: Any) -> None:
    """Move a chain by the difference between two cells of a column."""
    a, b = table[old], table[old + (old_share > 0)]
    c, d = table[new], table[new + (new_share > 0)]
    for i in range(len(a)):
        state[i] += c[i] + (d[i] - c[i]) * new_share - a[i] - (b[i] - a[i]) * old_share


@_vectorised
def _place(out: Any, table: Any, slots: Any, shares: Any) -> None:
    for column in range(len(slots)):
        a, b = table[slots[column]], table[slots[column] + (shares[column] > 0)]
        for i in range(len(out)):
            out[i] += a[i] + (b[i] - a[i]) * shares[column]


@_vectorised
def _gap(state: Any, both: Any, coef: Any, laplace: bool, bumps: Any, out: Any) -> None:
    """Write the function at the forward chain's link, less that at the reverse chain's."""
    n, ahead, behind = coef.shape[1], np.float32(0), np.float32(0)
    z, z_both = state[n:], both[n:]
    for i in range(len(z)):
        ahead += z[i] * z[i]
        behind += (z_both[i] - z[i]) * (z_both[i] - z[i])
    reverse = bumps[n:]
    for i in range(n):
        bumps[i], reverse[i] = state[i] + ahead, both[i] - state[i] + behind
    for i in range(len(bumps) if laplace else 0):
        bumps[i] = np.sqrt(abs(bumps[i] + _SOFTEN))
    for i in range(len(bumps)):
        bumps[i] = _decay(abs(bumps[i]))
    for k in range(len(out)):
        own, total = coef[k], np.float32(0)
        for i in range(n):
            total += own[i] * (bumps[i] - reverse[i])
        out[k] = total


@kernel
def follow(
    slots: Any, shares: Any, n_rows: int, orders: Any,
    table: Any, places: Any, coef: Any, laplace: bool, values: Any,
) -> None:  # fmt: skip
    """Add each column's changes in both chains from each background row to ``values[row]``.

    Args:
        slots, shares: As `Curves.locate` gives them, transposed: `n_rows`, then the background.
        table: For each feature, -2 times its products with the points, and then its coordinates.
        places: For each row, the points' squared lengths and zeros. Its `table` rows are added.
    """
    state, both = np.empty(table.shape[1], np.float32), np.empty(table.shape[1], np.float32)
    bumps, gaps = np.empty(2 * coef.shape[1], np.float32), np.empty((2, len(coef)), np.float32)
    for row in range(len(places)):
        _place(places[row], table, slots[row], shares[row])
    for row in range(n_rows):
        for other in range(n_rows, len(places)):
            for i in range(len(state)):
                state[i], both[i] = places[other, i], places[other, i] + places[row, i]
            _gap(state, both, coef, laplace, bumps, gaps[0])
            for column in orders[other - n_rows]:
                old, old_share = slots[other, column], shares[other, column]
                new, new_share = slots[row, column], shares[row, column]
                if old == new and old_share == new_share:
                    continue
                _swap(state, table, old, old_share, new, new_share)
                _gap(state, both, coef, laplace, bumps, gaps[1])
                for k in range(len(coef)):
                    values[row, column, k] += gaps[1, k] - gaps[0, k]
                    gaps[0, k] = gaps[1, k]


@kernel
def links(
    slots: np.ndarray, shares: np.ndarray, n_rows: int, orders: np.ndarray, table: np.ndarray,
    sums: np.ndarray, cells: np.ndarray,
) -> int:  # fmt: skip
    """Write the sums of `table` rows at each link that changes a cell, and return their number.

    Args:
        slots, shares: As in `follow`.
        sums: ``[link, chain, unit]``, for the forward chain and its reverse.
        cells: Each link's row times the columns, plus its column; or -1 where a chain begins.
    """
    places, count = np.zeros((len(slots), table.shape[1]), np.float32), 0
    for row in range(len(places)):
        _place(places[row], table, slots[row], shares[row])
    state = np.empty(table.shape[1], np.float32)
    for row in range(n_rows):
        for other in range(n_rows, len(places)):
            for i in range(len(state)):
                state[i] = places[other, i]
            for link in range(-1, orders.shape[1]):
                cells[count] = -1
                if link >= 0:
                    column = orders[other - n_rows, link]
                    old, old_share = slots[other, column], shares[other, column]
                    new, new_share = slots[row, column], shares[row, column]
                    if old == new and old_share == new_share:
                        continue
                    _swap(state, table, old, old_share, new, new_share)
                    cells[count] = row * orders.shape[1] + column
                for i in range(len(state)):
                    sums[count, 0, i] = state[i]
                    sums[count, 1, i] = places[other, i] + places[row, i] - state[i]
                count += 1
    return count
