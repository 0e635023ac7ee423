"""Reading a table as the library did that trained an imported model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.base.team import Team
from plugboost.table.cells import Cells
from plugboost.table.column import Column
from plugboost.table.ids import level_name
from plugboost.table.schema import Schema
from plugboost.table.source import Source
from plugboost.table.view import MAX_DENSE_CELLS, absent_as_nan

MAX_CODE = 2**31 - 1  # Libraries keep a category's codes as int32.
MISSING_LEVEL = "nan"
IMPORTED = "imported"  # What ``learners_`` calls the rounds that the library fitted.


@dataclass(frozen=True)
class Dialect:
    """Where another library reads a table otherwise than plugboost does.

    In any dialect, an array of numbers holds a category's codes, and not its levels.

    Attributes:
        underscores: Whether an underscore in a column's name may stand for a space.
        narrows_integers: Whether an array of integers is rounded to float32.
        absent_is_missing: Whether a cell that a sparse matrix leaves out is missing, and not zero.
        missing: A number that stands for a missing value, compared as float32. Zero only does so
            in `coded` columns: in others that is left to `View.zero`, so that sparse stays sparse.
        coded: The features whose levels have no names, only whole numbers from 0 as codes.
        rounds_codes: Whether a code is rounded to float32, and is invalid if at all negative,
            before it loses its fraction.
        unknown_is_missing: Whether an unknown code goes where a missing value does. If not, NaN
            stands for the former, and the latter is a `coded` column's `MISSING_LEVEL`.
        categories: If the model does not say which columns were categories: the labels of the
            table's first category, of its second, and so on. Steps see their codes.
    """

    underscores: bool = False
    narrows_integers: bool = False
    absent_is_missing: bool = False
    missing: float | None = None
    coded: Sequence[int] = ()
    rounds_codes: bool = False
    unknown_is_missing: bool = True
    categories: Sequence[Sequence[Any]] = ()

    @property
    def lowest_code(self) -> float:
        """The lowest number that is read as code 0."""
        return 0.0 if self.rounds_codes else float(np.nextafter(-1, 0))

    @np.errstate(over="ignore")
    def marked(self, values: np.ndarray) -> np.ndarray:
        """The numbers, with NaN for the one that stands for a missing value."""
        if self.missing is None:
            return values
        return np.where(values.astype(np.float32) == np.float32(self.missing), np.nan, values)

    @np.errstate(over="ignore")
    def codes(self, values: np.ndarray) -> np.ndarray:
        """The numbers as codes, with -1 for those that are none."""
        values = values.astype(np.float32 if self.rounds_codes else np.float64).astype(np.float64)
        is_code = (values >= self.lowest_code) & (values < MAX_CODE)
        return np.where(is_code, values, -1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class ImportedSchema(Schema):
    """The schema of a model that another library began."""

    dialect: Dialect = field(default_factory=Dialect)

    def find(
        self, source: Source, wanted: Sequence[int], model: str = "the model"
    ) -> Sequence[int]:
        if self.dialect.underscores and source.labels is not None:
            features = set(self.names)
            spelt = [label.replace(" ", "_") for label in source.labels]
            pairs = zip(source.labels, spelt, strict=True)
            labels = [new if new in features else old for old, new in pairs]
            if len(set(labels)) < len(labels):
                raise ValueError("X has columns whose names differ only in spaces and underscores.")
            source = _Relabelled(source, labels)
        return super().find(source, wanted, model)

    def extended(self, source: Source, team: Team, target: Sequence[Cells] = ()) -> Schema:
        return super().extended(_Translated(self, source, "the model", True), team, target)

    def matrix(
        self,
        source: Source,
        model: str = "the model",
        fitting: bool = False,
        team: Team | None = None,
    ) -> Any:
        return super().matrix(_Translated(self, source, model, False), model, fitting, team)

    def warn_of_lost_categories(self, fresh: Schema, team: Team) -> None:
        """A fresh fit goes by its table's types, to which a category's codes are numbers."""
        if len(fresh.features) != len(self.features):
            return
        names = fresh.names if self.named and fresh.named else self.names
        categories = {name for name, count in zip(self.names, self.levels, strict=True) if count}
        columns = (fresh.columns[position] for position in fresh.features)
        lost = [
            repr(column.name)
            for name, column in zip(names, columns, strict=True)
            if column.kind == "number" and {name, name.replace(" ", "_")} & categories
        ]
        if lost:
            team.warn(
                f"Columns that are categories in the imported model are numbers in a fresh fit: "
                f"{', '.join(lost)}. Give them a categorical type, in a frame."
            )

    def with_roles(self, source: Source, offset: Any, extra: Any, group: Any) -> Schema:
        """The library's table held only features, so the first warm start may add other columns."""
        if len(self.features) < len(self.columns):
            return self
        fresh = Schema.blank(source, offset, extra, group)
        special = sorted(set(range(len(fresh.columns))) - set(fresh.features))
        if not special:
            return self
        if len(fresh.features) != len(self.features) or (
            self.named and fresh.named and set(special) & set(self.find(source, self.features))
        ):
            raise ValueError(
                f"To train an imported model on, X must hold its {len(self.columns)} features and, "
                "beside them, only the columns that offset, extra and group name."
            )
        columns = list(self.columns)
        for position in special:
            columns.insert(position, fresh.columns[position])
        if not self.named:
            columns = [replace(c, name=source.name(p)) for p, c in enumerate(columns)]
        layout = {each.name: getattr(fresh, each.name) for each in fields(Schema)}
        layout.update(columns=columns, named=self.named or fresh.named)
        return replace(self, **layout)


class _Relabelled(Source):
    def __init__(self, source: Source, labels: list[str]) -> None:
        vars(self).update(vars(source), labels=labels)


class _Translated(Source):
    """A table whose features hold what a plain `Schema` reads as the library would the original."""

    def __init__(self, schema: ImportedSchema, source: Source, model: str, learning: bool) -> None:
        dialect, matrix = schema.dialect, source.matrix
        if matrix is not None and sparse.issparse(matrix) and schema.levels.any():
            source = Source(_dense(source.floats, dialect))
        elif dialect.narrows_integers and type(matrix) is np.ndarray and matrix.dtype.kind in "iu":
            source = Source(matrix.astype(np.float32))
        self.table, self.shape, self.matrix = source.table, source.shape, source.matrix
        self.labels, self._cells, self._learning = source.labels, {}, learning
        self._schema, self._dialect, self._source = schema, dialect, source
        self._places = schema.find(source, schema.features, model)
        self._holds_codes = source.matrix is not None and source.matrix.dtype.kind in "fiub"
        self._unplaced = {} if self._holds_codes else self._place_categories()

    def few_rows(self) -> None:
        return None

    @cached_property
    def floats(self) -> Any:
        X = self._source.floats
        if sparse.issparse(X) and self.labels is not None and self._dialect.absent_is_missing:
            return None  # A frame leaves nothing out: its sparse columns hold zeros.
        if X is None or not self._dialect.missing:
            return X
        if sparse.issparse(X):
            return sparse.csr_array((self._dialect.marked(X.data), X.indices, X.indptr), X.shape)
        return self._dialect.marked(X)

    @cached_property
    def _features(self) -> dict[int, int]:
        return {place: feature for feature, place in enumerate(self._places)}

    def cells(self, position: int) -> Cells:
        if position not in self._cells:
            self._cells[position] = self._translate(position)
        return self._cells[position]

    def _translate(self, place: int) -> Cells:
        cells, feature = self._source.cells(place), self._features[place]
        column = self._schema.columns[self._schema.features[feature]]
        if place in self._unplaced:
            cells = Cells("number", self._unplaced[place].encode(cells))
        if cells.kind not in ("number", "category", "empty"):
            return cells  # The column refuses it.
        if feature in self._dialect.coded:
            return self._coded(self._as_codes(cells, place, column.name), column)
        if column.kind == "category":
            return self._named(_numbers(cells), column) if self._holds_codes else cells
        if cells.kind == "category" and not cells.is_blank:
            raise TypeError(f"Column {column.name!r} held numbers in training, not categories.")
        if self._dialect.missing and cells.kind == "number":
            return Cells("number", self._dialect.marked(_numbers(cells)))
        return cells

    def _place_categories(self) -> dict[int, Column]:
        """The columns that have the dialect's `categories`, by their place in the table."""
        if not (categories := self._dialect.categories):
            return {}
        places = [p for p in self._places if self._source.cells(p).kind == "category"]
        if len(places) != len(categories):
            raise ValueError(
                f"The model was trained with {len(categories)} columns of categories, but X has "
                f"{len(places)}. Give the same columns the dtype 'category'."
            )
        return {
            place: Column(self.name(place), "category", tuple(map(level_name, labels)))
            for place, labels in zip(places, categories, strict=True)
        }

    def _as_codes(self, cells: Cells, place: int, name: str) -> np.ndarray:
        """The numbers that a column of codes holds. Of a pandas category, libraries read those."""
        if cells.kind != "category":
            return _numbers(cells)
        try:
            labels = np.array([*cells.labels, np.nan], dtype=np.float64)
        except (TypeError, ValueError):
            labels = None
        is_pandas = self._source.is_pandas_category(place)
        codes = np.append(np.arange(len(cells.labels)), np.nan)
        problem = f"The model knows the levels of column {name!r} only by their codes in training"
        if labels is not None and (not is_pandas or np.array_equal(labels[:-1], codes[:-1])):
            return labels[cells.values]
        if labels is None and is_pandas:
            warnings.warn(f"{problem}. Its categories must be in the same order.", stacklevel=2)
            return codes[cells.values]
        raise TypeError(f"{problem}. Give those as plain numbers, with NaN where missing.")

    def _coded(self, values: np.ndarray, column: Column) -> Cells:
        values = self._dialect.marked(values)
        codes = self._dialect.codes(values)
        cells = Cells("number", codes, codes < 0).as_category()
        labels, positions = list(map(str, cells.labels)), cells.values.astype(np.intp)
        if not self._dialect.unknown_is_missing:
            positions[np.isnan(values)] = len(labels)
            labels.append(MISSING_LEVEL)
        if not self._learning:  # No warning of unseen codes: a model does not list all that it saw.
            is_known = np.array([*(label in column.codes for label in labels), False])
            positions[~is_known[positions]] = -1
        return Cells("category", positions, labels=labels)

    def _named(self, values: np.ndarray, column: Column) -> Cells:
        values = self._dialect.marked(values) if self._dialect.missing else values
        codes = self._dialect.codes(values)
        codes[codes >= len(column.levels)] = -1
        unknown = values[(codes < 0) & ~np.isnan(values)]
        if len(unknown) and not self._dialect.unknown_is_missing:
            raise ValueError(
                f"In an array, column {column.name!r} holds the codes of its levels, from 0 to "
                f"{len(column.levels) - 1}, or NaN; not {unknown[0]:g}."
            )
        return Cells("category", codes, labels=column.levels)


def _numbers(cells: Cells) -> np.ndarray:
    return np.where(cells.missing, np.nan, cells.values)


def _dense(X: Any, dialect: Dialect) -> np.ndarray:
    if X.shape[0] * X.shape[1] > MAX_DENSE_CELLS:
        raise ValueError(
            f"A model with categories makes sparse X dense, and so takes up to "
            f"{MAX_DENSE_CELLS:,} cells at a time. Give it fewer rows."
        )
    return absent_as_nan(X) if dialect.absent_is_missing else X.toarray()
