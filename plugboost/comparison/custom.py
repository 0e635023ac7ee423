"""Our loss as another library's custom objective, which must do without a line search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plugboost import Team
from plugboost.remedies import Surrogate
from plugboost.toolkit import Objective, Targets

# Rows nearer to their target than this share of the mean distance count as that far.
NEAR = 0.3
MAX_STEP = 10.0  # In spreads. At the usual rate of 0.1, that is one spread a round.


@dataclass(frozen=True, eq=False)
class RowObjective:
    """A loss of one output that needs nothing but targets and raw scores. Nothing is weighted."""

    _objective: Objective
    _divisor: float

    def values(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return self._objective.values(Targets(y, range(len(y))), raw[:, None])

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """The gradient and the positive hessian, as two columns. A blur keeps its first width."""
        found = self._objective.derivatives(Targets(y, range(len(y))), raw[:, None])
        return np.hstack(np.broadcast_arrays(*found)) / self._divisor


class CustomObjective:
    """The derivatives that our learners get, on the scale of a built-in objective's.

    Args:
        reweighted: Where our learners get a constant hessian and a line search, give each row a
            hessian of its own.
        shared: Values for the loss's shared outputs, which a library's trees must leave alone.

    Attributes:
        start: The best constant raw scores.
        unit: For each output, a row's mean weighted hessian there.
        max_step: A cap on a leaf's value, where hessians can come close to zero; or None.
    """

    def __init__(
        self,
        objective: Objective,
        targets: Targets,
        reweighted: bool,
        shared: np.ndarray | None = None,
    ) -> None:
        self.objective, loss = objective, objective.loss
        self.start = self.objective.calibration.start.copy()
        if shared is not None:
            self.start[~loss.free] = shared
        self.targets, self.mean_weight = targets, targets.total_weight / len(targets)
        self.is_flat = objective.calibration.curvature == "none" and objective.scope == "row"
        self.reweighted = self.is_flat and reweighted
        self.perfect = self._perfect_scores() if self.reweighted else None
        # The libraries' limits on hessians suit their own objectives, so those keep their scale.
        curvature = self.objective.calibration.unit / self.mean_weight
        is_usual = (loss.link.is_log or loss.link.is_log_odds) and not self.is_flat
        self.divisor = np.where(is_usual & (objective.calibration.unit > 2**-10), 1.0, curvature)
        self.unit = self.objective.calibration.unit / self.divisor
        unbounded = loss.link.predicts_scores and not self.is_flat
        reach = MAX_STEP * max(float(self.objective.calibration.spread.max()), 1.0)
        self.max_step = None if unbounded or self.perfect is not None else reach

    @cached_property
    def blur(self) -> Surrogate | None:
        return self.objective.surrogate(self.targets, Team(1))

    def derivatives(self, raw: np.ndarray, age: float) -> tuple[np.ndarray, np.ndarray]:
        """The weighted gradient and hessian, on a scale that the libraries are made for.

        A blur narrows with the fit's `age`: its round times its learning rate.
        """
        if self.blur is None:
            gradient, hessian = self.objective.derivatives(self.targets, raw)
        else:
            gradient, hessian = self.blur.derivatives(raw, age)
            # Without a line search, only the loss's own slope ends at its best.
            if self.reweighted:
                gradient = (self.blur.judge or self.objective).derivatives(self.targets, raw)[0]
        if self.objective.loss.shared:
            gradient = np.where(self.objective.loss.free, gradient, 0)
        if not self.reweighted:
            return gradient / self.divisor, np.broadcast_to(hessian, raw.shape) / self.divisor
        hessian = self._secant(raw) if self.perfect is None else self._reweighted(raw, gradient)
        mean = hessian.mean(axis=0) / self.mean_weight
        mean[~(mean > 0)] = 1.0
        return gradient / mean, np.maximum(hessian / mean, 1e-9 * self.mean_weight)

    @property
    def by_rows(self) -> RowObjective | None:
        objective = self.objective
        if objective.scope != "row" or self.targets.extra or self.targets.y.ndim > 1:
            return None
        return RowObjective(objective, float(self.divisor[0])) if len(self.divisor) == 1 else None

    def _reweighted(self, raw: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The hessian with which each row's own step would end on its target.

        That is iteratively reweighted least squares. A constant hessian would move rows that are
        far off and rows that are nearly right by the same amount.
        """
        distance, size = np.abs(raw - self.perfect), np.abs(gradient)
        size = np.where(size > 0, size, size.mean(axis=0))
        least = np.maximum(NEAR * distance.mean(axis=0), 1e-9 * self.objective.calibration.spread)
        return size / np.maximum(distance, least)

    def _secant(self, raw: np.ndarray) -> np.ndarray:
        """The slope's change across a wide window, which sees kinks and is never negative."""
        hessian = np.empty_like(raw)
        for output, by in enumerate(np.diag(self.objective.calibration.spread)):
            up, down = (self.objective.gradient(self.targets, raw + b, [output]) for b in (by, -by))
            change = np.nan_to_num(np.abs(up - down)[:, output], posinf=0) / (2 * by[output])
            hessian[:, output] = np.maximum(change, 0.1 * change.mean())
        return self.targets.weigh(hessian)

    def _perfect_scores(self) -> np.ndarray | None:
        """The raw scores at which each row's loss is least, if its target tells them."""
        loss, y = self.objective.loss, self.targets.y.reshape(len(self.targets), -1)
        if loss.n_classes or loss.link.n_outputs or y.shape[1] not in (1, loss.n_outputs):
            return None
        guesses = [y] if loss.link.predicts_scores else []
        guesses += [np.log(y)] if (y > 0).all() else []  # A function may hide its link.
        margin = self.objective.calibration.spread / 8
        for guess in guesses:
            with np.errstate(all="ignore"):
                below, above = (
                    self.objective.gradient(self.targets, guess + by) for by in (-margin, margin)
                )
            if np.mean((below <= 0) & (above >= 0)) > 0.9:
                return guess
        return None
