"""A model's raw scores, divided among its features."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.explaining.background import explains_itself
from plugboost.explaining.sampling import estimate, own_estimate
from plugboost.learners.step import Step, describe, unwrapped
from plugboost.table.view import View

if TYPE_CHECKING:
    from plugboost.estimators.model import Model

BLOCK_ROWS, ESTIMATED_BLOCK_ROWS = 512, 128
BLOCK_CELLS = 2**22
MIN_SHARE = 4
MAX_CELLS = 500_000_000
MAX_ESTIMATED_FEATURES = 2000


def contributions(
    ensemble: Ensemble, X: Any, shares: dict[View, "Share"], n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, set[View]]:
    """Values as ``[row, feature, output]``, the base value, and the views that were estimated."""
    shape = (*X.shape, len(ensemble.start))
    if np.prod(shape) > MAX_CELLS:
        raise ValueError(
            f"An explanation of shape {shape} has over {MAX_CELLS:,} values. Explain fewer rows "
            "at a time."
        )
    values, packed = np.zeros(shape), ensemble.packed

    def add(rows: slice) -> tuple[np.ndarray, set[View]]:
        base, estimated = ensemble.constant.copy(), set()
        for view, steps in packed:
            (background, seed), seen, rest = shares[view], view(X[rows]), []
            for step in steps:
                is_rough, found = unwrapped(step).is_rough, None
                if background is None or not is_rough:
                    found = step.contributions(seen, view.source)
                if found is None or is_rough:
                    estimated.add(view)
                if found is None and background is not None:
                    given = dense(seen), dense(view(background)), view.source, seed
                    found = own_estimate(step, *given)
                if found is None:
                    rest.append(step)
                else:
                    base += _credit(values[rows], view, found, step)
            if rest:
                against, players = prepare_estimate(background, view, rest)
                found = estimate(partial(total, rest), dense(seen), against, players, seed)
                base += _credit(values[rows], view, found, rest[0])
        return base, estimated

    width = max([len(view.source) for view, _ in packed], default=1) * shape[2]
    are_exact = all(explains_itself(step) for _, steps in packed for step in steps)
    size = int(np.clip(BLOCK_CELLS // width, 1, BLOCK_ROWS if are_exact else ESTIMATED_BLOCK_ROWS))
    with Team(n_jobs) as team:
        found = team.map(add, [slice(first, first + size) for first in range(0, shape[0], size)])
    return values, *found[0]


class Share(NamedTuple):
    """The background rows that a view's steps are estimated against, and the seed of the orders."""

    rows: np.ndarray | None
    seed: int


def deal(model: "Model", background: np.ndarray | None, seed: int) -> dict[View, Share]:
    """Folds are much alike, so a share of the background each serves almost as well.

    Terms that were condensed from the folds' are not: they cancel, and so must their errors.
    """
    ensemble, n_folds = model.ensemble_, getattr(model, "n_folds_", 1)
    shares: dict[View, Share] = {}
    for terms in (ensemble.init, *ensemble.rounds):
        first, are_folds = len(shares), len(terms) >= n_folds
        for fold, term in enumerate(terms):
            if term.view in shares:
                continue
            rows, place = background, len(shares) if are_folds else first
            if background is not None and are_folds and len(background) >= MIN_SHARE * len(terms):
                rows = background[fold :: len(terms)]
            shares[term.view] = Share(rows, spawn_seed(seed, "view", place))
    return shares


def total(steps: Sequence[Step], X: np.ndarray) -> Any:
    return sum(step.predict(X) for step in steps)


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def prepare_estimate(
    background: np.ndarray | None, view: View, steps: Sequence[Step]
) -> tuple[np.ndarray, np.ndarray]:
    """The background as the steps see it, and their columns' sources, with -1 for any not read."""
    name, reads = describe(steps[0]), [step.reads() for step in steps]
    if background is None:
        raise ValueError(f"The step {name} has no exact contributions: give explain a background.")
    read = np.concatenate([view.source if own is None else view.source[own] for own in reads])
    if (n_features := len(np.unique(read))) > MAX_ESTIMATED_FEATURES:
        raise ValueError(
            f"The step {name} has no exact contributions, and its {n_features:,} columns are too "
            f"many to estimate them (over {MAX_ESTIMATED_FEATURES:,})."
        )
    return view(background), np.where(np.isin(view.source, read), view.source, -1)


def _credit(values: np.ndarray, view: View, found: Any, step: Step) -> np.ndarray:
    """Add a step's values to the features that its columns come from, and return its base."""
    own, base = found
    expected = (len(values), len(view.source), values.shape[2])
    if np.shape(own) != expected:
        raise ValueError(
            f"The contributions of {describe(step)} must have the shape {expected}, (rows, "
            f"columns, outputs), not {np.shape(own)}."
        )
    order = np.argsort(view.source, kind="stable")
    features, firsts = np.unique(view.source[order], return_index=True)
    own = own[:, order]
    values[:, features] += (
        own if len(firsts) == len(order) else np.add.reduceat(own, firsts, axis=1)
    )
    return base
