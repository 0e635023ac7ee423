"""The default learner, and the format and predictor that all trees share."""

import plugboost as pb
from plugboost_trees.bins import Bins
from plugboost_trees.format import SPLIT, Trees
from plugboost_trees.glance import glance_rows
from plugboost_trees.inputs import checked_data, checked_round
from plugboost_trees.learner import Stump, Tree
from plugboost_trees.monotone import TreeProposal, leaf_bounds
from plugboost_trees.rarity import PRIOR_EVENTS, Events
from plugboost_trees.weights import typical_share

__all__ = [
    "PRIOR_EVENTS",
    "SPLIT",
    "Bins",
    "Events",
    "Stump",
    "Tree",
    "TreeProposal",
    "Trees",
    "checked_data",
    "checked_round",
    "glance_rows",
    "leaf_bounds",
    "typical_share",
]


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"tree": Tree, "stump": Stump}


@pb.hookimpl
def plugboost_steps() -> dict[str, type]:
    return {"trees": Trees}
