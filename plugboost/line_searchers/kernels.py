"""The pass over all rows that thins them for a search, compiled."""

import numpy as np

from plugboost.jit import kernel


@kernel
def draw_rows(
    draws: np.ndarray,
    leaves: np.ndarray,
    gradient: np.ndarray,
    weight: np.ndarray,
    usual: np.ndarray,
    rates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose draw is below their chance, and the inverse of those chances.

    A row's chance is its mass times its leaf's rate, in the output where that is highest. The
    arrays of two dimensions go by output first, and `weight` may have one entry for all rows.
    """
    chance = np.zeros(len(draws))
    for output in range(len(rates)):
        own_leaves, own_gradient, own_rates = leaves[output], gradient[output], rates[output]
        floor = usual[output]
        for row in range(len(draws)):
            mass = abs(own_gradient[row]) + floor * (weight[row] if len(weight) > 1 else weight[0])
            chance[row] = max(chance[row], mass * own_rates[np.uintp(own_leaves[row])])
    kept, count = np.empty(len(draws), np.intp), 0
    for row in range(len(draws)):  # Without a branch, which could not be foreseen.
        kept[np.uintp(count)] = row
        count += draws[row] < chance[row]
    for place in range(count):
        chance[place] = 1 / min(chance[kept[place]], 1.0)
    return kept[:count], chance[:count]
