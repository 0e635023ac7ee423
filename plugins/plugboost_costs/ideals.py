"""Each row's ideal raw scores: those with its lowest loss, from which its residual is measured."""

from collections.abc import Callable
from functools import partial

import numpy as np

from plugboost.links import Identity
from plugboost.toolkit import Objective, Targets, one_hot

Ideals = Callable[[Targets], np.ndarray]

SURE = 2.0  # The logit that stands for a class, whose own ideal is infinite.
CAPPED_SHARE = 0.1  # So many rows may be outliers without widening a scale.
# Distances in scales, at which a row's loss is scanned. Far rows lie this far from a constant.
SCAN = np.linspace(-8, 8, 129)
_MAGNITUDES = 2.0 ** np.arange(-14, 15)  # For scores in other units than the target.
REFINEMENTS, _CLOSER = 3, np.linspace(-0.75, 0.75, 7)[:, None]  # Each is four times as fine.
_BESIDE = np.array([[-1], [0], [1]])
SEARCHED_ROWS = 1024  # At once, so that their points stay in the cache.


def usual_distance(values: np.ndarray) -> np.ndarray:
    """Each column's mean distance from its median, which neither outliers nor ties decide."""
    distance = np.sort(np.abs(values - np.median(values, axis=0)), axis=0)
    ties = (distance <= 1e-9 * distance[-1 - len(distance) // 50]).sum(axis=0)
    last = len(distance) - 1 - (CAPPED_SHARE * (len(distance) - ties)).astype(np.intp)
    return np.minimum(distance, distance[last, np.arange(values.shape[1])]).mean(axis=0)


def along(
    objective: Objective, targets: Targets, raw: np.ndarray, output: int, points: np.ndarray
) -> np.ndarray:
    """The loss with one output at each of ``points[point, row]``, in one call.

    A loss without a value gives its gradient.
    """
    copies = targets.tiled(len(points))
    if raw.shape[1] == 1:
        moved = points.reshape(-1, 1)
    else:
        moved = np.tile(raw.T, len(points)).T
        moved[:, output] = points.ravel()
    if objective.loss.value is None:
        return objective.gradient(copies, moved)[:, output].reshape(points.shape)
    return objective.values(copies, moved).reshape(points.shape)


def from_targets(objective: Objective, sample: Targets) -> Ideals:
    """The targets on the scale of the scores. A formula may hide a logarithm's from its link."""
    loss, link, y = objective.loss, objective.link, sample.y
    least = y[y > 0].min() / 2 if (y > 0).any() else 1.0  # What a zero counts as.

    def ideals(inverse: Callable[[np.ndarray], np.ndarray], targets: Targets) -> np.ndarray:
        columns = one_hot(targets.y, loss.n_classes).reshape(len(targets), -1)
        columns = columns if columns.shape[1] == loss.n_outputs else columns[:, :1]
        return np.broadcast_to(inverse(columns), (len(targets), loss.n_outputs))

    if link.gives_probabilities:
        return partial(ideals, lambda y: SURE * (2 * y - 1))
    logs = partial(ideals, lambda y: np.log(np.maximum(y, least)))
    link = link if link.has_inverse else Identity()
    plain = logs if link.scale == "log" else partial(ideals, link.inverse)
    if not link.is_identity or y.min() < 0:
        return plain
    rise = objective.change(sample, logs(sample), plain(sample))
    down, up = (objective.change(sample, logs(sample), logs(sample) + by) for by in (-2, 2))
    is_dip = (np.minimum(down, up) >= 0) & (down + up > 0) | (y.reshape(len(y), -1) == 0).any(
        axis=1
    )
    return logs if np.mean(~(rise <= 0)) > 0.75 and np.mean(is_dip) > 0.5 else plain


def searched(
    objective: Objective, near: Ideals, scale: float, within: np.ndarray | None, targets: Targets
) -> np.ndarray:
    """Ideals of one output by search, for a loss that is least elsewhere than at its target.

    They are known to lie `within` a part of the `SCAN` around those that are `near`, or anywhere.
    """

    def search(part: Targets) -> np.ndarray:
        raw, rows = near(part), np.arange(len(part))
        points = raw.T + scale * (SCAN if within is None else within)[:, None]
        if within is None:
            sizes = np.broadcast_to(scale * _MAGNITUDES[:, None], (len(_MAGNITUDES), len(part)))
            points = np.sort(np.vstack([points, sizes, -sizes]), axis=0)
        for _ in range(REFINEMENTS + 1):
            values = np.fmin(along(objective, part, raw, 0, points), np.inf)
            first, last = values.argmin(axis=0), len(values) - 1 - values[::-1].argmin(axis=0)
            middle = (first + last) // 2  # Of a plateau.
            best = np.where(values[middle, rows] == values[first, rows], middle, first)
            low, found, high = points[np.clip(best + _BESIDE, 0, len(points) - 1), rows]
            points = found + np.maximum(found - low, high - found) * _CLOSER
        return found

    firsts = range(0, len(targets), SEARCHED_ROWS)
    return np.concatenate([search(targets[i : i + SEARCHED_ROWS]) for i in firsts])[:, None]
