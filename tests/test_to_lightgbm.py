"""Models of trees as LightGBM boosters, whose answers are LightGBM's own work."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import shap
from scipy import sparse
from shipping import PLAIN_LEARNERS, ByName, fit, table
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from test_imported_models import CODED, arrays, contributions, extreme, odd_rows, same

import plugboost as pb

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen in training")
TREES = {name: PLAIN_LEARNERS[name] for name in ("tree", "stump", "lightgbm", "xgboost")} | {
    "sklearn_tree": PLAIN_LEARNERS["sklearn_tree"],
    "forest": RandomForestRegressor(3, max_depth=3),
}


def new_rows():
    X = table(200, seed=1)[0]
    X.loc[:9, "town"], X.loc[10:14, "a"], X.loc[20, "a"] = "Fife", np.nan, np.inf
    return X.astype({"town": pd.CategoricalDtype(["Fife", "Ely", "Cork", "Bath", "Ayr", "Derry"])})


def assert_same_scores(model, X):
    booster = model.to_lightgbm()
    same(booster.predict(X, raw_score=True), model.predict_raw(X))
    same(booster.predict(X[:40], pred_contrib=True), contributions(model, X[:40]), 1e-6)
    return booster


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize("name", TREES)
def test_every_tree_learner(name, n_classes):
    (X, y), rows = table(), new_rows()
    y = y + 2 * X.town.isna() + 2 * X.b.isna()
    if n_classes:
        model = fit(TREES[name], X, np.digitize(y, [0, 2][: n_classes - 1]), pb.BoostingClassifier)
        expected = model.predict_proba(rows)[:, 1 if n_classes == 2 else slice(None)]
    else:
        model = fit(TREES[name], X, y, col_sampling=0.8)
        expected = model.predict(rows)
    same(assert_same_scores(model, rows).predict(rows), expected)


@pytest.mark.parametrize("name", ["tree", "lightgbm", "xgboost", "sklearn_tree"])
def test_rows_on_and_beside_each_threshold(name):
    X, y = arrays()
    model = fit(TREES[name], X, y)
    rows = odd_rows(model, X)
    rows[np.abs(rows) < 2e-35] = 0
    booster = assert_same_scores(model, rows)
    same(booster.predict(sparse.csr_matrix(X)), model.predict(sparse.csr_matrix(X)))


def test_a_view_that_fills_and_flags():
    class Plain(pb.Learner):
        """Grows trees on a view without missing values or categories."""

        def prepare(self, data):
            return pb.registry.resolve("learner", TREES["tree"]).prepare(data)

    X, y = table()
    model = fit(Plain(), X, y + 2 * X.town.isna() + 2 * X.b.isna())
    assert (model.ensemble_.terms[0].view.level != -1).any()
    same(model.to_lightgbm().predict(new_rows()), model.predict(new_rows()))


@pytest.mark.parametrize(
    "loss", ["poisson", "tweedie", "l1", "log_loss", lambda y, raw: (y - raw) ** 4]
)
def test_links_and_losses(loss):
    X, y = table()
    weights = np.random.default_rng(0).lognormal(0, 2, len(y)) * 1e-8
    model = pb.BoostingRegressor(loss, n_estimators=5).fit(
        X, 1 / (1 + np.exp(y)), sample_weight=weights
    )
    same(assert_same_scores(model, new_rows()).predict(new_rows()), model.predict(new_rows()))


def test_a_mix_held_to_columns_and_outputs():
    X, y = table()
    mix = ["tree(columns=['town', 'b'], outputs=[1])", "xgboost(outputs=[0])", "stump(outputs=[1])"]
    model = fit(mix, X, y, loss="normal")
    with pytest.warns(UserWarning, match="no normal link"):
        booster = assert_same_scores(model, new_rows())
    same(booster.predict(new_rows()), model.predict_raw(new_rows()))


@pytest.mark.parametrize("cls", [pb.BoostingRegressorCV, pb.BoostingClassifierCV])
def test_cv_models_in_shap_and_through_files(cls, tmp_path):
    (X, y), rows = table(), new_rows()
    model = fit(["tree", "stump"], X, np.digitize(y, [0, 2]), cls, cv=3)
    model.save(tmp_path / "model")
    booster = assert_same_scores(pb.load(tmp_path / "model"), rows)
    booster.save_model(tmp_path / "model.txt")
    for each in lgb.Booster(model_file=tmp_path / "model.txt"), pickle.loads(pickle.dumps(booster)):
        same(each.predict(rows, raw_score=True), model.predict_raw(rows))
    same(pb.from_lightgbm(tmp_path / "model.txt").predict_raw(rows), model.predict_raw(rows))
    found, ours = shap.TreeExplainer(booster)(rows), model.explain(rows)
    same(found.values, ours.values, 1e-6)
    same(found.base_values, ours.base_values, 1e-6)


def test_shap_walks_the_trees_itself_against_a_background():
    X, y = arrays()
    X = X.astype(np.float32)
    model = fit("tree", X, y)
    found = shap.TreeExplainer(model.to_lightgbm(), X[:30])(X[:20])
    same(found.values.sum(axis=1) + found.base_values, model.predict(X[:20]), 1e-5)


def test_iterations_are_rounds_and_lightgbm_trains_on():
    X, y = arrays()
    model = fit("tree", X, y)
    booster = model.to_lightgbm()
    same(booster.predict(X, num_iteration=3), list(model.iter_predict(X))[2])
    gains = booster.feature_importance("gain")
    same(gains / gains.sum(), model.feature_importances_, 1e-5)
    longer = lgb.train({"verbose": -1}, lgb.Dataset(X, y), 5, init_model=booster)
    assert np.std(longer.predict(X) - y) < np.std(model.predict(X) - y)


@pytest.mark.parametrize(
    "labels",
    [[30, -7, 2, 1], [0.5, 2.0, -1e-3, 7.25], [True, False], ["1", "x y", 'é"\n', "", "2.50"]],
    ids=str,
)
def test_levels_of_any_type_and_names_of_any_spelling(labels):
    rng = np.random.default_rng(0)
    codes = rng.integers(-1, len(labels), 300)
    names = ["a b", "a_b", 'x:"y"', "", "é=1"]
    X = pd.DataFrame(rng.normal(size=(300, 5)), columns=names)
    X["level"] = pd.Categorical.from_codes(codes, labels)
    model = fit("tree", X, np.sin(2 * codes) + X["a b"])
    booster = lgb.Booster(model_str=assert_same_scores(model, X).model_to_string())
    same(booster.predict(X), model.predict(X))
    assert booster.dump_model()["feature_names"] == ["a_b", "a_b_", "x__y_", "_", "é=1", "level"]


def test_levels_that_are_intervals():
    X, y = table()
    X = pd.DataFrame({"band": pd.cut(X.a, [-np.inf, -1, 0, 1, np.inf])})
    model = fit("tree", X, y)
    with pytest.warns(UserWarning, match="'band' are intervals"):
        booster = model.to_lightgbm()
    same(booster.predict(X.assign(band=X.band.cat.rename_categories(str))), model.predict(X))


def test_levels_that_a_warm_start_added():
    X, y = table()
    model = fit("xgboost", X, y + 3 * X.town.isna(), warm_start=True)
    X = X.assign(town=X.town.replace("Ayr", "Fife"))
    assert_same_scores(model.set_params(n_estimators=15).fit(X, y), new_rows())


@pytest.mark.filterwarnings("ignore:Columns of ids")
def test_levels_of_unused_columns_are_not_spelt_out():
    X, y = table()
    X["email"] = [f"person{row % 30}@example.org" for row in range(len(X))]
    X["id"] = [f"secret{row}" for row in range(len(X))]
    model = fit("tree(columns=['a', 'town', 'id'])", X, y)
    X = X.astype(dict.fromkeys(["town", "email", "id"], "category"))
    text = assert_same_scores(model, X).model_to_string()
    assert "Bath" in text and "person" not in text and "secret" not in text


@pytest.mark.parametrize("params", [{}, {"missing": 0}, CODED, CODED | {"missing": 0}], ids=str)
@pytest.mark.filterwarnings("ignore:In column 'x3'")
def test_a_model_from_xgboost(params):
    X, y = arrays()
    theirs = extreme(**params).fit(X, y)
    X[:20, 3] = 900
    same(assert_same_scores(pb.from_xgboost(theirs), X).predict(X), theirs.predict(X), 1e-5)


def test_no_rounds():
    X, y = table()
    assert_same_scores(
        fit("tree", X, np.digitize(y, [0, 2]), pb.BoostingClassifier, n_estimators=0), new_rows()
    )


def test_offsets_and_other_roles_are_left_out():
    X, y = table()
    model, rows = fit("tree", X, y, offset="noise", group="flag"), new_rows()
    with pytest.raises(ValueError, match=r"offset \['noise'\]"):
        model.to_lightgbm()
    booster = model.to_lightgbm(without_offset=True)
    same(booster.predict(rows[booster.feature_name()]) + rows.noise.values, model.predict(rows))


def test_an_initial_tree_is_kept():
    X, y = table()
    assert_same_scores(
        fit("tree", X, y, init_estimator=DecisionTreeRegressor(max_depth=2)), new_rows()
    )


def test_what_a_booster_cannot_hold_is_refused_by_name():
    X, y = table()
    dates = X.assign(a=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.a, "D"))
    for model, problem in [
        (fit(["tree", "spline"], X, y), "the learner spline"),
        (fit("tree", X, y, init_estimator=Ridge()), "the init_estimator"),
        (fit("tree", X, y, init_estimator=ByName()), "init_estimator"),
        (fit("tree", dates, y), "'a' holds times"),
        (fit("tree", X.assign(a=X.a * 1e-40), y), "'a' is split at a number below 1e-35"),
        (pb.from_xgboost(extreme(missing=-999).fit(*arrays())), "missing=-999"),
    ]:
        with pytest.raises(ValueError, match=problem):
            model.to_lightgbm()
    with pytest.raises(NotFittedError):
        pb.BoostingRegressor().to_lightgbm()
