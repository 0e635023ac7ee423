"""Metrics: what a fit reports, and what early stopping can follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from plugboost.base.component import Component
from plugboost.table.targets import Targets


class Metric(Component):
    """One number for a set of predictions. Only `value` is required.

    Attributes:
        higher_is_better: Its direction.
        needs: What `value` gets: ``"predictions"`` in the user's units, which in a classifier are
            probabilities (of the second class, if there are two); ``"labels"``, as positions in
            ``classes_``; ``"raw"`` scores; a frozen scipy ``"distribution"``; or for survival a
            ``"risk"``, which is higher for an earlier event, whatever the model predicts. With
            ``"rates"`` it gets predictions, but under a log link they and ``y`` are divided by the
            exposure, which is the offset's exponential, and the weights are multiplied by it.
            With ``"interval"`` it gets what ``predict_interval`` or ``predict_set`` gives.
        coverage: What such an interval is asked for.
        task: ``"classification"`` or ``"regression"``, if it suits only that.
    """

    higher_is_better = False
    needs = "predictions"
    coverage = 0.9
    task: str | None = None

    def value(self, y: np.ndarray, pred: Any, *args: Any, **columns: Any) -> float:
        """The metric. In a classifier ``y`` is a label's position in ``classes_``.

        With several labels a row, ``y`` and `pred` have a column for each.
        Further arguments get the ``extra`` columns of their names, ``group`` gets integer ids,
        and ``weight`` gets the sample weights or None.
        """
        raise NotImplementedError(f"{type(self).__name__} must define value(y, pred).")


@dataclass(frozen=True)
class Scorer:
    """A metric, ready to call with ``(targets, raw)``."""

    name: str
    higher_is_better: bool
    score: Callable[[Targets, np.ndarray], float]
