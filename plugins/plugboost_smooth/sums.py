"""`plugboost.Step.estimate` for any function of sums of curves, such as a network.

The sums along a chain are running totals, so no link looks its cells up again.
"""

from collections.abc import Callable

import numpy as np

from plugboost_smooth.blas import serial_blas
from plugboost_smooth.curves import Curves


@serial_blas()
def estimate_from_sums(
    function: Callable[[np.ndarray], np.ndarray],
    inputs: Curves,
    coef: np.ndarray,
    X: np.ndarray,
    background: np.ndarray,
    orders: np.ndarray,
) -> np.ndarray:
    """For ``function(inputs.features(X) @ coef)``, in the precision of `coef`."""
    slots, shares = inputs.locate(np.vstack([X, background]))
    shares = shares.astype(coef.dtype)[:, :, None]

    def terms(rows: int | slice) -> np.ndarray:
        below, share = slots[:, rows], shares[:, rows]
        return coef[below] * (1 - share) + coef[below + (share[..., 0] > 0)] * share

    # Arrays go by link, and then by background row.
    turns, others = np.argsort(orders)[:, inputs.columns].argsort().T, np.arange(len(background))
    absent = terms(slice(len(X), None))
    starts, absent = absent.sum(axis=0), absent[turns, others]
    at_starts = function(starts)
    values = np.zeros((*X.shape, at_starts.shape[1]))
    for row in range(len(X)):
        present = terms(row)
        end = present.sum(axis=0, keepdims=True)
        links = present[turns] - absent
        is_new = links.any(axis=2)
        links[0] += starts
        for link in range(1, len(links)):
            links[link] += links[link - 1]
        # The reverse chain has the other row's columns, and the opposite changes.
        gaps = np.zeros((len(links) + 1, *at_starts.shape))
        gaps[0], new = at_starts - function(end), links[is_new]
        gaps[1:][is_new] = function(new) - function((starts + end)[is_new.nonzero()[1]] - new)
        latest = np.maximum.accumulate(is_new * np.arange(1, len(gaps))[:, None])
        changes = np.diff(gaps[latest, others], axis=0, prepend=gaps[:1])
        np.add.at(values[row], inputs.columns[turns], changes)
    return values / (2 * len(background))
