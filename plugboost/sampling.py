"""The `gradient` sampler's pass over all rows, compiled: numpy takes longer than a tree."""

import numpy as np

from plugboost.base.arrays import read_only
from plugboost.jit import kernel

BLOCK_ROWS = 32_768  # Their sizes stay in the cache from one kernel to the next.


def draw_by_size(
    columns: list[np.ndarray], scales: np.ndarray, draws: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose length in the scaled `columns` is above their draw, and their weights.

    Lengths are rounded to whole `levels`, so that a weight is exactly the inverse of a chance.
    """
    rows, weights, n = np.empty(len(draws) + 1, np.intp), np.empty(len(draws) + 1), 0
    pairs = list(zip(columns, scales, strict=True))
    varying = [(column, scale) for column, scale in pairs if column.strides[0]]
    shared = sum((column[0] * scale) ** 2 for column, scale in pairs if not column.strides[0])
    for first in range(0, len(draws), BLOCK_ROWS):
        block = slice(first, first + BLOCK_ROWS)
        squares = np.full(len(draws[block]), shared, np.float64)
        for column, scale in varying:
            _add_squares(read_only(np.ascontiguousarray(column[block], np.float64)), scale, squares)
        n += _draw(squares, draws[block], levels, first, rows[n:], weights[n:])
    if not n:  # A sample cannot be empty.
        return np.array([draws.argmin()]), np.full(1, float(len(draws)))
    return rows[:n], weights[:n]


@kernel
def _add_squares(values: np.ndarray, scale: float, squares: np.ndarray) -> None:
    for i in range(len(values)):
        squares[i] += (values[i] * scale) * (values[i] * scale)


@kernel
def _draw(
    squares: np.ndarray,
    draws: np.ndarray,
    levels: int,
    first: int,
    rows: np.ndarray,
    weights: np.ndarray,
) -> np.int64:
    n = np.uint64(0)
    for i in range(len(squares)):  # Every row is written, and a drawn one is kept: no branch.
        rows[n], least = i, draws[i] + 0.5
        n += np.uint64((least * least <= squares[i]) | (draws[i] == 0))
    for i in range(np.int64(n)):
        weights[i] = squares[rows[i]]
        rows[i] += first
    for i in range(np.int64(n)):
        chance = np.floor(np.sqrt(weights[i]) + 0.5)
        weights[i] = levels / (1.0 if chance < 1 else chance if chance < levels else levels)
    return np.int64(n)
