"""What all plots share."""

from typing import Any

from plugboost.component import require

MAX_LABEL = 40
RISE, FALL, NEUTRAL = "#d55e00", "#0072b2", "#666666"


def axes(ax: Any = None) -> Any:
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def literal(text: Any) -> str:
    """A user's text as a short label, which matplotlib will not read as mathematics."""
    text = " ".join(str(text).split())
    text = text if len(text) <= MAX_LABEL else text[: MAX_LABEL - 1] + "…"
    return text.replace("$", r"\$")
