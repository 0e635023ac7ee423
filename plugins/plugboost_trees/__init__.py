"""The default learner, and the format and predictor that all trees share."""

from typing import Any

import plugboost as pb
from plugboost_trees.format import SPLIT, Trees
from plugboost_trees.learner import Stump, Tree
from plugboost_trees.monotone import TreeProposal, leaf_bounds

__all__ = ["SPLIT", "Stump", "Tree", "TreeProposal", "Trees", "kernel", "leaf_bounds"]


def kernel(function: Any) -> Any:
    """Compile with numba, to run without the GIL; cached on disk where a folder is writable."""
    from plugboost_trees.compiled import jit

    return jit.kernel(function)


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"tree": Tree, "stump": Stump}


@pb.hookimpl
def plugboost_steps() -> dict[str, type]:
    return {"trees": Trees}
