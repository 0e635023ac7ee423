"""Stock planning for plugboost."""

import plugboost as pb
from example_inventory.backtracking import Backtracking
from example_inventory.costs import FillRate, Newsvendor
from example_inventory.seasonal import Profile, Seasonal


@pb.hookimpl
def plugboost_losses() -> dict[str, type]:
    return {"newsvendor": Newsvendor}


@pb.hookimpl
def plugboost_learners() -> dict[str, type]:
    return {"seasonal": Seasonal}


@pb.hookimpl
def plugboost_steps() -> dict[str, type]:
    return {"profile": Profile}


@pb.hookimpl
def plugboost_line_searchers() -> dict[str, type]:
    return {"backtracking": Backtracking}


@pb.hookimpl
def plugboost_metrics() -> dict[str, type]:
    return {"fill_rate": FillRate}
