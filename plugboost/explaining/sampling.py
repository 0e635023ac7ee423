"""Shapley values estimated from a function's predictions alone."""

from collections.abc import Callable

import numpy as np

BATCH_CELLS = 2**19


def estimate(
    predict: Callable[[np.ndarray], np.ndarray],
    X: np.ndarray,
    background: np.ndarray,
    sources: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """As `Step.contributions`, with absent columns taken from the `background`'s rows.

    A *chain* turns a background row into the explained row, one player at a time, and credits each
    with the change that it makes, so the sum is always exact. Each background row gets a random
    order and its reverse, which together are exact for interactions of pairs. All rows of `X` get
    the same chains, so a row's values do not depend on the rows beside it.
    """
    _, credited, player = np.unique(sources, return_index=True, return_inverse=True)
    n_players, rng = len(credited), np.random.default_rng(seed)
    ends, starts = predict(X), predict(background)
    totals = np.zeros((n_players, *ends.shape))
    batch = max(BATCH_CELLS // X.size, 1)
    for row, start in zip(background, starts, strict=True):
        forward = rng.permutation(n_players)
        # Link k of the two chains together has the first k players, or all but those.
        turn = np.argsort(forward)[player]
        counts = np.tile(np.arange(1, n_players), 2)
        reverse = np.arange(len(counts)) >= n_players - 1
        links = np.empty((len(counts), *ends.shape))
        for first in range(0, len(counts), batch):
            some = slice(first, first + batch)
            present = (turn < counts[some, None]) != reverse[some, None]
            mixed = np.where(present[:, None], X, row).reshape(-1, X.shape[1])
            links[some] = predict(mixed).reshape(-1, *ends.shape)
        begin = np.broadcast_to(start, ends.shape)[None]
        totals[forward] += np.diff(links[~reverse], axis=0, prepend=begin, append=ends[None])
        totals[forward] -= np.diff(links[reverse], axis=0, prepend=ends[None], append=begin)
    values = np.zeros((*X.shape, ends.shape[1]))
    values[:, credited] = totals.transpose(1, 0, 2) / (2 * len(background))
    return values, starts.mean(axis=0)
