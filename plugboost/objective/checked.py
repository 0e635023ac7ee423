"""What a loss answers by itself, checked for type and shape."""

from typing import Any

import numpy as np

from plugboost.base.arrays import all_finite
from plugboost.base.checks import as_floats
from plugboost.objective import integral
from plugboost.objective.resolve import ResolvedLoss
from plugboost.objective.signature import Formula, is_pair
from plugboost.table.targets import Targets, refuse_rows


class CheckedLoss:
    """Calls a loss on raw scores of shape ``(rows, outputs)``, offsets included."""

    def __init__(self, loss: ResolvedLoss, scope: str) -> None:
        self.loss, self.name, self.link, self.scope = loss, loss.name, loss.link, scope

    @np.errstate(all="ignore")
    def _call(self, formula: Formula, targets: Targets, raw: np.ndarray) -> Any:
        scores = raw[:, 0] if raw.shape[1] == 1 else raw.view()
        scores.setflags(write=False)
        return formula(targets.y, scores, targets)

    def values(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        """Each row's unweighted loss. Without a formula, the integral of the gradient."""
        values = self._values(targets, raw)
        return values if values.ndim == 1 else values.sum(axis=1)

    def values_by_target(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        """`values` with a column for each target, if the loss tells them apart; else with one."""
        values = self._values(targets, raw).reshape(len(raw), -1)
        return values if values.shape == targets.y.shape else values.sum(axis=1, keepdims=True)

    def _values(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        if self.loss.value is None:
            anchor = integral.anchor(self._given_gradient, targets, self.loss, self.scope)
            return integral.along(self._given_gradient, targets, anchor, raw, integral.LONG_RULE)
        values = self._numbers("value", self._call(self.loss.value, targets, raw))
        if values.shape != raw.shape[:1] and (values.shape != raw.shape or raw.shape[1] == 1):
            raise ValueError(
                f"The loss {self.name} must return one value a row, of shape {raw.shape[:1]}, not "
                f"{'a single number, such as a mean' if not values.ndim else values.shape}."
            )
        return values

    def given(self, targets: Targets, raw: np.ndarray) -> tuple[np.ndarray, Any]:
        """The loss's own gradient, and its hessian as an array, a number or None."""
        assert self.loss.derivatives is not None
        answer = self._call(self.loss.derivatives, targets, raw)
        shape = raw.shape[:1] if raw.shape[1] == 1 else raw.shape
        if not is_pair(answer, shape):
            raise ValueError(
                f"The loss {self.name} must give (gradient, hessian) of shape {shape}."
            )
        gradient, hessian = answer
        if hessian is not None and not isinstance(hessian, float):
            hessian = self._numbers("hessian", hessian)
            hessian = self._shaped("hessian", hessian, shape) if hessian.ndim else float(hessian)
        return self._shaped("gradient", self._numbers("gradient", gradient), shape), hessian

    def _given_gradient(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        return self.given(targets, raw)[0]

    def _numbers(self, what: str, answer: object) -> np.ndarray:
        return as_floats(answer, f"The {what} of the loss {self.name}")

    def _shaped(self, what: str, part: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if part.shape != shape:
            raise ValueError(
                f"The {what} of the loss {self.name} must have shape {shape}, not {part.shape}."
            )
        return part if part.ndim == 2 else part[:, None]

    def change(
        self, targets: Targets, raw: np.ndarray, moved: np.ndarray, nodes: int = integral.USUAL_RULE
    ) -> np.ndarray:
        """How much each row's unweighted loss rises from `raw` to `moved`."""
        if self.loss.value is None:
            return integral.along(self._given_gradient, targets, raw, moved, nodes).sum(axis=1)
        return self.values(targets, moved) - self.values(targets, raw)

    def check_finite(self, values: np.ndarray, what: str, targets: Targets, when: str) -> None:
        if not all_finite(values):
            what = what if self.loss.derivatives else "value"
            problem = f"The loss {self.name} gave a NaN or infinite {what} {when}".strip()
            refuse_rows(~np.isfinite(values), targets.index, problem)
