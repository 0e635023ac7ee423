"""A model as a constant and a grid of cells for each column and pair that its steps read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost.toolkit import describe, needed_levels

LISTED_LEVELS = 64  # Of a category with more, a pair lists only those that it tells apart.
MAX_CELLS = 20_000_000
ADVICE = "Fit it with a number as interactions, or with lists of two columns."


@dataclass(frozen=True, eq=False)
class Axis:
    """One column's cells. The last has the missing values, and any level that is not listed.

    Attributes:
        marks: A category's codes, a cell each. Or a number's edges, each the last value of a cell.
        has_ends: Whether minus and plus infinity have a cell each, before the last.
    """

    marks: np.ndarray
    is_category: bool
    has_ends: bool = False

    @property
    def points(self) -> np.ndarray:
        """A value in each cell."""
        if self.is_category:
            return np.append(self.marks, np.nan)
        beyond = np.nextafter(self.marks[-1], np.inf) if len(self.marks) else 0.0
        ends = [-np.inf, np.inf] if self.has_ends else []
        return np.concatenate([self.marks, [beyond], ends, [np.nan]])

    def __len__(self) -> int:
        return len(self.marks) + (1 if self.is_category else 4 if self.has_ends else 2)

    def cells(self, x: np.ndarray) -> np.ndarray:
        places, last = np.searchsorted(self.marks, x), len(self) - 1
        if self.is_category:
            return np.where(self.points[places] == x, places, last)
        if self.has_ends:
            places = np.where(np.isinf(x), last - 1 - (x < 0), places)
        return np.where(np.isnan(x), last, places)


@dataclass(eq=False)
class Term:
    """A function of one or two features.

    Attributes:
        values: By the cell of each axis, and output.
        slopes: For a number that is not flat in its cells: the rise beyond `anchors`, a unit.
        weights: For a main effect, each cell's share of the rows, if that is known.
    """

    axes: list[Axis]
    values: np.ndarray
    slopes: np.ndarray | None = None
    anchors: np.ndarray | None = None
    weights: np.ndarray | None = None

    def at(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Its value for each row and output."""
        cells = tuple(axis.cells(x) for axis, x in zip(self.axes, columns, strict=True))
        if self.slopes is None or self.anchors is None:
            return self.values[cells]
        way = np.where(np.isfinite(columns[0]), columns[0] - self.anchors[cells], 0)
        return self.values[cells] + self.slopes[cells] * way[:, None]


Terms = dict[tuple[int, ...], Term]  # By their features.
Part = tuple[pb.Piece, pb.View]  # With the view from its term's columns to its own.


class Columns:
    """The columns of a feature matrix, dense or not, as float64."""

    def __init__(self, X: np.ndarray | sparse.sparray) -> None:
        self._X = sparse.csc_array(X) if sparse.issparse(X) else X

    def __getitem__(self, features: Sequence[int]) -> list[np.ndarray]:
        X: Any = self._X[:, list(features)]
        return list(np.asarray(X.toarray() if sparse.issparse(X) else X, np.float64).T)

    def weighted(self, feature: int, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A column's values, and their weights, which add up to 1. Sparse zeros come as one."""
        X = self._X
        if not isinstance(X, sparse.csc_array):
            return self[feature,][0], weight
        entries = slice(*X.indptr[feature : feature + 2])
        x, own = X.data[entries].astype(np.float64), weight[X.indices[entries]]
        rest = max(1 - own.sum(), 0.0) if len(own) < len(weight) else 0.0
        return np.append(x, 0.0), np.append(own, rest)


def read_terms(model: pb.Model) -> tuple[np.ndarray, Terms]:
    """The constant and the terms, not yet centred. Each column of a pair has a main effect."""
    schema, parts = model.schema_, _parts(model)
    base = model.ensemble_.constant + sum(
        p.function(np.zeros((1, 0)))[0] for p, _ in parts.pop((), [])
    )
    named = needed_levels(schema, model.ensemble_)
    listed = [np.flatnonzero([n is not None for n in named[p]]) for p in schema.features]

    def axis(feature: int, place: int, own: list[Part], in_pair: bool) -> Axis:
        marks = _marks(place, own, bool(schema.levels[feature]))
        if not schema.levels[feature]:
            return Axis(np.zeros(0) if marks is None else marks, False)
        if marks is None or not in_pair or len(listed[feature]) <= LISTED_LEVELS:
            marks = listed[feature]
        return Axis(marks.astype(np.float64), True)

    chosen = [pair for pair in model.groups_ or () if len(pair) == 2]
    pairs: Terms = {}
    edges = defaultdict(list)
    for pair in dict.fromkeys([*chosen, *sorted(key for key in parts if len(key) == 2)]):
        axes = [axis(feature, place, parts[pair], True) for place, feature in enumerate(pair)]
        if len(axes[0]) * len(axes[1]) > MAX_CELLS:
            names = [schema.names[feature] for feature in pair]
            raise ValueError(f"The table of {names} would have over {MAX_CELLS:,} cells.")
        pairs[pair] = Term(axes, _on_grid(parts[pair], [own.points for own in axes], len(base)))
        for feature, own in zip(pair, axes, strict=True):
            edges[feature].append(own.marks)
    mains: Terms = {}
    for feature in range(len(schema.features)):
        own = axis(feature, 0, parts[feature,], False)
        if not own.is_category:
            own = replace(own, marks=np.unique(np.concatenate([own.marks, *edges[feature]])))
        mains[feature,] = _main(own, parts[feature,], _middle(model, feature), len(base))
    return base, mains | pairs


def _parts(model: pb.Model) -> dict[tuple[int, ...], list[Part]]:
    if model.ensemble_.table_init:
        raise ValueError(f"This model has no tables, because of its init_estimator. {ADVICE}")
    found = defaultdict(list)
    for view, steps in model.ensemble_.merged:
        for step in steps:
            if (pieces := step.pieces()) is None:
                raise ValueError(f"This model has no tables: {describe(step)} is none. {ADVICE}")
            for piece in pieces:
                features, own = _narrowed(view, list(piece.columns))
                if len(features) > 2 or (len(features) == 2 and piece.slopes is not None):
                    names = [model.schema_.names[feature] for feature in features]
                    raise ValueError(f"This model has no tables: {names} meet in it. {ADVICE}")
                found[features].append((piece, own))
    return found


def _narrowed(view: pb.View, columns: list[int]) -> tuple[tuple[int, ...], pb.View]:
    """The features behind some columns of a view, and the view from them alone."""
    features, source = np.unique(view.source[columns], return_inverse=True)
    fill, known, zero = (
        None if own is None else own[..., columns] for own in (view.fill, view.known, view.zero)
    )
    return tuple(features.tolist()), pb.View(source, view.level[columns], fill, False, known, zero)


def _marks(place: int, parts: list[Part], is_category: bool) -> np.ndarray | None:
    """All that the parts tell apart in one of their term's columns; None for any level."""
    found = [np.zeros(0)]
    for piece, view in parts:
        for column in np.flatnonzero(view.source == place).tolist():
            marks, is_value = piece.marks[column], view.level[column] == view.VALUE
            if is_category and (marks is None or not is_value or view.fill is not None):
                return None
            if is_value and marks is not None:
                found.append(marks)
            if view.zero is not None and view.zero[column] >= 0 and not is_category:
                zero = view.zero[column]
                found.append(np.array([np.nextafter(-zero, -np.inf), zero]))
    marks = np.unique(np.concatenate(found))
    return marks[np.isfinite(marks)]


def _on_grid(parts: list[Part], points: list[np.ndarray], n_outputs: int) -> np.ndarray:
    X = np.column_stack([own.ravel() for own in np.meshgrid(*points, indexing="ij")])
    total = np.zeros((len(X), n_outputs))
    for piece, view in parts:
        total += piece.function(view(X))
    return total.reshape(*map(len, points), n_outputs)


def _middle(model: pb.Model, feature: int) -> float:
    """Where a line without knots is anchored: 0, unless that is so far off as to cost digits."""
    x = np.zeros(1) if model.background_ is None else model.background_[:, feature]
    x = x[np.isfinite(x)]
    return float(np.median(x)) if len(x) and np.abs(x).min() > 1000 * np.ptp(x) else 0.0


def _main(axis: Axis, parts: list[Part], middle: float, n_outputs: int) -> Term:
    def slopes_up(part: Part) -> bool:
        return part[0].slopes is not None and part[1].level[0] == pb.View.VALUE

    lines = [] if axis.is_category else list(filter(slopes_up, parts))
    if not lines:
        return Term([axis], _on_grid(parts, [axis.points], n_outputs))
    axis = replace(axis, has_ends=True)
    points, anchors, count = axis.points, axis.points, len(axis.marks) + 1
    anchors[:count] = np.append(axis.marks[:1], axis.marks) if len(axis.marks) else middle
    values = _on_grid([part for part in parts if not slopes_up(part)], [points], n_outputs)
    values += _on_grid(lines, [anchors], n_outputs)
    slopes = np.zeros(values.shape)
    for piece, _ in lines:
        assert piece.slopes is not None and piece.marks[0] is not None
        slopes[:count] += piece.slopes[np.searchsorted(piece.marks[0], points[:count])]
    anchors[count:] = 0.0
    return Term([axis], values, slopes, anchors)
