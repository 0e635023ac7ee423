"""Small seeded problems, one for each kind of target."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy import stats

from plugboost import BoostingClassifier, BoostingRegressor, Link, Team
from plugboost.toolkit import WEIGHT_NAMES, Input, Targets, bind, first_finite

N_ROWS, GROUP_SIZE = 240, 12


@dataclass(frozen=True, eq=False)
class Case:
    """A table whose first two columns explain most of the target.

    Attributes:
        extra: The author's own columns, for further arguments and the group.
        is_given: Whether the target is the author's own.
    """

    name: str
    X: np.ndarray
    y: np.ndarray
    n_classes: int | None = None
    extra: dict[str, np.ndarray] = field(default_factory=dict)
    is_given: bool = False

    def with_extra(self, extra: dict[str, np.ndarray]) -> "Case":
        """With the author's columns, repeated or cut to fit made-up targets."""
        for name, column in extra.items():
            if column.ndim != 1 or (self.is_given and len(column) != len(self.y)):
                raise ValueError(f"extra[{name!r}] must have one value for each target.")
        extra = {name: np.resize(column, len(self.y)) for name, column in extra.items()}
        if "group" not in extra:
            return replace(self, extra=extra)
        extra["group"] = np.unique(extra["group"], return_inverse=True)[1]
        order = np.argsort(extra["group"], kind="stable")
        extra = {name: column[order] for name, column in extra.items()}
        return replace(self, X=self.X[order], y=self.y[order], extra=extra)

    def targets(self, extra: Iterable[str] = (), weighted: bool = False) -> Targets:
        """The rows as a loss sees them: in groups, with positive `extra` columns."""
        rng, rows = np.random.default_rng(1), np.arange(len(self.y))
        columns = {name: rng.uniform(0.5, 2, len(rows)) for name in extra} | self.extra
        group = columns.pop("group", rows // GROUP_SIZE)
        weight = rng.integers(1, 4, len(rows)).astype(float) if weighted else None
        return Targets(self.y.copy(), rows, weight, None, group, columns)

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
    months = np.minimum(np.floor(4 * np.exp(-noisy)), 12)
    found = [
        Case("real numbers", X, noisy + 0.5),
        Case("counts", X, counts),
        Case("positive numbers", X, np.exp(noisy / 2 + 1)),
        Case("shares", X, 1 / (1 + np.exp(-noisy))),
        Case("two classes", X, (noisy > 0).astype(float), 2),
        Case("three classes", X, np.digitize(noisy, [-0.4, 0.4]), 3),
        Case("four classes", X, np.digitize(noisy, [-0.6, 0, 0.6]), 4),
        Case("five classes", X, np.digitize(noisy, [-0.8, -0.3, 0.3, 0.8]), 5),
        Case("grades", X, np.minimum(counts, 4)),
        Case("survival times", X, np.c_[np.ceil(8 * np.exp(-noisy)), rng.random(N_ROWS) < 0.7]),
        Case("intervals of time", X, np.c_[months, np.where(months < 12, months + 1, np.inf)]),
        Case("two targets", X, np.c_[noisy, signal - X[:, 1]]),
    ]
    return {case.name: case for case in found}


def own_case(y: Any, link: Link | None, extra: dict[str, np.ndarray]) -> Case:
    """The author's targets, with features made to explain them."""
    n_rows, n_classes = len(y), None
    given = Input.read(np.zeros((n_rows, 1)), y)
    values = given.y
    is_whole = values.dtype.kind != "f" or bool((values == np.round(values)).all())
    is_binary = values.ndim == 1 and set(values.tolist()) == {0, 1}
    if values.dtype == object or (link.gives_probabilities and is_whole if link else is_binary):
        classes = given.classes(Team(1), bool(link and link.ordered))
        n_classes, values = (
            len(classes),
            values if values.ndim == 2 else given.labels.positions(classes),
        )
    values = values if n_classes and n_classes > 2 else values.astype(np.float64)
    X = np.random.default_rng(0).normal(size=(n_rows, 4))
    for column, known in enumerate([first_finite(values), values.reshape(n_rows, -1)[:, -1]]):
        X[:, column] = X[:, column] / 4 + stats.rankdata(known) / n_rows
    return Case("the given targets", X, values, n_classes, is_given=True).with_extra(extra)


def read_extra(extra: Any) -> dict[str, np.ndarray]:
    """A dict or a frame as arrays, with text as objects."""
    if nw.dependencies.is_into_dataframe(extra):
        extra = nw.from_native(extra, eager_only=True).to_dict()
    if not isinstance(extra, Mapping | None):
        raise TypeError(
            "The checks take no table X. Give y=, and as extra= a dict or a frame of the further "
            f"arguments' columns, not a {type(extra).__name__}."
        )
    columns = {name: np.asarray(column) for name, column in (extra or {}).items()}
    return {k: v.astype(object) if v.dtype.kind in "US" else v for k, v in columns.items()}


def extra_names(*functions: Callable[..., Any]) -> list[str]:
    """The extra columns that a loss's or metric's functions cannot do without."""
    names = {name for function in functions for name in bind(function, ())[1]}
    return sorted(names - {*WEIGHT_NAMES, "group"})
