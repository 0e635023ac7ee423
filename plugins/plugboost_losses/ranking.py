"""Ranking within groups. The target is a relevance grade: 0 for none, and higher for more."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

import plugboost as pb
from plugboost_losses.weights import row_weights

# Beyond this, targets are counts or amounts rather than grades. With a gain of 2**y, a group's one
# highest row would be all that matters.
HIGHEST_GRADE = 10


@dataclass(eq=False, repr=False)
class _Graded(pb.Component):
    """The settings of a discounted cumulative gain."""

    k: int | None
    gain: str | None = "exponential"

    def __post_init__(self) -> None:
        if self.k is not None:
            pb.check_number("k", self.k, 1, integer=True)
        pb.check_names([self.gain], ["exponential", "linear", None], "gain")

    def _gain_for(self, y: np.ndarray) -> str:
        return self.gain or ("exponential" if y.max() <= HIGHEST_GRADE else "linear")

    def _lists(self, y: np.ndarray, scores: np.ndarray, group: np.ndarray) -> tuple[Any, ...]:
        """What the kernels take: grades, scores, groups' bounds, places' discounts, and rules."""
        _Graded.__post_init__(self)  # Again, since attributes may have been assigned.
        y, scores, group = np.asarray(y), np.asarray(scores), np.asarray(group)
        if not (y.shape == scores.shape == group.shape == (y.size,) and y.size):
            raise ValueError(
                "Ranking needs one grade, one score and one group for each row, not shapes "
                f"{y.shape}, {scores.shape} and {group.shape}."
            )
        if not 0 <= y.min() <= y.max() < np.inf or np.isnan(scores.min()):
            raise ValueError("Ranking needs finite grades of zero or more, and no NaN as a score.")
        bounds = np.concatenate([[True], group[1:] != group[:-1], [True]]).nonzero()[0]
        sizes, ids = bounds[1:] - bounds[:-1], np.sort(group[bounds[:-1]])
        if (ids[1:] == ids[:-1]).any():
            raise ValueError("Ranking needs each group's rows together: sort the rows by group.")
        discounts = 1 / np.log2(np.arange(sizes.max()) + 2.0)
        k = int(min(self.k or len(y), len(y)))
        grades, scores = np.array(y, dtype=np.float64), np.array(scores, dtype=np.float64)
        return grades, scores, bounds, discounts, k, self._gain_for(y) == "exponential"

    def _by_group(self, y: np.ndarray, scores: np.ndarray, group: np.ndarray) -> tuple[Any, Any]:
        """Each group's NDCG, and the groups' bounds."""
        from plugboost_losses.kernels import ndcg

        lists = self._lists(y, scores, group)
        return ndcg(*lists), lists[2]


@dataclass(eq=False, repr=False)
class NDCG(_Graded, pb.Metric):
    """The sum of ``gain / log2(1 + place)`` over the top `k`, as a share of the best possible.

    Jarvelin and Kekalainen (2002), "Cumulated gain-based evaluation of IR techniques". It is
    averaged over groups, each with its rows' mean weight. Tied scores share their places, so the
    order of the rows does not matter. A group with nothing relevant scores 1, as in LightGBM.

    Args:
        k: The places that count, or None for all.
        gain: ``"exponential"`` for ``2**y - 1``, or ``"linear"`` for `y`.
    """

    k: int | None = 10
    higher_is_better = True

    def value(
        self, y: np.ndarray, pred: np.ndarray, group: np.ndarray, weight: Any = None
    ) -> float:
        scores, bounds = self._by_group(y, pred, group)
        if weight is not None:
            weight = np.add.reduceat(row_weights(weight, len(y)), bounds[:-1]) / np.diff(bounds)
        return float(np.average(scores, weights=weight))


@dataclass(eq=False, repr=False)
class LambdaRank(_Graded, pb.Loss):
    """A row's value is ``1 - NDCG`` of its group, which moves in jumps and so has no slope.

    In its place, each pair has the gradient of a logistic loss on its scores' difference, times
    the change in NDCG if the two swapped: Burges (2010), "From RankNet to LambdaRank to
    LambdaMART". A pair's weight is the mean of its rows'.

    Args:
        k: Only pairs with a row in the top `k` count, so the cost is `k` times the rows.
        gain: As in `NDCG`. By default it is exponential, unless a training grade is above 10.
    """

    k: int | None = 30
    gain: str | None = None
    link = "identity"
    scope = "group"
    domain = "relevance grades of zero or more"
    trust_hessian = True

    def valid(self, y: np.ndarray) -> Any:
        return y >= 0

    def adapt(self, y: np.ndarray, weight: np.ndarray | None) -> Self:
        return replace(self, gain=self._gain_for(y))

    def value(self, y: np.ndarray, raw: np.ndarray, group: np.ndarray) -> np.ndarray:
        scores, bounds = self._by_group(y, raw, group)
        return np.repeat(1 - scores, np.diff(bounds))

    def derivatives(
        self, y: np.ndarray, raw: np.ndarray, group: np.ndarray, weight: Any = None
    ) -> Any:
        from plugboost_losses.kernels import lambdas

        return lambdas(*self._lists(y, raw, group), row_weights(weight, len(y)))
