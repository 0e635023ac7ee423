"""A CV estimator keeps its folds' kernels on fewer landmarks, where that costs next to no loss."""

import numpy as np
import pytest

import plugboost as pb
from plugboost.estimators import condensing, on_folds

KERNEL = "kernel(n_landmarks=128, metric_passes=1)"


def table(noise, n_rows=2000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + noise * rng.normal(size=n_rows)


def both(monkeypatch, X, y, kind=pb.BoostingRegressorCV, weight=None, eval_set=None, **params):
    """The model, and its ensemble as the folds left it."""
    given, real = [], on_folds.condensed
    monkeypatch.setattr(on_folds, "condensed", lambda *args: given.append(args[0]) or real(*args))
    params = {"base_estimator": KERNEL, "n_estimators": 25, "learning_rate": 0.3} | params
    model = kind(cv=5, random_state=0, **params)
    return model.fit(X, y, sample_weight=weight, eval_set=eval_set), given[0]


def landmarks(ensemble):
    return sum(step.basis.n_features for _, steps in ensemble.packed for step in steps)


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_a_noisy_target_needs_few_landmarks_for_nearly_the_same_rounds(monkeypatch, unit, tmp_path):
    X, y = table(0.5, 3000)
    model, whole = both(monkeypatch, X[:1500], y[:1500] * unit)
    assert landmarks(model.ensemble_) <= landmarks(whole) / 2
    stages = zip(model.ensemble_.stages(X[1500:]), whole.stages(X[1500:]), strict=True)
    assert max(np.std((ours - theirs) / unit) for ours, theirs in stages) < 0.05 * 0.5
    model.save(tmp_path / "model")
    assert np.array_equal(pb.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("loss", ["l2", "l1", "quantile(alpha=0.8)"])
def test_the_tolerance_goes_by_the_residuals_and_not_by_the_target(monkeypatch, loss):
    X, y = table(0.02, 3000)
    model, whole = both(monkeypatch, X[:1500], y[:1500], loss=loss)
    before = whole.predict(X[1500:])[:, 0]
    assert np.std(model.predict(X[1500:]) - before) < 0.06 * np.std(y[1500:] - before)


def test_weighted_classes_keep_their_probabilities_on_any_number_of_threads(monkeypatch):
    X, y = table(1.0)
    X[::7, 1], y, weight = np.nan, np.digitize(y, [-0.5, 0.5]), np.linspace(0, 2, len(y))
    one, whole = both(monkeypatch, X, y, pb.BoostingClassifierCV, weight, n_jobs=1)
    two, _ = both(monkeypatch, X, y, pb.BoostingClassifierCV, weight, n_jobs=2)
    assert landmarks(one.ensemble_) < landmarks(whole)
    assert np.array_equal(one.predict_proba(X), two.predict_proba(X))
    assert np.abs(one.predict_proba(X) - one.link_.predictions(whole.predict(X))).mean() < 0.01


def test_an_eval_set_is_scored_on_the_model_that_is_kept(monkeypatch):
    X, y = table(0.5)
    model, whole = both(monkeypatch, X[500:], y[500:], eval_set=(X[:500], y[:500]))
    assert landmarks(model.ensemble_) < landmarks(whole)
    kept = model.history_["eval_loss"][model.n_rounds_]
    assert kept == pytest.approx(model.evaluate(X[:500], y[:500]), rel=1e-5)


@pytest.mark.parametrize(
    "learner", ["tree(max_leaves=16)", "combined", "symmetric(depth=4)", "spline"]
)
def test_a_large_model_keeps_only_the_digits_that_matter(monkeypatch, learner):
    X, y = table(0.5, 500)
    monkeypatch.setattr(condensing, "MANY_TERMS", 100)
    model, whole = both(monkeypatch, X, y, base_estimator=learner, learning_rate=0.05)
    assert 0 < np.std(model.predict(X) - whole.predict(X)[:, 0]) < 0.005 * np.std(y)
    steps = [getattr(term.step, "trees", term.step) for term in model.ensemble_.terms]
    leaves = [s.coef if learner == "spline" else s.values for s in steps]
    assert len(np.unique(np.concatenate(leaves))) < len(np.concatenate(leaves)) / 2


@pytest.mark.parametrize("error", [0, 5])
def test_one_very_heavy_row_does_not_cost_the_others_their_kernel(monkeypatch, error):
    X, y = table(0.3, 3000)
    weight, y[0] = np.append(1e8, np.ones(1499)), y[0] + error
    model, whole = both(monkeypatch, X[:1500], y[:1500], weight=weight)
    assert np.std(model.predict(X[1500:]) - whole.predict(X[1500:])[:, 0]) < 0.06 * 0.3


@pytest.mark.parametrize("learner", ["stump", "spline"])
def test_tiny_steps_that_are_all_alike_are_not_rounded_away(monkeypatch, learner):
    X, y = table(0.5, 500)
    params = {"base_estimator": learner, "learning_rate": 3e-4, "n_estimators": 1000}
    model, whole = both(monkeypatch, X, y, early_stopping_rounds=None, **params)
    before = whole.predict(X)[:, 0]
    assert np.abs(model.predict(X) - before).mean() < 0.02 * np.abs(y - before).mean()


def test_the_errors_of_many_groups_of_columns_do_not_add_up(monkeypatch):
    X, y = table(0.3, 3000)
    params = {"interactions": [[0, 1, 2], [0, 2, 3], [1, 2, 3]], "n_estimators": 80}
    model, whole = both(monkeypatch, X[:1500], y[:1500], **params)
    assert np.std(model.predict(X[1500:]) - whole.predict(X[1500:])[:, 0]) < 0.04 * 0.3
