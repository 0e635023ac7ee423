"""Trees in a model file."""

from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees.format import SPLIT, Trees
from plugboost_trees.predict.soundness import checked

FIELDS = ("threshold", "gain", "feature", "left", "right", "n_levels", "missing_right")


def write(trees: Trees) -> dict[str, Any]:
    trees = checked(trees)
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
    counts = splits["n_levels"]
    record.check(counts >= 0, "a split has a negative number of levels")
    levels = record.array("levels", np.int32, (int(counts.sum(dtype=np.int64)),))
    known = record.levels[np.repeat(splits["feature"], counts)]
    record.check(levels < known, "a split names a level that does not exist")
    return checked(Trees(splits, sizes, outputs, values, weights, levels, record.n_outputs))
