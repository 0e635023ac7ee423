"""Each row's scores from the folds that held it out."""

from collections.abc import Sequence

import numpy as np

from plugboost.objective.scores import Scores
from plugboost.table.rows import Rows
from plugboost.validation.copies import find_twins


def by_given_row(held: Sequence[Scores], n_given: int, used: Rows, read: Rows) -> np.ndarray:
    """Raw scores for the rows given to ``fit``: the mean where several folds held one, else NaN.

    Args:
        used: The rows that the fit used, of those that it `read`. A copy that it left out gets the
            scores of the row that it kept.
    """
    totals, counts = np.zeros((n_given, held[0].raw.shape[1])), np.zeros(n_given)
    for part in held:
        np.add.at(totals, index := np.asarray(part.targets.index), part.raw)
        counts += np.bincount(index, minlength=n_given)
    raw = totals / np.where(counts, counts, np.nan)[:, None]
    if len(used) < len(read):
        absent = read[np.flatnonzero(~np.isin(read.targets.index, used.targets.index))]
        twins = find_twins(absent, used)
        sources = np.asarray(used.targets.index)[twins[twins >= 0]]
        raw[np.asarray(absent.targets.index)[twins >= 0]] = raw[sources]
    return raw
