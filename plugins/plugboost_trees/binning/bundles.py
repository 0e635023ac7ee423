"""Features of few bins that share one byte, as the digits of a number.

A histogram costs one addition for each byte of a row, so a bundle of three features costs a third.
Its tallies count every combination of their bins, and are summed into each feature's afterwards.
"""

import numpy as np

from plugboost_trees.compiled.lanes import LANES

# That sum is paid for each leaf, so a combination must stand for this many of the table's rows.
ROWS_A_COMBINATION = 12


def bundle(features: np.ndarray, columns: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """Set the features' digits, given their bins; return each one's bundle, counted from 0.

    Neighbours are bundled, so those of few bins should be together. The first of a bundle is its
    highest digit. The last is padded to whole lanes, which makes the sums quick. Features whose
    bins will change are left `alone`.
    """
    most = min(columns.shape[1] // ROWS_A_COMBINATION, 256)
    features["lowest"] = columns.min(axis=1, initial=1)  # Bin 0 is only for missing values.
    features["n_digits"] = columns.max(axis=1, initial=1) - features["lowest"] + 1
    features["lowest"][alone], features["n_digits"][alone] = 0, 256
    weights, size = [], 257
    for n_digits in features["n_digits"][::-1].tolist():
        if size * n_digits <= most:
            weights.append(size)
            size *= n_digits
        else:
            weights.append(1)
            size = -(-n_digits // LANES) * LANES
    features["weight"] = weights[::-1]
    ends = features["weight"] == 1
    return np.cumsum(ends) - ends
