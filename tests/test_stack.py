"""``effort="high"``: several mixes on shared folds, as one ordinary model."""

import _thread
import itertools
import pickle
import threading

import numpy as np
import pytest
from sklearn.callback import FitCallback
from sklearn.datasets import make_friedman1
from sklearn.model_selection import TimeSeriesSplit

import plugboost as pb
from plugboost.estimators import on_folds

X, y = make_friedman1(1600, n_features=5, noise=1, random_state=0)
X, X_new, y, y_new = X[:800], X[800:], y[:800], y[800:]
MIX = ["tree(max_leaves=8)", "linear"]


def high(**options):
    defaults = {"base_estimator": MIX, "n_estimators": 20, "cv": 2, "random_state": 0, "n_jobs": 1}
    return pb.BoostingRegressorCV(effort="high", **defaults | options)


def test_the_weights_are_those_of_least_squares(monkeypatch):
    seen, choose = [], on_folds.stack.choose_weights
    monkeypatch.setattr(on_folds.stack, "choose_weights", lambda h: seen.append(h) or choose(h))
    model = high(selection="cycle", learning_rate=0.6).fit(X, y)
    errors = np.array(
        [np.concatenate([part.raw[:, 0] - part.targets.y for part in held]) for held in seen[0]]
    )
    grid = [w for w in itertools.product(range(21), repeat=len(errors)) if sum(w) == 20]
    least = np.min(np.mean((np.array(grid) / 20 @ errors) ** 2, axis=1))
    assert np.mean((model.oof_prediction_ - y) ** 2) == pytest.approx(least, rel=0.01)


def test_the_default_stack_beats_the_default_mix():
    stacked = high(base_estimator=None, n_estimators=80).fit(X, y, eval_set=(X_new, y_new))
    normal = high(base_estimator=pb.cv.default_mix(len(y)), n_estimators=80)
    normal.set_params(effort="normal").fit(X, y)
    assert stacked.evaluate(X_new, y_new) < normal.evaluate(X_new, y_new)
    assert stacked.history_["eval_loss"][-1] == pytest.approx(stacked.evaluate(X_new, y_new))
    assert len(stacked.learners_) == len(stacked.ensemble_.rounds)
    parts = pb.mix.contributions(stacked, X_new)
    np.testing.assert_allclose(sum(parts.values()), stacked.predict(X_new))
    assert stacked.feature_importances_.argmax() == 3


def test_ones_own_learners_get_no_company_and_ordered_splits_a_refit():
    model = high(cv=TimeSeriesSplit(3), learning_rate=0.5).fit(X, y)
    assert set(model.learners_) <= set(MIX)
    assert model.n_folds_ == 1
    assert [*np.flatnonzero(np.isnan(model.oof_prediction_))] == [*range(200)]
    assert model.score(X_new, y_new) > 0.8


@pytest.mark.parametrize("cv", [2, TimeSeriesSplit(2)])
def test_all_mixes_share_the_time_limit(cv, round_clock):
    model = high(time_limit=200, n_estimators=1000, cv=cv).fit(X, y)
    assert 100 < round_clock.now < 220
    assert model.score(X_new, y_new) > 0.7


class AtRound(FitCallback):
    def __init__(self, act):
        self.act, self.count = act, 0

    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        self.count += context.task_name == "round"
        return self.count == 25 and context.task_name == "round" and self.act()


def test_a_callback_or_ctrl_c_in_a_later_mix_keeps_the_earlier():
    def interrupt():
        raise KeyboardInterrupt

    callback, interrupted = AtRound(lambda: True), high().set_callbacks(AtRound(interrupt))
    stopped = high().set_callbacks(callback).fit(X, y)
    with pytest.raises(KeyboardInterrupt):
        interrupted.fit(X, y)
    assert callback.count == 25
    np.testing.assert_allclose(interrupted.predict(X), stopped.predict(X), rtol=1e-5)
    assert stopped.n_rounds_ >= 20


@pytest.mark.parametrize("rows", [300, 800])  # The fewer are rescored.
@pytest.mark.parametrize("spare", [1000, 3, 0, -3])
def test_mixes_at_once_give_the_model_of_mixes_in_turn(monkeypatch, rows, spare):
    """Also where the first mix leaves the second few rounds, or none."""
    monkeypatch.setattr(on_folds, "AMPLE_ROUNDS", 1)
    lengths, boost = [], on_folds.OnFolds._boost_one
    together, calls = on_folds.boost_together, []
    monkeypatch.setattr(on_folds, "boost_together", lambda *a: calls.append(a) or together(*a))
    monkeypatch.setattr(
        on_folds.OnFolds, "_boost_one", lambda *a: boost(*a) or lengths.append(a[-1][-1].n_run)
    )

    def fit(**options):
        quick = {"cv": 3, "learning_rate": 0.5, "early_stopping_rounds": 8, "random_state": 0}
        return pb.BoostingRegressorCV(**quick | options).fit(X[:rows], y[:rows])

    fit(n_jobs=1)
    in_turn, at_once = (fit(n_jobs=n, n_estimators=lengths[0] + spare) for n in (1, 3))
    assert len(calls) == 1
    assert at_once.learners_ == in_turn.learners_
    np.testing.assert_array_equal(at_once.predict(X_new), in_turn.predict(X_new))
    np.testing.assert_array_equal(at_once.oof_prediction_, in_turn.oof_prediction_)


def test_ctrl_c_ends_mixes_that_run_at_once_and_keeps_their_rounds():
    calls, unheard = itertools.count(), threading.Event()

    def rate(round):
        if round == 30 and not next(calls):
            _thread.interrupt_main()  # This wakes no thread that waits without a time limit.
        if round == 5000:
            unheard.set()
            raise KeyboardInterrupt
        return 0.2

    endless = {"n_estimators": 10**9, "early_stopping_rounds": None}
    model, before = high(n_jobs=2, learning_rate=rate, **endless), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not unheard.is_set()
    assert threading.active_count() == before
    assert model.score(X_new, y_new) > 0.7


def test_an_error_in_a_mix_beside_others_leaves_the_model_unfitted():
    model = high(n_jobs=2, learning_rate=lambda round: 0.1 / (5 - round))
    with pytest.raises(ZeroDivisionError):
        model.fit(X, y)
    assert not hasattr(model, "ensemble_")


def test_the_bar_shows_every_stage(capfd):
    high(verbose=True, cv=TimeSeriesSplit(2), n_estimators=3).fit(X, y)
    shown = capfd.readouterr().err
    for text in "reading", "preparing fold 2 of 2", "mix 2 of", "refitting", "100%":
        assert text in shown


def test_a_pickle_without_an_effort_has_the_normal_one():
    model = high()
    del model.effort
    assert pickle.loads(pickle.dumps(model)).get_params()["effort"] == "normal"


def test_an_unknown_effort_is_named():
    with pytest.raises(ValueError, match="effort"):
        high().set_params(effort="hihg").fit(X, y)
