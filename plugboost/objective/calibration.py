"""Before the first round: check a loss, and learn its scale, its start and its curvature."""

import numpy as np

from plugboost.base.team import Team
from plugboost.links import flat
from plugboost.objective import checks, limits, probes
from plugboost.objective.objective import Objective
from plugboost.objective.remedy import ask_remedies
from plugboost.objective.resolve import ResolvedLoss
from plugboost.objective.signature import trial_call
from plugboost.objective.start import at_constant, best_constant, guesses, own_start
from plugboost.table.targets import Targets

PROBE_ROWS = 512  # Probes call the loss many times, and need only a rough mean.
ALIVE = 0.3  # The share of its first size that a gradient must keep at the start.
DEAD = 1e-4  # Likewise. At a finite minimum rows still disagree, and keep far more than this.
UNLIKE = 1.25  # Sampling alone moves a mean over the probed rows by a twentieth.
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
    loss: ResolvedLoss,
    targets: Targets,
    team: Team,
    rows_change: bool = True,
    exact: bool = False,
) -> Objective:
    """Check a loss on these training rows, and give it with its `Calibration`.

    Args:
        loss: The loss.
        targets: The training rows, sorted by group if they have groups.
        team: Threads and sums.
        rows_change: Whether the loss will meet any rows but the user's own, in their order.
        exact: Whether a learner or searcher wants the loss's own gradient, if that can serve.
    """
    objective, sample = _probe_sample(Objective(loss), targets, team)
    origin = _best_guess(objective, sample, guesses(objective, targets, sample, team))
    objective = _with_scope(objective, sample, at_constant(objective, sample, origin))
    checks.check_cluster(objective, team)
    checks.check_scope(objective, rows_change)
    constants = (at_constant(objective, sample, at) for at in (origin, 0 * origin))
    if any(probes.couples(objective, sample, raw) for raw in constants):
        objective = objective.having(couples=True)
        if _misleads(objective, sample, targets, origin):
            sample = targets
            origin = _best_guess(objective, sample, guesses(objective, targets, sample, team))
            objective = _with_scope(objective, sample, at_constant(objective, sample, origin))
    limits.check_scores(objective, sample)
    checks.check_defined(objective, targets, at_constant(objective, targets, origin), team, BEFORE)
    sample = targets if objective.scope == "fixed" else sample

    raw = at_constant(objective, sample, origin)
    objective = objective.having(gradient_size=probes.find_gradient_size(objective, sample, raw))
    checks.check_range(objective, sample)
    checks.check_gradient(objective, sample, probes.jitter(objective, raw), BEFORE)
    remedied = ask_remedies("calibrate", objective, targets, sample, origin, team, exact)
    objective = remedied or calibrate_by_slopes(objective, targets, sample, origin, team)
    limits.warn_if_unbounded(objective, sample, team)
    return objective


def calibrate_by_slopes(
    objective: Objective, targets: Targets, sample: Targets, origin: np.ndarray, team: Team
) -> Objective:
    """The calibration of a loss whose slopes lead from `origin` to its best constant."""
    raw = at_constant(objective, sample, origin)
    checks.check_sign(objective, sample, raw)
    shift = np.zeros(len(origin))
    if own_start(objective, targets, team) is None:
        shift = best_constant(objective, targets, at_constant(objective, targets, origin), team)
        if objective.calibration.couples:
            shift = _while_alive(objective, sample, raw, shift)
        elif shift.any():
            # At even odds, slopes are steepest.
            back = -origin if objective.loss.n_classes else 0.0
            shift = np.where(_saturates(objective, sample, raw, shift), back, shift)
        shift += _off_the_kink(objective, sample, raw + shift)
    objective = objective.having(start=origin + shift)
    if shift.any():
        raw = raw + shift
        objective = _rescaled(objective, sample, raw)

    curvature, factor = probes.choose_curvature(objective, sample, raw)
    levels_off = probes.levels_off(objective, sample, raw)
    objective = objective.having(curvature=curvature, factor=factor, levels_off=levels_off)
    # A loss that looks beyond its row may have another scale on fewer rows.
    if objective.scope != "row":
        sample, raw = targets, at_constant(objective, targets, origin) + shift
    return objective.having(
        quantiles=probes.find_quantiles(objective, targets) if team.is_local else None,
        unit=find_unit(objective, targets, sample, raw, team),
    )


def _with_scope(objective: Objective, sample: Targets, raw: np.ndarray) -> Objective:
    """With what every other probe needs: the spread, the scope and whether there is a domain."""
    objective = objective.having(spread=probes.find_spread(objective, sample, raw))
    scope = checks.find_scope(objective, sample, probes.jitter(objective, raw))
    if scope != objective.scope:
        objective = objective.having(scope=scope)
        objective = objective.having(spread=probes.find_spread(objective, sample, raw))
    return objective.having(
        bounded=probes.is_bounded(objective, sample, raw),
        single=probes.is_single(objective, sample, probes.jitter(objective, raw)),
    )


def _rescaled(objective: Objective, sample: Targets, raw: np.ndarray) -> Objective:
    """With its scales measured again, at the start."""
    before, now = objective.calibration.spread, probes.find_spread(objective, sample, raw)
    # The start may rest a hair from a kink with many ties, and that hair is no scale.
    objective = objective.having(spread=np.where(now > before * 2**-12, now, before))
    return objective.having(gradient_size=probes.find_gradient_size(objective, sample, raw))


def _misleads(objective: Objective, sample: Targets, targets: Targets, origin: np.ndarray) -> bool:
    """Whether the sample's gradient is unlike the whole's: it may miss a penalty that they meet."""
    for constant in origin, 0 * origin:
        some, whole = (
            checks.usual_size(
                objective.gradient(rows, at_constant(objective, rows, constant))
            ).sum()
            for rows in (sample, targets)
        )
        if max(some, whole) > UNLIKE * min(some, whole):
            return True
    return False


def _while_alive(
    objective: Objective, sample: Targets, raw: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    """A `shift` cut short where the gradient dies: a ratio's best constant may be infinite."""

    def size(by: np.ndarray) -> float:
        return checks.usual_size(objective.gradient(sample, raw + by)).sum()

    least = ALIVE * size(0 * shift)
    while max(size(shift), size(2 * shift)) < least:
        shift = shift / 2
    return shift


def _saturates(
    objective: Objective, sample: Targets, raw: np.ndarray, shift: np.ndarray
) -> np.ndarray:
    """Which outputs a `shift` takes to where all slopes have died, though the rows differ.

    A cost that is linear in a probability has its best constant there, and no step could leave it.
    """
    gradient = objective.gradient(sample, raw)
    is_dead = (gradient > 0).any(axis=0) & (gradient < 0).any(axis=0)
    is_dead |= bool(objective.loss.n_classes)
    for times in 1, 8:  # A level stretch around a true minimum ends before that.
        if is_dead.any():
            size = checks.usual_size(objective.gradient(sample, raw + times * shift))
            is_dead &= size < DEAD * checks.usual_size(gradient)
    return np.full(len(shift), is_dead.any()) if objective.link.joint else np.array(is_dead)


def _off_the_kink(objective: Objective, sample: Targets, raw: np.ndarray) -> np.ndarray:
    """A nudge for a start on tied targets, if from this side all gradients have one sign.

    No learner could tell such rows apart, and the fit would never leave the start.
    """
    signs = np.sign(objective.gradient(sample, raw))
    stuck = np.ptp(signs, axis=0) == 0
    nudge = -signs[0] * stuck * [objective.step(raw, k) for k in range(raw.shape[1])]
    if not stuck.any():
        return nudge
    return nudge * (np.ptp(np.sign(objective.gradient(sample, raw + nudge)), axis=0) > 0)


def find_unit(
    objective: Objective, targets: Targets, sample: Targets, raw: np.ndarray, team: Team
) -> np.ndarray:
    """The `Calibration`'s ``unit``, from the `sample`'s scores at the start."""
    hessian = np.broadcast_to(objective.derivatives(sample, raw, BEFORE)[1], raw.shape)
    mean = team.sum(hessian.sum(axis=0)) / team.sum(sample.total_weight)
    return mean * team.sum(targets.total_weight) / team.sum(len(targets))


def _probe_sample(objective: Objective, targets: Targets, team: Team) -> tuple[Objective, Targets]:
    """The same few rows on every process, with the extreme targets; or all, if it needs all."""
    checks.check_cluster(objective, team)
    share = max(PROBE_ROWS * len(targets) // team.sum(len(targets)), 1)
    rows = np.arange(*sample_rows(targets, objective.scope, share).indices(len(targets)))
    if objective.scope != "group" and targets.y.ndim == 1 and len(rows):
        rows = np.union1d(rows, [targets.y.argmin(), targets.y.argmax()])
    sample, loss = Targets.join(team.gather(targets[rows])), objective.loss
    try:
        checks.answer(objective, sample, np.zeros((len(sample), loss.n_outputs)))
        return objective.having(), sample
    except (ValueError, LookupError):
        objective = objective.having(scope="fixed")
    formula = loss.derivatives or loss.value
    assert formula is not None
    trial_call(loss.name, formula, targets, flat(np.zeros((len(targets), loss.n_outputs))))
    checks.check_cluster(objective, team)
    return objective, targets


def _best_guess(objective: Objective, sample: Targets, constants: list[np.ndarray]) -> np.ndarray:
    """The one with the fewest undefined rows, then the lowest loss or the most balanced slopes."""

    def faults(constant: np.ndarray) -> tuple[int, float]:
        raw = at_constant(objective, sample, constant)
        has_value = objective.loss.value is not None
        found = objective.values(sample, raw) if has_value else objective.gradient(sample, raw)
        finite = np.isfinite(found)
        found = sample.weigh(np.where(finite, found, 0))
        if has_value:
            return int((~finite).sum()), found.sum()
        imbalance = np.abs(found.sum(axis=0)).sum() / np.abs(found).sum() if found.any() else 1.0
        # A loss that only compares rows is balanced everywhere, and then zero is the natural start.
        return int((~finite).sum()), imbalance + 1e-9 * constant.any() * found.any()

    return min(constants, key=faults)
