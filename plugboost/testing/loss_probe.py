"""A loss on one kind of target, and the checks of its answers there."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeRegressor

from plugboost import Loss, Team
from plugboost.testing.cases import Case, extra_names
from plugboost.testing.links import is_foreign
from plugboost.testing.report import (
    expect_close,
    expect_finite,
    expect_learning,
)
from plugboost.toolkit import Objective, Targets, calibrate, resolve_loss

# For float64, and for a loss that computes in float32: the step of finite differences, in spreads;
# how far a derivative may then be off; and how far the same row's answer may be.
FINE, COARSE = (1e-5, 1e-3, 1e-7), (2e-2, 2e-2, 1e-4)
NOISY = 1e-8  # A second difference of this share of the answers, over the fine step, is rounding.
ADVICE = "Give targets of your own with check_loss(loss, y=...)."


class LossProbe:
    """A loss at raw scores that are near the targets, as they would be during a fit."""

    def __init__(self, loss: Any, case: Case) -> None:
        self.loss, self.case = loss, case
        if isinstance(loss, Loss):
            self.extra = extra_names(loss.value, loss.derivatives)
        else:
            self.extra = extra_names(getattr(loss, "function", loss))
        self.targets = case.targets(self.extra, weighted=True)
        self.targets.y.flags.writeable = False
        self.resolved = resolved = resolve_loss(loss, self.targets, case.n_classes)
        self.objective, self.scope = Objective(resolved), resolved.traits.scope
        centre, self.spread = self._region()
        scatter = np.random.default_rng(2).uniform(-0.9, 0.9, (len(case.y), resolved.n_outputs))
        # Shared outputs stay shared, and in order, but leave the start, where slopes are special.
        self.raw = centre + self.spread * np.where(resolved.free, scatter, scatter[0] / 20)
        for what, found in self.answers(self.targets, self.raw).items():
            expect_finite(what, found, self.place)
        self.step, self.tolerance, self.rounding = COARSE if self._is_noisy() else FINE

    def _region(self) -> tuple[np.ndarray | float, np.ndarray]:
        """Where to try the loss, and how far around. The made-up targets are of size 1."""
        resolved, case, link = self.resolved, self.case, self.resolved.link
        ones = np.ones(resolved.n_outputs)
        if case.is_given or resolved.shared or is_foreign(link):
            # By its values alone, since the derivatives have yet to be checked.
            by_value = resolved.value is not None and self.scope == "row"
            plain = replace(resolved, derivatives=None) if by_value else resolved
            found = calibrate(plain, self.targets, Team(1)).calibration
            return found.start, found.spread / 2 if found.bounded else found.spread
        if case.y.ndim == 2 or case.n_classes:
            return 0.0, ones
        near = link.inverse((case.y[:, None] + case.y.mean()) / 2)
        return near * (link.located(len(ones)) | link.is_log_odds), ones

    def _is_noisy(self) -> bool:
        """Whether its answers are rounded, as in float32. A kink would show in few rows only."""
        move = FINE[0] * self.spread
        down, here, up = (self.answers(self.targets, self.raw + by) for by in (-move, 0, move))
        return any(
            np.quantile(np.abs(up[what] + down[what] - 2 * found), 0.9)
            > NOISY * np.abs(found).mean()
            for what, found in here.items()
        )

    def is_flat(self) -> bool:
        """Whether one constant does as well as the targets themselves, as within a free margin."""
        link, y = self.resolved.link, self.targets.y
        if not self.resolved.value or self.scope != "row" or y.ndim > 1 or self.raw.shape[1] > 1:
            return False
        if not link.has_inverse:
            return False
        perfect = link.inverse(y[:, None])
        scores = [perfect, *(np.full_like(perfect, at) for at in np.quantile(perfect, [0, 0.5, 1]))]
        best, *constants = (self.objective.values(self.targets, raw).mean() for raw in scores)
        return any(np.isclose(best, constant, rtol=1e-9, atol=0) for constant in constants)

    def place(self, row: int) -> str:
        y, raw = (np.round(each[row], 4).squeeze() for each in (self.targets.y, self.raw))
        return f"row {row} (y={y}, raw={raw})"

    def answers(self, targets: Targets, raw: np.ndarray) -> dict[str, np.ndarray]:
        found = {"The value": self.objective.values(targets, raw)} if self.resolved.value else {}
        if self.resolved.derivatives:
            found["The gradient"] = self.objective.given(targets, raw)[0]
        return found

    def check_scope(self) -> None:
        rows = np.arange(len(self.raw))
        change, rows = {
            "row": ("Without the other rows", rows[::-3]),
            "group": ("Without the other groups", rows[self.targets.group % 2 == 1]),  # type: ignore[operator]
            "all": ("With the rows reversed", rows[::-1]),
        }[self.scope]
        whole = self.answers(self.targets, self.raw)
        for what, found in self.answers(self.targets[rows], self.raw[rows]).items():
            expect_close(
                f"{change}, {what.lower()}",
                found,
                whole[what][rows],
                self.rounding,
                lambda i: self.place(rows[i]),
            )

    def _slopes(self, of_gradient: bool) -> np.ndarray:
        """Central differences in each raw score, NaN where the two sides disagree, as at a kink."""
        targets, slopes = self.targets, np.empty((2, *self.raw.shape))

        def at(rows: Any, output: int, by: float) -> Any:
            raw = self.raw.copy()
            raw[rows, output] += by
            if of_gradient:
                return self.objective.given(targets, raw)[0][rows, output]
            values = self.objective.values(targets, raw)
            return values if self.scope == "row" else values @ weight / weight[rows]

        weight: Any = targets.weight
        for output in range(self.raw.shape[1]):
            for rows in [slice(None)] if self.scope == "row" else range(len(self.raw)):
                step = self.step * self.spread[output]
                down, here, up = (at(rows, output, by) for by in (-step, 0, step))
                slopes[:, rows, output] = (here - down) / step, (up - here) / step
        usual = np.abs(slopes).mean(axis=(0, 1))
        smooth = np.abs(slopes[0] - slopes[1]) <= 10 * self.tolerance * usual
        return np.where(smooth, slopes.mean(axis=0), np.nan)

    def _compare(self, what: str, found: np.ndarray, slopes: np.ndarray) -> None:
        """Equal but for one positive factor, wherever there is a slope to compare with."""
        known = np.isfinite(slopes)
        ratios = (found / slopes)[known & (slopes != 0)]
        factor = np.median(ratios) if len(ratios) else 1.0
        if not (
            factor > 0 and np.isclose(ratios, factor, rtol=max(1e-2, self.tolerance)).mean() > 0.8
        ):
            what += " has its sign flipped" if (ratios < 0).all() and len(ratios) else ""
            factor = 1.0
        expected = np.where(known, slopes * factor, found)
        for output in range(found.shape[1]):  # Each is in its own units.
            which = f"{what} of output {output}" if found.shape[1] > 1 else what
            expect_close(which, found[:, output], expected[:, output], self.tolerance, self.place)

    def check_gradient(self) -> None:
        if self.scope != "row" and not self._takes_weights():
            self.targets = replace(self.targets, weight=np.ones(len(self.raw)))
        slopes = self._slopes(of_gradient=False)
        # A ranking metric moves in jumps, and its gradient is a surrogate that training must prove.
        if self.scope == "row" or np.nan_to_num(slopes).any():
            self._compare("The gradient", self.objective.given(self.targets, self.raw)[0], slopes)

    def _takes_weights(self) -> bool:
        plain = replace(self.targets, weight=None)
        weighted, alike = (
            self.objective.given(each, self.raw)[0] for each in (self.targets, plain)
        )
        return not np.allclose(weighted, alike)

    def check_hessian(self) -> None:
        given = self.objective.given(self.targets, self.raw)[1]
        if given is None:
            return
        hessian = np.broadcast_to(given, self.raw.shape)
        expect_finite("The hessian", hessian, self.place)
        if self.resolved.traits.trust_hessian or self.scope != "row" or not np.ptp(hessian):
            expect_close("The hessian's sign", hessian, np.abs(hessian), 0, self.place)
            return
        slopes = self._slopes(of_gradient=True)
        # Authors rightly replace curvature that is negative or too slight.
        replaced = (
            (slopes <= 0) | ~self.resolved.free | ((hessian == hessian.min()) & (hessian > slopes))
        )
        self._compare(
            "The hessian (set trust_hessian if it is a stand-in, such as Fisher information)",
            hessian,
            np.where(replaced & (hessian >= 0), np.nan, slopes),
        )

    def check_training(self) -> tuple[Any, np.ndarray]:
        case, targets, width = self.case, self.targets, self.case.X.shape[1]
        columns: list[Any] = [*case.X.T, targets.group, *targets.extra.values()]
        X = np.array(columns, object if any(c.dtype == object for c in columns) else float).T
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The fit is no better")  # The failure says so.
            model = replace(case, X=X).fit(
                loss=self.loss,
                base_estimator=DecisionTreeRegressor(max_depth=3, min_samples_leaf=10),
                base_estimator_is_tree=True,
                group=width if self.scope == "group" or "group" in case.extra else None,
                extra={name: width + 1 + i for i, name in enumerate(targets.extra)} or None,
            )
        expect_learning(model, "" if case.is_given else f" {ADVICE}")
        expect_finite(
            "The prediction", (model.predict_proba if is_classifier(model) else model.predict)(X)
        )
        return model, X
