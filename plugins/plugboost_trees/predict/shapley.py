"""Exact Shapley values of trees, where an absent column splits a row as it split the training data.

Let a leaf's path keep a share ``z`` of the training data at its splits on one column, and let
``o`` be 1 if the row passes them all. That column's value from the leaf is ``(o - z)`` times the
leaf's value times the integral over ``t`` from 0 to 1 of the product, over the path's other
columns, of ``z (1 - t) + o t``. That is a polynomial, which Gauss-Legendre quadrature integrates
exactly with half as many points as the path has columns. One walk serves all leaves: products go
down, their sums come up, and an edge takes back what the last edge on its column was credited.
The inner loops run over rows and have no branches, so they vectorise.

Taking credit back along the path is the idea known as Linear TreeShap.
"""

from functools import cache
from typing import Any

import numpy as np
from scipy import special

from plugboost.jit import inner, kernel
from plugboost_trees.format import Trees

MAX_TILE = 256
SCRATCH_CELLS = 2**21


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
        part = np.array(
            (part if isinstance(part, np.ndarray) else part.toarray()).T, float, order="C"
        )
        n_rows = part.shape[1]
        found = np.zeros((trees.n_outputs, len(credited), n_rows))
        products, sums = np.ones((2, depth, orders[-1], n_rows))
        _walk(
            splits, firsts, trees.levels, first_levels, trees.values, trees.outputs, shares,
            player, rules, rule, orders, part, products, sums, np.ones((depth, n_rows)), found,
        )  # fmt: skip
        values[first : first + tile, used[credited]] = found.T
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
    shares: Any, player: Any, rules: Any, rule: Any, orders: Any,
    X: Any, products: Any, sums: Any, passes: Any, found: Any,
) -> None:  # fmt: skip
    """Add to ``found[output, player, row]``. Arrays by depth describe the edge down to it."""
    nodes, sides = np.zeros(len(passes), np.int64), np.zeros(len(passes), np.int64)
    # The depth of the last edge on the same player; depth 0 stands for none, with z = o = 1.
    previous, latest = np.zeros(len(passes), np.int64), np.zeros(found.shape[1], np.int64)
    z = np.ones(len(passes))
    for tree in range(len(firsts) - 1):
        first, order = firsts[tree], orders[rule[tree]]
        points, weights = rules[rule[tree], 0], rules[rule[tree], 1]
        depth = nodes[0] = sides[0] = 0
        while order and (depth or sides[0] < 2):
            if nodes[depth] >= 0 and sides[depth] < 2:
                at, right = first + nodes[depth], sides[depth]
                split, share = splits[at], shares[at, right]
                sides[depth] += 1
                depth += 1
                nodes[depth], sides[depth] = split.right if right else split.left, 0
                before = previous[depth] = latest[player[split.feature]]
                latest[player[split.feature]], z[depth] = depth, z[before] * share
                own = levels[first_levels[at] : first_levels[at + 1]]
                _follow(split, own, right == 1, X[split.feature], passes[before], passes[depth])
                value = values[first + tree + ~nodes[depth]] if nodes[depth] < 0 else 0.0
                for q in range(order):
                    _descend(
                        points[q], share, z[before], passes[before], passes[depth], value,
                        products[depth - 1, q], products[depth, q], sums[depth, q],
                    )  # fmt: skip
            else:
                who, before = player[splits[first + nodes[depth - 1]].feature], previous[depth]
                for q in range(order):
                    _ascend(
                        points[q], weights[q], z[before], z[depth], passes[before], passes[depth],
                        sums[depth, q], sums[depth - 1, q], found[outputs[tree], who],
                    )  # fmt: skip
                latest[who] = before
                depth -= 1


@inner
def _follow(split: Any, levels: Any, right: bool, x: Any, passed: Any, passes: Any) -> None:
    """Which rows take this edge, of those that `passed` the earlier ones on its player."""
    threshold, missing_right = split.threshold, split.missing_right
    if not len(levels):
        for i in range(len(x)):
            goes_right = (x[i] > threshold) | ((x[i] != x[i]) & missing_right)
            passes[i] = passed[i] * (goes_right == right)
        return
    for i in range(len(x)):
        low, n = 0, len(levels)
        while n > 1:
            low += (n >> 1) * (levels[low + (n >> 1)] <= x[i])
            n -= n >> 1
        goes_right = (levels[low] == x[i]) | ((x[i] != x[i]) & missing_right)
        passes[i] = passed[i] * (goes_right == right)


@inner
def _descend(
    t: float, share: float, z: float, passed: Any, passes: Any, value: float,
    above: Any, product: Any, total: Any,
) -> None:  # fmt: skip
    """Swap the player's factor in the product for its new one."""
    old = z * (1 - t) + t
    leaves, bonus = z * share * (1 - t) / old, t / old
    for i in range(len(above)):
        product[i] = above[i] * ((leaves if passed[i] else share) + bonus * passes[i])
        total[i] = product[i] * value


@inner
def _ascend(
    t: float, weight: float, z_before: float, z: float, passed: Any, passes: Any,
    total: Any, above: Any, found: Any,
) -> None:  # fmt: skip
    """Credit the player with ``(o - z) / factor`` of the sum, less what its last edge will."""
    taken_back = (1 - z_before) / (z_before * (1 - t) + t)
    stays = weight * ((1 - z) / (z * (1 - t) + t) - taken_back)
    leaves = weight * (-1 / (1 - t) - taken_back)
    for i in range(len(total)):
        found[i] += total[i] * (stays if passes[i] else leaves) * passed[i]
        above[i] += total[i]
