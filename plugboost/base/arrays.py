"""Arrays as components get them."""

from typing import Any, TypeAlias

import numpy as np

# A numpy array or a scipy CSR array. scipy has no types, so a union would say no more than this.
Matrix: TypeAlias = Any
# A run of rows, or their positions.
Index: TypeAlias = slice | np.ndarray
ONE = np.ones(1)  # For a kernel, in place of weights that are all equal.


def read_only(array: np.ndarray) -> np.ndarray:
    """A view through which a component cannot change the fit's memory, or the user's."""
    view = array.view()
    view.setflags(write=False)
    return view


def all_finite(values: np.ndarray) -> bool:
    """Counting is quicker to start than ``all``, which tells on the short arrays of a round."""
    return int(np.count_nonzero(np.isfinite(values))) == values.size


def clip(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Clip in place, without the checks that make `numpy.clip` slow on short arrays."""
    return np.minimum(np.maximum(values, low, out=values), high, out=values)
