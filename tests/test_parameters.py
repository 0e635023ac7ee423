"""Other libraries' parameters: converted estimators learn as they do, and errors translate."""

import inspect

import lightgbm
import numpy as np
import pytest
import xgboost
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

import plugboost as pb
from plugboost_lightgbm import LightGBM
from plugboost_lightgbm.parameters import to_estimator as from_lightgbm
from plugboost_trees import Tree, Trees
from plugboost_xgboost.parameters import to_estimator as from_xgboost

rng = np.random.default_rng(0)
N = 3000  # Rows to train on; as many again are for testing.
X = rng.normal(size=(2 * N, 4)).round(1)
signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
y = signal + rng.normal(size=2 * N)
weight = rng.uniform(0.2, 2, N)
TARGETS = {
    "numbers": y,
    "large": y * 1e5,
    "small": y * 1e-4,
    "rare": (signal + rng.logistic(size=2 * N) > 5.4) * 1,
    "two": (y > 1) * 1,
    "three": np.digitize(y, [-0.5, 1]),
    "counts": rng.poisson(np.exp(signal / 2)),
    "amounts": rng.gamma(2, np.exp(signal / 2)),
}


def lgbm(cls=LGBMRegressor, **given):
    return cls(**{"n_estimators": 15, "num_leaves": 8, "n_jobs": 1, "verbose": -1} | given)


def xgb(cls=XGBRegressor, **given):
    return cls(**{"n_estimators": 8, "n_jobs": 1} | given)


def convert(estimator):
    is_lightgbm = isinstance(estimator, lightgbm.LGBMModel)
    return pb.from_lightgbm(estimator) if is_lightgbm else pb.from_xgboost(estimator)


def damped(y_true, y_pred):
    return y_pred - y_true, np.full(len(y_true), 3.0)


CASES = [
    (lgbm(num_leaves=31), "numbers", None),
    (lgbm(LGBMClassifier, reg_lambda=10), "rare", None),
    (lgbm(LGBMClassifier, reg_lambda=1, min_child_weight=0.01), "two", 1e-2),
    (lgbm(LGBMClassifier, reg_lambda=1e5, reg_alpha=1e3), "two", 1e3),
    (lgbm(LGBMClassifier, reg_lambda=50, class_weight="balanced"), "three", 1),
    (lgbm(LGBMClassifier, boost_from_average=False), "three", None),
    (lgbm(objective="poisson", reg_lambda=300, max_delta_step=0.3), "counts", None),
    (lgbm(objective="poisson", poisson_max_delta_step=0.1, min_child_weight=400), "counts", 1),
    (lgbm(objective="tweedie", tweedie_variance_power=1.2, reg_lambda=100), "counts", None),
    (lgbm(objective="gamma", reg_lambda=100, n_estimators=50), "amounts", None),
    (lgbm(objective="mape"), "amounts", None),
    (lgbm(objective="mae", reg_lambda=300), "large", None),
    (lgbm(objective="quantile", alpha=0.7, min_child_weight=100), "small", None),
    (lgbm(objective="huber", alpha=2e4), "large", None),
    (lgbm(objective=damped, reg_lambda=300), "numbers", None),
    (lgbm(reg_alpha=3e6, min_split_gain=1e11), "large", None),
    (lgbm(subsample=0.01, mc=[1, -1, 0, 0]), "numbers", None),
    (lgbm(eta=0.1, min_data=400, num_round=5, **{"lambda": 200}), "numbers", None),
    (xgb(), "large", None),
    (xgb(), "small", None),
    (xgb(XGBClassifier), "rare", None),
    (xgb(XGBClassifier, scale_pos_weight=3, gamma=4, reg_alpha=2), "two", 1),
    (xgb(XGBClassifier), "two", 1e-2),
    (xgb(XGBClassifier, reg_lambda=40, min_child_weight=30), "three", None),
    (xgb(XGBClassifier, base_score=0.5, n_estimators=2), "rare", None),
    (xgb(objective="count:poisson", reg_lambda=100, gamma=3), "counts", None),
    (xgb(objective="count:poisson", max_delta_step=0.2), "counts", 1),
    (xgb(objective=damped), "numbers", None),
    (xgb(max_depth=0, max_leaves=9, grow_policy="lossguide", base_score=9), "numbers", None),
    (xgb(monotone_constraints="(1,0,0,-1)", max_depth=2), "numbers", None),
]


@pytest.mark.parametrize(("theirs", "target", "scale"), CASES)
def test_a_converted_estimator_learns_as_its_library_does(theirs, target, scale):
    """They agree to within 5% of what the library gains on the start, in and out of sample."""
    y, ours = TARGETS[target], convert(theirs)
    assert is_classifier(ours) == is_classifier(theirs)
    for model in ours, theirs:
        model.fit(X[:N], y[:N], sample_weight=scale and scale * weight)
    for rows in slice(N), slice(N, None):
        if is_classifier(ours):
            start = next(ours.iter_predict_proba(X[rows], include_init=True))
            answers = start, ours.predict_proba(X[rows]), theirs.predict_proba(X[rows])
            first, own, their = (log_loss(y[rows], p / p.sum(1)[:, None]) for p in answers)
        else:
            start = next(ours.iter_predict(X[rows], include_init=True))
            answers = start, ours.predict(X[rows]), theirs.predict(X[rows])
            first, own, their = (np.abs(y[rows] - p).mean() for p in answers)
        assert own == pytest.approx(their, rel=1e-6, abs=0.05 * abs(first - their))


@pytest.mark.parametrize("theirs", [lgbm(LGBMRanker, reg_lambda=5), xgb(XGBRanker, max_depth=3)])
def test_rankers_give_the_same_scores(theirs):
    grades, table = np.digitize(y[:N], [0, 1, 2]), np.c_[X[:N], np.arange(N) // 20]
    ours = convert(theirs).set_params(group=4).fit(table, grades).predict(table)
    expected = theirs.fit(X[:N], grades, group=[20] * (N // 20)).predict(X[:N])
    assert np.std(ours - expected) < 0.1 * np.std(expected)


@pytest.mark.parametrize("target", ["two", "three"])
def test_dicts_for_the_softmax(target):
    y = TARGETS[target]
    given = {"num_class": y.max() + 1, "lambda": 300, "max_depth": 2, "nthread": 1}
    params = given | {"objective": "softmax", "n_iter": 3, "verbose": -1}
    expected = lightgbm.train(params, lightgbm.Dataset(X, y)).predict(X)
    assert np.abs(from_lightgbm(params).fit(X, y).predict_proba(X) - expected).mean() < 1e-4
    params, matrix = given | {"objective": "multi:softprob"}, xgboost.DMatrix(X, y)
    expected = xgboost.train(params, matrix, 3).predict(matrix)
    model = from_xgboost(params | {"num_boost_round": 3}).fit(X, y)
    assert np.abs(model.predict_proba(X) - expected).mean() < 1e-4


def test_a_function_in_a_dict_is_a_native_objective():
    params = {"objective": lambda raw, data: damped(data.get_label(), raw), "num_trees": 5}
    expected = lightgbm.train(params | {"verbose": -1}, lightgbm.Dataset(X, y - y.mean()))
    ours = from_lightgbm(params).fit(X, y - y.mean())
    assert np.std(ours.predict(X) - expected.predict(X)) < 0.02 * np.std(ours.predict(X))


@pytest.mark.parametrize(
    ("read", "given", "expected"),
    [
        (from_lightgbm, {}, {"learning_rate": 0.1, "n_estimators": 100, "random_state": 0}),
        (from_lightgbm, {"subsample": 0.5}, {"row_sampling": 1}),
        (from_lightgbm, {"bagging": "0.5", "subsample_freq": 5}, {"row_sampling": 0.5}),
        (from_lightgbm, {"sub_feature": 0.5, "nthread": 0}, {"col_sampling": 0.5, "n_jobs": None}),
        (from_lightgbm, {"extra_trees": "true"}, {"base_estimator__random_thresholds": True}),
        (from_lightgbm, {"mc": "0,-1"}, {"monotone": {1: -1}}),
        (from_lightgbm, {"app": "binary", "unbalance": True}, {"class_weight": "minority"}),
        (from_lightgbm, {"app": "binary", "scale_pos_weight": 4}, {"class_weight": [1, 4]}),
        (from_lightgbm, {"metric": "kldiv", "device": "gpu"}, {"eval_metric": None}),
        (
            from_lightgbm,
            {"app": "binary", "metric": "auc,l2", "first_metric_only": True, "early_stopping": 7},
            {"eval_metric": ["auc", "brier"], "early_stopping_rounds": 7},
        ),
        (from_xgboost, {}, {"learning_rate": 0.3, "base_estimator__reg_lambda": 1}),
        (from_xgboost, {"seed": 5, "n_jobs": 2}, {"random_state": 5, "n_jobs": 2}),
        (from_xgboost, {"monotone_constraints": {"age": 1}}, {"monotone": {"age": 1}}),
        (from_xgboost, {"sampling_method": "gradient_based"}, {"sampler": "gradient"}),
        (from_xgboost, {"eval_metric": ["rmse", "mae"]}, {"eval_metric": ["mae", "rmse"]}),
        (
            from_xgboost,
            {"objective": "reg:expectileerror", "expectile_alpha": 0.8},
            {"loss__alpha": 0.8, "base_estimator__reg_lambda": 2, "learning_rate": 0.3},
        ),
    ],
)
def test_settings(read, given, expected):
    params = read(given).get_params()
    assert {name: params[name] for name in expected} == expected


def test_any_seed_of_lightgbms_changes_ours():
    seeds = [{}, {"seed": -1}, {"bagging_seed": 1}, {"bagging_seed": 2}]
    assert len({from_lightgbm(given).random_state for given in seeds}) == len(seeds)


@pytest.mark.parametrize(
    ("read", "given", "message"),
    [
        (from_lightgbm, {"num_leafs": 8}, "'num_leafs'. Did you mean"),
        (from_lightgbm, {"boosting_type": "dart"}, "boosting='dart'"),
        (from_lightgbm, {"path_smooth": 1, "linear_tree": True}, "linear_tree.*path_smooth=1"),
        (from_lightgbm, {"objective": "fair"}, "objective='fair'"),
        (from_lightgbm, {"max_bin": 511}, "max_bin=511"),
        (from_lightgbm, {"cat_feature": [0]}, "categorical_feature=.*categorical type"),
        (from_lightgbm, {"cat_smooth": 20}, "cat_smooth=20 .*learner 'lightgbm'"),
        (from_lightgbm, {"bagging_freq": 1, "neg_bagging": 0.1}, "neg_bagging_fraction"),
        (from_lightgbm, {"early_stopping": 5, "metric": "kldiv"}, "no 'kldiv' to stop on"),
        (from_lightgbm, {"early_stopping": 5, "metric": ["l1", "l2"]}, "first_metric_only"),
        (from_lightgbm, LGBMRegressor(class_weight="balanced"), "class_weight"),
        (from_lightgbm, LGBMClassifier(objective="poisson"), "in a classifier"),
        (from_xgboost, {"num_leaves": 8}, "Unknown parameter of XGBoost: 'num_leaves'"),
        (from_xgboost, {"booster": "gblinear"}, "booster='gblinear'"),
        (from_xgboost, {"objective": "binary:hinge"}, "objective='binary:hinge'"),
        (from_xgboost, {"max_leaves": 5}, "max_leaves=5.*lossguide"),
        (from_xgboost, {"colsample_bylevel": 0.5}, "colsample_bylevel=0.5"),
        (from_xgboost, {"tree_method": "exact"}, "tree_method='exact'"),
        (from_xgboost, {"scale_pos_weight": 2}, "scale_pos_weight=2"),
        (from_xgboost, XGBRegressor(missing=-999), "missing=-999"),
        (from_xgboost, xgboost.XGBRFRegressor(), "num_parallel_tree=100"),
    ],
)
def test_what_has_no_equivalent_is_refused_by_name_or_else_left_out(read, given, message):
    with pytest.raises(ValueError, match=message):
        read(given)
    model = read(given, strict=False).set_params(n_estimators=1)
    assert model.fit(X[:300], TARGETS["two"][:300]).n_rounds_ == 1


@pytest.mark.parametrize(
    ("read", "given", "message"),
    [
        (from_lightgbm, {"reg_lambda": -1}, "LightGBM's lambda_l2 must be a number at least 0"),
        (from_lightgbm, {"num_leaves": 7.5}, "num_leaves must be an integer"),
        (from_lightgbm, {"mc": [2]}, "direction in monotone_constraints: 2"),
        (from_lightgbm, XGBRegressor(), "one of its estimators"),
        (from_xgboost, {"eta": "fast"}, "XGBoost's learning_rate must be a number"),
        (from_xgboost, {"eta": 0.1, "learning_rate": 0.2}, "under two names"),
        (from_xgboost, {"objective": "reg:quantileerror"}, "needs quantile_alpha"),
    ],
)
def test_bad_values_are_named(read, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(given)


def test_a_boosters_full_parameters_pass():
    given = {"objective": "binary", "lambda_l2": 3, "num_iterations": 1, "verbose": -1}
    text = lightgbm.train(given, lightgbm.Dataset(X, TARGETS["two"])).model_to_string()
    model = from_lightgbm(lightgbm.Booster(model_str=text).params)
    assert model.base_estimator == from_lightgbm(given).base_estimator


def test_a_converted_model_saves_and_clones(tmp_path):
    model = convert(xgb(XGBClassifier, base_score=0.5, n_estimators=2)).fit(X, TARGETS["three"])
    model.save(tmp_path / "model")
    again = clone(pb.load(tmp_path / "model")).fit(X, TARGETS["three"])
    np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))


# LightGBM's names


def test_the_names_are_all_of_lightgbms():
    theirs = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    expected = {name: main for main, names in theirs.items() for name in names}
    of_estimators = {name: name for name in ("class_weight", "importance_type")}
    assert dict(pb.LIGHTGBM_NAMES) == expected | of_estimators


def test_an_overruled_alias_is_reported():
    with pytest.warns(UserWarning, match="learning_rate=0.1 overrules eta=0.5"):
        assert from_lightgbm(LGBMRegressor(eta=0.5)).learning_rate == 0.1


@pytest.mark.parametrize(
    "given",
    [
        {"eta": 0.5},
        {"lambda": 500},
        {"min_sum_hessian_per_leaf": 2000},
        {"min_hessian": 2000},
        {"max_leaves": 3, "num_round": 2},
    ],
    ids=str,
)
def test_aliases_in_a_wrapped_regressor_act_as_in_lightgbm(given):
    theirs = lgbm(n_estimators=3, **given)
    ours = pb.BoostingRegressor(None, theirs, n_estimators=1, learning_rate=1, line_searcher="none")
    np.testing.assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X), atol=1e-5)
    assert isinstance(ours.ensemble_.rounds[0][0].step, Trees)


def test_the_last_name_that_is_set_counts_in_a_learner():
    learner = pb.registry.resolve("learner", "lightgbm(lambda=1, min_sum_hessian_per_leaf=2)")
    assert isinstance(learner, LightGBM)
    assert learner.set_params(reg_lambda=5).params == {"lambda_l2": 5, "min_sum_hessian_in_leaf": 2}


WAYS = {
    "text": lambda name: pb.BoostingRegressor(base_estimator=f"tree({name}=1)").fit(X, y),
    "class": lambda name: Tree(**{name: 1}),
    "loss": lambda name: pb.losses.L2(**{name: 1}),
    "xgboost": lambda name: pb.registry.resolve("learner", f"xgboost({name}=1)"),
    "estimator": lambda name: pb.BoostingClassifier(**{name: 1}),
    "set_params": lambda name: pb.BoostingRegressor().set_params(**{name: 1}),
    "nested": lambda name: pb.BoostingRegressor().set_params(**{f"base_estimator__{name}": 1}),
    "mix": lambda name: pb.BoostingRegressorCV().set_params(**{f"base_estimator__{name}": 1}),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("name", "translation"),
    [
        ("num_leaves", r"is the tree's max_leaves: base_estimator='tree\(max_leaves="),
        ("min_child_samples", "is the tree's min_samples_leaf"),
        ("lambda_l2", "is the tree's reg_lambda"),
        ("bagging_fraction", "is the estimator's row_sampling"),
        ("objective", "is the estimator's loss"),
        ("num_iterations", "is the estimator's n_estimators"),
        ("path_smooth", "has no equivalent"),
    ],
)
def test_a_keyword_of_lightgbms_is_translated(way, name, translation):
    kind = TypeError if way in ("class", "loss", "estimator") else ValueError
    with pytest.raises(kind, match=f"LightGBM's {name} {translation}") as caught:
        WAYS[way](name)
    assert "Did you mean" not in str(caught.value)


def test_constructors_are_otherwise_as_python_makes_them():
    assert next(iter(inspect.signature(Tree).parameters)) == "max_leaves"
    assert next(iter(inspect.signature(pb.BoostingRegressor).parameters)) == "loss"
    assert not inspect.signature(pb.losses.L2).parameters
    with pytest.raises(TypeError, match="takes no arguments"):
        pb.losses.L2(3)
    with pytest.raises(TypeError, match="unexpected keyword argument 'leaves'"):
        Tree(leaves=3)
