"""One tree of XGBoost's JSON format."""

from typing import Any

import numpy as np

from plugboost_trees import Trees
from plugboost_trees.borrowed import from_nodes, rounding_edge, swap_sides


def read_trees(nodes: dict[str, Any]) -> list[Trees]:
    """A tree for each value that its leaves hold: one, unless it has several outputs."""
    left, right = np.array(nodes["left_children"]), np.array(nodes["right_children"])
    conditions = np.array(nodes["split_conditions"], np.float32)
    values = _values(nodes, conditions, left < 0, right)
    order = _parents_first(left, right, int(nodes["tree_param"]["num_deleted"]) > 0)
    place = np.zeros(len(left), int)
    place[order] = np.arange(len(order))
    children = [np.where(left < 0, -1, place[side])[order] for side in (left, right)]
    is_set, sizes = np.array(nodes["split_type"], bool), np.zeros(len(left), np.int32)
    sizes[nodes["categories_nodes"]] = nodes["categories_sizes"]
    firsts = dict(zip(nodes["categories_nodes"], nodes["categories_segments"], strict=True))
    levels = [
        code
        for node in order[(is_set & (left >= 0))[order]].tolist()
        for code in nodes["categories"][firsts[node] : firsts[node] + sizes[node]]
    ]
    # A row goes left if its value, as a float32, is below the condition.
    threshold = rounding_edge(np.nextafter(conditions, np.float32(-np.inf)))
    # Nothing is below minus infinity, which no threshold of ours can say without a swap.
    takes_all = (conditions == -np.inf) & ~is_set
    fields = {
        "feature": nodes["split_indices"],
        "threshold": np.where(is_set | takes_all, np.inf, threshold),
        "n_levels": sizes,
        "missing_right": np.logical_not(nodes["default_left"]),
        # Before release 3.2, a tree of several outputs had no statistics.
        "gain": nodes.get("loss_changes", np.ones(len(left))),
    }
    fields = {name: np.asarray(column)[order] for name, column in fields.items()}
    weights = np.asarray(nodes.get("sum_hessian", np.ones(len(left))))[order]
    trees = [
        from_nodes(children[0], children[1], own[order], weights, levels, **fields)
        for own in values.T.astype(np.float64)
    ]
    for tree in trees:
        swap_sides(tree.splits, takes_all[order][children[0] >= 0])
    return trees


def _values(
    nodes: dict[str, Any], conditions: np.ndarray, is_leaf: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """As ``[node, output]``. A leaf's only value stands where a split has its condition."""
    width = int(nodes["tree_param"]["size_leaf_vector"])
    if width <= 1:
        return conditions[:, None]
    if "leaf_weights" not in nodes:
        return np.array(nodes["base_weights"], np.float32).reshape(-1, width)
    # A leaf's right child is its place among the leaves.
    return np.array(nodes["leaf_weights"], np.float32).reshape(-1, width)[right * is_leaf]


def _parents_first(left: np.ndarray, right: np.ndarray, is_pruned: bool) -> np.ndarray:
    """The nodes that the root reaches. Pruning leaves others behind, and reuses their numbers."""
    splits = np.flatnonzero(left >= 0)
    if not is_pruned and (np.minimum(left, right)[splits] > splits).all():
        return np.arange(len(left))
    order = [0]
    for node in order:
        if left[node] >= 0:
            order += [left[node], right[node]]
        if len(order) > len(left):
            raise ValueError("A tree of the model reaches one node twice.")
    return np.array(order)
