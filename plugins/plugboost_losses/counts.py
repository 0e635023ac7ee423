"""Half deviances for counts and amounts. All predict the mean, ``mu = exp(raw)``.

McCullagh and Nelder (1989), "Generalized Linear Models"; Jorgensen (1987), "Exponential
dispersion models".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

import plugboost as pb


class Poisson(pb.Loss):
    """``y * log(y / mu) - y + mu``, for counts and rates."""

    link = "log"
    domain = "zero or positive"

    def valid(self, y: np.ndarray) -> Any:
        return y >= 0

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return special.xlogy(y, y) - y * (raw + 1) + np.exp(raw)

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        mu = np.exp(raw)
        return mu - y, mu


class Gamma(pb.Loss):
    """``log(mu / y) + y / mu - 1``, for amounts whose errors grow in proportion to them."""

    link = "log"
    domain = "positive"
    trust_hessian = True

    def valid(self, y: np.ndarray) -> Any:
        return y > 0

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        log_ratio = np.log(y) - raw
        return np.expm1(log_ratio) - log_ratio

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        ratio = y * np.exp(-raw)
        # The hessian, `ratio`, overshoots where mu is too high, and its expectation, 1, where mu
        # is too low. Their geometric mean errs least.
        return 1 - ratio, np.sqrt(ratio)


@dataclass(eq=False, repr=False)
class Tweedie(pb.Loss):
    """``y**b / (a * b) - y * mu**a / a + mu**b / b``, with ``a = 1 - power``, ``b = 2 - power``.

    Args:
        power: The variance grows as ``mu**power``: 1 is `Poisson`, 2 is `Gamma`, and between
            them lie amounts that are often exactly zero.
    """

    power: float = 1.5
    link = "log"

    def __post_init__(self) -> None:
        pb.check_number("power", self.power, 1, 3)
        self._nearest = Poisson() if self.power < 2 else Gamma()
        self.domain = self._nearest.domain

    def valid(self, y: np.ndarray) -> Any:
        return self._nearest.valid(y)

    def value(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        if self.power in (1, 2):
            return self._nearest.value(y, raw)
        a, b = 1 - self.power, 2 - self.power
        return y**b / (a * b) - y * np.exp(a * raw) / a + np.exp(b * raw) / b

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> Any:
        a, b = 1 - self.power, 2 - self.power
        up, down = y * np.exp(a * raw), np.exp(b * raw)
        return down - up, b * down - a * up
