"""Outside links, shared outputs and targets of any shape, crossed with all that a fit can do."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from families import FAMILIES, SLOPES, Censored, Hurdle, OrderedProbit, Probit, SharedNormal, noisy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from test_cluster_trees import fit_together
from test_onnx import assert_matches

import plugboost as pb

each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
pytestmark = pytest.mark.filterwarnings(
    "ignore:The link .* is not registered", "ignore:LightGBM has no"
)
NORMAL = FAMILIES["shared normal"]
SETTINGS = [
    {"early_stopping_rounds": 2, "offset": "c"},
    {"base_estimator": ["stump", "linear"], "sampler": "gradient", "row_sampling": 0.7},
    {"cv": True, "base_estimator": "stump", "monotone": {"a": 1}, "n_estimators": 3},
]


@each_family
@pytest.mark.parametrize("settings", SETTINGS, ids=["stopped", "sampled mix", "monotone cv"])
def test_a_family_learns_and_ships(family, settings, tmp_path):
    (X, y), (X_new, y_new) = family.data(), family.data(seed=1)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = family.model(**{"base_estimator": "stump"} | settings).fit(X, y, sample_weight=weight)
    start = family.model(n_estimators=0, offset=settings.get("offset")).fit(X, y)
    if family.loss != "cox" or "monotone" not in settings:  # Its risk falls with that column.
        assert model.evaluate(X_new, y_new) < start.evaluate(X_new, y_new)
    raw, found = model.predict_raw(X_new), model.explain(X_new[:5])
    assert_allclose(found.values.sum(axis=1) + found.base_values + found.offset, raw[:5], atol=1e-9)
    assert_allclose(list(model.iter_predict(X_new))[-1], model.predict(X_new))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X_new), model.predict(X_new))
    model.save(tmp_path / "model")
    assert_array_equal(pb.load(tmp_path / "model").predict_raw(X_new), raw)
    if model.link_.to_onnx is not None:
        assert_matches(model, X_new)


@each_family
def test_a_warm_start_is_one_long_fit(family):
    X, y = family.data()
    whole = family.model(row_sampling=0.8).fit(X, y)
    parts = family.model(row_sampling=0.8, warm_start=True, n_estimators=2).fit(X, y)
    parts.set_params(n_estimators=6).fit(X, y)
    assert_allclose(parts.predict_raw(X), whole.predict_raw(X), rtol=1e-6, atol=1e-6)
    assert_allclose(whole.to_lightgbm().predict(X, raw_score=True), whole.predict_raw(X), atol=1e-9)


@each_family
def test_its_loss_passes_the_battery_on_its_own_targets(family):
    passed = pb.testing.check_loss(family.loss or "log_loss", y=family.data(150)[1])
    assert "boosting lowers it, on the given targets" in passed


@pytest.mark.parametrize("name", ["ordinal", "interval", "multilabel", "shared normal"])
def test_workers_agree_with_one_machine(name):
    family = FAMILIES[name]
    X, y = family.data()
    model = family.model(base_estimator="linear")
    together = fit_together(model, X.to_numpy(), y, 2)[0].predict_raw(X.to_numpy())
    assert_allclose(together, model.fit(X, y).predict_raw(X), atol=0.01)
    trees = fit_together(family.model(), X.to_numpy(), y, 2)[0]
    assert trees.history_["train_loss"][-1] < trees.history_["train_loss"][0]


@pytest.mark.parametrize("name", ["ordered probit", "hurdle", "interval", "multilabel"])
def test_a_rival_is_compared_on_the_same_loss(name):
    family = FAMILIES[name]
    result = pb.compare(family.model(base_estimator="stump"), *family.data(), "lightgbm", cv=2)
    losses = [row["loss"] for row in result.rows.values()]
    assert not result.errors and losses[1] == pytest.approx(losses[0], rel=0.03)


def test_a_shared_output_of_a_plane_is_the_maximum_likelihood_one():
    X, y = NORMAL.data()
    weight = np.random.default_rng(0).uniform(0.1, 5, len(y))
    model = NORMAL.model(base_estimator="linear", n_estimators=30, learning_rate=0.5)
    raw = model.fit(X, y, sample_weight=weight).predict_raw(X)
    assert np.ptp(raw[:, 1]) == 0
    errors = y - Ridge(1e-9).fit(X, y, sample_weight=weight).predict(X)
    assert np.exp(2 * raw[0, 1]) == pytest.approx(np.average(errors**2, weights=weight), rel=1e-4)


def test_a_shared_deviation_is_that_of_new_rows_though_trees_overfit():
    (X, y), (X_new, y_new) = NORMAL.data(1000), NORMAL.data(3000, seed=1)
    model = NORMAL.model(n_estimators=60).fit(X, y)
    seen, unseen = np.std(y - model.predict(X)), np.std(y_new - model.predict(X_new))
    assert seen < 0.5 * unseen
    assert model.predict_dist(X).std()[0] == pytest.approx(unseen, rel=0.1)


def test_held_out_targets_do_not_reach_a_shared_output():
    X, y = NORMAL.data()
    split = [(np.arange(200), np.arange(200, 300))]
    model = NORMAL.model(early_stopping_rounds=9, validation=split, refit=False, n_estimators=3)
    first = model.fit(X, y).predict_raw(X)
    assert_array_equal(model.fit(X, np.append(y[:200], 1.1 * y[200:])).predict_raw(X), first)


def test_a_censored_model_finds_the_likelihoods_maximum():
    family = FAMILIES["censored"]
    X, y = family.data()
    model = family.model(base_estimator="linear", n_estimators=40, learning_rate=0.5).fit(X, y)

    def scores(p):
        return np.column_stack([1000 * (X @ p[:3] + p[3]), np.full(len(y), p[4])])

    best = optimize.minimize(lambda p: Censored().value(y, scores(p)).mean(), [*SLOPES, 0, 6]).x
    assert_allclose(model.predict_raw(X), scores(best), atol=1, rtol=1e-3)
    assert model.score(X, y) == -model.evaluate(X, y)


def test_an_offset_and_an_initial_prediction_go_to_the_location():
    family = FAMILIES["hurdle"]
    X, y = family.data()
    model = family.model(offset="c", init_estimator=Ridge(), eval_metric=mean_absolute_error)
    model.fit(X, y, (X, y))
    assert_allclose(model.predict(X.assign(c=X["c"] + 1)), np.e * model.predict(X))
    assert model.history_["eval_mean_absolute_error"][-1] == pytest.approx(
        np.abs(y - model.predict(X)).mean()
    )
    start = model.set_params(n_estimators=0).fit(X, y).predict_raw(X)
    assert np.ptp(start[:, 0]) == 0 < np.ptp(start[:, 1] - X["c"])


def test_a_loss_may_set_its_start():
    class Started(SharedNormal):
        def start(self, y, weight):
            return [y.max(), 2.0]

    X, y = NORMAL.data()
    assert_allclose(
        pb.BoostingRegressor(Started(), n_estimators=0).fit(X, y).predict_raw(X[:1]), [[y.max(), 2]]
    )


def test_a_classifier_has_the_outputs_that_its_loss_asks_for():
    family = FAMILIES["ordered probit"]
    X, y = family.data()
    model = family.model().fit(X, y)
    assert model.predict_raw(X).shape == (300, 4) and model.predict_proba(X).shape == (300, 5)
    assert_array_equal(model.decision_function(X).argmax(axis=1), model.predict(X))
    low = y < 2  # These rows lack the classes that the loss counts.
    chances = model.predict_proba(X[low])[np.arange(low.sum()), y[low]]
    assert model.evaluate(X[low], y[low]) == pytest.approx(-np.log(chances).mean())


def variant(base, **members):
    return type("Variant", (base,), members)()


UNSCALED = variant(Probit, probabilities=lambda _, raw: np.c_[raw, raw[:, 0]])
ONE_NUMBER = variant(Hurdle, n_outputs=2, predict=lambda *_: 1)


@pytest.mark.parametrize(
    ("name", "loss", "problem"),
    [
        ("ordinal", variant(OrderedProbit, link="softmax"), "asks for 4 outputs.*n_outputs=5"),
        ("ordinal", variant(OrderedProbit, link=None, outputs=lambda *_: 5), "take for classes"),
        ("ordinal", variant(OrderedProbit, outputs=lambda *_: 3), "from 3 outputs it gives 4"),
        ("ordinal", variant(OrderedProbit, link=Hurdle()), "Hurdle link.*defines probabilities"),
        ("ordinal", variant(OrderedProbit, link=UNSCALED), "add up to 1"),
        ("multilabel", "ordinal", "one target column, not 3"),
        ("hurdle", "ordinal", "use it in BoostingClassifier"),
        ("hurdle", variant(SharedNormal, shared=(2,)), "shared outputs.*at most 1, not 2"),
        ("hurdle", variant(SharedNormal, shared=(0, 1)), "leaves none"),
        ("hurdle", variant(SharedNormal, link="nomral"), "Did you mean 'normal'"),
        ("hurdle", variant(SharedNormal, link=ONE_NUMBER), "must have 8 rows"),
        ("hurdle", variant(SharedNormal, guess=lambda *_: [1, 2, 3]), "guess.*2 finite"),
        ("hurdle", Censored(), "two target columns, not 1"),
        ("censored", "l2", "NaN or infinity: rows"),
        ("censored", "huber", "NaN or infinity: rows"),
        ("censored", lambda y, raw: np.minimum(np.abs(y - raw), 1), "NaN or infinity: rows"),
    ],
)  # fmt: skip
def test_what_does_not_fit_together_is_refused(name, loss, problem):
    with pytest.raises(ValueError, match=problem):
        FAMILIES[name].model().set_params(loss=loss).fit(*FAMILIES[name].data())


@pytest.mark.parametrize("entry", pb.registry.entries("loss"), ids=lambda entry: entry.name)
def test_no_bundled_loss_takes_an_infinite_target_by_mistake(entry):
    X, y = np.arange(40.0).reshape(20, 2) // 10, np.append(np.ones(19), np.inf)
    y = np.c_[y, np.ones(20)] if entry.name in ("cox", "aft") else y
    with pytest.raises(ValueError, match=r"row 19|BoostingClassifier"):
        pb.BoostingRegressor(entry.full_name, group=1).fit(X, y)


def test_a_link_that_a_file_cannot_name_or_rebuild(tmp_path):
    family = FAMILIES["hurdle"]
    X, y = family.data()
    model = family.model().fit(X, y)
    with pytest.warns(UserWarning, match="Hurdle is not registered"):
        model.save(tmp_path / "model")
    loaded = pb.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"Hurdle.*model\.link_"):
        loaded.predict(X)
    loaded.link_ = Hurdle()
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_subclass_does_not_inherit_what_its_base_predicted():
    doubled = variant(pb.links.Identity, predict=lambda _, raw: 2 * raw)
    loss = pb.losses.from_function(lambda y, raw: (y - 2 * raw) ** 2, doubled)
    model = pb.BoostingRegressor(loss, n_estimators=0).fit(np.zeros((2, 1)), [1.0, 5.0])
    assert model.predict(np.zeros((1, 1))) == pytest.approx(3)
    with pytest.raises(ValueError, match="lacks to_onnx"):
        model.to_onnx()


@pytest.mark.parametrize(
    "distribution",
    [
        stats.norm(np.array([0, 3e3]), 40),
        stats.lognorm(np.array([0.3, 1.5])),
        stats.nbinom(np.array([2, 900]), 0.4),
    ],
)
def test_crps_of_any_distribution_meets_the_closed_forms(distribution):
    members = {"cdf": staticmethod(distribution.cdf)}
    members |= {"pmf": None} if hasattr(distribution, "pmf") else {}
    crps, y = pb.registry.resolve("metric", "crps"), distribution.ppf(0.8)
    assert crps.value(y, variant(object, **members)) == pytest.approx(
        crps.value(y, distribution), rel=2e-3
    )


@dataclass
class Single(pb.Loss):
    """In float32, as JAX computes by default."""

    slip: float = 0.0
    link = "log"

    def value(self, y, raw, size):
        return np.float32(size * (np.exp(np.float32(raw)) - y * np.float32(raw)))

    def derivatives(self, y, raw, size):
        mean = np.exp(np.float32(raw))
        return np.float32(size * (mean - y + self.slip)), np.float32(size * mean)


def test_the_battery_allows_for_float32_and_names_the_targets_that_it_tried():
    y = np.random.default_rng(0).poisson(30, 200)
    assert any("slope of its value, on counts" in line for line in pb.testing.check_loss(Single))
    assert len(pb.testing.check_loss(Single, y=y, extra={"size": 1 + y % 3})) == 6
    with pytest.raises(pb.testing.CheckFailure, match="slope of its value, on the given targets"):
        pb.testing.check_loss(Single(slip=3), y=y)
    with pytest.raises(pb.testing.CheckFailure, match=r"tried on counts, .*y=\.\.\."):
        pb.testing.check_loss(variant(Single, valid=lambda _, y: y > 1000))
    with pytest.raises(pb.testing.CheckFailure, match="one value for each target"):
        pb.testing.check_loss(Single, y=y, extra={"size": y[:5]})
    assert any("five classes" in line for line in pb.testing.check_loss(OrderedProbit))


def test_the_battery_finds_a_graph_that_differs_from_its_link():
    link = variant(
        pb.Link, predict=lambda _, raw: np.exp(raw), to_onnx=lambda _, g, raw: g.sigmoid(raw)
    )
    with pytest.raises(pb.testing.CheckFailure, match="ONNX graph"):
        pb.testing.check_loss(variant(Single, link=link))


@pytest.mark.parametrize(
    ("loss", "learner", "searcher"),
    [
        ("normal", "tree", None),
        ("lognormal", "tree", None),
        ("lognormal", ["xgboost", "linear"], "leaf"),
        ("quantile(alpha=[0.1, 0.5, 0.9])", "tree", None),
        ("expectile(alpha=[0.2, 0.8])", "lightgbm", "scalar"),
    ],
)
@pytest.mark.parametrize("monotone", [{0: 1}, {0: 1, 1: -1}])
def test_locations_and_quantiles_are_monotone(loss, learner, searcher, monotone):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (600, 2))
    y = np.exp(X[:, 0] + np.sin(9 * X[:, 0]) / 2 + (1.1 - X[:, 0]) * rng.normal(size=600))
    y = np.log(y) if loss == "normal" else y
    learner = "xgboost" if len(monotone) == 2 and isinstance(learner, list) else learner
    model = pb.BoostingRegressor(
        loss, learner, n_estimators=12, monotone=monotone, selection="cycle"
    )
    model.set_params(line_searcher=searcher, learning_rate=0.3, n_jobs=1).fit(X, y)
    for other in (-0.5, 0.7):
        line = np.column_stack([np.linspace(-1.2, 1.2, 200), np.full(200, other)])
        predicted, raw = model.predict(line), model.predict_raw(line)
        assert np.diff(predicted, axis=0).min() >= -1e-12 and np.ptp(predicted) > 0.1
        if loss == "normal":  # Its deviation, which the mean ignores, is free to fall.
            assert raw[0, 1] > raw[-1, 1] and np.diff(raw[:, 1]).max() > 0


def test_a_constraint_follows_the_prediction_where_that_falls_with_the_score():
    link = variant(pb.Link, predict=lambda _, raw: special.expit(-raw))
    loss = pb.losses.from_function(lambda y, raw: (special.expit(-raw) - y) ** 2, link)
    X = np.linspace(-2, 2, 200)[:, None]
    y = special.expit(noisy(X[:, 0], np.random.default_rng(0)))
    predicted = pb.BoostingRegressor(loss, n_estimators=20, monotone={0: 1}).fit(X, y).predict(X)
    assert np.diff(predicted).min() >= 0 and np.ptp(predicted) > 0.4


def test_classes_without_an_order_take_no_constraint():
    with pytest.raises(ValueError, match="softmax link names no location"):
        pb.BoostingClassifier(monotone={"a": 1}).fit(*FAMILIES["ordinal"].data())
