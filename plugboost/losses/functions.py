"""Losses given as plain functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plugboost import links
from plugboost.base.checks import check_names, check_number
from plugboost.base.component import Component


@dataclass(eq=False, repr=False)
class Function(Component):
    """A function as a loss, with what its signature cannot say."""

    function: Callable[..., Any]
    link: str | links.Link | None = None
    n_outputs: int | None = None
    native: bool = False
    trust_hessian: bool = False
    shared: Sequence[int] | slice = ()

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(
                "A loss is a name, a plugboost.Loss, a function of (y, raw) or a StarBoost loss, "
                f"not {self.function!r}."
            )
        if self.link is not None:
            links.get(self.link)
        if self.n_outputs is not None:
            check_number("n_outputs", self.n_outputs, 1, integer=True)
        check_names([self.trust_hessian], [True, False], "value of trust_hessian")


def from_function(
    function: Callable[..., Any],
    link: str | links.Link | None = None,
    n_outputs: int | None = None,
    *,
    trust_hessian: bool = False,
    shared: Sequence[int] | slice = (),
) -> Function:
    """A loss from ``function(y, raw)``, which returns per-row values or ``(grad, hess)``.

    Args:
        function: The loss or objective.
        link: By default the identity in a regressor, and the sigmoid or softmax in a classifier.
        n_outputs: By default what the link, the classes or the columns of ``y`` call for.
        trust_hessian: Use an objective's hessian as it is, as LightGBM does, even if it is not the
            gradient's slope.
        shared: The outputs that are one learned number for all rows, as in `Loss.shared`.
    """
    return Function(function, link, n_outputs, trust_hessian=trust_hessian, shared=shared)


def from_native(
    function: Callable[..., Any],
    link: str | links.Link | None = None,
    n_outputs: int | None = None,
    *,
    trust_hessian: bool = False,
) -> Function:
    """Like `from_function`, for LightGBM's native form ``function(preds, train_data)``."""
    return Function(function, link, n_outputs, native=True, trust_hessian=trust_hessian)


@dataclass
class TrainData:
    """What a native objective may ask of LightGBM's ``Dataset``."""

    label: np.ndarray
    weight: np.ndarray | None
    group: np.ndarray | None

    def get_label(self) -> np.ndarray:
        return self.label

    def get_weight(self) -> np.ndarray | None:
        return self.weight

    def get_group(self) -> np.ndarray | None:
        return self.group

    def num_data(self) -> int:
        return len(self.label)
