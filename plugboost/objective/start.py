"""The constant raw scores with the lowest loss."""

import itertools
from collections.abc import Callable
from functools import cache, partial
from typing import NoReturn

import numpy as np
from scipy import optimize

from plugboost.base.team import Team
from plugboost.objective.objective import Objective, shifted
from plugboost.table.targets import Targets


def at_constant(objective: Objective, targets: Targets, constant: np.ndarray) -> np.ndarray:
    """The raw scores of a model that is a constant."""
    raw = np.empty((len(targets), len(constant)), order="F")
    raw[:] = constant
    return objective.link.add_offset(raw, targets.offset)


def _class_shares(objective: Objective, targets: Targets, team: Team) -> np.ndarray:
    """Each class's share of the weight. A regressor has no classes."""
    if not (n_classes := objective.loss.n_classes):
        return np.empty(0)
    labels = targets.y.astype(np.intp, copy=False)
    totals = team.sum(np.bincount(labels, targets.weight, n_classes).astype(float))
    return totals / totals.sum()


def guesses(
    objective: Objective, targets: Targets, sample: Targets, team: Team
) -> list[np.ndarray]:
    """Constants to search from: the mean and median, and others for a loss with a hidden link."""
    loss, link = objective.loss, objective.link
    zero = np.zeros(loss.n_outputs)
    offset = at_constant(objective, sample, zero)
    shares = _class_shares(objective, targets, team)
    if not shares.all():  # A split has left a class out, but it exists: it counts as half a row.
        half = 0.5 / team.sum(len(targets))
        prior = link.inverse((np.maximum(shares, half) / (1 + half))[-loss.n_outputs :])
        return [prior - offset.mean(axis=0)]
    in_units = link.n_outputs and link.in_units
    if (own := loss.traits.guess(sample.y - offset[:, 0] if in_units else sample.y)) is not None:
        return [zero + own - (0 if in_units else offset.mean(axis=0))]
    if len(shares) > 2:
        return [link.inverse(shares) - offset.mean(axis=0)]
    y = targets.y.reshape(len(targets), -1)
    if objective.scope == "group" or y.shape[1] not in (1, loss.n_outputs):
        return [zero]
    mean = objective.average(lambda _, rows: y[rows], targets, team)
    centres = [link.inverse(mean), link.inverse(np.median(sample.y, axis=0, keepdims=True).ravel())]
    if link.is_identity and (mean > 0).all():
        centres.append(np.log(mean))
    if sample.offset is not None:
        shift = sample.offset.mean(axis=0)[: 1 if link.n_outputs else None]
        centres = [centre - shift for centre in centres]
    found = [zero + centre[:1] if link.n_outputs else zero + centre for centre in centres]
    if y.shape[1] < loss.n_outputs:  # The outputs may be a location, a scale and a shape.
        scale = np.abs(link.inverse(sample.y) - centres[1][0]).mean() or 1.0
        for centre, second in itertools.product(centres, (np.log(scale), scale, 0.0)):
            found.append(np.append([centre[0], second], zero[2:]))
    return [*found, zero]


def best_constant(
    objective: Objective, targets: Targets, raw: np.ndarray, team: Team
) -> np.ndarray:
    """The constant that, added to `raw`, zeroes the summed gradient, found output by output."""
    n_outputs = raw.shape[1]
    constant = np.zeros(n_outputs)
    if not _class_shares(objective, targets, team).all():
        return constant  # The minimum is at infinity, and no average of folds recovers from that.

    def slope_and_size(at: np.ndarray) -> np.ndarray:
        def both(part: Targets, rows: slice) -> np.ndarray:
            gradient = objective.gradient(part, raw[rows] + at)
            return np.vstack([gradient.T, np.abs(gradient.T)]).T

        return objective.average(both, targets, team).reshape(2, -1)

    def imbalance(at: np.ndarray) -> np.ndarray:
        slope, size = slope_and_size(at)
        return slope / np.where(size == 0, 1.0, size)

    def along(output: int, by: float) -> float:
        at = shifted(constant[None], output, by)

        def slope(part: Targets, rows: slice) -> np.ndarray:
            return objective.gradient(part, raw[rows] + at, [output])[:, output]

        return float(objective.average(slope, targets, team)[0])

    enough = 1e-11 if n_outputs == 1 else 1e-5
    if objective.loss.n_classes and n_outputs > 1:  # Classes are too many to take one by one.
        options = {"fatol": enough, "ftol": 0, "maxfev": 30}
        joint = optimize.root(imbalance, constant, method="df-sane", options=options)
        if np.abs(joint.fun).max() < 0.01:
            return joint.x
    for _ in range(1 if n_outputs == 1 else 12):
        before, (slope, size) = constant.copy(), slope_and_size(constant)
        for k in np.flatnonzero(np.abs(slope) > enough * size).tolist():
            line = cache(partial(along, k))
            constant[k] += _root(
                line, objective.calibration.spread[k], 1e-11 * size[k], objective.name
            )
        if (np.abs(constant - before) <= 1e-3 * objective.calibration.spread).all():
            break
    return constant


def _root(slope: Callable[[float], float], spread: float, flat: float, name: str) -> float:
    """Walk downhill from 0 in doubling steps until the slope turns, then close in.

    A slope below `flat` has turned: the minimum may be at infinity, as for counts that are all 0.
    """
    first = slope(0.0)
    if abs(first) < flat:
        return 0.0

    def uphill(by: float) -> float:  # Where the loss is undefined counts as uphill.
        found = -slope(by) / first
        return 0.0 if abs(found * first) < flat else min(found, 1e9) if np.isfinite(found) else 1e9

    near, far = 0.0, -np.sign(first) * spread / 4
    for _ in range(64):
        if uphill(far) >= 0:
            return optimize.brentq(uphill, near, far, xtol=1e-9 * spread, disp=False)
        near, far = far, 2 * far
    refuse_endless(name, rising=first < 0)


def refuse_endless(name: str, rising: bool) -> NoReturn:
    raise ValueError(
        f"The loss {name} has no minimum on these targets: it falls without end as the raw score "
        f"{'rises' if rising else 'falls'}. Check its sign, and that the target is not constant."
    )
