"""Which rows a rough search looks at: all of a small leaf, and a sample of a large one."""

from typing import TYPE_CHECKING

import numpy as np

from plugboost.base.arrays import ONE, Index
from plugboost.base.team import CHUNK_CELLS, chunks

if TYPE_CHECKING:
    from plugboost.line_searchers.line import Line

ROWS_PER_LEAF = 400  # A rough search sees this many rows of a leaf: an error of a twentieth.
GLANCE_ROWS = 64  # For each leaf. Any chances give an unbiased estimate, so rough sizes will do.
# Drawing anew each round would cost more than the search, so rounds share these, at an offset.
_DRAWS = np.random.default_rng(0).random(2 * CHUNK_CELLS)
_DRAW_STRIDE = 7919  # Odd, so that the offsets of 65,536 rounds all differ.


def rows_to_search(
    line: "Line", moving: np.ndarray, outputs: list[int], exact: bool
) -> tuple[Index, np.ndarray | None]:
    """Rows, and the inverse of each one's chance of being among them (None if certain)."""
    sampled = line.sample.rows
    if line.objective.scope != "row":
        if sampled is None:
            return slice(None), None
        return slice(None), np.bincount(sampled, minlength=len(line.raw)) * 1.0
    n_rows, n_moving = len(line.raw if sampled is None else sampled), np.count_nonzero(moving)
    few = line.team.is_local and n_rows < 2 * ROWS_PER_LEAF * n_moving
    if moving.ndim == 1 or exact or (few and 2 * n_moving > moving.size):
        return line.rows, None
    from plugboost.line_searchers.kernels import draw_rows  # numba is slow to import.

    span = slice(outputs[0], outputs[-1] + 1)
    # A row may matter to a slope by its gradient now, and by a usual one later.
    usual = line.objective.calibration.gradient_size[span]

    def columns(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = part if sampled is None else sampled[part]
        weight = ONE if line.weight is None else line.weight[rows]
        return line.leafy.leaves.T[span, rows], line.gradient.T[span, rows], weight

    stride = n_rows // (GLANCE_ROWS * moving.shape[1]) | 1
    leaves, gradient, weight = columns(slice(None, None, stride))
    masses = np.abs(gradient) + np.multiply.outer(usual, weight)
    seen = np.array(
        [np.bincount(*own, moving.shape[1]) for own in zip(leaves, masses, strict=True)]
    )
    rates = ROWS_PER_LEAF * moving[span] / np.maximum(seen * stride, 1e-200)
    draws = _DRAWS[line.sample.round * _DRAW_STRIDE % CHUNK_CELLS :]

    def draw(part: slice) -> tuple[np.ndarray, np.ndarray]:
        kept, boost = draw_rows(draws[: part.stop - part.start], *columns(part), usual, rates)
        return kept + part.start, boost

    kept, boost = map(np.concatenate, zip(*line.team.map(draw, chunks(n_rows)), strict=True))
    return kept if sampled is None else sampled[kept], boost
