"""For a plugin whose trees another library grows. Importing this does not import numba.

Subclass `BorrowedTree` and `BorrowedProposer`, and convert each tree to `plugboost_trees.Trees`.
"""

from plugboost_trees.borrowed.conversion import (
    Ranked,
    constant,
    from_nodes,
    merged_by_float32,
    rounding_edge,
    swap_sides,
)
from plugboost_trees.borrowed.forks import fork_safe, on_new_thread
from plugboost_trees.borrowed.imported import NoLoss, Trained, estimator_for
from plugboost_trees.borrowed.learner import BorrowedEstimator, BorrowedTree, check_interactions
from plugboost_trees.borrowed.parameters import Objective, Parameters, constant_start, read_source
from plugboost_trees.borrowed.proposer import BorrowedProposer, CheckedProposer, Sweeper, Units

__all__ = [
    "BorrowedEstimator",
    "BorrowedProposer",
    "BorrowedTree",
    "CheckedProposer",
    "NoLoss",
    "Objective",
    "Parameters",
    "Ranked",
    "Sweeper",
    "Trained",
    "Units",
    "check_interactions",
    "constant",
    "constant_start",
    "estimator_for",
    "fork_safe",
    "from_nodes",
    "merged_by_float32",
    "on_new_thread",
    "read_source",
    "rounding_edge",
    "swap_sides",
]
