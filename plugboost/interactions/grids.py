"""The inner loop of the search for pairs. Importing this imports numba."""

import numpy as np

from plugboost.jit import kernel


@kernel
def add_rows(
    first: np.ndarray,
    others: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    grids: np.ndarray,
) -> None:
    """Add each row's derivatives to ``grids[output, other column, its two bins]``."""
    for k in range(len(gradient)):
        for place in range(len(others)):
            grid, other = grids[k, place], others[place]
            for row in range(len(first)):
                grid[first[row], other[row], 0] += gradient[k, row]
                grid[first[row], other[row], 1] += hessian[k, row]
