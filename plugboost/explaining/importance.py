"""Each column's share of the fall in training loss."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost.explaining.contributions import deal, prepare_estimate, total
from plugboost.learners.step import Step
from plugboost.table.view import View

if TYPE_CHECKING:
    from plugboost.estimators.model import Model

N_SWAPS = 4  # Of each column in each background row.


def importances(model: "Model") -> np.ndarray:
    """Each learner gets the fall in loss of its rounds, and its steps divide that among columns."""
    ensemble, schema = model.ensemble_, model.schema_
    by_view: dict[View, list[Step]] = defaultdict(list)
    for view, steps in ensemble.packed:
        by_view[view] += steps
    by_feature, backgrounds = np.zeros(len(schema.features)), deal(model, model.background_, 0)
    for view, fall in _falls(model).items():
        shares = _shares(view, by_view[view], backgrounds[view].rows)
        by_feature += np.bincount(view.source, shares, len(by_feature)) * fall / (shares.sum() or 1)
    result = np.zeros(len(schema.columns))
    result[list(schema.features)] = by_feature / (by_feature.sum() or 1)
    return result


def _falls(model: "Model") -> dict[View, float]:
    """The fall in training loss by view, which is to say by learner and fold."""
    history = model.history_
    kept = np.array([name is not None for name in history["learner"][1:]], dtype=bool)
    by_round = np.nan_to_num(-np.diff(np.array(history["train_loss"], float)), posinf=0, neginf=0)[
        kept
    ]
    falls: dict[View, float] = defaultdict(float)
    for terms, fall in zip(model.ensemble_.rounds, by_round, strict=False):
        fall /= len(terms)
        for term in terms:
            # Where a warm start begins, new rows may raise the loss, which is no step's doing.
            falls[term.view] = falls[term.view] + fall if term.view in falls else max(fall, 0)
    top = max(falls.values(), default=0)
    return {view: max(fall, 0) / top if top > 0 else 1.0 for view, fall in falls.items()}


def _shares(view: View, steps: Sequence[Step], background: Any) -> np.ndarray:
    """What each of a view's columns does in its steps."""
    n_columns = len(view.source)
    own = [step.importances(n_columns) for step in steps]
    if all(found is not None for found in own):
        return np.sum(own, axis=0)  # type: ignore[arg-type]
    if background is None:  # As in a file that has lost it: nothing tells the columns apart.
        return np.ones(n_columns)
    # A step's gain is in proportion to the variance of its output, so that is what is divided.
    exact: Any = [step.contributions(view(background), view.source) for step in steps]
    if all(found is not None for found in exact):
        values = np.sum([found[0] for found in exact], axis=0)
        # By feature first, since one feature's columns can cancel.
        _, firsts, player = np.unique(view.source, return_index=True, return_inverse=True)
        joined = np.zeros(values.shape)
        np.add.at(joined.swapaxes(0, 1), firsts[player], values.swapaxes(0, 1))
        return _relative(joined).var(axis=0).sum(axis=1)
    X, players = prepare_estimate(background, view, steps)
    X = np.random.default_rng(0).permutation(X)  # In a background, neighbours are alike.
    before = total(steps, X)
    changes = np.zeros((n_columns, min(len(X) - 1, N_SWAPS), *before.shape))
    others = np.array([np.roll(X, shift + 1, axis=0) for shift in range(changes.shape[1])])
    for column in np.unique(players, return_index=True)[1]:
        swapped = np.where(players == players[column], others, X)
        changes[column] = total(steps, swapped.reshape(-1, n_columns)).reshape(-1, *before.shape)
        changes[column] -= before
    return np.square(_relative(changes)).sum(axis=(1, 2, 3))


def _relative(values: np.ndarray) -> np.ndarray:
    """Values whose squares neither overflow nor vanish."""
    return values / (np.abs(values).max(initial=0) or 1)
