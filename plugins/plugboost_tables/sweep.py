"""One pass over the terms of a model: each gets a small tree on what the earlier ones left.

A term has two columns of bins; for a main effect the second is constant. Its tree is grown on the
grid of their sums, so the rows are read once to fill the grid, and once to take the tree off.

A sparse line lists only its entries. Its zeros' sums are what those leave of the totals, and their
value goes to all rows at once, as a `shift` that the gradients and the output have yet to take.
"""

import numpy as np

from plugboost.jit import inner, kernel

WIDTH = 256  # The most bins of a column.
LEVEL_PRIOR = 10.0  # In average rows: what holds a small level back when levels are put in order.
ROUNDING = 1e-13  # Of a total: what subtracting all its parts may leave.
# The fields of a leaf: its sums and bounds, and then its best split.
G, H, LOW, HIGH, GAIN, AXIS, CUT, RIGHT_G, RIGHT_H = range(9)
# The fields of the rules.
L2, MIN_MASS, MIN_GAIN, N_TRIED = range(4)


@inner
def _value(g: float, h: float, leaf: np.ndarray, l2: float) -> float:
    return min(max(-g / (h + l2), leaf[LOW]), leaf[HIGH])


@inner
def _fill_sparse(
    sums: np.ndarray, bins: np.ndarray, rows: np.ndarray, zero: int,
    gradient: np.ndarray, hessian: np.ndarray, shift: float, g: float, h: float,
) -> None:  # fmt: skip
    """Sum a line's entries by bin. The bin `zero` gets what they leave of the totals `g`, `h`."""
    whole = h
    for entry, row in enumerate(rows):
        moved = gradient[row] + hessian[row] * shift
        sums[bins[entry], 0] += moved
        sums[bins[entry], 1] += hessian[row]
        g, h = g - moved, h - hessian[row]
    if h > ROUNDING * whole:
        sums[zero, 0] += g
        sums[zero, 1] += h


@inner
def _margin(grid: np.ndarray, box: np.ndarray, axis: int, sums: np.ndarray) -> None:
    """The sums of a box's cells, for each bin of one axis."""
    for i in range(grid.shape[axis]):
        sums[i, 0] = sums[i, 1] = 0.0
    for i in range(grid.shape[0]):
        if box[0, i]:
            for j in range(grid.shape[1]):
                if box[1, j]:
                    sums[j if axis else i, 0] += grid[i, j, 0]
                    sums[j if axis else i, 1] += grid[i, j, 1]


@inner
def _order(sums: np.ndarray, size: int, is_category: bool, order: np.ndarray) -> int:
    """List the bins that have rows: a number's as they are, and levels by their mean gradient."""
    count = 0
    for i in range(0 if is_category else 1, size):
        if sums[i, 1] > 0:
            sums[i, 2], at = sums[i, 0] / (sums[i, 1] + LEVEL_PRIOR), count
            while is_category and at and sums[order[at - 1], 2] > sums[i, 2]:
                order[at], at = order[at - 1], at - 1
            order[at], count = i, count + 1
    return count


@inner
def _search(
    sums: np.ndarray, order: np.ndarray, count: int, size: int, axis: int, is_category: bool,
    direction: int, rules: np.ndarray, leaf: np.ndarray, right: np.ndarray,
) -> None:  # fmt: skip
    """If this axis has a better split than the `leaf` knows, note it and which bins go `right`."""
    l2, best, best_side = rules[L2], -1, 0
    has_missing = not is_category and sums[0, 1] > 0
    whole = _value(leaf[G], leaf[H], leaf, l2)
    before = whole * (2 * leaf[G] + (leaf[H] + l2) * whole)
    # Evenly spread cuts from a random start. Levels were put in order for the best cut alone.
    stride = 1.0 if is_category else max((count - 1) / rules[N_TRIED], 1.0)
    due, g, h = np.random.random() * stride, 0.0, 0.0  # noqa: NPY002
    for cut in range(count):
        g, h = g + sums[order[cut], 0], h + sums[order[cut], 1]
        if cut + 1 <= due and cut < count - 1:
            continue
        due += stride
        for side in range(2 if has_missing else 1):  # Missing values go right, and then left.
            left_g, left_h = g + side * sums[0, 0], h + side * sums[0, 1]
            right_g, right_h = leaf[G] - left_g, leaf[H] - left_h
            if min(left_h, right_h) < rules[MIN_MASS]:
                continue
            a, b = _value(left_g, left_h, leaf, l2), _value(right_g, right_h, leaf, l2)
            gain = before - a * (2 * left_g + (left_h + l2) * a)
            gain -= b * (2 * right_g + (right_h + l2) * b)
            if gain > leaf[GAIN] and direction * (b - a) >= 0:
                leaf[GAIN], leaf[RIGHT_G], leaf[RIGHT_H] = gain, right_g, right_h
                best, best_side = cut, side
    if best < 0:
        return
    # Of empty bins between the two sides, each side gets half.
    last = size - 1 if best == count - 1 else (order[best] + order[best + 1] - 1) // 2
    leaf[AXIS], leaf[CUT] = axis, last
    for i in range(size):
        right[i] = not is_category and i > last
    if not is_category:
        right[0] = best_side == 0 if has_missing else 2 * leaf[RIGHT_H] > leaf[H]
        return
    flips = False  # Bin 0 must go left, with the levels that no split names.
    for cut in range(best + 1, count):
        flips |= order[cut] == 0
    if sums[0, 1] <= 0:
        flips = 2 * leaf[RIGHT_H] > leaf[H]
    for cut in range(count):
        right[order[cut]] = (cut > best) != flips
    if flips:
        leaf[RIGHT_G], leaf[RIGHT_H] = leaf[G] - leaf[RIGHT_G], leaf[H] - leaf[RIGHT_H]


@inner
def _divide(leaves: np.ndarray, old: int, new: int, direction: int, l2: float) -> None:
    """The `old` leaf keeps its left side. Under a constraint, the two never pass their middle."""
    left, right = leaves[old], leaves[new]
    right[G], right[H], right[LOW], right[HIGH] = (
        left[RIGHT_G],
        left[RIGHT_H],
        left[LOW],
        left[HIGH],
    )
    left[G], left[H] = left[G] - right[G], left[H] - right[H]
    middle = (_value(left[G], left[H], left, l2) + _value(right[G], right[H], right, l2)) / 2
    if direction > 0:
        left[HIGH] = right[LOW] = middle
    elif direction < 0:
        left[LOW] = right[HIGH] = middle


@kernel
def sweep(
    bins: np.ndarray, starts: np.ndarray, rows: np.ndarray, zeros: np.ndarray, sizes: np.ndarray,
    is_category: np.ndarray, monotone: np.ndarray,
    terms: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, rules: np.ndarray, seed: int,
    splits: np.ndarray, gains: np.ndarray, sides: np.ndarray, found: np.ndarray, output: np.ndarray,
) -> None:  # fmt: skip
    """Grow each term's tree, and add it to `output`. The `gradient` is spoilt.

    By term and split, it fills `splits` with the column, the last bin on the left and the two
    children; `gains`; and `sides`, with whether each bin goes right. By term and leaf, it fills
    `found` with the value and the sum of hessians.
    """
    np.random.seed(seed)  # noqa: NPY002  numba has this state for each thread.
    most, l2 = found.shape[1], rules[L2]
    leaves, parents = np.empty((most, RIGHT_H + 1)), np.empty((most, 2), np.int64)
    boxes, rights = np.empty((most, 2, WIDTH), np.bool_), np.empty((most, WIDTH), np.bool_)
    sums, order = np.empty((WIDTH, 3)), np.empty(WIDTH, np.int64)
    shift = g = h = 0.0
    for row in range(len(gradient)):
        g, h = g + gradient[row], h + hessian[row]
    for term in range(len(terms)):
        columns = terms[term]
        start, stop, zero = starts[columns[0]], starts[columns[0] + 1], zeros[columns[0]]
        first, second, own = bins[start:stop], bins[starts[columns[1]] :], rows[start:stop]
        grid = np.zeros((sizes[columns[0]], sizes[columns[1]], 2))
        if zero < 0:
            for row in range(len(first)):
                grid[first[row], second[row], 0] += gradient[row] + hessian[row] * shift
                grid[first[row], second[row], 1] += hessian[row]
        else:
            _fill_sparse(grid[:, 0], first, own, zero, gradient, hessian, shift, g, h)
        leaves[0, G], leaves[0, H], leaves[0, LOW], leaves[0, HIGH] = g, h, -np.inf, np.inf
        for i in range(WIDTH):
            boxes[0, 0, i] = boxes[0, 1, i] = True
        count, chosen, total = 1, 0, 0.0
        n_axes = 2 if grid.shape[1] > 1 else 1
        while count < most:
            for leaf in range(count):
                if leaf != chosen and leaf != count - 1:
                    continue
                leaves[leaf, GAIN] = 0.0
                # A pair's first split is on its first column, and need gain next to nothing.
                for axis in range(n_axes if count > 1 else 1):
                    column, size = columns[axis], grid.shape[axis]
                    _margin(grid, boxes[leaf], axis, sums)
                    n_bins = _order(sums, size, is_category[column], order)
                    _search(
                        sums, order, n_bins, size, axis, is_category[column], monotone[column],
                        rules, leaves[leaf], rights[leaf],
                    )  # fmt: skip
            chosen = 0
            for leaf in range(count):
                chosen = leaf if leaves[leaf, GAIN] > leaves[chosen, GAIN] else chosen
            if leaves[chosen, GAIN] <= (rules[MIN_GAIN] if count >= n_axes else 0.0):
                break
            split, axis = count - 1, int(leaves[chosen, AXIS])
            if split:
                splits[term, parents[chosen, 0], parents[chosen, 1]] = split
            splits[term, split, 0], splits[term, split, 1] = columns[axis], int(leaves[chosen, CUT])
            splits[term, split, 2], splits[term, split, 3] = ~chosen, ~count
            parents[chosen, 0], parents[chosen, 1] = split, 2
            parents[count, 0], parents[count, 1] = split, 3
            gains[term, split] = leaves[chosen, GAIN]
            total += leaves[chosen, GAIN]
            for i in range(WIDTH):
                goes = sides[term, split, i] = i < grid.shape[axis] and rights[chosen, i]
                boxes[count, 1 - axis, i] = boxes[chosen, 1 - axis, i]
                boxes[count, axis, i] = boxes[chosen, axis, i] and goes
                boxes[chosen, axis, i] = boxes[chosen, axis, i] and not goes
            _divide(leaves, chosen, count, monotone[columns[axis]], l2)
            count += 1
        if total <= rules[MIN_GAIN] or count <= n_axes:
            for split in range(count - 1):
                gains[term, split] = 0.0
            continue
        for leaf in range(count):
            value = _value(leaves[leaf, G], leaves[leaf, H], leaves[leaf], l2)
            found[term, leaf, 0], found[term, leaf, 1] = value, leaves[leaf, H]
            g += leaves[leaf, H] * value
            for i in range(grid.shape[0]):
                if boxes[leaf, 0, i]:
                    for j in range(grid.shape[1]):
                        if boxes[leaf, 1, j]:
                            grid[i, j, 0] = value
        if zero < 0:
            for row in range(len(first)):
                value = grid[first[row], second[row], 0]
                output[row] += value
                gradient[row] += hessian[row] * value
            continue
        shift += grid[zero, 0, 0]
        for entry, row in enumerate(own):
            value = grid[first[entry], 0, 0] - grid[zero, 0, 0]
            output[row] += value
            gradient[row] += hessian[row] * value
    for row in range(len(output)):
        output[row] += shift
