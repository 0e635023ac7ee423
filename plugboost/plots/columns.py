"""Plots of what the columns do."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost import Model, check_number
from plugboost.plots.canvas import FALL, NEUTRAL, RISE, axes, check_model, literal, output_position
from plugboost.toolkit import Source, explain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def importance(model: Model, *, max_columns: int = 20, ax: "Axes | None" = None) -> "Axes":
    """Bars of ``feature_importances_``, with all but the largest `max_columns` as one."""
    check_model(model)
    shares = model.feature_importances_[list(model.schema_.features)]
    shares, labels = _largest(shares, [literal(name) for name in model.schema_.names], max_columns)
    ax = axes(ax)
    bars = ax.barh(range(len(shares)), 100 * shares, color=FALL)
    ax.bar_label(bars, fmt="{:.1f}%", padding=3)
    ax.set_yticks(range(len(shares)), labels)
    ax.set(xlabel="share of the fall in training loss (%)", ylim=(len(shares) - 0.4, -0.6))
    ax.margins(x=0.15)
    return ax


def explanation(
    model: Model,
    X: Any,
    row: int = 0,
    *,
    output: Any = None,
    max_columns: int = 10,
    ax: "Axes | None" = None,
) -> "Axes":
    """A waterfall from the base value to one row's raw score.

    Args:
        model: A fitted model.
        X: A table.
        row: The row's position in it.
        output: With several outputs, a class or an output's position. By default the predicted
            class, or the first output.
        max_columns: How many columns get a bar of their own.
        ax: Where to draw.
    """
    check_model(model)
    source = Source(X)
    check_number("row", row, -source.shape[0], source.shape[0] - 1, integer=True)
    one = source.take(np.array([row % source.shape[0]]))
    found = explain(model, one.native, background=None, seed=0)
    values = found.values.reshape(len(found.feature_names), -1)
    base, offset = found.base_values.ravel(), found.offset.ravel()
    position, title = 0, "raw score"
    if found.output_names:
        is_class = hasattr(model, "classes_") and not model.link_.n_outputs
        if output is not None:
            position = output_position(model, output)
        elif is_class:
            position = int(np.argmax(values.sum(axis=0) + base + offset))
        title += f" of {'class' if is_class else 'output'} {literal(found.output_names[position])}"
    elif not model.link_.is_identity:
        title += " (log-odds)" if model.link_.is_log_odds else f" ({model.link_.name})"

    cells = (found.data if found.display_data is None else found.display_data)[0]
    columns = [model.schema_.columns[feature] for feature in model.schema_.features]
    labels = [
        literal(column.name) + (" (ignored)" if column.kind == "empty" else f" = {_cell(cell)}")
        for column, cell in zip(columns, cells, strict=True)
    ]
    moves, labels = _largest(values[:, position], labels, max_columns)
    if model.schema_.offset:
        moves, labels = np.append(offset[position], moves), ["offset", *labels]
    levels = base[position] + np.cumsum(np.append(0, moves))

    ax = axes(ax)
    ax.use_sticky_edges = False
    colours = [RISE if move > 0 else FALL for move in moves]
    bars = ax.barh(range(len(moves)), moves, left=levels[:-1], height=0.7, color=colours)
    form = _format_for(np.abs(moves).max())
    ax.bar_label(bars, [f"{move:+z{form}}" for move in moves], padding=3)
    places = np.arange(len(moves) - 1)
    ax.vlines(levels[1:-1], places - 0.35, places + 1.35, color=NEUTRAL, linewidth=0.6)
    ax.axvline(levels[0], color=NEUTRAL, linestyle=":", linewidth=1, zorder=0)
    ax.set_yticks(range(len(moves)), labels)
    ax.set(xlabel=title + ("" if found.exact else ", with estimated contributions"))
    ax.set(title=f"From the base value {levels[0]:z{form}} to {levels[-1]:z{form}}")
    ax.set(ylim=(len(moves) - 0.4, -0.6))
    ax.margins(x=0.3)
    return ax


def _largest(values: np.ndarray, labels: list[str], limit: int) -> tuple[np.ndarray, list[str]]:
    """The values by falling size, with those past the `limit` added up."""
    check_number("max_columns", limit, 1, integer=True)
    order = np.argsort(-np.abs(values), kind="stable")
    if len(order) <= limit + 1:
        return values[order], [labels[i] for i in order]
    top, rest = order[:limit], order[limit:]
    others = f"{len(rest):,} other columns"
    return np.append(values[top], values[rest].sum()), [*(labels[i] for i in top), others]


def _format_for(size: float) -> str:
    """A format that gives a number of this size four digits, and an exponent only if it must."""
    return f",.{max(3 - math.floor(math.log10(size)), 0)}f" if 1e-3 <= size < 1e10 else ".4g"


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return literal(value.removesuffix("T00:00:00"))
    if np.isnan(value):
        return "missing"
    is_whole = abs(value) < 1e10 and value % 1 == 0
    return f"{value:{'.0f' if is_whole else _format_for(abs(value))}}"
