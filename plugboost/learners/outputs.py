"""Holding a learner to some of the outputs. It sees only those, as if there were no others."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost.base.arrays import Matrix, read_only
from plugboost.learners.contract import LeafProposal, Proposal, Proposer, Sample
from plugboost.learners.step import Piece, Step, Wrapper, as_scores

if TYPE_CHECKING:
    from plugboost.export.graph import Graph


def narrow(values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Some columns of a gradient or hessian. A broadcast view stays one."""
    if values.strides[0] == 0:
        return np.broadcast_to(values[0, outputs], (len(values), len(outputs)))
    return read_only(values.T[outputs].T)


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


def _joined(parts: Sequence[tuple[Proposal, np.ndarray]], n_outputs: int) -> Step:
    placed = [Placed(own.step, outputs, n_outputs) for own, outputs in parts]
    return placed[0] if len(placed) == 1 else Joined(placed)


class _WideLeaves(LeafProposal):
    """Proposals with leaves, each for some outputs. Each keeps new values within its own bounds."""

    def __init__(self, parts: Sequence[tuple[Any, np.ndarray]], n_outputs: int) -> None:
        self._parts = parts
        kind = np.result_type(*(own.leaves for own, _ in parts))
        leaves = np.zeros((parts[0][0].shape[0], n_outputs), kind, order="F")
        for own, outputs in parts:
            leaves[:, outputs] = own.leaves
        self._shape = n_outputs, max(own.values.shape[1] for own, _ in parts)
        newton = all(own.newton for own, _ in parts)
        super().__init__(_joined(parts, n_outputs), leaves, self._widened("values"), newton)
        if any(own.shrinkage is not None for own, _ in parts):
            self.shrinkage = self._widened("shrinkage")

    def _widened(self, name: str) -> np.ndarray:
        wide = np.zeros(self._shape)
        for own, outputs in self._parts:
            found = getattr(own, name)
            wide[outputs, : own.values.shape[1]] = 1.0 if found is None else found
        return wide

    def take(self, values: Any) -> None:
        if np.ndim(values) < 2:
            return super().take(values)
        for own, outputs in self._parts:
            own.take(values[outputs, : own.values.shape[1]])
        self.values, self.step = self._widened("values"), _joined(self._parts, len(values))


class Narrowed(Proposer):
    """Proposers that were each prepared on some outputs, as one for all.

    Args:
        parts: Each proposer, with its outputs.
        check: Checks their own proposals, given the shape that they must have.
    """

    def __init__(
        self,
        parts: Sequence[tuple[Proposer, np.ndarray]],
        check: Callable[[Proposal, tuple[int, ...]], Proposal],
    ) -> None:
        self.parts, self._check = parts, check

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: Sample) -> Proposal:
        n_outputs, parts = gradient.shape[1], []
        for proposer, outputs in self.parts:
            own = proposer.propose(narrow(gradient, outputs), narrow(hessian, outputs), sample)
            parts.append((self._check(own, (len(gradient), len(outputs))), outputs))
        self._proposed = parts
        wide: Proposal
        if all(isinstance(own, LeafProposal) for own, _ in parts):
            wide = _WideLeaves(parts, n_outputs)
        else:
            unscaled = np.zeros(gradient.shape, order="F")
            for own, outputs in parts:
                unscaled[:, outputs] = own.direction() / np.where(own.scale, own.scale, 1)
            wide = Proposal(_joined(parts, n_outputs), unscaled, all(p.newton for p, _ in parts))
        wide.scale = np.zeros(n_outputs)  # A scale of 0 tells the search which outputs are fixed.
        for own, outputs in parts:
            wide.scale[outputs] = own.scale
        return wide

    def accepted(self, proposal: Proposal) -> None:
        for (proposer, _), (own, outputs) in zip(self.parts, self._proposed, strict=True):
            own.scale = proposal.scale[outputs]
            proposer.accepted(own)

    def watch(self, X: Matrix) -> Callable[[Any], np.ndarray]:
        outputs = [proposer.watch(X) for proposer, _ in self.parts]

        def on(step: Placed | Joined) -> np.ndarray:
            pairs = zip(step.parts if isinstance(step, Joined) else [step], outputs, strict=True)
            return reduce(np.add, (part.place(of(part.step), X.shape[0]) for part, of in pairs))

        return on
