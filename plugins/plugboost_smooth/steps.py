"""The step that all smooth learners make: coefficients on a fixed basis."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_smooth import condensing, merging
from plugboost_smooth.basis import BLOCK_ROWS, Basis, blocks
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.curves import Curves
from plugboost_smooth.landmarks import Landmarks
from plugboost_smooth.lines import Lines
from plugboost_smooth.shapley import additive

BLOCK_CELLS = 2**16  # Of the table. What is made of so many stays in a core's own cache.
MIN_BLOCK_ROWS = 256  # Each block reads all coefficients, however few cells it stores.
BASES: dict[str, type[Basis]] = {basis.kind: basis for basis in (Curves, Lines, Landmarks)}


@dataclass(eq=False)
class Expansion(pb.Step):
    """``(basis.features(X) - mean) @ coef + intercept``.

    All steps of one learner and fold share their `basis` and `mean`.

    Attributes:
        mean: What contributions are measured from: each feature's mean over the training rows,
            with `FoldRows.capped` weights. Zeros for a kernel, and for a tiny table.
        coef: Of shape ``(features, outputs)``.
    """

    basis: Basis
    mean: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    packs_any = True

    def predict(self, X: Any) -> np.ndarray:
        times, constant = self._function
        size = min(BLOCK_ROWS, max(BLOCK_CELLS // X.shape[1], MIN_BLOCK_ROWS))
        if X.shape[0] <= size:
            return times(X) + constant
        return np.concatenate([times(X[rows]) for rows in blocks(X.shape[0], size)]) + constant

    @cached_property
    @serial_blas()
    def _function(self) -> tuple[Callable[[Any], np.ndarray], np.ndarray]:
        constant = self.intercept - self.mean @ self.coef  # First, as it checks the shapes.
        return self.basis.product(self.coef), constant

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_function"}

    @classmethod
    def pack(cls, steps: Sequence[Any], scales: Sequence[np.ndarray]) -> Sequence[pb.Step]:
        groups = defaultdict(list)
        for step, scale in zip(steps, scales, strict=True):
            groups[step.basis].append((step, scale))
        families = defaultdict(list)
        for basis, group in groups.items():
            coef, intercept = add_up(group)
            part = merging.Summand(basis, group[0][0].mean, coef)
            families[merging.family(basis)].append((part, intercept))
        joined = (zip(*own, strict=True) for own in families.values())
        return [cls(*merging.merge(parts), np.sum(sums, axis=0)) for parts, sums in joined]

    def rounded(self) -> "Expansion":
        return replace(self, coef=pb.round_bits(self.coef))

    def snapped(self, grid: np.ndarray) -> "Expansion":
        if isinstance(self.basis, Lines):  # Its features have no bound, and are few.
            return self
        # A row's squared features sum to at most this, and their errors add up in squares.
        count = len(self.basis.columns) if isinstance(self.basis, Curves) else len(self.coef)
        grid = grid / 2 ** (count.bit_length() // 2)
        return replace(self, coef=np.rint(self.coef / grid) * grid + 0.0)

    @classmethod
    def condenses(cls, steps: Sequence[Any]) -> bool:
        are_kernels = all(isinstance(step.basis, Landmarks) for step in steps)
        return are_kernels and sum(len(step.coef) for step in steps) >= condensing.FEWEST

    @classmethod
    def condense(
        cls, rounds: Sequence[Sequence[Any]], X: np.ndarray, tolerance: np.ndarray
    ) -> Sequence[Sequence["pb.Term"]]:
        folds = [*zip(*rounds, strict=True)]
        coefs = [np.stack([t.step.coef * t.scale for t in terms], axis=1) for terms in folds]
        bases, views = zip(*((term.step.basis, term.view) for term in rounds[0]), strict=True)
        found = condensing.condense(bases, coefs, [view(X) for view in views], tolerance)
        if found is None:
            return rounds
        (kept, intercepts), ones = found, np.ones(tolerance.shape[1])
        means, result = [np.zeros(basis.n_features) for basis, _ in kept], []
        for i, terms in enumerate(rounds):
            intercept = intercepts[i] + sum(term.step.intercept * term.scale for term in terms)
            steps = [
                cls(basis, mean, coef[:, i].copy(), intercept / len(kept))
                for (basis, coef), mean in zip(kept, means, strict=True)
            ]
            result.append([pb.Term(*pair, ones) for pair in zip(views, steps, strict=False)])
        return result

    def contributions(self, X: Any, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        source = self.basis.source
        if source is None:  # Its functions are of several columns at once.
            return None
        values = additive(self.basis.features(X), self.mean, self.coef, source, X.shape[1])
        return values, self.intercept

    def estimate(self, X: Any, background: Any, orders: np.ndarray) -> np.ndarray | None:
        return self.basis.estimate(X, background, orders, self.coef)

    def reads(self) -> np.ndarray:
        return self.basis.reads(self.coef)

    def reads_levels(self, column: int) -> np.ndarray:
        return self.basis.reads_levels(self.coef, column)

    def pieces(self) -> Iterable[pb.Piece] | None:
        if self.basis.source is None:
            return None
        return [pb.Piece.constant(self.intercept), *self.basis.pieces(self.coef, self.mean)]

    def to_onnx(self, graph: "pb.Graph", X: str) -> str:
        product = self.basis.to_onnx(graph, X, self.coef)
        return graph.op("Add", product, self.intercept - self.mean @ self.coef)

    def to_data(self) -> dict[str, Any]:
        basis = {"mean": self.mean, "kind": self.basis.kind} | self.basis.to_data()
        shared = pb.Shared(self.basis, basis)
        return {"basis": shared, "coef": self.coef, "intercept": self.intercept}

    @classmethod
    def from_data(cls, record: "pb.Record") -> pb.Step:
        basis, mean = record.part("basis", _read_basis)
        return cls(basis, mean, *read_coefficients(record, len(mean)))


def _read_basis(record: "pb.Record") -> tuple[Basis, np.ndarray]:
    kind = record.get("kind", str)
    pb.check_names([kind], BASES, "kind of basis")
    basis = BASES[kind].from_data(record)
    return basis, record.array("mean", np.float64, (basis.n_features,))


def read_coefficients(record: "pb.Record", n_features: int) -> tuple[np.ndarray, np.ndarray]:
    coef = record.array("coef", np.float64, (n_features, record.n_outputs))
    return coef, record.array("intercept", np.float64, (record.n_outputs,))


def add_up(scaled: Sequence[tuple[Any, np.ndarray]]) -> tuple[Any, Any]:
    """The total coefficients and intercept of steps, each times its scale."""
    return (
        sum(step.coef * scale for step, scale in scaled),
        sum(step.intercept * scale for step, scale in scaled),
    )
