"""`plugboost.Step.estimate` for any function of sums of curves, such as a network.

The sums along a chain are running totals, so no link looks its cells up again.
"""

from collections.abc import Callable

import numpy as np

from plugboost_smooth.basis import blocks
from plugboost_smooth.blas import serial_blas
from plugboost_smooth.curves import Curves

BATCH_LINKS = 1024  # Their sums in two layers stay in a core's own cache.


@serial_blas()
def estimate_from_sums(
    function: Callable[[np.ndarray], np.ndarray],
    inputs: Curves,
    coef: np.ndarray,
    X: np.ndarray,
    background: np.ndarray,
    orders: np.ndarray,
) -> np.ndarray:
    """For ``function(inputs.features(X) @ coef)``, in single precision."""
    from plugboost_smooth import chains

    if len(coef) != inputs.n_features:
        raise ValueError(f"{inputs.n_features} features cannot take the shape {coef.shape}.")
    slots, shares = inputs.locate(np.vstack([X, background]))
    slots, shares = slots.T.copy(), shares.T.astype(np.float32, "C")
    table = np.array(coef, np.float32, order="C")
    turns, width = np.argsort(np.argsort(orders)[:, inputs.columns]), len(inputs.columns)
    n_others = min(max(BATCH_LINKS // (width + 1), 1), len(background))
    n_rows = max(BATCH_LINKS // ((width + 1) * n_others), 1)
    cells = np.empty(n_rows * n_others * (width + 1), np.int64)
    sums, parts = np.empty((len(cells), 2, table.shape[1]), np.float32), []
    for rows in blocks(len(X), n_rows):
        own, totals = np.arange(len(X))[rows], []
        for others in blocks(len(background), n_others):
            both = np.append(own, np.arange(len(X), len(slots))[others])
            given = slots[both], shares[both], len(own), turns[others].copy(), table
            count = chains.links(*given, sums, cells)
            # The reverse chain has the other row's columns, and the opposite changes.
            found = function(sums[:count].reshape(2 * count, -1))
            changes, bins = np.diff(found[::2] - found[1::2], axis=0), cells[1:count] + 1
            totals.append([np.bincount(bins, each, len(own) * width + 1)[1:] for each in changes.T])
        parts.append(np.sum(totals, axis=0).T.reshape(len(own), width, -1))
    values = np.zeros((*X.shape, parts[0].shape[2]))
    values[:, inputs.columns] = np.concatenate(parts)
    return values / (2 * len(background))
