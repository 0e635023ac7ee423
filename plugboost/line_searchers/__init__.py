"""Line searchers: how far to go along a proposed step."""

from plugboost.line_searchers.contract import (
    Leaf,
    LeafLineSearcher,
    LineSearcher,
    Newton,
    NoSearch,
    Scalar,
)

__all__ = ["Leaf", "LeafLineSearcher", "LineSearcher", "Newton", "NoSearch", "Scalar"]
