"""Monotone constraints hold for the whole model, on data that pull the other way."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import plugboost as pb

MONOTONE = {"up": 1, "down": -1}
TREES = ["tree(min_samples_leaf=5)", "lightgbm(min_samples_leaf=5)", "xgboost(min_samples_leaf=5)"]
MIX = [*TREES, "stump", "linear", "spline", "kernel(n_landmarks=20)", Ridge()]


def wavy(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    up, down, free = rng.uniform(-2, 2, (3, n_rows))
    kind = rng.choice(list("abc"), n_rows)
    y = up + np.sin(4 * up) - down + np.cos(5 * down) + up * free + (kind == "b") * down
    y += rng.normal(0, 0.5, n_rows)
    up[::11] = np.nan
    return pd.DataFrame({"kind": kind, "up": up, "free": free, "down": down}), y


def worst_breach(model, X):
    """The largest move against a constraint, over sweeps of each column from some rows."""
    grid = np.concatenate([[-np.inf, -1e9], np.linspace(-2.1, 2.1, 120), [1e9, np.inf]])
    rows = X[:30].loc[np.repeat(np.arange(30), len(grid))]
    breaches = []
    for name, direction in MONOTONE.items():
        raw = model.predict_raw(rows.assign(**{name: np.tile(grid, 30)})).reshape(30, -1)
        breaches.append(np.max(-direction * np.diff(raw)))
    return max(breaches)


def fit(cls=pb.BoostingRegressor, y=None, **params):
    X, target = wavy()
    defaults = {"n_estimators": 16, "learning_rate": 0.4, "monotone": MONOTONE, "random_state": 0}
    return cls(**defaults | params).fit(X, target if y is None else y(target)), X


def test_the_data_break_the_constraints_when_free():
    assert worst_breach(*fit(monotone=None)) > 0.1


@pytest.mark.parametrize("searcher", [None, "none", "newton", "scalar", "leaf"])
@pytest.mark.parametrize("loss", ["l2", "l1", "quantile(alpha=0.9)"])
@pytest.mark.parametrize("learner", TREES)
def test_every_tree_with_every_line_searcher(learner, loss, searcher):
    model, X = fit(base_estimator=learner, loss=loss, line_searcher=searcher, row_sampling=0.7)
    assert worst_breach(model, X) <= 1e-12
    assert model.feature_importances_[[1, 3]].min() > 0.03


LOSSES = {
    "value only": lambda y, raw: np.where(raw < y, 4, 1) * abs(y - raw),
    "not convex": lambda y, raw: np.log1p((y - raw) ** 2),
    "objective": lambda y, raw: (np.tanh(raw - y), 1 - np.tanh(raw - y) ** 2),
    "starboost": pb.losses.L1Loss(),
    **{name: name for name in ("huber", "expectile", "mape", "poisson", "gamma", "tweedie")},
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_mix_with_any_loss(name):
    model, X = fit(base_estimator=MIX, selection="cycle", loss=LOSSES[name], y=lambda y: y + 12)
    assert worst_breach(model, X) <= 1e-12
    assert len(set(model.learners_)) == len(MIX)


@pytest.mark.parametrize(
    "learner",
    [
        DecisionTreeRegressor(max_depth=4),
        DecisionTreeRegressor(max_depth=4, splitter="random"),
        RandomForestRegressor(3, max_depth=3),
        HistGradientBoostingRegressor(max_iter=2),
        lightgbm.LGBMRegressor(n_estimators=1, verbose=-1),
        XGBRegressor(n_estimators=1),
        "tree(max_leaves=100, min_samples_leaf=1, max_bins=16)",
        SVR(),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_any_regressor_as_the_learner(learner):
    model, X = fit(base_estimator=learner, loss="l1", n_estimators=4, col_sampling=0.8)
    assert worst_breach(model, X) <= 1e-12


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (pb.BoostingRegressor, {"base_estimator": MIX, "early_stopping_rounds": 5}),
        (pb.BoostingRegressor, {"init_estimator": Ridge()}),
        (pb.BoostingRegressor, {"init_estimator": PoissonRegressor(), "loss": "poisson"}),
        (pb.BoostingClassifier, {"base_estimator": MIX, "selection": "train"}),
        (pb.BoostingClassifier, {"loss": "focal"}),
        (pb.BoostingRanker, {"group": "kind"}),
        (pb.BoostingRegressorCV, {"cv": 2}),
        (pb.BoostingClassifierCV, {"cv": 2}),
    ],
)
def test_every_estimator(cls, params):
    assert worst_breach(*fit(cls, y=lambda y: (y > 0) * 1, **params)) <= 1e-12


def test_a_line_searcher_that_answers_at_random_cannot_break_them():
    class Wild(pb.LineSearcher):
        def search(self, line):
            values = getattr(line.proposal, "values", np.ones(1))
            return np.random.default_rng(0).normal(size=values.shape)

    model, X = fit(base_estimator=MIX, selection="cycle", line_searcher=Wild())
    assert worst_breach(model, X) <= 1e-12


def test_a_warm_start_keeps_them_or_is_refused():
    X, y = wavy()
    model = fit(warm_start=True)[0].set_params(n_estimators=24).fit(X, y)
    assert worst_breach(model, X) <= 1e-12
    free = fit(warm_start=True, monotone=None)[0]
    with pytest.raises(ValueError, match="monotone"):
        free.set_params(n_estimators=24, monotone=MONOTONE).fit(X, y)


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({"monotone": {"kind": 1}}, "'kind', a category"),
        ({"monotone": {"upp": 1}}, "Did you mean 'up'"),
        ({"monotone": {"up": 2}}, "1, -1 or 0"),
        ({"base_estimator": "kernel(columns=['up'])"}, "kernel.* no column"),
    ],
)
def test_what_cannot_be_honoured_is_refused(params, problem):
    with pytest.raises(ValueError, match=problem):
        fit(**params)


def test_accuracy_is_lightgbms_under_the_same_constraints():
    (X, y), (X_new, y_new) = wavy(3000), wavy(3000, seed=1)
    X, X_new = (each.astype({"kind": "category"}) for each in (X, X_new))
    ours = pb.BoostingRegressor(monotone=MONOTONE).fit(X, y)
    theirs = lightgbm.LGBMRegressor(monotone_constraints=[0, 1, 0, -1], verbose=-1, n_jobs=1)
    errors = [np.mean((m.predict(X_new) - y_new) ** 2) for m in (ours, theirs.fit(X, y))]
    assert errors[0] < 1.01 * errors[1]
