"""Stored statistics of levels, and of pairs of levels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_derived.derivation import Derivation

MAX_KEY = 2**40  # Above any key of a pair of categories.
COUNT_STEPS = 2  # A stored count goes up by this much when the rows double.
N_DRAWS = 12  # Levels that stand for a category that is not known, in an explanation.


@dataclass(eq=False)
class Statistics(Derivation):
    """Tables that give small whole numbers for each of their keys, and zeros for any other.

    A table belongs to a pair of categories, or to one named twice. A row's key is ``rank[a] *
    (known levels of b + 1) + rank[b]``, or just ``rank[a]``. A level's rank is its position among
    its category's known levels, from 1; it is 0 for a rare, unseen or missing one.

    Attributes:
        known: The sorted known levels of one category after another, each as ``column << 32 |
            code``.
        pairs: Each table's two columns.
        sizes: Each table's number of keys.
        keys: The sorted keys of one table after another.
        values: ``[key, statistic]`` as int8: the count, on a log scale, and then the targets.
        chosen: Which are derived columns, each as ``table * statistics + statistic``.
    """

    known: np.ndarray
    pairs: np.ndarray
    sizes: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    chosen: np.ndarray
    kind = "statistics"

    @property
    def parents(self) -> np.ndarray:  # type: ignore[override]
        return self.pairs[self.chosen // self.values.shape[1]]

    def levels_read(self, column: int) -> np.ndarray:
        return self._known(column) if column in self.parents else np.zeros(0, np.intp)

    def _known(self, column: int) -> np.ndarray:
        first, stop = np.searchsorted(self.known, [column << 32, (column + 1) << 32])
        return self.known[first:stop] - (column << 32)

    def _ranks(self, column: int) -> np.ndarray:
        """By code. It ends in two zeros: for higher codes, and for a missing value."""
        codes = self._known(column)
        ranks = np.zeros(codes.max(initial=-1) + 3, np.int64)
        ranks[codes] = np.arange(1, len(codes) + 1)
        return ranks

    def _factor(self, table: int) -> int:
        """What the first rank is multiplied by in a key."""
        a, b = self.pairs[table].tolist()
        return 0 if a == b else len(self._known(b)) + 1

    def _rows(self, table: int) -> slice:
        first = int(self.sizes[:table].sum())
        return slice(first, first + int(self.sizes[table]))

    def only(self, columns: np.ndarray) -> "Statistics":
        return replace(self, chosen=self.chosen[columns])

    def write(self, X: np.ndarray, out: np.ndarray) -> None:
        if len(self.chosen):
            self._lookup(X, out)

    @cached_property
    def _lookup(self) -> Any:
        from plugboost_derived.lookup import Lookup

        table, statistic = np.divmod(self.chosen, self.values.shape[1])
        used, counts = np.unique(table, return_counts=True)
        columns, places = np.unique(self.pairs[used], return_inverse=True)
        spans = [(rows.start, rows.stop) for rows in map(self._rows, used)]
        tables = np.column_stack([places.reshape(-1, 2), [*map(self._factor, used)], spans, counts])
        ranks = [self._ranks(column) for column in columns.tolist()]
        return Lookup(columns, ranks, tables, statistic, self.keys, self.values)

    def apart(self, width: int) -> "Statistics":
        known = self.known[self.known < width << 32]
        is_pair = self.pairs[:, :1] != self.pairs[:, 1:]
        pairs = self.pairs + is_pair * np.array([0, width])
        return replace(self, known=np.append(known, known + (width << 32)), pairs=pairs)

    def given_one(self, X: np.ndarray) -> np.ndarray:
        table, statistic = np.divmod(self.chosen, self.values.shape[1])
        found, ranks, usual = np.zeros((2, N_DRAWS, len(table), X.shape[1]), np.int8), {}, {}
        for column in np.unique(self.parents).tolist():
            by_code, codes = self._ranks(column), np.nan_to_num(X[column], nan=-1)
            ranks[column] = by_code[codes.clip(-1, len(by_code) - 1).astype(np.intp)]
            usual[column] = self._usual_ranks(column)[:, None]
        for own in np.unique(table).tolist():
            (a, b), factor, rows = self.pairs[own].tolist(), self._factor(own), self._rows(own)
            key = np.array([ranks[a] * factor + usual[b], usual[a] * factor + ranks[b]])
            keys = np.append(self.keys[rows].astype(np.int64), MAX_KEY)
            line = np.searchsorted(keys, key)
            values = np.pad(self.values[rows][:, statistic[table == own]], ((0, 1), (0, 0)))
            found[:, :, table == own] = values[np.where(keys[line] == key, line, -1)].swapaxes(2, 3)
        return found

    def _usual_ranks(self, column: int) -> np.ndarray:
        """Some of a category's ranks, each about as often as rows have it."""
        rows = self._rows(self.pairs.tolist().index([column, column]))
        counts = np.cumsum(2 ** (self.values[rows, 0] / COUNT_STEPS))
        places = (np.arange(N_DRAWS) + 0.5) / N_DRAWS * counts.max(initial=0)
        return np.append(self.keys[rows].astype(np.int64), 0)[np.searchsorted(counts, places)]

    def to_onnx(self, graph: "pb.Graph", X: str) -> Sequence[str]:
        table, statistic = np.divmod(self.chosen, self.values.shape[1])
        ranks = {
            column: graph.lookup(X, column, self._ranks(column))
            for column in np.unique(self.parents).tolist()
        }
        parts = []
        for own in np.unique(table).tolist():
            (a, b), rows = self.pairs[own].tolist(), self._rows(own)
            key = graph.op("Add", graph.op("Mul", ranks[a], self._factor(own)), ranks[b])
            keys = [-1, *self.keys[rows].tolist()]  # The operator needs at least one.
            line = graph.op(
                "LabelEncoder",
                key,
                domain="ai.onnx.ml",
                keys_int64s=keys,
                values_int64s=list(range(len(keys))),
                default_int64=0,
            )
            values = np.pad(self.values[rows][:, statistic[table == own]], ((1, 0), (0, 0)))
            parts.append(graph.cast(graph.op("Gather", values, line, axis=0), np.float64))
        return parts

    def to_data(self) -> dict[str, Any]:
        names = "known", "pairs", "sizes", "keys", "values", "chosen"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_data(cls, record: "pb.Record") -> "Statistics":
        known = record.indices("known", record.n_columns << 32).astype(np.int64)
        record.check(np.diff(known) > 0, "known levels are not in order")
        record.check(known % 2**32 < record.levels[known >> 32], "a known level does not exist")
        pairs = record.indices("pairs", record.n_columns, (None, 2)).astype(np.intp)
        alone = pairs[pairs[:, 0] == pairs[:, 1]]
        record.check(np.isin(pairs, alone), "a pair has a category without a table of its own")
        keys = record.indices("keys", MAX_KEY)
        sizes = record.indices("sizes", len(keys) + 1, (len(pairs),)).astype(np.intp)
        record.check(sizes.sum() == len(keys), "the tables' sizes do not add up")
        table = np.repeat(np.arange(len(pairs)), sizes)
        record.check(np.diff(table * MAX_KEY + keys.astype(np.int64)) > 0, "keys are not in order")
        values = record.array("values", np.int8, (len(keys), None))
        record.check(values.shape[1] > 1, "a table has too few statistics")
        chosen = record.indices("chosen", len(pairs) * values.shape[1]).astype(np.intp)
        record.check(np.diff(chosen) > 0, "the chosen statistics are not in order")
        return cls(known, pairs, sizes, keys, values, chosen)

    def __getstate__(self) -> dict[str, Any]:
        return self.to_data()
