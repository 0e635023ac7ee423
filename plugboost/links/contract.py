"""The contract of a link: how raw scores become what the user asks for."""

import copy
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from scipy import special

from plugboost import registry
from plugboost.base.arrays import read_only
from plugboost.base.checks import as_floats
from plugboost.base.component import Component

SCALES = ("target", "log", "logit", "other")
TINY = 1e-9  # A share that stands for zero, whose logarithm would be infinite.


class Link(Component):
    """Turns raw scores, always of shape ``(rows, outputs)``, into predictions.

    Define `predict`, ``distribution`` or ``probabilities``; the rest is optional. A model file
    keeps the link's registered name and its constructor's arguments, which must be literals.

    Attributes:
        distribution: A method from raw scores to a frozen scipy distribution with parameters for
            each row, or to any object with its ``mean``, ``std``, ``cdf`` and ``sf``.
        probabilities: A method from raw scores to shape ``(rows, classes)``, for a classifier.
        to_onnx: A method of ``(graph, raw)`` that adds `predict`, or in a classifier
            ``probabilities``, to a `Graph`, and returns the name of that matrix.
        n_outputs: The number of raw scores, if they are the parameters of one prediction. The
            loss's ``outputs`` may say it instead.
        locations: The outputs that move the prediction up or down, and so take an offset and
            monotone constraints. By default the first parameter, or else every output.
        scale: What a location is: in the ``"target"``'s units, a ``"log"``, a ``"logit"``, or
            something ``"other"``.
        ordered: Whether a classifier's classes have an order.
        predicts_time: For survival, whether a higher prediction means a later event, and not a
            higher risk. If None, a distribution means a time, and otherwise the loss is probed.
        joint: Whether each prediction depends on all of its row's outputs.
        rounds_scores: Whether the predictions are the raw scores, rounded to a multiple of its
            ``unit``. A loss on the identity link is then given those.
    """

    distribution: Any = None
    probabilities: Any = None
    to_onnx: Any = None
    n_outputs: int | None = None
    locations: Sequence[int] | None = None
    scale: Literal["target", "log", "logit", "other"] = "other"
    ordered = False
    predicts_time: bool | None = None
    joint = False
    rounds_scores = False
    # What the predictions are, for the shortcuts that only these links allow: the raw scores, the
    # same in rising order, their exponentials, or the probabilities whose log-odds they are.
    is_identity = orders_outputs = is_log = is_log_odds = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if vars(cls).keys() & {"predict", "probabilities"}:  # It is no longer what its base was.
            for shortcut in {"is_identity", "orders_outputs", "is_log", "is_log_odds"} - {
                *vars(cls)
            }:
                setattr(cls, shortcut, False)
            cls.to_onnx = vars(cls).get("to_onnx")

    def predict(self, raw: np.ndarray) -> np.ndarray:
        """A value or several for each row, in the target's units. By default the mean."""
        if self.distribution is not None:
            return self.distribution(raw).mean()
        if self.probabilities is not None:
            return self.probabilities(raw)
        raise TypeError(f"The link {self.name} must define predict, distribution or probabilities.")

    def inverse(self, values: np.ndarray) -> np.ndarray:
        """Predictions as locations; a classifier's as all raw scores. By default by `scale`."""
        if self.scale == "target":
            return values
        if self.scale == "log":
            least = TINY * (np.abs(values).max(initial=0) or 1.0)
            return np.log(np.where(values > 0, values, least))
        if self.scale == "logit":
            return special.logit(np.clip(values, TINY, 1 - TINY))
        raise ValueError(
            f"The link {self.name} cannot turn predictions into raw scores: it has neither a "
            "scale nor an inverse."
        )

    def labels(self, raw: np.ndarray) -> np.ndarray:
        """Each row's class, as a position. By default the likeliest."""
        return self.class_probabilities(raw).argmax(axis=1)

    def survival(self, raw: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The chance to outlive each time, of shape ``(rows, times)``, by the distribution."""
        distribution = self.distribution(raw)
        return np.column_stack([distribution.sf(time) for time in times])

    @property
    def name(self) -> str:
        """The name that it is registered under, or else that of its class."""
        return registry.label("link", self)

    @property
    def in_units(self) -> bool:
        return self.scale == "target"

    @property
    def gives_probabilities(self) -> bool:
        return self.probabilities is not None

    @property
    def predicts_scores(self) -> bool:
        """Whether the predictions are the raw scores, in some order."""
        return self.is_identity or self.orders_outputs

    @property
    def is_softmax(self) -> bool:
        """Whether the scores are log-odds between classes, so that one alone would say nothing."""
        return self.is_log_odds and self.joint

    @property
    def has_own_inverse(self) -> bool:
        return type(self).inverse is not Link.inverse

    @property
    def has_inverse(self) -> bool:
        return self.has_own_inverse or self.scale != "other"

    def predictions(self, raw: np.ndarray) -> np.ndarray:
        """`predict`, checked, and always with two dimensions."""
        return raw if self.is_identity else self._by_row("predict", raw)

    def class_probabilities(self, raw: np.ndarray) -> np.ndarray:
        """``probabilities``, checked. A single column is the second of two classes."""
        found = self._by_row("probabilities", raw)
        return found if found.shape[1] > 1 else np.hstack([1 - found, found])

    def _by_row(self, method: str, raw: np.ndarray) -> np.ndarray:
        what = f"The answer of {type(self).__name__}.{method}"
        found = as_floats(getattr(self, method)(read_only(raw)), what)
        if found.ndim not in (1, 2) or len(found) != len(raw):
            raise ValueError(f"{what} must have {len(raw)} rows, not shape {found.shape}.")
        found = found if found.flags.writeable else found.copy(order="K")
        return found if found.ndim == 2 else found[:, None]

    def located(self, n_outputs: int) -> np.ndarray:
        """For each output, whether it is one of the `locations`."""
        if self.locations is None:
            return np.arange(n_outputs) < (1 if self.n_outputs else n_outputs)
        return np.isin(np.arange(n_outputs), self.locations)

    def with_layout(self, n_outputs: int | None, locations: Sequence[int] | None) -> Self:
        """A copy that knows what only the loss could say of its outputs."""
        link = copy.copy(self)
        vars(link).update(n_outputs=n_outputs, locations=locations)
        return link

    def add_offset(self, raw: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """Add offsets in place: a column for each output, or one for all locations."""
        if offset is not None:
            located = self.located(raw.shape[1])
            raw += offset if offset.shape[1] > 1 or located.all() else offset * located
        return raw

    def without_offset(
        self, y: np.ndarray, offset: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The target that an offset leaves: a difference, or a rate with each row's exposure.

        An offset cannot be taken off a class, or on another scale: `y` is then returned as it is.
        """
        if offset is None or self.scale not in ("target", "log"):
            return y, None
        if offset.size > y.size:
            offset = offset[:, self.located(offset.shape[1])].mean(axis=1, keepdims=True)
        if self.in_units:
            return (y.T - offset.T).T.reshape(y.shape), None
        exposure = np.exp(offset)
        return (y.T / exposure.T).T.reshape(y.shape), exposure.mean(axis=1)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(type(self))


def flat(values: np.ndarray) -> np.ndarray:
    """Drop the output axis when there is one output, as users see scores."""
    return values[:, 0] if values.shape[1] == 1 else values
