"""The input schema: learned at fit, applied to every later table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.component import check_names
from plugboost.table.column import Column
from plugboost.table.source import Source
from plugboost.team import Team

FEW_ROWS = 16


@dataclass(frozen=True, eq=False)
class Schema:
    """The training table's columns and their roles. Roles are positions in `columns`.

    Attributes:
        named: Whether the table was a frame. Later frames are then matched by name.
        features: The columns of the matrix that learners see, in order.
        extra: The position of each name under which a loss or metric can ask for a column.
    """

    columns: Sequence[Column]
    named: bool
    features: Sequence[int]
    offset: Sequence[int] = ()
    extra: Mapping[str, int] = field(default_factory=dict)
    group: int | None = None

    @classmethod
    def learn(cls, source: Source, offset: Any, extra: Any, group: Any, team: Team) -> "Schema":
        """Learn kinds and levels, and find the columns that the three roles name."""
        width = source.shape[1]
        names = [source.name(position) for position in range(width)]
        named = source.labels is not None
        if len(set(names)) < width:
            raise ValueError(f"X has columns with the same name: {names}.")

        def find(role: str, keys: Any) -> list[int]:
            return [locate(names, named, key, role) for key in as_list(keys)]

        offsets, groups = find("offset", offset), find("group", group)
        if len(groups) > 1:
            raise ValueError(f"group must name one column, not {group!r}.")
        if isinstance(extra, Mapping):
            extras = dict(zip(extra, find("extra", list(extra.values())), strict=True))
        else:
            extras = {names[position]: position for position in find("extra", extra)}
        special = {*offsets, *groups, *extras.values()}
        features = [position for position in range(width) if position not in special]
        if not features:
            raise ValueError(
                f"X has 0 feature(s) (shape=({source.shape[0]}, 0)) while a minimum of 1 is "
                "required. Offset, extra and group columns are not features."
            )
        columns = [Column(name) for name in names]
        if source.floats() is None:
            parts = team.gather([Column.summarise(names[p], source.cells(p)) for p in features])
            for position, *summaries in zip(features, *parts, strict=True):
                columns[position] = Column.learn(names[position], summaries)
        return cls(columns, named, features, offsets, extras, groups[0] if groups else None)

    @cached_property
    def names(self) -> list[str]:
        """The features' names; ``x3`` is an array's column 3."""
        return [self.columns[position].name for position in self.features]

    @cached_property
    def levels(self) -> np.ndarray:
        """Each feature's number of category levels, or 0."""
        return np.array([len(self.columns[position].levels) for position in self.features])

    @cached_property
    def _plain(self) -> bool:
        return all(column == Column(column.name) for column in self.columns)

    def feature(self, key: Any, role: str) -> int:
        """Where in the learners' matrix the column is that a user's `key` names."""
        position = locate([column.name for column in self.columns], self.named, key, role)
        if position not in self.features:
            raise ValueError(f"{role} names {key!r}, which is an offset, extra or group column.")
        return self.features.index(position)

    def find(
        self, source: Source, wanted: Sequence[int], model: str = "the model"
    ) -> Sequence[int]:
        """Where the `wanted` training columns are in another table."""
        if self.named and source.labels is not None:
            places = {str(label): place for place, label in enumerate(source.labels)}
            missing = [self.columns[p].name for p in wanted if self.columns[p].name not in places]
            if missing:
                raise ValueError(f"X lacks columns that {model} needs: {missing}.")
            return [places[self.columns[position].name] for position in wanted]
        if source.shape[1] == len(self.columns):
            return wanted
        # Extra and group columns are not needed to predict, so an array may leave them all out.
        needed = {p: place for place, p in enumerate(sorted([*self.features, *self.offset]))}
        if source.shape[1] == len(needed) and all(position in needed for position in wanted):
            return [needed[position] for position in wanted]
        offsets = f" The offset is {[self.columns[p].name for p in self.offset]}."
        raise ValueError(
            f"X has {source.shape[1]} features, but {model} is expecting {len(self.columns)} "
            f"features as input.{offsets if self.offset else ''}"
        )

    def matrix(self, source: Source, model: str = "the model", fitting: bool = False) -> Any:
        """The features as floats: the caller's own array where it already is that."""
        places = self.find(source, self.features, model)
        X = source.floats() if self._plain else None
        if X is not None:
            return X if len(places) == X.shape[1] else X[:, places]
        if source.shape[0] <= FEW_ROWS and not fitting and not sparse.issparse(source.matrix):
            X = self._few_rows(source, places)
            if X is not None:
                return X
        X = np.empty((source.shape[0], len(places)), order="F")
        for feature, (position, place) in enumerate(zip(self.features, places, strict=True)):
            X[:, feature] = self.columns[position].encode(source.cells(place), fitting)
        return X

    def _few_rows(self, source: Source, places: Sequence[int]) -> np.ndarray | None:
        """The matrix, if every cell is a plain number, a known level or a gap."""
        pairs = [(self.columns[p], place) for p, place in zip(self.features, places, strict=True)]
        values = []
        for row in source.rows():
            for column, place in pairs:
                cell = row[place]
                if type(cell) in (float, int, bool) and column.kind == "number":
                    values.append(cell - column.origin)
                elif type(cell) is str and cell in column.codes:
                    values.append(column.codes[cell])
                elif cell is None or (type(cell) is float and cell != cell):
                    values.append(np.nan)
                else:
                    return None
        return np.array(values, dtype=np.float64).reshape(-1, len(pairs))


def as_list(value: Any) -> list[Any]:
    """None as no items, a list or tuple as its items, and anything else as one item."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | range) else [value]


def locate(names: list[str], named: bool, key: Any, role: str) -> int:
    """The position of the column that `key` names, by name or by position."""
    if not isinstance(key, str | int | np.integer) or isinstance(key, bool):
        raise TypeError(f"{role} takes names or positions of columns of X, not {type(key)}.")
    if isinstance(key, str) or (named and str(key) in names):
        note = "" if named else " X is an array: give the column's position."
        check_names([str(key)], names, f"column in {role}", note)
        return names.index(str(key))
    if not -len(names) <= key < len(names):
        raise ValueError(f"{role} names column {key}, but X has {len(names)} columns.")
    return int(key) % len(names)
