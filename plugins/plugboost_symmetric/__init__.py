"""Symmetric trees, which ask the same question of every node of a level."""

import plugboost as pb
from plugboost_symmetric.learner import Symmetric
from plugboost_symmetric.step import SymmetricTrees

__all__ = ["Symmetric", "SymmetricTrees"]


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"symmetric": Symmetric}


@pb.hookimpl
def plugboost_steps() -> dict[str, type]:
    return {"symmetric_trees": SymmetricTrees}
