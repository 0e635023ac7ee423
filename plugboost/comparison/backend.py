"""The contract of a backend: another library, fitted as nearly like the model as it can be."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from plugboost import check_names
from plugboost.comparison.task import Settings, Task


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a backend made of a task.

    Attributes:
        model: The library's own object. It is pickled to measure its size.
        predict: ``predict(X, n_rounds)`` gives the raw scores after so many rounds, with the start
            value and without the offset.
        n_rounds: The rounds that it keeps: the best one, if the task has held-out rows.
        objective: The library's name for what it minimised, or ``"custom"``.
        params: The parameters that the library was given, for the record.
        unmatched: A sentence for each thing that the task asked and the library could not do.
        same_loss: False if it was trained on another loss than the task's.
    """

    model: Any
    predict: Callable[[Any, int], np.ndarray]
    n_rounds: int
    objective: str
    params: Mapping[str, Any] = field(default_factory=dict)
    unmatched: Sequence[str] = ()
    same_loss: bool = True


class Backend:
    """A library that `compare` can run against. Only `fit` is required.

    Attributes:
        shared: The `Settings` that a user may set for any backend.
        overrides: The user's keywords among those. A task's settings already have them.
        params: The user's other keywords, which are the library's own.
        matches: Those that it follows of the `Settings` that few libraries have: ``interactions``,
            ``max_features`` and ``random_thresholds``. The result lists the others as unmatched.
        least_gain: For a library that ignores splits of a small absolute gain: weights are raised
            until a row's usual squared gradient over its hessian is this.
        space: What ``tune=`` searches: for a shared setting or a keyword, the ends of its range.
            Draws are on a logarithm's scale, and whole if the ends are.
    """

    shared = (
        "n_estimators", "learning_rate", "row_sampling", "col_sampling",
        "max_leaves", "max_depth", "min_samples_leaf", "max_bins", "l2",
    )  # fmt: skip

    space: Mapping[str, tuple[float, float]] = MappingProxyType(
        {
            "learning_rate": (0.02, 0.2),
            "max_leaves": (3, 128),
            "min_samples_leaf": (2, 100),
            "l2": (0.01, 100.0),
            "row_sampling": (0.6, 1.0),
            "col_sampling": (0.4, 1.0),
        }
    )

    least_gain = 0.0
    matches: Collection[str] = ()

    overrides: dict[str, Any] = {}  # noqa: RUF012 (for a subclass with its own constructor)
    params: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, **params: Any) -> None:
        self.overrides = {name: params.pop(name) for name in self.shared if name in params}
        for limit in "max_leaves", "max_depth":
            if self.overrides.get(limit) in (0, -1):  # The libraries' ways to write "no limit".
                self.overrides[limit] = None
        Settings(**self.overrides)
        self.params = params

    def check(self) -> None:
        """Before any fit, refuse `params` that the library does not know."""
        check_names(self.params, self.shared, f"keyword of {type(self).__name__}")

    @property
    def sets_objective(self) -> bool:
        """Whether the user's keywords name the objective, which is then not chosen."""
        return "objective" in self.params

    def has_own_link(self, task: Task) -> bool:
        """`sets_objective`, for a ``fit`` that could not add an offset under the user's link."""
        if self.sets_objective and task.train.offset is not None:
            raise ValueError("With an offset, the backend must keep the model's loss and link.")
        return self.sets_objective

    def built_in(self, task: Task) -> dict[str, Any] | None:
        """The parameters of the library's own objective for ``task.loss``, if it has one.

        A backend that defines this also gets to try its nearest built-ins on other losses.
        """
        return None

    def takes_custom(self, task: Task) -> bool:
        """Whether the library can train on the task's loss as a custom objective."""
        return True

    def fit(self, task: Task) -> Fitted:
        """Boost on ``task.train``; if there is a ``task.held``, stop early on it."""
        raise NotImplementedError(f"{type(self).__name__} must define fit(task).")
