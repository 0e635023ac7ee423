"""Models that can be read: a learner for them, and their terms and trees as frames."""

import plugboost as pb
from plugboost_tables.cyclic import Cyclic
from plugboost_tables.nodes import Leaves, Nodes
from plugboost_tables.tables import Tables

__all__ = ["Cyclic", "Tables"]


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"cyclic": Cyclic}


@pb.hookimpl
def plugboost_converters() -> dict[str, type]:
    return {"tables": Tables, "nodes": Nodes, "leaves": Leaves}
