"""The default learner, and the format and predictor that all trees share."""

import plugboost as pb
from plugboost_trees.bins import Bins
from plugboost_trees.format import SPLIT, Trees
from plugboost_trees.learner import Stump, Tree
from plugboost_trees.monotone import TreeProposal, leaf_bounds
from plugboost_trees.rarity import Events
from plugboost_trees.weights import typical_share

__all__ = [
    "SPLIT",
    "Bins",
    "Events",
    "Stump",
    "Tree",
    "TreeProposal",
    "Trees",
    "leaf_bounds",
    "typical_share",
]


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"tree": Tree, "stump": Stump}


@pb.hookimpl
def plugboost_steps() -> dict[str, type]:
    return {"trees": Trees}
