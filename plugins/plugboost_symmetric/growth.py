"""Growing one symmetric tree, level by level.

Each feature that a level tries is summed straight from all rows, in their order, by leaf and bin.
A *cell* of that histogram is one int64, with the gradient in fixed point in its high half and the
hessian in its low half, so a row costs one addition. Rounding shows only in the choice of splits:
leaves get their values from `sum_leaves`.

A feature's bins are cut in its `order`. A number's keep theirs, with missing values first. A
category's are put in order of value when a tree first tries it.
"""

import numpy as np

from plugboost.jit import inner, kernel

LEVEL_ROWS = 10.0  # A level is shrunk by this many average rows when the levels are put in order.
SORTING_GAIN = 0.64  # 2 / pi: what each level gains by chance when they are cut in half by value.
EMPTY = 1e-9  # Of a gain by chance: what rounding leaves of a split that changes nothing.
HALF_RANGE = 2.0**30  # What all rows add up to in half a cell. One more bit is for their rounding.
TINY = 1e-290  # A smaller total counts as 0, since its scale would overflow.
MIXED_ROWS = 1024  # So many rows of every output stay in the cache.
SPLIT = np.dtype([("feature", "i8"), ("cut", "i8"), ("missing_right", "i8"), ("gain", "f8")])
FEATURE = np.dtype([("size", "i8"), ("categorical", "i8"), ("missing", "i8")])
# A target's: what 1 in each half of a cell stands for, and its penalty.
GRADIENT, HESSIAN, L2 = range(3)
u = np.uint64  # An unsigned index needs no check for a negative one, so its loop vectorises.


@kernel
def mix(shares: np.ndarray, gradient: np.ndarray, mixed: np.ndarray) -> None:
    """Add ``shares @ gradient`` to `mixed`, without BLAS and its threads."""
    for first in range(0, gradient.shape[1], MIXED_ROWS):
        for target in range(len(shares)):
            for k in range(len(gradient)):
                share = shares[target, k]
                for row in range(u(first), u(min(first + MIXED_ROWS, gradient.shape[1]))):
                    mixed[target, row] += share * gradient[k, row]


@inner
def _pack(g: np.ndarray, h: np.ndarray, packed: np.ndarray, units: np.ndarray) -> float:
    """Write each row's cell, and the cells' `units`. Return what a split at random gains."""
    sizes = squares = total = 0.0
    for row in range(len(g)):
        sizes, squares, total = sizes + abs(g[row]), squares + g[row] * g[row], total + h[row]
    g_scale, h_scale = HALF_RANGE / max(sizes, TINY), HALF_RANGE / max(total, TINY)
    units[GRADIENT], units[HESSIAN] = 1 / g_scale, 1 / h_scale
    for row in range(len(g)):
        high, low = np.int32(np.rint(g[row] * g_scale)), np.int32(np.rint(h[row] * h_scale))
        packed[row] = (np.int64(high) << 32) + np.int64(low)
    return squares / total


@inner
def _halves(cell: int) -> tuple[float, float]:
    """Through int32, as AVX2 cannot turn int64 into floats."""
    return np.float64(np.int32(cell >> 32)), np.float64(np.int32(cell))


@inner
def _fill(
    own: np.ndarray, size: int, leaves: np.ndarray, packed: np.ndarray, places: np.ndarray,
    cells: np.ndarray,
) -> None:  # fmt: skip
    """Add the rows to each target's `cells`, where each leaf has `size` bins."""
    for row in range(len(own)):
        places[row] = np.uint16(leaves[row] * np.uint16(size) + own[row])
    for k in range(len(packed)):
        values, sums = packed[k], cells[k]
        for row in range(len(own)):
            sums[places[row]] += values[row]


@inner
def _order_levels(
    cells: np.ndarray, size: int, n_leaves: int, units: np.ndarray, order: np.ndarray
) -> None:
    """Put a category's bins in `order`, by the target in which they differ most."""
    values, best = np.empty(size), -1.0
    for k in range(len(cells)):
        gain = 0.0
        for i in range(size):
            cell = 0
            for leaf in range(n_leaves):
                cell += cells[k, u(leaf * size + i)]
            g, h = _halves(cell)
            values[i] = g * units[k, GRADIENT] / (h * units[k, HESSIAN] + LEVEL_ROWS)
            gain += g * units[k, GRADIENT] * values[i]
        for i in range(size if gain > best else 0):
            below = 0
            for j in range(size):
                below += (values[j] < values[i]) | ((values[j] == values[i]) & (j < i))
            order[below] = i
        best = max(best, gain)


@inner
def _score(
    cells: np.ndarray, size: int, n_leaves: int, n_sides: int, order: np.ndarray,
    units: np.ndarray, lefts: np.ndarray, gains: np.ndarray,
) -> None:  # fmt: skip
    """Add to each cut's gain twice the fall of the loss's quadratic model, and empty the cells.

    With two sides, the second line of `gains` is for missing values on the right.
    """
    l2, factor = units[L2] / units[HESSIAN], units[GRADIENT] ** 2 / units[HESSIAN]
    for start in range(u(0), u(n_leaves * size), u(size)):
        total = 0
        for i in range(u(size)):
            total += cells[start + order[i]]
            lefts[i], cells[start + order[i]] = total, 0
        g, h = _halves(total)
        whole = g * g / (h + l2)
        for side in range(n_sides if total else 0):
            moved = lefts[0] * side
            for i in range(u(size)):
                g_left, h_left = _halves(lefts[i] - moved)
                g_right, a, b = g - g_left, h_left + l2, h - h_left + l2
                score = (g_left * g_left * b + g_right * g_right * a) / (a * b)
                gains[u(side), i] += (score - whole) * factor


@kernel
def grow(
    bins: np.ndarray, features: np.ndarray, allowed: np.ndarray, tried: np.ndarray,
    gradient: np.ndarray, hessian: np.ndarray, l2: np.ndarray, noise: np.ndarray,
    packed: np.ndarray, cells: np.ndarray, orders: np.ndarray,
    leaves: np.ndarray, splits: np.ndarray, right: np.ndarray,
) -> int:  # fmt: skip
    """Fill `splits`, whether each one's bins go `right`, and all rows' `leaves`; give the depth.

    Bit ``i`` of `tried` says whether level ``i`` may use that one of the `allowed` features. Each
    cut's gain gets the next of the `noise`, in units of what a split at random gains. `packed` is
    room for a cell a target and row; `cells`, for each target's histogram, are zero between calls.
    """
    n_targets, chance, drawn = len(gradient), 0.0, 0
    places, units = np.empty(len(leaves), np.uint16), np.empty((n_targets, 3))
    lefts, gains = np.empty(256, np.int64), np.empty((2, 256))
    for k in range(n_targets):
        chance, units[k, L2] = chance + _pack(gradient[k], hessian[k], packed[k], units[k]), l2[k]
    for level in range(len(splits)):
        best, top, n_leaves = splits[level], -np.inf, 1 << level
        for position, feature in enumerate(allowed):
            if not tried[position] >> level & 1:
                continue
            about, order = features[feature], orders[feature]
            size, n_sides = about.size, 1 + about.missing
            _fill(bins[feature], size, leaves, packed, places, cells)
            if about.categorical and not tried[position] & (n_leaves - 1):
                _order_levels(cells, size, n_leaves, units, order)
            for i in range(size):
                gains[0, i] = gains[1, i] = 0.0
            for k in range(n_targets):
                _score(cells[k], size, n_leaves, n_sides, order, units[k], lefts, gains)
            handicap = SORTING_GAIN * max(size - 3, 0) * about.categorical / n_targets
            for side in range(n_sides):
                for cut in range(1 - about.categorical, size - 1 + side):
                    drawn = drawn + 1 if drawn + 1 < len(noise) else 0
                    score = gains[side, cut] + chance * (noise[drawn] - handicap)
                    if score > top and gains[side, cut] > EMPTY * chance:
                        top, best.gain = score, gains[side, cut]
                        best.feature, best.cut, best.missing_right = feature, cut, side
        if top == -np.inf:
            return level
        about, order, goes = features[best.feature], orders[best.feature], right[level]
        for place in range(about.size):
            goes[order[place]] = place > best.cut
        for i in range(about.size - 1, -1, -1):
            goes[i] ^= goes[0]  # Bin 0 goes left, so a split may name the other side's levels.
        goes[0], best.cut = best.missing_right, -1 if about.categorical else best.cut
        n_right = route(bins[best.feature], goes, best.cut, level, leaves)
        if not (about.missing or about.categorical):  # Any that come later follow the majority.
            goes[0] = best.missing_right = 2 * n_right >= len(leaves)
    return len(splits)


@kernel
def route(own: np.ndarray, right: np.ndarray, cut: int, level: int, leaves: np.ndarray) -> int:
    """Give the rows' leaves one split's bit. For a number, return how many go right.

    Its `cut` stands in for `right`, since a comparison vectorises. A category's is -1.
    """
    bit, missing_right, n_right = np.uint8(1 << level), right[0] != 0, 0
    for row in range(len(own) if cut < 0 else 0):
        leaves[row] |= right[own[row]] * bit
    for row in range(0 if cut < 0 else len(own)):
        goes = (own[row] > np.uint8(cut)) | (missing_right & (own[row] == 0))
        leaves[row] |= bit if goes else np.uint8(0)
        n_right += goes
    return n_right


@kernel
def sum_leaves(leaves: np.ndarray, g: np.ndarray, h: np.ndarray, sums: np.ndarray) -> None:
    """Add to ``sums[0 or 1, output, leaf]`` the rows' gradients and hessians."""
    for k in range(len(g)):
        for row in range(len(leaves)):
            sums[0, k, leaves[row]] += g[k, row]
            sums[1, k, leaves[row]] += h[k, row]
