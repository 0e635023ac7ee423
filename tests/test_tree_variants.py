"""What `encoded`, `combined` and `symmetric` all promise."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import plugboost as pb

pytestmark = pytest.mark.filterwarnings("ignore:.*(unseen|not seen|never seen|no better than)")
LEARNERS = ["encoded(min_levels=2)", "combined(n_combined=8)", "symmetric(depth=4)"]
each_learner = pytest.mark.parametrize("learner", LEARNERS)


def table(n=900, seed=0):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n)).round(2)
    shop, kind = rng.integers(40, size=n), rng.integers(3, size=n)
    y = np.sin(shop) * (kind - 0.5) + np.sign(a - b) + 0.2 * rng.normal(size=n)
    X = pd.DataFrame({"a": a, "b": b, "shop": shop.astype(str), "kind": kind.astype(str)})
    X.loc[::11, "a"], X.loc[::13, "shop"] = np.nan, None
    return X.assign(noise=noise), y


def awkward():
    X = table(300, seed=1)[0]
    X.loc[:4, "b"], X.loc[5:8, "shop"] = [0.0, -0.0, np.inf, -np.inf, np.nan], "new"
    X.loc[9, "kind"], X.loc[10, ["a", "b", "noise"]] = None, 0.0
    return X


@each_learner
def test_it_keeps_the_contract(learner):
    pb.testing.check_learner(learner)


@pytest.fixture(scope="module", params=LEARNERS)
def folded(request):
    X, y = table()
    model = pb.BoostingClassifierCV(base_estimator=request.param, cv=2, n_estimators=8)
    return model.set_params(random_state=0).fit(X, np.digitize(y, [-0.7, 0.7]))


def test_packed_folds_predict_the_sum_of_their_steps(folded):
    X = awkward()
    *_, last = folded.iter_predict_proba(X)
    np.testing.assert_allclose(folded.predict_proba(X), last, atol=1e-12)
    np.testing.assert_allclose(folded.predict_proba(X[7:8]), last[7:8], atol=1e-12)


def test_a_file_and_a_pickle_predict_the_same(folded, tmp_path):
    X = awkward()
    folded.save(tmp_path / "model")
    for copy in pb.load(tmp_path / "model"), pickle.loads(pickle.dumps(folded)):
        np.testing.assert_array_equal(copy.predict_raw(X), folded.predict_raw(X))


def test_a_graph_predicts_the_same(folded):
    X = awkward()
    session = onnxruntime.InferenceSession(folded.to_onnx().SerializeToString())
    feed = {
        each.name: (
            X[[each.name]].fillna("") if "string" in each.type else X[[each.name]]
        ).to_numpy(object if "string" in each.type else float)
        for each in session.get_inputs()
    }
    np.testing.assert_allclose(
        session.run(["probabilities"], feed)[0], folded.predict_proba(X), atol=1e-9
    )


def test_explanations_add_up_and_pass_over_noise(folded):
    X = awkward()
    found = folded.explain(X)
    np.testing.assert_allclose(
        found.values.sum(axis=1) + found.base_values, folded.predict_raw(X), atol=1e-9
    )
    sizes = np.abs(found.values).mean(axis=(0, 2))
    assert sizes[-1] < 0.25 * sizes[:2].min()


@each_learner
@pytest.mark.parametrize(
    "loss", ["l1", "normal", "poisson", "cox", "lambdarank", lambda y, raw: abs(y - raw.round())]
)
def test_any_loss_falls_on_new_rows(learner, loss):
    X, y = table()
    y, params, cls = (y - y.min()).round(), {"loss": loss}, pb.BoostingRegressor
    if loss == "cox":
        y = np.c_[y + 1, np.arange(len(y)) % 5 > 0]
    elif loss == "poisson":
        X, params["offset"] = X.assign(noise=X["noise"] / 10), "noise"
    elif loss == "lambdarank":
        X, params["group"], cls = (
            X.assign(query=np.arange(len(y)) // 20),
            "query",
            pb.BoostingRanker,
        )
    model = cls(base_estimator=learner, n_estimators=15, random_state=0, **params)
    model.fit(X[:700], y[:700], sample_weight=np.linspace(0.5, 2, 700))
    predicted, truth = model.predict_raw(X[700:]).reshape(200, -1)[:, 0], y[700:].reshape(200, -1)
    assert np.corrcoef(predicted, truth[:, 0])[0, 1] * (-1 if loss == "cox" else 1) > 0.6


@each_learner
def test_it_is_kept_off_a_monotone_column(learner):
    X, y = table()
    model = pb.BoostingRegressor(
        base_estimator=[learner, "tree"], selection="cycle", monotone={"b": 1}, n_estimators=8
    ).fit(X, y)
    assert (model.predict(X.assign(b=2.0)) >= model.predict(X.assign(b=-2.0))).all()


@each_learner
def test_a_warm_start_from_a_file_goes_on_as_one_long_fit(learner, tmp_path):
    X, y = table()
    params = {"base_estimator": learner, "random_state": 0, "col_sampling": 0.7}
    pb.BoostingRegressor(n_estimators=5, **params).fit(X, y).save(tmp_path / "model")
    warm = pb.load(tmp_path / "model").set_params(n_estimators=10, warm_start=True).fit(X, y)
    long = pb.BoostingRegressor(n_estimators=10, **params).fit(X, y)
    np.testing.assert_allclose(warm.predict(X), long.predict(X), atol=1e-6)


@each_learner
@pytest.mark.parametrize("case", ["two rows", "constant", "empty", "huge", "one category", "ids"])
def test_a_degenerate_table_gives_finite_predictions(learner, case, tmp_path):
    X, y = table(200)
    X = {
        "two rows": X[1:3],
        "constant": X.assign(a=1.0, b=0.0, noise=np.inf, shop="x", kind="y"),
        "empty": X.assign(a=np.nan, shop=None),
        "huge": X.assign(a=X["a"] * 1e300, b=X["b"] * 1e-300),
        "one category": X[["shop"]],
        "ids": X.assign(shop=(X.index // 2).astype(str))[["shop"]],
    }[case]
    model = pb.BoostingRegressor(base_estimator=learner, n_estimators=3, col_sampling=0.3)
    model.fit(X, y[: len(X)]).save(tmp_path / "model")
    assert np.isfinite(pb.load(tmp_path / "model").predict(X)).all()
    assert np.isfinite(model.explain(X).values).all()
    model.to_onnx()
