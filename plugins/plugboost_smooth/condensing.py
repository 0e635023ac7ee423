"""The mean of several folds' kernels, on fewer landmarks.

The folds learn much the same function, and any one's landmarks can show most of it. So the mean is
fitted by least squares on the first landmarks of the first folds, which are spread over the table
in any case: on as few as bring its error on other rows within the tolerance.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from plugboost_smooth.basis import blocks
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.landmarks import Landmarks

FEWEST = 600  # Landmarks of all folds together. Fewer cost little time as they are.
MOST = 1024  # Kept landmarks. The work grows with their cube.
MOST_SHARE = 0.65  # Of the landmarks. Saving less is not worth that work.
MAX_CELLS = 2**25  # Similarities that are held at once.
CHECK_ROWS, ROWS_A_LANDMARK = 768, 4
BLOCK_COLUMNS = 512  # Of rounds and outputs, whose values on all rows are held at once.
RIDGE = 1e-8  # In squared similarities. Below it, coefficients grow and the error no longer falls.
# Boosting leaves a kernel's finest detail much shrunken, so to lose some costs far more than its
# square. The finest half of what is kept is made stronger instead, by this many times the lost
# variance: its own is less shrunken.
AMENDS = 2.0
TILE = 32  # Prediction takes so many landmarks at once.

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
    n_rows = min(len(tolerance), MAX_CELLS // total)
    most = min(MOST, int(MOST_SHARE * total), (n_rows - CHECK_ROWS) // ROWS_A_LANDMARK)
    if most < TILE or not (tolerance > 0).all():
        return None
    unit = np.median(tolerance, axis=0)  # In which single precision has range enough.
    coefs = [(coef / unit).astype(np.float32) for coef in coefs]
    features = [np.zeros((0, basis.n_features), np.float32) for basis in bases]
    wanted = min(bases[0].n_features, most)
    while True:
        more = slice(len(features[0]), CHECK_ROWS + ROWS_A_LANDMARK * wanted)
        features = [
            np.vstack([known, basis.features(X[more], np.float32)])
            for known, basis, X in zip(features, bases, seen, strict=True)
        ]
        fit = _LeastSquares(features, wanted, tolerance[: more.stop] / unit)
        counts, errors = fit.errors([coef.sum(axis=1) for coef in coefs])
        if errors[-1] <= 1:
            break
        needed = wanted * errors[-1]  # The error falls about as the landmarks grow.
        if wanted == most or not needed <= 1.25 * most:
            return None
        wanted = min(math.ceil(1.25 * needed), most)
    place = np.argmax((errors <= 1) & ((counts % TILE == 0) | (counts == wanted)))
    lost, finest = errors[place] ** 2, errors[place // 2] ** 2 - errors[place] ** 2
    stress = min(AMENDS * lost / finest, 1.0) if finest > 0 else 0.0
    found, intercepts = fit.solve([c.reshape(len(c), -1) for c in coefs], counts[place], stress)
    found, intercepts = (own.reshape(-1, *coefs[0].shape[1:]) * unit for own in (found, intercepts))
    parts = np.split(found, np.cumsum([basis.n_features for basis in bases[:-1]]))
    kept = [(basis, part) for basis, part in zip(bases, parts, strict=True) if len(part)]
    return [(replace(b, points=b.points[: len(part)]), part) for b, part in kept], intercepts[0]


class _LeastSquares:
    """Fits on the first of all folds' features. One factor serves any number up to `count`."""

    def __init__(self, features: list[np.ndarray], count: int, tolerance: np.ndarray) -> None:
        self.features, self.tolerance = features, tolerance[:CHECK_ROWS, None]
        self.weight = (tolerance**-2.0).mean(axis=1).astype(np.float32)
        self.weight[:CHECK_ROWS] = 0
        self.weight /= self.weight.sum()
        firsts = np.cumsum([0, *(own.shape[1] for own in features[:-1])])
        pairs = zip(features, firsts, strict=True)
        design = np.hstack([own[:, : max(count - first, 0)] for own, first in pairs])
        self.mean = self.weight @ design
        design -= self.mean
        self.check, self.design = np.split(design, [CHECK_ROWS])
        self.root = np.sqrt(self.weight[CHECK_ROWS:, None])
        self.design *= self.root
        precise = self.design.astype(np.float64)
        system = precise.T @ precise
        system[np.diag_indices_from(system)] += RIDGE
        self.factor = linalg.cholesky(system, lower=True, overwrite_a=True, check_finite=False)

    def _target(self, coefs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The folds' sum: its mean, the rest on the checked rows, and the rest's moments."""
        values = np.zeros((len(self.weight), coefs[0].shape[1]), np.float32)
        for own, coef in zip(self.features, coefs, strict=True):
            values += own @ coef
        mean = self.weight @ values
        checked, fitted = np.split(values - mean, [CHECK_ROWS])
        return mean, checked, self.design.T @ (fitted * self.root)

    def errors(self, coefs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Numbers of features, and for each the fit's root mean square error in tolerances."""
        _, checked, moments = self._target(coefs)
        half = linalg.solve_triangular(self.factor, moments, lower=True)
        counts = np.append(np.arange(TILE // 2, len(half), TILE // 2), len(half))
        first = (np.arange(len(half))[:, None] < counts)[:, :, None] * half[:, None]
        coef = linalg.solve_triangular(
            self.factor, first.reshape(len(half), -1), lower=True, trans="T"
        )
        found = (self.check @ coef.astype(np.float32)).reshape(CHECK_ROWS, len(counts), -1)
        errors = (found - checked[:, None]) / self.tolerance
        return counts, np.sqrt(np.square(errors).mean(axis=(0, 2)))

    def solve(
        self, coefs: list[np.ndarray], count: int, stress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of `count` features, and intercepts, for each column of the `coefs`.

        What the later half of them adds to the earlier is increased by the share `stress`.
        """
        runs = blocks(coefs[0].shape[1], BLOCK_COLUMNS)
        targets = [self._target([coef[:, run] for coef in coefs])[::2] for run in runs]
        means, moments = map(np.hstack, zip(*targets, strict=True))
        factor = self.factor[:count, :count]
        half = linalg.solve_triangular(factor, moments[:count], lower=True)
        half[count // 2 :] *= 1 + stress
        found = linalg.solve_triangular(factor, half, lower=True, trans="T")
        return found, means - self.mean[:count] @ found
