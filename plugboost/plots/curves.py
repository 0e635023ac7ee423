"""Plots of a loss: over the rounds, and over the raw score."""

from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost import Model, check_names, registry
from plugboost.losses import Loss
from plugboost.plots.canvas import NEUTRAL, axes, check_model, literal
from plugboost.toolkit import Objective, Targets, first_finite, is_ordered, resolve_loss

if TYPE_CHECKING:
    from matplotlib.axes import Axes

USUAL_SPAN = 4.0  # Of raw scores, over which a loss and its derivatives are of one size.
N_POINTS = 400  # Even, so that no point falls on a kink in the middle.


def learning_curves(model: Model, metric: str = "loss", *, ax: "Axes | None" = None) -> "Axes":
    """The loss, or an ``eval_metric`` by its name, on each set of rows that ``history_`` has."""
    check_model(model)
    history = model.history_
    curves = {tuple(key.split("_", 1)): curve for key, curve in history.items() if "_" in key}
    check_names([metric], dict.fromkeys(name for _, name in curves), "metric in history_")
    ax = axes(ax)
    for (rows, name), curve in curves.items():
        if name == metric:
            ax.plot(history["round"], curve, label=literal(rows))
    if model.n_rounds_ < history["round"][-1]:
        ax.axvline(model.n_rounds_, color=NEUTRAL, linestyle=":", label=f"kept: {model.n_rounds_}")
    ax.set(xlabel="round", ylabel=literal(metric))
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def loss(
    loss: Any,
    y: Any = 1.0,
    raw: Any = None,
    *,
    output: int = 0,
    ax: "Axes | None" = None,
    **extra: Any,
) -> "Axes":
    """One row's loss, gradient and hessian, as its raw score moves.

    Derivatives that the loss does not give are finite differences.

    Args:
        loss: In any form that an estimator takes.
        y: The row's target: a number, or one for each of its columns.
        raw: The raw scores to draw; by default some around the one that predicts `y`.
        output: With several outputs, the one that moves.
        ax: Where to draw.
        **extra: The row's value in each extra column that the loss takes.
    """
    found, target, n_classes = registry.resolve("loss", loss), np.asarray(y, np.float64), None
    if is_ordered(found):
        n_classes = int(target) + 2  # So that a class lies above it.
    if isinstance(found, Loss):
        who = f"The loss {registry.label('loss', loss)}"
        if found.scope != "row":
            raise ValueError(f"{who} compares rows, so one row has no curve of its own.")
        if found.target_columns == 2 and not target.ndim:  # An event at that time, or two bounds.
            target = np.array([y, 1.0 if np.all(found.valid(np.array([[y, 1.0]]))) else y])
        if not np.all(found.valid(target[None])):
            raise ValueError(f"{who} needs targets that are {found.domain}, not y={_shown(y)}.")

    def rows(n: int) -> Targets:
        columns = {name: np.full(n, value) for name, value in extra.items()}
        return Targets(np.repeat(target[None], n, axis=0), range(n), extra=columns)

    resolved = resolve_loss(loss, rows(N_POINTS), n_classes, adapt=False)
    # Constants that it would learn come from targets around y.
    if resolved.source is resolved.traits and not (target.ndim or n_classes):
        near = target + np.arange(-2.0, 3.0)
        near = near[np.broadcast_to(resolved.traits.valid(near), near.shape)]
        resolved = resolve_loss(
            resolved.traits.adapt(near, None), rows(N_POINTS), None, adapt=False
        )
    check_names([output], range(resolved.n_outputs), f"output of the loss {resolved.name}")
    best = np.zeros(resolved.n_outputs)
    first = first_finite(target[None])
    if resolved.link.has_inverse and not resolved.link.gives_probabilities and first:
        located = resolved.link.located(resolved.n_outputs)
        best[located] = resolved.link.inverse(first[None])[0, 0]
    if raw is None:
        reach = 5.0 if resolved.link.gives_probabilities else 2.0
        reach = max(3, abs(first[0]) / 2) if resolved.link.is_identity else reach
        raw = best[output] + np.linspace(-reach, reach, N_POINTS)
    raw = np.asarray(raw, dtype=np.float64)
    if raw.ndim != 1 or len(raw) < 2:
        raise ValueError(f"raw must list at least two raw scores, not have the shape {raw.shape}.")
    scores, targets = np.tile(best, (len(raw), 1)), rows(len(raw))
    scores[:, output] = raw

    objective = Objective(resolved).having(spread=np.full(resolved.n_outputs, np.ptp(raw)))
    gradient, hessian = objective.numerical(targets, scores)
    if (
        resolved.derivatives is not None
        and (given := objective.given(targets, scores)[1]) is not None
    ):
        hessian = np.broadcast_to(given, scores.shape)
    name = "loss" if resolved.value else "loss (the gradient's integral)"
    ax = axes(ax)
    ax.axhline(0, color=NEUTRAL, linewidth=0.6)
    values = objective.values(targets, scores)
    ax.plot(raw, values, label=name)
    # Each derivative divides by the raw score's unit, so on wide scores it would lie on the axis.
    decades = int(np.log10(np.ptp(raw) / USUAL_SPAN)) if np.ptp(raw) else 0
    for order, (label, found, style) in enumerate(
        [("gradient", gradient, "--"), ("hessian", hessian, ":")], 1
    ):
        factor = 10.0 ** (decades * order)
        label += f" times {factor:,g}" if decades else ""
        ax.plot(raw, found[:, output] * factor, label=label, linestyle=style)
    ax.locator_params(axis="x", nbins=6)
    link = "" if resolved.link.is_identity else f" ({resolved.link.name} link)"
    ax.set(xlabel=f"raw score{link}", title=f"{literal(resolved.name)} at y = {_shown(y)}")
    ax.legend()
    return ax


def _shown(y: Any) -> str:
    return ", ".join(f"{value:g}" for value in np.ravel(y))
