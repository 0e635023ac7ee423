"""From trees that read a view of our matrix to trees that read the table as LightGBM does."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_lightgbm.tree_text import ZERO
from plugboost_trees import Trees
from plugboost_trees.borrowed import rounding_edge, swap_sides

VALUE = -1  # In `View.level`.
# Where unknown codes and missing values part ways, a set can list only so many of the former: up
# to twice the highest code that the model names, and at least this many.
LISTED_CODES = 1024
BESIDE_ZERO = rounding_edge(np.zeros(1, np.float32))[0]  # Where a float32 library splits at zero.
# How pandas spells an interval or a date.
NOT_TEXT = re.compile(r"[(\[][^,]+, [^,]+[)\]]|\d{4}-\d\d(-\d\d( \d\d:.*)?)?")


@dataclass(frozen=True, eq=False)
class Category:
    """A category's codes in the booster, and what each is in our matrix.

    Attributes:
        values: One for each of the `codes`, and a last one for a missing value.
        labels: What a pandas frame has for each code; None if it holds the codes themselves.
    """

    codes: np.ndarray
    values: np.ndarray
    labels: list[Any] | None


class Flattener:
    """Rewrites one model's trees, and keeps what the booster's header needs.

    Attributes:
        categories: By feature. They name only the levels that a model file would.
        caveats: Where the booster may differ from the model.
    """

    def __init__(self, model: pb.Model) -> None:
        self.schema = schema = model.schema_
        self.dialect = getattr(schema, "dialect", pb.toolkit.Dialect())
        if self.dialect.missing:
            raise ValueError(
                f"The model takes missing={self.dialect.missing:g} for a missing value, which a "
                "booster cannot. Set the estimator's missing to NaN before it is imported."
            )
        self.columns = [schema.columns[position] for position in schema.features]
        self.caveats: set[str] = set()
        self.categories: dict[int, Category] = {}
        needed = pb.toolkit.needed_levels(schema, model.ensemble_)
        for feature, column in enumerate(self.columns):
            levels = needed[schema.features[feature]]
            kept = {level: code for code, level in enumerate(levels) if level is not None}
            if feature in self.dialect.coded:
                self.categories[feature] = self._coded(kept, column.name)
            elif column.kind == "category" or column.ids:
                self.categories[feature] = self._named(kept, column.name)
        self._is_category = np.isin(np.arange(len(self.columns)), list(self.categories))
        self._is_shifted = np.array([c.origin != 0 or c.unit != 1 for c in self.columns])
        self._lowest, self._highest = np.full((2, len(self.columns)), np.nan)
        self._blanks: dict[pb.View, np.ndarray] = {}
        self._seen: dict[tuple[pb.View, int], np.ndarray] = {}

    def _named(self, kept: dict[str, int], name: str) -> Category:
        """A level is known as text, and a frame may hold it as a number: each gets a code."""
        labels: dict[Any, int] = dict(kept)
        for level, code in kept.items():
            for label in _other_spellings(level):
                labels.setdefault(label, code)
        if kept and all(map(NOT_TEXT.fullmatch, kept)):
            self.caveats.add(
                f"A booster matches only text and numbers. If the levels of {name!r} are intervals "
                "or dates, give it them as text, with .cat.rename_categories(str)."
            )
        return Category(np.arange(len(labels)), np.array([*labels.values(), np.nan]), list(labels))

    def _coded(self, kept: dict[str, int], name: str) -> Category:
        missing = kept.pop(pb.toolkit.MISSING_LEVEL, np.nan)
        values: dict[int, float] = {int(level): code for level, code in kept.items()}
        if not np.isnan(missing):
            limit = max(LISTED_CODES, 2 * max(values, default=0))
            values = dict.fromkeys(range(limit), np.nan) | values
            self.caveats.add(
                f"In column {name!r}, the booster takes a code below 0 or above {limit - 1:,} for "
                "a missing value. The model tells the two apart."
            )
        if self.dialect.missing == 0:
            values[0] = missing
        codes = sorted(values)
        return Category(np.array(codes, int), np.array([*map(values.get, codes), missing]), None)

    def flatten(self, tree: Trees, view: pb.View) -> tuple[Trees, np.ndarray]:
        """The arguments of `write_tree`."""
        columns, splits = tree.splits["feature"], tree.splits.copy()
        splits["feature"] = features = view.source[columns]
        by_level = self._is_category[features]
        self._check_numbers(splits[~by_level])

        # A view may fill a missing value in, or be a flag that is 1 for it and else 0.
        if view not in self._blanks:
            self._blanks[view] = view(np.full((1, len(self.columns)), np.nan))[0]
        blank, is_flag = self._blanks[view][columns], (view.level[columns] != VALUE) & ~by_level
        splits["missing_right"] = np.where(
            np.isnan(blank), splits["missing_right"], blank > splits["threshold"]
        )
        swapped = is_flag & (splits["threshold"] < 0)
        splits["threshold"][is_flag | by_level] = np.inf

        levels, ends = [np.zeros(0, int)], np.cumsum(splits["n_levels"])
        for at in np.flatnonzero(by_level).tolist():
            own = tree.levels[ends[at] - splits["n_levels"][at] : ends[at]]
            right = _goes_right(tree.splits[at], own, self._levels_seen(view, int(columns[at])))
            # LightGBM sends a set one way, and all else with a missing value.
            levels.append(self.categories[features[at]].codes[right[:-1] != right[-1]])
            splits["n_levels"][at] = len(levels[-1])
            splits["missing_right"][at] = swapped[at] = right[-1]
        swap_sides(splits, swapped)

        is_finite = np.isfinite(splits["threshold"])
        np.fmin.at(self._lowest, features[is_finite], splits["threshold"][is_finite])
        np.fmax.at(self._highest, features[is_finite], splits["threshold"][is_finite])
        zero_is_missing = (
            np.zeros(len(splits), bool) if view.zero is None else view.zero[columns] >= 0
        )
        return replace(tree, splits=splits, levels=np.concatenate(levels)), zero_is_missing

    def _check_numbers(self, splits: np.ndarray) -> None:
        size = np.abs(splits["threshold"])
        is_tiny = (size > np.finfo(float).smallest_subnormal) & (size < ZERO)
        flaws = {
            "holds times or integers beyond 2**53, which a booster cannot read. Convert it to "
            "floats, and refit": self._is_shifted[splits["feature"]],
            "is split at a number below 1e-35 in size, which LightGBM reads as zero. Rescale it, "
            "and refit": is_tiny & ~np.isclose(size, BESIDE_ZERO, atol=0),
            "holds numbers, but a tree splits it by levels": splits["n_levels"] > 0,
        }
        for flaw, found in flaws.items():
            if found.any():
                raise ValueError(
                    f"Column {self.columns[splits['feature'][found][0]].name!r} {flaw}."
                )

    def _levels_seen(self, view: pb.View, column: int) -> np.ndarray:
        """What one column of a view holds for each of its category's `values`."""
        if (view, column) not in self._seen:
            arrays = {name: getattr(view, name) for name in ("level", "fill", "known", "zero")}
            own = {
                name: array[..., [column]] for name, array in arrays.items() if array is not None
            }
            values = self.categories[view.source[column]].values
            self._seen[view, column] = pb.View(np.zeros(1, int), **own)(values[:, None])[:, 0]
        return self._seen[view, column]

    def feature_infos(self) -> Iterator[str]:
        """Each category's codes, and the range in which each other feature is split."""
        for feature, (low, high) in enumerate(zip(self._lowest, self._highest, strict=True)):
            if feature in self.categories:
                yield ":".join(map(str, [-1, *self.categories[feature].codes.tolist()]))
            else:
                yield "none" if np.isnan(low) else f"[{low}:{high}]"

    def pandas_categorical(self) -> Sequence[Sequence[Any]] | None:
        """With None, LightGBM reads the codes of a frame's categories; with [], it refuses any."""
        labels = [each.labels for each in self.categories.values() if each.labels is not None]
        return self.dialect.categories or labels or (None if self.dialect.coded else [])


def _goes_right(split: np.void, levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    right = np.isin(values, levels) if len(levels) else values > split["threshold"]
    return np.where(np.isnan(values), split["missing_right"], right)


def _other_spellings(level: str) -> Iterator[Any]:
    """The number or truth value whose text this is, if any."""
    if level in ("True", "False"):
        yield level == "True"
    for kind in int, float:
        with suppress(ValueError):
            if str(number := kind(level)) == level and (kind is int or math.isfinite(number)):
                yield number
