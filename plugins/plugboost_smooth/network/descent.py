"""A network's parameters while it trains: their layout in one float32 vector, and their start."""

import math
from itertools import pairwise

import numpy as np

ADAM_RATE = 3e-3
SCALE_RATE = 10 * ADAM_RATE  # Each column has a scale, which learns fast to mute a useless one.
FIRST_SIZE, BIAS_SIZE = 0.3, 0.3  # The first sums start small, so the network starts nearly linear.


class Descent:
    """Knows the layout of the parameters: each layer's matrix with its bias, then the scales.

    Args:
        Z: The training rows' inputs, centred.
        column: The table's column, from 0, that each input is made from.
        sizes: The units of each layer, the outputs included.
    """

    def __init__(self, Z: np.ndarray, column: np.ndarray, sizes: list[int]) -> None:
        self.Z, self.column = np.ascontiguousarray(Z), column
        self.shapes = [(a + 1, b) for a, b in pairwise([Z.shape[1], *sizes])]
        self.ends = np.cumsum([a * b for a, b in self.shapes]).tolist()
        self.layout = np.column_stack([[0, *self.ends[:-1]], [Z.shape[1], *sizes[:-1]], sizes])
        self.size = self.ends[-1] + column[-1] + 1
        rates = np.zeros(self.size, np.float32)
        (*hidden, last), scales = self.split(rates)
        last[:], scales[:] = ADAM_RATE, SCALE_RATE
        for layer in hidden:
            layer[-1] = ADAM_RATE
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
        from plugboost_smooth.network.kernels import descend

        mean = np.zeros(self.size, np.float32)
        descend(
            values, self.layout, self.by_adam, self.rates, self.Z, self.ends[-1] + self.column,
            batches, slope, curvature, mean,
        )  # fmt: skip
        return mean
