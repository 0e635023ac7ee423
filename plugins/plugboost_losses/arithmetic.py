"""Small pieces of the losses' formulas."""

import numpy as np


def columns(*outputs: np.ndarray | float) -> np.ndarray:
    """An array by row and output, with each output contiguous. Later ones may be numbers."""
    found = np.empty((len(outputs), np.size(outputs[0])))
    for column, values in zip(found, outputs, strict=True):
        column[:] = values
    return found.T


def softplus(x: np.ndarray) -> np.ndarray:
    """``log(1 + exp(x))``, in half the time of scipy's ``log_expit`` or numpy's ``logaddexp``."""
    return np.log1p(np.exp(-np.abs(x))) + np.maximum(x, 0)
