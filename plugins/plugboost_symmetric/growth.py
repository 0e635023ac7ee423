"""Growing one symmetric tree, level by level.

A histogram is cumulative: ``[0 or 1, leaf, cell]`` holds the gradient or hessian of the leaf's rows
up to that cell of its feature. At each level only the rows on the new split's smaller side are
summed, and the other side's histograms follow by subtraction.

A feature's bins are mapped to cells by its `places`. A number's keep their order, with missing
values first. A category's are put in order of value before each tree.
"""

import numpy as np

from plugboost.jit import inner, kernel

LEVEL_ROWS = 10.0  # A level is shrunk by this many average rows when the levels are put in order.
SORTING_GAIN = 0.64  # 2 / pi: what each level gains by chance when they are cut in half by value.
SPLIT = np.dtype([("feature", "i8"), ("cut", "i8"), ("missing_right", "i8"), ("gain", "f8")])
FEATURE = np.dtype([("size", "i8"), ("categorical", "i8"), ("missing", "i8")])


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
    own: np.ndarray, places: np.ndarray, size: int, rows: np.ndarray, leaves: np.ndarray,
    g: np.ndarray, h: np.ndarray, cells: np.ndarray, n_old: int, goes_right: bool,
) -> None:  # fmt: skip
    """Sum `rows`, which are one side of the latest split. There were `n_old` leaves before it."""
    G, H, old, new = cells[0], cells[1], np.uint64(n_old * size), np.uint64(max(n_old, 1) * size)
    for i in range(new):
        G[old + i] = H[old + i] = 0.0
    for row in rows:
        cell = old + np.uint64(leaves[row]) * np.uint64(size) + np.uint64(places[own[row]])
        G[cell] += g[row]
        H[cell] += h[row]
    for first in range(n_old * size, np.int64(old + new), size):
        gs, hs, a, b = G[first:], H[first:], 0.0, 0.0
        for i in range(size):
            a, b = a + gs[i], b + hs[i]
            gs[i], hs[i] = a, b
    for part in range(2):
        left, right = cells[part], cells[part, old:]
        for i in range(old):
            summed, rest = right[i], left[i] - right[i]
            left[i], right[i] = (rest, summed) if goes_right else (summed, rest)


@inner
def _score(
    cells: np.ndarray, size: int, n_leaves: int, l2: float, missing_right: int, gains: np.ndarray
) -> None:
    """Add to each cut's gain: twice the fall of the loss's quadratic model, over all leaves."""
    for first in range(0, n_leaves * size, size):
        G, H = cells[0, first:], cells[1, first:]
        g, h = G[size - 1], H[size - 1]
        g_missing, h_missing, base = G[0] * missing_right, H[0] * missing_right, g * g / (h + l2)
        for i in range(size if h > 1e-9 else 0):
            g_left, h_left = G[i] - g_missing, H[i] - h_missing
            g_right, a, b = g - g_left, h_left + l2, h - h_left + l2
            gains[i] += (g_left * g_left * b + g_right * g_right * a) / (a * b) - base


@kernel
def grow(
    bins: np.ndarray, features: np.ndarray, allowed: np.ndarray, tried: np.ndarray,
    places: np.ndarray, rows: np.ndarray, gradient: np.ndarray, hessian: np.ndarray,
    l2: np.ndarray, chance: float, noise: np.ndarray, histograms: np.ndarray,
    leaves: np.ndarray, splits: np.ndarray, right: np.ndarray,
) -> int:  # fmt: skip
    """Fill `splits`, whether each one's bins go `right`, and all rows' `leaves`; give the depth.

    `tried` says for each level which of the `allowed` features it may use. `chance` is what a split
    at random gains, and `noise` has a number, in that unit, for every cut that is scored.
    """
    side, gains, chosen = np.empty(len(rows) + 1, np.uint32), np.empty(256), rows
    goes_right, drawn = True, 0
    for level in range(len(splits)):
        best, top, used, n_leaves = splits[level], -np.inf, 0, 1 << level
        for position, feature in enumerate(allowed):
            about, first = features[feature], used
            size, room = about.size, about.size << (len(splits) - 1)
            for output in range(len(gradient)):
                cells = histograms[used : used + 2 * room].reshape(2, room)
                g, h, used = gradient[output], hessian[output], used + 2 * room
                own = bins[feature]
                _fill(
                    own,
                    places[feature],
                    size,
                    chosen,
                    leaves,
                    g,
                    h,
                    cells,
                    n_leaves >> 1,
                    goes_right,
                )
            for missing_right in range((1 + about.missing) * tried[level, position]):
                for i in range(size):
                    gains[i] = 0.0
                for output in range(len(gradient)):
                    at = first + 2 * room * output
                    cells = histograms[at : at + 2 * room].reshape(2, room)
                    _score(cells, size, n_leaves, l2[output], missing_right, gains)
                handicap = SORTING_GAIN * max(size - 3, 0) * about.categorical / len(gradient)
                for cut in range(1 - about.categorical, size - 1 + missing_right):
                    drawn = (drawn + 1) % len(noise)
                    score = gains[cut] + chance * (noise[drawn] - handicap)
                    if score > top and gains[cut] > 1e-9 * chance:
                        top, best.gain = score, gains[cut]
                        best.feature, best.cut, best.missing_right = feature, cut, missing_right
        # Only now do the leaves get the last split's bit: the sums above went by their parents.
        if level:
            route(bins[splits[level - 1].feature], right[level - 1], level - 1, leaves)
        if top == -np.inf:
            return level
        about, own, goes = features[best.feature], bins[best.feature], right[level]
        turned = places[best.feature, 0] > best.cut  # Then the other side is named.
        for i in range(about.size):
            goes[i] = (places[best.feature, i] > best.cut) != turned
        goes[0], n_right, n = best.missing_right, 0, 0
        for row in rows:
            n_right += goes[own[row]]
        goes_right = 2 * n_right < len(rows)
        if not (about.missing or about.categorical):  # Any that come later follow the majority.
            goes[0] = best.missing_right = not goes_right
        for row in rows:
            side[n] = row
            n += goes[own[row]] == goes_right
        chosen = side[:n]
    route(bins[best.feature], right[-1], len(splits) - 1, leaves)
    return len(splits)


@kernel
def route(own: np.ndarray, right: np.ndarray, level: int, leaves: np.ndarray) -> None:
    """Give the rows' leaves one split's bit."""
    for row in range(len(own)):
        leaves[row] |= right[own[row]] << level
