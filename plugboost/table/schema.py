"""The input schema: learned at fit, applied to every later table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from plugboost.base.arrays import Matrix
from plugboost.base.checks import check_names
from plugboost.base.team import Team
from plugboost.table.cells import Cells
from plugboost.table.column import BLANK, FLOAT32_EXACT, PLAIN_NUMBERS, Column, Summary
from plugboost.table.source import ROW_BY_ROW, Source
from plugboost.table.view import EVERYTHING

T = TypeVar("T")
THREADED_ROWS = 30_000  # A shorter column is read before another thread has woken.


@dataclass(frozen=True, eq=False)
class Schema:
    """The training table's columns and their roles. Roles are positions in `columns`.

    Attributes:
        named: Whether the table was a frame. Later frames are then matched by name.
        features: The columns of the matrix that learners see, in order.
        extra: The position of each name under which a loss or metric can ask for a column.
        unnamed: Those of the names in `extra` that only stand for a position. None in a model from
            release 0.1.0, which did not record them.
    """

    columns: Sequence[Column]
    named: bool
    features: Sequence[int]
    offset: Sequence[int] = ()
    extra: Mapping[str, int] = field(default_factory=dict)
    group: int | None = None
    unnamed: Sequence[str] | None = None

    @classmethod
    def learn(
        cls,
        source: Source,
        offset: object,
        extra: object,
        group: object,
        team: Team,
        target: Sequence[Cells] = (),
    ) -> "Schema":
        """Learn kinds and levels, and find the columns that the three roles name.

        The `target` only helps to tell copied rows, whose ids repeat, from a category's levels.
        """
        return cls.blank(source, offset, extra, group).extended(source, team, target)

    @classmethod
    def blank(cls, source: Source, offset: object, extra: object, group: object) -> "Schema":
        """A table's names and roles, with every feature still empty."""
        names = [source.name(position) for position in range(source.shape[1])]
        named = source.labels is not None
        offsets, extras, grouper = _find_roles(names, named, offset, extra, group)
        special = {*offsets, *extras.values(), grouper}
        features = [position for position in range(len(names)) if position not in special]
        if not features:
            raise ValueError(
                f"X has 0 feature(s) (shape=({source.shape[0]}, 0)) while a minimum of 1 is "
                "required. Offset, extra and group columns are not features."
            )
        columns = [Column(n, "number" if p in special else "empty") for p, n in enumerate(names)]
        keys = [] if isinstance(extra, Mapping) else as_keys(extra)
        found = {names[locate(names, named, key, "extra")]: key for key in keys}
        # An array has no names. Nor has a frame with integer labels, unless they are used as names.
        unnamed = [n for n, k in found.items() if not named or (n.isdigit() and k != n)]
        return cls(columns, named, features, offsets, extras, grouper, unnamed)

    def with_roles(self, source: Source, offset: object, extra: object, group: object) -> "Schema":
        """The schema for a warm start on this table. Roles that a fit has learned stay."""
        return self

    def extended(self, source: Source, team: Team, target: Sequence[Cells] = ()) -> "Schema":
        """This schema, with a table's new levels and with the columns that are no longer empty."""
        places = dict(zip(self.features, self.find(source, self.features), strict=True))
        growing = [position for position in self.features if self.columns[position].can_grow]

        def beside(position: int) -> tuple[Sequence[Cells], Iterable[Cells]]:
            return target, (source.cells(places[p]) for p in self.features if p != position)

        def summarise(position: int) -> Summary:
            cells = source.cells(places[position])
            return self.columns[position].summarise(cells, partial(beside, position))

        if source.floats is None or self.levels.any():
            own = _each(summarise, growing, source, team)
        else:
            is_blank = _blank_columns(source.floats).tolist()
            own = [BLANK if is_blank[places[position]] else PLAIN_NUMBERS for position in growing]
        columns = list(self.columns)
        for position, *summaries in zip(growing, *team.gather(own), strict=True):
            columns[position] = columns[position].learn(summaries)
        return replace(self, columns=columns)

    def known_to(self, earlier: "Schema") -> np.ndarray:
        """For `View.knowing`: what the schema that this one has `extended` knew of each feature."""
        positions = zip(earlier.features, self.features, strict=True)
        pairs = [(earlier.columns[then], self.columns[now]) for then, now in positions]
        grew = [old.kind != new.kind or len(old.levels) < len(new.levels) for old, new in pairs]
        return np.where(grew, earlier.levels, EVERYTHING)

    def warn_of_ids(self, team: Team) -> None:
        """Name the columns that hold ids or free text, if there are any, in one warning."""
        if found := [column for column in self.columns if column.ids]:
            names = [
                f"{c.name!r}" + (" (except for values that repeat)" if c.levels else "")
                for c in found
            ]
            team.warn(
                f"Columns of ids or free text are ignored: {', '.join(names)}. Drop them, or turn "
                "text into numbers first, as with TfidfVectorizer in a pipeline."
            )

    @cached_property
    def names(self) -> list[str]:
        """The features' names; ``x3`` is an array's column 3."""
        return [self.columns[position].name for position in self.features]

    @cached_property
    def levels(self) -> np.ndarray:
        """Each feature's number of category levels, or 0."""
        return np.array([len(self.columns[position].levels) for position in self.features])

    @cached_property
    def _all_names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _plain(self) -> bool:
        return all(c.kind in ("number", "empty") and not c.origin for c in self.columns)

    @cached_property
    def _empty(self) -> list[int]:
        return [f for f, p in enumerate(self.features) if self.columns[p].kind == "empty"]

    def is_unnamed(self, name: str) -> bool:
        """Whether this name of an extra column only stands for its position."""
        if self.unnamed is not None:
            return name in self.unnamed
        return name.isdigit() if self.named else name == self._all_names[self.extra[name]]

    def has_roles(self, offset: object, extra: object, group: object) -> bool:
        """Whether these parameters name the columns that they did when the schema was learned."""
        roles = _find_roles(self._all_names, self.named, offset, extra, group)
        return roles == (list(self.offset), dict(self.extra), self.group)

    def feature(self, key: object, role: str) -> int:
        """Where in the learners' matrix the column is that a user's `key` names."""
        position = locate(self._all_names, self.named, key, role)
        if position not in self.features:
            raise ValueError(f"{role} names {key!r}, which is an offset, extra or group column.")
        return self.features.index(position)

    def find(
        self, source: Source, wanted: Sequence[int], model: str = "the model"
    ) -> Sequence[int]:
        """Where the `wanted` training columns are in another table."""
        names = self._all_names
        if self.named and source.labels is not None and source.labels != names:
            places = {label: place for place, label in enumerate(source.labels)}
            if missing := [names[position] for position in wanted if names[position] not in places]:
                raise ValueError(f"X lacks columns that {model} needs: {missing}.")
            return [places[names[position]] for position in wanted]
        if source.shape[1] == len(names):
            return wanted
        # To predict, an array may leave out all extra and group columns. An offset must then
        # keep its place, or one of those columns could pass for it.
        needed = {p: place for place, p in enumerate(sorted([*self.features, *self.offset]))}
        unambiguous = not self.offset or max(needed) < len(needed)
        if source.shape[1] == len(needed) and unambiguous and needed.keys() >= set(wanted):
            return [needed[position] for position in wanted]
        offsets = f" The offset is {[names[position] for position in self.offset]}."
        raise ValueError(
            f"X has {source.shape[1]} features, but {model} is expecting {len(names)} "
            f"features as input.{offsets if self.offset else ''}"
        )

    def matrix(
        self,
        source: Source,
        model: str = "the model",
        fitting: bool = False,
        team: Team | None = None,
    ) -> Matrix:
        """The features as floats: the caller's own memory where it already is that."""
        places = self.find(source, self.features, model)
        small_frame = source.labels is not None and source.shape[0] <= ROW_BY_ROW and not fitting
        if self._plain and not small_frame and (X := source.floats) is not None:
            in_order = source.labels is None or places is self.features
            X = X if in_order and len(places) == X.shape[1] else X[:, places]
            return _blanked(X, self._empty) if self._empty else X
        columns = [self.columns[position] for position in self.features]

        def encode(feature: int) -> np.ndarray:
            if columns[feature].kind == "empty":
                return Cells.empty(source.shape[0]).values
            return columns[feature].encode(source.cells(places[feature]), fitting)

        if not fitting and (rows := source.few_rows()) is not None:
            pairs = list(zip(columns, places, strict=True))
            cells = [column.encode_plain(row[place]) for row in rows for column, place in pairs]
            X = np.array(cells, dtype=np.float64).reshape(-1, len(pairs))
            if None in cells:
                for feature in {i % len(pairs) for i, cell in enumerate(cells) if cell is None}:
                    X[:, feature] = encode(feature)
            return X
        encoded = _each(encode, range(len(columns)), source, team)
        # A frame of float32 stays that, if its other columns allow.
        measured = [v for v, c in zip(encoded, columns, strict=True) if c.kind == "number"]
        narrow = any(v.dtype == np.float32 for v in measured) and all(map(_fits_float32, encoded))
        X = np.empty((source.shape[0], len(columns)), np.float32 if narrow else np.float64, "F")
        _each(lambda i: np.copyto(X[:, i], encoded[i]), range(len(columns)), source, team)
        return X


def _each(
    work: Callable[[int], T], items: Sequence[int], source: Source, team: Team | None
) -> list[T]:
    """Work on each column, on all threads if the table is long enough to gain from that."""
    if team is None or source.shape[0] < THREADED_ROWS:
        return [work(item) for item in items]
    return team.map(work, items)


def _blank_columns(X: Matrix) -> np.ndarray:
    """Which columns of a matrix are all NaN. The first row settles that for most."""
    if sparse.issparse(X):
        return np.zeros(X.shape[1], bool)
    is_blank = np.isnan(X[:1]).all(axis=0)
    for column in np.flatnonzero(is_blank):
        is_blank[column] = np.isnan(X[:, column]).all()
    return is_blank


def _blanked(X: Matrix, columns: list[int]) -> np.ndarray:
    """A matrix with NaN in these columns: a copy, unless it has that already."""
    if not sparse.issparse(X) and np.isnan(X[:, columns]).all():
        return X
    X = X.toarray() if sparse.issparse(X) else X.copy(order="K")
    X[:, columns] = np.nan
    return X


def _fits_float32(values: np.ndarray) -> bool:
    if values.dtype.kind in "iu":
        return max(int(values.max(initial=0)), -int(values.min(initial=0))) <= FLOAT32_EXACT
    return values.dtype.itemsize <= 4


def _find_roles(
    names: list[str], named: bool, offset: object, extra: object, group: object
) -> tuple[list[int], dict[str, int], int | None]:
    def find(role: str, keys: object) -> list[int]:
        return [locate(names, named, key, role) for key in as_list(keys)]

    offsets, groups = find("offset", offset), find("group", group)
    if len(groups) > 1:
        raise ValueError(f"group must name one column of X, not {len(groups):,}.")
    if isinstance(extra, Mapping):
        extras = dict(zip(extra, find("extra", list(extra.values())), strict=True))
    else:
        extras = {names[position]: position for position in find("extra", as_keys(extra))}
    return offsets, extras, groups[0] if groups else None


def as_list(value: object) -> list[Any]:
    """None as no items, a list or tuple as its items, and anything else as one item."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | range) else [value]


def as_keys(value: object) -> list[Any]:
    """`as_list` for columns, which may also come as an array or as a frame's ``columns``."""
    return as_list(value.tolist() if hasattr(value, "tolist") else value)


def locate(names: list[str], named: bool, key: object, role: str) -> int:
    """The position of the column that `key` names, by name or by position."""
    if not isinstance(key, str | int | np.integer) or isinstance(key, bool):
        raise TypeError(
            f"{role} takes names or positions of columns of X, not a {type(key).__name__}. "
            "To give values for each row, put them in X."
        )
    if isinstance(key, str) or (named and str(key) in names):
        note = "" if named else " X is an array: give the column's position."
        check_names([str(key)], names, f"column in {role}", note)
        return names.index(str(key))
    if not -len(names) <= key < len(names):
        raise ValueError(f"{role} names column {key}, but X has {len(names)} columns.")
    return int(key) % len(names)
