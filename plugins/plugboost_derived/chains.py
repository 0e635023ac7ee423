"""Shapley values of trees on derived columns, by chains in which the table's own columns play.

A chain swaps a background row's cells for the explained row's. A split then has one of four
answers, by whose cell each of its column's two parents has. Those of 64 background rows are the
bits of a word, so one pass through a tree takes them all. Only the columns that a tree reads are
swapped for it, and each tree follows orders of its own, so that their errors cancel.
"""

import numpy as np
from numba import types
from numba.extending import intrinsic

from plugboost.jit import inner, kernel

WORD = 64
NEITHER, SECOND, FIRST, BOTH = range(4)  # The parents that are the explained row's.


@intrinsic
def _count_bits(_: object, word: object) -> object:
    return types.int64(types.int64), lambda context, ops, signature, given: ops.ctpop(given[0])


@inner
def _goes_right(split: np.void, levels: np.ndarray, x: float) -> bool:
    if x != x:
        return bool(split["missing_right"])
    if not len(levels):
        return bool(x > split["threshold"])
    low, n = 0, len(levels)
    while n > 1:
        low += (n >> 1) * (levels[low + (n >> 1)] <= x)
        n -= n >> 1
    return bool(levels[low] == x)


@inner
def _answer(
    split: np.void, levels: np.ndarray, own: np.ndarray, others: np.ndarray, mixed: np.ndarray,
    derived: int, out: np.ndarray,
) -> None:  # fmt: skip
    """Fill ``out[case, row]``. `derived` is the column's place in `mixed`, or -1 for one parent."""
    absent, threshold, missing_right = 0, split["threshold"], split["missing_right"]
    for i in range(len(others)):
        absent |= int(_goes_right(split, levels, others[i])) << i
    for row in range(len(own)):
        out[NEITHER, row], out[SECOND, row], out[FIRST, row] = absent, 0, 0
        out[BOTH, row] = -np.int64(_goes_right(split, levels, own[row]))
    for case in range(SECOND, BOTH if derived >= 0 else 0):
        words = out[case]
        for i in range(len(others)):
            x, bit = mixed[case - SECOND, derived, i], 1 << i
            for row in range(len(own)):
                is_right = (x[row] > threshold) | ((x[row] != x[row]) & missing_right)
                words[row] |= bit if is_right else 0


@inner
def _add_tree(
    splits: np.ndarray, values: np.ndarray, answers: np.ndarray, parents: np.ndarray,
    is_present: np.ndarray, sign: float, reach: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Add a tree's sum over the background, where the present columns are each explained row's."""
    for at in range(len(splits)):
        split = splits[at]
        a, b = parents[split["feature"], 0], parents[split["feature"], 1]
        case = FIRST * is_present[a] + SECOND * is_present[b]
        for child, flip in (split["left"], -1), (split["right"], 0):
            if child >= 0:
                for row in range(len(out)):
                    reach[child, row] = reach[at, row] & (answers[at, case, row] ^ flip)
                continue
            value = sign * values[~child]
            for row in range(len(out)):
                count = _count_bits(reach[at, row] & (answers[at, case, row] ^ flip))
                out[row] += value * np.int32(count)


@kernel
def follow(
    splits: np.ndarray, sizes: np.ndarray, outputs: np.ndarray, values: np.ndarray,
    levels: np.ndarray, parents: np.ndarray, own: np.ndarray, others: np.ndarray,
    mixed: np.ndarray, orders: np.ndarray, n_orders: int, found: np.ndarray,
) -> None:  # fmt: skip
    """Add to ``found[output, column, row]`` the changes along `n_orders` orders and their reverses.

    Args:
        own, others: What the trees see of the explained rows and of the background, by column.
        mixed: ``[case, derived column, background row, row]``, for `SECOND` and then `FIRST`.
    """
    n_rows, n_kept, largest = own.shape[1], len(own) - mixed.shape[1], 1
    for size in sizes:
        largest = max(largest, size)
    answers = np.empty((largest, 4, n_rows), np.int64)
    reach, gaps = np.empty((largest, n_rows), np.int64), np.empty((2, n_rows))
    flags = np.zeros((3, found.shape[1]), np.uint8)
    is_read, ahead, behind, before, after = flags[0], flags[1], flags[2], gaps[0], gaps[1]
    for row in range(n_rows):
        reach[0, row] = -1 if others.shape[1] == WORD else (1 << others.shape[1]) - 1
    first = first_level = 0
    for tree in range(len(sizes)):
        nodes, leaves = splits[first : first + sizes[tree]], values[first + tree :]
        first += sizes[tree]
        for column in range(len(is_read)):
            is_read[column] = 0
        for at in range(len(nodes)):
            column, n_levels = nodes[at]["feature"], nodes[at]["n_levels"]
            a, b = parents[column, 0], parents[column, 1]
            is_read[a] = is_read[b] = 1
            codes, derived = levels[first_level:][:n_levels], column - n_kept if a != b else -1
            _answer(nodes[at], codes, own[column], others[column], mixed, derived, answers[at])
            first_level += n_levels
        for turn in range(tree * n_orders, (tree + 1) * n_orders):
            order, is_first = orders[turn % len(orders)], True
            for column in range(len(is_read)):
                ahead[column], behind[column] = 0, 1
            for link in range(-1, len(order)):
                column = order[max(link, 0)]
                if not is_first and not is_read[column]:
                    continue
                ahead[column], behind[column] = not is_first, is_first
                for row in range(n_rows):
                    before[row], after[row] = after[row], 0.0
                # The reverse chain has the other row's columns, and the opposite changes.
                for side in range(2):
                    is_present, sign = flags[1 + side], 1.0 - 2 * side
                    _add_tree(nodes, leaves, answers, parents, is_present, sign, reach, after)
                for row in range(0 if is_first else n_rows):
                    found[outputs[tree], column, row] += after[row] - before[row]
                is_first = False
