"""Trees in a model file, and the checks that let compiled kernels trust what is read."""

from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees.format import SPLIT, Trees

FIELDS = ("threshold", "gain", "feature", "left", "right", "n_levels", "missing_right")


def write(trees: Trees) -> dict[str, Any]:
    # Field by field, because the padding between fields is memory that nobody has cleared.
    data = {name: trees.splits[name] for name in FIELDS}
    names = ("sizes", "outputs", "values", "weights", "levels")
    return data | {name: getattr(trees, name) for name in names}


def read(record: pb.Record) -> Trees:
    sizes = record.array("sizes", np.int32, (None,))
    record.check(len(sizes) and sizes.min() >= 0, "a step has no trees, or one of negative size")
    n_splits = int(sizes.sum(dtype=np.int64))
    fields = [record.array(name, SPLIT[name], (n_splits,), finite=False) for name in FIELDS]
    splits = np.zeros(n_splits, SPLIT)
    for name, field in zip(FIELDS, fields, strict=True):
        splits[name] = field
    values = record.array("values", np.float64, (n_splits + len(sizes),))
    weights = record.array("weights", np.float64, values.shape)
    record.check(weights >= 0, "a leaf has a negative weight")
    outputs = record.indices("outputs", record.n_outputs, sizes.shape).astype(np.int32)
    record.indices("feature", record.n_columns)
    numeric = splits["threshold"][splits["n_levels"] == 0]
    record.check(~np.isnan(numeric), "a threshold is NaN")
    _check_shape(record, splits, sizes)
    levels = _read_levels(record, splits)
    return Trees(splits, sizes, outputs, values, weights, levels, record.n_outputs)


def _check_shape(record: pb.Record, splits: np.ndarray, sizes: np.ndarray) -> None:
    """If children come after parents and all differ, the 2n of them make n splits a tree."""
    size = np.repeat(sizes, sizes).astype(np.int64)
    first = np.repeat(np.cumsum(sizes, dtype=np.int64) - sizes, sizes)
    children = np.array([splits["left"], splits["right"]], dtype=np.int64)
    later = (children > np.arange(len(splits)) - first) & (children < size)
    leaf = (children < 0) & (~children <= size)
    record.check(later | leaf, "a tree points outside its arrays")
    slots = 2 * first + np.where(leaf, size + ~children, children) - 1
    record.check(np.bincount(slots.ravel()) == 1, "a tree reaches one node twice")


def _read_levels(record: pb.Record, splits: np.ndarray) -> np.ndarray:
    counts = splits["n_levels"]
    record.check(counts >= 0, "a split has a negative number of levels")
    levels = record.array("levels", np.int32, (int(counts.sum(dtype=np.int64)),))
    if len(levels):
        owner = np.repeat(np.arange(len(splits)), counts)
        known = record.levels[splits["feature"][owner]]
        record.check((levels >= 0) & (levels < known), "a split names a level that does not exist")
        record.check((np.diff(levels) > 0) | (np.diff(owner) > 0), "a split's levels are unsorted")
    return levels
