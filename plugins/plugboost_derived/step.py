"""The step of both learners: trees on some of the table's columns, and on derived ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_derived.arithmetic import Arithmetic
from plugboost_derived.curves import Curves
from plugboost_derived.derivation import Derivation
from plugboost_derived.statistics import Statistics
from plugboost_trees import Trees

KINDS: dict[str, type[Derivation]] = {kind.kind: kind for kind in (Arithmetic, Statistics)}
BLOCK_CELLS = 2**18  # Derived values that are held at once: 2 MB, which stays in the cache.
CHAINED_ROWS = 32  # What is derived from so many and a word of the background stays in the cache.
FEWEST_CHAINS = 64  # Orders of an output's trees together. Few trees follow several each.
MIN_BLOCK_ROWS = 2048  # Trees are quickest on at least this many rows.


@dataclass(eq=False)
class Columns:
    """What the trees see: the table's `kept` columns as they are, and then the `derived` ones."""

    kept: np.ndarray
    derived: Derivation

    @property
    def parents(self) -> np.ndarray:
        return np.vstack([np.column_stack([self.kept, self.kept]), self.derived.parents])

    def __len__(self) -> int:
        return len(self.kept) + len(self.derived.parents)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        X, out = by_column(X), np.empty((len(self), len(X)))
        X.take(self.kept, axis=0, out=out[: len(self.kept)], mode="clip")
        self.derived.write(X, out[len(self.kept) :])
        return out.T

    def levels(self, of_table: np.ndarray) -> np.ndarray:
        """Each column's number of levels, or 0 for a number."""
        return np.pad(of_table[self.kept], (0, len(self.derived.parents)))

    def only(self, columns: np.ndarray) -> "Columns":
        is_kept = columns < len(self.kept)
        derived = self.derived.only(columns[~is_kept] - len(self.kept))
        return Columns(self.kept[columns[is_kept]], derived)


def by_column(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(X.T, np.float64)


@dataclass(eq=False)
class DerivedTrees(pb.Step):
    """``trees.predict(columns(X))``. All steps of one learner and fold share their `columns`."""

    columns: Columns
    trees: Trees
    packs_any = True
    is_rough = True

    def predict(self, X: np.ndarray) -> np.ndarray:
        size = max(BLOCK_CELLS // len(self.columns), MIN_BLOCK_ROWS)
        if len(X) <= size:
            return self.trees.predict(self.columns(X))
        return np.vstack([self.predict(X[i : i + size]) for i in range(0, len(X), size)])

    def with_values(self, values: np.ndarray) -> "DerivedTrees":
        return DerivedTrees(self.columns, self.trees.with_values(values))

    def rounded(self) -> "DerivedTrees":
        return DerivedTrees(self.columns, self.trees.rounded())

    def snapped(self, grid: np.ndarray) -> "DerivedTrees":
        return DerivedTrees(self.columns, self.trees.snapped(grid))

    @classmethod
    def pack(cls, steps: Sequence[Any], scales: Sequence[np.ndarray]) -> Sequence[pb.Step]:
        groups = defaultdict(list)
        for step, scale in zip(steps, scales, strict=True):
            groups[step.columns].append((step.trees, scale))
        packed = [
            (columns, _forest(*zip(*group, strict=True))) for columns, group in groups.items()
        ]
        alike = [pair for pair in packed if isinstance(pair[0].derived, Arithmetic)]
        if len(alike) > 1:
            packed = [pair for pair in packed if pair not in alike] + [_united(alike)]
        return [_pruned(*pair) for pair in packed]

    def estimate(self, X: np.ndarray, background: np.ndarray, orders: np.ndarray) -> np.ndarray:
        from plugboost_derived import chains

        trees, parents = self.trees, self.columns.parents
        trees.predict(seen := self.columns(X))  # This checks the arrays that the kernel trusts.
        arrays = trees.splits, trees.sizes, trees.outputs, trees.values, trees.levels, parents
        n_orders = -(-FEWEST_CHAINS * trees.n_outputs // len(trees.sizes))
        values = np.zeros((trees.n_outputs, *X.T.shape))
        for first in range(0, len(background), chains.WORD):
            others = background[first : first + chains.WORD]
            absent, turns = self.columns(others).T, np.roll(orders, -first, axis=0)
            for row in range(0, len(X), CHAINED_ROWS):
                rows = slice(row, row + CHAINED_ROWS)
                own, found = seen[rows].T.copy(), values[:, :, rows].copy()
                mixed = self._mixed(X[rows], others)
                chains.follow(*arrays, own, absent, mixed, turns, n_orders, found)
                values[:, :, rows] = found
        return values.T / (2 * n_orders * len(background))

    def _mixed(self, X: np.ndarray, others: np.ndarray) -> np.ndarray:
        """``[case, column, other row, row]``: with a row's second parent, then its first."""
        (width, derived), shape = self._apart, (len(others), len(X))
        tables = np.empty((3, width, *shape))
        tables[::2], tables[1] = others.T[:width, :, None], X.T[:width, None]
        flat = tables.reshape(3 * width, -1)
        mixed = np.empty((2, len(derived.parents), flat.shape[1]))
        derived.write(flat[:-width], mixed[0])
        derived.write(flat[width:], mixed[1])
        return mixed.reshape(2, -1, *shape)

    @cached_property
    def _apart(self) -> tuple[int, Derivation]:
        width = int(self.columns.derived.parents.max(initial=0)) + 1
        return width, self.columns.derived.apart(width)

    def contributions(self, X: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Without a background: the trees' values, each divided between its column's parents.

        As in any game of two, each gets half, and half of what it would add alone beyond the other.
        """
        parents, n_kept = self.columns.parents, len(self.columns.kept)
        # All that is derived from the same columns plays as one.
        players = np.sort(sources[parents], axis=1) @ [sources.max() + 1, 1]
        own, base = self.trees.contributions(self.columns(X), players)
        given_one = self.columns.derived.given_one(by_column(X))
        values = np.zeros((X.shape[1], len(X), own.shape[2]))
        for column in self.trees.reads().tolist():
            (a, b), half = parents[column], own[:, column] / 2
            lead = np.zeros_like(half)
            if a != b:
                draws = given_one[:, :, column - n_kept]
                alone = self._curves(column, draws).mean(axis=1)
                # A parent that is missing decides the column by itself.
                lacks = np.isnan(draws).all(axis=1)[:, :, None].astype(int)
                lead = np.where(
                    lacks.any(axis=0), half * (lacks[0] - lacks[1]), (alone[0] - alone[1]) / 2
                )
            values[a] += half + lead
            values[b] += half - lead
        return values.transpose(1, 0, 2), base

    @cached_property
    def _curves(self) -> Curves:
        return Curves(self.trees)

    def importances(self, n_columns: int) -> np.ndarray:
        halves = np.repeat(self.trees.importances(len(self.columns)) / 2, 2)
        return np.bincount(self.columns.parents.ravel(), halves, n_columns)

    def reads(self) -> np.ndarray:
        return np.unique(self.columns.parents[self.trees.reads()])

    def reads_levels(self, column: int) -> np.ndarray | None:
        codes = self.columns.derived.levels_read(column)
        for position in np.flatnonzero(self.columns.kept == column).tolist():
            if (own := self.trees.reads_levels(position)) is None:
                return None
            codes = np.union1d(codes, own)
        return codes

    def to_onnx(self, graph: "pb.Graph", X: str) -> str:
        kept = [graph.columns(X, self.columns.kept)] if len(self.columns.kept) else []
        seen = graph.op("Concat", *kept, *self.columns.derived.to_onnx(graph, X), axis=1)
        return self.trees.to_onnx(graph, seen)

    def to_data(self) -> dict[str, Any]:
        derived = self.columns.derived
        columns = {"kept": self.columns.kept, "kind": derived.kind} | derived.to_data()
        return {"columns": pb.Shared(self.columns, columns), "trees": self.trees.to_data()}

    @classmethod
    def from_data(cls, record: "pb.Record") -> "DerivedTrees":
        columns = record.part("columns", _read_columns)
        own = replace(record.record("trees"), levels=columns.levels(record.levels))
        return cls(columns, Trees.from_data(own))

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns, "trees": self.trees}


def _read_columns(record: "pb.Record") -> Columns:
    kind = record.get("kind", str)
    pb.check_names([kind], KINDS, "kind of derived columns")
    kept = record.indices("kept", record.n_columns).astype(np.intp)
    columns = Columns(kept, KINDS[kind].from_data(record))
    record.check(len(columns), "trees on derived columns have no columns")
    return columns


def _forest(trees: Sequence[Trees], scales: Sequence[np.ndarray]) -> Trees:
    (forest,) = Trees.pack(trees, scales)
    assert isinstance(forest, Trees)
    return forest


def _renumbered(trees: Trees, positions: np.ndarray) -> Trees:
    """The trees for a matrix that has each of their columns at these positions."""
    splits = trees.splits.copy()
    splits["feature"] = positions[splits["feature"]]
    return replace(trees, splits=splits)


def _united(packed: Sequence[tuple[Any, Trees]]) -> tuple[Columns, Trees]:
    """One forest for several folds, which mostly choose the same combinations."""
    kept = np.unique(np.concatenate([columns.kept for columns, _ in packed]))
    derived, places = Arithmetic.union([columns.derived for columns, _ in packed])
    forests = [
        _renumbered(trees, np.append(np.searchsorted(kept, columns.kept), len(kept) + own))
        for (columns, trees), own in zip(packed, places, strict=True)
    ]
    return Columns(kept, derived), _forest(forests, [np.ones(forests[0].n_outputs)] * len(forests))


def _pruned(columns: Columns, trees: Trees) -> pb.Step:
    """The same function, without the columns that no split reads."""
    used = trees.reads()
    if used.max(initial=-1) < len(columns.kept):  # Plain trees will do.
        return _renumbered(trees, columns.kept)
    positions = np.searchsorted(used, np.arange(len(columns)))
    return DerivedTrees(columns.only(used), _renumbered(trees, positions))
