"""The mean of several folds' kernels, on fewer landmarks.

The folds learn much the same function, and any one's landmarks can show most of it. So the mean is
fitted by least squares on the first landmarks of the first folds, which are spread over the table
in any case: on as few as bring its error on other rows within the tolerance.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from plugboost_smooth.basis import blocks
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.landmarks import Landmarks

FEWEST = 600  # Landmarks of all folds together. Fewer cost little time as they are.
MOST = 1024  # Kept landmarks. The work grows with their cube.
MOST_SHARE = 0.55  # Of the landmarks. Saving less is not worth that work.
BLOCK_ROWS = 768  # The first block checks the fit to the others.
ROWS_A_LANDMARK = 3.5
RIDGE = 1e-8  # In squared similarities. Below it, coefficients grow and the error no longer falls.
TILE = 32  # Prediction takes so many landmarks at once.

Block = Callable[[slice, int], tuple[np.ndarray, np.ndarray]]
Fit = list[tuple[Landmarks, np.ndarray]]


@serial_blas()
def condense(
    bases: Sequence[Landmarks],
    coefs: Sequence[np.ndarray],
    seen: Sequence[np.ndarray],
    tolerance: np.ndarray,
) -> tuple[Fit, np.ndarray] | None:
    """Some of the first bases, with coefficients, and intercepts; or None if nothing is saved.

    Args:
        coefs: For each basis, ``[landmark, round, output]``.
        seen: For each basis, its view of the same rows.
        tolerance: As in `plugboost.Step.condense`.
    """
    total = sum(basis.n_features for basis in bases)
    most = int(min(MOST, MOST_SHARE * total, (len(tolerance) - BLOCK_ROWS) / ROWS_A_LANDMARK))
    if most < TILE or not (tolerance > 0).all():
        return None
    unit = np.median(tolerance, axis=0)  # In which single precision has range enough.
    flat = [(coef / unit).reshape(len(coef), -1).astype(np.float32) for coef in coefs]

    def block(rows: slice, count: int) -> tuple[np.ndarray, np.ndarray]:
        """A constant and the first `count` features; and each round's scores."""
        design, first = np.ones((len(seen[0][rows]), 1 + count)), 1
        scores = np.zeros((len(design), flat[0].shape[1]))
        for basis, coef, X in zip(bases, flat, seen, strict=True):
            features, place = basis.features(X[rows], np.float32), design[:, first:][:, : len(coef)]
            place[:], first = features[:, : place.shape[1]], first + len(coef)
            scores += np.dot(features, coef)
        return design, scores

    wanted = min(bases[0].n_features, most)
    while True:
        fit = _LeastSquares(block, wanted, tolerance / unit)
        counts = np.append(np.arange(TILE, wanted, TILE), wanted)
        errors = fit.errors(counts)
        if errors[-1] <= 1:
            break
        needed = wanted * errors[-1]  # The error falls about as the landmarks grow.
        if wanted == most or not needed <= 1.1 * most:
            return None
        wanted = min(math.ceil(1.25 * needed), most)
    found = fit.solve(counts[np.argmax(errors <= 1)]).reshape(-1, *coefs[0].shape[1:]) * unit
    parts = np.split(found[1:], np.cumsum([basis.n_features for basis in bases[:-1]]))
    kept = [(basis, part) for basis, part in zip(bases, parts, strict=True) if len(part)]
    return [(replace(b, points=b.points[: len(part)]), part) for b, part in kept], found[0]


class _LeastSquares:
    """Fits on a constant and the first features. One factor serves any number up to `count`."""

    def __init__(self, block: Block, count: int, tolerance: np.ndarray) -> None:
        n_rows = BLOCK_ROWS + int(ROWS_A_LANDMARK * count)
        checked, *fitted = (slice(r.start, min(r.stop, n_rows)) for r in blocks(n_rows, BLOCK_ROWS))
        self.check, self.tolerance = block(checked, count), tolerance[checked, None]
        weight = (tolerance**-2.0).mean(axis=1, keepdims=True)
        root = np.sqrt(weight / weight[BLOCK_ROWS:n_rows].sum())
        system = np.diag(np.append(0.0, np.full(count, RIDGE)))
        moments = np.zeros((1 + count, self.check[1].shape[1]))
        for rows in fitted:
            design, scores = block(rows, count)
            design *= root[rows]
            system += np.dot(design.T, design)
            moments += np.dot(design.T, scores * root[rows])
        self.upper = np.linalg.cholesky(system).T
        self.half = linalg.solve_triangular(self.upper, moments, trans="T", check_finite=False)

    def errors(self, counts: np.ndarray) -> np.ndarray:
        """With so many features, the root mean square error of all rounds' sum, in tolerances."""
        (design, scores), n_outputs = self.check, self.tolerance.shape[2]
        half, target = (a.reshape(len(a), -1, n_outputs).sum(axis=1) for a in (self.half, scores))
        first = (np.arange(len(half))[:, None] <= counts)[:, :, None] * half[:, None]
        coef = linalg.solve_triangular(self.upper, first.reshape(len(half), -1), check_finite=False)
        found = np.dot(design, coef).reshape(len(design), len(counts), n_outputs)
        return np.sqrt(np.square((found - target[:, None]) / self.tolerance).mean(axis=(0, 2)))

    def solve(self, count: int) -> np.ndarray:
        """The intercepts, and then the coefficients of `count` features."""
        own = slice(1 + count)
        return linalg.solve_triangular(self.upper[own, own], self.half[own], check_finite=False)
