"""Stochastic gradient descent on a network's parameters, which lie in one float32 vector.

Hidden layers move along their momentum with all singular values made about equal (Muon). On small
tables that generalises better than Adam, which moves only the few other parameters.
"""

import math
from itertools import pairwise

import numpy as np

from plugboost_smooth.network.step import gate

MUON_RATE, MOMENTUM = 0.02, 0.9
QUINTIC, N_PASSES = (3.4445, -4.775, 2.0315), 4  # Muon's Newton-Schulz iteration.
ADAM_RATE, FIRST_MEMORY, SECOND_MEMORY = 3e-3, 0.8, 0.95
SCALE_RATE = 10 * ADAM_RATE  # Each column has a scale, which learns fast to mute a useless one.
DECAY = 1e-3  # Of each weight, at each update.
WARM_UP = 4  # Updates. Adam starts afresh each round, and its first steps are mere signs.
FIRST_SIZE, BIAS_SIZE = 0.3, 0.3  # The first sums start small, so the network starts nearly linear.


class Descent:
    """Knows the layout of the parameters: each layer's matrix with its bias, then the scales.

    Args:
        Z: The training rows' inputs, centred.
        column: The table's column, from 0, that each input is made from.
        sizes: The units of each layer, the outputs included.
    """

    def __init__(self, Z: np.ndarray, column: np.ndarray, sizes: list[int]) -> None:
        self.Z, self.column = Z, column
        self.shapes = [(a + 1, b) for a, b in pairwise([Z.shape[1], *sizes])]
        self.ends = np.cumsum([a * b for a, b in self.shapes]).tolist()
        self.size = self.ends[-1] + column[-1] + 1
        rates, self.kept = np.zeros(self.size, np.float32), np.ones(self.size, np.float32)
        (*hidden, last), scales = self.split(rates)
        last[:], scales[:] = ADAM_RATE, SCALE_RATE
        for layer in hidden:
            layer[-1] = ADAM_RATE
        for layer in self.split(self.kept)[0]:
            layer[:-1] -= DECAY
        self.by_adam = np.flatnonzero(rates)
        self.rates = rates[self.by_adam]

    def split(self, values: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        *layers, scales = np.split(values, self.ends)
        return [own.reshape(shape) for own, shape in zip(layers, self.shapes, strict=True)], scales

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """Parameters whose output is zero."""
        values = np.zeros(self.size, np.float32)
        (first, *later), scales = self.split(values)
        spread = math.sqrt(np.einsum("ij,ij->", self.Z, self.Z) / len(self.Z)) or 1.0
        first[:-1] = rng.normal(0, FIRST_SIZE / spread, first[:-1].shape)
        first[-1], scales[:] = rng.normal(0, BIAS_SIZE, first.shape[1]), 1
        for layer in later[:-1]:
            layer[:-1] = rng.normal(0, len(layer) ** -0.5, layer[:-1].shape)
        return values

    def layers(self, values: np.ndarray) -> list[np.ndarray]:
        """Copies, with the scales multiplied into the first."""
        layers, scales = self.split(values.copy())
        layers[0][:-1] *= scales[self.column, None]
        return layers

    def run(
        self, values: np.ndarray, batches: np.ndarray, slope: np.ndarray, curvature: np.ndarray
    ) -> np.ndarray:
        """Move `values` in place, and return their mean over the later half of the `batches`.

        A row's loss has the gradient ``slope + curvature * output``.
        """
        gradient, momentum, mean = np.zeros((3, self.size), np.float32)
        (layers, scales), (slopes, by_scale) = self.split(values), self.split(gradient)
        hidden = [(a[:-1], b[:-1]) for a, b in zip(layers, self.split(momentum)[0], strict=True)]
        squares = np.zeros(len(self.by_adam), np.float32)
        first = squares.copy()
        for count, rows in enumerate(batches, 1):
            factors = scales[self.column, None]
            _backpropagate(layers, factors, self.Z[rows], slope[rows], curvature[rows], slopes)
            by_input = np.einsum("ij,ij->i", slopes[0][:-1], layers[0][:-1])
            by_scale[:] = np.bincount(self.column, by_input)
            slopes[0][:-1] *= factors
            values *= self.kept
            momentum *= MOMENTUM
            momentum += gradient
            for weights, direction in hidden[:-1]:
                weights -= MUON_RATE * _orthogonalised(direction)
            own = gradient[self.by_adam]
            first += (1 - FIRST_MEMORY) * (own - first)
            squares += (1 - SECOND_MEMORY) * (own * own - squares)
            length = math.sqrt(1 - SECOND_MEMORY**count) / (1 - FIRST_MEMORY**count)
            length *= min(count / WARM_UP, 1)
            values[self.by_adam] -= length * self.rates * first / (np.sqrt(squares) + 1e-6)
            if (n_summed := count - len(batches) // 2) > 0:
                mean += values
        return mean / n_summed


def _backpropagate(
    layers: list[np.ndarray],
    factors: np.ndarray,
    Z: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    out: list[np.ndarray],
) -> None:
    """Put into `out` the gradient by each layer, with the first one's rows times `factors`."""
    inputs, rises = [Z], []
    z = Z @ (layers[0][:-1] * factors) + layers[0][-1]
    for layer in layers[1:]:
        opening = gate(z)
        inputs.append(z * opening)
        rises.append(opening + 2 * inputs[-1] * (1 - opening))
        z = inputs[-1] @ layer[:-1] + layer[-1]
    back = slope + curvature * z
    for i in reversed(range(len(layers))):
        np.dot(inputs[i].T, back, out=out[i][:-1])
        back.sum(axis=0, out=out[i][-1])
        if i:
            back = np.dot(back, layers[i][:-1].T) * rises[i - 1]


def _orthogonalised(matrix: np.ndarray) -> np.ndarray:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix, (a, b, c) = matrix / (float(np.linalg.norm(matrix)) + 1e-12), QUINTIC
    for _ in range(N_PASSES):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * (gram @ gram)) @ matrix
    return matrix
