"""Ridge regression whose lines and curves may only rise, or only fall."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

TINY = 1e-12  # Of the largest eigenvalue: below it, a direction is rounding.


@dataclass(frozen=True, eq=False)
class Chain:
    """Features whose coefficients, times `direction`, never fall. A lone one is not below 0."""

    features: np.ndarray
    direction: int


class Constraints:
    """Turns the free solution into the constrained one, by the dual problem.

    With ``A @ free = moments``, the coefficients nearest to `free` in the norm of `A`, among those
    with ``D @ coef >= 0``, are ``free + solve(D.T) @ prices`` for some prices that are not
    negative. Those are a least squares problem with one unknown for each constraint.

    Args:
        solve: Applies the inverse of `A` to each column.
    """

    def __init__(
        self, chains: Sequence[Chain], n_features: int, solve: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.chains = chains
        self.normals = np.zeros((sum(max(len(c.features) - 1, 1) for c in chains), n_features))
        rows = iter(self.normals)
        for chain in chains:
            for place in range(len(chain.features) > 1, len(chain.features)):
                row = next(rows)
                row[chain.features[place - 1]] = -chain.direction
                row[chain.features[place]] = chain.direction
        self.moves = solve(self.normals.T)
        products = self.normals @ self.moves
        self.scale = 1 / np.sqrt(np.maximum(products.diagonal(), 1e-300))
        sizes, axes = linalg.eigh(products * np.outer(self.scale, self.scale))
        roots = np.sqrt(np.maximum(sizes, TINY * max(sizes.max(), 1)))[:, None]
        self.root, self.inverse_root = axes.T * roots, axes.T / roots

    def __call__(self, free: np.ndarray) -> np.ndarray:
        coef = free.copy()
        for own in coef.T:
            slack, size = self.scale * (self.normals @ own), np.abs(own).max()
            if (slack < 0).any():
                target = -self.inverse_root @ (slack / size)
                prices = optimize.nnls(self.root, target, maxiter=100 * len(slack))[0]
                own += self.moves @ (prices * self.scale * size)
            for chain in self.chains:  # Rounding must not turn a flat stretch the wrong way.
                values = own[chain.features] * chain.direction
                values = np.maximum.accumulate(values) if len(values) > 1 else values.clip(0)
                own[chain.features] = values * chain.direction
            # A line search would stretch what rounding leaves of a step that is all forbidden.
            own *= np.abs(own).max() > 1e-9 * size
        return coef
