"""The faults of a step that its slopes do not show: plateaus, and the edge of the loss's domain."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from plugboost.line_searchers.line import Line

MAX_HALVINGS = 20  # A millionth of a step is as good as none.
NOISE = 0.01  # One value may raise the loss by this share of what the others gain.
EARNED = 1e-3  # A leap of over a spread must earn this share of what its slope promised.
LONGEST_INTEGRAL = 8  # In spreads. Without a formula, the loss beyond that is only a guess.
REACH = 4.0  # In spreads. A component that far from its rows no longer explains them.
MAX_SIMPLE_OUTPUTS = 3  # A location, a scale and a shape.


@np.errstate(all="ignore")
def halved(values: np.ndarray, fault: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The values, each halved until it has no `fault`, and in the end zero."""
    for halvings in range(1, MAX_HALVINGS + 1):
        if not (bad := fault(values) & (values != 0)).any():
            break
        values = np.where(bad, values / 2 if halvings < MAX_HALVINGS else 0.0, values)
    return values


def has_components(line: "Line") -> bool:
    """Whether the link's parameters are those of a mixture, or as many."""
    link = line.objective.link
    return bool(link.n_outputs) and (
        len(link.locations or ()) > 1
        or len(line.proposal.scale) - len(line.objective.loss.shared) > MAX_SIMPLE_OUTPUTS
    )


def within_reach(line: "Line", values: np.ndarray) -> np.ndarray:
    """The values, cut to `REACH`.

    Rows that one component explains would send the others off without end. That costs no
    likelihood, but it ruins the mean.
    """
    longest = REACH * line.objective.calibration.spread
    if values.ndim == 2:
        longest = longest[:, None]
    else:
        size = line.longest()
        longest = longest / np.where(size > 0, size, 1.0)
    return np.clip(values, -longest, longest) if (np.abs(values) > longest).any() else values


def raises_loss(line: "Line", share: float, values: np.ndarray) -> np.ndarray:
    """Which values would raise their rows' loss, if this `share` of them were taken."""
    objective, rows, moved = line.objective, line.rows, line.raw + line.move(values * share)
    change = objective.change(line.targets[rows], line.raw[rows], moved[rows])
    rise = line.by_value(
        change if line.weight is None else change * line.weight[rows], rows, values
    )
    allowed = NOISE * np.abs(rise[rise < 0].sum()) / len(values)
    if values.ndim == 2:
        promised = line.sums(line.gradient, True) * values * share
        length = np.abs(values) * share / objective.calibration.spread[:, None]
        allowed = np.where(length > 1, EARNED * promised, allowed)
        if objective.loss.value is None:
            allowed[length > LONGEST_INTEGRAL] = -np.inf
    return ~(rise <= allowed)


def leaves_domain(line: "Line", values: np.ndarray) -> np.ndarray:
    """Which values, once shrunken, would take a row over halfway to where its loss is undefined."""
    moved = line.raw + line.move(values * (2 * line.learning_rate))
    outside = ~np.isfinite(line.objective.values(line.targets, moved))
    return line.by_value(outside * 1.0, slice(None), values) > 0
