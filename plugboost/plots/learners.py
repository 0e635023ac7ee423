"""What each learner of a mix did."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost import Model
from plugboost import mix as parts
from plugboost.plots.canvas import FALL, RISE, axes, check_model, literal, output_position

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 100  # Of an erratic curve, that the eye can follow; more are averaged down to these.
SHUFFLED = 1.25  # From row to row, shuffled scores change by 1.41 deviations, and a series by less.


def mix(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """A lane for each learner: the rounds that it won, and its share of the fall in loss."""
    check_model(model)
    won, gains, ax = parts.rounds(model), parts.gains(model), axes(ax)
    names, total = sorted(won, key=gains.__getitem__), sum(gains.values()) or 1.0
    for lane, name in enumerate(names):
        ax.vlines(won[name], lane - 0.35, lane + 0.35, color=FALL)
    ax.set_yticks(range(len(names)), [_label(name) for name in names])
    ax.set(xlabel="round", xlim=(0, model.n_rounds_ + 1))
    shares = ax.secondary_yaxis("right")
    shares.set_yticks(range(len(names)), [f"{gains[name] / total:.1%}" for name in names])
    shares.set_ylabel("share of the fall in loss")
    return ax


def contributions(model: Model, X: Any, *, output: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Each learner's part of the raw score: bars for one row, or curves along many.

    Rows that form a series keep their order. Many that do not would be a smear, so they are sorted
    by their raw score, and neighbours are averaged.
    With several outputs, `output` is a class or an output's position; by default the first.
    """
    check_model(model)
    found = parts.contributions(model, X)
    if not len(found["start"]):
        raise ValueError("X has no rows to draw.")
    position, ax = 0 if output is None else output_position(model, output), axes(ax)
    own = {_label(name): raw.reshape(len(raw), -1)[:, position] for name, raw in found.items()}
    title = "part of the raw score"
    if found["start"].ndim == 2:
        title += f" of {literal(model.output_names()[position])}"
    if len(own["start"]) == 1:
        values = np.concatenate(list(own.values()))
        ax.barh(list(own), values, color=[RISE if value > 0 else FALL for value in values])
        ax.invert_yaxis()
        ax.set_xlabel(title)
        return ax
    total = np.sum(list(own.values()), axis=0)
    at, along = np.arange(len(total), dtype=float), "row"
    if len(total) > MOST_POINTS and np.diff(total).std() > SHUFFLED * total.std():
        order, along = np.argsort(total, kind="stable"), "rows, from the lowest raw score up"
        at, own = _thinned(at), {name: _thinned(values[order]) for name, values in own.items()}
    lines = [ax.plot(at, values)[0] for values in own.values()]
    ax.legend(lines, list(own), fontsize="small")
    ax.set(xlabel=along, ylabel=title)
    return ax


def _thinned(values: np.ndarray) -> np.ndarray:
    return np.array([run.mean() for run in np.array_split(values, MOST_POINTS)])


def _label(name: str) -> str:
    """Wrapped, not cut short: two learners may differ only in their last keyword."""
    return "\n".join(map(literal, textwrap.wrap(name, 36)))
