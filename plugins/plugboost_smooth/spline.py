"""The learner ``spline``: an additive model."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import plugboost as pb
from plugboost_smooth.curves import Curves, ended
from plugboost_smooth.evidence import Evidence, shrink_levels
from plugboost_smooth.knots import ordered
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
    takes = frozenset({"missing", "infinity", "categories", "weights", "monotone", "interactions"})

    def __post_init__(self) -> None:
        pb.check_number("n_knots", self.n_knots, 2, 1024, integer=True)
        pb.check_number("smoothing", self.smoothing, 0)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        from plugboost_smooth.quantiles import blend, place_knots

        rows, width = FoldRows(data), data.X.shape[1]
        some, evidence = rows.sample(SAMPLE_ROWS), Evidence(rows)
        n_numbers = int(np.count_nonzero(data.levels == 0))
        n_knots = int(min(self.n_knots, max(KNOTS_IN_ALL // max(n_numbers, 1), 6)))
        knots, scales, ridges = [], [], np.ones(width)
        for column in range(width):
            if data.levels[column]:
                own, _, share = evidence.levels(column)
                scale, ridges[column] = np.full(len(own), np.nan), shrink_levels(share)
            else:
                own = place_knots(x := ordered(rows, data.X[some, column]), n_knots)
                scale = blend(own, x) if len(own) > 1 else np.full(len(own), np.nan)
                scale = (scale - scale[:1]) / (scale[-1:] - scale[:1])
            knots.append(own)
            scales.append(scale)
        basis, scale = Curves.at(np.arange(width), data.levels, knots), ended(scales)
        # The small ridge centres a curve, so a missing value new to it has no effect.
        centring = 0.1 / np.maximum(np.diff(basis.starts) - 1, 1)
        ridge = np.where(np.isnan(scale), ridges[basis.source], centring[basis.source])
        penalty = self.smoothing * _roughness(scale) + sparse.diags_array(ridge)
        return Projection(rows, basis, penalty.tocsr(), precision(data.X.size // 10))


def _roughness(scale: np.ndarray) -> sparse.sparray:
    """The penalty on slopes and curvature, for knots at these places; NaN divides two curves."""
    rises = sparse.eye_array(len(scale), k=1, format="csr") - sparse.eye_array(len(scale))
    widths = np.diff(scale, append=np.nan)
    spans = (widths + np.append(widths[1:], np.nan)) / 2
    per_width = sparse.diags_array(np.nan_to_num(1 / widths))
    turns = rises @ per_width @ rises
    curvature = turns.T @ sparse.diags_array(np.nan_to_num(1 / spans)) @ turns
    return 1e-2 * curvature + rises.T @ per_width @ rises
