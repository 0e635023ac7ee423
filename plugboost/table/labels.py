"""A classifier's labels, and the classes that they make."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from plugboost.base.arrays import read_only
from plugboost.base.team import Team
from plugboost.table.cells import Cells, distinct
from plugboost.table.readers import UNITS, as_values
from plugboost.table.targets import as_numbers, refuse_rows

# When labels look like a quantity or like ids. Each limit is one that real classes stay under.
FEW_CLASSES = 20  # So few are classes, however rare.
MANY_SINGLES = 100  # Labels with one row each: a long tail of real classes may have this many.
SPREAD_OUT = 1.2  # Numbers that name classes span hardly more than their count.
SHOWN_CLASSES = 20  # In a message.
_ADVICE = "Use BoostingRegressor for a quantity. If the numbers name classes, give them as text."

ClassWeights = dict[Any, float]  # A label that it lacks has a weight of 1.


@dataclass(frozen=True, eq=False)
class Labels:
    """Some rows' labels.

    Attributes:
        values: The distinct labels, sorted.
        codes: Each row's position in `values`.
        index: Each row's position in the user's table, for messages.
    """

    values: np.ndarray
    codes: np.ndarray
    index: range | np.ndarray

    @classmethod
    def read(cls, columns: list[Cells], index: range | np.ndarray) -> "Labels":
        if len(columns) != 1:
            raise ValueError(
                f"class_weight takes one column of labels, not {len(columns)}. For a multilabel "
                "target, give sample_weight, or weigh the labels in the loss."
            )
        cells = as_values(columns[0], "y")
        refuse_rows(cells.missing, index, "y contains NaN or missing labels")
        if cells.kind == "category":
            return cls(np.fromiter(cells.labels, dtype=object), cells.values, index)
        values, codes = distinct(cells.values)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            refuse_rows(np.isinf(cells.values), index, "y contains infinity")
        if values.dtype.kind == "f" and (values != np.round(values)).any():
            raise ValueError(f"Unknown label type: continuous. {_ADVICE}")
        if cells.kind not in ("number", "empty"):
            unit = UNITS[len(str(cells.ticks)) // 3]
            values = values.view(f"{'m' if cells.kind == 'duration' else 'M'}8[{unit}]")
        return cls(values, codes, index)

    def classes(self, limit: int, team: Team) -> np.ndarray:
        """The classes of all processes' rows."""
        parts = [values for values in team.gather(self.values) if len(values)]
        classes = parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]}; a classifier needs two or more.")
        if len(classes) > limit:
            raise ValueError(
                f"y has {len(classes):,} distinct values, and a classifier takes up to {limit:,} "
                "classes. If y is continuous, use BoostingRegressor."
            )
        if team.is_local and len(classes) > FEW_CLASSES:
            self._check_not_continuous()
        return classes

    def _check_not_continuous(self) -> None:
        """Rare numbers give a quantity away, and sooner if there are holes between them."""
        values, single = self.values, np.count_nonzero(np.bincount(self.codes) == 1)
        n_values, n_rows, advice = len(values), len(self.codes), _ADVICE
        if values.dtype.kind not in "fiu":
            most, advice = max(MANY_SINGLES, n_rows / 2), "Merge the rare classes."
        elif int(values[-1]) - int(values[0]) > SPREAD_OUT * n_values:
            most = max(FEW_CLASSES, n_values / 10, n_rows / 100)
        else:
            most = max(MANY_SINGLES, n_values / 3)
        if single > most:
            raise ValueError(
                f"y has {n_values:,} distinct values, {single:,} of them in one row only, so it "
                f"looks continuous, or like ids. {advice}"
            )

    def positions(self, classes: np.ndarray) -> np.ndarray:
        """Each row's position among the `classes`: as floats, for two."""
        known = {label: position for position, label in enumerate(classes)}
        places = np.array([known.get(label, -1) for label in self.values], dtype=np.intp)
        if (places < 0).any():
            problem = f"y has labels outside the classes {classes[:SHOWN_CLASSES].tolist()}"
            refuse_rows(places[self.codes] < 0, self.index, problem)
        y = self.codes if np.array_equal(places, np.arange(len(places))) else places[self.codes]
        return read_only(y.astype(np.intp if len(classes) > 2 else np.float64, copy=False))

    def weights(self, by_class: ClassWeights, sample_weight: np.ndarray | None) -> np.ndarray:
        """Each row's class's weight, times its own."""
        found = np.array([by_class.get(label, 1.0) for label in self.values])[self.codes]
        with np.errstate(over="ignore"):
            found = found if sample_weight is None else found * sample_weight
            if not np.isfinite(found.sum()):
                raise ValueError("With class_weight, the rows' weights are too large to add up.")
        return read_only(found)


def read_indicators(columns: list[Cells], index: range | np.ndarray) -> np.ndarray:
    """A multilabel target, with a column for each label."""
    problem = "A classifier takes one column of labels, or a column of 0 and 1 for each label"
    try:
        y = as_numbers(columns, "y", index)
    except ValueError as error:
        raise ValueError(f"{problem}. {error}") from error
    refuse_rows((y != 0) & (y != 1), index, f"{problem}, but y has other values")
    return y


def in_order(classes: np.ndarray, y: Any) -> np.ndarray:
    """Sorted classes in the order that the target declares. Numbers have one of their own."""
    places = {label: place for place, label in enumerate(_declared_order(y))}
    if places and places.keys() >= set(classes):
        return classes[np.argsort([places[label] for label in classes])]
    if len(classes) > 2 and any(isinstance(label, str | bytes) for label in classes):
        raise ValueError(
            f"The loss needs ordered classes, but {classes[:SHOWN_CLASSES].tolist()} have only "
            "the alphabet's order. Give y as numbers, or as an ordered categorical: "
            "pd.Categorical(y, categories=[lowest, ..., highest], ordered=True), or a polars Enum."
        )
    return classes


def _declared_order(y: Any) -> list[Any]:
    if getattr(getattr(y, "dtype", None), "ordered", False):  # pandas
        return list(y.dtype.categories)
    found = nw.from_native(y, allow_series=True, pass_through=True)
    found = found[:, 0] if isinstance(found, nw.DataFrame) else found
    if isinstance(found, nw.Series) and nw.is_ordered_categorical(found):
        is_enum = isinstance(found.dtype, nw.Enum)
        return list(found.dtype.categories if is_enum else found.cat.get_categories())  # type: ignore[attr-defined]
    return []
