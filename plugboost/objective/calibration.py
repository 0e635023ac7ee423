"""Before the first round: check a loss, and learn its scale, its start and its curvature."""

from collections.abc import Callable
from functools import partial

import numpy as np

from plugboost.links import flat
from plugboost.losses.basic import class_damping
from plugboost.objective import checks
from plugboost.objective.forms import Form, trial_call
from plugboost.objective.objective import Objective, shifted
from plugboost.objective.start import IN_UNITS, at_constant, best_constant, guesses
from plugboost.table.targets import Targets
from plugboost.team import Team

PROBE_ROWS = 512
BEFORE = "at the start, before round 1"


def sample_rows(targets: Targets, scope: str, size: int) -> slice:
    """About `size` rows that a loss of this scope can be evaluated on."""
    if scope == "fixed" or len(targets) <= size:
        return slice(None)
    if scope == "group":
        assert targets.group is not None
        return slice(np.searchsorted(targets.group, targets.group[size], side="right"))
    return slice(None, None, -(-len(targets) // size) | 1)


@np.errstate(all="ignore")
def calibrate(
    form: Form, targets: Targets, team: Team, rows_change: bool = True
) -> tuple[Objective, np.ndarray]:
    """The objective for these training rows, and their best constant raw scores.

    Args:
        form: The loss.
        targets: The training rows, sorted by group if they have groups.
        team: Threads and sums.
        rows_change: Whether the loss will meet any rows but the user's own, in their order.
    """
    objective = Objective(form)
    sample = _probe_sample(objective, targets, team)
    origin = min(
        guesses(objective, targets, sample, team), key=lambda c: _rank(objective, sample, c)
    )
    raw = at_constant(objective, sample, origin)
    objective.spread = _spread(objective, sample, raw)
    objective.scope = checks.find_scope(objective, sample, _jitter(objective, raw))
    checks.check_cluster(objective, team)
    objective.bounded = checks.is_bounded(objective, sample, raw)
    full = at_constant(objective, targets, origin)

    def check_finite(rows: slice) -> None:
        found = checks.answer(objective, targets[rows], full[rows])
        objective.check_finite(found, "gradient", targets[rows], BEFORE)

    objective.over(check_finite, len(targets), team, targets.group)
    checks.check_scope(objective, rows_change)
    if objective.scope == "fixed":
        sample, raw = targets, full
    checks.check_gradient(objective, sample, _jitter(objective, raw), BEFORE)
    checks.check_slope(objective, sample, raw, _jitter(objective, raw))
    checks.check_sign(objective, sample, raw)
    shift = best_constant(objective, targets, full, team)
    shift += _off_the_kink(objective, sample, raw + shift)
    objective.start = origin + shift
    if shift.any():
        raw = raw + shift
        # The start may rest a hair from a kink with many ties, and that hair is no scale.
        spread = _spread(objective, sample, raw)
        objective.spread = np.where(spread > objective.spread * 2**-12, spread, objective.spread)
    objective.levels_off = checks.levels_off(objective, sample, raw)
    _choose_curvature(objective, sample, raw)
    # A loss that looks beyond its row may have another scale on fewer rows.
    if objective.scope != "row":
        sample, raw = targets, full + shift
    _measure_unit(objective, targets, sample, raw, team)
    return objective, objective.start


def _off_the_kink(objective: Objective, sample: Targets, raw: np.ndarray) -> np.ndarray:
    """A nudge for a start on tied targets, if from this side all rows pull the same way.

    No learner could tell such rows apart, and the fit would never leave the start.
    """
    signs = np.sign(objective.gradient(sample, raw))
    stuck = np.ptp(signs, axis=0) == 0
    nudge = -signs[0] * stuck * [objective.step(raw, k) for k in range(raw.shape[1])]
    if not stuck.any():
        return nudge
    return nudge * (np.ptp(np.sign(objective.gradient(sample, raw + nudge)), axis=0) > 0)


def _measure_unit(
    objective: Objective, targets: Targets, sample: Targets, raw: np.ndarray, team: Team
) -> None:
    hessian = np.broadcast_to(objective.derivatives(sample, raw, BEFORE)[1], raw.shape)
    mean = team.sum(hessian.sum(axis=0)) / team.sum(sample.total_weight)
    objective.unit = mean * team.sum(targets.total_weight) / team.sum(len(targets))


def _probe_sample(objective: Objective, targets: Targets, team: Team) -> Targets:
    """The same few rows on every process, with the extreme targets among them."""
    checks.check_cluster(objective, team)
    share = max(PROBE_ROWS * len(targets) // team.sum(len(targets)), 1)
    rows = np.arange(*sample_rows(targets, objective.scope, share).indices(len(targets)))
    if objective.scope != "group" and targets.y.ndim == 1 and len(rows):
        rows = np.union1d(rows, [targets.y.argmin(), targets.y.argmax()])
    sample, form = Targets.join(team.gather(targets[rows])), objective.form
    try:
        checks.answer(objective, sample, np.zeros((len(sample), form.n_outputs)))
        return sample
    except (ValueError, LookupError):
        objective.scope = "fixed"
    formula = form.derivatives or form.value
    assert formula is not None
    trial_call(form.name, formula, targets, flat(np.zeros((len(targets), form.n_outputs))))
    checks.check_cluster(objective, team)
    return targets


def _rank(objective: Objective, sample: Targets, constant: np.ndarray) -> tuple[int, float]:
    """How poor a guess is: by its undefined rows, then its loss or how one-sided its slopes are."""
    raw = at_constant(objective, sample, constant)
    has_value = objective.form.value is not None
    found = objective.values(sample, raw) if has_value else objective.gradient(sample, raw)
    finite = np.isfinite(found)
    found = sample.weigh(np.where(finite, found, 0))
    lopsided = np.abs(found.sum(axis=0)).sum() / (np.abs(found).sum() or 1)
    return int((~finite).sum()), found.sum() if has_value else lopsided


def _jitter(objective: Objective, raw: np.ndarray) -> np.ndarray:
    return raw + np.random.default_rng(0).uniform(-1, 1, raw.shape) * objective.spread


def _spread(objective: Objective, sample: Targets, raw: np.ndarray) -> np.ndarray:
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
        return known.mean() < 0.9 or 2 * change[known].sum() > size[known].sum()

    y = sample.y.reshape(len(sample), -1)
    for output in range(form.n_outputs):
        gaps = np.abs(y - np.median(y, axis=0))[:, output % y.shape[1]]
        gaps = gaps[gaps > 1e-9 * np.quantile(gaps, 0.98)]  # Ties, to within rounding, say nothing.
        usual = np.median(gaps) if len(gaps) else np.abs(y).max() or 1.0
        # The scores are in the target's units, or on a scale such as a logarithm's, whatever
        # the link says. Walk from the likelier size to where the answer turns, then the other.
        sizes = [2.0 ** np.round(np.log2(usual)), 1.0]
        if objective.link.name not in IN_UNITS or (objective.link.n_outputs and output):
            del sizes[0]
        least = 1024 * np.spacing(np.abs(raw[:, output]).max())  # Less is lost to rounding.
        turns = (_turn(partial(bends, output), size, least) for size in sizes)
        spread[output] = next(filter(None, turns), max(sizes[0], least))
    return spread


def _turn(bends: Callable[[float], bool], by: float, least: float) -> float | None:
    """The distance near `by` at which a loss begins to bend. With ties at a kink there is none."""
    bent = bends(by)
    for _ in range(14):
        other = by / 4 if bent else by * 4
        if min(by, other) < least:
            break
        if bends(other) != bent:
            return min(by, other) * 2
        by = other
    return None


def _choose_curvature(objective: Objective, sample: Targets, raw: np.ndarray) -> None:
    """Take the given hessian if it is right, a numerical one if it is a guide, or else none."""
    form = objective.form
    points = [raw, _jitter(objective, raw)]
    size = np.nanmean(np.abs(objective.gradient(sample, points[1])), axis=0)
    objective.pull = np.where(size > 0, size, 1.0)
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
        convex = (curved & (true > 0))[~np.isnan(true)].mean() >= 0.99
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
