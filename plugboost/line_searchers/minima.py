"""Many one-dimensional minima at once: by their slopes, or for the pinball loss by sorting."""

from collections.abc import Callable

import numpy as np

MAX_TRIES = 64  # Every other try halves a bracket, so this narrows it a billion times.
UNDEFINED = 1e9  # Where the loss is undefined counts as a steep climb.
ENDLESS = 1e9  # In first tries. A loss that still falls there has no minimum.
KINK = 1e-5  # Likewise. A loss that already climbs there is at its minimum.
# The rows just below and just above a rank, which differ only where the rank is whole.
_EITHER_SIDE = np.array([[-1e-10], [1e-10]])


@np.errstate(all="ignore")
def find_minima(
    slope: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    guess: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """For each of many values, where the loss stops falling.

    Each minimum is bracketed between a `near` try, where the loss still falls, and a `far` one.
    For a convex loss, the two slopes bound what interpolating between them can miss, kinks or
    not. So the search ends on what matters, the loss, and no value of little account holds it up.

    Args:
        slope: Each value's derivative, given all the values.
        start: The derivatives at zero. Where one is zero, that value stays zero.
        guess: The size of each first try.
        tolerance: The share of the whole gain that may be missed.
    """
    values = np.zeros(start.shape)
    active = (start != 0) & (guess > 0)
    if not active.any():
        return values
    # Tries are in units of the guess, and slopes in units of the first, which makes that -1.
    unit, scale = np.copysign(guess, -start)[active], -1 / start[active]
    worth = unit / scale
    near, far, rise = np.zeros((3, len(unit)))
    far += np.inf
    fall, tried = np.ones((2, len(unit)))
    for count in range(MAX_TRIES):
        values[active] = tried * unit
        found = slope(values)[active] * scale
        found = np.where(np.abs(found) < UNDEFINED, found, UNDEFINED)
        downhill = found < 0
        near, fall = np.where(downhill, tried, near), np.where(downhill, -found, fall)
        far, rise = np.where(downhill, far, tried), np.where(downhill, rise, found)
        closed = far < np.inf
        # An open bracket is taken to end where the slope, at its rate so far, would reach zero.
        width = np.where(closed, far - near, near * fall / np.maximum(1 - fall, 0.01))
        share = fall / (fall + rise)
        best = near + np.where(closed, width * share, np.minimum(width, near))
        missed = width * np.where(closed, share * rise, fall / 2)
        if missed @ worth <= tolerance / 2 * (best @ worth):
            break
        if far.max() < KINK or near.max() > ENDLESS:
            best = np.where(closed, near, 1.0)  # Stay at a kink; do not follow an endless fall.
            break
        # Interpolation is quick on smooth losses, and halving is sure on the rest.
        margin = 0.5 if count % 2 and count > 2 else 0.1
        inside = near + width * np.minimum(np.maximum(share, margin), 1 - margin)
        beyond = near + np.minimum(1.2 * width + 0.1 * near, near * np.maximum(near, 4))
        tried = np.where(closed, inside, beyond)
    values[active] = best * unit
    return values


def leaf_quantiles(
    errors: np.ndarray, leaves: np.ndarray, level: float, spread: float, n_leaves: int
) -> np.ndarray:
    """Each leaf's quantile of `errors`, whose usual size is `spread`; 0 for a leaf with no rows."""
    # Squeezed into (-1, 1) and added to 4 times the leaf, all leaves' errors sort in one call.
    keys = errors / (np.abs(errors) + spread)
    keys += leaves * 4.0
    keys.sort()
    centres = np.arange(n_leaves + 1) * 4.0
    edges = keys.searchsorted(centres - 2)
    counts = edges[1:] - edges[:-1]
    # Where the rank is whole, the loss is flat between two errors, and their middle is taken.
    places = edges[:-1] + (level * counts + _EITHER_SIDE).astype(np.intp)
    squeezed = (keys.take(places, mode="clip") - centres[:-1]) * (counts > 0)
    low, high = squeezed / np.maximum(1 - np.abs(squeezed), 1e-14)
    return (low + high) * (spread / 2)
