"""The contract of a loss."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from plugboost.base.arrays import Numbers
from plugboost.base.component import Component
from plugboost.links import Link

GradientAndHessian = tuple[np.ndarray, Numbers | None]


class Loss(Component):
    """What a prediction costs. Only `value` is required.

    With one output, ``y`` and ``raw`` are one-dimensional; with several, ``raw`` has a column for
    each. In a classifier ``y`` is a label's position in ``classes_``. Further arguments get the
    ``extra`` columns of their names, and ``group`` gets integer ids, each group's rows together.
    Never apply sample weights: the core does. Methods may be called on any subset of the rows
    that `scope` allows, and from several threads at once.

    Attributes:
        link: The `Link` from raw scores to predictions, or its name. Left unset in a classifier,
            it is the softmax for three or more classes, and otherwise the sigmoid.
        shared: The positions, or a slice, of the outputs that are one learned number for all rows,
            such as cut-points or a dispersion. No learner sees them.
        target_columns: How many columns ``y`` must have, if not any number.
        default_metric: The metric, higher for a better model, that a regressor's ``score`` gives.
        scope: What a row's value depends on: that ``"row"`` alone, its ``"group"``, or ``"all"``
            rows. The last two need `derivatives`, and may take ``weight`` (None if there are no
            sample weights) to weigh the *other* rows.
        trust_hessian: Use the hessian as given though it is not the second derivative, as with
            Fisher information.
        domain: What `valid` asks of a target, in words.
        default_init_estimator: The initial prediction, if it is not to be the best constant.
        tree_line_searcher: The line searcher for steps with leaves, if not the automatic one.
    """

    link: str | Link = "identity"
    shared: Sequence[int] | slice = ()
    target_columns: int | None = None
    default_metric: Any = None
    scope = "row"
    trust_hessian = False
    domain = "valid"
    default_init_estimator: Any = None
    tree_line_searcher: object = None

    def value(self, y: np.ndarray, raw: np.ndarray, *args: Any, **columns: Any) -> np.ndarray:
        """Each row's loss."""
        raise NotImplementedError

    def derivatives(
        self, y: np.ndarray, raw: np.ndarray, *args: Any, **columns: Any
    ) -> GradientAndHessian:
        """``(gradient, hessian)`` in the shape of `raw`. The hessian may be a number or None."""
        raise NotImplementedError

    def outputs(self, y: np.ndarray) -> int:
        """How many raw scores a row has. In a classifier, this `y` has every class in it."""
        return 1 if y.ndim == 1 else y.shape[1]

    def valid(self, y: np.ndarray) -> bool | np.ndarray:
        """Which targets the loss is defined for. An infinite one also needs a finite `value`."""
        return True

    def adapt(self, y: np.ndarray, weight: np.ndarray | None) -> Self:
        """The loss to train with, for one whose constants depend on the training targets.

        With a further argument ``offset=None``, it also gets the offsets, a column for each.
        """
        return self

    def guess(self, y: np.ndarray) -> ArrayLike | None:
        """Raw scores from which to search for the best constant, if the usual ones will not do."""
        return None

    def start(self, y: np.ndarray, weight: np.ndarray | None) -> ArrayLike | None:
        """Raw scores to start from as they are, with no search for the best constant."""
        return None

    def baseline_hazard(self, y: np.ndarray, raw: np.ndarray, weight: np.ndarray | None) -> Any:
        """For proportional hazards: ``(times, cumulative hazards)`` of a row that predicts 1.

        It gets the fitted model's training rows. ``predict_survival`` interpolates between these
        points, and a model file keeps them, so none should be a single row's.
        """
        return None


def defines(loss: object, name: str) -> bool:
    """Whether a loss has its own `name`, rather than the contract's default."""
    owners = [loss, *(cls for cls in type(loss).__mro__ if cls is not Loss)]
    return any(name in getattr(owner, "__dict__", ()) for owner in owners)
