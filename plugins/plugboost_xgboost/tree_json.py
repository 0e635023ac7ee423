"""One tree of XGBoost's model format: as JSON, or in its binary form, UBJSON."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plugboost_trees import SPLIT, Trees
from plugboost_trees.borrowed import rounding_edge, swap_sides

ARRAYS = """
    left_children right_children split_indices split_conditions split_type default_left loss_changes
    sum_hessian categories categories_nodes categories_segments categories_sizes
""".split()  # noqa: SIM905
# UBJSON's types of number, as `struct` names them.
TYPES = {b"U": "B", b"i": "b", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
_HEADS = {name: struct.pack(">cq", b"L", len(name)) + name.encode() + b"[$" for name in ARRAYS}


def last_tree(model: bytearray) -> dict[str, Any]:
    """The last tree, of one output, in a model's UBJSON: its arrays, as the JSON would give them.

    An array is its name, ``[$``, the type of its numbers, ``#L``, their count, and the numbers.
    """
    nodes: dict[str, Any] = {"tree_param": {"size_leaf_vector": 1}}
    for name, head in _HEADS.items():
        at = model.rindex(head) + len(head)
        kind, count = struct.unpack_from(">c2xq", model, at)
        nodes[name] = struct.unpack_from(f">{count}{TYPES[kind]}", model, at + 11)
    return nodes


def read_trees(nodes: Mapping[str, Any]) -> list[Trees]:
    """A tree for each value that its leaves hold: one, unless it has several outputs."""
    # In plain Python, which is quicker than numpy on the few dozen splits of a usual tree.
    left, right = nodes["left_children"], nodes["right_children"]
    inner, leaves = _parents_first(left, right)
    place = {node: i for i, node in enumerate(inner)} | {node: ~i for i, node in enumerate(leaves)}
    firsts = dict(zip(nodes["categories_nodes"], nodes["categories_segments"], strict=True))
    sizes = dict(zip(nodes["categories_nodes"], nodes["categories_sizes"], strict=True))
    # Before release 3.2, a tree of several outputs had no statistics.
    gain, weight = (nodes.get(name, [1] * len(left)) for name in ("loss_changes", "sum_hessian"))
    rows, levels = [], []
    for node in inner:
        condition, n_levels = nodes["split_conditions"][node], 0
        if nodes["split_type"][node]:
            condition, n_levels = np.nan, sizes[node]
            levels += nodes["categories"][firsts[node] : firsts[node] + n_levels]
        feature, missing_right = nodes["split_indices"][node], not nodes["default_left"][node]
        children = place[left[node]], place[right[node]]
        rows.append((condition, gain[node], feature, *children, n_levels, missing_right))
    splits = np.array(rows, SPLIT)
    _to_thresholds(splits)
    weights = [max(weight[leaf], 1e-30) for leaf in leaves]
    return [Trees.single(splits, values, weights, levels) for values in _values(nodes, leaves)]


def _to_thresholds(splits: np.ndarray) -> None:
    """In XGBoost a row goes left if its value, as a float32, is below a split's condition."""
    conditions = splits["threshold"].astype(np.float32)
    edges = rounding_edge(np.nextafter(conditions, np.float32(-np.inf)))
    splits["threshold"] = np.where(conditions > -np.inf, edges, np.inf)  # A set has NaN.
    # Nothing is below minus infinity, which no threshold of ours can say without a swap.
    if np.count_nonzero(takes_all := conditions == -np.inf):
        swap_sides(splits, takes_all)


def _values(nodes: Mapping[str, Any], leaves: list[int]) -> np.ndarray:
    """As ``[output, leaf]``. A leaf's only value stands where a split has its condition."""
    width = int(nodes["tree_param"]["size_leaf_vector"])
    if width <= 1:
        return np.array([[nodes["split_conditions"][leaf] for leaf in leaves]], np.float32)
    if "leaf_weights" not in nodes:
        return np.array(nodes["base_weights"], np.float32).reshape(-1, width)[leaves].T
    places = [nodes["right_children"][leaf] for leaf in leaves]  # Among the leaves.
    return np.array(nodes["leaf_weights"], np.float32).reshape(-1, width)[places].T


def _parents_first(left: Sequence[int], right: Sequence[int]) -> tuple[list[int], list[int]]:
    """The splits and leaves that the root reaches. Pruning leaves others, and reuses numbers."""
    order = [0]
    for node in order:
        if left[node] >= 0:
            order += left[node], right[node]
            if len(order) > len(left):
                raise ValueError("A tree of the model reaches one node twice.")
    return [node for node in order if left[node] >= 0], sorted(n for n in order if left[n] < 0)
