"""The constant raw scores with the lowest loss."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import optimize

from plugboost.objective.objective import Objective, shifted
from plugboost.table.targets import Targets
from plugboost.team import Team


def add_offset(raw: np.ndarray, offset: np.ndarray | None, link_outputs: int | None) -> np.ndarray:
    """Add offsets in place. One column goes to all outputs, or to a distribution's first."""
    if offset is not None:
        raw[:, : offset.shape[1] if link_outputs else None] += offset
    return raw


def at_constant(objective: Objective, targets: Targets, constant: np.ndarray) -> np.ndarray:
    """The raw scores of a model that is a constant."""
    raw = np.empty((len(targets), len(constant)), order="F")
    raw[:] = constant
    return add_offset(raw, targets.offset, objective.link.n_outputs)


def guesses(
    objective: Objective, targets: Targets, sample: Targets, team: Team
) -> list[np.ndarray]:
    """Constants to search from: the mean and median, and others for a loss with a hidden link."""
    form, link = objective.form, objective.link
    zero = np.zeros(form.n_outputs)
    if (own := form.traits.guess(sample.y)) is not None:
        return [zero + own]
    if form.n_outputs > 1 and form.n_classes:
        totals = team.sum(np.bincount(targets.y, targets.weight, form.n_classes).astype(float))
        return [link.inverse(totals / totals.sum())]
    y = targets.y.reshape(len(targets), -1)
    if objective.scope != "row" or y.shape[1] not in (1, form.n_outputs):
        return [zero]
    mean = objective.average(lambda _, rows: y[rows], targets, team)
    centres = [link.inverse(mean), link.inverse(np.median(sample.y, axis=0, keepdims=True).ravel())]
    if link.name == "identity" and (mean > 0).all():
        centres.append(np.log(mean))
    if sample.offset is not None:
        shift = sample.offset.mean(axis=0)[: 1 if link.n_outputs else None]
        centres = [centre - shift for centre in centres]
    if link.n_outputs:
        centres = [shifted(zero[None], 0, centre)[0] for centre in centres]
    return [zero + centre for centre in [*centres, 0.0]]


def best_constant(
    objective: Objective, targets: Targets, raw: np.ndarray, team: Team
) -> np.ndarray:
    """The constant that, added to `raw`, zeroes the summed gradient, found output by output."""
    n_outputs = raw.shape[1]
    constant = np.zeros(n_outputs)

    def slopes(at: np.ndarray, outputs: list[int] | None = None) -> np.ndarray:
        def both(part: Targets, rows: slice) -> np.ndarray:
            gradient = objective.gradient(part, raw[rows] + at, outputs)
            return gradient[:, outputs] if outputs else np.vstack([gradient.T, abs(gradient.T)]).T

        return objective.average(both, targets, team)

    for _ in range(1 if n_outputs == 1 else 12):
        slope, size = slopes(constant).reshape(2, -1)
        before = constant.copy()
        for output in np.flatnonzero(np.abs(slope) > (1e-11 if n_outputs == 1 else 1e-5) * size):

            @cache
            def along(by: float, output: int = output, here: np.ndarray = constant.copy()) -> float:  # noqa: B008
                return float(slopes(shifted(here[None], output, by)[0], [output])[0])

            constant[output] += _root(along, objective.spread[output], objective.name)
        if (np.abs(constant - before) <= 1e-3 * objective.spread).all():
            break
    return constant


def _root(slope: Callable[[float], float], spread: float, name: str) -> float:
    """Walk downhill from 0 in doubling steps until the slope turns, then close in."""
    first = slope(0.0)
    if first == 0:
        return 0.0

    def uphill(by: float) -> float:  # Where the loss is undefined counts as uphill.
        return float(np.clip(np.nan_to_num(-slope(by) / first, nan=1e9), -1e9, 1e9))

    near, far = 0.0, -np.sign(first) * spread / 4
    for _ in range(64):
        if uphill(far) > 0:
            return optimize.brentq(uphill, near, far, xtol=1e-9 * spread, disp=False)
        if uphill(far) > -1e-7:  # The minimum is flat or at infinity, as for counts that are all 0.
            return far
        near, far = far, 2 * far
    raise ValueError(
        f"The loss {name} has no minimum on these targets: it falls without end as the raw score "
        f"{'falls' if first > 0 else 'rises'}. Check its sign, and that the target is not constant."
    )
