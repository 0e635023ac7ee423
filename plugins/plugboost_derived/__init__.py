"""Trees on derived columns: statistics of categories, and numbers in combination."""

import plugboost as pb
from plugboost_derived.learners import Combined, Encoded
from plugboost_derived.step import DerivedTrees

__all__ = ["Combined", "DerivedTrees", "Encoded"]


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"encoded": Encoded, "combined": Combined}


@pb.hookimpl
def plugboost_steps() -> dict[str, type]:
    return {"derived_trees": DerivedTrees}
