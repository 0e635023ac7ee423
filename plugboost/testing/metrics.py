"""The checks of a metric."""

from dataclasses import replace
from typing import Any

import numpy as np

from plugboost import Metric
from plugboost.losses import from_function
from plugboost.testing.cases import Case, cases, extra_names
from plugboost.testing.report import CheckFailure, Report, expect, expect_close
from plugboost.toolkit import WEIGHT_NAMES, Targets, keywords, one_hot, read_metric, resolve_loss


def check_metric(metric: Any) -> list[str]:
    """Check a metric's direction, and how it treats the rows' order and their weights.

    It is tried on the first kind of target that it takes; a classifier's also on three classes.
    """
    report = Report("metric", metric)
    with report.claim("it gives one finite number, and leaves the targets alone"):
        probes = _probes(report.component)
    for probe in probes:
        on = f"on {probe.case.name}"
        with report.claim(f"perfect predictions beat wrong ones, {on}"):
            probe.check_direction()
        with report.claim(f"the order of the rows does not matter, {on}"):
            probe.check_order()
        if probe.arguments & set(WEIGHT_NAMES):
            with report.claim(f"a weight of 2 counts as a repeat, {on}"):
                probe.check_weights()
    return report.passed


def _probes(metric: Any) -> list["_MetricProbe"]:
    names = ["grades"] if "group" in keywords(getattr(metric, "value", metric)) else []
    names += ["real numbers", "positive numbers", "two classes", "three classes", "survival times"]
    if getattr(metric, "task", None) == "classification":
        names = ["two classes", "three classes"]
    known, errors, found = cases(), [], list[_MetricProbe]()
    for name in names:
        if not found or (name == "three classes" and found[0].case.n_classes):
            try:
                found.append(_MetricProbe(metric, known[name]))
            except (ValueError, IndexError) as error:
                errors.append(CheckFailure(f"On {name}: {error}"))
    if not found:
        raise errors[0]
    return found


class _MetricProbe:
    """A metric, with raw scores that are perfect, wrong, and between the two."""

    def __init__(self, metric: Any, case: Case) -> None:
        function = metric.value if isinstance(metric, Metric) else metric
        self.case, self.arguments = case, set(keywords(function))
        self.targets = case.targets(extra_names(function))
        self.targets.y.flags.writeable = False
        link, best = None, case.y[:, None]
        if case.n_classes:
            best = 6 * one_hot(case.y, case.n_classes).reshape(len(case.y), -1) - 3
        elif case.y.ndim == 2:
            link, best = "log", -np.log(case.y[:, :1])
        elif getattr(metric, "needs", None) in ("distribution", "interval"):
            link, best = "normal", np.c_[case.y, np.full(len(case.y), -1.0)]
        any_loss = from_function(
            lambda y, raw: np.zeros(len(y)), link=link, n_outputs=best.shape[1]
        )
        loss = resolve_loss(any_loss, self.targets, case.n_classes)
        classes = np.arange(case.n_classes) if case.n_classes else None
        self.scorer = read_metric(metric, loss, self.targets, classes)
        rng = np.random.default_rng(0)
        self.best, self.wrong = best, rng.permutation(best) + 0.3
        self.fair = np.where(rng.random((len(best), 1)) < 0.6, best, self.wrong)
        self.fair += rng.integers(0, 4, best.shape) / 4  # Coarse, so that some scores tie.
        scores = [self.score(self.targets, raw) for raw in (self.best, self.wrong, self.fair)]
        expect(np.isfinite(scores).all(), f"Expected finite scores, found {scores}.")
        expect(scores[0] != scores[1], f"Perfect and wrong predictions both score {scores[0]:.6g}.")

    def score(self, targets: Targets, raw: np.ndarray) -> float:
        return self.scorer.score(targets, raw.copy())

    def check_direction(self) -> None:
        best, wrong = self.score(self.targets, self.best), self.score(self.targets, self.wrong)
        expect(
            (best > wrong) == self.scorer.higher_is_better,
            f"Perfect predictions score {best:.6g} and wrong ones {wrong:.6g}, so for "
            f"higher_is_better expected {best > wrong}, found {self.scorer.higher_is_better}.",
        )

    def check_order(self) -> None:
        group: Any = self.targets.group
        order = np.random.default_rng(0).permutation(len(group))
        if "group" in self.arguments:
            order = order[np.argsort(group[order], kind="stable")]
        # Tied scores are left out of this: many a sound metric breaks ties by position.
        raw = self.fair + np.linspace(0, 1e-3, len(order))[:, None]
        found = self.score(self.targets[order], raw[order])
        expect_close("The score of shuffled rows", found, self.score(self.targets, raw))

    def check_weights(self) -> None:
        group: Any = self.targets.group
        twice = group % 3 == 0  # Whole groups, so that this also holds for a metric of groups.
        rows = np.append(np.arange(len(group)), np.flatnonzero(twice))
        repeated = replace(self.targets[rows], group=np.append(group, group[twice] + len(group)))
        found = self.score(replace(self.targets, weight=1.0 + twice), self.fair)
        expect_close("The weighted score", found, self.score(repeated, self.fair[rows]))
