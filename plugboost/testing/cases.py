"""Small seeded problems, one for each kind of target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from plugboost import BoostingClassifier, BoostingRegressor
from plugboost.toolkit import WEIGHT_NAMES, Targets, bind

N_ROWS, GROUP_SIZE = 240, 12


@dataclass(frozen=True, eq=False)
class Case:
    """A table whose first two columns explain most of the target."""

    name: str
    X: np.ndarray
    y: np.ndarray
    n_classes: int | None = None

    def targets(self, extra: Iterable[str] = (), weighted: bool = False) -> Targets:
        """The rows as a loss sees them: in groups, with positive `extra` columns."""
        rng, rows = np.random.default_rng(1), np.arange(len(self.y))
        columns = {name: rng.uniform(0.5, 2, len(rows)) for name in extra}
        weight = rng.integers(1, 4, len(rows)).astype(float) if weighted else None
        return Targets(self.y.copy(), rows, weight, None, rows // GROUP_SIZE, columns)

    def fit(self, weighted: bool = False, **params: Any) -> Any:
        """A model of a few rounds."""
        estimator: Any = BoostingClassifier if self.n_classes else BoostingRegressor
        model = estimator(**({"n_estimators": 8, "random_state": 0, "n_jobs": 1} | params))
        return model.fit(self.X, self.y, sample_weight=self.targets(weighted=weighted).weight)


def cases() -> dict[str, Case]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 4))
    signal = 0.8 * X[:, 0] + 0.5 * np.sin(2 * X[:, 1])
    noisy = signal + 0.3 * rng.normal(size=N_ROWS)
    counts = rng.poisson(np.exp(noisy + 0.5)).astype(float)
    found = [
        Case("real numbers", X, noisy + 0.5),
        Case("counts", X, counts),
        Case("positive numbers", X, np.exp(noisy / 2 + 1)),
        Case("shares", X, 1 / (1 + np.exp(-noisy))),
        Case("two classes", X, (noisy > 0).astype(float), 2),
        Case("three classes", X, np.digitize(noisy, [-0.4, 0.4]), 3),
        Case("grades", X, np.minimum(counts, 4)),
        Case("survival times", X, np.c_[np.ceil(8 * np.exp(-noisy)), rng.random(N_ROWS) < 0.7]),
        Case("two targets", X, np.c_[noisy, signal - X[:, 1]]),
    ]
    return {case.name: case for case in found}


def extra_names(*functions: Callable[..., Any]) -> list[str]:
    """The extra columns that a loss's or metric's functions cannot do without."""
    names = {name for function in functions for name in bind(function, ())[1]}
    return sorted(names - {*WEIGHT_NAMES, "group"})
