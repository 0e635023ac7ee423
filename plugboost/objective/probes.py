"""Probes for the shape of a loss: its scale, its curvature, and what a search must beware of."""

from collections.abc import Callable
from functools import partial

import numpy as np

from plugboost.losses.basic import class_damping
from plugboost.objective import checks
from plugboost.objective.objective import Objective, shifted
from plugboost.table.targets import Targets, first_finite

MAX_SORTED_ROWS = 50_000  # On more, a search on a sample of each leaf beats sorting.
WALK_DOWN, WALK_UP = 14, 28  # In factors of 4. Outliers can put a turn far above the usual size.
# A given hessian this far from the mean curvature is rescaled. Nearer, the measure may be at fault.
FAR_OFF = 5
AGREEMENT, AGREEING_ROWS = 0.25, 0.95  # A hessian is right if so near to the truth in so many rows.


def jitter(objective: Objective, raw: np.ndarray) -> np.ndarray:
    """Scores strewn over the range in which the loss curves."""
    spread = objective.calibration.spread * objective.loss.free  # Shared outputs stay shared.
    return raw + checks.noise(raw.shape) * spread


def find_gradient_size(objective: Objective, sample: Targets, raw: np.ndarray) -> np.ndarray:
    """For each output, the usual size of the gradient within a spread of these scores."""
    size = checks.usual_size(objective.gradient(sample, jitter(objective, raw)))
    return np.where(size > 0, size, 1.0)


def find_spread(objective: Objective, sample: Targets, raw: np.ndarray) -> np.ndarray:
    """For each output, the power of two over which the slope changes by about its own size."""
    loss = objective.loss
    spread = np.ones(loss.n_outputs)
    if loss.n_classes or objective.scope == "group":
        return spread
    here = None if loss.derivatives else objective.values(sample, raw)

    def curves(output: int, by: float) -> bool:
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

    y, located = sample.y.reshape(len(sample), -1), objective.link.located(loss.n_outputs)
    if np.isinf(y).any() or objective.link.n_outputs:
        y = first_finite(y)[:, None]
    for output in range(loss.n_outputs):
        distances = np.abs(y - np.median(y, axis=0))[:, output % y.shape[1]]
        # Ties, to within rounding, say nothing.
        distances = distances[distances > 1e-9 * np.quantile(distances, 0.98)]
        least = 1024 * np.spacing(np.abs(raw[:, output]).max())  # Less is lost to rounding.
        if not len(distances):
            spread[output] = max(least, 1.0)
            continue
        # The scores are in the target's units, or on a scale such as a logarithm's, whatever
        # the link says. Walk from the likelier size to where the answer turns, then the other.
        sizes = [2.0 ** np.round(np.log2(np.median(distances))), 1.0]
        if not objective.link.in_units or not located[output]:
            del sizes[0]
        turns = (_turn(partial(curves, output), size, least) for size in sizes)
        # A loss that never curves has ties at a kink or, as Cox's does, only compares rows.
        fallback = sizes[0] if objective.scope == "row" else 1.0
        spread[output] = next(filter(None, turns), max(fallback, least))
    return spread


def _turn(curves: Callable[[float], bool], by: float, least: float) -> float | None:
    """The distance near `by` at which a loss begins to curve. With ties at a kink there is none."""
    by = max(by, least)
    curved = curves(by)
    for _ in range(WALK_DOWN if curved else WALK_UP):
        other = by / 4 if curved else by * 4
        if other < least:
            break
        if curves(other) != curved:
            return min(by, other) * 2
        by = other
    return None


def choose_curvature(
    objective: Objective, sample: Targets, raw: np.ndarray
) -> tuple[str, np.ndarray]:
    """The given hessian if it is right, a numerical one if it is a guide, or else none.

    Returns the `Calibration`'s ``curvature`` and ``factor``.
    """
    loss, spread = objective.loss, objective.calibration.spread
    points, ones = [raw, jitter(objective, raw)], np.ones(loss.n_outputs)
    constant = objective.calibration.gradient_size / spread
    given = None
    if loss.derivatives is not None:
        hessians = [objective.given(sample, point)[1] for point in points]
        if hessians[0] is not None:
            given = np.vstack([np.broadcast_to(hessian, raw.shape) for hessian in hessians])
    if given is not None and loss.traits.trust_hessian:
        return "given", ones
    if objective.scope != "row":
        # One row's curvature cannot be measured alone, but the mean can.
        measured = checks.secant_curvature(objective, sample, raw, 1.0)
        if given is None or np.ptp(given) == 0 or not measured > 0:
            return "none", constant
        ratio = measured / (np.abs(given) * spread**2).mean()
        return "given", ones if 1 / FAR_OFF < ratio < FAR_OFF else ones * ratio
    smooth = objective.having(curvature="numerical")
    gradients, hessians = zip(*(smooth.numerical(sample, p) for p in points), strict=True)
    true, free = np.vstack(hessians), loss.free  # No learner needs a shared output's curvature.
    convex = (true > 1e-7 * constant)[:, free].sum() > 0.99 * (~np.isnan(true[:, free])).sum()
    if not convex or _flattens(gradients[0][:, free], hessians[0][:, free]):
        return "none", constant
    ratios = np.where(free, np.nan_to_num((0 if given is None else given) / true), 1.0)
    ratio = np.median(ratios, axis=0)
    damping = class_damping(loss.n_classes) if objective.link.is_log_odds else 1.0
    agree = np.abs(ratios - ratio) < AGREEMENT * ratio
    if given is None or (given[:, free] < 0).any() or agree.mean() < AGREEING_ROWS:
        return "numerical", damping * ones
    # Rounding takes the noise of the measurement out of a factor such as 1 or 2.
    return "given", damping / np.array([float(f"{r:.3g}") for r in ratio])


def _flattens(gradient: np.ndarray, hessian: np.ndarray) -> bool:
    """Whether the worst rows have the least curvature, so that Newton steps would chase them."""
    if gradient.shape[1] > 4:
        return False
    worst = np.abs(gradient) >= np.quantile(np.abs(gradient), 0.75, axis=0)
    pairs = zip(hessian.T, worst.T, strict=True)
    return any(rows.any() and np.median(own[rows]) < 0.4 * np.median(own) for own, rows in pairs)


def couples(objective: Objective, sample: Targets, raw: np.ndarray) -> bool:
    """Whether some rows' gradients move with the others' scores."""
    if objective.scope not in ("all", "fixed") or objective.loss.traits.trust_hessian:
        return False
    strewn = jitter(objective, raw)
    half = np.where(np.arange(len(raw))[:, None] % 2, raw, strewn)
    one, other = (objective.gradient(sample, at)[::2] for at in (strewn, half))
    return not np.allclose(one, other, rtol=1e-6, atol=0, equal_nan=True)


def is_bounded(objective: Objective, targets: Targets, raw: np.ndarray) -> bool:
    """Whether the loss has no value on the other side of zero, or far out."""
    if objective.loss.value is None or objective.scope != "row":
        return False
    reach = np.abs(raw) + 64 * objective.calibration.spread
    return any(not np.isfinite(objective.values(targets, far)).all() for far in (reach, -reach))


def levels_off(objective: Objective, targets: Targets, raw: np.ndarray) -> bool:
    """Whether slopes die away as rows get worse, so that a plateau can pass for a minimum."""
    if objective.scope != "row" or objective.loss.traits.trust_hessian:
        return False
    for sign in (-1, 1):
        near, far = (
            sign * objective.gradient(targets, shifted(raw, 0, sign * by), [0])[:, 0]
            for by in objective.calibration.spread[0] * np.array([1, 256])
        )
        if ((near > 0) & (np.abs(far) < 0.1 * near)).sum() > 0.5 * (near > 0).sum():
            return True
    return False


def find_quantiles(objective: Objective, targets: Targets) -> np.ndarray | None:
    """Each output's level, if the loss is the pinball loss and sorting is the quickest search.

    That is a loss with one slope below the target and another above, the same for all rows.
    """
    y, shape = targets.y.reshape(len(targets), -1), (len(targets), objective.loss.n_outputs)
    suits = (
        objective.scope == "row"
        and objective.calibration.curvature == "none"
        and targets.weight is None
    )
    if not suits or len(y) > MAX_SORTED_ROWS or y.shape[1] not in (1, shape[1]):
        return None
    rng = np.random.default_rng(0)
    side = rng.choice([-1.0, 1.0], shape)
    error = side * 2 ** rng.uniform(-12, 12, shape) * objective.calibration.spread
    here, opposite = (objective.gradient(targets, y + by) for by in (error, -error))
    above, below = np.where(side > 0, (here, opposite), (opposite, here))
    for slopes in (above, -below):
        if not (np.ptp(slopes, axis=0) < 1e-4 * slopes[0]).all():
            return None
    return np.round(np.median(below / (below - above), axis=0), 9)


def is_single(objective: Objective, sample: Targets, raw: np.ndarray) -> bool:
    """Whether the loss computes in float32, given scores that do not fit one."""
    here, rounded = checks.answer(objective, sample, raw), raw.astype(np.float32)
    finite = np.isfinite(here)
    if not finite.any() or not np.isfinite(rounded).all():
        return False
    is_blind = (here == checks.answer(objective, sample, rounded.astype(np.float64)))[finite].all()
    is_round = (here == here.astype(np.float32))[finite].all()
    if not is_round and (not is_blind or (rounded == raw).all()):
        return False
    # A loss of steps gives round numbers too, but does not notice so small a move. Far from zero,
    # float32's own spacing is not small, so only a loss that is blind to less gets that.
    spacing = np.spacing(np.abs(rounded)) * is_blind
    move = np.maximum(4 * spacing, objective.calibration.spread / 4096)
    return bool((checks.answer(objective, sample, raw + move) != here)[finite].mean() > 0.25)
