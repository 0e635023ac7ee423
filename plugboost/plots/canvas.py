"""What all plots share."""

from typing import TYPE_CHECKING, Any

from plugboost import Model, check_names, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LABEL = 40
RISE, FALL, NEUTRAL = "#d55e00", "#0072b2", "#666666"


def axes(ax: "Axes | None" = None) -> "Axes":
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def check_model(model: object) -> None:
    """Refuse all but a fitted model of ours."""
    if not isinstance(model, Model):
        raise TypeError(
            f"A plot takes a plugboost model, not a {type(model).__name__}. That of a search is "
            "its best_estimator_, and that of a pipeline is pipeline[-1]."
        )
    model.check_fitted()


def literal(text: Any) -> str:
    """A user's text as a short label, which matplotlib will not read as mathematics."""
    text = " ".join(str(text).split())
    text = text if len(text) <= MAX_LABEL else text[: MAX_LABEL - 1] + "…"
    return text.replace("$", r"\$")


def output_position(model: Any, output: Any) -> int:
    """Which raw score `output` means: it names a class where each has one, or else a position."""
    names = model.output_names()
    check_names([str(output)], names, "output")
    return names.index(str(output))
