"""The constant raw scores with the lowest loss."""

import itertools
from collections.abc import Callable
from functools import cache, partial
from typing import NoReturn

import numpy as np
from scipy import optimize

from plugboost.base.checks import as_floats
from plugboost.base.team import Team
from plugboost.links import Identity, Link, Log
from plugboost.losses.contract import defines
from plugboost.objective.objective import Objective, shifted
from plugboost.objective.resolve import with_all_classes
from plugboost.objective.signature import optional_names
from plugboost.table.sharing import shared_sample
from plugboost.table.targets import Targets, first_finite


def at_constant(objective: Objective, targets: Targets, constant: np.ndarray) -> np.ndarray:
    """The raw scores of a model that is a constant."""
    raw = np.empty((len(targets), len(constant)), order="F")
    raw[:] = constant
    return objective.link.add_offset(raw, targets.offset)


def class_shares(objective: Objective, targets: Targets, team: Team) -> np.ndarray:
    """Each class's share of the weight. A regressor has no classes, and nor have several labels."""
    if not (n_classes := objective.loss.n_classes) or objective.loss.multilabel:
        return np.empty(0)
    labels = targets.y.astype(np.intp, copy=False)
    totals = team.sum(np.bincount(labels, targets.weight, n_classes).astype(float))
    return totals / totals.sum()


def own_start(objective: Objective, targets: Targets, team: Team) -> np.ndarray | None:
    """The start that the loss itself sets, if any."""
    loss = objective.loss
    if not (defines(loss.traits, "start") and callable(loss.traits.start)):
        return None
    rows = shared_sample(targets, team, bool(loss.n_classes))
    offset = {"offset": rows.offset} if "offset" in optional_names(loss.traits.start) else {}
    start = loss.traits.start(rows.y, rows.weight, **offset)
    return None if start is None else _as_constant(objective, start, "start")


def _as_constant(objective: Objective, answer: object, method: str) -> np.ndarray:
    what, n_outputs = f"The {method} of the loss {objective.name}", objective.loss.n_outputs
    found = as_floats(answer, what).ravel()
    if len(found) not in (1, n_outputs) or not np.isfinite(found).all():
        raise ValueError(f"{what} must be {n_outputs} finite raw score(s), not {found}.")
    return np.zeros(n_outputs) + found


def guesses(
    objective: Objective, targets: Targets, sample: Targets, team: Team
) -> list[np.ndarray]:
    """Constants to search from: the mean and median, and others for a loss with a hidden link."""
    loss, link = objective.loss, objective.link
    if (start := own_start(objective, targets, team)) is not None:
        return [start]
    zero, located = np.zeros(loss.n_outputs), link.located(loss.n_outputs)
    offset = at_constant(objective, sample, zero)
    shares, half = class_shares(objective, targets, team), 0.5 / team.sum(len(targets))
    if not shares.all() and link.is_log_odds:
        # A split has left a class out, but it exists: it counts as half a row.
        prior = link.inverse((np.maximum(shares, half) / (1 + half))[-loss.n_outputs :])
        return [prior - offset.mean(axis=0)]
    in_units = link.n_outputs and link.in_units and sample.y.ndim == 1
    y = sample.y - offset[:, located.argmax()] if in_units else sample.y
    if (own := loss.traits.guess(with_all_classes(y, loss.n_classes))) is not None:
        return [_as_constant(objective, own, "guess") - (0 if in_units else offset.mean(axis=0))]
    if len(shares) and not link.is_log_odds:
        if link.has_own_inverse:
            prior = np.maximum(shares, half * (shares == 0)) / (1 + half * (shares == 0).sum())
            return [link.inverse(prior[None, int(len(shares) == 2) :])[0] - offset.mean(axis=0)]
        # The shared outputs may be cut-points, which rise.
        return [zero, np.where(loss.free, 0, np.cumsum(~loss.free) - len(loss.shared) / 2)]
    if len(shares) > 2:
        return [link.inverse(shares) - offset.mean(axis=0)]
    if loss.multilabel and link.has_inverse:
        mean = objective.average(lambda part, _: part.y, targets, team)
        return [link.inverse(np.clip(mean, half, 1 - half)[None])[0] - offset.mean(axis=0)]
    y, few = targets.y.reshape(len(targets), -1), sample.y
    if not loss.predicts_each(few) and (link.n_outputs or loss.shared or np.isinf(few).any()):
        y, few = first_finite(y)[:, None], first_finite(few)
    if objective.scope == "group" or y.shape[1] not in (1, loss.n_outputs):
        return [zero]
    mean = objective.average(lambda _, rows: y[rows], targets, team)
    # A link that does not say its scale may have any of these.
    known = [link] if link.has_inverse else [Identity(), Log()]
    found = [each for way in known for each in _around(objective, way, mean, few, offset)]
    return [*found, zero]


def _around(
    objective: Objective, link: Link, mean: np.ndarray, y: np.ndarray, offset: np.ndarray
) -> list[np.ndarray]:
    """Constants whose locations are the middle of the targets `y`, by this link's inverse."""
    n_outputs, has_parameters = objective.loss.n_outputs, objective.link.n_outputs
    median = np.median(y, axis=0, keepdims=True).ravel()
    if objective.loss.n_classes:  # The median of labels is a certainty, where slopes have died.
        median = mean
    centres = [link.inverse(each[None])[0] for each in (mean, median)]
    if link.is_identity and (mean > 0).all():
        centres.append(np.log(mean))
    # With no word from the link, the first output may be a location and the second a scale.
    located = objective.link.located(n_outputs) if has_parameters else np.arange(n_outputs) == 0
    shift = offset.mean(axis=0)
    centres = [
        centre - (shift[located.argmax()] if has_parameters else shift) for centre in centres
    ]
    found = [np.where(located, centre[0], 0) if has_parameters else centre for centre in centres]
    if len(mean) < n_outputs:
        scores = link.inverse(y.reshape(len(y), 1))[:, 0]
        scale, others = np.abs(scores - centres[1][0]).mean() or 1.0, np.flatnonzero(~located)
        for centre, second in itertools.product(centres, (np.log(scale), scale, 0.0)):
            found.append(np.where(located, centre[0], 0))
            found[-1][others[:1]] = second
    return found


def best_constant(
    objective: Objective, targets: Targets, raw: np.ndarray, team: Team
) -> np.ndarray:
    """The constant that, added to `raw`, zeroes the summed gradient, found output by output."""
    n_outputs = raw.shape[1]
    constant = np.zeros(n_outputs)
    if not class_shares(objective, targets, team).all():
        return constant  # The minimum is at infinity, and no average of folds recovers from that.
    varies: np.ndarray | bool = True
    if objective.loss.multilabel:  # So it is for a label that no row has, or every row.
        counts = team.sum(targets.y.sum(axis=0))
        varies = (counts > 0) & (counts < team.sum(len(targets)))

    def slope_and_size(at: np.ndarray) -> np.ndarray:
        def both(part: Targets, rows: slice) -> np.ndarray:
            gradient = objective.gradient(part, raw[rows] + at)
            return np.vstack([gradient.T, np.abs(gradient.T)]).T

        return objective.average(both, targets, team).reshape(2, -1) * varies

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
