"""The progress bar's time left, on a clock that the test moves."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import plugboost as pb
from plugboost import progress
from plugboost.validation import folds
from plugboost_trees import Tree


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    for module in progress, folds:
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("later", "deadline", "expected"), [(0, None, "00:14"), (1, None, "02:14"), (1, 150, "00:44")]
)
def test_preparation_counts_once_a_run_and_not_as_a_round(later, deadline, expected, clock, capsys):
    with pytest.raises(KeyboardInterrupt), progress.Progress("fit", shown=True) as bar:
        bar.later, bar.deadline, clock.now = later, deadline, 100.0
        bar.stage("boosting")
        for n_left in 9, 8, 7:
            clock.now += 2
            bar.advance("loss", 0.5, n_left)
        raise KeyboardInterrupt  # The bar is drawn as it stands.
    assert f"{expected} left, loss=0.5" in capsys.readouterr().err


def test_the_folds_prepared_so_far_say_when_all_will_be(clock, monkeypatch, capsys):
    prepare = Tree.prepare

    def slowly(self, data):
        clock.now += 10
        return prepare(self, data)

    monkeypatch.setattr(Tree, "prepare", slowly)
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = pb.BoostingRegressorCV(base_estimator="tree", cv=4, n_estimators=3, n_jobs=1)
    model.set_params(verbose=True).fit(X, X[:, 0])
    shown = capsys.readouterr().err
    assert re.findall(r"ready in (\d+:\d+)", shown)[:3] == ["00:30", "00:20", "00:10"]
    assert "left" not in shown.split("\r")[-1]
