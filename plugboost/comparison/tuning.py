"""A random search against the clock, which soon keeps near the best settings so far."""

import itertools
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from plugboost.comparison.contenders import Contender
from plugboost.comparison.trials import Trials

Space = Mapping[str, tuple[float, float]]

FIRST_DRAWS = 4  # Then two draws in three stay near the best.
NEAR = 0.2  # How far such a draw moves, as a share of a setting's range.


def tune(start: Contender, trials: Trials, seconds: float, seed: int) -> tuple[Contender, int]:
    """The best contender found in that time, which may be `start`; and how many were tried."""
    space, rng = start.space(), np.random.default_rng(seed)
    deadline = time.perf_counter() + seconds
    best, place, least = start, _place(space, start.first_draw()), trials.loss(start, deadline)
    n_tried = 0
    for number in itertools.count():
        if time.perf_counter() > deadline:
            break
        if number >= FIRST_DRAWS and number % 3:
            drawn = np.clip(place + rng.normal(0, NEAR, len(space)), 0, 1)
        else:
            drawn = rng.random(len(space)) if number else place
        other = start.with_draw(_settings(space, drawn))
        loss = trials.loss(other, deadline)
        n_tried += loss < np.inf
        if loss < least:
            best, place, least = other, drawn, loss
    return (start if best is start else best.with_rounds(trials.rounds[best])), n_tried


def _place(space: Space, settings: Mapping[str, float]) -> np.ndarray:
    """The inverse of `_settings`, with the middle of its range for a setting that is not given."""
    shares = [
        np.log(settings[name] / low) / np.log(high / low)
        if name in settings and low < high
        else 0.5
        for name, (low, high) in space.items()
    ]
    return np.clip(shares, 0, 1)


def _settings(space: Space, place: np.ndarray) -> dict[str, Any]:
    """Each range is on a logarithm's scale, and whole if its ends are."""
    found = {}
    for (name, (low, high)), share in zip(space.items(), place, strict=True):
        value = low * (high / low) ** share
        found[name] = round(value) if isinstance(low, int) else float(f"{value:.3g}")
    return found
