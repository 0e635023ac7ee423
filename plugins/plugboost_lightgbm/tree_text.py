"""One tree in LightGBM's text format, in which a line is ``name=numbers``."""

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
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def tree_fields(model: str) -> Iterator[dict[str, str]]:
    """The fields of each tree in a model's text."""
    for found in re.finditer(r"\nTree=\d+\n", model):
        yield fields_of(model[found.end() : model.index("\n\n", found.end())])


def numbers(fields: Mapping[str, str], name: str, dtype: Any = np.float64) -> np.ndarray:
    return np.array(fields[name].split(), dtype=dtype)


def read_tree(fields: Mapping[str, str]) -> Trees:
    """A tree. Where a split takes zero for missing, it must be given NaN in place of zero."""
    kind, threshold = numbers(fields, "decision_type", np.int32), numbers(fields, "threshold")
    splits = np.zeros(len(kind), SPLIT)
    splits["feature"] = numbers(fields, "split_feature", np.int32)
    splits["gain"] = numbers(fields, "split_gain")
    splits["left"] = numbers(fields, "left_child", int)
    splits["right"] = numbers(fields, "right_child", int)
    # All that is read as zero goes to zero's side.
    beside_zero = np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO)
    splits["threshold"] = np.where(np.abs(threshold) <= ZERO, beside_zero, threshold)
    # Where training had no missing value, LightGBM reads one as zero.
    has_default = kind & (ZERO_IS_MISSING | NAN_IS_MISSING)
    splits["missing_right"] = np.where(has_default, ~kind & DEFAULT_LEFT, threshold < 0)
    levels: list[int] = []
    if int(fields["num_cat"]):
        is_set, bounds = kind & CATEGORICAL > 0, numbers(fields, "cat_boundaries", int) * WORD_BITS
        words = numbers(fields, "cat_threshold", "<u4")
        bits = np.unpackbits(words.view(np.uint8), bitorder="little")
        for position in np.flatnonzero(is_set):
            number = int(threshold[position])
            own = np.flatnonzero(bits[bounds[number] : bounds[number + 1]])
            levels += own.tolist()
            splits["n_levels"][position] = len(own)
        # Its set goes left and all else right, NaN included. Ours goes right.
        splits["threshold"][is_set], splits["missing_right"][is_set] = np.inf, True
        swap_sides(splits, is_set)
    values = numbers(fields, "leaf_value")
    weights = numbers(fields, "leaf_count") if len(splits) else np.ones(1)
    return Trees.single(splits, values, np.maximum(weights, 1e-30), levels)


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
