"""Exact Shapley values of trees, where an absent column splits a row as it split the training data.

Let a leaf's path keep a share ``z`` of the training data at its splits on one column, and let
``o`` be 1 if the row passes them all. That column's value from the leaf is ``(o - z)`` times the
leaf's value times the integral over ``t`` from 0 to 1 of the product, over the path's other
columns, of ``z (1 - t) + o t``. That is a polynomial, which Gauss-Legendre quadrature integrates
exactly with half as many points as the path has columns. One walk serves all leaves: products go
down, their sums come up, and an edge takes back what the last edge on its column was credited.
The inner loops run over lanes of rows, and have no branches.

Taking credit back along the path is the idea known as Linear TreeShap.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy import special

from plugboost.jit import inner, kernel
from plugboost_trees.compiled.intrinsics import aligned, f64, i32
from plugboost_trees.compiled.lanes import LANES, floats, floats_at, put
from plugboost_trees.format import Trees

MAX_TILE = 128
SCRATCH_CELLS = 2**21

# Each is a sum of a constant, if it has three parts; of a number for the rows that passed the
# player's earlier edges; and of one for those that pass this edge too.
Factor = tuple[float, float, float]
Rates = tuple[float, float]


def contributions(trees: Trees, X: Any, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `plugboost.Step.contributions`."""
    if np.shape(sources) != X.shape[1:]:
        raise ValueError(f"sources must have shape {X.shape[1:]}, not {np.shape(sources)}.")
    used, column = np.unique(trees.splits["feature"], return_inverse=True)
    _, credited, player = np.unique(sources[used], return_index=True, return_inverse=True)
    splits = trees.splits.copy()
    splits["feature"] = column
    firsts = np.cumsum(np.append(0, trees.sizes), dtype=np.int64)
    first_levels = np.cumsum(np.append(0, splits["n_levels"]), dtype=np.int64)
    shares, means, depths = _survey(splits, firsts, trees.weights, trees.values)
    orders, rule = np.unique((np.minimum(depths, len(credited)) + 1) // 2, return_inverse=True)
    rules = np.zeros((len(orders), 2, orders[-1]))
    for table, order in zip(rules, orders, strict=True):
        table[:, :order] = _quadrature(order)

    values = np.zeros((X.shape[0], X.shape[1], trees.n_outputs))
    depth = depths.max() + 1
    tile = np.clip(SCRATCH_CELLS // (depth * max(orders[-1], 1)), 1, MAX_TILE)
    for first in range(0, X.shape[0] if len(used) else 0, tile):
        part = X[first : first + tile][:, used]
        n_rows = part.shape[0]
        width = -(-n_rows // LANES) * LANES
        cells = np.zeros((len(used), width))
        found = np.zeros((trees.n_outputs, len(credited), width))
        cells[:, :n_rows] = (part if isinstance(part, np.ndarray) else part.toarray()).T
        state = aligned(depth * (1 + 2 * orders[-1]) * width, np.float64).reshape(depth, -1, width)
        state[0] = 1
        _walk(
            splits, firsts, trees.levels, first_levels, trees.values, trees.outputs, shares,
            player, rules, rule, orders, cells, state, found,
        )  # fmt: skip
        values[first : first + tile, used[credited]] = found.T[:n_rows]
    return values, np.bincount(trees.outputs, means, trees.n_outputs)


@cache
def _quadrature(order: int) -> Any:
    return special.roots_sh_legendre(order) if order else 0.0


@kernel
def _survey(splits: Any, firsts: Any, weights: Any, values: Any) -> Any:
    """Each split's shares of weight to the left and right, and each tree's mean and depth."""
    shares, n_trees = np.empty((len(splits), 2)), len(firsts) - 1
    means, depths = np.empty(n_trees), np.zeros(n_trees, np.int64)
    under = np.empty((len(splits), 3))  # weight, mean and depth
    for tree in range(n_trees):
        first = firsts[tree]
        means[tree] = values[first + tree]
        for at in range(firsts[tree + 1] - 1, first - 1, -1):
            left = _under(splits[at].left, first, tree, under, weights, values)
            right = _under(splits[at].right, first, tree, under, weights, values)
            weight = left[0] + right[0]
            shares[at, 0] = left[0] / weight if weight > 0 else 0.5
            shares[at, 1] = right[0] / weight if weight > 0 else 0.5
            means[tree] = shares[at, 0] * left[1] + shares[at, 1] * right[1]
            depths[tree] = 1 + int(max(left[2], right[2]))
            under[at, 0], under[at, 1], under[at, 2] = weight, means[tree], depths[tree]
    return shares, means, depths


@inner
def _under(node: int, first: int, tree: int, under: Any, weights: Any, values: Any) -> Any:
    if node < 0:
        return weights[first + tree + ~node], values[first + tree + ~node], 0.0
    return under[first + node, 0], under[first + node, 1], under[first + node, 2]


@kernel
def _walk(
    splits: Any, firsts: Any, levels: Any, first_levels: Any, values: Any, outputs: Any,
    shares: Any, player: Any, rules: Any, rule: Any, orders: Any, X: Any, state: Any, found: Any,
) -> None:  # fmt: skip
    """Add to ``found[output, player, row]``. Arrays by depth describe the edge down to it.

    ``state[depth]`` says which rows pass the edge, and then has a product and a sum for each point.
    Its parts go by their addresses: counting references to them would take longer than the sums.
    """
    nodes, sides = np.zeros(len(state), np.int64), np.zeros(len(state), np.int64)
    # The depth of the last edge on the same player; depth 0 stands for none, with z = o = 1.
    previous, latest = np.zeros(len(state), np.int64), np.zeros(found.shape[1], np.int64)
    z, size, gap = np.ones(len(state)), X.strides[0], state.strides[0]
    top, cells, credits = np.int64(state.ctypes.data), np.int64(X.ctypes.data), found.ctypes.data
    for tree in range(len(firsts) - 1):
        first, order = firsts[tree], orders[rule[tree]]
        depth = nodes[0] = sides[0] = 0
        while order and (depth or sides[0] < 2):
            if sides[depth] < 2:
                at, right = first + nodes[depth], sides[depth]
                split = splits[at]
                sides[depth] += 1
                depth += 1
                nodes[depth] = split.right if right else split.left
                sides[depth] = 0 if nodes[depth] >= 0 else 2
                before = previous[depth] = latest[player[split.feature]]
                latest[player[split.feature]], z[depth] = depth, z[before] * shares[at, right]
                own, passed = top + depth * gap, top + before * gap
                codes = np.int64(levels.ctypes.data) + 4 * first_levels[at]
                _follow(split, codes, right == 1, cells + split.feature * size, passed, own, size)
                for q in range(order if nodes[depth] >= 0 else 0):
                    factor = _factor(rules[rule[tree], 0, q], shares[at, right], z[before])
                    _descend(factor, passed, own, own + (1 + 2 * q) * size, gap, size)
                continue
            at, before = first + nodes[depth - 1], previous[depth]
            who, share = player[splits[at].feature], shares[at, sides[depth - 1] - 1]
            own, passed = top + depth * gap, top + before * gap
            credit = np.int64(credits) + (outputs[tree] * len(latest) + who) * size
            for q in range(order):
                t, product = rules[rule[tree], 0, q], own + (1 + 2 * q) * size
                rates = _rates(t, rules[rule[tree], 1, q], z[before], z[depth])
                if nodes[depth] >= 0:
                    _ascend(rates, passed, own, product + size, gap, size, credit)
                else:
                    value, factor = (
                        values[first + tree + ~nodes[depth]],
                        _factor(t, share, z[before]),
                    )
                    _turn(factor, value, rates, passed, own, product - gap, size, credit)
            latest[who] = before
            depth -= 1


@inner
def _follow(split: Any, codes: int, right: bool, x: int, passed: int, out: int, size: int) -> None:
    """Which rows take this edge, of those that `passed` the earlier ones on its player."""
    threshold, missing_right, levels = split.threshold, split.missing_right, i32(codes)
    for i in range(0 if split.n_levels else size // 8):
        goes_right = (f64(x)[i] > threshold) | ((f64(x)[i] != f64(x)[i]) & missing_right)
        f64(out)[i] = f64(passed)[i] * (goes_right == right)
    for i in range(size // 8 if split.n_levels else 0):
        low, n, cell = 0, np.int64(split.n_levels), f64(x)[i]
        while n > 1:
            low += (n >> 1) * (levels[low + (n >> 1)] <= cell)
            n -= n >> 1
        goes_right = (levels[low] == cell) | ((cell != cell) & missing_right)
        f64(out)[i] = f64(passed)[i] * (goes_right == right)


@inner
def _factor(t: float, share: float, z: float) -> Factor:
    """What swaps the player's factor in the product for its new one."""
    inverse = 1 / (z * (1 - t) + t)
    return share, -share * t * inverse, t * inverse


@inner
def _rates(t: float, weight: float, z_before: float, z: float) -> Rates:
    """The player's credit: ``(o - z) / factor`` of the sum, less what its last edge will get."""
    taken_back = (1 - z_before) / (z_before * (1 - t) + t)
    return -weight * (1 / (1 - t) + taken_back), weight * (
        1 / (1 - t) + (1 - z) / (z * (1 - t) + t)
    )


@inner
def _descend(factor: Factor, passed: int, passes: int, product: int, gap: int, size: int) -> None:
    """Make a product from the one above, and clear the sum that follows it."""
    for i in range(0, size, 8 * LANES):
        own = factor[0] + factor[1] * floats_at(passed + i) + factor[2] * floats_at(passes + i)
        put(product + i, floats_at(product - gap + i) * own)
        put(product + size + i, floats(0.0))


@inner
def _ascend(
    rates: Rates, passed: int, passes: int, total: int, gap: int, size: int, credit: int
) -> None:
    """Credit the player with its part of a sum, and add that sum to the one above."""
    for i in range(0, size, 8 * LANES):
        own, rate = floats_at(total + i), rates[0] * floats_at(passed + i)
        put(credit + i, floats_at(credit + i) + own * (rate + rates[1] * floats_at(passes + i)))
        put(total - gap + i, floats_at(total - gap + i) + own)


@inner
def _turn(
    factor: Factor, value: float, rates: Rates, passed: int, passes: int, above: int, size: int,
    credit: int,
) -> None:  # fmt: skip
    """`_descend` to a leaf and `_ascend` from it, whose sum is its product times its value."""
    base, a, b = factor[0] * value, factor[1] * value, factor[2] * value
    for i in range(0, size, 8 * LANES):
        before, now = floats_at(passed + i), floats_at(passes + i)
        own = floats_at(above + i) * (base + a * before + b * now)
        put(credit + i, floats_at(credit + i) + own * (rates[0] * before + rates[1] * now))
        put(above + size + i, floats_at(above + size + i) + own)
