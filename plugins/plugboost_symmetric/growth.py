"""Growing one symmetric tree, level by level.

A histogram is cumulative: a leaf's cell holds the gradient and hessian of its rows up to that
cell of the feature. At each level only the rows on the new split's smaller side are
summed, and the other side's histograms follow by subtraction.

A feature's bins are mapped to cells by its `places`. A number's keep their order, with missing
values first. A category's are put in order of value before each tree.
"""

import numpy as np

from plugboost.jit import inner, kernel

LEVEL_ROWS = 10.0  # A level is shrunk by this many average rows when the levels are put in order.
SORTING_GAIN = 0.64  # 2 / pi: what each level gains by chance when they are cut in half by value.
EMPTY = 1e-9  # Of a row, or of a gain by chance: what rounding leaves of a subtraction.
SPLIT = np.dtype([("feature", "i8"), ("cut", "i8"), ("missing_right", "i8"), ("gain", "f8")])
FEATURE = np.dtype([("size", "i8"), ("categorical", "i8"), ("missing", "i8")])
u = np.uint64  # An unsigned index needs no check for a negative one, so its loop vectorises.


@kernel
def order_levels(
    bins: np.ndarray, features: np.ndarray, allowed: np.ndarray, rows: np.ndarray,
    gradient: np.ndarray, hessian: np.ndarray, places: np.ndarray,
) -> None:  # fmt: skip
    """Set the categories' `places`, by the output in which each one's levels differ most."""
    sums = np.empty((2, 256))
    for feature in allowed:
        size, own, best = features[feature].size, bins[feature], -1.0
        for output in range(len(gradient) * features[feature].categorical):
            g, h, gain = gradient[output], hessian[output], 0.0
            for i in range(size):
                sums[0, i], sums[1, i] = 0.0, LEVEL_ROWS
            for row in rows:
                sums[0, own[row]] += g[row]
                sums[1, own[row]] += h[row]
            for i in range(size):
                gain += sums[0, i] ** 2 / sums[1, i]
                sums[0, i] /= sums[1, i]
            for i in range(size if gain > best else 0):
                below = 0
                for j in range(size):
                    below += (sums[0, j] < sums[0, i]) | ((sums[0, j] == sums[0, i]) & (j < i))
                places[feature, i] = below
            best = max(best, gain)


@inner
def _fill(
    cells: np.ndarray, first: int, size: int, n_old: int, goes_right: bool, own: np.ndarray,
    places: np.ndarray, rows: np.ndarray, leaves: np.ndarray, g: np.ndarray, h: np.ndarray,
) -> None:  # fmt: skip
    """Sum `rows`, which are one side of the latest split. There were `n_old` leaves before it."""
    width, count = u(size), u(max(n_old, 1) * size)
    new = u(first + n_old * size)
    for cell in range(new, new + count):
        cells[0, cell] = cells[1, cell] = 0.0
    for row in rows:
        cell = new + leaves[row] * width + places[own[row]]
        cells[0, cell] += g[row]
        cells[1, cell] += h[row]
    for start in range(new, new + count, width):
        a = b = 0.0
        for cell in range(start, start + width):
            a, b = a + cells[0, cell], b + cells[1, cell]
            cells[0, cell], cells[1, cell] = a, b
    for part in range(2 if n_old else 0):
        left, right = cells[part, first:], cells[part, new:]
        for i in range(count):
            summed, rest = right[i], left[i] - right[i]
            left[i], right[i] = (rest, summed) if goes_right else (summed, rest)


@inner
def _score(
    cells: np.ndarray, first: int, size: int, n_leaves: int, l2: float, missing_right: int,
    gains: np.ndarray,
) -> None:  # fmt: skip
    """Add to each cut's gain: twice the fall of the loss's quadratic model, over all leaves."""
    for start in range(u(first), u(first + n_leaves * size), u(size)):
        g, h = cells[0, start + u(size - 1)], cells[1, start + u(size - 1)]
        if h < EMPTY:
            continue
        g_missing, h_missing = cells[0, start] * missing_right, cells[1, start] * missing_right
        whole = g * g / (h + l2)
        for i in range(u(size)):
            g_left, h_left = cells[0, start + i] - g_missing, cells[1, start + i] - h_missing
            g_right, a, b = g - g_left, h_left + l2, h - h_left + l2
            gains[i] += (g_left * g_left * b + g_right * g_right * a) / (a * b) - whole


@kernel
def grow(
    bins: np.ndarray, features: np.ndarray, allowed: np.ndarray, tried: np.ndarray,
    places: np.ndarray, rows: np.ndarray, gradient: np.ndarray, hessian: np.ndarray,
    l2: np.ndarray, noise: np.ndarray, cells: np.ndarray,
    leaves: np.ndarray, splits: np.ndarray, right: np.ndarray,
) -> int:  # fmt: skip
    """Fill `splits`, whether each one's bins go `right`, and all rows' `leaves`; give the depth.

    Bit ``i`` of `tried` says whether level ``i`` may use that one of the `allowed` features. Each
    cut's gain gets the next of the `noise`, in units of what a split at random gains.
    """
    side, gains, n_targets = np.empty(len(rows) + 1, np.uint32), np.empty(256), len(gradient)
    chance, summed, goes_right, drawn = _chance(rows, gradient, hessian), rows, True, 0
    for level in range(len(splits) + 1):
        best, top, first, n_leaves = splits[level % len(splits)], -np.inf, 0, 1 << level
        for position, feature in enumerate(allowed):
            if not tried[position] >> level:
                first += n_targets * (features[feature].size << (len(splits) - 1))
                continue
            about, own, place = features[feature], bins[feature], places[feature]
            size, room = about.size, about.size << (len(splits) - 1)
            for k in range(n_targets):
                at, g, h = first + k * room, gradient[k], hessian[k]
                _fill(cells, at, size, n_leaves >> 1, goes_right, own, place, summed, leaves, g, h)
            handicap = SORTING_GAIN * max(size - 3, 0) * about.categorical / n_targets
            for missing_right in range((1 + about.missing) * (tried[position] >> level & 1)):
                for i in range(size):
                    gains[i] = 0.0
                for k in range(n_targets):
                    _score(cells, first + k * room, size, n_leaves, l2[k], missing_right, gains)
                for cut in range(1 - about.categorical, size - 1 + missing_right):
                    drawn = drawn + 1 if drawn + 1 < len(noise) else 0
                    score = gains[cut] + chance * (noise[drawn] - handicap)
                    if score > top and gains[cut] > EMPTY * chance:
                        top, best.gain = score, gains[cut]
                        best.feature, best.cut, best.missing_right = feature, cut, missing_right
            first += n_targets * room
        # Only now do the leaves get the last split's bit: the sums above went by their parents.
        if level:
            route(bins[splits[level - 1].feature], right[level - 1], level - 1, leaves)
        if top == -np.inf:
            break
        about, own, goes = features[best.feature], bins[best.feature], right[level]
        turned = places[best.feature, 0] > best.cut  # Then the other side's levels are named.
        for i in range(about.size):
            goes[i] = (places[best.feature, i] > best.cut) != turned
        goes[0], n_right, n = best.missing_right, 0, 0
        for row in rows:
            n_right += goes[own[row]]
        goes_right = 2 * n_right < len(rows)
        if not (about.missing or about.categorical):  # Any that come later follow the majority.
            goes[0] = best.missing_right = not goes_right
        for row in rows:
            side[u(n)] = row
            n += goes[own[row]] == goes_right
        summed = side[:n]
    return level


@inner
def _chance(rows: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> float:
    """What a split at random gains."""
    chance = 0.0
    for k in range(len(gradient)):
        squares = total = 0.0
        for row in rows:
            squares, total = squares + gradient[k, row] ** 2, total + hessian[k, row]
        chance += squares / total
    return chance


@kernel
def route(own: np.ndarray, right: np.ndarray, level: int, leaves: np.ndarray) -> None:
    """Give the rows' leaves one split's bit."""
    for row in range(len(own)):
        leaves[row] |= right[own[row]] << level


@kernel
def sum_leaves(
    leaves: np.ndarray, rows: np.ndarray, g: np.ndarray, h: np.ndarray, sums: np.ndarray
) -> None:
    """Add to ``sums[0 or 1, output, leaf]`` the gradients and the hessians of the `rows`."""
    for k in range(len(g)):
        for row in rows:
            sums[0, k, leaves[row]] += g[k, row]
            sums[1, k, leaves[row]] += h[k, row]
