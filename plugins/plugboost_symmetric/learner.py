"""The learner, and its parameters."""

from dataclasses import dataclass, replace

import plugboost as pb
from plugboost_symmetric.step import MAX_DEPTH


@dataclass(eq=False, repr=False)
class Symmetric(pb.Learner):
    """A symmetric (oblivious) tree: all nodes of a level have the same split.

    Several outputs share one tree, and have a value each in its leaves.

    Args:
        depth: The most levels, up to 8.
        l2: Shrinks leaf values, as if each leaf also had this many average rows with no gradient.
        max_bins: The most bins of a numeric column, up to 255.
        max_features: The share of columns tried at each level.
        noise: Random numbers are added to the splits' gains, so that trees differ. This is their
            size, beside what a split gains by chance.
    """

    depth: int = 6
    l2: float = 5.0
    max_bins: int = 63
    max_features: float = 0.5
    noise: float = 1.0

    takes = frozenset({"missing", "infinity", "categories", "weights"})

    def __post_init__(self) -> None:
        pb.check_number("depth", self.depth, 1, MAX_DEPTH, integer=True)
        pb.check_number("l2", self.l2, 0)
        pb.check_number("max_bins", self.max_bins, 2, 255, integer=True)
        pb.check_number("max_features", self.max_features, 0, 1, above=True)
        pb.check_number("noise", self.noise, 0)

    def prepare(self, data: pb.Data) -> pb.Proposer:
        from plugboost_symmetric.proposer import SymmetricProposer

        return SymmetricProposer(replace(self), data)  # A copy, which is checked again.
