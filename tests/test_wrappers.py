"""LightGBM and XGBoost as weak learners, against the libraries themselves."""

import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.base import clone

import plugboost as pb
from plugboost_trees import Trees
from plugboost_trees.borrowed import Sweeper

both = pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
XGB = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "max_bin": 255}
XGB |= {"min_child_weight": 20, "reg_lambda": 0, "learning_rate": 0.1, "n_estimators": 20}


def numbers(n=800, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + rng.normal(0, 0.3, n)


def frame(n=1500, seed=0):
    X, y = numbers(n, seed)
    rng = np.random.default_rng(seed + 1)
    many, few = rng.integers(0, 40, n), rng.integers(0, 3, n)
    y = y + many % 3 + few
    X[rng.random(n) < 0.2, 0] = np.nan
    many[rng.random(n) < 0.1] = -1
    table = pd.DataFrame(X, columns=list("abcd"))
    table["many"] = pd.Categorical.from_codes(many, [f"m{i:02}" for i in range(40)])
    table["few"] = pd.Categorical.from_codes(few, list("xyz"))
    return table, y


def boost(learner, X, y, weight=None, **params):
    params = {"n_estimators": 20, "n_jobs": 1, "random_state": 0} | params
    return pb.BoostingRegressor(base_estimator=learner, **params).fit(X, y, sample_weight=weight)


def native(name, **params):
    if name == "lightgbm":
        return lightgbm.LGBMRegressor(**{"n_estimators": 20} | params, verbose=-1, n_jobs=1)
    return xgboost.XGBRegressor(**XGB | params, enable_categorical=True, n_jobs=1)


def trees_of(model):
    return [term.step for term in model.ensemble_.terms]


def test_defaults_equal_lgbm_regressor():
    X, y = numbers()
    new = numbers(seed=1)[0]
    new[::5, 1] = np.nan  # Training had no gaps.
    ours = pb.BoostingRegressor(base_estimator="lightgbm", n_jobs=1).fit(X, y)
    theirs = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(X, y)
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-5)


@both
@pytest.mark.parametrize("make", [numbers, frame])
@pytest.mark.parametrize("weighted", [False, True])
def test_equals_the_library(name, make, weighted):
    X, y = make()
    weight = np.random.default_rng(0).uniform(0.5, 3, len(y)) if weighted else None
    own = {"reg_lambda": 3.0, "reg_alpha": 0.5, "min_child_weight": 20, "max_depth": 5}
    spec = f"{name}({', '.join(f'{key}={value}' for key, value in own.items())})"
    theirs = native(name, **own).fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(boost(spec, X, y, weight).predict(X), theirs.predict(X), atol=1e-5)


def test_lightgbm_still_agrees_once_the_gradients_have_all_but_vanished():
    X, _ = numbers()
    y = np.digitize(X[:, 0] + X[:, 1], [-1, 1])
    spec = "lightgbm(reg_lambda=0.01, min_child_weight=0.05)"
    ours = pb.BoostingClassifier(base_estimator=spec, line_searcher="none", n_jobs=1).fit(X, y)
    theirs = lightgbm.LGBMClassifier(reg_lambda=0.01, min_child_weight=0.05, verbose=-1, n_jobs=1)
    assert ours.history_["train_loss"][-1] < 2**-8
    np.testing.assert_allclose(ours.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-5)


@both
def test_the_librarys_own_sampling_changes_each_round(name):
    model = boost(f"{name}(colsample_bytree=0.25, random_state=3)", *numbers())
    used = [frozenset(tree.splits["feature"]) for tree in trees_of(model)]
    assert set(map(len, used)) == {1} and len(set(used)) > 2


@both
def test_several_trees_a_round_equal_the_library(name):
    X, y = numbers()
    spec = f"{name}(rounds=5, learning_rate=0.1)"
    ours = boost(spec, X, y, n_estimators=4, learning_rate=1, line_searcher="none")
    np.testing.assert_allclose(ours.predict(X), native(name).fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [lightgbm.LGBMRegressor(n_estimators=5, verbose=-1), xgboost.XGBRegressor(n_estimators=5)],
)
def test_estimator_objects_become_trees(estimator):
    X, y = numbers()
    options = {"n_estimators": 1, "learning_rate": 1, "line_searcher": "none"}
    model = boost(estimator, X, y + 5, init_estimator=pb.init.QuantileEstimator(0.2), **options)
    assert isinstance(trees_of(model)[0], Trees)
    expected = clone(estimator).set_params(n_jobs=1).fit(X, y + 5).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)


def test_an_object_that_is_not_plain_trees_is_fitted_as_it_is():
    linear = lightgbm.LGBMRegressor(n_estimators=2, linear_tree=True, verbose=-1, n_jobs=1)
    assert isinstance(trees_of(boost(linear, *numbers(), n_estimators=1))[0], pb.EstimatorStep)


@both
def test_keywords(name):
    X, y = numbers()
    with pytest.raises(ValueError, match="reg_lambda"):
        boost(f"{name}(reg_lamda=1)", X, y)
    with pytest.raises(ValueError, match=r"subsample|bagging_fraction"):
        boost(f"{name}(subsample=2)", X, y)
    with pytest.raises(ValueError, match="monotone="):
        boost(f"{name}(monotone_constraints=[1, 0, 0, 0])", X, y)
    model = pb.BoostingRegressor(base_estimator=f"{name}(reg_alpha=0.1)", n_estimators=2)
    model = clone(model.set_params(base_estimator__max_leaves=5, base_estimator__subsample=0.9))
    assert [len(tree.values) for tree in trees_of(model.fit(X, y))] == [5, 5]


@both
def test_leaf_search_gives_each_leaf_its_median(name):
    X, y = numbers()
    model = boost(name, X, y, loss="l1", n_estimators=1, learning_rate=1, line_searcher="leaf")
    leaves, predicted = trees_of(model)[0].leaves(X)[:, 0], model.predict(X)
    assert leaves.max() > 5
    for leaf in np.unique(leaves):
        own = leaves == leaf
        best = np.abs(y[own] - np.median(y[own])).mean()
        assert np.abs(y - predicted)[own].mean() <= best + 1e-3


@pytest.mark.parametrize("origin", [0, 1e9, -1e12])
def test_a_sweep_tells_apart_what_float32_would_merge(origin):
    X, y = numbers()
    X = X + origin
    for tree in trees_of(boost("lightgbm", X, y, n_estimators=2)):
        assert len(tree.splits) > 5
        np.testing.assert_array_equal(Sweeper(X).leaves(tree), tree.leaves(X)[:, 0])


def test_a_sweep_of_sets_on_threads_with_values_that_are_no_level():
    rng = np.random.default_rng(0)
    codes = rng.integers(200, size=3000)
    table = pd.DataFrame({"level": pd.Categorical(codes)})
    model = boost("lightgbm(min_data_per_group=5)", table, np.sin(codes), n_estimators=2)
    X = rng.choice([*range(-40, 240), 0.5, 7.25, 2.0**23, np.inf, np.nan], (40_000, 1))
    with pb.Team(2) as team:
        for tree in trees_of(model):
            assert np.ptp(tree.levels) > 100
            np.testing.assert_array_equal(Sweeper(X, team).leaves(tree), tree.leaves(X)[:, 0])


@both
def test_sweeping_agrees_with_walking(name):
    X, y = frame(2500)
    model = boost(name, X, y, n_estimators=3)
    matrix = model.read(X)[0]
    for tree in trees_of(model):
        np.testing.assert_array_equal(Sweeper(matrix).leaves(tree), tree.leaves(matrix)[:, 0])


@both
@pytest.mark.parametrize("loss", ["l2", "l1", "quantile(alpha=0.8)"])
def test_monotone_after_any_search(name, loss):
    X, y = numbers()
    model = boost(name, X, y, loss=loss, monotone={1: 1, 2: -1}, learning_rate=0.5)
    for column, direction in (1, 1), (2, -1):
        grid = np.repeat(X[:40], 60, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 60), 40)
        steps = np.diff(model.predict(grid).reshape(40, 60)) * direction
        assert steps.min() >= -1e-12 and steps.max() > 0


@both
@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1e40])
def test_scale_does_not_matter(name, scale):
    X, y = numbers()
    expected = boost(name, X, y).score(X, y)
    assert boost(name, X, y * scale).score(X, y * scale) == pytest.approx(expected, abs=0.005)
    weighted = boost(name, X, y, np.full(len(y), scale))
    assert weighted.score(X, y) == pytest.approx(expected, abs=0.005)
    scaled = boost(name, X, y, loss=lambda y, raw: (scale * (raw - y), np.full(len(y), scale)))
    assert scaled.score(X, y) == pytest.approx(expected, abs=0.005)


@both
@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, -1, 1, np.inf, np.nan],
        1e9 + np.arange(5) * 1e-3,
        np.arange(5) * 1e-60,
        [-1e305, 0, 1e300, 1e305, 1e306],
    ],
)
def test_no_values_are_merged(name, values):
    X, y = np.repeat(values, 40)[:, None], np.repeat([3.0, 0, 4, 1, 2], 40)
    given = X.copy()
    model = boost(name, X, y, n_estimators=2, learning_rate=1)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-5)
    np.testing.assert_array_equal(X, given)


@both
def test_sparse_equals_dense(name):
    X, y = numbers()
    X[np.abs(X) < 0.8] = 0
    fitted = boost(name, sparse.csr_array(X), y).predict(sparse.csr_array(X))
    np.testing.assert_allclose(fitted, boost(name, X, y).predict(X), atol=1e-6)


def test_xgboost_on_a_table_too_large_to_fill(monkeypatch):
    X, y = numbers()
    X[np.abs(X) < 0.8] = 0
    X[::9, 3], y[::9] = np.nan, y[::9] + 3
    dense = boost("xgboost", X, y).score(X, y)
    monkeypatch.setattr("plugboost_xgboost.proposer.MAX_DENSE_CELLS", 0)
    model = boost("xgboost", sparse.csr_array(X), y)
    assert model.score(X, y) == pytest.approx(dense, abs=0.05)  # It has fewer thresholds.
    for tree in trees_of(model):  # XGBoost's own count of rows in each leaf is ours.
        np.testing.assert_array_equal(np.bincount(tree.leaves(X)[:, 0]), tree.weights)


@both
def test_samples_are_all_that_a_tree_learns_from(name):
    X, y = numbers()
    gradient, hessian, none = -y[:, None], np.ones((len(y), 1)), np.zeros(4, int)
    data = pb.Data(X, none, none, None, np.ones(1), gradient, hessian, 0, pb.Team(1))
    proposer = pb.registry.resolve("learner", name).prepare(data)
    rows = np.arange(0, len(y), 3)
    for columns in [1, 3], [0], [2, 3]:
        proposal = proposer.propose(gradient, hessian, pb.Sample(rows, np.array(columns), 1))
        assert set(proposal.step.splits["feature"]) == set(columns)
        counts = np.bincount(proposal.leaves[rows, 0])
        assert counts.min() >= 20
        means = np.bincount(proposal.leaves[rows, 0], y[rows]) / counts
        np.testing.assert_allclose(proposal.values[0], means, atol=1e-6)


@both
@pytest.mark.parametrize("X", [np.ones((60, 2)), np.full((60, 2), np.nan), np.eye(5), np.eye(1)])
def test_nothing_to_split(name, X, capfd):
    y = np.arange(len(X), dtype=float)
    np.testing.assert_allclose(boost(name, X, y, n_estimators=3).predict(X), y.mean(), atol=1e-6)
    assert capfd.readouterr() == ("", "")


@both
def test_several_classes(name):
    X, y = numbers()
    labels = np.digitize(y, [-1, 1])
    model = pb.BoostingClassifier(base_estimator=name, n_estimators=15, n_jobs=1).fit(X, labels)
    ours = pb.BoostingClassifier(n_estimators=15, n_jobs=1).fit(X, labels)
    assert model.evaluate(X, labels) == pytest.approx(ours.evaluate(X, labels), rel=0.05)


@both
def test_threads_change_nothing_and_nothing_is_printed(name, capfd):
    X, y = frame(6000)
    spec, y = f"{name}(colsample_bynode=0.7, subsample=0.8, max_leaves=400)", np.exp(y)
    for make, options in (pb.BoostingRegressor, {}), (pb.BoostingRegressorCV, {"cv": 3}):
        model = make(base_estimator=spec, n_estimators=3, random_state=0, **options)
        one, two = (model.set_params(n_jobs=n).fit(X, y).predict(X) for n in (1, 2))
        np.testing.assert_array_equal(one, two)
    assert capfd.readouterr() == ("", "")


@both
def test_the_public_checks(name):
    pb.testing.check_learner(name)


def test_contributions_equal_lightgbms():
    X, y = frame()
    theirs = native("lightgbm").fit(X, y).predict(X[:50], pred_contrib=True)
    ours = boost("lightgbm", X, y).explain(X[:50]).values
    np.testing.assert_allclose(ours, theirs[:, :-1], atol=1e-6)


def run(code, *args):
    done = subprocess.run([sys.executable, "-c", code, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
def test_a_forked_child_fits():
    code = """
import os, signal, numpy as np, plugboost as pb
X = np.random.default_rng(0).normal(size=(3000, 5))
mix = pb.BoostingRegressor(
    base_estimator=["lightgbm", "xgboost"], selection="cycle", n_estimators=4, n_jobs=2)
fit = lambda: mix.fit(X, X[:, 0]).predict(X)
before = fit()
if (child := os.fork()) == 0:
    signal.alarm(200)
    os._exit(0 if np.array_equal(fit(), before) else 1)
print(os.waitpid(child, 0)[1])
"""
    assert run(code) == "0\n"


def test_without_the_libraries(tmp_path):
    X, y = numbers()
    model = boost(["lightgbm", "xgboost"], X, y, selection="cycle")
    (tmp_path / "model").write_bytes(pickle.dumps((model, X, model.predict(X))))
    code = """
import pickle, sys
sys.modules["lightgbm"] = sys.modules["xgboost"] = None
model, X, expected = pickle.load(open(sys.argv[1], "rb"))
assert (model.predict(X) == expected).all()
try:
    model.set_params(base_estimator="xgboost").fit(X, expected)
except ImportError as error:
    print(error)
"""
    assert 'pip install ".[xgboost]"' in run(code, str(tmp_path / "model"))
