"""Steps that move only some of the outputs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from plugboost.base.arrays import Matrix
from plugboost.learners.step import Piece, Step, Wrapper, as_scores

if TYPE_CHECKING:
    from plugboost.export.graph import Graph


@dataclass(eq=False)
class Placed(Wrapper):
    """A step whose own outputs go to these `outputs` of `n_outputs`. The others get zero."""

    outputs: np.ndarray
    n_outputs: int

    def widen(self, values: np.ndarray) -> np.ndarray:
        """An array whose last axis is the step's outputs, with one for all outputs instead."""
        wide = np.zeros((*values.shape[:-1], self.n_outputs), values.dtype, order="F")
        wide[..., self.outputs] = values
        return wide

    def place(self, scores: np.ndarray, n_rows: int) -> np.ndarray:
        return self.widen(as_scores(scores, self.step, n_rows, np.ones(len(self.outputs))))

    def predict(self, X: Matrix) -> np.ndarray:
        return self.place(self.step.predict(X), X.shape[0])

    def with_values(self, values: np.ndarray) -> Step:
        return replace(self, step=self.step.with_values(values[self.outputs]))

    @classmethod
    def pack(cls, steps: Sequence["Placed"], scales: Sequence[np.ndarray]) -> Sequence[Step]:
        groups = defaultdict(list)
        for placed, scale in zip(steps, scales, strict=True):
            groups[type(placed.step), *placed.outputs].append((placed, scale[placed.outputs]))
        return [
            replace(group[0][0], step=packed)
            for (kind, *_), group in groups.items()
            for packed in kind.pack([p.step for p, _ in group], [scale for _, scale in group])
        ]

    def contributions(self, X: Matrix, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        found = self.step.contributions(X, sources)
        return found and (self.widen(found[0]), self.widen(found[1]))

    def importances(self, n_columns: int) -> np.ndarray | None:
        return self.step.importances(n_columns)

    def pieces(self) -> Iterable[Piece] | None:
        found = self.step.pieces()
        return found and (piece.mapped(self.widen) for piece in found)

    def to_onnx(self, graph: "Graph", X: str) -> str | None:
        found = self.step.to_onnx(graph, X)
        return found and graph.op("MatMul", found, self.widen(np.eye(len(self.outputs))))


@dataclass(eq=False)
class Joined(Step):
    """Steps on different outputs, as one."""

    parts: list[Placed]

    def predict(self, X: Matrix) -> np.ndarray:
        return np.sum([part.predict(X) for part in self.parts], axis=0)

    @classmethod
    def pack(cls, steps: Sequence["Joined"], scales: Sequence[np.ndarray]) -> Sequence[Step]:
        pairs = [
            (part, scale) for step, scale in zip(steps, scales, strict=True) for part in step.parts
        ]
        return Placed.pack(*zip(*pairs, strict=True))


def placed_parts(step: Step, n_outputs: int) -> list[Placed]:
    """Any step as the learners' own steps, each with the outputs that it moves."""
    if isinstance(step, Joined):
        return step.parts
    return [step if isinstance(step, Placed) else Placed(step, np.arange(n_outputs), n_outputs)]
