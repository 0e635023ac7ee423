"""Which of a category's levels get a bin of their own, and which are pooled."""

import numpy as np

from plugboost_trees.binning.coding import MAX_EDGES

MAX_LEVELS = 32 * MAX_EDGES
# The rows that earn a level its own bin, beyond one feature's worth; and if its column is pooled.
MIN_LEVEL_ROWS, MIN_ROWS_BESIDE_POOLS = 10, 50
MIN_POOLED_ROWS = 3  # A split names a level, which must not stand for one or two rows.
SMALL_LEVEL_ROWS, FEW_SMALL_LEVELS = 20, 32  # Within a leaf, so few rows cannot be split off.
N_POOLS = 10  # Half for levels that are too high, and half for those that are too low.
MAX_POOLINGS = 16  # Features of pools, for one column. Further outputs take turns.


def level_tables(counts: np.ndarray, n_outputs: int) -> list[np.ndarray]:
    """The codes of each of a category's features, given its levels' numbers of rows.

    A category with more levels than bins, or with many small ones, also gets a feature of *pools*
    for each of `n_outputs`. These have codes beyond the levels', so no row is in one at first.
    """
    usable = counts[counts >= MIN_POOLED_ROWS]
    needs_pools = len(usable) > MAX_EDGES or (usable < SMALL_LEVEL_ROWS).sum() > FEW_SMALL_LEVELS
    n_poolings = min(n_outputs, MAX_POOLINGS) if needs_pools else 0
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    least = np.where(np.arange(len(common)) < MAX_EDGES, 1, MIN_LEVEL_ROWS)
    common = common[counts[common] >= (MIN_ROWS_BESIDE_POOLS if n_poolings else least)]
    own = [np.sort(common[i : i + MAX_EDGES]) for i in range(0, max(len(common), 1), MAX_EDGES)]
    return [*own, *len(counts) + np.arange(n_poolings * N_POOLS).reshape(-1, N_POOLS)]
