"""scikit-learn's ways inside a model and around it: nested parameters, routing, a first model."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from skops.io import dumps, get_untrusted_types

import plugboost as pb
from plugboost import toolkit

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:Column .* unseen", "ignore:Columns of ids"
)

N = 240
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "town": rng.choice(["Oslo", "Lima", "Pune"], N),
        "floor": pd.Categorical(rng.choice([10, 2, 3], N)),
        "x": rng.normal(size=N),
        "price": rng.uniform(1, 2, N),
        "note": [f"{word} n{i}" for i, word in enumerate(rng.choice(["good", "bad"], N))],
    }
)
Y = 2 * (TABLE.town == "Oslo") + TABLE.x + TABLE.note.str.contains("good") + TABLE.price
Y = (Y + (TABLE.floor == 10) + rng.normal(size=N) / 3).to_numpy(float)
NUMBERS, WEIGHT = TABLE[["x", "price"]].to_numpy(), rng.integers(3, size=N) * TABLE.price.to_numpy()
QUICK = {"n_estimators": 4, "random_state": 0, "n_jobs": 1}
ESTIMATORS = [pb.BoostingRegressor, pb.BoostingClassifier, pb.BoostingRanker]
ESTIMATORS += [pb.BoostingRegressorCV, pb.BoostingClassifierCV]


def regressor(cls=pb.BoostingRegressor, **given):
    return cls(**QUICK | given)


def reloaded(model, folder):
    model.save(folder / "model")
    parts = [term.step.estimator for term in model.ensemble_.table_init]
    return pb.load(folder / "model", trusted=get_untrusted_types(data=dumps(parts)))


# Nested parameters


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_parameters_set_to_their_own_values_or_refused_change_nothing(cls):
    for model in cls(), cls().set_params(base_estimator__max_leaves=9, eval_metric="quantile"):
        before = model.get_params(deep=False)
        model.set_params(**model.get_params())
        for bad in {"n_estimator": 1}, {"base_estimator__max_bins": 1000}, {"loss__nothing": 1}:
            with pytest.raises(ValueError, match=next(iter(bad)).rpartition("__")[2]):
                model.set_params(n_estimators=7, base_estimator__l2=7, **bad)
        assert all(value is before[name] for name, value in model.get_params(deep=False).items())


def mix_of(model, n_rows, monkeypatch):
    """The parameters of the learners that a fit on this many rows prepares."""
    seen = []
    monkeypatch.setattr(model, "_train", lambda job, _: seen.extend(job.plan.members))
    model.fit_with(pb.Team(1), np.arange(n_rows)[:, None], np.arange(n_rows) % 7, None, None)
    return [member.learner.get_params() for member in seen]


@pytest.mark.parametrize("n_rows", [100, 40_000])
def test_one_parameter_of_the_default_mix_changes_alone(n_rows, monkeypatch):
    def mix(*changes):
        model = pb.BoostingRegressorCV()
        for key, value in changes:
            model.set_params(**{f"base_estimator__{key}": value})
        return mix_of(clone(pickle.loads(pickle.dumps(model))), n_rows, monkeypatch)

    default, own = mix(), pb.BoostingRegressorCV().get_params()["base_estimator__4__max_leaves"]
    assert (
        mix(("4__max_leaves", own)) == mix(("4__max_leaves", 9), ("4__max_leaves", own)) == default
    )
    assert mix(("6__l2", 7)) == [*default[:-1], default[-1] | {"l2": 7}]
    everywhere = [each | {"max_leaves": own} if "max_leaves" in each else each for each in default]
    assert mix(("max_leaves", own)) == everywhere
    assert mix(("0", "tree"), ("0__l2", 7))[1:] == default[1:]
    assert 7 in [each.get("l2") for each in mix(("2", "tree"), ("2__l2", 7))]


def test_a_changed_default_mix_can_be_searched_and_saved(tmp_path):
    model = regressor(pb.BoostingRegressorCV, cv=2).set_params(base_estimator__3=Ridge())
    search = GridSearchCV(model, {"base_estimator__6__max_leaves": [2]}, cv=2).fit(NUMBERS, Y)
    loaded = reloaded(search.best_estimator_, tmp_path)
    assert loaded.get_params()["base_estimator__6__max_leaves"] == 2
    assert_array_equal(clone(loaded).fit(NUMBERS, Y).predict(NUMBERS), search.predict(NUMBERS))


# Extra columns


def priced(y, raw, price):
    return price * (y - raw) ** 2


@pytest.mark.parametrize(("labels", "key"), [("x1 x2", "x2"), ("x0 x1", 1), ("1 2", "2")])
def test_only_columns_without_names_go_to_arguments_in_order(labels, key, tmp_path):
    frame = pd.DataFrame(NUMBERS, columns=labels.split())
    with pytest.raises(ValueError, match="argument 'price'"):
        regressor(loss=priced, extra=[key]).fit(frame, Y)
    with pytest.raises(ValueError, match="argument 'price'"):
        reloaded(regressor(extra=[key]).fit(frame, Y), tmp_path).evaluate(frame, Y, priced)
    expected = regressor(loss=priced, extra={"price": 1}).fit(NUMBERS, Y).predict(NUMBERS)
    for X in NUMBERS, pd.DataFrame(NUMBERS):
        assert_array_equal(regressor(loss=priced, extra=[1]).fit(X, Y).predict(X), expected)


# Metadata routing


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_with_routing_the_loss_is_scored_with_weights(in_pipeline):
    with sklearn.config_context(enable_metadata_routing=True):
        model = regressor().set_fit_request(sample_weight=True)
        if in_pipeline:
            model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        given, folds = {"sample_weight": WEIGHT}, KFold(2)
        found = cross_validate(
            model, NUMBERS, Y, cv=folds, scoring=pb.neg_loss, params=given, return_estimator=True
        )
        search = GridSearchCV(model, {}, cv=folds, scoring=pb.neg_loss).fit(NUMBERS, Y, **given)
    expected = [
        -np.average((fitted.predict(NUMBERS[test]) - Y[test]) ** 2 / 2, weights=WEIGHT[test])
        for fitted, (_, test) in zip(found["estimator"], folds.split(Y), strict=True)
    ]
    assert_allclose(found["test_score"], expected)
    assert search.best_score_ == pytest.approx(np.mean(expected))


def test_with_routing_a_pipeline_is_a_learner_a_start_and_a_rival_on_any_thread(monkeypatch):
    def results(n_jobs):
        pipeline = make_pipeline(StandardScaler(), Ridge(50))
        model = regressor(pb.BoostingRegressorCV, base_estimator=pipeline, n_jobs=n_jobs)
        model.set_params(init_estimator=pipeline, loss="poisson", cv=3)
        model.fit(NUMBERS, Y**2, sample_weight=WEIGHT)
        with joblib.parallel_config("threading"):
            found = pb.compare(
                regressor(), NUMBERS, Y, [pipeline], 2, sample_weight=WEIGHT, n_jobs=n_jobs
            )
        return [*model.predict(NUMBERS), *found.to_dict()["Pipeline"]["fold_losses"]]

    monkeypatch.setattr("plugboost.base.team.BRIEF", 0)
    expected = results(1)
    with sklearn.config_context(enable_metadata_routing=True):
        assert results(1) == results(2) == expected


@pytest.mark.parametrize("scales_with_weights", [False, True])
def test_a_pipelines_own_requests_for_weights_are_followed(scales_with_weights):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=scales_with_weights),
            Ridge(200).set_fit_request(sample_weight=True),
        )
        weight = np.exp(NUMBERS[:, 0]) / np.exp(NUMBERS[:, 0]).mean()
        model = regressor(init_estimator=pipeline, n_estimators=0)
        found = model.fit(NUMBERS, Y, sample_weight=weight).predict(NUMBERS)
        assert_allclose(found, pipeline.fit(NUMBERS, Y, sample_weight=weight).predict(NUMBERS))


@pytest.mark.parametrize("sizes", [[1.0], [1e-3, 1e6]])
def test_a_start_under_a_logarithm_keeps_its_small_predictions(sizes):
    y = np.squeeze(np.exp(4 * NUMBERS[:, :1]) * sizes)
    neighbours = KNeighborsRegressor(3)
    model = regressor(loss="gamma", init_estimator=neighbours, n_estimators=0).fit(NUMBERS, y)
    assert_allclose(model.predict(NUMBERS), neighbours.fit(NUMBERS, y).predict(NUMBERS), rtol=1e-5)


def test_a_start_is_the_same_whichever_class_is_rare():
    rare, start = NUMBERS[:, 0] > 1.8, LogisticRegression(C=100, tol=1e-9)
    model = pb.BoostingClassifier(init_estimator=start, n_estimators=0)
    last, first = (model.fit(NUMBERS, y).predict_proba(NUMBERS) for y in (rare, ~rare))
    assert_allclose(first[:, ::-1], last, rtol=1e-3)


# An init_estimator that reads the table


def by_name(last):
    columns = make_column_transformer(
        (OneHotEncoder(), ["town", "floor"]),
        (TfidfVectorizer(min_df=2), "note"),
        ("passthrough", ["x", "price"]),
    )
    return make_pipeline(columns, last)


@pytest.mark.parametrize("roles", [{}, {"extra": "price"}], ids=["", "extra"])
def test_a_frozen_model_reads_even_what_the_rounds_do_not_know(roles, tmp_path):
    frozen, some = by_name(Ridge()).fit(TABLE, Y), (TABLE.town != "Oslo").to_numpy()
    model = regressor(init_estimator=FrozenEstimator(frozen), **roles)
    model.set_params(base_estimator=["tree", "linear"], warm_start=True, selection="cycle")
    model.fit(TABLE[some], Y[some], sample_weight=WEIGHT[some])
    for each in model, pickle.loads(pickle.dumps(model)), reloaded(model, tmp_path):
        for X in TABLE, TABLE[TABLE.columns[::-1]], TABLE.to_numpy(), pl.DataFrame(dict(TABLE)):
            assert_allclose(next(each.iter_predict(X, include_init=True)), frozen.predict(TABLE))
    assert_allclose(
        clone(each).fit(TABLE, Y).predict(TABLE), clone(model).fit(TABLE, Y).predict(TABLE)
    )
    found = toolkit.explain(model.set_params(n_estimators=6).fit(TABLE, Y), TABLE[:3], None, 0)
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(TABLE[:3]))
    assert model.evaluate(TABLE, Y) == pytest.approx(np.mean((model.predict(TABLE) - Y) ** 2) / 2)
    with pytest.raises(ValueError, match="init_estimator"):
        model.to_onnx()


PICKERS = {
    "names": by_name(Ridge()),
    "types": make_pipeline(
        make_column_transformer((OneHotEncoder(), make_column_selector(dtype_include="category"))),
        Ridge(),
    ),
    "positions": make_pipeline(make_column_transformer((OneHotEncoder(), [1])), Ridge()),
    "code": make_pipeline(FunctionTransformer(lambda table: table[["x"]]), Ridge()),
}


@pytest.mark.parametrize("pipeline", PICKERS.values(), ids=list(PICKERS))
def test_a_pipeline_that_picks_columns_is_fitted_on_each_folds_own_rows(pipeline):
    given = {"base_estimator": "stump", "n_estimators": 0, "cv": KFold(2)}
    model = regressor(pb.BoostingRegressorCV, init_estimator=pipeline, **given)
    model.fit(TABLE, Y, sample_weight=(WEIGHT > 0) * 1.0, eval_set=(TABLE[:9], Y[:9]))
    kept = [train[WEIGHT[train] > 0] for train, _ in KFold(2).split(Y)]
    expected = [clone(pipeline).fit(TABLE.iloc[rows], Y[rows]).predict(TABLE) for rows in kept]
    assert_allclose(model.predict(TABLE), np.mean(expected, axis=0), atol=1e-3)
    assert model.history_["eval_loss"][0] == pytest.approx(model.evaluate(TABLE[:9], Y[:9]))


@pytest.mark.parametrize("cls", [pb.BoostingRegressor, pb.BoostingRegressorCV])
def test_a_pipeline_under_a_link_with_an_offset_keeps_the_total(cls):
    table, counts = TABLE.assign(base=TABLE.x**2 / 4), np.round(np.exp(Y / 2 + TABLE.x**2 / 4))
    model = regressor(cls, loss="poisson", offset="base", base_estimator=["stump", "linear"])
    model.set_params(init_estimator=by_name(PoissonRegressor(alpha=0))).fit(table, counts)
    assert model.predict(table).sum() == pytest.approx(counts.sum(), rel=0.01)
    assert model.score(table, counts) > 0.8


@pytest.mark.parametrize("names", [["no", "yes"], [1, 2], [2, 10, 30], ["c", "a", "b"]], ids=str)
@pytest.mark.parametrize("X", [TABLE, NUMBERS], ids=["frame", "array"])
def test_a_frozen_classifiers_labels_are_matched(names, X, tmp_path):
    labels = np.array(names)[pd.qcut(Y, len(names), labels=False)]
    frozen = LogisticRegression(C=0.03)
    frozen = (by_name(frozen) if X is TABLE else frozen).fit(X, labels)
    model = pb.BoostingClassifier(init_estimator=FrozenEstimator(frozen), n_estimators=0)
    expected = frozen.predict_proba(X)
    assert_allclose(reloaded(model.fit(X, labels), tmp_path).predict_proba(X), expected, atol=1e-3)
    if len(names) > 2:
        some, expected = labels != frozen.classes_[0], expected[:, 1:]
        found = model.fit(X[some], labels[some]).predict_proba(X)
        assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-3)
    with pytest.raises(ValueError, match="not those of y"):
        model.fit(X, (Y > 2) * 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"monotone": {"x": 1}}, "'x', since it cannot honour monotone"),
        ({"offset": "price"}, "'price', since that offset"),
    ],
)
def test_what_a_frozen_model_must_not_read_is_refused_by_name(given, message):
    frozen = FrozenEstimator(by_name(Ridge()).fit(TABLE, Y))
    with pytest.raises(ValueError, match=message):
        regressor(init_estimator=frozen, **given).fit(TABLE, Y)


def test_a_pipeline_that_needs_no_constrained_column_keeps_the_constraint():
    model = regressor(init_estimator=PICKERS["types"], monotone={"x": -1}).fit(TABLE, Y)
    assert (model.predict(TABLE.assign(x=1)) <= model.predict(TABLE.assign(x=0))).all()


def test_a_pipeline_that_takes_only_numbers_gets_them():
    table = TABLE[["town", "x"]].mask(rng.random((N, 2)) < 0.1)
    pipeline = make_pipeline(StandardScaler(), Ridge())
    numbers = pd.get_dummies(table.fillna({"x": table.x.mean()}), dummy_na=True)
    numbers["flag"] = table.x.isna()
    found = regressor(init_estimator=pipeline, n_estimators=0).fit(table, Y).predict(table)
    assert_allclose(found, pipeline.fit(numbers, Y).predict(numbers))
