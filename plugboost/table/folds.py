"""The folds of the CV estimators."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from plugboost.base.team import Team
from plugboost.table.rows import Rows
from plugboost.table.splits import Split, shuffled_ranks, split_by
from plugboost.table.targets import Targets

N_FOLDS = 5
ENOUGH_HELD_ROWS = 20_000
FEW_ROWS = 500


def cross_splits(
    cv: Any, targets: Targets, n_given: int, stratify: bool, seed: int, team: Team
) -> list[Split]:
    """Each fold's training and held-out rows, for None, a number of folds, or a splitter."""
    if cv is None or isinstance(cv, int | np.integer):
        n_folds, n_used = (int(cv), int(cv)) if cv else _count(team.sum(len(targets)))
        fold = _deal(targets, stratify, n_folds, seed)
        n_used = min(n_used, max(team.gather(fold.max(initial=0))) + 1)
        splits = [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(n_used)]
    else:
        splits = split_by(cv, targets, n_given)
    splits = [split for split in splits if all(team.sum(len(part)) for part in split)]
    if not splits:
        raise ValueError(
            f"With n_samples={len(targets)}, cv={cv!r} leaves no rows to hold out or to train on. "
            "It needs at least two rows, two groups, or two rows of one class."
        )
    return splits


def _count(n_rows: int) -> tuple[int, int]:
    """Into how many folds to cut the rows, and how many of those to hold out in turn."""
    n_folds = int(np.clip(n_rows // ENOUGH_HELD_ROWS, N_FOLDS, 20))
    return n_folds, int(np.clip(round(ENOUGH_HELD_ROWS * n_folds / n_rows), 1, n_folds))


def _deal(targets: Targets, stratify: bool, n_folds: int, seed: int) -> np.ndarray:
    """The fold that holds each row out, with classes spread evenly and groups kept whole.

    The only row of a class is in none, so that every fold learns of every class.
    """
    ranks, peers = shuffled_ranks(targets, stratify, seed)
    if stratify and targets.group is None:
        dealt = np.lexsort((ranks, targets.y, peers == 1))
        ranks[dealt] = np.arange(len(ranks))
    return np.where(peers > 1, ranks % n_folds, -1)


def expand_counts(rows: Rows) -> Rows:
    """A small table of counts as the rows that it stands for, in an order of their own.

    Leaf sizes, knots and landmarks go by rows, which on so few would misread weights that count.
    """
    targets = rows.targets
    counts = np.ones(len(rows)) if targets.weight is None else targets.weight
    if targets.group is not None or counts.sum() > FEW_ROWS or (counts % 1).any():
        return rows
    leading = rows.X[:, :32]
    keys = np.column_stack([targets.y, leading.toarray() if sparse.issparse(leading) else leading])
    order = np.lexsort(keys.T)
    rows = rows[np.repeat(order, counts[order].astype(np.intp))]
    return Rows(rows.X, replace(rows.targets, weight=None))
