"""The pairs of columns that explain most of what an additive model leaves."""

import heapq
from dataclasses import replace

import numpy as np
from scipy import sparse

from plugboost.base.team import Team
from plugboost.interactions.groups import Groups
from plugboost.loop import boost
from plugboost.selectors import Cycle
from plugboost.table.rows import Rows
from plugboost.training.plan import Member, Plan
from plugboost.training.prepare import prepare_fold

SAMPLE_ROWS = 30_000
PILOT_ROUNDS, PILOT_RATE = 30, 0.4  # Rough main effects will do: the score is blind to the rest.
N_BINS = 12  # With one for missing values. Finer ones would find the same pairs, and more noise.
PRIOR_ROWS = 3.0  # Keeps a corner with a row or two from standing out.
MAX_VISITS, MAX_COLUMNS = 5e8, 400  # Rows times pairs, and columns: each under a second's work.
SHORT_LIST = 2  # For each column that is wanted, so many sparse ones are binned.
MAX_OUTPUTS = 8  # Those with the largest gradients speak for the rest.


def choose_pairs(
    plan: Plan, pilot: list[Member], rows: Rows, team: Team, known: Groups, count: int
) -> Groups:
    """The `known` pairs and the best others, up to `count`, among those that a member may use.

    Args:
        pilot: The learner of the additive model.
    """
    usable = np.array([np.isin(range(rows.X.shape[1]), each.features) for each in plan.members])
    columns = np.flatnonzero(usable.any(axis=0))
    if len(columns) < 2 or len(known) >= count:
        return known
    own = replace(plan, members=pilot, initial=None, line_searcher=None, col_sampling=1.0)
    fold, selector = prepare_fold(own, rows, None, team), Cycle()
    some = np.sort(np.random.default_rng(plan.seed).permutation(len(rows))[:SAMPLE_ROWS])
    start = _standardised(*(part[some] for part in fold.derivatives(0)))
    selector.start(1, plan.seed)
    for _ in boost([fold], selector, lambda _: PILOT_RATE, range(PILOT_ROUNDS), team):
        pass
    left = fold.derivatives(PILOT_ROUNDS, PILOT_RATE)
    gradient, hessian = _standardised(*(part[some] for part in left))
    X = sparse.csc_array(rows.X[some]) if sparse.issparse(rows.X) else rows.X[some]

    def bins_of(column: int) -> np.ndarray:
        x = X[:, [column]].toarray()[:, 0] if sparse.issparse(X) else X[:, column]
        return _bins(x, plan.schema.levels[column], start[0][0], start[1][0])

    most = min(int((2 * MAX_VISITS / gradient.size) ** 0.5), MAX_COLUMNS)
    if sparse.issparse(X) and len(columns) > SHORT_LIST * most:  # Binning reads all rows.
        gains = _entry_gains(X[:, columns], *start)
        columns = np.sort(columns[np.argsort(gains, kind="stable")[-SHORT_LIST * most :]])
    if len(columns) > most:  # Those with the strongest main effects.
        effects = [_main_gain(bins_of(column), *start) for column in columns.tolist()]
        columns = np.sort(columns[np.argsort(effects, kind="stable")[-most:]])
    bins, usable = np.array([bins_of(column) for column in columns.tolist()]), usable[:, columns]
    queue = []
    for a in range(len(columns) - 1):
        others = a + 1 + np.flatnonzero(usable[usable[:, a], a + 1 :].any(axis=0))
        scores = _scores(*_grids(bins[a], bins[others], gradient, hessian))
        queue += [(-score, a, b) for score, b in zip(scores.tolist(), others.tolist(), strict=True)]
    heapq.heapify(queue)
    chosen = list(known)
    # What a pair explains is taken off, so that copies of its columns do not take the next places.
    while queue and len(chosen) < count:
        _, a, b = heapq.heappop(queue)
        sums, masses = _grids(bins[a], bins[[b]], gradient, hessian)
        if queue and (score := _scores(sums, masses)[0]) < -queue[0][0]:
            heapq.heappush(queue, (-score, a, b))
        elif (pair := (int(columns[a]), int(columns[b]))) not in chosen:
            chosen.append(pair)
            gradient -= hessian * _fit(sums[:, 0], masses[:, 0])[:, bins[a], bins[b]]
    return chosen


def _standardised(gradient: np.ndarray, hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By output and row, in units where a row's hessian is 1, and so is a gain by chance."""
    sizes = np.abs(gradient).mean(axis=0)
    outputs = np.argsort(-sizes, kind="stable")[:MAX_OUTPUTS]
    g = gradient.T[outputs] / np.where(sizes > 0, sizes, 1)[outputs, None]
    h = hessian.T[outputs] / hessian.mean(axis=0)[outputs, None]
    return g / np.sqrt((g * g).mean(axis=1, keepdims=True) + 1e-300), np.nan_to_num(h)


def _bins(x: np.ndarray, n_levels: int, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Quantiles, from 1; and 0 where missing. Levels are in the order of their main effects."""
    is_known = ~np.isnan(x)
    if n_levels:
        codes = np.where(is_known, x, n_levels).astype(np.intp)
        effects = np.bincount(codes, gradient) / (np.bincount(codes, hessian) + PRIOR_ROWS)
        x = np.argsort(np.argsort(effects, kind="stable"))[codes]
    values, places, counts = np.unique(x[is_known], return_inverse=True, return_counts=True)
    bins = np.zeros(len(x), np.uint8)
    if len(values) >= N_BINS:
        mass = np.minimum(counts, len(places) / (N_BINS - 1))
        places = ((np.cumsum(mass) - mass / 2) / mass.sum() * (N_BINS - 1)).astype(np.intp)[places]
    bins[is_known] = places + 1
    return bins


def _main_gain(bins: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> float:
    sums, masses = _grids(bins, np.zeros((1, len(bins)), np.uint8), gradient, hessian)
    return float((sums**2 / (masses + PRIOR_ROWS)).sum() - np.count_nonzero(masses))


def _entry_gains(X: sparse.csc_array, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """A rough `_main_gain` of all columns, from their entries: each has a bin for each sign."""
    signs = (
        sparse.csc_array((has, X.indices, X.indptr), X.shape)
        for has in (X.data > 0, ~(X.data >= 0))
    )
    return np.sum([(gradient @ own) ** 2 / (hessian @ own + PRIOR_ROWS) for own in signs], (0, 1))


def _grids(
    first: np.ndarray, others: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of gradients and of hessians, by output, other column, and the two bins."""
    from plugboost.interactions.grids import add_rows

    grids = np.zeros((len(gradient), len(others), N_BINS, N_BINS, 2))
    add_rows(first, others, gradient, hessian, grids)
    sums, masses = np.moveaxis(grids, -1, 0).copy()
    return sums, masses


def _scores(sums: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """What the best four quadrants gain over main effects, and all cells clearly over chance."""

    def quadrants(grid: np.ndarray) -> np.ndarray:
        below = grid.cumsum(axis=-1).cumsum(axis=-2)
        low, a, b, whole = (
            below[..., :-1, :-1],
            below[..., :-1, -1:],
            below[..., -1:, :-1],
            below[..., -1:, -1:],
        )
        return np.array([low, whole - a - b + low, a - low, b - low])

    mass = quadrants(masses)
    means = quadrants(sums) / (mass + PRIOR_ROWS)
    variance = (1 / np.maximum(mass, 1e-9)).sum(axis=0)
    contrast = ((means[0] + means[1] - means[2] - means[3]) ** 2 / variance).max(axis=(-1, -2))
    return (contrast + _excess(sums, masses)[0]).sum(axis=0)


def _excess(sums: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a value for each cell gains beyond two deviations above chance; and its whole gain."""
    shares = masses / (masses + PRIOR_ROWS)
    gain = (sums**2 / (masses + PRIOR_ROWS)).sum(axis=(-1, -2))
    chance = shares.sum(axis=(-1, -2)) + 2 * np.sqrt(2 * (shares**2).sum(axis=(-1, -2)))
    return np.maximum(gain - chance, 0), gain


def _fit(sums: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Each cell's mean, shrunk to the share of their gain that is not chance."""
    excess, gain = _excess(sums, masses)
    return sums / (masses + PRIOR_ROWS) * (excess / (gain + 1e-300))[:, None, None]
