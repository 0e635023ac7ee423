"""A model's raw scores, divided among its features."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.ensemble import Ensemble
from plugboost.explaining.sampling import estimate
from plugboost.steps import Step, describe
from plugboost.table.view import View
from plugboost.team import Team

BLOCK_ROWS = 512
BLOCK_CELLS = 2**22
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

    def add(rows: slice) -> tuple[np.ndarray, set[View]]:
        base, estimated = ensemble.start.copy(), set()
        for view, steps in packed:
            seen, rest = view(X[rows]), []
            for step in steps:
                if (found := step.contributions(seen, view.source)) is None:
                    rest.append(step)
                else:
                    base += _credit(values[rows], view, found, step)
            if rest:
                against = view(require_background(background, view, rest))
                found = estimate(partial(total, rest), dense(seen), against, view.source, seed)
                base += _credit(values[rows], view, found, rest[0])
                estimated.add(view)
        return base, estimated

    width = max([len(view.source) for view, _ in packed], default=1) * shape[2]
    size = int(np.clip(BLOCK_CELLS // width, 1, BLOCK_ROWS))
    with Team(n_jobs) as team:
        parts = team.map(add, [slice(first, first + size) for first in range(0, shape[0], size)])
    return values, *parts[0]


def total(steps: Sequence[Step], X: np.ndarray) -> Any:
    return sum(step.predict(X) for step in steps)


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def require_background(background: Any, view: View, steps: Sequence[Step]) -> np.ndarray:
    """The background, if these steps can be estimated against it."""
    name = describe(steps[0])
    if background is None:
        raise ValueError(f"The step {name} has no exact contributions: give explain a background.")
    if (n_features := len(np.unique(view.source))) > MAX_ESTIMATED_FEATURES:
        raise ValueError(
            f"The step {name} has no exact contributions, and its {n_features:,} columns are too "
            f"many to estimate them (over {MAX_ESTIMATED_FEATURES:,})."
        )
    return background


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
