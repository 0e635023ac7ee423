"""Remedies for real costs: those with kinks, jumps or plateaus, coupled rows, or outliers."""

import plugboost as pb
from plugboost_costs.blurring import Blurring
from plugboost_costs.coupling import Coupling
from plugboost_costs.criterion import Outliers
from plugboost_costs.decisions import Decisions
from plugboost_costs.rounding import Rounding


@pb.hookimpl
def plugboost_remedies() -> dict[str, type]:
    return {
        "blurring": Blurring,
        "coupling": Coupling,
        "decisions": Decisions,
        "outliers": Outliers,
        "rounding": Rounding,
    }
