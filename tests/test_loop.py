"""The loop by itself: no estimator, no table, and a learner of a few lines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb
from plugboost.fold import Fold
from plugboost.loop import boost
from plugboost.prepared import PreparedLearner
from plugboost.selectors import Cycle, Train
from plugboost.toolkit import Rows, Targets, calibrate, resolve_loss

X, y = make_friedman1(200, n_features=5, noise=1, random_state=0)
ROOT = Path(__file__).parent.parent


@dataclass
class Regressions(pb.Proposer):
    depth: int

    def propose(self, gradient, hessian, sample):
        tree = DecisionTreeRegressor(max_depth=self.depth, random_state=0)
        step = pb.EstimatorStep([tree.fit(X, -gradient / hessian)], None, 1.0)
        return pb.Proposal(step, step.predict(X))


def make_fold(*depths):
    team, targets = pb.Team(1), Targets(y, range(len(y)))
    objective = calibrate(resolve_loss(pb.losses.L2(), targets, None), targets, team)
    fold = Fold(objective, Rows(X, targets), pb.Ensemble(objective.calibration.start), team)
    view = pb.View(np.arange(5), np.full(5, -1))
    for depth in depths:
        newton = pb.line_searchers.Newton()
        fold.learners.append(
            PreparedLearner("tree", view, Regressions(depth), lambda _, s=newton: s)
        )
    return fold


def rounds(fold, selector, schedule, n_rounds):
    selector.start(len(fold.learners), 0)
    return boost([fold], selector, schedule, range(n_rounds), fold.team)


def test_it_is_scikit_learns_gradient_boosting_round_by_round():
    fold = make_fold(2)
    truth = GradientBoostingRegressor(max_depth=2, n_estimators=15, learning_rate=0.3).fit(X, y)
    for _, expected in zip(
        rounds(fold, Cycle(), lambda round: 0.3, 15), truth.staged_predict(X), strict=True
    ):
        np.testing.assert_allclose(fold.raw[:, 0], expected)


def test_the_kept_steps_add_up_to_the_scores_and_dropped_ones_change_nothing():
    fold = make_fold(1, 3)
    kept = [trial for (trial,) in rounds(fold, Train(), lambda round: 1 / (round + 1), 6)]
    assert [trial.learner for trial in kept] == [1] * 6
    np.testing.assert_allclose([t.term.scale[0] for t in kept], 1 / np.arange(1, 7))
    model = pb.Ensemble(fold.model.start, (), [[trial.term] for trial in kept])
    np.testing.assert_allclose(model.predict(X), fold.raw)


def test_it_does_no_work_until_a_round_is_asked_for():
    fold = make_fold(2)
    loop = rounds(fold, Cycle(), lambda round: 0.1, 10**12)
    assert np.ptp(fold.raw) == 0
    next(loop)
    assert np.ptp(fold.raw) > 0


def test_the_small_core_is_as_small_as_the_manual_says():
    page = (ROOT / "docs/contributing.md").read_text("utf-8")
    section = page.partition("## The small core")[2].partition("\n## ")[0]
    names = [word for word in section.split("`")[1::2] if word.endswith(".py")]
    assert {"loop.py", "registry.py", "losses/contract.py"} <= set(names)
    n_lines = sum(
        len((ROOT / "plugboost" / name).read_text("utf-8").splitlines()) for name in names
    )
    assert "about 1,750 lines" in section and n_lines == pytest.approx(1750, rel=0.1)
