"""Putting a CV estimator's model together: learners may say in fewer steps what their folds did."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.base.arrays import Matrix
from plugboost.base.seeds import spawn_seed
from plugboost.base.weights import weight_cap
from plugboost.ensemble import Ensemble, Term
from plugboost.estimators.job import Job
from plugboost.learners.step import Step
from plugboost.objective.scores import Scores
from plugboost.table.rows import Rows
from plugboost.table.targets import Targets

# Of a typical Newton step on a held-out row, which is the residual itself without a link. The loss
# rises by about the square. Under a link, boosting leaves more undone, and an error costs more.
TOLERANCE, LINKED_TOLERANCE = 0.035, 0.02
EVEN_SHARE = 0.2  # Of the attention to rows: it goes to all alike, however flat their loss.
SWAPPED_SHARE = 0.15  # Of the cells of a row that is drawn again. They are another row's.
STRANGE = 3.0  # Such rows are further from the table than new ones, and may err so much more.
N_ROWS, MAX_CELLS = 4096, 2**21
MANY_TERMS = 1000  # A file of so many may be megabytes long, and much of it their last digits.
SNAPPED_SHARE = 0.07  # Of the tolerance. The loss then rises by a hundred thousandth.
CHECKED_PARTS = 8  # One is tried. If errors cancel, it has a third of what it is allowed.
GRID_SHARES = 1, 2**-4, 2**-8  # A finer grid would leave no digits to save.
CHECKED_ROWS = 32  # Errors that add up do so on all rows alike.
FEW_LEARNERS = 2  # So many, as in the default mix, may each use the tolerance. More share it.
MAX_HALVINGS = 30


def condensed(model: Ensemble, job: Job, held: Sequence[Scores]) -> Ensemble:
    """Nearly the same model, quicker and smaller: see `Step.condense` and `Step.snapped`."""
    by_learner, is_large = _condensable(model), len(model.terms) >= MANY_TERMS
    if not (by_learner or is_large) or not job.team.is_local:
        return model
    rng, rows = np.random.default_rng(spawn_seed(job.plan.seed, "condensing")), job.rows
    if rows.targets.weight is not None:  # A model must suit more than its few heaviest rows.
        cap = weight_cap(rows.targets.weight, job.team)
        rows = replace(rows, targets=_capped(rows.targets, cap))
        held = [replace(part, targets=_capped(part.targets, cap)) for part in held]
    allowed, hessian = _allowed_error(job, held, rng)
    if by_learner:
        X, factors = _sample(rows, hessian, rng)
        factors *= min(FEW_LEARNERS / len(by_learner), 1) ** 0.5

    def condense(key: tuple[type[Step], ...]) -> Sequence[Sequence[Term]]:
        return key[0].condense([model.rounds[i] for i in by_learner[key]], X, allowed * factors)

    rounds = list(model.rounds)
    for key, found in zip(by_learner, job.team.map(condense, [*by_learner]), strict=True):
        for position, terms in zip(by_learner[key], found, strict=True):
            rounds[position] = terms
    if is_large:
        # An error of up to half a grid either way has a twelfth of its square as variance.
        grid = SNAPPED_SHARE * allowed * np.sqrt(12 / len(model.terms))
        rounds = _snapped_within(rounds, grid, allowed, rows.X[:: len(rows) // CHECKED_ROWS + 1])
    return replace(model, rounds=rounds)


def _condensable(model: Ensemble) -> dict[Any, list[int]]:
    """The rounds worth condensing together, by their kind of step and each fold's view.

    Under ``interactions``, folds choose their views apart. Nothing is saved on a view that other
    rounds still need.
    """
    found: dict[Any, list[int]] = defaultdict(list)
    uses = Counter(term.view for term in model.terms)
    for position, terms in enumerate(model.rounds):
        kind, *others = {type(term.step) for term in terms}
        is_plain = not others and all(term.shift is None for term in terms)
        if is_plain and kind.condenses([term.step for term in terms]):
            found[kind, *(term.view for term in terms)].append(position)
    return {key: own for key, own in found.items() if all(uses[v] == len(own) for v in key[1:])}


def _capped(targets: Targets, cap: float) -> Targets:
    weight = targets.weight
    return targets if weight is None else replace(targets, weight=np.minimum(weight, cap))


def _snapped_within(
    rounds: list[Sequence[Term]], grid: np.ndarray, allowed: np.ndarray, X: Matrix
) -> list[Sequence[Term]]:
    """On the `grid`, or on one so much finer that the scores of `X` keep the `allowed` error.

    Steps that are much alike, as at a low learning rate, round the same way, so errors add up.
    Only the last steps are tried. They are the smallest, and all others are taken to err alike.
    """
    last = [term for own in rounds[-(len(rounds) // CHECKED_PARTS + 1) :] for term in own]
    for own_grid in np.outer(GRID_SHARES, grid):
        moved = {t: new for t in last if (new := _snapped(t, own_grid)).step is not t.step}
        before, after = (Ensemble(0 * grid, [*own]).predict(X) for own in (moved, moved.values()))
        if np.square((after - before) * CHECKED_PARTS / allowed).mean(axis=0).max() <= 1:
            return [[_snapped(term, own_grid) for term in terms] for terms in rounds]
    return rounds


@np.errstate(all="ignore")
def _snapped(term: Term, grid: np.ndarray) -> Term:
    """On a power of two, so that steps share their values and those have few digits."""
    grid = np.exp2(np.floor(np.log2(grid / np.abs(term.scale))))
    is_sound = (np.isfinite(grid) & (grid > np.finfo(float).tiny ** 0.5)).all()
    return replace(term, step=term.step.snapped(grid)) if is_sound else term


def _allowed_error(
    job: Job, held: Sequence[Scores], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """What each output may err by; and the hessian of each of the job's rows, if it was held."""
    gradient, hessian = np.zeros((2, job.splitting.n_given, held[0].raw.shape[1]))
    for part in held:
        g, h = part.objective.derivatives(part.targets, part.raw)
        np.add.at(gradient, index := np.asarray(part.targets.index), np.abs(g))
        np.add.at(hessian, index, h)
    step = _within_reach(gradient.sum(axis=0) / hessian.sum(axis=0), held[0], rng)
    step *= TOLERANCE if held[0].objective.loss.link.predicts_scores else LINKED_TOLERANCE
    return step, hessian[np.asarray(job.rows.targets.index)]


def _sample(
    rows: Rows, hessian: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows, drawn by what an error in their scores would cost; and how much more each may err."""
    weight = np.ones(len(rows)) if rows.targets.weight is None else rows.targets.weight
    shares = hessian / hessian.sum(axis=0) * (1 - EVEN_SHARE)
    shares += (weight / weight.sum() * EVEN_SHARE)[:, None]
    chance = shares.mean(axis=1)
    size = min(N_ROWS, MAX_CELLS // rows.X.shape[1])
    # One draw from each stratum, so that few rows are drawn again while others are left.
    mass = np.cumsum(chance)
    drawn = rng.permutation(mass[:-1].searchsorted((np.arange(size) + 0.5) / size * mass[-1]))
    factors = np.sqrt(chance[drawn, None] / shares[drawn])
    X = rows.X[drawn].toarray() if sparse.issparse(rows.X) else rows.X[drawn]
    # A row that is there already would tell nothing, so it takes some cells from another.
    is_repeat = np.ones((size, 1), bool)
    is_repeat[np.unique(drawn, return_index=True)[1]] = False
    swaps = is_repeat & (rng.random(X.shape, np.float32) < max(SWAPPED_SHARE, 1 / X.shape[1]))
    others = np.roll(X, 1, axis=0)
    is_changed = (swaps & (others != X)).any(axis=1, keepdims=True)
    return np.where(swaps, others, X), factors * np.where(is_changed, STRANGE, 1)


@np.errstate(all="ignore")
def _within_reach(step: np.ndarray, part: Scores, rng: np.random.Generator) -> np.ndarray:
    """The step, halved until a quarter of it changes the gradient by about a quarter at most.

    A loss with kinks has no hessian to go by, and what stands in for one dates from the start.
    """
    signs = rng.choice([-0.25, 0.25], part.raw.shape)

    def gradient(move: np.ndarray | float) -> np.ndarray:
        return part.targets.weigh(part.objective.gradient(part.targets, part.raw + move))

    size = np.abs(gradient(0.0)).sum(axis=0)
    for _ in range(MAX_HALVINGS):
        change = (np.sign(signs) * (gradient(signs * step) - gradient(-signs * step))).sum(axis=0)
        if (fits := np.abs(change) / 2 <= 0.4 * size).all():
            break
        step = np.where(fits, step, step / 2)
    return step
