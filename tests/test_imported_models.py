"""Models that LightGBM and XGBoost have trained, against those libraries' own answers."""

import json
import pickle
import warnings

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from scipy import sparse, special
from sklearn.base import clone
from test_onnx import assert_matches

import plugboost as pb

TOWNS = ["Ely", "Ayr", "Derry", "Bath", "Cork", "Unused"]


def arrays(n_rows=400, seed=0):
    """Numbers with zeros and gaps, codes with gaps and holes, a constant; and a target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    X[:, 1] *= rng.random(n_rows) < 0.6
    X[:, 3], X[:, 4] = rng.choice([0, 1, 2, 5, 40, 70], n_rows), 1
    y = X[:, 0] + X[:, 0] * X[:, 2] + 2 * (X[:, 1] == 0) + 2 * np.isin(X[:, 3], [0, 5, 70])
    for column in 1, 2, 3:
        gaps = rng.random(n_rows) < 0.12
        X[gaps, column], y[gaps] = np.nan, y[gaps] + column - 1.5
    return X, y - 1.5 + rng.normal(0, 0.1, n_rows)


def frame(n_rows=400, seed=0):
    X, y = arrays(n_rows, seed)
    rng = np.random.default_rng(seed + 100)
    town = pd.Categorical(rng.choice(np.array([*TOWNS[:5], None]), n_rows), TOWNS)
    size = pd.Categorical(rng.choice([30, 1, -7, 2], n_rows), [30, 1, -7, 2])
    y = y + 2 * town.isin(["Bath", "Ely"]) + 2 * town.isna() - 2 * size.isin([1, 30])
    return pd.DataFrame({"an x": X[:, 0], "town": town, "b": X[:, 2], "size": size}), y


def as_codes(X):
    codes = {name: X[name].cat.codes.where(X[name].notna()) for name in X.select_dtypes("category")}
    return X.assign(**codes).to_numpy(float)


def odd_rows(model, X, *more):
    """Rows on and beside each threshold, in both precisions, and with every awkward number."""
    edges = np.concatenate(
        [[0], *(term.step.splits["threshold"] for term in model.ensemble_.terms)]
    )
    edges = np.concatenate([edges, edges.astype(np.float32)])
    edges = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    odd = [0, -0.0, 1e-36, -1e-36, 1e-50, np.nan, np.inf, -np.inf, 1e305, -1e305, -1, -0.5, 2.7, 3]
    odd += [5 - 1e-12, 1000, 3e9, *more]
    rng = np.random.default_rng(0)
    rows = X[rng.integers(len(X), size=4000)]
    for pool in edges, odd:
        chosen = rng.random(rows.shape) < 0.3
        rows[chosen] = rng.choice(pool, chosen.sum())
    return rows


def light(cls=lgb.LGBMRegressor, **params):
    usual = {"n_estimators": 6, "num_leaves": 12, "min_child_samples": 5, "learning_rate": 0.3}
    return cls(**usual | {"min_data_per_group": 5, "verbose": -1, "n_jobs": 1} | params)


def extreme(cls=xgb.XGBRegressor, **params):
    return cls(
        **{"n_estimators": 6, "max_depth": 4, "enable_categorical": True, "n_jobs": 1} | params
    )


def same(ours, theirs, tolerance=1e-9):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, tolerance, tolerance)


def close(ours, theirs):
    same(ours, theirs, 1e-5)


def shipped(model, tmp_path):
    """The model, and what comes back from a pickle and from a file."""
    model.save(tmp_path / "model")
    return model, pickle.loads(pickle.dumps(model)), pb.load(tmp_path / "model")


def contributions(model, X):
    """As the libraries lay them out: by row and output, with the base value last."""
    found = model.explain(X)
    values = np.concatenate([found.values, found.base_values[:, None]], axis=1)
    return np.moveaxis(values, 1, -1).reshape(len(values), -1)


CODED = {"feature_types": ["q", "q", "q", "c", "q"]}
LIGHT = [
    {},
    {"zero_as_missing": True},
    {"use_missing": False},
    {"max_bin": 1000, "min_data_in_bin": 1, "num_leaves": 300, "min_child_samples": 1},
    {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0},
    {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
    {"reg_sqrt": True},
    {"min_child_samples": 1000},
    {"min_split_gain": 150, "colsample_bytree": 0.4},
]
EXTREME = [
    {},
    CODED,
    CODED | {"max_cat_to_onehot": 100},
    CODED | {"missing": 0},
    CODED | {"missing": -1},
    {"missing": -999.1},
    {"missing": np.inf},
    {"tree_method": "exact", "gamma": 8, "max_depth": 7, "enable_categorical": False},
    {"tree_method": "approx", "max_bin": 1000},
    {"booster": "dart", "rate_drop": 0.5},
    {"num_parallel_tree": 3, "subsample": 0.6},
    {"gamma": 1e9},
]


@pytest.mark.parametrize("codes", [[], [3]])
@pytest.mark.parametrize("params", LIGHT, ids=str)
def test_lightgbm_on_awkward_numbers(params, codes, tmp_path):
    X, y = arrays()
    theirs = light(**params).fit(X, y, categorical_feature=codes).booster_
    model = pb.from_lightgbm(theirs)
    rows = odd_rows(model, X)
    for each in shipped(model, tmp_path):
        same(each.predict(rows), theirs.predict(rows))
    same(model.predict(rows[:1]), theirs.predict(rows[:1]))
    same(model.predict(sparse.csr_matrix(X)), theirs.predict(sparse.csr_matrix(X)))
    same(model.to_lightgbm().predict(rows), theirs.predict(rows))
    assert_matches(model, rows)
    n_averaged = 6 if params.get("boosting_type") == "rf" else 1
    same(contributions(model, rows[:50]), theirs.predict(rows[:50], pred_contrib=True) / n_averaged)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("params", EXTREME, ids=str)
def test_xgboost_on_awkward_numbers(params, tmp_path):
    X, y = arrays()
    missing = params.get("missing", np.nan)
    X = np.where(np.isnan(X) & (np.arange(len(X)) % 2 == 0)[:, None], missing, X)
    theirs = extreme(**params).fit(X, y)
    model = pb.from_xgboost(theirs)
    rows = odd_rows(model, X, missing, np.float32(missing))
    for each in shipped(model, tmp_path):
        close(each.predict(rows), theirs.predict(rows))
    close(model.predict(rows[:1]), theirs.predict(rows[:1]))
    close(model.predict(sparse.csr_matrix(X)), theirs.predict(sparse.csr_matrix(X)))
    assert_matches(model, rows)
    matrix = xgb.DMatrix(X[:50], missing=missing, feature_types=params.get("feature_types"))
    close(contributions(model, X[:50]), theirs.get_booster().predict(matrix, pred_contribs=True))


def test_a_wide_sparse_table_stays_sparse():
    rng = np.random.default_rng(0)
    X = sparse.hstack([sparse.random(600, 5, 0.4, rng=rng), sparse.csr_array((600, 100_000))])
    X = sparse.csr_matrix(X)
    y = X[:, :5].toarray() @ [1, 2, 3, 4, 5] + 9 * (X[:, 0].toarray()[:, 0] == 0)
    theirs = extreme(n_estimators=3).fit(X, y)
    model = pb.from_xgboost(theirs)
    close(model.predict(X), theirs.predict(X))
    assert sparse.issparse(model.read(X)[0])


def test_a_frame_of_sparse_columns_holds_zeros_for_xgboost():
    X, y = arrays()
    X = pd.DataFrame(np.nan_to_num(X), columns=list("abcde"))
    theirs = extreme().fit(X, y)
    close(pb.from_xgboost(theirs).predict(X.astype(pd.SparseDtype(float, 0))), theirs.predict(X))


def test_lightgbm_rounds_an_array_of_integers():
    rng = np.random.default_rng(0)
    X = 2**31 + 512 * rng.integers(20, size=(300, 1))
    theirs, rows = light().fit(X, rng.normal(size=300)).booster_, 2**31 + np.arange(9999)[:, None]
    same(pb.from_lightgbm(theirs).predict(rows), theirs.predict(rows))


@pytest.mark.parametrize(
    "objective", ["poisson", "gamma", "tweedie", "cross_entropy", "mape", "huber", "l1", "binary"]
)
def test_lightgbm_links_and_training_on(objective):
    X, y = arrays()
    y = {"binary": 1.0 * (y > 0)}.get(objective, special.expit(y))
    theirs = light(objective=objective).fit(X, y)
    model = pb.from_lightgbm(theirs)
    same(model.predict(X), theirs.predict(X))
    before = model.evaluate(X, y)
    assert model.set_params(warm_start=True, n_estimators=12).fit(X, y).evaluate(X, y) < before


@pytest.mark.parametrize(
    "objective",
    [
        "count:poisson",
        "reg:gamma",
        "reg:tweedie",
        "reg:logistic",
        "survival:cox",
        "reg:absoluteerror",
        "reg:pseudohubererror",
        "reg:squaredlogerror",
    ],
)
def test_xgboost_links(objective):
    X, y = arrays()
    theirs = extreme(objective=objective).fit(X, special.expit(y))
    close(pb.from_xgboost(theirs).predict(X), theirs.predict(X))
    close(pb.from_xgboost(theirs.get_booster()).predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("n_classes", "params"),
    [
        (2, {}),
        (2, {"sigmoid": 0.37}),
        (2, {"objective": "multiclass", "num_class": 2}),
        (2, {"objective": "cross_entropy"}),
        (3, {}),
        (3, {"objective": "multiclassova", "sigmoid": 1.7}),
        (3, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
    ],
    ids=str,
)
def test_lightgbm_classes(n_classes, params, tmp_path):
    X, y = frame()
    labels = np.array(["no", "yes", "maybe"])[np.digitize(y, [0, 2][: n_classes - 1])]
    theirs = light(lgb.LGBMClassifier, **params).fit(X, labels)
    for model in shipped(pb.from_lightgbm(theirs), tmp_path):
        assert model.predict(X).tolist() == theirs.predict(X).tolist()
        same(model.predict_proba(X), theirs.predict_proba(X))
    assert_matches(model, X.rename(columns={"an x": "an_x"}))
    if params.get("objective") != "cross_entropy":
        same(pb.from_lightgbm(theirs.booster_).predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize(
    ("n_classes", "params"),
    [
        (2, {"base_score": 0.9999}),
        (2, {"objective": "multi:softprob", "num_class": 2}),
        (3, {"num_parallel_tree": 2}),
        (3, {"objective": "multi:softmax"}),
        (3, {"multi_strategy": "multi_output_tree"}),
    ],
    ids=str,
)
def test_xgboost_classes(n_classes, params):
    X, y = arrays()
    labels = np.digitize(y, [0, 2][: n_classes - 1])
    theirs = extreme(xgb.XGBClassifier, **params).fit(X, labels)
    for model in map(pb.from_xgboost, [theirs, theirs.get_booster()]):
        close(model.predict_proba(X), theirs.predict_proba(X))
        assert model.predict(X).tolist() == theirs.predict_proba(X).argmax(axis=1).tolist()


@pytest.mark.parametrize("objective", ["binary:logitraw", "binary:hinge"])
def test_xgboost_classifiers_without_probabilities_warn(objective):
    X, y = arrays()
    theirs = extreme(xgb.XGBClassifier, objective=objective).fit(X, y > 0)
    with pytest.warns(UserWarning, match=objective):
        model = pb.from_xgboost(theirs)
    close(model.predict_raw(X), raw := theirs.predict(X, output_margin=True))
    assert model.predict(X).tolist() == (raw > 0).tolist()


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_xgboost_targets_and_labels(strategy):
    X, y = arrays()
    Y = np.column_stack([y, X[:, 0] + 5, -y])
    theirs = extreme(multi_strategy=strategy).fit(X, Y)
    model = pb.from_xgboost(theirs)
    close(model.predict(X), theirs.predict(X))
    assert model.score(X, Y) < model.set_params(warm_start=True, n_estimators=9).fit(X, Y).score(
        X, Y
    )
    theirs = extreme(xgb.XGBClassifier, multi_strategy=strategy).fit(X, np.nanmean(Y, 0) < Y)
    close(pb.from_xgboost(theirs.get_booster()).predict(X), theirs.predict_proba(X))
    with pytest.raises(ValueError, match="several labels"):
        pb.from_xgboost(theirs)


def test_xgboost_quantiles_train_on():
    X, y = arrays()
    theirs = extreme(objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55]).fit(X, y)
    model = pb.from_xgboost(theirs.get_booster())
    close(model.predict(X), theirs.predict(X))
    before = model.evaluate(X, y)
    assert model.set_params(warm_start=True, n_estimators=12).fit(X, y).evaluate(X, y) < before


def test_custom_objectives():
    def cubic(y, raw):
        return raw - y + 0.01 * (raw - y) ** 3, 1 + 0.03 * (raw - y) ** 2

    X, y = arrays()
    for read, make in (pb.from_lightgbm, light), (pb.from_xgboost, extreme):
        theirs = make(objective=cubic).fit(X, y)
        model = read(theirs)
        close(model.predict(X), theirs.predict(X))
        model.set_params(warm_start=True, n_estimators=12).fit(X, y)
        assert model.score(X, y) > theirs.score(X, y)


@pytest.mark.parametrize(
    ("params", "name"), [({"objective": "fair"}, "fair"), ({"reg_sqrt": True}, "reg_sqrt")]
)
def test_a_loss_without_an_equivalent_is_never_replaced_by_the_default(params, name):
    X, y = arrays()
    model = pb.from_lightgbm(light(**params).fit(X, y))
    with pytest.raises(TypeError, match=name):
        model.set_params(warm_start=True, n_estimators=9).fit(X, y)


@pytest.mark.parametrize("named", [False, True])
def test_rankers_train_on_with_a_group_column(named, tmp_path):
    X, y = frame() if named else arrays()
    grades, query = np.digitize(y, [0, 1, 2]), np.arange(len(y)) // 20
    wider = X.assign(query=query) if named else np.column_stack([query, X])
    for read, theirs in [
        (pb.from_lightgbm, light(lgb.LGBMRanker).fit(X, grades, group=[20] * 20)),
        (pb.from_xgboost, extreme(xgb.XGBRanker).fit(X, grades, qid=query)),
    ]:
        model = read(theirs)
        assert isinstance(model, pb.BoostingRanker)
        close(model.predict(X), theirs.predict(X))
        model.set_params(warm_start=True, n_estimators=9, group="query" if named else 0)
        for each in shipped(model.fit(wider, grades), tmp_path):
            close(list(each.iter_predict(wider))[5], theirs.predict(X))
            assert each.n_rounds_ == 9


def test_a_feature_cannot_become_a_group():
    X, y = frame()
    model = pb.from_lightgbm(light().fit(X, y)).set_params(warm_start=True, n_estimators=9)
    with pytest.raises(ValueError, match="beside them"):
        model.set_params(group="b").fit(X.assign(other=1), y)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_frames_are_matched_by_names_and_levels(library, tmp_path):
    X, y = frame()
    read, make = (pb.from_lightgbm, light) if library == "lightgbm" else (pb.from_xgboost, extreme)
    theirs = make().fit(X, y)
    new = frame(seed=1)[0]
    expected = theirs.predict(new)
    reordered = new.assign(
        town=new.town.cat.set_categories(sorted(TOWNS[:5])),
        size=new["size"].cat.set_categories([2, 99, 1, 30, -7]),
    )
    plain = new.astype({"town": object, "size": int})
    for model in shipped(read(theirs), tmp_path):
        for rows in new, reordered, plain.iloc[:, ::-1], pl.from_pandas(plain), as_codes(new):
            close(model.predict(rows), expected)
        close(model.predict(new[:1]), expected[:1])
    same(model.to_lightgbm().predict(reordered), model.predict(new))
    with pytest.warns(UserWarning, match="unseen"):
        found = model.predict(new.assign(town=pd.Categorical(["Fife"] * len(new))))
    close(found, theirs.predict(new.assign(town=new.town.where(new.town == "Unused"))))
    with pytest.raises(TypeError, match="'b' held numbers"):
        model.predict(new.assign(b=new["size"]))


def test_an_invalid_code_of_a_named_level():
    X, y = frame()
    rows = as_codes(X)
    rows[:9, 1], rows[9:20, 1] = -1, 77
    theirs = light().fit(X, y).booster_
    same(pb.from_lightgbm(theirs).predict(rows), theirs.predict(rows))
    with pytest.raises(ValueError, match="codes of its levels"):
        pb.from_xgboost(extreme().fit(X, y)).predict(rows)


@pytest.mark.parametrize("declared", ["auto", ["town", "size", "code"], []])
def test_lightgbm_categories_that_it_splits_as_numbers(declared, tmp_path):
    X, y = frame()
    X = X.assign(size=X["size"].cat.as_ordered(), code=arrays()[0][:, 3])
    theirs = light().fit(X, y, categorical_feature=declared)
    new = X.assign(size=X["size"].cat.reorder_categories([1, 2, 30, -7]))
    for model in shipped(pb.from_lightgbm(theirs), tmp_path):
        same(model.predict(new), theirs.predict(new))
        same(model.predict(as_codes(X)), theirs.predict(new))
    same(model.to_lightgbm().predict(new), theirs.predict(new))
    with pytest.raises(ValueError, match="2 columns of categories"):
        model.predict(new.astype({"size": int}))
    assert model.set_params(warm_start=True, n_estimators=9).fit(new, y).score(X, y) > theirs.score(
        X, y
    )


@pytest.mark.filterwarnings("ignore:The model knows the levels")
def test_xgboost_levels_that_are_not_ascii():
    X, y = frame()
    X["town"] = X.town.cat.rename_categories({"Ely": "Évry", "Bath": "Łódź"})
    theirs = extreme().fit(X, y)
    close(pb.from_xgboost(theirs).predict(X), theirs.predict(X))


def test_an_xgboost_file_without_names_of_levels(tmp_path):
    X, y = frame()
    theirs = extreme().fit(X, y)
    saved = json.loads(theirs.get_booster().save_raw("json"))
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)
    (tmp_path / "old.json").write_text(json.dumps(saved))
    model = pb.from_xgboost(tmp_path / "old.json")
    with pytest.warns(UserWarning, match="same order"):
        close(model.predict(X.assign(size=X["size"].cat.codes)), theirs.predict(X))
        with pytest.raises(TypeError, match="'size' only by their codes"):
            model.predict(X)


def test_early_stopping_and_files(tmp_path):
    X, y = frame()
    noise = [(X, np.random.default_rng(0).permutation(y) + y)]
    theirs = extreme(n_estimators=50, learning_rate=1, early_stopping_rounds=3)
    theirs.fit(X[:100], y[:100], eval_set=noise, verbose=False)
    booster = theirs.get_booster()
    assert theirs.best_iteration + 1 < booster.num_boosted_rounds()
    theirs.save_model(tmp_path / "estimator.ubj")
    booster.save_model(tmp_path / "booster.json")
    for source in theirs, tmp_path / "estimator.ubj":
        close(pb.from_xgboost(source).predict(X), theirs.predict(X))
    for source in booster, str(tmp_path / "booster.json"):
        close(pb.from_xgboost(source).predict(X), booster.inplace_predict(X))

    params = {"learning_rate": 1, "early_stopping_round": 3, "verbose": -1, "min_data_in_leaf": 2}
    data = lgb.Dataset(X[:100], y[:100])
    booster = lgb.train(
        params, data, 50, [data.create_valid(*noise[0])], keep_training_booster=True
    )
    assert booster.best_iteration < booster.current_iteration()
    booster.save_model(path := tmp_path / "model.txt")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    for model in map(pb.from_lightgbm, [booster, path, str(path)]):
        same(model.predict(X), booster.predict(X))
        assert model.n_rounds_ == model.n_estimators == booster.best_iteration


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_warm_start_goes_on_as_the_library_would(library):
    rng = np.random.default_rng(0)
    X = rng.integers(20, size=(600, 3)).astype(float)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 100 + rng.normal(0, 0.1, 600)
    read, make = (pb.from_lightgbm, light) if library == "lightgbm" else (pb.from_xgboost, extreme)
    theirs, longer = (make(n_estimators=n, reg_lambda=7).fit(X, y) for n in (4, 8))
    for source in theirs, theirs.booster_ if library == "lightgbm" else theirs.get_booster():
        model = read(source).set_params(warm_start=True, n_estimators=8).fit(X, y)
        same(model.predict(X), longer.predict(X), 1e-4)
    same(clone(model).fit(X, y).predict(X), longer.predict(X), 1e-4)


def cost(y, raw, price):
    return price * np.abs(y - raw)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_training_on_in_a_mix_with_new_levels_and_ones_own_loss(library, tmp_path):
    X, y = arrays()
    if library == "lightgbm":
        theirs = light(monotone_constraints=[1, 0, 0, 0, 0]).fit(X, y, categorical_feature=[3])
        model = pb.from_lightgbm(theirs)
    else:
        model = pb.from_xgboost(theirs := extreme(**CODED).fit(X, y))
    importances = model.feature_importances_
    new, target = arrays(seed=1)
    new[:80, 3], target[:80] = 9, target[:80] + 4
    wider = np.column_stack([new, np.full(len(new), 2.0)])
    model.set_params(warm_start=True, n_estimators=14, loss=cost, extra={"price": 5})
    model.set_params(base_estimator=["tree", "linear"], random_state=0).fit(wider, target)
    for each in shipped(model, tmp_path):
        close(list(each.iter_predict(wider))[5], theirs.predict(new))
        assert np.abs(each.predict(wider) - target)[:80].mean() < 2
    assert_matches(model, wider)
    assert model.learners_[:6] == ["imported"] * 6
    assert (model.feature_importances_[:5] > importances / 10)[importances > 0].all()


def test_a_mix_on_the_rows_that_the_library_has_seen():
    X, y = arrays()
    theirs = light(n_estimators=60).fit(X, y)
    mix = {"warm_start": True, "n_estimators": 63, "base_estimator": ["tree", "xgboost"]}
    model = pb.from_lightgbm(theirs).set_params(**mix).fit(X, y)
    assert len(model.learners_) == 63 and model.score(X, y) > theirs.score(X, y)
    with pytest.warns(UserWarning, match="imported rounds were trained on them"):
        pb.from_lightgbm(theirs).set_params(**mix, selection="held_out", random_state=0).fit(X, y)


def test_raw_logits_train_on_under_the_log_loss():
    X, y = arrays()
    theirs = extreme(xgb.XGBClassifier, objective="binary:logitraw").fit(X, y > 1).get_booster()
    model = pb.from_xgboost(theirs)
    before = model.evaluate(X, 1 * (y > 1))
    assert before == pytest.approx(
        np.logaddexp(0, theirs.inplace_predict(X) * (1 - 2 * (y > 1))).mean()
    )
    model.set_params(warm_start=True, n_estimators=9).fit(X, 1 * (y > 1))
    assert model.evaluate(X, 1 * (y > 1)) < before


def test_a_file_leaves_out_the_levels_of_an_unused_column(tmp_path):
    X, y = frame()
    X["email"] = pd.Categorical([f"person{row}@example.org" for row in range(len(X))])
    theirs = light().fit(X, y)
    model = shipped(pb.from_lightgbm(theirs), tmp_path)[-1]
    assert b"person" not in (tmp_path / "model").read_bytes()
    same(model.predict(X), theirs.predict(X))
    same(model.predict(as_codes(X)), theirs.predict(X))


def test_importances_are_the_shares_of_gain():
    X, y = frame()
    theirs = light(importance_type="gain").fit(X, y)
    gains = theirs.feature_importances_
    same(pb.from_lightgbm(theirs).feature_importances_, gains / gains.sum(), 1e-5)
    theirs = extreme(importance_type="total_gain").fit(X, y)
    close(pb.from_xgboost(theirs).feature_importances_, theirs.feature_importances_)


def test_unfitted_sources_give_unfitted_models():
    for model in pb.from_lightgbm(lgb.LGBMRegressor()), pb.from_xgboost(xgb.XGBClassifier()):
        assert not hasattr(model, "ensemble_")


def test_what_has_no_equivalent_is_refused_by_name():
    X, y = arrays()
    share = special.expit(y)
    with warnings.catch_warnings(action="ignore"):
        linear = xgb.XGBRegressor(booster="gblinear", n_estimators=2).fit(X, y)
    for read, theirs, name in [
        (pb.from_lightgbm, light(linear_tree=True).fit(X, y), "linear_tree"),
        (pb.from_lightgbm, light(objective="xentlambda").fit(X, share), "cross_entropy_lambda"),
        (pb.from_lightgbm, light(lgb.LGBMClassifier, objective="l2").fit(X, y > 0), "regression"),
        (pb.from_xgboost, linear, "gblinear"),
    ]:
        with pytest.raises(ValueError, match=name):
            read(theirs)


def test_bad_sources(tmp_path):
    X, y = frame()
    text, path = light().fit(X, y).booster_.model_to_string(), tmp_path / "model"
    for content, problem in [
        ("", "not a model"),
        (text[: len(text) // 2], "cut short"),
        (text[:-200], "cut short"),
        (text[:-10], "not a valid model"),
        (text.replace("Tree=2", "Bush=2"), "lacks some of its trees"),
        (text.replace("left_child=", "left_child=0 "), "is damaged"),
        (text.replace("split_feature=", "split_feature=9"), "is damaged"),
        (text.replace("right_child=", "right_child=9"), "is damaged"),
    ]:
        path.write_text(content)
        with pytest.raises(ValueError, match=problem):
            pb.from_lightgbm(path)
    for content in "", text, '{"learner": {', "{}":
        path.write_text(content)
        with pytest.raises(ValueError, match="XGBoost cannot load"):
            pb.from_xgboost(path)
    for read, other in (pb.from_lightgbm, extreme()), (pb.from_xgboost, light()):
        with pytest.raises(TypeError, match=type(other).__name__):
            read(other)
        with pytest.raises(FileNotFoundError):
            read(tmp_path / "absent")


def test_another_packages_converter(monkeypatch):
    class Counter:
        @staticmethod
        def write(model, factor):
            return factor * model.n_rounds_

    entry = pb.registry.Entry("converter", "counter", Counter, "other", "1")
    model = pb.BoostingRegressor(n_estimators=2).fit(*arrays())
    monkeypatch.setattr(pb.registry, "entries", lambda kind: (entry,))
    assert model.to_library("counter", factor=3) == 6
    with pytest.raises(ValueError, match="'counter' of other cannot read"):
        pb.from_library("counter", {})
