"""The checks of a loss."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plugboost import Loss, links
from plugboost.testing.cases import cases, own_case, read_extra
from plugboost.testing.links import check_distribution, check_onnx, has_onnx, is_foreign
from plugboost.testing.loss_probe import ADVICE, LossProbe
from plugboost.testing.report import (
    Report,
    expect,
)
from plugboost.toolkit import defines, keywords

OUTPUTS_ADVICE = f"For several raw scores a row, define outputs(self, y). {ADVICE}"
SCALES = 100, 10_000, 1_000_000  # A cost may be in minutes or in dollars.


def check_loss(loss: Any, y: ArrayLike | None = None, extra: Any = None) -> list[str]:
    """Check a loss's values, scope, derivatives and link, and that a model learns from it.

    Derivatives may be off by a constant positive factor, and may be computed in float32.

    Args:
        loss: In any form that an estimator takes, or a class.
        y: Targets as `fit` takes them; a few hundred rows will do. They are classes if they are no
            numbers, if the link gives probabilities, or if they are 0 and 1 and the loss names no
            link. By default, the first kind of made-up
            target that the link and `Loss.valid` allow.
        extra: A dict or frame with a column for each further argument, and perhaps ``group``. By
            default, positive numbers.
    """
    report, columns = Report("loss", loss), read_extra(extra)
    if isinstance(own := report.component, Loss) and (names := keywords(type(own))):
        # Or else a model file, a search and `set_params` would silently fall back on the default.
        with report.claim("it keeps each argument in an attribute of the same name"):
            lost = [name for name in names if not hasattr(own, name)]
            expect(not lost, f"Set {', '.join(f'self.{name}' for name in lost)} in __init__.")
    with report.claim("it gives a finite value a row, and leaves its arguments alone"):
        probes = [_at_its_scale(probe) for probe in _probes(report.component, y, columns)]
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
            model, X = probe.check_training()
        if model.link_.distribution is not None:
            with report.claim(f"its link gives a distribution for each row, {on}"):
                check_distribution(model, X)
        if model.link_.to_onnx is not None and is_foreign(model.link_) and has_onnx():
            with report.claim(f"its link's ONNX graph gives its predictions, {on}"):
                check_onnx(model, X)
    return report.passed


def _probes(loss: Any, y: Any, extra: dict[str, np.ndarray]) -> list[LossProbe]:
    """The loss on `y`, or on the first kind of target that suits it and perhaps more classes."""
    declared = links.of_loss(loss)
    link = declared or links.Identity()
    if y is not None:
        try:
            return [LossProbe(loss, own_case(y, declared, extra))]
        except (ValueError, IndexError) as error:
            raise ValueError(f"On the given targets: {error}") from error
    names = ["real numbers", "positive numbers", "counts", "shares", "two classes"]
    if link.is_log_odds:
        names = ["two classes", "shares", "three classes"]
        names += ["four classes", "five classes"] if link.joint else []
    elif link.gives_probabilities:
        names = ["five classes", "four classes", "three classes", "two classes"]
    elif getattr(loss, "scope", None) == "group":
        names = ["grades"]
    elif link.scale == "logit":
        names = ["shares", "counts"]
    elif not link.in_units:
        names = ["counts", "positive numbers", "shares", "real numbers"]
    if isinstance(loss, Loss) and (
        loss.target_columns or defines(loss, "outputs") or defines(loss, "valid")
    ):
        # Two columns are only for a loss that says it may want them.
        names += ["survival times", "intervals of time", "two targets"]
    known, errors = cases(), dict[str, Exception]()

    def attempt(name: str) -> list[LossProbe]:
        try:
            return [LossProbe(loss, known[name].with_extra(extra))]
        except (ValueError, IndexError) as error:
            errors[name] = error
            return []

    for name in names:
        if found := attempt(name):
            takes_more = name == "two classes" and link.joint
            return found + (attempt("three classes") if takes_more else [])
    refusals = ("needs targets that", "target column")
    telling = (name for name in errors if not any(words in str(errors[name]) for words in refusals))
    name = next(telling, names[0])
    advice = OUTPUTS_ADVICE if "too many indices" in str(errors[name]) else ADVICE
    raise ValueError(
        f"On {name}: {str(errors[name]).rstrip('.')}. It was tried on {', '.join(errors)}. {advice}"
    ) from errors[name]


def _at_its_scale(probe: LossProbe) -> LossProbe:
    """On larger targets, if the made-up ones all lie within a tolerance of the loss's."""
    case = probe.case
    if case.is_given or case.n_classes or not probe.is_flat():
        return probe
    for scale in SCALES:
        larger = replace(case, name=f"{case.name} times {scale:,}", y=case.y * scale, is_given=True)
        with suppress(ValueError):
            if not (found := LossProbe(probe.loss, larger)).is_flat():
                return found
    return probe
