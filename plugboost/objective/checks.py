"""Probes that refuse a loss that cannot work, and say why."""

import math
from functools import partial
from typing import NoReturn

import numpy as np

from plugboost.base.arrays import read_only
from plugboost.base.team import Team, refuse_on_cluster
from plugboost.losses.contract import Loss
from plugboost.objective.objective import KINKED_STEP, Objective, shifted
from plugboost.objective.resolve import one_hot
from plugboost.objective.signature import CLOSURE_ADVICE
from plugboost.table.targets import Targets

MAX_PROBED_OUTPUTS = 4  # More outputs are classes or quantiles, which share one formula.
LARGEST = 1e285  # It leaves room below 1e308 for sums over rows, and above 1e-308 for small steps.
# A gradient is wrong if it misses the slope by this share in this share of the rows. Less may be
# rounding, or a kink within the step.
MISS, MISSING_ROWS = 0.05, 0.05
SURE = 4.0  # Log-odds of 98%: clearly one class, and far from any overflow.
_NOISE = read_only(np.random.default_rng(0).uniform(-1, 1, 4096))  # Enough for most probes.


def answer(objective: Objective, targets: Targets, raw: np.ndarray) -> np.ndarray:
    """What the loss computes by itself for each row: its gradient, or failing that its value."""
    if objective.loss.derivatives is not None:
        return objective.gradient(targets, raw)
    return objective.values(targets, raw)[:, None]


def find_scope(objective: Objective, targets: Targets, raw: np.ndarray) -> str:
    """Whether each row's answer survives dropping, and failing that reordering, the others."""
    offered_groups = objective.scope == "group" and not isinstance(objective.loss.source, Loss)
    if objective.scope != "row" and not offered_groups:
        return objective.scope
    whole = answer(objective, targets, raw)
    order = np.random.default_rng(0).permutation(len(targets))
    for scope, rows in (("row", order[: len(order) // 2 + 1]), ("all", order)):
        try:
            part = answer(objective, targets[rows], raw[rows])
        except Exception:  # The loss cannot work on these rows, whichever way it says so.
            continue
        if np.array_equal(part, whole[rows]) or _is_close(part, whole, rows):
            return "group" if offered_groups and scope == "all" else scope
    return "group" if offered_groups else "fixed"


def _is_close(part: np.ndarray, whole: np.ndarray, rows: np.ndarray) -> bool:
    rounding = 1e-9 * np.median(np.nan_to_num(np.abs(whole)))
    return np.allclose(part, whole[rows], rtol=1e-6, atol=rounding, equal_nan=True)


def check_scope(objective: Objective, rows_change: bool) -> None:
    """Refuse a loss that looks beyond its row, where the fit relies on that it does not."""
    if objective.scope != "row" and objective.loss.derivatives is None:
        raise ValueError(
            f"The loss {objective.name} couples rows: a row's value depends on other rows or on "
            "its position, so its derivatives cannot be found from its values. Compute constants "
            f"such as a mean beforehand, or give its (gradient, hessian). {CLOSURE_ADVICE}"
        )
    if objective.scope == "fixed" and rows_change:
        raise ValueError(
            f"The loss {objective.name} works only on all the training rows in their order, but "
            f"this fit holds out, drops, reorders or adds rows. {CLOSURE_ADVICE}"
        )


def check_cluster(objective: Objective, team: Team) -> None:
    """Refuse a loss that needs rows which another process holds."""
    if not team.is_local and objective.scope != "row":
        reason = "a row's value depends on other rows, or on an array from outside"
        refuse_on_cluster(f"The loss {objective.name}", reason)


def check_defined(
    objective: Objective, targets: Targets, raw: np.ndarray, team: Team, when: str
) -> None:
    """Refuse a loss that has no finite answer for some row."""

    def check(rows: slice) -> None:
        found = answer(objective, targets[rows], raw[rows])
        objective.check_finite(found, "gradient", targets[rows], when)

    objective.over(check, len(targets), team, targets.group)


def check_range(objective: Objective, targets: Targets) -> None:
    """Refuse a loss whose values or gradients would overflow, or vanish, in a fit's sums."""
    gradient, spread = objective.calibration.gradient_size, objective.calibration.spread
    sizes = [gradient, gradient * spread]
    if objective.loss.derivatives is None:  # A gradient from values that have vanished is zero.
        sizes.append(np.square(spread))
    if not (np.min(sizes) > 1 / LARGEST and np.max(sizes) < LARGEST):
        largest = np.abs(targets.y[np.isfinite(targets.y)]).max()
        raise ValueError(
            f"The loss {objective.name} is too large or too small for floating point on targets "
            f"of up to {largest:.3g}. Rescale the target, or the loss."
        )


def usual_size(values: np.ndarray) -> np.ndarray:
    """The mean size in each column, with what is undefined as 0."""
    return np.abs(np.where(np.isfinite(values), values, 0)).sum(axis=0) / len(values)


def noise(shape: tuple[int, ...]) -> np.ndarray:
    """Numbers strewn evenly from -1 to 1, and the same in every fit."""
    if (size := math.prod(shape)) <= len(_NOISE):
        return _NOISE[:size].reshape(shape)
    return np.random.default_rng(0).uniform(-1, 1, shape)


def _each_way(objective: Objective, raw: np.ndarray) -> np.ndarray:
    spread = objective.calibration.spread * objective.loss.free
    return np.copysign(spread, noise(raw.shape))


def secant_curvature(objective: Objective, targets: Targets, raw: np.ndarray, by: float) -> float:
    """How the gradient rises when all scores move `by` spreads, each its own way."""
    move = _each_way(objective, raw) * by
    rise = objective.gradient(targets, raw + move) - objective.gradient(targets, raw - move)
    rise = targets.weigh(np.nan_to_num(rise * move, posinf=0, neginf=0))
    return float(rise.mean(axis=1).sum() / targets.total_weight / (2 * by * by))


def check_sign(objective: Objective, targets: Targets, raw: np.ndarray) -> None:
    """Refuse a loss that curves down, and so leads away from every minimum.

    One that is not convex may do that nearby, but seen from afar it must lead back.
    """
    if _prefers_the_truth(objective, targets):
        return
    distances = [0.25, 1.0, 4.0, 16.0, 64.0]
    if objective.loss.value is not None and objective.scope == "row":
        moves = np.multiply.outer(distances, _each_way(objective, raw))
        value = partial(objective.values, targets)
        here = value(raw)
        curvatures = [(value(raw + move) - here) + (value(raw - move) - here) for move in moves]
        # An outlier's rounding can be vast.
        rounding = 4096 * objective.resolution(1.0) * np.abs(here)
        real = np.nan_to_num(np.where(np.abs(curvatures) > rounding, curvatures, 0))
        rises = real.mean(axis=1) / distances
    else:
        rises = np.array([by * secant_curvature(objective, targets, raw, by) for by in distances])
    usual_rise = usual_size(objective.gradient(targets, raw)) * objective.calibration.spread
    clear = rises[np.abs(rises) > 1e-6 * usual_rise.mean()]
    is_concave = len(clear) and clear[-1] < 0 and (clear < 0).mean() > 0.5
    if is_concave and not (objective.calibration.couples and _flattens(objective, targets, raw)):
        refuse_sign(objective)


def _prefers_the_truth(objective: Objective, targets: Targets) -> bool:
    """Whether a classifier's loss favours the right classes. A bounded one may still curve down."""
    loss = objective.loss
    if not (loss.n_classes and loss.link.is_log_odds and objective.scope == "row"):
        return False
    sure = SURE * (2 * one_hot(targets.y, loss.n_classes).reshape(len(targets), -1) - 1)
    return bool(objective.change(targets, -sure, sure).mean() < 0)


def _flattens(objective: Objective, targets: Targets, raw: np.ndarray) -> bool:
    """Whether the gradient dies away far out, as a ratio's does, and a flipped loss's does not."""
    moves = (_each_way(objective, raw) * 4.0**power for power in range(11))
    sizes = np.array([np.abs(objective.gradient(targets, raw + move)).mean() for move in moves])
    sizes = sizes[np.isfinite(sizes)]
    return bool(len(sizes) and sizes[-1] < sizes.max() / 16)


def refuse_sign(objective: Objective) -> NoReturn:
    fix = "return the gradient of the loss, not its negative (for squared error, raw - y)"
    raise ValueError(
        f"The sign of the loss {objective.name} is flipped, so training would make it worse: "
        f"{fix if objective.loss.derivatives else 'return a cost, where lower is better'}."
    )


def check_gradient(objective: Objective, targets: Targets, raw: np.ndarray, when: str) -> None:
    """Refuse a gradient that is not, but for a positive factor, the slope of the loss's value."""
    loss = objective.loss
    if loss.derivatives is None or (loss.value is None and loss.mean is None):
        return
    gradient = objective.gradient(targets, raw)
    flipped = f"The sign of the gradient of the loss {objective.name} is flipped {when}"
    if loss.value is None or objective.scope != "row":
        plain = Targets(targets.y, targets.index, None, None, targets.group, targets.extra)
        mean, uphill = (
            partial(objective.mean, plain, team=Team(1)),
            np.nan_to_num(np.sign(gradient)),
        )
        # A ranking measure moves in jumps, so that one short step could mislead.
        moves = (uphill * objective.calibration.spread * share for share in (1 / 16, 1 / 4, 1))
        if all(mean(raw - move) > mean(raw + move) for move in moves):
            raise ValueError(f"{flipped}: a step against it raises the loss.")
        return
    here, rounding = objective.values(targets, raw), 450 * objective.resolution(1.0)
    for output in range(min(loss.n_outputs, MAX_PROBED_OUTPUTS)):
        step, given = objective.step(raw, output), gradient[:, output]
        step = max(step, objective.calibration.spread[output] * KINKED_STEP * 16)
        # At a kink, anything between the slopes on its two sides is a right gradient.
        sides = [
            (objective.values(targets, shifted(raw, output, by)) - here) / by
            for by in (-step, step)
        ]
        slope, slack = (sides[0] + sides[1]) / 2, np.abs(sides[1] - sides[0])
        clear = np.abs(slope) > 8 * slack + rounding * np.abs(here) / step
        # A slope that has all but died, as for a row classified for sure, is mostly rounding.
        clear &= np.isfinite(given) & (
            np.abs(slope) > 1e-6 * objective.calibration.gradient_size[output]
        )
        if clear.sum() < 5:
            continue
        ratios = given[clear] / slope[clear]
        factor = np.median(ratios)
        wrong = np.abs(ratios - factor) > (MISS + slack[clear] / np.abs(slope[clear])) * abs(factor)
        if factor > 0 and wrong.mean() <= MISSING_ROWS:
            continue
        row = np.flatnonzero(clear)[np.argmax(wrong) if factor > 0 else np.argmin(ratios)]
        problem = f"The gradient of the loss {objective.name} is not the slope of its value {when}"
        raise ValueError(
            f"{flipped if factor < 0 else problem}: at row {targets.index[row]} "
            f"(y={targets.y[row]}, raw={raw[row, output]:.6g}) expected "
            f"{slope[row] * (abs(factor) or 1):.6g}, found {given[row]:.6g}."
        )
