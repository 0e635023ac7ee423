"""Trees as ONNX's ``TreeEnsemble``, which keeps thresholds and sums in float64.

Splits on categories do not use that operator's set membership: onnxruntime unrolls a set into a
chain of tests with a copy of the subtree under each, which grows exponentially with depth. Each
set becomes a column of 0 and 1 instead, looked up from a table.
"""

from collections import defaultdict

import numpy as np

import plugboost as pb
from plugboost_trees.format import Trees

# Trees go in batches with about this many sets, which bounds the memory that a row needs.
BATCH_SETS = 256
AT_MOST, SUM = 0, 1


def to_onnx(trees: Trees, graph: "pb.Graph", X: str) -> str:
    firsts = np.cumsum(np.append(0, trees.sizes))
    first_leaves = firsts[:-1] + np.arange(len(trees.sizes))
    is_bare = trees.sizes == 0
    constant = np.bincount(trees.outputs, trees.values[first_leaves] * is_bare, trees.n_outputs)
    result = graph.op("Add", graph.zeros(X), constant)
    first_levels = np.cumsum(np.append(0, trees.splits["n_levels"]))
    batch = np.cumsum(np.append(0, trees.splits["n_levels"] > 0))[firsts[:-1]] // BATCH_SETS
    starts = np.unique(batch, return_index=True)[1]
    for start, end in zip(starts, [*starts[1:], len(batch)], strict=True):
        first, last = firsts[start], firsts[end]
        if last > first:
            some = Trees(
                trees.splits[first:last],
                trees.sizes[start:end],
                trees.outputs[start:end],
                trees.values[first + start : last + end],
                trees.weights[first + start : last + end],
                trees.levels[first_levels[first] : first_levels[last]],
                trees.n_outputs,
            )
            result = graph.op("Add", result, _ensemble(some, graph, X))
    return result


def _ensemble(trees: Trees, graph: "pb.Graph", X: str) -> str:
    """The sum of the trees that have splits."""
    splits, sizes = trees.splits, trees.sizes
    X, columns = _as_numbers(trees, graph, X)
    firsts = np.cumsum(sizes) - sizes
    first, first_leaf = np.repeat([firsts, firsts + np.arange(len(sizes))], sizes, axis=1)
    # Leaves are numbered after the splits: onnxruntime 1.23 takes a root for a leaf if one child
    # is a leaf and the other a split of the same number.
    unused, links = (len(splits), 0), {}
    first_leaf = first_leaf + len(splits)
    for side, name in (("left", "true"), ("right", "false")):
        child = splits[side]
        links[f"nodes_{name}nodeids"] = np.where(child < 0, first_leaf + ~child, first + child)
        links[f"nodes_{name}leafs"] = (child < 0).astype(int)
    return graph.op(
        "TreeEnsemble",
        X,
        domain="ai.onnx.ml",
        n_targets=trees.n_outputs,
        aggregate_function=SUM,
        tree_roots=firsts[sizes > 0].tolist(),
        nodes_featureids=columns.tolist(),
        nodes_modes=np.full(len(splits), AT_MOST, np.uint8),
        nodes_splits=np.where(splits["n_levels"] > 0, 0.5, splits["threshold"]),
        nodes_missing_value_tracks_true=(~splits["missing_right"]).astype(int).tolist(),
        leaf_targetids=np.pad(np.repeat(trees.outputs, sizes + 1), unused).tolist(),
        leaf_weights=np.pad(trees.values, unused),
        **{name: values.tolist() for name, values in links.items()},
    )


def _as_numbers(trees: Trees, graph: "pb.Graph", X: str) -> tuple[str, np.ndarray]:
    """A matrix on which every split is a threshold, and each split's column of it."""
    splits = trees.splits
    is_set = splits["n_levels"] > 0
    columns = np.empty(len(splits), np.int64)
    numbers, columns[~is_set] = np.unique(splits["feature"][~is_set], return_inverse=True)
    parts, width = [graph.columns(X, numbers)] if len(numbers) else [], len(numbers)
    ends, by_feature = np.cumsum(splits["n_levels"]), defaultdict(list)
    for at in np.flatnonzero(is_set):
        levels = trees.levels[ends[at] - splits["n_levels"][at] : ends[at]]
        by_feature[splits["feature"][at]].append((at, levels))
    for feature, sets in by_feature.items():
        table = np.zeros((max(levels[-1] for _, levels in sets) + 3, len(sets)), np.uint8)
        for column, (at, levels) in enumerate(sets):
            table[levels, column], table[-1, column] = 1, splits["missing_right"][at]
        table, position = np.unique(table, axis=1, return_inverse=True)
        columns[[at for at, _ in sets]] = width + position.ravel()
        parts.append(graph.cast(graph.lookup(X, feature, table), np.float64))
        width += table.shape[1]
    return graph.op("Concat", *parts, axis=1), columns
