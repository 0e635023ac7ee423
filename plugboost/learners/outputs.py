"""Holding a learner to some of the outputs. It sees only those, as if there were no others."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from plugboost.base.arrays import Matrix, read_only
from plugboost.learners.contract import LeafProposal, Proposal, Proposer, Sample
from plugboost.learners.step import Step, Wrapper, as_scores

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

    def to_onnx(self, graph: "Graph", X: str) -> str | None:
        found = self.step.to_onnx(graph, X)
        return found and graph.op("MatMul", found, self.widen(np.eye(len(self.outputs))))


class Narrowed(Proposer):
    """A proposer that was prepared on some `outputs`, as one for all.

    Args:
        check: Checks its own proposals, given the shape that they must have.
    """

    def __init__(
        self,
        proposer: Proposer,
        outputs: np.ndarray,
        check: Callable[[Proposal, tuple[int, ...]], Proposal],
    ) -> None:
        self.proposer, self.outputs, self._check = proposer, outputs, check

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: Sample) -> Proposal:
        narrowed = narrow(gradient, self.outputs), narrow(hessian, self.outputs)
        own = self._own = self._check(self.proposer.propose(*narrowed, sample), narrowed[0].shape)
        step = Placed(own.step, self.outputs, gradient.shape[1])
        wide: Proposal
        if isinstance(own, LeafProposal):
            values = step.widen(own.values.T).T
            bounds = own.bounds and tuple(
                step.widen(np.broadcast_to(bound, own.values.shape).T).T for bound in own.bounds
            )
            wide = LeafProposal(step, step.widen(own.leaves), values, own.newton, bounds)  # type: ignore[arg-type]
            wide.shrinkage = None if own.shrinkage is None else step.widen(own.shrinkage.T).T
        else:
            unscaled = own.direction() / np.where(own.scale, own.scale, 1)
            wide = Proposal(step, step.widen(unscaled), own.newton)
        wide.scale = step.widen(own.scale)  # A scale of 0 tells the search which outputs are fixed.
        return wide

    def accepted(self, proposal: Proposal) -> None:
        own = self._own
        if isinstance(proposal, LeafProposal):
            own.take(proposal.values[self.outputs])
        own.scale = proposal.scale[self.outputs]
        self.proposer.accepted(own)

    def watch(self, X: Matrix) -> Callable[[Placed], np.ndarray]:
        output = self.proposer.watch(X)
        return lambda placed: placed.place(output(placed.step), X.shape[0])
