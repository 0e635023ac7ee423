"""Arrays as components get them."""

import math
from typing import Any, TypeAlias

import numpy as np

# A numpy array or a scipy CSR array. scipy has no types, so a union would say no more than this.
Matrix: TypeAlias = Any
# A run of rows, or their positions.
Index: TypeAlias = slice | np.ndarray
# One number for all, or one for each.
Numbers: TypeAlias = float | np.ndarray

FEW = 64  # Python goes through so many numbers before numpy has begun, and keeps the GIL meanwhile.
ONE = np.ones(1)  # For a kernel, in place of weights that are all equal.


def read_only(array: np.ndarray) -> np.ndarray:
    """A view through which a component cannot change the fit's memory, or the user's."""
    view = array.view()
    view.setflags(write=False)
    return view


def all_finite(values: np.ndarray) -> bool:
    """Without numpy's reductions, which take longer to start than a round's short arrays do."""
    if values.size <= FEW:
        return all(map(math.isfinite, values.ravel().tolist()))
    return int(np.count_nonzero(np.isfinite(values))) == values.size


def largest(values: np.ndarray) -> float:
    """``values.max()`` of an array without NaN: likewise."""
    cells = values.ravel("K")
    return max(cells.tolist()) if len(cells) <= FEW else cells.item(cells.argmax())


def clip(values: np.ndarray, low: Numbers, high: Numbers) -> np.ndarray:
    """Clip in place, without the checks that make `numpy.clip` slow on short arrays."""
    return np.minimum(np.maximum(values, low, out=values), high, out=values)
