"""Features in combination, judged by invariants: estimators, losses, learners and column roles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb

N = 300
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": rng.normal(size=N),
        "b": rng.uniform(0, 5, N),
        "kind": rng.choice(list("pqrs"), N),
        "gappy": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
    }
)
FULL = X.assign(base=rng.normal(0, 0.2, N), price=rng.uniform(1, 3, N), shop=rng.integers(0, 30, N))
ROLES = {"offset": "base", "extra": ["price"], "group": "shop"}
WEIGHT = rng.uniform(0.5, 2, N) * (rng.random(N) > 0.1)
SIGNAL = (0.8 * X.a + 0.6 * np.sin(1.5 * X.b) + 0.5 * (X.kind == "q")).to_numpy()
Y = SIGNAL + rng.normal(0, 0.3, N)
COUNTS = rng.poisson(np.exp(SIGNAL + 0.5))
GRADES = np.digitize(Y, [-0.4, 0.6])
SURVIVAL = np.column_stack([rng.exponential(np.exp(-SIGNAL)), rng.random(N) < 0.8])


def cost(y, pred, price):
    return price * np.where(pred < y, 3, 1) * abs(y - pred)


def make(cls, **given):
    return cls(**{"n_estimators": 10, "random_state": 0, "n_jobs": 1} | given)


R, C = pb.BoostingRegressor, pb.BoostingClassifier
RCV, CCV = pb.BoostingRegressorCV, pb.BoostingClassifierCV
RISING = {"monotone": {"b": 1}}
CROSSINGS = {
    "cv-own-loss": (RCV, Y, {"loss": cost} | RISING),
    "cv-quantiles": (RCV, Y, {"loss": "quantile(alpha=[0.1, 0.9])"}),
    "cv-counts": (RCV, COUNTS, {"loss": "negative_binomial", "base_estimator": "spline"}),
    "cv-cox": (RCV, SURVIVAL, {"loss": "cox", "base_estimator": ["lightgbm", "linear"]} | RISING),
    "cv-two-targets": (RCV, np.column_stack([Y, -2 * Y]), {"base_estimator": ["tree", Ridge()]}),
    "cv-focal": (CCV, np.where(Y > 0, "yes", "no"), {"loss": "focal"} | RISING),
    "cv-classes": (CCV, GRADES, {"offset": None, "base_estimator": ["stump", "kernel"]}),
    "cv-stack": (RCV, Y, {"loss": "student_t", "effort": "high", "cv": 2}),
    "ranker": (pb.BoostingRanker, GRADES, {"base_estimator": ["tree", "spline"]} | RISING),
    "student-t": (R, Y, {"loss": "student_t", "base_estimator": "kernel", "row_sampling": 0.7}),
}


@pytest.fixture(scope="module", params=CROSSINGS)
def crossed(request):
    """A model fitted with weights and all three roles, and its target."""
    cls, y, options = CROSSINGS[request.param]
    model = make(cls, **ROLES | options)
    return model.fit(FULL, y, (FULL[:99], y[:99], WEIGHT[:99]), sample_weight=WEIGHT), y


def answer(model, table):
    return (model.predict_proba if is_classifier(model) else model.predict)(table)


def test_it_learns_and_its_curve_is_that_of_the_model(crossed):
    model, y = crossed
    curve = model.history_["eval_loss"]
    assert curve[model.n_rounds_] < curve[0]
    assert_allclose(curve[model.n_rounds_], -pb.neg_loss(model, FULL[:99], y[:99], WEIGHT[:99]))


def test_rows_of_weight_zero_are_absent(crossed):
    model, y = crossed
    kept = WEIGHT > 0
    without = clone(model).fit(FULL[kept], y[kept], sample_weight=WEIGHT[kept])
    assert_allclose(answer(without, FULL), answer(model, FULL), atol=1e-9)


def test_stages_explanations_and_the_file_agree_with_predict(crossed, tmp_path):
    model, _ = crossed
    table = FULL.drop(columns=["price", "shop"])[:8]
    *_, last = (model.iter_predict_proba if is_classifier(model) else model.iter_predict)(table)
    assert_allclose(last, answer(model, table), atol=1e-9)
    model.save(tmp_path / "model")
    loaded = pb.load(tmp_path / "model")
    assert_array_equal(answer(loaded, table), answer(model, table))
    parts = loaded.explain(table)
    total = parts.values.sum(axis=1) + parts.base_values + parts.offset
    assert_allclose(total, model.predict_raw(table), atol=1e-6)


def test_onnx_agrees_with_predict(crossed):
    model, _ = crossed
    session = pytest.importorskip("onnxruntime").InferenceSession(
        model.to_onnx().SerializeToString()
    )
    feed = {given.name: FULL[[given.name]].to_numpy() for given in session.get_inputs()}
    (found,) = session.run(["probabilities" if is_classifier(model) else "prediction"], feed)
    assert_allclose(np.squeeze(found), answer(model, FULL), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("crossed", ["cv-own-loss", "cv-cox", "cv-focal", "ranker"], indirect=True)
def test_constraints_hold(crossed):
    scores = [crossed[0].predict_raw(FULL[:40].assign(b=b)) for b in np.linspace(-1, 6, 20)]
    assert np.diff(scores, axis=0).min() >= -1e-12


@pytest.mark.parametrize("crossed", ["cv-own-loss", "cv-cox", "ranker"], indirect=True)
def test_a_search_and_a_comparison_keep_the_roles(crossed):
    model, y = crossed
    search = GridSearchCV(
        model, {"learning_rate": [1e-4, 0.2]}, scoring=pb.neg_loss, cv=GroupKFold(2), refit=False
    ).fit(FULL, y, groups=FULL.shop, sample_weight=WEIGHT)
    assert search.best_params_ == {"learning_rate": 0.2}
    result = pb.compare(model, FULL, y, against=["lightgbm"], cv=2, sample_weight=WEIGHT).to_dict()
    assert result["plugboost"]["loss"] == pytest.approx(result["lightgbm"]["loss"], rel=0.5)


def test_roles_can_be_columns_of_a_sparse_matrix():
    table = FULL[["a", "b", "base", "price", "shop"]].to_numpy(copy=True)
    table[:, :2] *= np.abs(table[:, :2]) > 0.6
    model = make(RCV, loss=cost, base_estimator="tree", offset=2, extra={"price": 3}, group=4)
    found = clone(model).fit(sparse.csc_matrix(table), Y).predict(sparse.csr_array(table))
    assert_allclose(found, model.fit(table, Y).predict(table), atol=1e-9)


@pytest.mark.parametrize("init", [None, LinearRegression(), pb.init.MeanEstimator()])
@pytest.mark.parametrize("loss", ["huber", "expectile(alpha=[0.2, 0.8])", "normal", "student_t"])
def test_an_offset_in_the_targets_units_is_the_same_as_taking_it_off(loss, init):
    base = 1e4 + 20 * X.a.to_numpy() ** 2
    table, options = X.assign(base=base), {"loss": loss, "init_estimator": init, "n_estimators": 4}
    found = make(R, offset="base", **options).fit(table, Y + base).predict(table)
    assert_allclose((found.T - base).T, make(R, **options).fit(X, Y).predict(X), atol=2e-3)


@pytest.mark.parametrize("cls", [R, RCV])
@pytest.mark.parametrize("claims", [COUNTS, np.arange(N) == 5], ids=["many", "one"])
def test_a_mix_predicts_the_total_of_the_claims(cls, claims):
    model = make(cls, loss="poisson", base_estimator=["tree", "linear"], offset="base")
    found = model.fit(FULL, claims).predict(FULL)
    assert found.sum() == pytest.approx(claims.sum(), rel=1e-3)


def test_a_first_guess_does_not_count_exposure_twice():
    table = X.assign(base=1.5 * X.a)
    mean = np.exp(table.base + 0.3 * X.b)
    counts = np.random.default_rng(1).poisson(mean)
    guess = PoissonRegressor(alpha=0)
    model = make(R, loss="poisson", offset="base", init_estimator=guess, n_estimators=0)
    assert np.log(model.fit(table, counts).predict(table) / mean).std() < 0.1


def test_a_first_guess_below_zero_does_not_spoil_a_log_link():
    guessed, constant = (
        make(R, loss="gamma", init_estimator=init, n_estimators=0).fit(X, np.exp(Y))
        for init in (LinearRegression(), None)
    )
    assert guessed.evaluate(X, np.exp(Y)) < constant.evaluate(X, np.exp(Y))


def test_a_classifier_cannot_make_a_regressors_first_guess():
    with pytest.raises(TypeError, match="must be a regressor"):
        make(R, loss="poisson", init_estimator=LogisticRegression()).fit(X, COUNTS)


@pytest.mark.parametrize("init", [None, LogisticRegression()])
def test_a_class_that_a_fold_lacks_can_still_be_predicted(init):
    y = np.where(np.arange(N) < N - 40, GRADES + 1, 0)
    model = make(CCV, cv=KFold(3), base_estimator="stump", init_estimator=init).fit(X, y)
    assert model.predict_proba(X)[:, 0].mean() > 0.01
    assert model.history_["validation_loss"][0] < 3


def test_a_fold_of_one_class_does_not_sink_the_average():
    y = (np.arange(N) >= N // 4) & (Y > 0)
    model = make(CCV, cv=TimeSeriesSplit(3), n_estimators=0).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() > 0.03


@pytest.mark.filterwarnings("ignore:Only one class")
@pytest.mark.parametrize("metric", ["auc", "average_precision", roc_auc_score, log_loss])
def test_a_metric_copes_with_folds_that_lack_a_rare_class(metric):
    y = np.argsort(np.argsort(-Y)) < 3
    model = make(CCV, base_estimator="linear", eval_metric=metric).fit(X, y)
    assert np.isfinite(list(model.history_.values())[-1]).all()
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.8


def test_a_metric_of_labels_is_refused_with_its_own_reason():
    with pytest.raises(ValueError, match="average='binary'"):
        make(C, eval_metric=f1_score).fit(X, GRADES)


def test_an_empty_column_does_not_end_a_rival():
    plain, padded = (
        pb.compare(make(R), table, Y, against=["sklearn"], cv=2, random_state=0).to_dict()
        for table in (X, X.assign(empty=np.nan))
    )
    assert padded["sklearn"]["loss"] == pytest.approx(plain["sklearn"]["loss"])


def test_a_learners_own_constraint_is_refused_rather_than_undone():
    tree = DecisionTreeRegressor(monotonic_cst=[1, 0])
    with pytest.raises(ValueError, match="monotonic_cst"):
        make(R, loss="l1", base_estimator=tree).fit(X[["a", "b"]], Y)


def test_a_learners_parameter_without_its_prefix_gets_the_remedy():
    with pytest.raises(ValueError, match="base_estimator__max_depth"):
        make(R).set_params(max_depth=3)


def test_fixed_splits_inside_a_comparison_are_refused_with_the_cause():
    model = make(RCV, cv=list(KFold(2).split(X)))
    with pytest.raises(ValueError, match="only some rows"):
        pb.compare(model, X, Y, against=[])


@pytest.mark.parametrize(
    "labels",
    [
        np.r_[np.arange(4500) % 150, 150:180] * 7 + 10_000,
        np.r_[np.arange(1000) % 50, 50:200].astype(str),
    ],
    ids=["numbered", "text"],
)
def test_a_long_tail_of_classes_is_no_continuous_target(labels):
    model = make(C, n_estimators=0).fit(np.ones((len(labels), 1)), labels)
    assert_array_equal(model.classes_, np.unique(labels))
