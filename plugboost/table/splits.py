"""Which rows a fit holds out."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from plugboost.table.targets import Targets

Split = tuple[np.ndarray, np.ndarray]


def shuffled_ranks(targets: Targets, stratify: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's random rank among its peers, and how many they are.

    Peers are the rows of a class, or all rows. With groups, whole groups are ranked.
    """
    rng = np.random.default_rng(seed)
    if targets.group is not None:
        ids, group = np.unique(targets.group, return_inverse=True)
        return rng.permutation(len(ids))[group], np.full(len(targets), len(ids))
    strata = targets.y.astype(np.intp) if stratify else np.zeros(len(targets), dtype=np.intp)
    order = rng.permutation(len(targets))
    order = order[np.argsort(strata[order].astype(np.int16), kind="stable")]  # a radix sort
    counts = np.bincount(strata)
    ranks = np.empty(len(targets), dtype=np.intp)
    ranks[order] = np.arange(len(targets)) - (np.cumsum(counts) - counts)[strata[order]]
    return ranks, counts[strata]


def hold_out(validation: Any, targets: Targets, n_given: int, stratify: bool, seed: int) -> Split:
    """The training and held-out rows for a fraction, or for a splitter's last split."""
    if not isinstance(validation, numbers.Real):
        return split_by(validation, targets, n_given)[-1]
    ranks, counts = shuffled_ranks(targets, stratify, seed)
    # Every class keeps a row to train on.
    held = ranks < np.minimum(np.ceil(counts * validation), counts - 1)
    return np.flatnonzero(~held), np.flatnonzero(held)


def split_by(splitter: Any, targets: Targets, n_given: int) -> list[Split]:
    """All splits of a scikit-learn splitter, or of a list of ``(train, test)`` positions.

    The splitter sees the user's `n_given` rows, those of weight zero included, so that
    predefined positions mean what the user meant.
    """
    places = np.full(n_given, -1)
    places[np.asarray(targets.index)] = np.arange(len(targets))
    if hasattr(splitter, "split") and not isinstance(splitter, str):
        # scikit-learn's splitters that ignore groups warn when they are given some.
        cls = type(splitter)
        ignores_groups = cls.__module__.startswith("sklearn") and "Group" not in cls.__name__
        groups = (
            {} if targets.group is None or ignores_groups else {"groups": targets.group[places]}
        )
        given = splitter.split(np.empty((n_given, 1)), targets.y[places], **groups)
    elif isinstance(splitter, Iterable) and not isinstance(splitter, str):
        given = splitter
    else:
        raise TypeError(f"Expected a number or a scikit-learn splitter, not {splitter!r}.")
    splits = []
    ids = np.arange(len(targets)) if targets.group is None else targets.group
    for parts in given:
        try:
            train, test = (np.sort(found[found >= 0]) for found in (places[p] for p in parts))
        except IndexError as error:
            raise ValueError(
                f"The given splits are not positions among these {n_given:,} rows. Inside compare "
                "or a search, a fit gets only some rows: use a number, or a splitter like KFold."
            ) from error
        if np.isin(ids[test], ids[train]).any():
            what = "row" if targets.group is None else "group"
            raise ValueError(
                f"{type(splitter).__name__} puts a {what} on both sides of a split. Use a splitter "
                "that keeps them apart, such as GroupKFold, or a number."
            )
        splits.append((train, test))
    if not splits:
        raise ValueError(f"{splitter!r} gives no split.")
    return splits
