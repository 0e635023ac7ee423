"""The passes over rows that give leaves their profiles, compiled.

An array that is read through `of_row` may have one entry for all rows.
"""

import math

import numpy as np

from plugboost.jit import inner, kernel
from plugboost_costs.blur_kernels import of_row

BITS_OF_1, BIT = 1023 << 52, 2.0**-52  # The float 1.0 as an integer, and what its last bit adds.


@inner
def _compressed(value: float) -> float:
    """The value itself up to 1, and beyond that about ``log2(1 + value)``; likewise below zero.

    A float's bits are its base-2 logarithm, but straight between powers of two.
    """
    bits = np.float64(1 + abs(value)).view(np.int64)
    return math.copysign((bits - BITS_OF_1) * BIT, value)


def expanded(compressed: np.ndarray) -> np.ndarray:
    """The inverse of that."""
    share, octave = np.modf(np.abs(compressed))
    return np.copysign((1 + share) * 2**octave - 1, compressed)


@kernel
def weighted_totals(
    leaves: np.ndarray, weight: np.ndarray, values: np.ndarray, n_leaves: int
) -> np.ndarray:
    """By leaf, the total weight, and the weighted total of the values."""
    totals = np.zeros((2, n_leaves))
    for row, leaf in enumerate(leaves):
        totals[0, leaf] += of_row(weight, row)
        totals[1, leaf] += of_row(weight, row) * of_row(values, row)
    return totals


@kernel
def compressed_totals(
    leaves: np.ndarray,
    weight: np.ndarray,
    values: np.ndarray,
    middle: np.ndarray,
    unit: np.ndarray,
    signed: bool,
) -> np.ndarray:
    """By leaf, the weighted total of the values' compressed distances from its `middle`."""
    totals = np.zeros(len(unit))
    for row, leaf in enumerate(leaves):
        distance = _compressed((values[row] - middle[leaf]) / unit[leaf])
        totals[leaf] += of_row(weight, row) * (distance if signed else abs(distance))
    return totals


@kernel
def slopes_of_vs(
    leaves: np.ndarray,
    tips: np.ndarray,
    weight: np.ndarray,
    below: np.ndarray,
    above: np.ndarray,
    middle: np.ndarray,
    scale: np.ndarray,
    span: float,
    n_points: int,
) -> np.ndarray:
    """By leaf, the total slope between each two points: a V's changes only at its tip.

    The points are evenly spaced once compressed, up to `span` on either side.
    """
    slopes, density = np.zeros((len(scale), n_points)), (n_points - 1) / (2 * span)
    for row, leaf in enumerate(leaves):
        place = _compressed((tips[row] - middle[leaf]) / scale[leaf]) * density + n_points / 2
        point = min(max(int(place), 0), n_points - 1)
        slopes[leaf, 0] += of_row(weight, row) * of_row(below, row)
        slopes[leaf, point] += of_row(weight, row) * (of_row(above, row) - of_row(below, row))
    for leaf in range(len(scale)):
        for point in range(1, n_points):
            slopes[leaf, point] += slopes[leaf, point - 1]
    return slopes[:, :-1]


@kernel
def totals_by_leaf(
    leaves: np.ndarray, values: np.ndarray, weight: np.ndarray, n_leaves: int
) -> np.ndarray:
    """From ``values[node, row]`` to ``totals[leaf, node]``."""
    totals = np.zeros((n_leaves, len(values)))
    for row, leaf in enumerate(leaves):
        for node in range(len(values)):
            totals[leaf, node] += of_row(weight, row) * values[node, row]
    return totals


@kernel
def tame(rises: np.ndarray, is_outer: np.ndarray, times: float) -> None:
    """Put a cliff where a leaf's loss is undefined, and let no rise be higher than that.

    A cliff is so many `times` the leaf's inner rises together, or else its highest.
    """
    for leaf in range(len(rises)):
        near, highest = 0.0, 1e-300
        for place, rise in enumerate(rises[leaf]):
            if math.isfinite(rise):
                near, highest = near + abs(rise) * (not is_outer[place]), max(highest, abs(rise))
        cliff = times * (near if near > 0 else highest)
        for place, rise in enumerate(rises[leaf]):
            if not math.isfinite(rise):
                rise = cliff if 2 * place >= len(is_outer) else -cliff
            rises[leaf, place] = min(max(rise, -cliff), cliff)


@kernel
def lowest_places(
    profiles: np.ndarray, points: np.ndarray, near: float, tolls: np.ndarray
) -> np.ndarray:
    """Where each leaf's profile is lowest, between the `points`.

    The `tolls` are added first, as shares of the profile's depth within `near` of the middle.
    """
    places = np.empty(len(profiles))
    for leaf in range(len(profiles)):
        profile, depth, best = profiles[leaf], 1e-290, 0
        for at, point in enumerate(points):
            depth = max(depth, abs(profile[at])) if abs(point) < near else depth
        for at in range(len(points)):
            profile[at] += depth * tolls[leaf if len(tolls) > 1 else 0, at]
            best = at if profile[at] < profile[best] else best
        best = min(max(best, 1), len(points) - 2)
        left, right = points[best] - points[best - 1], points[best + 1] - points[best]
        fall = (profile[best - 1] - profile[best]) / left
        share = fall / (fall + (profile[best + 1] - profile[best]) / right)
        share = min(share, 1.0) if share > 0 else 0.0
        places[leaf] = points[best] - left / 2 + share * (left + right) / 2
    return places
