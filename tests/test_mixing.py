"""Choosing within a mix, and seeing what it did."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor

import plugboost as pb
from plugboost.selectors import HeldOut


def play(gain, n_learners, n_rounds=200):
    """Each round's tried learners and kept one, where ``gain(learner, round)`` is scripted."""
    selector, tried, kept = HeldOut(), [], []
    selector.start(n_learners, 0)
    for round in range(n_rounds):
        tried.append(list(selector.choose(round)))
        kept.append(selector.keep({learner: gain(learner, round) for learner in tried[-1]}))
    return tried, kept


def test_about_one_fit_a_round_and_no_round_lost_to_the_others():
    tried, kept = play(lambda learner, round: [0.0, 1.0, -1.0][learner], 3)
    assert kept == [1] * 200
    assert sum(map(len, tried)) < 1.15 * 200


def test_a_learner_that_becomes_useful_is_found():
    _, kept = play(lambda learner, round: [1.0, 2.0 * (round > 80)][learner], 2)
    assert set(kept[130:]) == {1}


def test_a_step_that_does_next_to_nothing_does_not_take_over():
    noisy = np.random.default_rng(0).normal(0, 1, 200)
    tried, _ = play(lambda learner, round: [1e-9, noisy[round]][learner], 2)
    assert sum(1 in learners for learners in tried) > 140


@pytest.mark.parametrize("gain", [0.0, -1.0, -np.inf])
def test_steps_that_never_help_are_all_dropped(gain):
    tried, kept = play(lambda learner, round: gain, 3)
    assert set(kept) == {None}
    assert {learner for learners in tried[-6:] for learner in learners} == {0, 1, 2}


@pytest.mark.parametrize("useless", [DummyRegressor(), "spline(columns=[9])"])
def test_a_useless_learner_costs_next_to_nothing(useless):
    X, y = make_friedman1(6000, noise=1, random_state=0)
    alone, mixed = (
        pb.BoostingRegressor(None, mix, random_state=0)
        .fit(X[:3000], y[:3000])
        .evaluate(X[3000:], y[3000:])
        for mix in ("tree", ["tree", useless])
    )
    assert mixed < 1.01 * alone


@pytest.fixture(scope="module")
def seasons():
    t = np.arange(1000)
    y = 0.02 * t + 3.0 * (t % 7 > 4) + np.random.default_rng(0).normal(0, 0.3, 1000)
    X = pd.DataFrame({"t": t, "weekday": t % 7})
    mix = ["linear(columns=['t'])", "tree(columns=['weekday'])"]
    return (
        pb.BoostingRegressor(None, mix, n_estimators=150, random_state=0).fit(X[:700], y[:700]),
        X,
        y,
    )


def test_a_mix_extrapolates_where_trees_cannot(seasons):
    model, X, y = seasons
    trees = pb.BoostingRegressor().fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.95
    assert trees.score(X[700:], y[700:]) < 0


def test_gains_make_up_the_fall_in_loss(seasons):
    model, _, y = seasons
    gains, curve = pb.mix.gains(model), model.history_["validation_loss"]
    assert sum(gains.values()) == pytest.approx(curve[0] - curve[-1])
    trend = np.var(0.02 * np.arange(700)) / y[:700].var()
    assert gains["linear(columns=['t'])"] / curve[0] == pytest.approx(trend, abs=0.05)
    with pytest.raises(ValueError, match="train_loss"):
        pb.mix.gains(model, "train_los")


def test_contributions_make_up_the_prediction(seasons):
    model, X, _ = seasons
    parts = pb.mix.contributions(model, X)
    np.testing.assert_allclose(sum(parts.values()), model.predict_raw(X))
    np.testing.assert_allclose(np.diff(parts["linear(columns=['t'])"]), 0.02, rtol=0.02)


def test_the_plots_show_the_rounds_and_the_parts(seasons):
    from matplotlib.figure import Figure

    model, X, _ = seasons
    lanes = pb.plots.mix(model, ax=Figure().subplots()).collections
    assert sum(len(lane.get_segments()) for lane in lanes) == len(model.learners_)
    bars = pb.plots.contributions(model, X[:1], ax=Figure().subplots()).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(model.predict(X[:1])[0])
    lines = pb.plots.contributions(model, X, ax=Figure().subplots()).lines
    np.testing.assert_allclose(sum(line.get_ydata() for line in lines), model.predict(X))
