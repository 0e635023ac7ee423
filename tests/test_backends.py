"""Each backend's score in `compare` equals that of its library, called by hand."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import PredefinedSplit

import plugboost as pb

BACKENDS = ["lightgbm", "xgboost", "sklearn"]
CATBOOST_LOSSES = None, "tweedie", "cox", "focal", "l1", "quantile(alpha=[0.1, 0.9])"
N, ROUNDS = 900, 15
TRAIN, TEST = np.arange(600), np.arange(600, N)
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 3)), columns=list("abc"))
X["kind"] = pd.Categorical.from_codes(RNG.integers(0, 6, N), list("uvwxyz"))
SIGNAL = (X["a"] + np.sin(2 * X["b"]) + X["kind"].cat.codes % 2).to_numpy()
Y = SIGNAL + RNG.normal(0, 0.5, N)
COUNTS = RNG.poisson(np.exp(SIGNAL / 2))
WEIGHT = RNG.uniform(0.5, 2, N)
X.loc[::11, "b"] = np.nan


def run(model, y, against, table=X, **options):
    model.set_params(n_jobs=1, random_state=0)
    result = pb.compare(model, table, y, against, cv=[(TRAIN, TEST)], **options)
    assert not result.errors
    return result.to_dict()


def by_hand(name, classifier=False, **params):
    if name == "lightgbm":
        kind = lightgbm.LGBMClassifier if classifier else lightgbm.LGBMRegressor
        return kind(**{"n_estimators": ROUNDS, "n_jobs": 1, "verbose": -1} | params)
    if name == "xgboost":
        kind = xgboost.XGBClassifier if classifier else xgboost.XGBRegressor
        size = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "max_bin": 255}
        rest = {"learning_rate": 0.1, "reg_lambda": 0, "enable_categorical": True, "n_jobs": 1}
        return kind(**{"n_estimators": ROUNDS} | size | rest | params)
    kind = HistGradientBoostingClassifier if classifier else HistGradientBoostingRegressor
    return kind(max_iter=ROUNDS, **params)


LEAF = {"min_child_weight": 20 * WEIGHT[TRAIN].mean()}
UNDAMPED = {"objective": "poisson", "poisson_max_delta_step": 1e-9, "max_delta_step": 30}
CASES = {
    "l2": (
        Y,
        lambda *at, **weights: metrics.mean_squared_error(*at, **weights) / 2,
        [{}, LEAF, {}],
    ),
    "quantile(alpha=0.8)": (
        Y,
        lambda *at, **weights: metrics.mean_pinball_loss(*at, alpha=0.8, **weights),
        [
            {"objective": "quantile", "alpha": 0.8},
            {"objective": "reg:quantileerror", "quantile_alpha": 0.8, **LEAF},
            {"loss": "quantile", "quantile": 0.8},
        ],
    ),
    "poisson": (
        COUNTS,
        lambda *at, **weights: metrics.mean_poisson_deviance(*at, **weights) / 2,
        [UNDAMPED, {"objective": "count:poisson"}, {"loss": "poisson"}],
    ),
}


def xgboost_steps(found, y=None, weight=None):
    """What the result says XGBoost got to make our steps. tests/test_matching.py checks those."""
    params = found["xgboost"]["params"]
    steps = {name: params.get(name, 0) for name in ("min_child_weight", "max_delta_step")}
    start = {} if y is None else {"base_score": np.average(y[TRAIN], weights=weight[TRAIN])}
    return steps | start | {"learning_rate": params["eta"]}


@pytest.mark.parametrize("loss", CASES)
def test_regression(loss):
    y, score, params = CASES[loss]
    found = run(pb.BoostingRegressor(loss, n_estimators=ROUNDS), y, BACKENDS, sample_weight=WEIGHT)
    models = {name: by_hand(name, **own) for name, own in zip(BACKENDS, params, strict=True)}
    if loss == "poisson":
        models["xgboost"].set_params(**xgboost_steps(found, y, WEIGHT))
    models["plugboost"] = pb.BoostingRegressor(loss, n_estimators=ROUNDS, random_state=0)
    for name, model in models.items():
        model.fit(X.iloc[TRAIN], y[TRAIN], sample_weight=WEIGHT[TRAIN])
        expected = score(y[TEST], model.predict(X.iloc[TEST]), sample_weight=WEIGHT[TEST])
        assert found[name]["loss"] == pytest.approx(expected, rel=1e-5), name


@pytest.mark.parametrize("cuts", [[0.5], [0, 1]])
def test_classification(cuts):
    y = np.digitize(Y, cuts)
    found = run(pb.BoostingClassifier(n_estimators=ROUNDS), np.array(list("pqr"))[y], BACKENDS)
    for name in BACKENDS:
        model = by_hand(name, classifier=True)
        if name == "xgboost":
            model.set_params(**xgboost_steps(found))
        elif name == "sklearn" and len(cuts) > 1:
            model.set_params(learning_rate=0.1 * 2 / 3)
        model.fit(X.iloc[TRAIN], y[TRAIN])
        expected = metrics.log_loss(y[TEST], model.predict_proba(X.iloc[TEST]))
        assert found[name]["loss"] == pytest.approx(expected, rel=1e-5), name
        assert found[name]["metrics"]["accuracy"] == model.score(X.iloc[TEST], y[TEST])


def test_settings_and_keywords_reach_the_library():
    model = pb.BoostingRegressor(
        base_estimator="tree(max_leaves=7, min_samples_leaf=5, l2=2)",
        n_estimators=ROUNDS,
        learning_rate=0.3,
        row_sampling=0.7,
        col_sampling=0.5,
        monotone={"b": 1},
    )
    found = run(model, Y, {"own": "lightgbm(max_bin=20, reg_alpha=1)"})["own"]
    theirs = by_hand(
        "lightgbm", num_leaves=7, min_child_samples=5, reg_lambda=2, learning_rate=0.3,
        subsample=0.7, subsample_freq=1, colsample_bytree=0.5, monotone_constraints=[0, 1, 0, 0],
        max_bin=20, reg_alpha=1, random_state=0,
    ).fit(X.iloc[TRAIN], Y[TRAIN])  # fmt: skip
    expected = np.mean((theirs.predict(X.iloc[TEST]) - Y[TEST]) ** 2) / 2
    assert found["loss"] == pytest.approx(expected, rel=1e-6)
    assert found["unmatched"] == ["Set by you: max_bins=20, lambda_l1=1."]


@pytest.mark.parametrize("refit", [False, True])
def test_early_stopping_on_the_rows_that_the_model_holds_out(refit):
    split = PredefinedSplit(np.where(TRAIN < 450, -1, 0))
    options = {"early_stopping_rounds": 5, "validation": split, "refit": refit}
    found = run(pb.BoostingRegressor(learning_rate=0.4, **options), Y, "lightgbm")["lightgbm"]
    train, held = (lightgbm.Dataset(X.iloc[rows], Y[rows]) for rows in np.split(TRAIN, [450]))
    params = {"learning_rate": 0.4, "verbose": -1, "num_threads": 1}
    stop = [lightgbm.early_stopping(5, verbose=False)]
    theirs = lightgbm.train(params, train, valid_sets=[held], callbacks=stop)
    assert found["n_rounds"] == theirs.best_iteration < 50
    if refit:
        everything = lightgbm.Dataset(X.iloc[TRAIN], Y[TRAIN])
        theirs = lightgbm.train(params, everything, theirs.best_iteration)
    expected = np.mean((theirs.predict(X.iloc[TEST]) - Y[TEST]) ** 2) / 2
    assert found["loss"] == pytest.approx(expected, rel=1e-6)


def only_custom(name):
    class OnlyCustom(type(pb.registry.resolve("backend", name))):
        def built_in(self, task):
            return None

    return OnlyCustom()


def test_offsets():
    log_exposure = np.log(WEIGHT**2)
    y = np.random.default_rng(1).poisson(np.exp(SIGNAL / 2 + log_exposure))
    model = pb.BoostingRegressor("poisson", n_estimators=ROUNDS, offset="exposure")
    found = run(model, y, BACKENDS, X.assign(exposure=log_exposure))
    base = log_exposure + np.log(y[TRAIN].sum() / np.exp(log_exposure[TRAIN]).sum())
    train, test = X.iloc[TRAIN], X.iloc[TEST]
    light = by_hand("lightgbm", **UNDAMPED).fit(train, y[TRAIN], init_score=base[TRAIN])
    xgb = by_hand("xgboost", objective="count:poisson", **xgboost_steps(found))
    xgb.fit(train, y[TRAIN], base_margin=base[TRAIN])
    rates = by_hand("sklearn", loss="poisson")
    rates.fit(train, (y / WEIGHT**2)[TRAIN], sample_weight=WEIGHT[TRAIN] ** 2)
    for name, predicted in {
        "lightgbm": light.predict(test) * np.exp(base[TEST]),
        "xgboost": xgb.predict(test, base_margin=base[TEST]),
        "sklearn": rates.predict(test) * WEIGHT[TEST] ** 2,
    }.items():
        expected = metrics.mean_poisson_deviance(y[TEST], predicted) / 2
        assert found[name]["loss"] == pytest.approx(expected, rel=1e-5), name


@pytest.mark.parametrize(
    ("name", "function", "rounds", "tolerance"),
    [
        ("l2", lambda y, raw: (y - raw) ** 2 / 2, ROUNDS, 1e-4),
        ("l1", lambda y, raw: np.abs(y - raw), 60, 0.05),
        ("quantile(alpha=0.9)", lambda y, raw: np.maximum(9 * (y - raw), raw - y) / 10, 60, 0.25),
    ],
)
@pytest.mark.parametrize("scale", [1, 1e5])
def test_a_custom_objective_is_near_the_built_in(name, function, rounds, tolerance, scale):
    backends = {name: only_custom(name) for name in BACKENDS[:2]}
    built_in, custom = (
        run(
            pb.BoostingRegressor(loss, n_estimators=rounds, early_stopping_rounds=10),
            (Y + 50) * scale,
            against,
            sample_weight=WEIGHT,
        )
        for loss, against in ((name, BACKENDS[:2]), (function, backends))
    )
    for backend in BACKENDS[:2]:
        assert custom[backend]["objective"] == "custom" != built_in[backend]["objective"]
        assert custom[backend]["loss"] < built_in[backend]["loss"] * (1 + tolerance)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (pb.BoostingRegressor("normal"), Y),
        (pb.BoostingRegressor("normal"), Y * 1e4),
        (pb.BoostingRegressor("huber"), Y),
        (pb.BoostingRegressor("tweedie"), COUNTS),
        (pb.BoostingRegressor("negative_binomial"), COUNTS),
        (pb.BoostingRegressor("quantile(alpha=[0.1, 0.9])"), Y),
        (pb.BoostingRegressor("expectile(alpha=[0.1, 0.9])"), Y),
        (pb.BoostingRegressor("l1", monotone={"a": 1}), Y),
        (pb.BoostingRegressor(), np.column_stack([Y, COUNTS])),
        (pb.BoostingRegressor("cox"), np.column_stack([np.exp(-Y), WEIGHT > 0.8])),
        (pb.BoostingClassifier("focal"), np.digitize(Y, [0, 1])),
        (pb.BoostingRanker(group="query"), np.digitize(Y, [0, 1, 2])),
    ],
)
def test_every_kind_of_loss_is_learned(model, y):
    table = X.assign(query=np.arange(N) % 20 + np.arange(N) // 300 * 20)
    untrained = run(model.set_params(n_estimators=0), y, [], table)["plugboost"]["loss"]
    model.set_params(n_estimators=40, early_stopping_rounds=10)
    rivals = BACKENDS[:2] + ["catboost"] * (model.loss in CATBOOST_LOSSES)
    found = run(model, y, rivals, table)
    for name in rivals:
        assert untrained - found[name]["loss"] > 0.55 * (untrained - found["plugboost"]["loss"]) > 0


def test_sparse_and_infinite_values():
    table = np.nan_to_num(X[["a", "b", "c"]].to_numpy())
    table[table[:, 0] > 2, 0], table[np.abs(table) < 0.3] = np.inf, 0
    for given in table, sparse.csr_array(table):
        found = run(pb.BoostingRegressor(n_estimators=ROUNDS), Y, [*BACKENDS, "catboost"], given)
        for name in found:
            assert found[name]["loss"] == pytest.approx(found["plugboost"]["loss"], rel=0.1)
