"""A model's raw scores, divided among its features."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.explaining.sampling import estimate, own_estimate
from plugboost.learners.step import Step, describe
from plugboost.table.view import View

BLOCK_ROWS, ESTIMATED_BLOCK_ROWS = 512, 128
BLOCK_CELLS = 2**22
MIN_SHARE = 4
MAX_CELLS = 500_000_000
MAX_ESTIMATED_FEATURES = 2000


def contributions(
    ensemble: Ensemble, X: Any, background: np.ndarray | None, seed: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, set[View]]:
    """Values as ``[row, feature, output]``, the base value, and the views that were estimated."""
    shape = (*X.shape, len(ensemble.start))
    if np.prod(shape) > MAX_CELLS:
        raise ValueError(
            f"An explanation of shape {shape} has over {MAX_CELLS:,} values. Explain fewer rows "
            "at a time."
        )
    values, packed = np.zeros(shape), ensemble.packed
    backgrounds = deal(ensemble, background)
    seeds = {view: spawn_seed(seed, "view", place) for place, view in enumerate(backgrounds)}

    def add(rows: slice) -> tuple[np.ndarray, set[View]]:
        base, estimated = ensemble.constant.copy(), set()
        for view, steps in packed:
            seen, rest = view(X[rows]), []
            for step in steps:
                found = step.contributions(seen, view.source)
                if found is None and (background := backgrounds[view]) is not None:
                    estimated.add(view)
                    given = dense(seen), dense(view(background)), view.source, seeds[view]
                    found = own_estimate(step, *given)
                if found is None:
                    rest.append(step)
                else:
                    base += _credit(values[rows], view, found, step)
            if rest:
                against, players = prepare_estimate(backgrounds[view], view, rest)
                found = estimate(partial(total, rest), dense(seen), against, players, seeds[view])
                base += _credit(values[rows], view, found, rest[0])
        return base, estimated

    base, estimated = add(slice(1))  # One row tells how costly the others will be.
    width = max([len(view.source) for view, _ in packed], default=1) * shape[2]
    size = int(np.clip(BLOCK_CELLS // width, 1, ESTIMATED_BLOCK_ROWS if estimated else BLOCK_ROWS))
    with Team(n_jobs) as team:
        team.map(add, [slice(first, first + size) for first in range(1, shape[0], size)])
    return values, base, estimated


def deal(ensemble: Ensemble, background: np.ndarray | None) -> dict[View, np.ndarray | None]:
    """Each view's background. Folds are much alike, so a share each serves almost as well."""
    shares: dict[View, np.ndarray | None] = {}
    for terms in (ensemble.init, *ensemble.rounds):
        for fold, term in enumerate(terms):
            shares[term.view] = background
            if background is not None and len(background) >= MIN_SHARE * len(terms):
                shares[term.view] = background[fold :: len(terms)]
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
