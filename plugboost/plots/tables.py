"""Plots of a model's tables."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost import Model, check_number, require
from plugboost.plots.canvas import FALL, NEUTRAL, axes, check_model, literal, output_position

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

Key = str | tuple[str, str]
MAX_LEVELS = 24  # Of a category with more, the commonest are drawn.
MARGIN = 0.04  # Of a number's edges: how far its outermost, endless stretches are drawn.
RARE = 1e-3  # Of the rows. The outermost cells that together have fewer are left out of view.


def term(model: Model, key: Key, *, output: Any = None, ax: "Axes | None" = None) -> "Axes":
    """One of ``model.tables()``: a column's curve or bars, or a pair's heat map.

    Under a log link it shows factors.

    Args:
        key: A column's name, or two in a tuple.
        output: With several outputs, a class or an output's position. By default the first.
    """
    check_model(model)
    return _draw(model, model.tables(), key, output, ax)


def terms(model: Model, *, max_terms: int = 12, output: Any = None) -> np.ndarray:
    """A new figure with a `term` for each of the `max_terms` largest. Returns its axes."""
    check_number("max_terms", max_terms, 1, integer=True)
    check_model(model)
    tables = model.tables()

    def size(key: Key) -> float:
        frame, weight = _frame(model, tables, key, output), 1.0
        for name in [key] if isinstance(key, str) else key:
            weight = weight * _shares(frame, key, name, _frame(model, tables, name, output))
        lines = "slope" in frame and _range(model, key, frame)
        rise = frame["slope"] * (lines[1] - lines[0]) / 4 if lines and len(frame) <= 4 else 0
        return float(np.sum(weight * (frame["value"] ** 2 + rise**2)) / (np.sum(weight) or 1))

    keys = sorted(tables, key=size, reverse=True)[:max_terms]
    width = min(len(keys), 2 if len(keys) == 4 else 3)
    height = math.ceil(len(keys) / width)
    pyplot = require("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(4.2 * width, 3.1 * height), layout="constrained")
    places = (figure.add_subplot(height, width, i + 1) for i in range(len(keys)))
    pairs = zip(keys, places, strict=True)
    return np.array([_draw(model, tables, key, output, ax) for key, ax in pairs])


def _frame(model: Model, tables: Mapping[Key, Any], key: Key, output: Any) -> "pd.DataFrame":
    frame, position = tables[key], 0 if output is None else output_position(model, output)
    if "output" in frame:
        frame = frame[frame["output"] == model.output_names()[position]].reset_index(drop=True)
    for name in frame.columns[frame.columns.str.endswith(("lower", "upper", "at"))]:
        frame[name] = frame[name].map(_as_number).astype(float)
    return frame


def _as_number(value: Any) -> float:
    """Times in days, as matplotlib counts them and as slopes are given."""
    if hasattr(value, "timestamp"):
        return value.timestamp() / 86_400
    return value.total_seconds() / 86_400 if hasattr(value, "total_seconds") else value


def _shares(frame: "pd.DataFrame", key: Key, name: str, main: "pd.DataFrame") -> np.ndarray:
    """For each line of a frame, the share of the rows in its cell of one column."""
    weight = main["weight"].to_numpy() if "weight" in main else np.ones(len(main))
    if key == name:
        return weight
    if "level" in main:
        return frame[f"{name}_level"].map(dict(zip(main["level"], weight, strict=True))).fillna(0)
    below = np.append(0, np.cumsum(weight))
    uppers = np.maximum.accumulate(main["upper"].to_numpy())
    ends = [uppers.searchsorted(frame[f"{name}_{end}"], "right") for end in ("lower", "upper")]
    return below[ends[1]] - below[ends[0]]


def _range(model: Model, name: Key, main: "pd.DataFrame") -> tuple[float, float]:
    """Where a number's rows are."""
    cells = main[main["lower"] < main["upper"]]
    edges = cells["upper"].to_numpy()[:-1]
    if "weight" in cells and cells["weight"].any() and len(edges) > 2:
        below = np.cumsum(cells["weight"].to_numpy()) / cells["weight"].sum()
        edges = edges[below.searchsorted(RARE) : below.searchsorted(1 - RARE) + 1]
    if len(edges) <= 2 and "slope" in main and model.background_ is not None:  # A straight line.
        feature = model.schema_.names.index(str(name))
        column, x = (
            model.schema_.columns[model.schema_.features[feature]],
            model.background_[:, feature],
        )
        edges = x[np.isfinite(x)] + column.origin / column.unit
    low, high = (edges.min(), edges.max()) if len(edges) else (0.0, 0.0)
    margin = (high - low) * max(MARGIN, 1 / max(len(edges) - 1, 1)) or abs(low) or 1.0
    return low - margin, high + margin


def _draw(
    model: Model, tables: Mapping[Key, Any], key: Key, output: Any, ax: "Axes | None"
) -> "Axes":
    frame, ax, is_log = _frame(model, tables, key, output), axes(ax), model.link_.is_log
    label = "factor" if is_log else "log-odds" if model.link_.is_log_odds else "raw score"
    label += f" of {literal(frame['output'][0])}" if "output" in frame else ""
    if not isinstance(key, str):
        _heat_map(
            model, {name: _frame(model, tables, name, output) for name in key}, frame, label, ax
        )
        return ax
    shown = np.exp if is_log else np.asarray
    level, title = float(shown(0.0)), _title(key, frame)
    if "level" in frame:
        frame = _commonest(frame)
        ax.bar(range(len(frame)), shown(frame["value"]) - level, bottom=level, color=FALL)
        _name_levels(ax.xaxis, frame["level"])
        ax.use_sticky_edges = False
    else:
        low, high = _range(model, key, frame)
        cells = frame[(frame["upper"] > low) & (frame["lower"] < high)]
        x = np.linspace(
            cells["lower"].clip(low), cells["upper"].clip(upper=high), 2 if len(cells) > 50 else 30
        )
        y = cells["value"].to_numpy() + 0 * x
        if "slope" in cells:
            y += cells["slope"].to_numpy() * (x - cells["at"].to_numpy())
        ax.plot(x.T.ravel(), shown(y.T.ravel()), color=FALL)
        if (missing := frame.iloc[-1]).get("weight", 0) > 0:
            ax.axhline(
                float(shown(missing["value"])), color=FALL, linestyle="--", lw=1, label="missing"
            )
            ax.legend(frameon=False)
        ax.set_xlim(low, high)
        _as_dates(model, key, ax.xaxis)
    ax.axhline(level, color=NEUTRAL, linewidth=0.6, zorder=0)
    ax.set(xlabel=title, ylabel=label)
    return ax


def _title(name: str, main: "pd.DataFrame") -> str:
    is_cut = "level" in main and len(main) > MAX_LEVELS + 1
    return literal(name) + (f" ({MAX_LEVELS} of {len(main) - 1:,} levels)" if is_cut else "")


def _commonest(main: "pd.DataFrame") -> "pd.DataFrame":
    if "weight" not in main:
        return main.loc[main["value"].abs().nlargest(MAX_LEVELS).index].sort_index()
    return main[main["weight"] > 0].nlargest(MAX_LEVELS, "weight").sort_index()


def _name_levels(axis: "Axis", levels: "pd.Series") -> None:
    labels = [literal(level) for level in levels.fillna("(other)")]
    is_crowded = axis.axes is not None and axis is axis.axes.xaxis and len("".join(labels)) > 30
    size = "medium" if len(labels) <= MAX_LEVELS / 2 else "x-small"
    axis.set_ticks(range(len(labels)), labels, rotation=90 * is_crowded, fontsize=size)


def _as_dates(model: Model, name: str, axis: "Axis") -> None:
    if any(c.name == name and c.kind.endswith("datetime") for c in model.schema_.columns):
        dates = require("matplotlib.dates", "plot")
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _heat_map(
    model: Model, mains: Mapping[str, "pd.DataFrame"], frame: "pd.DataFrame", label: str, ax: "Axes"
) -> None:
    places, edges = [], []
    for (name, main), axis in zip(mains.items(), (ax.xaxis, ax.yaxis), strict=True):
        if "level" in main:
            levels = _commonest(main)["level"]
            own = frame[f"{name}_level"].fillna("(other)")
            levels = levels[levels.fillna("(other)").isin(own)]
            places.append(own.map({level: i for i, level in enumerate(levels.fillna("(other)"))}))
            edges.append(np.arange(len(levels) + 1) - 0.5)
            _name_levels(axis, levels)
        else:
            low, high = _range(model, name, main)
            upper = frame[f"{name}_upper"].where(frame[f"{name}_lower"] < high)
            uppers = np.unique(upper[upper > low])
            places.append(upper.map({value: i for i, value in enumerate(uppers)}))
            edges.append(np.append(low, np.minimum(uppers, high)))
            _as_dates(model, name, axis)
        axis.set_label_text(_title(name, main))
    is_drawn = places[0].notna() & places[1].notna()
    grid = np.zeros((len(edges[1]) - 1, len(edges[0]) - 1))
    grid[*(own[is_drawn].astype(int) for own in places[::-1])] = frame["value"][is_drawn]
    size = np.abs(grid).max(initial=0) or 1.0
    mesh = ax.pcolormesh(*edges, grid, cmap="RdBu_r", vmin=-size, vmax=size, rasterized=True)
    form = (lambda value, _: f"{np.exp(value):.3g}") if model.link_.is_log else None
    ax.figure.colorbar(
        mesh,
        ax=ax,
        label=label,
        format=form and require("matplotlib.ticker", "plot").FuncFormatter(form),
    )
