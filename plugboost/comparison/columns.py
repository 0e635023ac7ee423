"""Columns as the libraries can read them: they keep numbers in float32, or take tiny ones for 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

SAMPLE_ROWS = 1000  # Enough for a rough centre and spread.
# A column this many spreads from zero, as a day's timestamps are, has about a thousand values to a
# spread left in float32. Fewer would coarsen its bins.
FAR_COLUMN = 1e4
USUAL_SPREADS = 1e-20, 1e20  # Well inside float32, and above the 1e-35 that is zero to LightGBM.


@dataclass(frozen=True, eq=False)
class Rescaling:
    """Moves and scales the columns that need it, which changes no order and so no tree."""

    columns: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, X: Any, levels: np.ndarray) -> "Rescaling":
        """A sparse table is left as it is, since its zeros must stay."""
        found = []
        if not sparse.issparse(X):
            sample = np.asarray(X[:: max(len(X) // SAMPLE_ROWS, 1)], np.float64)
            for column in np.flatnonzero(levels == 0):
                values = np.unique(sample[np.isfinite(sample[:, column]), column])
                if len(values) < 2:
                    continue
                centre = values[len(values) // 2]
                spread = np.median(np.abs(values - centre))
                is_usual = USUAL_SPREADS[0] < spread < USUAL_SPREADS[1]
                if spread and (abs(centre) > FAR_COLUMN * spread or not is_usual):
                    found.append((column, centre, spread))
        columns, centres, spreads = np.reshape(found, (-1, 3)).T
        return cls(columns.astype(np.intp), centres, spreads)

    def __call__(self, X: Any) -> Any:
        if not len(self.columns):
            return X
        X = np.array(X, np.float64)
        with np.errstate(over="ignore"):
            X[:, self.columns] = (X[:, self.columns] - self.centre) / self.scale
        return X
