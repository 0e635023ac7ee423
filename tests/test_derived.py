"""Trees on target statistics, and on numbers in combination."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import plugboost as pb
from plugboost_derived import encoding

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(unseen|not seen|never seen|ids or free text|no better than)"
)


def data_of(X, levels, y, copies=None):
    gradient, free = (y.mean() - y)[:, None], np.zeros(X.shape[1], np.int8)
    arrays = np.array(levels), free, None, np.ones(1), gradient, np.ones_like(gradient)
    return pb.Data(X.astype(float), *arrays, 0, pb.Team(1), copies=lambda: copies)


def shops(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(300, size=n), rng.integers(3, size=n)]
    return X, np.sin(X[:, 0]) + 0.3 * rng.normal(size=n)


def looked_up(statistics, X):
    out = np.empty((len(statistics.parents), len(X)))
    statistics.write(np.ascontiguousarray(X.T, float), out)
    return out


def test_stored_statistics_are_those_of_pandas_on_enough_rows():
    X, y = shops()
    statistics, _ = encoding.encode(data_of(X, [300, 3], y), 16, 1)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": (y - y.mean()) / y.std()})
    frame["a"] = frame["a"].where(frame.groupby("a")["y"].transform("size") >= 2, -1)
    found = looked_up(statistics, X)
    for first, keys, least in (0, ["a"], 2), (2, ["a", "b"], 5):
        total, count = (frame.groupby(keys)["y"].transform(how) for how in ("sum", "size"))
        expected = np.rint([2 * np.log2(count), 16 * total / (count + 2)])
        np.testing.assert_array_equal(
            found[first : first + 2], np.where(count >= least, expected, 0)
        )
    assert 0.05 < np.mean(count >= 5) < 0.5


def test_neither_a_rows_target_nor_its_copies_reach_its_own_statistics():
    X, y = shops()
    first = np.tile(np.arange(len(y)), 3)
    _, seen = encoding.encode(data_of(X[first], [300, 3], y[first], first), 16, 1)
    for row in range(0, 40, 2):  # Swapping two targets leaves their mean and spread alone.
        swapped = y.copy()
        swapped[[row, row + 1]] = y[[row + 1, row]]
        _, other = encoding.encode(data_of(X[first], [300, 3], swapped[first], first), 16, 1)
        np.testing.assert_array_equal(other[:, first == row], seen[:, first == row])
        assert (other != seen).any() or row
    assert np.corrcoef(seen[1], y[first])[0, 1] > 0.5


def test_no_statistic_is_one_heavy_rows_target():
    X, y = np.arange(200)[:, None] // 10, np.random.default_rng(0).normal(size=200)
    y[:10], weight = [3, *[0] * 9], np.r_[1e6, np.ones(10), np.full(9, 1e-6), np.ones(180)]
    data = data_of(X, [20], y)
    derivatives = {name: getattr(data, name) * weight[:, None] for name in ("gradient", "hessian")}
    statistics, _ = encoding.encode(replace(data, weight=weight, **derivatives), 16, 0)
    assert 0 < looked_up(statistics, X)[1, 0] / 16 < 1.5
    assert statistics.levels_read(0).tolist() == [0, *range(2, 20)]


def test_a_row_with_copies_is_still_one_row():
    X, y = shops()
    rows = np.r_[np.arange(len(y)), np.zeros(6, int)]
    frame = pd.DataFrame(X[rows].astype(str)).assign(x=np.sqrt(rows))
    frame.loc[rows == 0, 0] = "only me"
    frame.columns = ["shop", "kind", "x"]
    model = pb.BoostingRegressor(base_estimator="encoded", n_estimators=5).fit(frame, y[rows])
    own = frame[:1]
    assert model.predict(own) == model.predict(own.assign(shop="new"))


@pytest.mark.parametrize("rows_each", [1, 2, 4])
def test_ids_are_not_spelt_out(rows_each, tmp_path):
    X, y = shops()
    X = pd.DataFrame({"x": y, "mail": [f"patient{i // rows_each}" for i in range(len(y))]})
    y = np.random.default_rng(1).normal(size=len(y))
    model = pb.BoostingRegressor(base_estimator="encoded", n_estimators=20).fit(X, y)
    assert b"patient" not in model.to_onnx().SerializeToString()
    assert not any(pb.toolkit.needed_levels(model.schema_, model.ensemble_)[1])


def test_a_pair_of_categories_is_learned_where_neither_says_anything():
    rng = np.random.default_rng(0)
    codes = rng.integers(25, size=(9000, 2))
    truth = rng.normal(size=(25, 25))[tuple(codes.T)]
    X, y = pd.DataFrame(codes.astype(str), columns=["a", "b"]), truth + rng.normal(0, 0.3, 9000)
    model = pb.BoostingRegressor(base_estimator="encoded", n_estimators=40).fit(X[:8000], y[:8000])
    assert model.score(X[8000:], truth[8000:]) > 0.9


@pytest.mark.parametrize(
    "combine", [np.subtract, np.add, np.multiply, np.divide], ids=lambda f: f.__name__
)
def test_a_threshold_on_a_combination_is_found_among_many_columns(combine):
    X = np.random.default_rng(0).lognormal(size=(2000, 12))
    value = combine(X[:, 3], X[:, 8])
    y = value > np.median(value)
    model = pb.BoostingClassifier(base_estimator="combined(max_leaves=2)", n_estimators=1)
    assert model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.98
    assert set(np.flatnonzero(model.feature_importances_)) == {3, 8}


def test_the_parent_that_moves_a_combination_gets_its_credit():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    model = pb.BoostingRegressor(base_estimator="combined", n_estimators=40).fit(X, X @ [1, -1])
    assert np.abs(model.explain(X[:200]).values - X[:200] * [1, -1]).mean() < 0.05
