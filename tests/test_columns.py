"""Columns that a warm start learns, and columns that a fit ignores."""

import pickle
import warnings

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb
from plugboost import toolkit
from plugboost.cli import main

pytestmark = pytest.mark.filterwarnings("error", "ignore:Column .* unseen")

N = 400
WORTH = {"a": 0, "b": 1, "c": -1, "A": 6, "d": -6, "e": 4}


def shops(seed, levels, late=False):
    """`size` and `note` are empty at first. "A" sorts before the levels that came earlier."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"shop": rng.choice([*levels, None], N), "x": rng.normal(size=N)})
    X["size"] = rng.normal(size=N) if late else np.nan
    X["note"] = rng.choice(["new", "old"], N) if late else None
    y = X.x + X.shop.map(WORTH).fillna(3) + 2 * X["size"].fillna(0) + 3 * (X.note == "new")
    return X, y.to_numpy(float)


FIRST, SECOND, THIRD = shops(0, "abc"), shops(1, "abAd", True), shops(2, "aAde", True)
ALL = shops(3, "abcAde", True)[0]
ALL.loc[:1, "size"] = np.inf, -np.inf


def regressor(learner="tree", **given):
    given = {"n_estimators": 6, "learning_rate": 0.5, "random_state": 0, "n_jobs": 1} | given
    return pb.BoostingRegressor(base_estimator=learner, warm_start=True, **given)


def go_on(model, X, y, more=12):
    return model.set_params(n_estimators=model.n_rounds_ + more).fit(X, y)


def reloaded(model, folder):
    model.save(folder / "model")
    return pb.load(folder / "model")


def said(function, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args, **kwargs)
    return [str(each.message) for each in caught]


def from_onnx(model, X):
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    X = X.assign(shop=X.shop.fillna("?"))
    feed = {each.name: X[[each.name]].to_numpy() for each in session.get_inputs()}
    return session.run(["prediction"], feed)[0].ravel()


LEARNERS = ["tree", "linear", "spline", "kernel", "lightgbm", "xgboost", Ridge()]
LEARNERS += [DecisionTreeRegressor(max_depth=4), ["tree", "linear", Ridge()]]


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_a_warm_start_learns_new_levels_and_columns_and_keeps_its_rounds(learner, tmp_path):
    model = regressor(learner).fit(*FIRST)
    for (X, y), from_file in (SECOND, False), (THIRD, True):
        before, n_kept = model.predict(ALL), len(model.learners_)
        model = reloaded(model, tmp_path) if from_file else pickle.loads(pickle.dumps(model))
        go_on(model, X[X.columns[::-1]], y)
        assert_allclose(list(model.iter_predict(ALL))[n_kept - 1], before, rtol=1e-9, atol=1e-9)
        assert model.score(X, y) > 0.95
    expected = model.predict(ALL)
    assert_array_equal(reloaded(model, tmp_path).predict(ALL), expected)
    assert_allclose(from_onnx(model, ALL), expected, atol=1e-6)
    found = toolkit.explain(model, ALL[2:6], None, 0)
    assert_allclose(found.values.sum(axis=1) + found.base_values, expected[2:6], atol=1e-6)
    assert model.feature_importances_.min() > 0


def test_foreign_steps_and_the_initial_prediction_do_not_see_what_was_added():
    model = regressor(KNeighborsRegressor(), init_estimator=KNeighborsRegressor()).fit(*FIRST)
    before = list(model.iter_predict(ALL, include_init=True))
    after = list(go_on(model, *SECOND, 1).iter_predict(ALL, include_init=True))
    assert_array_equal(after[:-1], before)


def test_the_model_that_chooses_keeps_its_rounds_too():
    model = regressor(["tree", Ridge()]).fit(*FIRST)
    chooser, before = model._chooser, model._chooser.predict(model.read(ALL)[0])
    stages = list(go_on(model, *SECOND)._chooser.stages(model.read(ALL)[0]))
    assert_allclose(stages[len(chooser.rounds)], before, atol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("learner", ["tree", "linear"])
def test_an_empty_column_among_floats_is_empty_too(convert, learner):
    (early, y_early), (late, y_late) = ((X[["x", "size"]].to_numpy(), y) for X, y in (FIRST, THIRD))
    model = regressor(learner).fit(convert(early), y_early)
    assert np.shares_memory(model.read(early)[0], early)
    before, as_text = model.predict(late), pickle.loads(pickle.dumps(model))
    go_on(model, sparse.csr_array(late), y_late)
    assert_allclose(list(model.iter_predict(sparse.csr_array(late)))[5], before, atol=1e-9)
    assert model.feature_importances_[1] > 0
    words = THIRD[0][["x", "shop"]].set_axis([0, 1], axis=1)
    assert go_on(as_text, words, y_late).score(words, y_late) > 0.6


def test_levels_that_a_file_left_out_come_back_under_their_own_codes(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1200), "c": [f"c{i % 40}" for i in range(1200)]})
    y = 100 * (X.x > 0) + (X.index % 40 < 20)
    model = regressor("stump", n_estimators=2).fit(X, y)
    loaded = reloaded(model, tmp_path)
    assert "c1" not in loaded.schema_.columns[1].levels
    assert_allclose(go_on(loaded, X, y).predict(X), go_on(model, X, y).predict(X))
    assert loaded.schema_.columns[1] == model.schema_.columns[1]
    assert model.feature_importances_[1] > 0


def test_a_level_is_not_new_for_being_spelt_as_a_float():
    X = pd.DataFrame({"c": pd.Categorical(np.arange(N) % 2)})
    later = pd.DataFrame({"c": np.arange(N) % 3 * 1.0})
    model = go_on(regressor().fit(X, X.c), later, later.c)
    assert model.schema_.columns[0].levels == ("0", "1", "2.0")
    assert model.score(later.astype(int), later.c) > 0.99


def test_a_failed_warm_start_leaves_the_model_as_it_was():
    class Failing(pb.Learner):
        def prepare(self, data):
            raise RuntimeError("broken")

    model = regressor().fit(*FIRST)
    before = model.predict(ALL)
    with pytest.raises(RuntimeError, match="broken"):
        go_on(model.set_params(base_estimator=Failing()), *SECOND)
    assert_array_equal(model.predict(ALL), before)
    assert model.schema_.columns[0].levels == ("a", "b", "c")


def test_a_column_that_was_empty_can_gain_a_constraint_unless_it_is_a_category():
    model = regressor(["tree", Ridge()], selection="cycle").fit(*FIRST)
    with pytest.raises(ValueError, match="'note', a category"):
        go_on(model.set_params(monotone={"note": 1}), *SECOND)
    go_on(model.set_params(monotone={"size": -1}), *SECOND)
    assert (model.predict(ALL.assign(size=1)) <= model.predict(ALL.assign(size=-1))).all()


@pytest.mark.parametrize("loss", ["l2", "poisson", "quantile"])
def test_rows_that_a_warm_start_begins_to_hold_out_are_not_rows_that_it_has_seen(loss):
    X, y = SECOND[0], np.abs(SECOND[1] + 3 * np.random.default_rng(0).normal(size=N))
    model = regressor("tree(min_samples_leaf=2)", loss=loss, n_estimators=10).fit(X, y)
    model.set_params(early_stopping_rounds=50, n_estimators=11)
    expected = clone(model).fit(X, y).history_["validation_loss"][11]
    with warnings.catch_warnings(action="ignore"):  # The further round may not be kept.
        assert model.fit(X, y).history_["validation_loss"][11] == pytest.approx(expected)


def test_a_warm_start_without_rounds_to_add_says_so_and_changes_nothing():
    model = regressor(["tree", "linear"], loss="poisson").fit(FIRST[0], FIRST[1] ** 2)
    before = dict(vars(model))
    (message,) = said(model.fit, SECOND[0], SECOND[1] ** 2)
    assert "n_estimators=6" in message
    assert all(value is before[name] for name, value in vars(model).items())


# Ids and free text

X, Y = SECOND
IDS = np.array([f"id{i}" for i in range(N)], dtype=object)
SENTENCES = np.array([f"the parcel was {i} days late" for i in range(N)], dtype=object)


@pytest.mark.parametrize("n_copies", [1, 3])
@pytest.mark.parametrize("stock", [0, 0.3, 0.8])
def test_ids_and_text_are_named_in_one_warning_however_they_repeat(n_copies, stock):
    text = np.where(np.arange(N) < stock * N, "fine", SENTENCES)
    rows = np.tile(np.arange(N), n_copies)
    table = X.assign(id=IDS, text=text, blank=None).iloc[rows]
    model = pb.BoostingRegressorCV(base_estimator="tree", n_estimators=2, cv=3)
    (message,) = said(model.fit, table, Y[rows], eval_set=(table, Y[rows]))
    assert "'id'" in message and "'text'" in message and "blank" not in message
    assert said(model.predict, table) == []
    assert b"id17" not in pickle.dumps(model) and b"days late" not in pickle.dumps(model)


def test_a_category_is_no_id_because_it_decides_the_whole_row():
    code = np.arange(1500) % 300
    table = pd.DataFrame({"zip": code.astype(str), "town": IDS[code], "region": code % 7})
    assert said(regressor().fit, table, code % 2) == []


def test_ids_stay_ids_in_a_small_batch_and_become_levels_once_they_repeat(tmp_path):
    model = regressor()
    assert len(said(model.fit, X.assign(id=IDS), Y)) == 1
    model = reloaded(model, tmp_path)
    assert len(said(go_on, model, X.assign(id=IDS)[:9], Y[:9])) == 1
    assert model.schema_.columns[-1].levels == ()
    assert said(go_on, model, X.assign(id=IDS[np.arange(N) % 2]), Y) == []
    assert model.schema_.columns[-1].levels == ("id0", "id1")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_compare_names_them_once(n_jobs):
    with joblib.parallel_config("threading"):
        found = said(pb.compare, regressor(), X.assign(id=IDS), Y, [Ridge()], 3, n_jobs=n_jobs)
    assert len(found) == 1 and "'id'" in found[0]


def test_the_command_line_names_them_once(tmp_path, capsys):
    X.assign(id=IDS, y=Y).to_csv(tmp_path / "rows.csv", index=False)
    given = ["fit", str(tmp_path / "rows.csv"), "--target", "y", "--out", str(tmp_path / "model")]
    with warnings.catch_warnings(action="always"):
        assert main([*given, "--rounds", "2"]) == 0
    assert capsys.readouterr().err.count("ignored: 'id'") == 1
