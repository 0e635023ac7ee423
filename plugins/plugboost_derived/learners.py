"""The learners: a `Tree`, with more to split on."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

import plugboost as pb
from plugboost_derived.proposer import CrossFittedProposer, DerivedProposer
from plugboost_derived.step import Columns
from plugboost_trees import Tree

TAKES = frozenset({"missing", "infinity", "categories", "weights"})


@dataclass(eq=False, repr=False)
class Encoded(Tree):
    """A `Tree` on target statistics and counts of categories, and of their pairs.

    Args:
        min_levels: A category with fewer levels is split as it is, and encoded only in pairs.
        max_pairs: The most pairs of categories.
    """

    _: KW_ONLY
    min_levels: int = 16
    max_pairs: int = 36

    takes = TAKES

    def __post_init__(self) -> None:
        super().__post_init__()
        pb.check_number("min_levels", self.min_levels, 2, integer=True)
        pb.check_number("max_pairs", self.max_pairs, 0, integer=True)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        from plugboost_derived.encoding import encode

        self.__post_init__()
        statistics, cross_fitted = encode(data, self.min_levels, self.max_pairs)
        a, b = statistics.parents.T
        kept = np.setdiff1d(np.arange(len(data.levels)), a[a == b])
        seen = np.vstack([data.X.T[kept], cross_fitted], dtype=data.X.dtype).T
        return CrossFittedProposer(super().prepare, data, Columns(kept, statistics), seen)


@dataclass(eq=False, repr=False)
class Combined(Tree):
    """A `Tree` that also sees sums, differences, products and ratios of pairs of numbers.

    Args:
        n_combined: The most such columns.
    """

    _: KW_ONLY
    n_combined: int = 32

    takes = TAKES

    def __post_init__(self) -> None:
        super().__post_init__()
        pb.check_number("n_combined", self.n_combined, 0, integer=True)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        from plugboost_derived.pairing import choose

        self.__post_init__()
        columns = Columns(np.arange(len(data.levels)), choose(data, self.n_combined))
        return DerivedProposer(super().prepare, data, columns, columns(data.X))
