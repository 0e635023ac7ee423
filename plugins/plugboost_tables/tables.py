"""What ``model.tables()`` gives."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import plugboost as pb
from plugboost.toolkit import Column, Source, read_weights
from plugboost_tables import centring
from plugboost_tables.gridded import Gridded
from plugboost_tables.terms import Axis, Columns, Term, Terms, read_terms

if TYPE_CHECKING:
    import pandas as pd

Key = str | tuple[str, str]


class Tables(Mapping[Key, "pd.DataFrame"]):
    """A model's terms: a pandas frame for each column's name, and for each pair of names.

    A row's raw score is `base`, plus its entry in each frame, plus its offset.

    Attributes:
        base: The mean raw score without the offset; an array, if there are several outputs.
        base_factor: Under a log link its exponential, which the factors multiply. Otherwise None.
    """

    def __init__(self, model: pb.Model, base: np.ndarray, terms: Terms) -> None:
        self._schema, self._terms, self._is_log = model.schema_, terms, model.link_.is_log
        self._outputs, names = model.output_names(), model.schema_.names
        self._keys: dict[Any, tuple[int, ...]] = {
            names[own[0]] if len(own) == 1 else (names[own[0]], names[own[1]]): own for own in terms
        }
        self.base = float(base[0]) if len(base) == 1 else base
        self.base_factor = np.exp(self.base) if self._is_log else None

    @classmethod
    def write(cls, model: pb.Model, X: object = None, sample_weight: object = None) -> "Tables":
        """The tables of a model, centred on the rows `X` or on its training rows."""
        base, terms = read_terms(model)
        moves = model.centring_
        if X is not None:
            matrix = model.schema_.matrix(Source(X), type(model).__name__)
            moves = cls.measure(model, matrix, read_weights(sample_weight, matrix.shape[0]))
        elif sample_weight is not None:
            raise ValueError("sample_weight needs the rows X that it belongs to.")
        if moves is not None:
            base = centring.centre(base, terms, moves)
        elif any(len(features) == 2 for features in terms):
            raise ValueError(
                "This model does not know the rows on which to part its pairs from their main "
                "effects. Call tables(X) with them."
            )
        return cls(model, base, terms)

    @staticmethod
    def measure(model: pb.Model, matrix: Any, weight: np.ndarray | None) -> np.ndarray:
        """The model's ``centring_`` on the rows of a feature matrix."""
        if not matrix.shape[0]:
            raise ValueError("X has no rows to centre the tables on.")
        weight = np.ones(matrix.shape[0]) if weight is None else weight
        return centring.measure(read_terms(model)[1], Columns(matrix), weight)

    @staticmethod
    def gridded(learner: pb.Learner) -> pb.Learner:
        """The learner, on one or two columns, with steps that tables can show."""
        return Gridded(learner)

    def entries(self, X: object) -> np.ndarray:
        """Each row's entry in each table, in the order of the keys; a last axis for outputs."""
        columns = Columns(self._schema.matrix(Source(X)))
        found = np.stack([term.at(columns[own]) for own, term in self._terms.items()], axis=1)
        return found[:, :, 0] if len(self._outputs) == 1 else found

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: object) -> bool:
        return key in self._keys or (isinstance(key, tuple) and key[::-1] in self._keys)

    def __repr__(self) -> str:
        return f"Tables(base={self.base}, terms={list(self)})"

    def __getitem__(self, key: Key) -> "pd.DataFrame":
        if key not in self:
            raise KeyError(f"The model has no term {key!r}. Its terms are {list(self)[:50]}.")
        features = self._keys[key if key in self._keys else key[::-1]]
        term, n_outputs = self._terms[features], len(self._outputs)
        cells = np.indices(term.values.shape[:-1]).reshape(len(features), -1)
        cells = cells[:, _shown(term)]
        outputs, cells = np.repeat(range(n_outputs), cells.shape[1]), np.tile(cells, n_outputs)
        found: dict[str, Any] = {"output": np.take(self._outputs, outputs)} if n_outputs > 1 else {}
        for feature, axis, own in zip(features, term.axes, cells, strict=True):
            column = self._schema.columns[self._schema.features[feature]]
            prefix = f"{column.name}_" if len(features) == 2 else ""
            found |= {prefix + name: labels[own] for name, labels in _labels(axis, column).items()}
        found["value"] = term.values[*cells, outputs]
        if term.slopes is not None and term.anchors is not None:
            found["at"] = in_units(term.anchors, column)[cells[0]]
            found["slope"] = term.slopes[*cells, outputs]
        if self._is_log:
            found["factor"] = np.exp(found["value"])
        if term.weights is not None:
            weights = term.weights.copy()
            if term.axes[0].has_ends and cells.shape[1] < len(weights) * n_outputs:
                weights[[0, -4]] += weights[-3:-1]
            found["weight"] = weights[cells[0]]
        return pb.require("pandas", "tables").DataFrame(found)


def _shown(term: Term) -> np.ndarray | slice:
    """The cells to list: those of the infinities only if they differ from their neighbours."""
    if term.slopes is None or term.slopes[[0, -4]].any():
        return slice(None)
    if not np.allclose(term.values[[0, -4]], term.values[-3:-1], 1e-13, 0):
        return slice(None)
    return np.delete(np.arange(len(term.values)), [-3, -2])


def _labels(axis: Axis, column: Column) -> dict[str, np.ndarray]:
    if axis.is_category:
        return {"level": np.array([*(column.levels[int(code)] for code in axis.marks), None])}
    rest = axis.points[len(axis.marks) + 1 :]
    lower = np.concatenate([[-np.inf], axis.marks, rest])
    upper = np.concatenate([axis.marks, [np.inf], rest])
    return {"lower": in_units(lower, column), "upper": in_units(upper, column)}


def in_units(values: np.ndarray, column: Column) -> np.ndarray:
    """Values of the feature matrix as the user's column has them. Infinity and NaN stay."""
    if column.unit == 1 and not column.origin:
        return values
    pd = pb.require("pandas", "tables")

    def convert(value: float) -> object:
        if column.kind == "number":  # Whole numbers that a float cannot hold.
            return math.floor(value) + column.origin
        ticks = math.floor(value * column.unit * 1e6) + column.origin * 10**6
        if abs(ticks) >= 2**62:
            return math.copysign(math.inf, ticks)
        if column.kind == "duration":
            return pd.Timedelta(np.timedelta64(ticks, "us"))
        zone = "UTC" if column.kind == "zoned datetime" else None
        return pd.Timestamp(np.datetime64(ticks, "us"), tz=zone)

    return np.array([convert(v) if math.isfinite(v) else v for v in values.tolist()], object)
