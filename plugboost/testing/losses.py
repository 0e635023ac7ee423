"""The checks of a loss."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeRegressor

from plugboost import Loss, links
from plugboost.testing.cases import Case, cases, extra_names
from plugboost.testing.report import (
    Report,
    expect_close,
    expect_finite,
    expect_learning,
)
from plugboost.toolkit import Objective, Targets, defines, resolve_loss

STEP = 1e-5


def check_loss(loss: Any) -> list[str]:
    """Check a loss's values, scope and derivatives, and that a model learns from it.

    It is tried on the first kind of target that its link and `Loss.valid` allow, with positive
    numbers for any extra columns. Derivatives may be off by a constant positive factor.
    """
    report = Report("loss", loss)
    with report.claim("it gives a finite value a row, and leaves its arguments alone"):
        probes = _probes(report.component)
    for probe in probes:
        on = f"on {probe.case.name}"
        with report.claim(f"a row depends on no more than its scope says, {on}"):
            probe.check_scope()
        if probe.resolved.derivatives and probe.resolved.value:
            with report.claim(f"its gradient is the slope of its value, {on}"):
                probe.check_gradient()
        if probe.resolved.derivatives:
            with report.claim(f"its hessian, if any, is right or a positive stand-in, {on}"):
                probe.check_hessian()
        with report.claim(f"boosting lowers it, {on}"):
            probe.check_training()
    return report.passed


def _probes(loss: Any) -> list["_LossProbe"]:
    """The loss on the first kind of target that suits it; a classifier's also on three classes."""
    link = links.get(getattr(loss, "link", None) or "identity")
    names = ["real numbers", "positive numbers", "counts", "shares", "two classes"]
    if link.gives_probabilities:
        names = ["two classes", "shares", "three classes"]
    elif getattr(loss, "scope", None) == "group":
        names = ["grades"]
    elif not link.in_units:
        names = ["counts", "positive numbers"]
    known, errors = cases(), []

    def attempt(name: str) -> list[_LossProbe]:
        try:
            return [_LossProbe(loss, known[name])]
        except (ValueError, IndexError) as error:
            errors.append(error)
            return []

    def suits(name: str) -> bool:  # Two columns are only for a loss that says it wants them.
        wants_two = isinstance(loss, Loss) and (defines(loss, "outputs") or defines(loss, "valid"))
        return known[name].y.ndim == 1 or wants_two

    for name in filter(suits, [*names, "survival times", "two targets"]):
        if found := attempt(name):
            return found + (
                attempt("three classes") if name == "two classes" and link.joint else []
            )
    raise next((error for error in errors if "needs targets that" not in str(error)), errors[0])


class _LossProbe:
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
        self.raw = np.random.default_rng(2).uniform(-0.9, 0.9, (len(case.y), resolved.n_outputs))
        if case.y.ndim == 1 and not case.n_classes:
            width = 1 if resolved.link.n_outputs else resolved.n_outputs
            self.raw[:, :width] += resolved.link.inverse((case.y[:, None] + case.y.mean()) / 2)
        for what, found in self.answers(self.targets, self.raw).items():
            expect_finite(what, found, self.place)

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
                1e-7,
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
                down, here, up = (at(rows, output, by) for by in (-STEP, 0, STEP))
                slopes[:, rows, output] = (here - down) / STEP, (up - here) / STEP
        smooth = np.abs(slopes[0] - slopes[1]) <= 0.01 * np.abs(slopes).mean()
        return np.where(smooth, slopes.mean(axis=0), np.nan)

    def _compare(self, what: str, found: np.ndarray, slopes: np.ndarray) -> None:
        """Equal but for one positive factor, wherever there is a slope to compare with."""
        known = np.isfinite(slopes)
        ratios = (found / slopes)[known & (slopes != 0)]
        factor = np.median(ratios) if len(ratios) else 1.0
        if not (factor > 0 and np.isclose(ratios, factor, rtol=1e-2).mean() > 0.8):
            what += " has its sign flipped" if (ratios < 0).all() and len(ratios) else ""
            factor = 1.0
        expect_close(what, found, np.where(known, slopes * factor, found), 1e-3, self.place)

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
        replaced = (slopes <= 0) | ((hessian == hessian.min()) & (hessian > slopes))
        self._compare(
            "The hessian (set trust_hessian if it is a stand-in, such as Fisher information)",
            hessian,
            np.where(replaced & (hessian >= 0), np.nan, slopes),
        )

    def check_training(self) -> None:
        case, targets, width = self.case, self.targets, self.case.X.shape[1]
        X = np.column_stack([case.X, targets.group, *targets.extra.values()])  # type: ignore[list-item]
        model = replace(case, X=X).fit(
            loss=self.loss,
            base_estimator=DecisionTreeRegressor(max_depth=3, min_samples_leaf=10),
            base_estimator_is_tree=True,
            group=width if self.scope == "group" else None,
            extra={name: width + 1 + i for i, name in enumerate(targets.extra)} or None,
        )
        expect_learning(model)
        expect_finite(
            "The prediction", (model.predict_proba if is_classifier(model) else model.predict)(X)
        )
