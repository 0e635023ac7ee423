"""The battery that the bundled components pass, for anyone who writes their own.

Each check takes a registered name, a class or an object. It returns a line for each thing that
it verified, or raises `CheckFailure` at the first fault.
"""

from plugboost.testing.learners import check_learner
from plugboost.testing.line_searchers import check_line_searcher
from plugboost.testing.losses import check_loss
from plugboost.testing.metrics import check_metric
from plugboost.testing.report import CheckFailure
from plugboost.testing.samplers import check_sampler

__all__ = [
    "CheckFailure",
    "check_learner",
    "check_line_searcher",
    "check_loss",
    "check_metric",
    "check_sampler",
]
