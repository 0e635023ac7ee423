"""The checks of a weak learner: real fits, with each proposal inspected on its way to the loop."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from plugboost import Data, LeafProposal, Learner, Proposal, Proposer, Sample
from plugboost.testing.cases import cases
from plugboost.testing.report import (
    Report,
    expect,
    expect_close,
    expect_finite,
    expect_learning,
    unchanged,
)
from plugboost.toolkit import as_learner

TOLERANCE = 1e-4  # A learner may work in float32.


def check_learner(learner: Any) -> list[str]:
    """Check a learner's proposals and steps, on every kind of table that it says it takes."""
    report = Report("learner", learner)
    learner, known = as_learner(report.component), cases()
    plain = known["real numbers"]
    awkward, labelled = plain.X.copy(), plain.X.astype(object)
    awkward[::7, 0], awkward[3::40, 1], awkward[:, 3] = np.nan, np.inf, 1.0
    labelled[:, 2] = np.array(["low", "mid", "high"])[known["three classes"].y]
    thin = sparse.csr_array(np.where(np.abs(plain.X) > 0.7, plain.X, 0))
    trials: dict[str, tuple[Any, dict[str, Any]]] = {
        "on plain numbers": (plain, {}),
        "with several outputs": (known["three classes"], {}),
        "with sampled rows and columns": (plain, {"row_sampling": 0.6, "col_sampling": 0.75}),
        "with missing values, infinities and a constant column": (replace(plain, X=awkward), {}),
        "with categories": (replace(plain, X=labelled), {}),
        "on a sparse table": (replace(plain, X=thin), {}),
    }
    if "weights" in learner.takes:
        trials["with sample weights"] = known["two classes"], {"weighted": True}
        trials["with a sampler's weights"] = (
            plain,
            {"sampler": "plugboost:gradient", "row_sampling": 0.6},
        )
    for text, (case, params) in trials.items():
        with report.claim(f"its steps are what it proposes, and lower the loss, {text}"):
            inspected = _InspectedLearner(learner)
            model = case.fit(base_estimator=inspected, **params)
            inspected.check_steps()
            expect_learning(model)
    with report.claim("one seed gives one model, on any number of threads"):
        one, two = (plain.fit(base_estimator=_InspectedLearner(learner), n_jobs=n) for n in (1, 2))
        expect_close("The second fit", two.predict(plain.X), one.predict(plain.X), 0)
    if inspected.keeps_state():
        with report.claim("a warm start goes on as one long fit"):
            short = plain.fit(base_estimator=learner, n_estimators=4, warm_start=True)
            short.set_params(n_estimators=8).fit(plain.X, plain.y)
            expected = plain.fit(base_estimator=learner, n_estimators=8).predict(plain.X)
            expect_close("The prediction", short.predict(plain.X), expected, TOLERANCE)
    if "monotone" in learner.takes:
        with report.claim("it honours a monotone constraint"):
            model = plain.fit(
                base_estimator=_InspectedLearner(learner), monotone={1: 1}, learning_rate=1
            )
            stages = [
                model.predict(np.where(np.arange(4) == 1, at, plain.X)) for at in range(-3, 4)
            ]
            highest = np.maximum.accumulate(stages).T
            expect_close("As column 1 rises, the prediction", np.transpose(stages), highest)
    kind = type(one.ensemble_.terms[0].step)
    # Pickle finds a class by name, which one that was defined in passing does not have.
    if getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is kind:
        with report.claim("its steps survive pickling"):
            copied = pickle.loads(pickle.dumps(one.ensemble_))
            expect_close("The copy", copied.predict(plain.X), one.ensemble_.predict(plain.X), 0)
    return report.passed


class _InspectedLearner(Learner, Proposer):
    """Stands in for a learner in one fit, and for its proposer."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.takes, self.__name__ = learner, learner.takes, type(learner).__name__
        # The fit works on a shallow copy of this object, which shares the lists.
        self.seen: list[tuple[Any, Any, np.ndarray]] = []
        self.proposers: list[Proposer] = []

    def prepare(self, data: Data) -> Proposer:
        self.data = data
        with unchanged(**self._arrays(data.gradient, data.hessian)):
            self.proposer = self.learner.prepare(data)
        self.proposers.append(self.proposer)
        return self

    def accepted(self, proposal: Proposal) -> None:
        self.proposer.accepted(proposal)

    def keeps_state(self) -> bool:
        kind = type(self.proposers[0])
        return (kind.accepted, kind.cross_fitted) != (Proposer.accepted, Proposer.cross_fitted)

    def _arrays(self, gradient: np.ndarray, hessian: np.ndarray) -> dict[str, np.ndarray]:
        X = self.data.X
        return {"X": X.data if sparse.issparse(X) else X, "gradient": gradient, "hessian": hessian}

    def watch(self, X: Any) -> Callable[[Any], np.ndarray]:
        return self.proposer.watch(X)

    def propose(self, gradient: np.ndarray, hessian: np.ndarray, sample: Sample) -> Proposal:
        with unchanged(**self._arrays(gradient, hessian)):
            proposal = self.proposer.propose(gradient, hessian, sample)
        expect(isinstance(proposal, Proposal), f"Expected a Proposal, found {proposal!r}.")
        what = "leaves" if isinstance(proposal, LeafProposal) else "direction"
        shapes = f"expected shape {gradient.shape}, (rows, outputs), found {proposal.shape}"
        expect(proposal.shape == gradient.shape, f"The {what}: {shapes}.")
        direction, step, X = proposal.direction(), proposal.step, self.data.X
        expect_finite("The direction", direction)
        output = direction
        if (own := self.proposer.cross_fitted(step)) is not None:
            expect_close("cross_fitted(step)", own * proposal.scale, direction, TOLERANCE)
            output = step.predict(X).reshape(direction.shape) * proposal.scale
        for what, found, n_rows in [
            ("step.predict(X)", step.predict(X), len(output)),
            ("step.predict of one row", step.predict(X[:1]), 1),
            ("watch(X)(step)", self.proposer.watch(X)(step), len(output)),
        ]:
            found = np.reshape(found, (n_rows, -1)) * proposal.scale
            if found.shape[1] == output.shape[1]:  # Rounding goes by the size of all rows' outputs.
                found = np.vstack([found, output[n_rows:]])
            expect_close(f"{what}, against the proposed direction,", found, output, TOLERANCE)
        if isinstance(proposal, LeafProposal):
            self._check_leaves(proposal)
        if sample.round == 0:
            self._check_first(direction, gradient, hessian, sample)
        self.seen.append((step, X, output / proposal.scale))
        return proposal

    def _check_leaves(self, proposal: LeafProposal) -> None:
        values = np.random.default_rng(0).normal(size=proposal.values.shape)
        expected = np.take_along_axis(values.T, proposal.leaves.astype(np.intp), axis=0)
        step = proposal.step.with_values(values)
        found = self.proposer.cross_fitted(step)
        found = step.predict(self.data.X).reshape(expected.shape) if found is None else found
        expect_close(
            "step.with_values(values), against each row's leaf,", found, expected, TOLERANCE
        )

    def _check_first(
        self, direction: np.ndarray, gradient: np.ndarray, hessian: np.ndarray, sample: Sample
    ) -> None:
        rows: Any = slice(None) if sample.rows is None else sample.rows
        slope = (gradient * direction)[rows].sum()
        expect(slope <= 0, f"The slope along the step: expected a negative one, found {slope:.6g}.")
        if sample.rows is not None:
            other = -gradient
            other[rows] = gradient[rows]
            found = self.learner.prepare(self.data).propose(other, hessian, sample).direction()
            what = "With other gradients outside sample.rows, the direction"
            expect_close(what, found, direction, TOLERANCE)

    def check_steps(self) -> None:
        """Later rounds have left earlier steps alone, and packing keeps their sum."""
        for step, X, output in self.seen:
            found = step.predict(X).reshape(output.shape)
            expect_close("An earlier round's step, after the fit,", found, output, TOLERANCE)
        kind = type(step)
        steps, outputs = zip(*((s, out) for s, _, out in self.seen if type(s) is kind), strict=True)
        scales = list(np.random.default_rng(0).uniform(0.5, 2, (len(steps), output.shape[1])))
        expected = sum(out * scale for out, scale in zip(outputs, scales, strict=True))
        found = sum(packed.predict(X) for packed in kind.pack(steps, scales))
        expect_close(f"{kind.__name__}.pack", found, expected, TOLERANCE)
