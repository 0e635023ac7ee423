"""Putting a CV estimator's model together: learners may say in fewer steps what their folds did."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from plugboost.base.seeds import spawn_seed
from plugboost.ensemble import Ensemble, Term
from plugboost.estimators.job import Job
from plugboost.learners.step import Step
from plugboost.objective.scores import Scores
from plugboost.table.rows import Rows

# Of a typical Newton step on a held-out row, which is the residual itself without a link. The loss
# rises by about the square. Under a link, boosting leaves more undone, and an error costs more.
TOLERANCE, LINKED_TOLERANCE = 0.035, 0.02
EVEN_SHARE = 0.2  # Of the attention to rows: it goes to all alike, however flat their loss.
SWAPPED_SHARE = 0.15  # Of the cells of a row that is drawn again. They are another row's.
STRANGE = 3.0  # Such rows are further from the table than new ones, and may err so much more.
N_ROWS, MAX_CELLS = 4096, 2**21
MANY_TERMS = 1000  # A file of so many may be megabytes long, and much of it their last digits.
SNAPPED_SHARE = 0.07  # Of the tolerance. The loss then rises by a hundred thousandth.
MAX_HALVINGS = 30


def condensed(model: Ensemble, job: Job, held: Sequence[Scores]) -> Ensemble:
    """Nearly the same model, quicker and smaller: see `Step.condense` and `Step.snapped`."""
    by_learner = defaultdict(list)
    for position, terms in enumerate(model.rounds):
        kind, *others = {type(term.step) for term in terms}
        is_plain = not others and all(term.shift is None for term in terms)
        if is_plain and kind.condenses([term.step for term in terms]):
            by_learner[kind, *(term.view for term in terms)].append(position)
    is_large = len(model.terms) >= MANY_TERMS
    if not (by_learner or is_large) or not job.team.is_local:
        return model
    rng = np.random.default_rng(spawn_seed(job.plan.seed, "condensing"))
    allowed, hessian = _allowed_error(job, held, rng)
    if by_learner:
        X, factors = _sample(job.rows, hessian, rng)

    def condense(key: tuple[type[Step], ...]) -> Sequence[Sequence[Term]]:
        return key[0].condense([model.rounds[i] for i in by_learner[key]], X, allowed * factors)

    rounds = list(model.rounds)
    for key, found in zip(by_learner, job.team.map(condense, [*by_learner]), strict=True):
        for position, terms in zip(by_learner[key], found, strict=True):
            rounds[position] = terms
    if is_large:
        # An error of up to half a grid either way has a twelfth of its square as variance.
        grid = SNAPPED_SHARE * allowed * np.sqrt(12 / len(model.terms))
        rounds = [[_snapped(term, grid) for term in terms] for terms in rounds]
    return replace(model, rounds=rounds)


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
