"""The default tree on categories with many levels, and on levels that it has not seen."""

import numpy as np
import pandas as pd
import pytest

import plugboost as pb

pytestmark = pytest.mark.filterwarnings("ignore:.*(unseen|not seen|never seen)")


def stores(n_levels, rows_each, effect):
    """Training rows and their targets, then new rows and their true means."""
    rng, n = np.random.default_rng(0), n_levels * rows_each
    store, x = rng.integers(n_levels, size=n + 3000), rng.normal(size=n + 3000)
    truth = x + effect * rng.normal(size=n_levels)[store]
    X = pd.DataFrame({"store": pd.Categorical(store), "x": x})
    return X[:n], truth[:n] + rng.normal(0, 0.5, n), X[n:], truth[n:]


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2))


@pytest.mark.parametrize("n_levels", [150, 1000])
@pytest.mark.parametrize(
    "params",
    [{}, {"loss": "l1"}, {"row_sampling": 0.7}, {"base_estimator": "tree(max_leaves=300)"}],
    ids=str,
)
def test_many_small_levels_are_learned(n_levels, params):
    X, y, new, truth = stores(n_levels, 9, 1.0)
    model = pb.BoostingRegressor(n_estimators=60, **params).fit(X, y)
    assert error(model, new, truth) < 0.42  # Without the store it is 1.


@pytest.mark.parametrize(("n_levels", "rows_each"), [(200, 25), (1000, 12), (300, 70)])
def test_ids_that_say_nothing_cost_little(n_levels, rows_each):
    X, y, new, truth = stores(n_levels, rows_each, 0.0)
    without = error(pb.BoostingRegressor().fit(X[["x"]], y), new[["x"]], truth)
    assert error(pb.BoostingRegressor().fit(X, y), new, truth) < without + 0.035


def test_more_classes_than_poolings_are_learned_from_small_levels():
    rng = np.random.default_rng(0)
    code = rng.integers(400, size=4000)
    X, y = pd.DataFrame({"zip": pd.Categorical(code)}), code % 20
    model = pb.BoostingClassifier(n_estimators=12).fit(X[:3500], y[:3500])
    assert model.score(X[3500:], y[3500:]) > 0.95


def test_pooled_levels_are_the_same_for_held_out_rows_a_file_and_a_warm_start(tmp_path):
    X, y, new, truth = stores(600, 9, 1.0)
    model = pb.BoostingRegressor(n_estimators=12).fit(X, y, eval_set=(new, truth))
    (curve,) = (own for name, own in model.history_.items() if name.startswith("eval"))
    assert curve[-1] == pytest.approx(model.evaluate(new, truth, "l2"))
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(pb.load(tmp_path / "model").predict(new), model.predict(new))
    warm = pb.BoostingRegressor(n_estimators=5, warm_start=True).fit(X, y)
    warm.set_params(n_estimators=12).fit(X, y)
    np.testing.assert_allclose(warm.predict(new), model.predict(new), atol=1e-6)


@pytest.mark.parametrize("n_missing", [0, 3])
@pytest.mark.parametrize(
    "values",
    [[10, 90], [10, 12, 90], [0, 5, 10, 90, 95, 100], [0, 100] * 10, [0, 100] * 150],
    ids=len,
)
def test_an_unseen_level_gets_about_the_average(values, n_missing):
    rng = np.random.default_rng(0)
    code, x = rng.integers(len(values), size=6000), rng.normal(size=6000)
    y = np.array(values)[code] + 3 * x + rng.normal(size=6000)
    X = pd.DataFrame(
        {"shop": np.where(np.arange(6000) < n_missing, None, code.astype(str)), "x": x}
    )
    model = pb.BoostingRegressor(n_estimators=50).fit(X, y)
    assert model.predict(X.assign(shop="new")).mean() == pytest.approx(y.mean(), abs=10)


def test_missing_values_that_mean_something_keep_their_own_value():
    shop = np.random.default_rng(0).choice(np.array(["a", "b", None]), 900, p=[0.45, 0.45, 0.1])
    X, y = pd.DataFrame({"shop": shop}), np.select([shop == "a", shop == "b"], [10.0, 20.0], 90.0)
    np.testing.assert_allclose(pb.BoostingRegressor().fit(X, y).predict(X), y, atol=0.1)
