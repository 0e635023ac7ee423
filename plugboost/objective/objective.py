"""A loss as the loop uses it: its values and derivatives, however few of them it gives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plugboost.links import flat
from plugboost.objective.forms import Form, Formula, one_hot
from plugboost.table.targets import Targets, refuse_rows
from plugboost.team import Team, chunks

# Finite differences step this share of `Objective.spread`: wide enough to keep rounding out of
# a second difference, and narrow where the loss may have kinks. Powers of two add exactly.
SMOOTH_STEP, KINKED_STEP = 2.0**-10, 2.0**-16


class Objective:
    """Evaluates a loss on raw scores of shape ``(rows, outputs)``, offsets included.

    `calibrate` sets the attributes from the training rows.

    Attributes:
        scope: The loss's, or ``"fixed"`` if it works only on the training rows in their order.
        spread: For each output, the distance in raw scores over which the loss bends.
        curvature: Where the hessian comes from: ``"given"``, ``"numerical"``, or ``"none"`` for
            a loss whose curvature is no guide, which gets a constant and a line search.
        factor: What a given hessian is multiplied by; with no curvature, the constant.
        unit: For each output, a row's mean weighted hessian at the start.
    """

    def __init__(self, form: Form, chunked: bool = True) -> None:
        self.chunked = chunked  # Not for a loss whose scope has not been probed.
        self.form, self.name, self.link = form, form.name, form.link
        self.scope = form.traits.scope
        self.curvature = "none"
        self.spread, self.factor, self.unit = np.ones((3, form.n_outputs))

    def _call(self, formula: Formula, targets: Targets, raw: np.ndarray) -> Any:
        scores = flat(raw).view()
        scores.flags.writeable = False
        with np.errstate(all="ignore"):
            return formula(targets.y, scores, targets)

    def values(self, targets: Targets, raw: np.ndarray) -> np.ndarray:
        """Each row's unweighted loss. Without a formula, the integral of the gradient."""
        if self.form.value is None:
            return self._integral(targets, self._anchor(targets), raw, nodes=32)
        values = np.asarray(self._call(self.form.value, targets, raw), dtype=np.float64)
        if values.shape == raw.shape and raw.shape[1] > 1:
            return values.sum(axis=1)
        if values.shape != raw.shape[:1]:
            raise ValueError(
                f"The loss {self.name} must return one value a row, of shape {raw.shape[:1]}, not "
                f"{'a single number, such as a mean' if not values.ndim else values.shape}."
            )
        return values

    def given(self, targets: Targets, raw: np.ndarray) -> tuple[np.ndarray, Any]:
        """The loss's own gradient, and its hessian as an array, a number or None."""
        assert self.form.derivatives is not None
        answer, shape = self._call(self.form.derivatives, targets, raw), flat(raw).shape
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise ValueError(
                f"The loss {self.name} must give (gradient, hessian) of shape {shape}."
            )

        def checked(what: str, part: Any) -> np.ndarray:
            part = np.asarray(part, dtype=np.float64)
            if part.shape != shape:
                raise ValueError(
                    f"The {what} of the loss {self.name} must have shape {shape}, not {part.shape}."
                )
            return part.reshape(raw.shape)

        gradient, hessian = answer
        is_plain = hessian is None or np.ndim(hessian) == 0
        return checked("gradient", gradient), hessian if is_plain else checked("hessian", hessian)

    def step(self, raw: np.ndarray, output: int) -> float:
        """The step of finite differences."""
        share = KINKED_STEP if self.curvature == "none" else SMOOTH_STEP
        return max(self.spread[output] * share, 16 * np.spacing(abs(raw[:1, output].sum())))

    def _around(self, targets: Targets, raw: np.ndarray, output: int) -> tuple[Any, Any, float]:
        step = self.step(raw, output)
        up, down = (self.values(targets, shifted(raw, output, by)) for by in (step, -step))
        return up, down, step

    def gradient(
        self, targets: Targets, raw: np.ndarray, outputs: Sequence[int] | None = None
    ) -> np.ndarray:
        """The unweighted gradient; only the columns in `outputs` are sure to be filled."""
        if self.form.derivatives is not None:
            return self.given(targets, raw)[0]
        gradient = np.zeros_like(raw)
        with np.errstate(all="ignore"):
            for output in range(raw.shape[1]) if outputs is None else outputs:
                up, down, step = self._around(targets, raw, output)
                gradient[:, output] = (up - down) * (0.5 / step)
        return gradient

    @np.errstate(all="ignore")
    def numerical(self, targets: Targets, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, with a hessian from finite differences."""
        hessian = np.empty_like(raw)
        if self.form.derivatives is not None:
            gradient = self.gradient(targets, raw)
            for output in range(raw.shape[1]):
                step = self.step(raw, output) / 64
                moved = self.gradient(targets, shifted(raw, output, step))
                hessian[:, output] = (moved[:, output] - gradient[:, output]) / step
            return gradient, hessian
        gradient, here = np.empty_like(raw), self.values(targets, raw)
        for output in range(raw.shape[1]):
            up, down, step = self._around(targets, raw, output)
            gradient[:, output] = (up - down) * (0.5 / step)
            hessian[:, output] = ((up - here) + (down - here)) / step / step
        return gradient, hessian

    def derivatives(self, targets: Targets, raw: np.ndarray, when: str = "") -> tuple[Any, Any]:
        """The weighted gradient and a positive, weighted hessian.

        A hessian that is the same for all rows has shape ``(outputs,)``.
        """
        if self.curvature == "none":
            gradient, hessian = self.gradient(targets, raw), 1.0
        elif self.curvature == "numerical":
            gradient, hessian = self.numerical(targets, raw)
        else:
            gradient, hessian = self.given(targets, raw)
        self.check_finite(gradient, "gradient", targets, when)
        if np.ndim(hessian) == 0:
            hessian = self.factor * (abs(hessian) or 1.0)
        elif len(hessian):
            hessian = self._safe(hessian, targets, when)
        if targets.weight is None:
            return gradient, hessian
        return targets.weigh(gradient), targets.weigh(np.broadcast_to(hessian, raw.shape))

    def _safe(self, hessian: np.ndarray, targets: Targets, when: str) -> np.ndarray:
        low, high = hessian.min(), hessian.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            self.check_finite(hessian, "hessian", targets, when)
        if low > 0 and high - low <= 1e-6 * high:  # constant, but for numerical noise
            return self.factor * float(f"{high:.6g}")
        if (self.factor != 1).any():
            hessian = hessian * self.factor
        if low <= 0:
            unit = self.unit * len(targets) / targets.total_weight
            hessian = np.where(hessian == 0, 1e-9 * unit, np.abs(hessian))
        return hessian

    def check_finite(self, values: np.ndarray, what: str, targets: Targets, when: str) -> None:
        if not np.isfinite(values).all():
            what = what if self.form.derivatives else "value"
            problem = f"The loss {self.name} gave a NaN or infinite {what} {when}".strip()
            refuse_rows(~np.isfinite(values), targets.index, problem)

    def over(self, work: Callable[[slice], Any], n_rows: int, team: Team) -> list[Any]:
        """``work(rows)`` on all rows: in chunks, on all threads, if the loss allows that."""
        if self.scope != "row" or not self.chunked:
            return [work(slice(0, n_rows))]
        return team.map(work, chunks(n_rows, self.form.n_outputs))

    def average(
        self, per_row: Callable[[Targets, slice], Any], targets: Targets, team: Team
    ) -> Any:
        """The weighted mean of ``per_row(targets[rows], rows)`` over all processes' rows."""

        def total(rows: slice) -> np.ndarray:
            part = targets[rows]
            return np.append(part.weigh(per_row(part, rows)).sum(axis=0), part.total_weight)

        totals = team.sum(sum(self.over(total, len(targets), team)))
        return totals[:-1] / totals[-1]

    def mean(self, targets: Targets, raw: np.ndarray, team: Team) -> float:
        """The weighted mean loss."""
        if self.form.mean is not None and targets.weight is None and team.size == 1:
            return float(self._call(self.form.mean, targets, raw))
        return float(
            self.average(lambda part, rows: self.values(part, raw[rows]), targets, team)[0]
        )

    def mean_after(
        self, targets: Targets, raw: np.ndarray, mean: float, moved: np.ndarray, team: Team
    ) -> float:
        """The mean loss at `moved`, given the `mean` at `raw`: a short integral is cheaper."""
        if self.form.value or (self.form.mean and targets.weight is None and team.size == 1):
            return self.mean(targets, moved, team)

        def change(part: Targets, rows: slice) -> np.ndarray:
            return self._integral(part, raw[rows], moved[rows], nodes=2)

        return mean + float(self.average(change, targets, team)[0])

    def _integral(self, targets: Targets, start: Any, end: np.ndarray, nodes: int) -> np.ndarray:
        path = end - start
        points, weights = _RULES[nodes]
        slopes = sum(
            self.gradient(targets, start + path * ((point + 1) / 2)) * (weight / 2)
            for point, weight in zip(points, weights, strict=True)
        )
        return (slopes * path).sum(axis=1)

    def _anchor(self, targets: Targets) -> np.ndarray:
        """Where an integrated loss is zero: at the perfect prediction, if that can be told."""
        y = one_hot(targets.y, self.form.n_classes).reshape(len(targets), -1)
        anchor = np.zeros((len(y), self.form.n_outputs))
        if self.scope != "row" or y.shape != anchor.shape:
            return anchor
        if self.link.name not in ("identity", "sort"):
            return self.link.inverse(np.where(y > 0, y, 1e-9))
        step = 1e-6 * np.abs(y) + 1e-300
        below, above = (self.gradient(targets, y + by) for by in (-step, step))
        return np.where((below <= 0) & (above >= 0), y, anchor)


_RULES = {nodes: np.polynomial.legendre.leggauss(nodes) for nodes in (2, 32)}


def shifted(raw: np.ndarray, output: int, by: Any) -> np.ndarray:
    """A copy of `raw` with one output moved."""
    if raw.shape[1] == 1:
        return raw + np.reshape(by, (-1, 1))
    moved = raw.copy(order="K")
    moved[:, output] += by
    return moved
