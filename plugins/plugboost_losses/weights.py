"""Sample weights, as compiled kernels take them."""

from typing import Any

import numpy as np


def row_weights(weight: Any, n_rows: int) -> np.ndarray:
    """A new float64 array with a weight for each row. None gives ones."""
    weight = np.ones(n_rows) if weight is None else np.array(weight, dtype=np.float64)
    if weight.shape != (n_rows,):
        raise ValueError(f"The weights must have shape {(n_rows,)}, not {weight.shape}.")
    return weight
