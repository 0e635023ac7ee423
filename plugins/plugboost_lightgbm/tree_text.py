"""One tree in LightGBM's text format, in which a line is ``name=numbers``."""

import bisect
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from plugboost_trees import SPLIT, Trees
from plugboost_trees.borrowed import swap_sides

ZERO = float(np.float32(1e-35))  # LightGBM reads any number up to this size as zero.
# The bits of a split's decision_type.
CATEGORICAL, DEFAULT_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8
WORD_BITS = 32  # A set of codes is a run of such words, with a bit for each code.
MAX_COUNT = 2**30  # Counts are int32, and rounding must not take their sum beyond that.


def fields_of(block: str) -> dict[str, str]:
    """Each line's name and what follows its first ``=``."""
    return dict([line.partition("=")[::2] for line in block.split("\n")])


def tree_fields(model: str) -> Iterator[dict[str, str]]:
    """The fields of each tree in a model's text."""
    for found in re.finditer(r"\nTree=\d+\n", model):
        yield fields_of(model[found.end() : model.index("\n\n", found.end())])


def numbers(fields: Mapping[str, str], name: str, dtype: Any = np.float64) -> np.ndarray:
    return np.array(fields[name].split(), dtype=dtype)


def read_tree(fields: Mapping[str, str]) -> Trees:
    """A tree. Where a split takes zero for missing, it must be given NaN in place of zero."""
    # In plain Python, which is quicker than numpy on the few dozen splits of a usual tree.
    names = "decision_type", "split_feature", "left_child", "right_child"
    wholes = (map(int, fields[name].split()) for name in names)
    floats = (map(float, fields[name].split()) for name in ("threshold", "split_gain"))
    sets, rows = _sets(fields) if int(fields["num_cat"]) else [], []
    levels: list[int] = []
    for kind, feature, left, right, threshold, gain in zip(*wholes, *floats, strict=True):
        if kind & CATEGORICAL:  # Its set goes left and all else right, NaN too. Ours goes right.
            levels += (own := sets[int(threshold)])
            rows.append((np.inf, gain, feature, right, left, len(own), False))
            continue
        # Where training had no missing value, LightGBM reads one as zero.
        has_default = kind & (ZERO_IS_MISSING | NAN_IS_MISSING)
        missing_right = not kind & DEFAULT_LEFT if has_default else threshold < 0
        if -ZERO <= threshold <= ZERO:  # All that is read as zero goes to zero's side.
            threshold = math.nextafter(-ZERO, -1) if threshold < 0 else ZERO
        rows.append((threshold, gain, feature, left, right, 0, missing_right))
    values = list(map(float, fields["leaf_value"].split()))
    counts = fields["leaf_count"].split() if rows else ["1"]
    weights = [max(float(count), 1e-30) for count in counts]
    return Trees.single(np.array(rows, SPLIT), values, weights, levels)


def _sets(fields: Mapping[str, str]) -> list[list[int]]:
    """The codes in each of a tree's sets."""
    bounds = [int(bound) * WORD_BITS for bound in fields["cat_boundaries"].split()]
    words = numbers(fields, "cat_threshold", "<u4")
    codes = np.unpackbits(words.view(np.uint8), bitorder="little").nonzero()[0].tolist()
    ends = [bisect.bisect_left(codes, bound) for bound in bounds]
    spans = zip(bounds, ends, ends[1:], strict=False)
    return [[code - bound for code in codes[first:last]] for bound, first, last in spans]


def write_tree(tree: Trees, zero_is_missing: np.ndarray) -> str:
    """The reverse of `read_tree`, for a tree whose splits by levels send NaN left.

    Args:
        zero_is_missing: For each split, whether zero goes where NaN does.
    """
    splits, counts = tree.splits.copy(), _counts(tree.weights)
    is_set = splits["n_levels"] > 0
    swap_sides(splits, is_set)
    kind = np.where(zero_is_missing, ZERO_IS_MISSING, NAN_IS_MISSING)
    kind |= ~splits["missing_right"] * DEFAULT_LEFT
    below, means = _summed_up(splits, counts, tree.values)
    sets = np.split(tree.levels, np.cumsum(splits["n_levels"][is_set]))[:-1]
    fields: dict[str, Any] = {
        "num_leaves": [len(tree.values)],
        "num_cat": [len(sets)],
        "split_feature": splits["feature"],
        "split_gain": np.nan_to_num(splits["gain"]).clip(0, np.finfo(np.float32).max / 2),
        "threshold": np.where(is_set, np.cumsum(is_set) - 1, splits["threshold"]),
        "decision_type": np.where(is_set, CATEGORICAL | NAN_IS_MISSING, kind),
        "left_child": splits["left"],
        "right_child": splits["right"],
        "leaf_value": tree.values,
        "leaf_weight": counts,
        "leaf_count": counts,
        "internal_value": means,
        "internal_weight": below,
        "internal_count": below,
    }
    if sets:
        words = [_bitset(codes) for codes in sets]
        fields["cat_boundaries"] = np.cumsum([0, *map(len, words)])
        fields["cat_threshold"] = np.concatenate(words)
    fields |= {"is_linear": [0], "shrinkage": [1]}
    return "".join(f"{name}={spaced(values)}\n" for name, values in fields.items())


def spaced(values: Any) -> str:
    """Numbers as text that gives the same floats back."""
    return " ".join(map(str, np.asarray(values).tolist()))


def _counts(weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to the leaves' weights, since LightGBM explains by counts."""
    if weights.sum() > MAX_COUNT or (weights % 1).any():
        weights = weights / weights.sum() * MAX_COUNT
    return np.maximum(weights.round(), 1).astype(np.int64)


def _summed_up(
    splits: np.ndarray, counts: np.ndarray, values: np.ndarray
) -> tuple[Sequence[int], Sequence[float]]:
    """The count and the mean value below each split."""
    # With the leaves reversed at the end, a child's number is its index.
    below = [0] * len(splits) + counts[::-1].tolist()
    means = [0.0] * len(splits) + values[::-1].tolist()
    children = zip(splits["left"].tolist(), splits["right"].tolist(), strict=True)
    for at, (left, right) in reversed(list(enumerate(children))):
        below[at] = below[left] + below[right]
        means[at] = means[left] + (means[right] - means[left]) * (below[right] / below[at])
    return below[: len(splits)], means[: len(splits)]


def _bitset(codes: np.ndarray) -> np.ndarray:
    words = np.zeros(codes.max() // WORD_BITS + 1, np.int64)
    np.bitwise_or.at(words, codes // WORD_BITS, 1 << codes.astype(np.int64) % WORD_BITS)
    return words
