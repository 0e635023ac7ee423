"""Probes for the shape of a loss: its scale, its curvature, and what a search must beware of."""

from collections.abc import Callable
from functools import partial

import numpy as np

from plugboost.losses.basic import class_damping
from plugboost.objective import checks
from plugboost.objective.objective import Objective, shifted
from plugboost.objective.start import IN_UNITS
from plugboost.table.targets import Targets

MAX_SORTED_ROWS = 50_000


def jitter(objective: Objective, raw: np.ndarray) -> np.ndarray:
    """Scores strewn over the range in which the loss bends."""
    return raw + np.random.default_rng(0).uniform(-1, 1, raw.shape) * objective.spread


def find_pull(objective: Objective, sample: Targets, raw: np.ndarray) -> np.ndarray:
    """For each output, the usual size of the gradient within a spread of these scores."""
    size = checks.usual_size(objective.gradient(sample, jitter(objective, raw)))
    return np.where(size > 0, size, 1.0)


def find_spread(objective: Objective, sample: Targets, raw: np.ndarray) -> np.ndarray:
    """For each output, the power of two over which the slope changes by about its own size."""
    form = objective.form
    spread = np.ones(form.n_outputs)
    if form.n_classes or objective.scope == "group":
        return spread
    here = None if form.derivatives else objective.values(sample, raw)

    def bends(output: int, by: float) -> bool:
        up, down = (checks.answer(objective, sample, shifted(raw, output, b)) for b in (by, -by))
        up, down = (
            (up[:, output], down[:, output])
            if here is None
            else (up[:, 0] - here, here - down[:, 0])
        )
        change, size = np.abs(up - down), np.abs(up + down)
        known = np.isfinite(change)
        undefined = known.mean() < 0.9 and objective.scope == "row"
        return undefined or 2 * change[known].sum() > size[known].sum()

    y = sample.y.reshape(len(sample), -1)
    for output in range(form.n_outputs):
        gaps = np.abs(y - np.median(y, axis=0))[:, output % y.shape[1]]
        gaps = gaps[gaps > 1e-9 * np.quantile(gaps, 0.98)]  # Ties, to within rounding, say nothing.
        least = 1024 * np.spacing(np.abs(raw[:, output]).max())  # Less is lost to rounding.
        if not len(gaps):
            spread[output] = max(least, 1.0)
            continue
        # The scores are in the target's units, or on a scale such as a logarithm's, whatever
        # the link says. Walk from the likelier size to where the answer turns, then the other.
        sizes = [2.0 ** np.round(np.log2(np.median(gaps))), 1.0]
        if objective.link.name not in IN_UNITS or (objective.link.n_outputs and output):
            del sizes[0]
        turns = (_turn(partial(bends, output), size, least) for size in sizes)
        # A loss that never bends has ties at a kink or, as Cox's does, only compares rows.
        fallback = sizes[0] if objective.scope == "row" else 1.0
        spread[output] = next(filter(None, turns), max(fallback, least))
    return spread


def _turn(bends: Callable[[float], bool], by: float, least: float) -> float | None:
    """The distance near `by` at which a loss begins to bend. With ties at a kink there is none."""
    by = max(by, least)
    bent = bends(by)
    for _ in range(14 if bent else 28):  # Outliers can put it far above the targets' usual gaps.
        other = by / 4 if bent else by * 4
        if other < least:
            break
        if bends(other) != bent:
            return min(by, other) * 2
        by = other
    return None


def choose_curvature(objective: Objective, sample: Targets, raw: np.ndarray) -> None:
    """Take the given hessian if it is right, a numerical one if it is a guide, or else none."""
    form = objective.form
    points = [raw, jitter(objective, raw)]
    constant = objective.pull / objective.spread
    given = None
    if form.derivatives is not None:
        hessians = [objective.given(sample, point)[1] for point in points]
        if hessians[0] is not None:
            given = np.vstack([np.broadcast_to(hessian, raw.shape) for hessian in hessians])
    objective.curvature, factor = "given", np.ones(form.n_outputs)
    if given is not None and form.traits.trust_hessian:
        pass
    elif objective.scope != "row":
        # One row's curvature cannot be measured alone, but the mean can.
        measured = checks.secant_curvature(objective, sample, raw, 1.0)
        if given is None or np.ptp(given) == 0 or not measured > 0:
            objective.curvature, factor = "none", constant
        elif not 0.2 < (ratio := measured / (np.abs(given) * objective.spread**2).mean()) < 5:
            factor = factor * ratio
    else:
        gradients, hessians = zip(*(objective.numerical(sample, p) for p in points), strict=True)
        true = np.vstack(hessians)
        curved = np.abs(true) > 1e-7 * constant
        convex = (curved & (true > 0)).sum() > 0.99 * (~np.isnan(true)).sum()
        if not convex or _flattens(gradients[0], hessians[0]):
            objective.curvature, factor = "none", constant
        else:
            ratios = np.nan_to_num((0 if given is None else given) / true)
            ratio = np.median(ratios, axis=0)
            agree = np.abs(ratios - ratio) < 0.25 * ratio
            if given is None or (given < 0).any() or agree.mean() < 0.95:
                objective.curvature, ratio = "numerical", factor
            # Rounding takes the noise of the measurement out of a factor such as 1 or 2.
            factor = class_damping(form.n_classes) / np.array([float(f"{r:.3g}") for r in ratio])
    objective.factor = factor


def _flattens(gradient: np.ndarray, hessian: np.ndarray) -> bool:
    """Whether the worst rows have the least curvature, so that Newton steps would chase them."""
    if gradient.shape[1] > 4:
        return False
    worst = np.abs(gradient) >= np.quantile(np.abs(gradient), 0.75, axis=0)
    pairs = zip(hessian.T, worst.T, strict=True)
    return any(rows.any() and np.median(own[rows]) < 0.4 * np.median(own) for own, rows in pairs)


def is_bounded(objective: Objective, targets: Targets, raw: np.ndarray) -> bool:
    """Whether the loss has no value on the other side of zero, or far out."""
    if objective.form.value is None or objective.scope != "row":
        return False
    reach = np.abs(raw) + 64 * objective.spread
    return any(not np.isfinite(objective.values(targets, far)).all() for far in (reach, -reach))


def levels_off(objective: Objective, targets: Targets, raw: np.ndarray) -> bool:
    """Whether slopes die away as rows get worse, so that a plateau can pass for a minimum."""
    if objective.scope != "row" or objective.form.traits.trust_hessian:
        return False
    for sign in (-1, 1):
        near, far = (
            sign * objective.gradient(targets, shifted(raw, 0, sign * by), [0])[:, 0]
            for by in objective.spread[0] * np.array([1, 256])
        )
        if ((near > 0) & (np.abs(far) < 0.1 * near)).sum() > 0.5 * (near > 0).sum():
            return True
    return False


def find_quantiles(objective: Objective, targets: Targets) -> np.ndarray | None:
    """Each output's level, if the loss is the pinball loss and sorting is the quickest search.

    That is a loss with one slope below the target and another above, the same for all rows.
    """
    y, shape = targets.y.reshape(len(targets), -1), (len(targets), objective.form.n_outputs)
    suits = objective.scope == "row" and objective.curvature == "none" and targets.weight is None
    if not suits or len(y) > MAX_SORTED_ROWS or y.shape[1] not in (1, shape[1]):
        return None
    rng = np.random.default_rng(0)
    side = rng.choice([-1.0, 1.0], shape)
    error = side * 2 ** rng.uniform(-12, 12, shape) * objective.spread
    here, opposite = (objective.gradient(targets, y + by) for by in (error, -error))
    above, below = np.where(side > 0, (here, opposite), (opposite, here))
    for slopes in (above, -below):
        if not (np.ptp(slopes, axis=0) < 1e-4 * slopes[0]).all():
            return None
    return np.round(np.median(below / (below - above), axis=0), 9)
