"""The learner ``network``: each round trains one network further, on the round's derivatives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.curves import Curves
from plugboost_smooth.evidence import Evidence
from plugboost_smooth.kernel import coordinates_for
from plugboost_smooth.network.descent import Descent
from plugboost_smooth.network.step import Networks, Weights, after_first
from plugboost_smooth.rows import SAMPLE_ROWS, FoldRows

MAX_RAMPS, MAX_CELLS = 192, 2**24  # In all columns together; and times the rows.
RAMP_HEIGHT = 0.3  # Beside a number's spread of 1, so that the network prefers a smooth curve.
BATCH_ROWS, MIN_UPDATES = (64, 512), 32  # A round is a pass over the rows, or else so many updates.
MEMORY = 0.8  # The network that predicts is a running mean of the rounds' networks.
# Of the first hessian. Where a log loss is flat, its quadratic model lets a row drift for ever.
DAMPING = 0.2


@dataclass(eq=False, repr=False)
class Network(pb.Learner):
    """A small neural network. It ignores ``col_sampling``, and does best at a learning rate of 1.

    Args:
        width: The units of a hidden layer.
        depth: The number of hidden layers.
    """

    width: int = 64
    depth: int = 2
    takes = frozenset({"missing", "infinity", "categories", "weights"})

    def __post_init__(self) -> None:
        pb.check_number("width", self.width, 1, 4096, integer=True)
        pb.check_number("depth", self.depth, 1, 16, integer=True)

    @serial_blas()
    def prepare(self, data: pb.Data) -> pb.Proposer:
        return Training(data, [self.width] * self.depth)


def _inputs(rows: FoldRows) -> tuple[Curves, sparse.csr_array, np.ndarray]:
    """Curves, a matrix from their features to the inputs, and the curve of each input.

    Beside its value, a number has ramps between its quantiles, from which sharp bends can be made.
    """
    data, some = rows.data, rows.sample(SAMPLE_ROWS)
    weight = None if data.weight is None else data.weight[some]
    few = FoldRows(replace(data, X=data.X[some], gradient=data.gradient[some], weight=weight))
    curves, coordinates = coordinates_for(few, Evidence(few))
    n_each = min(MAX_RAMPS, MAX_CELLS // rows.count) // max(np.sum(~curves.is_category), 1)
    parts = []
    for own, is_category in zip(
        np.split(coordinates, curves.starts[1:-1]), curves.is_category, strict=True
    ):
        own, n_gaps = own[:, own.any(axis=0)], len(own) - 2
        if not is_category and (n_ramps := min(n_each, n_gaps)) > 1:
            places = np.append(np.linspace(0, n_ramps, n_gaps + 1), n_ramps / 2)
            own = np.hstack([own, RAMP_HEIGHT * np.clip(places[:, None] - range(n_ramps), 0, 1)])
        parts.append(own if own.size else np.zeros((len(own), 1)))
    curve = np.repeat(np.arange(len(parts)), [own.shape[1] for own in parts])
    return curves, sparse.csr_array(sparse.block_diag(parts, dtype=np.float32)), curve


class Training(pb.Proposer):
    """Proposes the change from the last network that was kept to a better one.

    Attributes:
        unit: For each output, the raw score that a network's output of 1 stands for.
    """

    def __init__(self, data: pb.Data, sizes: list[int]) -> None:
        rows, self.X, self.seed = FoldRows(data), data.X, data.seed
        self.curves, self.embedding, curve = _inputs(rows)
        Z = (self.curves.features(data.X, np.float32) @ self.embedding).toarray()
        self.centre = (rows.capped.astype(np.float32) @ Z) / np.float32(rows.count)
        Z -= self.centre
        self.descent = Descent(Z, curve, [*sizes, len(data.unit)])
        self.hessian = np.outer(rows.weight / rows.weight.mean(), data.unit)
        newton = data.gradient / self.hessian
        largest = np.abs(newton).max(axis=0, initial=1e-300)
        self.unit = largest * np.sqrt(rows.capped @ (newton / largest) ** 2 / rows.count)
        self.unit[self.unit == 0] = self.unit.max() or 1.0
        self.kept: Weights | None = None
        self.output = np.zeros(data.gradient.shape)
        self._proposed: tuple[Weights, np.ndarray] | None = None

    @serial_blas()
    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: pb.Sample) -> pb.Proposal:
        mean_hessian = self.hessian.mean(axis=0)
        if not np.allclose(hessian, self.hessian, atol=0):
            hessian = hessian + DAMPING * self.hessian
        curvature = hessian / mean_hessian
        slope = gradient / mean_hessian / self.unit - curvature * self.output
        if self.kept is None or self.kept.state is None:
            latest, mean = np.tile(self.descent.start(np.random.default_rng(self.seed)), (2, 1))
        else:
            latest, mean = self.kept.state.copy()
        derivatives = (np.ascontiguousarray(own, np.float32) for own in (slope, curvature))
        recent = self.descent.run(latest, _batches(len(slope), sample), *derivatives)
        memory = 0 if self.kept is None else min(MEMORY, sample.round / (sample.round + 3))
        mean = recent + memory * (mean - recent)

        first, *layers = self.descent.layers(mean)
        # Every row's features sum to the number of columns, which carries the bias.
        bias = (first[-1] - self.centre @ first[:-1]) / len(self.curves.columns)
        weights = Weights(
            self.curves, self.embedding @ first[:-1] + bias, layers, np.array([latest, mean])
        )
        output = after_first(self.descent.Z @ first[:-1] + first[-1], layers).astype(np.float64)
        self._proposed = weights, output
        parts = [(weights, self.unit)] + ([] if self.kept is None else [(self.kept, -self.unit)])
        return pb.Proposal(Networks(parts), (output - self.output) * self.unit, newton=True)

    def accepted(self, proposal: pb.Proposal) -> None:
        if not isinstance(proposal.step, Networks):  # Under interactions, it was made a table.
            return
        weights, unit = proposal.step.parts[0]
        if self._proposed is not None and weights is self._proposed[0]:
            self.kept, self.output = self._proposed
        # In a warm start, training goes on only on the rows that it began on.
        elif weights.state is not None and np.array_equal(unit, self.unit):
            is_same = np.array_equal(weights.inputs.knots, self.curves.knots, equal_nan=True)
            if is_same and weights.state.shape[1] == self.descent.size:
                self.kept, self.output = weights, weights.predict(self.X)

    def watch(self, X: Any) -> Callable[[Any], np.ndarray]:
        output = lru_cache(3)(lambda weights: weights.predict(X))
        return lambda step: np.sum([output(own) * factor for own, factor in step.parts], axis=0)


def _batches(n_rows: int, sample: pb.Sample) -> np.ndarray:
    """The rows of each update. The first rounds are short: a small table is soon overfitted."""
    rng, rows = np.random.default_rng(sample.seed), sample.rows
    rows = np.arange(n_rows) if rows is None else rows
    size = int(np.clip(len(rows) // MIN_UPDATES, *BATCH_ROWS))
    count = max(min(MIN_UPDATES, 8 + 2 * sample.round), len(rows) // size)
    passes = [rng.permutation(rows) for _ in range(-(-count * size // len(rows)))]
    return np.concatenate(passes)[: count * size].reshape(count, size)
