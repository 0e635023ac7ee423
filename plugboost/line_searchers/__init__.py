"""Line searchers: how far to go along a proposed step."""

from plugboost.line_searchers.contract import LineSearcher, NoSearch
from plugboost.line_searchers.exact import Leaf, LeafLineSearcher, Scalar
from plugboost.line_searchers.line import Line
from plugboost.line_searchers.newton import Newton
from plugboost.objective.remedy import ask_remedies

__all__ = ["Leaf", "LeafLineSearcher", "Line", "LineSearcher", "Newton", "NoSearch", "Scalar"]

# The learning rate swamps a rough search's error, but on few rows precision is cheap.
FINE, COARSE = 1e-4, 0.04
MAX_FINE_ROWS = 1000  # Up to here, a fine search costs next to nothing.


def automatic(line: Line) -> object:
    """What ``line_searcher=None`` means for this loss and this kind of step."""
    own = line.objective.loss.traits.tree_line_searcher
    if own is not None and line.has_leaves:
        return own
    if (remedied := ask_remedies("line_searcher", line)) is not None:
        return remedied
    if line.surrogate is None and line.objective.calibration.curvature != "none":
        return Newton()
    return Leaf(usual_tolerance(line))


def usual_tolerance(line: Line) -> float:
    """The share of a step's gain that an automatic search may miss."""
    return FINE if line.team.sum(len(line.raw)) <= MAX_FINE_ROWS else COARSE
