"""A column's knots, from its sorted finite values. Compiled, since a wide table has many."""

import math

import numpy as np

from plugboost import CROWD
from plugboost.jit import kernel

ONE_SIGMA = 0.68  # The share of normal values that lie within one standard deviation.


@kernel
def place_knots(x: np.ndarray, n_knots: int) -> np.ndarray:
    """Quantiles, closer in rank towards the ends, where values lie further apart."""
    first, stop = 0, len(x)
    # A few values far from all others may be slips, and their knots would spell their rows out.
    margin = x[-CROWD] / 2 - x[CROWD - 1] / 2 if len(x) >= 2 * CROWD else 0.0
    if margin > 0:
        while x[first] / 2 < x[CROWD - 1] / 2 - margin:
            first += 1
        while x[stop - 1] / 2 > x[-CROWD] / 2 + margin:
            stop -= 1
    distinct, mass = np.empty(stop - first), np.empty(stop - first)
    count, total, since = 0, 0.0, first
    for i in range(first, stop):
        if i + 1 == stop or x[i + 1] != x[i]:
            # A value that fills most of a column must not take most of the knots.
            total += min(i + 1.0 - since, (stop - first) / n_knots)
            distinct[count], mass[count], count, since = x[i], total, count + 1, i + 1
    if count == 1:  # The curve is flat, so the value need not be stored.
        distinct[0] = 0.0
    if count > n_knots:
        at, kept = 0, 1
        for knot in range(1, n_knots):
            even, before = knot / (n_knots - 1), at
            rank = (even + (1 - math.cos(math.pi * even)) / 2) / 2
            while at < count - 1 and mass[at] < rank * total:
                at += 1
            if at > before:
                distinct[kept], kept = distinct[at], kept + 1
        count = kept
    knots = np.empty(count)
    for i in range(count):
        knots[i] = distinct[i]
    return knots


@kernel
def blend(knots: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Two or more knots on a scale half that of the values `x` and half that of their ranks.

    The first keeps a straight line straight; the second tames skew and outliers.
    """
    first, stop = 0, len(x)
    while x[first] < knots[0]:
        first += 1
    while x[stop - 1] > knots[-1]:
        stop -= 1
    x = x[first:stop]
    centre = x[len(x) // 2]
    # The spread is a quantile of the other values' distances from the centre: walk outwards.
    low = high = len(x) // 2
    while low >= 0 and x[low] == centre:
        low -= 1
    while high < len(x) and x[high] == centre:
        high += 1
    rank, near, far = ONE_SIGMA * (low + len(x) - high), 0.0, 0.0
    for _ in range(int(rank) + 2):
        near = far
        if low >= 0 and (high == len(x) or centre - x[low] < x[high] - centre):
            far, low = centre - x[low], low - 1
        elif high < len(x):
            far, high = x[high] - centre, high + 1
    spread = near + (far - near) * (rank - int(rank))
    scale, below = np.empty(len(knots)), 0
    for i in range(len(knots)):
        while x[below] < knots[i]:
            below += 1
        upto = below
        while upto < len(x) and x[upto] == knots[i]:
            upto += 1
        score = min(max((knots[i] - centre) / spread, -1e100), 1e100)
        scale[i] = (3 * math.asinh(score / 3) + ((below + upto) / len(x) - 1) * 3**0.5) / 2
    return scale
