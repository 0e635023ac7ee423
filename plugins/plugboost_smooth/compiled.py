"""The loops that numpy cannot do quickly. Importing this imports numba, so it waits for first use.

Indices are unsigned where it matters: numba then leaves out its test for negative ones.
"""

import math
from typing import Any

import numba
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from plugboost.jit import kernel
from plugboost_smooth.lanes import WIDTH, at_least, at_most, load, root, store, times_two_to, total

SOFTEN = 1e-3  # Added under the Laplace kernel's root, which would magnify rounding at its tip.
FARTHEST = 30.0  # The largest exponent. Products of smaller values would be subnormal, and slow.
RUN = 32  # Rows that use one tile in turn. What is known of them stays in the first cache.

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
def add_bumps(
    slots: np.ndarray, shares: np.ndarray, term: np.ndarray, factor: np.ndarray,
    places: np.ndarray, products: np.ndarray, coef: np.ndarray, laplace: bool, out: np.ndarray,
) -> None:  # fmt: skip
    """Add each row's similarities to the points, times `coef`, to `out`.

    A row's place is the last term, plus each of its features' `factor` times that one's `term`.

    Args:
        places, products: In tiles, ``[tile, term, lane]``: each term's coordinates; and -2 times
            its products with the points, to which the last term adds their squared lengths.
        coef: Likewise, ``[tile, output, lane]``.
    """
    n_terms, n_outputs = places.shape[1], out.shape[1]
    terms, factors = np.empty((RUN, 2 * len(slots)), np.uint32), np.empty((RUN, 2 * len(slots)))
    counts, lengths = np.empty(RUN, np.int64), np.empty(RUN)
    for start in range(0, len(out), RUN):
        size = min(RUN, len(out) - start)
        for i in range(size):
            n = np.uint32(0)
            for column in range(len(slots)):  # Without branches: a zero is written over.
                below, share = slots[column, start + i], shares[column, start + i]
                above = below + np.uint32(share > 0)
                low, high = factor[below] * (1 - share), factor[above] * share
                is_one = term[below] == term[above]
                low, high = low + high * is_one, high * (not is_one)
                terms[i, n], factors[i, n] = term[below], low
                n += np.uint32(low != 0)
                terms[i, n], factors[i, n] = term[above], high
                n += np.uint32(high != 0)
            counts[i], lengths[i] = n, SOFTEN if laplace else 0.0
        for tile in range(len(places)):
            for i in range(size):
                place = load(places, (tile + 1) * n_terms - 1)
                for j in range(counts[i]):
                    place = place + load(places, tile * n_terms + terms[i, j]) * factors[i, j]
                lengths[i] += total(place * place)
        for tile in range(len(products)):
            for i in range(size):
                squared = load(products, (tile + 1) * n_terms - 1) + lengths[i]
                for j in range(counts[i]):
                    squared = squared + load(products, tile * n_terms + terms[i, j]) * factors[i, j]
                bumps = _decay(root(squared) if laplace else squared)
                for k in range(n_outputs):
                    out[start + i, k] += total(bumps * load(coef, tile * n_outputs + k))


@kernel
def rectified_product(sums: np.ndarray, layer: np.ndarray, is_last: bool, out: np.ndarray) -> None:
    """Add a network's next layer to `out`, from the `sums` before, which it may write over.

    Args:
        layer: In tiles: ``[tile, input, lane]``; or if it `is_last`, ``[tile, output, lane]``.
    """
    n_tiles = sums.shape[1] // WIDTH
    for start in range(0, len(out), RUN):
        stop = min(start + RUN, len(out))
        for i in range(start * n_tiles, stop * n_tiles):
            z = load(sums, i)
            store(sums, i, z / (_decay(at_least(z * 2.0, -2 * FARTHEST)) + 1.0))
        for tile in range(len(layer)):
            first = tile * layer.shape[1]
            for row in range(start, stop):
                if is_last:
                    hidden = load(sums, row * n_tiles + tile)
                    for k in range(layer.shape[1]):
                        out[row, k] += total(hidden * load(layer, first + k))
                    continue
                result = load(out, row * len(layer) + tile)
                for k in range(layer.shape[1]):
                    result = result + load(layer, first + k) * sums[row, k]
                store(out, row * len(layer) + tile, result)


@kernel
def add_lines(X: np.ndarray, lines: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
    """Add ``slope * (clip(x, low, high) - centre) / scale`` where ``x`` is finite.

    `X` and `out` are by column. A row of `lines` is a column of `X` and those four numbers.
    """
    z = np.empty(X.shape[1])
    for line in range(len(lines)):
        x, low, high = X[int(lines[line, 0])], lines[line, 1], lines[line, 2]
        centre, scale = lines[line, 3], lines[line, 4]
        for row in range(len(z)):
            held = at_most(at_least(x[row], low), high)
            z[row] = (held - centre if abs(x[row]) < np.inf else 0.0) / scale
        for k in range(len(out)):
            slope, scores = slopes[line, k], out[k]
            for row in range(len(z)):
                scores[row] += slope * z[row]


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
