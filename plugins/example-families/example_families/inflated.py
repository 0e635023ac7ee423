"""A distribution with extra zeros, which scipy lacks."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class ZeroInflated:
    """Zero with the chance `zero`, and otherwise from `base`, which is never negative."""

    zero: np.ndarray
    base: Any

    def mean(self) -> np.ndarray:
        return (1 - self.zero) * self.base.mean()

    def var(self) -> np.ndarray:
        return (1 - self.zero) * (self.base.var() + self.zero * self.base.mean() ** 2)

    def std(self) -> np.ndarray:
        return np.sqrt(self.var())

    def cdf(self, x: Any) -> np.ndarray:
        return self.zero * np.greater_equal(x, 0) + (1 - self.zero) * self.base.cdf(x)

    def sf(self, x: Any) -> np.ndarray:
        return 1 - self.cdf(x)

    def ppf(self, q: Any) -> np.ndarray:
        return np.where(q <= self.zero, 0.0, self.base.ppf((q - self.zero) / (1 - self.zero)))

    def interval(self, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)


class ZeroInflatedCounts(ZeroInflated):
    def pmf(self, x: Any) -> np.ndarray:
        return self.zero * np.equal(x, 0) + (1 - self.zero) * self.base.pmf(x)
