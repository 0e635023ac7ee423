"""Sets of classes: those whose probability is as high as the true class's usually is.

These are the smallest on average: Sadinle, Lei and Wasserman (2019), "Least ambiguous set-valued
classifiers with bounded error levels".
"""

from dataclasses import dataclass

import numpy as np

from plugboost.base.arrays import Matrix
from plugboost.conformal.quantiles import Quantiles
from plugboost.links import Link
from plugboost.table.targets import Targets

LEAST = 1e-30  # A probability that stands for zero, whose logarithm would be infinite.
ROUNDING = 1e-9  # The threshold gives way by this, to hold a class that ties with it.


@dataclass(frozen=True, eq=False)
class Sets:
    """A classifier's calibration.

    Attributes:
        truths: Of the true class's log-probability; with several labels, the least likely one's.
    """

    truths: Quantiles
    multilabel: bool

    @classmethod
    def fit(cls, link: Link, raw: np.ndarray, targets: Targets) -> "Sets":
        y, multilabel = targets.y, targets.y.ndim == 2
        logs = _logs(link, raw, multilabel)
        truths = (logs * y).min(axis=1) if multilabel else logs[np.arange(len(y)), targets.strata]
        return cls(Quantiles.of(truths, targets.weigh(np.ones(len(y)))), multilabel)

    def predict(self, link: Link, X: Matrix, raw: np.ndarray, coverage: float) -> np.ndarray:
        self.truths.check(coverage, tails=1)
        mask = _logs(link, raw, self.multilabel) >= self.truths.at(1 - coverage) - ROUNDING
        if not self.multilabel:  # An empty set is sure to be wrong.
            mask[np.arange(len(mask)), link.labels(raw)] = True
        return mask

    @property
    def columns(self) -> set[int]:
        return set()


def _logs(link: Link, raw: np.ndarray, multilabel: bool) -> np.ndarray:
    probabilities = link.predictions(raw) if multilabel else link.class_probabilities(raw)
    return np.log(np.maximum(probabilities, LEAST))
