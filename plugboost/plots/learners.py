"""What each learner of a mix did."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost import Model
from plugboost import mix as parts
from plugboost.plots.canvas import FALL, RISE, axes, literal, output_position

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mix(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """A lane for each learner: the rounds that it won, and its share of the fall in loss."""
    won, gains, ax = parts.rounds(model), parts.gains(model), axes(ax)
    names, total = sorted(won, key=gains.__getitem__), sum(gains.values()) or 1.0
    for lane, name in enumerate(names):
        ax.vlines(won[name], lane - 0.35, lane + 0.35, color=FALL)
    ax.set_yticks(range(len(names)), [_label(name) for name in names])
    ax.set_xlabel("round")
    shares = ax.secondary_yaxis("right")
    shares.set_yticks(range(len(names)), [f"{gains[name] / total:.1%}" for name in names])
    shares.set_ylabel("share of the fall in loss")
    return ax


def contributions(model: Model, X: Any, *, output: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Each learner's part of the raw score: bars for one row, or curves along many, in order.

    With several outputs, `output` is a class or an output's position; by default the first.
    """
    found = parts.contributions(model, X)
    if not len(found["start"]):
        raise ValueError("X has no rows to draw.")
    position, ax = 0 if output is None else output_position(model, output), axes(ax)
    own = {_label(name): raw.reshape(len(raw), -1)[:, position] for name, raw in found.items()}
    if len(own["start"]) == 1:
        values = np.concatenate(list(own.values()))
        ax.barh(list(own), values, color=[RISE if value > 0 else FALL for value in values])
        ax.invert_yaxis()
        ax.set_xlabel("part of the raw score")
        return ax
    lines = [ax.plot(values)[0] for values in own.values()]
    ax.legend(lines, list(own), fontsize="small")
    ax.set(xlabel="row", ylabel="part of the raw score")
    return ax


def _label(name: str) -> str:
    """Wrapped, not cut short: two learners may differ only in their last keyword."""
    return "\n".join(map(literal, textwrap.wrap(name, 36)))
