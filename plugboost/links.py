"""Links from raw scores to the user's units. The set is closed, so models predict without code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from plugboost.base.checks import check_names

Map = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Link:
    """How raw scores of shape ``(rows, outputs)`` become predictions.

    Attributes:
        predict: Raw scores to two-dimensional predictions.
        inverse: Predictions to raw scores; for a distribution, to its first output.
        n_outputs: The number of parameters, for a distribution.
        distribution: Raw scores to a frozen scipy distribution.
    """

    name: str
    predict: Map
    inverse: Map
    n_outputs: int | None = None
    distribution: Callable[[np.ndarray], Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return get, (self.name,)


def _same(values: np.ndarray) -> np.ndarray:
    return values


def _log(values: np.ndarray) -> np.ndarray:
    """The logarithm, with zeros held a finite distance below the other values."""
    return np.log(np.where(values > 0, values, 1e-9 * (np.abs(values).max(initial=0) or 1.0)))


def _logit(values: np.ndarray) -> np.ndarray:
    return special.logit(np.clip(values, 1e-9, 1 - 1e-9))


def _negative_binomial(raw: np.ndarray) -> Any:
    return stats.nbinom(np.exp(raw[:, 1]), special.expit(raw[:, 1] - raw[:, 0]))


LINKS = {
    link.name: link
    for link in [
        Link("identity", _same, _same),
        Link("log", np.exp, _log),
        Link("sigmoid", special.expit, _logit),
        Link("softmax", lambda raw: special.softmax(raw, axis=1), _log),
        Link("sort", lambda raw: np.sort(raw, axis=1), _same),
        # mean, log of the standard deviation
        Link(
            "normal",
            lambda raw: raw[:, :1],
            _same,
            2,
            lambda raw: stats.norm(raw[:, 0], np.exp(raw[:, 1])),
        ),
        # the same two, of log(y)
        Link(
            "lognormal",
            lambda raw: np.exp(raw[:, :1] + np.exp(2 * raw[:, 1:]) / 2),
            _log,
            2,
            lambda raw: stats.lognorm(np.exp(raw[:, 1]), scale=np.exp(raw[:, 0])),
        ),
        # location, log of the scale, log of (degrees of freedom - 1), so that the mean exists
        Link(
            "student_t",
            lambda raw: raw[:, :1],
            _same,
            3,
            lambda raw: stats.t(1 + np.exp(raw[:, 2]), raw[:, 0], np.exp(raw[:, 1])),
        ),
        # log of the mean, log of the size r; the variance is mean + mean**2 / r
        Link("negative_binomial", lambda raw: np.exp(raw[:, :1]), _log, 2, _negative_binomial),
    ]
}


def get(name: str) -> Link:
    """The link of that name. ``"logit"`` is statisticians' name for ``"sigmoid"``."""
    check_names([name], [*LINKS, "logit"], "link")
    return LINKS["sigmoid" if name == "logit" else name]


def flat(values: np.ndarray) -> np.ndarray:
    """Drop the output axis when there is one output, as users see scores."""
    return values[:, 0] if values.shape[1] == 1 else values
