"""Other libraries' tools, on our estimators."""

import numpy as np
import optuna
import pytest
from shipping import MIX, fit, table
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import log_loss

import plugboost as pb


@pytest.mark.parametrize("cls", [pb.BoostingRegressor, pb.BoostingRegressorCV])
def test_partial_dependence_finds_the_true_effects(cls):
    X, y = table()
    X["town"] = X["town"].fillna("Ayr")
    model = fit(MIX, X, y, cls, n_estimators=25, loss=lambda y, raw: (y - raw) ** 2)
    grid = np.linspace(-1.5, 1.5, 13)  # Two points alone would meet the trees' steps by chance.
    curve = partial_dependence(model, X, ["a"], custom_values={"a": grid})["average"][0]
    assert np.polyfit(grid, curve, 1)[0] == pytest.approx(2, abs=0.25)
    towns = partial_dependence(model, X, ["town"], categorical_features=["town"])["average"][0]
    np.testing.assert_allclose(towns - towns[0], [0, 1.5, 0, 0, 1.5], atol=0.5)


def test_permutation_importance_on_the_models_own_loss():
    X, y = table()
    model = fit(MIX, X, y, loss="l1")
    found = permutation_importance(model, X, y, scoring=pb.neg_loss, n_repeats=2, random_state=0)
    ranked = X.columns[np.argsort(-found.importances_mean)]
    assert list(ranked[:2]) == ["a", "town"]


def test_importances_select_columns():
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = pb.BoostingRegressor(n_estimators=10, extra={"unused": 0})
    assert SelectFromModel(model).fit(X, X[:, 2]).get_support(indices=True).tolist() == [2]


@pytest.mark.parametrize("method", ["sigmoid", "temperature"])
def test_calibration_mends_an_underconfident_model(method):
    (X, y), (X_new, y_new) = table(), table(seed=1)
    model = fit("tree", X, y > 0, pb.BoostingClassifier, loss="focal", learning_rate=0.05)
    before = log_loss(y_new > 0, model.predict_proba(X_new))
    for inner in (model, FrozenEstimator(model)):
        calibrated = CalibratedClassifierCV(inner, method=method, cv=2).fit(X, y > 0)
        assert log_loss(y_new > 0, calibrated.predict_proba(X_new)) < 0.8 * before


class Prune(FitCallback):
    def __init__(self, trial):
        self.trial = trial

    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        if context.task_name == "round":
            history = fitted_estimator.history_
            self.trial.report(history["validation_loss"][-1], history["round"][-1])
            if self.trial.should_prune():
                raise optuna.TrialPruned


@pytest.mark.parametrize("cls", [pb.BoostingRegressor, pb.BoostingRegressorCV])
def test_optuna_prunes_through_a_callback(cls):
    def objective(trial):
        rate = trial.suggest_float("rate", 1e-3, 1)
        model = cls(base_estimator=["tree", "linear"], n_estimators=10, learning_rate=rate)
        model.set_params(random_state=0).set_callbacks(Prune(trial))
        return min(model.fit(*table()).history_["validation_loss"])

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1, n_warmup_steps=3))
    for rate in (0.3, 0.001):
        study.enqueue_trial({"rate": rate})
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]
    assert [len(trial.intermediate_values) for trial in study.trials] == [10, 3]
