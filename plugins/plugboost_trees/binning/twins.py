"""Values that differ only by rounding, such as 0.1 + 0.2 and 0.3, or sin(pi) and 0.

A split between twins works until the column is computed another way, or stored as float32. But a
small difference may be honest, as between timestamps. So twins must be close beside their own size,
and also beside their distance from the column's other values.
"""

import numpy as np

from plugboost.jit import Routine, inner, kernel
from plugboost_trees.compiled.intrinsics import f64

# Of a value's size: the noise of a long calculation, and under a millisecond in a date's seconds.
NEAR = 2.0**-41
# Of the distance to the next other value. In a column without one, of the value's size.
APART, ALONE = 1e-7, 2.0**-50
# Noise around zero is left over from larger numbers. It is tiny beside the next value and beside
# 1, or a code for "unknown" such as 1e30 would make noise of all the rest. Yet it is not far
# below float64's precision for the largest value, as a p-value may be.
ZERO_APART, ZERO_MOST, ZERO_LEAST = 1e-11, 1e-9, 1e-22
# A single other value, such as -999, makes noise of at most this many different ones.
FEW = 8


def merge_twins(ordered: int, n: int) -> None:
    """Make twins equal, among `n` sorted values that may end in NaN."""
    if _any_suspects(ordered, n):  # Most tables have none, and need not compile the rest.
        _merge.function(ordered, n)


@kernel
def _any_suspects(ordered: int, n: int) -> bool:
    values, found = f64(ordered), False
    for i in range(1, n):
        low, high = values[i - 1], values[i]
        is_close = high - low <= NEAR * abs(low)
        is_tiny = (low != 0) & (abs(low) <= ZERO_MOST) | (high != 0) & (abs(high) <= ZERO_MOST)
        found |= (low < high) & (is_close | is_tiny)
    return found


@Routine
def _merge(ordered: int, n: int) -> None:
    values = f64(ordered)
    while n and not values[n - 1] < np.inf:
        n -= 1
    while n and values[0] == -np.inf:
        ordered, n = ordered + 8, n - 1
        values = f64(ordered)
    _merge_around_zero(ordered, n)
    first = 0
    for stop in range(1, n + 1):
        if stop < n and _are_near(values[stop - 1], values[stop]):
            continue
        low, high = values[first], values[stop - 1]
        if low != high:
            below = low - values[first - 1] if first else np.inf
            distance = min(below, values[stop] - high if stop < n else np.inf)
            if high - low <= (APART * distance if distance < np.inf else ALONE * abs(low)):
                for i in range(first, stop):
                    values[i] = low
        first = stop


@inner
def _are_near(low: float, high: float) -> bool:
    """Whole numbers are exact, however large."""
    if high - low > NEAR * abs(low):
        return False
    return low == high or low != np.floor(low) or high != np.floor(high)


@inner
def _merge_around_zero(ordered: int, n: int) -> None:
    """Widen a run of values from zero outwards, and set the widest that is noise to zero."""
    values, first, stop = f64(ordered), 0, n
    while first < stop:  # Bisect for the first value that is not negative.
        middle = (first + stop) >> 1
        first, stop = (middle + 1, stop) if values[middle] < 0 else (first, middle)
    size, n_sizes, noise = 0.0, 0, (0, 0)
    while size <= ZERO_MOST and stop - first < n:
        left, right = -values[first - 1] if first else np.inf, values[stop] if stop < n else np.inf
        following = min(left, right)
        if stop > first and values[first] <= 0 <= values[stop - 1]:
            lowest, highest = values[0 if first else stop], values[n - 1 if stop < n else first - 1]
            is_tiny = ZERO_LEAST * max(-values[0], values[n - 1]) <= size <= ZERO_APART * following
            if is_tiny and (lowest != highest or n_sizes <= FEW):
                noise = first, stop
        first, stop = (first - 1, stop) if left < right else (first, stop + 1)
        size, n_sizes = following, n_sizes + (following != size)
    for i in range(noise[0], noise[1]):
        values[i] = 0.0
