"""The checks of a line searcher: real fits, with each answer inspected on its way to the loop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from plugboost import Line, LineSearcher
from plugboost.testing.cases import cases
from plugboost.testing.report import Report, expect, expect_learning, unchanged


def check_line_searcher(
    searcher: Any, losses: Sequence[str] = ("l2", "l1", "log_loss")
) -> list[str]:
    """Check that a searcher's answers are well formed and go downhill, with and without leaves.

    Args:
        searcher: The line searcher.
        losses: Those to try it with, if it is meant for only some.
    """
    report, known = Report("line searcher", searcher), cases()
    learners = {"trees": DecisionTreeRegressor(max_depth=3, min_samples_leaf=10), "lines": Ridge()}
    for loss in losses:
        case = known["three classes" if loss == "log_loss" else "positive numbers"]
        for name, learner in learners.items():
            with report.claim(f"its answers lower the loss {loss}, for {name}"):
                for weighted, share in [(False, 1.0), (True, 0.7)]:
                    model = case.fit(
                        loss=loss,
                        base_estimator=learner,
                        base_estimator_is_tree=True,
                        line_searcher=_InspectedSearcher(report.component),
                        n_estimators=4,
                        weighted=weighted,
                        row_sampling=share,
                    )
                    expect_learning(model)
    return report.passed


class _InspectedSearcher(LineSearcher):
    def __init__(self, searcher: LineSearcher) -> None:
        self.searcher, self.__name__ = searcher, type(searcher).__name__

    def search(self, line: Line) -> Any:
        arrays = {name: getattr(line, name) for name in ("raw", "gradient", "hessian", "direction")}
        with unchanged(**arrays):
            answer = self.searcher.search(line)
        values, when = np.asarray(answer, dtype=float), f"In round {line.sample.round + 1}"
        shapes = [(), line.raw.shape[1:], *([line.leafy.values.shape] if line.has_leaves else [])]
        expect(
            values.shape in shapes, f"{when}: expected a shape in {shapes}, found {values.shape}."
        )
        expect(np.isfinite(values).all(), f"{when}: expected finite values, found {answer}.")
        before, after = line.loss(0.0), line.loss(values * line.learning_rate)
        expect(
            after <= before + 1e-9 * abs(before),
            f"{when}, the loss after the shrunken step: expected at most {before:.6g}, found "
            f"{after:.6g}, with the answer {values.round(4)}.",
        )
        return answer
