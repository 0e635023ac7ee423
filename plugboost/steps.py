"""Steps: the fitted functions that a model adds up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


class Step:
    """A fitted function of a learner's view of the table. Only `predict` is required."""

    def predict(self, X: Any) -> np.ndarray:
        """Raw scores of shape ``(rows, outputs)``. May be called from several threads."""
        raise NotImplementedError(f"{type(self).__name__} must define predict(X).")

    def with_values(self, values: np.ndarray) -> "Step":
        """For a step with leaves: a copy whose leaves hold ``values[output, leaf]``."""
        raise NotImplementedError(f"{type(self).__name__} must define with_values(values).")

    @classmethod
    def pack(cls, steps: Sequence[Any], scales: Sequence[np.ndarray]) -> Sequence["Step"]:
        """As few steps as possible that sum to these, each times its scale per output."""
        return [Scaled(step, scale) for step, scale in zip(steps, scales, strict=True)]


@dataclass(eq=False)
class Scaled(Step):
    """A step that does not pack, times one factor per output."""

    step: Step
    scale: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        return np.reshape(self.step.predict(X), (X.shape[0], -1)) * self.scale
