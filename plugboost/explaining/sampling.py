"""Shapley values estimated from a function's predictions alone."""

from collections.abc import Callable

import numpy as np

from plugboost.learners.step import Step

BATCH_CELLS = 2**19
N_ROTATIONS = 4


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
    n_players = len(credited)
    ends, starts = predict(X), predict(background)
    totals = np.zeros((n_players, *ends.shape))
    batch = max(BATCH_CELLS // X.size, 1)
    orders = _orders(len(background), n_players, seed)
    for row, start, forward in zip(background, starts, orders, strict=True):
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


def own_estimate(
    step: Step, X: np.ndarray, background: np.ndarray, sources: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The same from `Step.estimate`, if the step has one, and made to add up exactly."""
    if type(step).estimate is Step.estimate or len(np.unique(sources)) < len(sources):
        return None
    orders = _orders(len(background), len(sources), seed)
    if (values := step.estimate(X, background, orders)) is None:
        return None
    base = step.predict(background).mean(axis=0)
    lacking, sizes = step.predict(X) - base - values.sum(axis=1), np.abs(values)
    sizes += ~sizes.any(axis=1, keepdims=True)
    return values + sizes / sizes.sum(axis=1, keepdims=True) * lacking[:, None], base


def _orders(n_orders: int, n_players: int, seed: int) -> np.ndarray:
    """Random orders. A few in a row are rotations of one, so each player comes early and late."""
    turns = np.tile(np.arange(n_players), (-(-n_orders // N_ROTATIONS), 1))
    turns = np.random.default_rng(seed).permuted(turns, axis=1)
    rotated = [np.roll(turns, n_players * i // N_ROTATIONS, axis=1) for i in range(N_ROTATIONS)]
    return np.stack(rotated, axis=1).reshape(-1, n_players)[:n_orders]
