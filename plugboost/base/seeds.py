"""One seed a fit, and the independent seeds that follow from it."""

import functools

import numpy as np
from sklearn.utils import check_random_state

BLOCK = 256  # A seed sequence is slow to start, and a round needs a seed, so they come in blocks.


def read_seed(random_state: int | np.random.Generator | np.random.RandomState | None) -> int:
    """A seed below 2**31 from None, a number or a generator. None gives a fresh one."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def spawn_seed(seed: int, purpose: str, number: int = 0) -> int:
    """The seed, below 2**31, of one of several things that draw, such as ``"output", 2``."""
    return _block(seed, purpose, number // BLOCK)[number % BLOCK]


@functools.lru_cache(maxsize=256)
def _block(seed: int, purpose: str, block: int) -> list[int]:
    sequence = np.random.SeedSequence(seed, spawn_key=(block, *purpose.encode()))
    return (sequence.generate_state(BLOCK) >> 1).tolist()
