"""The learner ``spline``: an additive model."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.curves import Curves
from plugboost_smooth.evidence import Evidence, shrink_levels
from plugboost_smooth.knots import blend, outline, place_knots
from plugboost_smooth.projection import Projection, precision
from plugboost_smooth.rows import SAMPLE_ROWS, FoldRows

KNOTS_IN_ALL = 512


@dataclass(eq=False, repr=False)
class Spline(pb.Learner):
    """One penalised curve for each number and a shrunken value for each level, fitted jointly.

    Args:
        n_knots: The most knots of a curve. Wide tables get fewer, down to 6.
        smoothing: The penalty on a curve's curvature, in average rows.
    """

    n_knots: int = 32
    smoothing: float = 10.0
    takes = frozenset({"missing", "infinity", "categories", "weights"})

    def __post_init__(self) -> None:
        pb.check_number("n_knots", self.n_knots, 2, 1024, integer=True)
        pb.check_number("smoothing", self.smoothing, 0)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        rows, width = FoldRows(data), data.X.shape[1]
        some, evidence = rows.sample(SAMPLE_ROWS), Evidence(rows)
        n_numbers = int(np.count_nonzero(data.levels == 0))
        n_knots = min(self.n_knots, max(KNOTS_IN_ALL // max(n_numbers, 1), 6))
        knots, penalties = [], []
        for column in range(width):
            if data.levels[column]:
                own, _, share = evidence.levels(column)
                penalties.append(sparse.eye_array(len(own) + 1) * shrink_levels(share))
            else:
                x = (outline if rows.is_tiny else np.sort)(data.X[some, column])
                own = place_knots(x, n_knots)
                penalties.append(sparse.coo_array(self._roughness(own, x)))
            knots.append(own)
        basis = Curves.at(np.arange(width), data.levels, knots)
        penalty = sparse.block_diag(penalties, format="csr")
        return Projection(rows, basis, penalty, precision(data.X.size // 10))

    def _roughness(self, knots: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The penalty on one curve's values at its knots, and on that for a missing value."""
        penalty = np.eye(len(knots) + 1)
        if len(knots) > 1:
            widths = np.diff(blend(knots, x))[:, None]
            widths /= widths.sum()
            slopes = np.diff(np.eye(len(knots)), axis=0) / widths
            curvature = np.diff(slopes, axis=0) / np.sqrt((widths[1:] + widths[:-1]) / 2)
            rough = 1e-2 * curvature.T @ curvature + slopes.T @ (slopes * widths)
            # The small ridge centres the curve, so a missing value new to it has no effect.
            penalty[:-1, :-1] = self.smoothing * rough + 0.1 * np.eye(len(knots)) / len(knots)
        return penalty
