"""The estimators that boost on folds and average them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils import estimator_checks

import plugboost as pb
from plugboost.table.rows import Rows
from plugboost.table.targets import Targets
from plugboost.validation.splits import Splitting

X, y = make_friedman1(400, n_features=6, noise=1, random_state=0)


def quick(**options):
    return pb.BoostingRegressorCV(**{"n_estimators": 30, "cv": 2, "random_state": 0} | options)


def test_the_defaults_beat_scikit_learn_on_a_smooth_target():
    X_new, y_new = make_friedman1(2000, n_features=6, noise=0, random_state=1)
    ours = pb.BoostingRegressorCV(random_state=0).fit(X, y)
    theirs = HistGradientBoostingRegressor().fit(X, y)
    assert 1 - ours.score(X_new, y_new) < (1 - theirs.score(X_new, y_new)) / 2
    assert ours.n_folds_ == 5
    assert ours.n_rounds_ == np.argmin(ours.history_["validation_loss"]) < 1000


@pytest.mark.parametrize("cv", [KFold(3), KFold(4, shuffle=True, random_state=0)])
def test_the_model_is_the_mean_of_the_folds_at_their_best_round(cv):
    model = quick(base_estimator="linear", cv=cv, early_stopping_rounds=None).fit(X, y)
    plain = pb.BoostingRegressor(None, "linear", n_estimators=model.n_rounds_)
    predictions, losses = [], []
    for train, held in cv.split(X):
        predictions.append(plain.fit(X[train], y[train]).predict(X))
        losses.append(plain.evaluate(X[held], y[held]))
    np.testing.assert_allclose(model.predict(X), np.mean(predictions, axis=0))
    assert min(model.history_["validation_loss"]) == pytest.approx(np.mean(losses))


def test_pure_noise_is_hardly_fitted():
    noise = np.random.default_rng(0).normal(size=400)
    model = pb.BoostingRegressorCV(random_state=0).fit(X, noise)
    assert model.predict(np.random.default_rng(1).random(X.shape)).var() < 0.05


@pytest.mark.parametrize(
    ("n_rows", "n_folds", "n_held"),
    [(3, 3, 3), (10_000, 5, 10_000), (25_000, 4, 20_000), (50_000, 2, 16_667),
     (100_000, 2, 20_000), (500_000, 1, 20_000)],
)  # fmt: skip
def test_folds_shrink_as_the_data_grows(n_rows, n_folds, n_held):
    rows = Rows(np.arange(n_rows)[:, None] * 1.0, Targets(np.zeros(n_rows), range(n_rows)))
    splits = Splitting(None, n_rows, rows, None, 0, pb.Team()).folds(None)
    held = np.concatenate([held for _, held in splits])
    assert len(splits) == n_folds
    assert len(set(held)) == len(held) >= n_held


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_stay_whole(cv):
    group = np.arange(60) // 4
    targets = Targets(np.zeros(60), range(60), group=group)
    splits = Splitting(X[:60], 60, Rows(X[:60], targets), None, 0, pb.Team()).folds(cv)
    assert [set(group[train]) & set(group[held]) for train, held in splits] == [set()] * 3


def test_tiny_tables_and_rare_classes():
    assert quick(cv=None).fit(X[:2], y[:2]).predict(X[:2]).mean() == pytest.approx(y[:2].mean())
    labels = np.where(X[:60, 0] > 0.5, "high", "low ")
    labels[:3] = "one", "two", "two"
    model = pb.BoostingClassifierCV(random_state=0, n_estimators=40).fit(X[:60], labels)
    assert (model.predict_proba(X) > 0).all()
    assert model.score(X[:60], labels) > 0.9
    with pytest.raises(ValueError, match="n_samples=1"):
        quick().fit(X[:1], y[:1])


@pytest.mark.parametrize("columns", [[3], range(6)])
def test_the_default_mix_is_monotone_where_asked(columns):
    model = quick(monotone=dict.fromkeys(columns, 1)).fit(X, y)
    predictions = [model.predict(X + np.eye(6)[3] * shift) for shift in (0, 0.1, 0.3)]
    assert np.diff(predictions, axis=0).min() >= -1e-9
    assert model.score(X, y) > 0.5


def test_the_default_mix_takes_a_table_too_wide_to_make_dense():
    noise = sparse.random_array((60_000, 1000), density=1e-4, rng=np.random.default_rng(0))
    wide = sparse.hstack([np.tile(X, (150, 1)), noise], format="csr")
    model = quick(n_estimators=5, learning_rate=0.5).fit(wide, np.tile(y, 150))
    assert model.score(wide[:400], y) > 0.7


def test_offsets_weights_and_a_loss_of_ones_own():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": X[:, 0], "log_time": rng.normal(size=400)})
    rate = np.exp(2 * table["x"] + table["log_time"])
    loss = pb.losses.from_function(lambda y, raw: np.exp(raw) - y * raw, link="log")
    model = quick(loss=loss, offset="log_time", n_estimators=80)
    model.fit(table, rng.poisson(rate), sample_weight=rng.uniform(0.5, 2, 400))
    assert np.abs(np.log(model.predict(table) / rate)).mean() < 0.12


@pytest.mark.parametrize("kind", [pb.BoostingRegressorCV, pb.BoostingClassifierCV])
def test_counts_as_weights_are_repeated_rows_in_the_default_mix(kind):
    model = kind(n_estimators=5, random_state=0)
    estimator_checks.check_sample_weight_equivalence_on_dense_data(kind.__name__, model)


def test_neither_threads_nor_an_eval_set_change_the_model():
    one = quick(n_jobs=1).fit(X, y)
    two = quick(n_jobs=2).fit(X, y, eval_set=(X, -y))
    np.testing.assert_array_equal(one.predict(X), two.predict(X))
    assert two.history_["eval_loss"][two.n_rounds_] == pytest.approx(two.evaluate(X, -y), rel=1e-4)


def test_a_time_limit_leaves_the_best_model_so_far(round_clock):
    model = quick(time_limit=40, n_estimators=1000, n_jobs=1).fit(X, y)
    assert 5 < len(model.history_["round"]) < 40
    assert model.score(X, y) > 0.5


@pytest.mark.parametrize("bad", [{"cv": 1}, {"cv": 0.5}, {"cv": True}, {"time_limit": 0}])
def test_bad_parameters_are_named(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        quick(**bad).fit(X, y)
