"""Holding a learner to some of the outputs. It sees only those, as if there were no others."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from plugboost.base.arrays import Matrix, Numbers, read_only
from plugboost.boundary import check_proposal
from plugboost.learners.contract import LeafProposal, Proposal, Proposer, Sample
from plugboost.learners.outputs import Joined, Placed
from plugboost.learners.step import Step


def narrow(values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Some columns of a gradient or hessian. A broadcast view stays one."""
    if values.strides[0] == 0:
        return np.broadcast_to(values[0, outputs], (len(values), len(outputs)))
    return read_only(values.T[outputs].T)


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

    def take(self, values: Numbers) -> None:
        if not isinstance(values, np.ndarray) or values.ndim < 2:
            return super().take(values)
        for own, outputs in self._parts:
            own.take(values[outputs, : own.values.shape[1]])
        self.values, self.step = self._widened("values"), _joined(self._parts, len(values))


class Narrowed(Proposer):
    """Proposers that were each prepared on some outputs, as one for all."""

    def __init__(self, parts: Sequence[tuple[Proposer, np.ndarray]]) -> None:
        self.parts = parts

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: Sample) -> Proposal:
        n_outputs, parts = gradient.shape[1], []
        for proposer, outputs in self.parts:
            own = proposer.propose(narrow(gradient, outputs), narrow(hessian, outputs), sample)
            parts.append((check_proposal(own, (len(gradient), len(outputs))), outputs))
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
