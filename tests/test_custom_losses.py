"""A user's loss, in any form, trains as well as a built-in one, or is refused with the reason."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
)
from sklearn.metrics import average_precision_score, log_loss, mean_pinball_loss, r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import plugboost as pb
from plugboost.losses import from_function, from_native

N, TRAIN, TEST = 3000, slice(1500), slice(1500, None)
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 4))
SIGNAL = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * X[:, 2]
Y = SIGNAL + rng.normal(0, 0.5, N)
COUNTS = rng.poisson(np.exp(SIGNAL)).astype(float)
AMOUNTS = rng.gamma(4, np.exp(SIGNAL) / 4)
TWO = (rng.random(N) < special.expit(2 * SIGNAL)).astype(int)
RARE = (rng.random(N) < special.expit(2 * SIGNAL - 6)).astype(int)
FOUR = np.digitize(Y, [-1, 0, 1.5])
TREE = "tree(max_leaves=8)"


def fit(loss, y=Y, learner=TREE, weight=None, X=X, **params):
    estimator = pb.BoostingClassifier if y.dtype.kind == "i" else pb.BoostingRegressor
    params = {"n_estimators": 60, "random_state": 0, "n_jobs": 1} | params
    weight = None if weight is None else weight[TRAIN]
    return estimator(loss, learner, **params).fit(X[TRAIN], y[TRAIN], sample_weight=weight)


def held_out(model, value, y=Y):
    return value(y[TEST], model.predict_raw(X[TEST])).mean()


def start(model):
    return next(model.iter_predict(X[:1], include_init=True))[0]


def squared(y, raw):
    return (y - raw) ** 2


def absolute(y, raw):
    return np.abs(y - raw)


def pinball(alpha):
    return lambda y, raw: np.maximum(alpha * (y - raw), (alpha - 1) * (y - raw))


def poisson(y, raw):
    return np.exp(raw) - y * raw - y + special.xlogy(y, y)


def logistic(y, raw):
    return np.logaddexp(0, raw) - y * raw


def softmax(y, raw):
    return special.logsumexp(raw, axis=1) - raw[np.arange(len(y)), y]


def focal(y, raw):
    right = special.expit(np.where(y == 1, raw, -raw))
    return -((1 - right) ** 2) * np.log(right)


def squared_derivatives(y, raw):
    return 2 * (raw - y), np.full_like(raw, 2)


def absolute_derivatives(y, raw):
    return np.sign(raw - y), np.ones_like(raw)


def logistic_derivatives(y, raw):
    p = special.expit(raw)
    return p - y, p * (1 - p)


def softmax_derivatives(y, raw):
    p = special.softmax(raw, axis=1)
    return p - np.eye(raw.shape[1])[y.astype(int)], 2 * p * (1 - p)


FAMILIES = {
    "l2": ("l2", squared, squared_derivatives, Y),
    "l1": ("l1", absolute, absolute_derivatives, Y),
    "two classes": ("log_loss", logistic, logistic_derivatives, TWO),
    "four classes": ("log_loss", softmax, softmax_derivatives, FOUR),
}


def as_class(value=None, derivatives=None):
    methods = {"value": value, "derivatives": derivatives}
    return type("Own", (pb.Loss,), {k: staticmethod(f) for k, f in methods.items() if f})()


FORMS = {
    "value": lambda value, derivatives: value,
    "objective": lambda value, derivatives: derivatives,
    "stacked objective": lambda value, derivatives: lambda y, raw: np.array(derivatives(y, raw)),
    "native": lambda value, derivatives: from_native(lambda p, d: derivatives(d.get_label(), p)),
    "class with a value": lambda value, derivatives: as_class(value),
    "class with both": as_class,
}


@cache
def built_in(family, learner=TREE):
    name, value, _, y = FAMILIES[family]
    return held_out(fit(name, y, learner), value, y)


@pytest.mark.parametrize("learner", [TREE, "linear"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_hand_written_loss_matches_the_built_in(family, form, learner):
    _, value, derivatives, y = FAMILIES[family]
    model = fit(FORMS[form](value, derivatives), y, learner)
    assert held_out(model, value, y) == pytest.approx(built_in(family, learner), rel=0.02)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_scale_of_the_loss_does_not_matter(family, factor):
    _, value, derivatives, y = FAMILIES[family]
    for plain, scaled in (
        (value, lambda y, raw: factor * value(y, raw)),
        (derivatives, lambda y, raw: [factor * part for part in derivatives(y, raw)]),
    ):
        expected = held_out(fit(plain, y, n_estimators=30), value, y)
        found = held_out(fit(scaled, y, n_estimators=30), value, y)
        assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "spoil",
    [
        np.zeros_like,
        lambda h: np.full_like(h, 1000),
        lambda h: 1000 * h,
        lambda h: h / 1000,
        lambda h: (h.T * np.where(np.arange(len(h)) % 5, 1, -1)).T,
        lambda h: np.maximum(h, 0.01),
        lambda h: None,
    ],
    ids=["zero", "guessed", "large", "small", "negative", "clipped", "none"],
)
def test_a_poor_hessian_does_no_harm(family, spoil):
    _, value, derivatives, y = FAMILIES[family]

    def objective(y, raw):
        gradient, hessian = derivatives(y, raw)
        return gradient, spoil(hessian)

    assert held_out(fit(objective, y), value, y) < 1.02 * built_in(family)


@pytest.mark.parametrize("loss", [squared, squared_derivatives, absolute, absolute_derivatives])
@pytest.mark.parametrize(("times", "plus"), [(1e-12, 0), (1e40, 0), (1, 1e9)])
def test_the_units_of_the_target_do_not_matter(loss, times, plus):
    found = (fit(loss, Y * times + plus).predict(X[TEST]) - plus) / times
    assert r2_score(Y[TEST], found) == pytest.approx(fit(loss).score(X[TEST], Y[TEST]), abs=0.01)


@pytest.mark.parametrize("times", [1e-12, 1e4, 1e40])
@pytest.mark.parametrize(
    "gamma",
    [lambda y, raw: y * np.exp(-raw) + raw, lambda y, raw: (1 - y * np.exp(-raw), None)],
)
def test_a_log_scale_loss_needs_no_link_to_train(gamma, times):
    expected = fit(from_function(gamma, "log"), AMOUNTS, n_estimators=20).predict(X)
    found = np.exp(fit(gamma, AMOUNTS * times, n_estimators=20).predict(X)) / times
    # Only with the link is there a total to get right, by one factor at the end.
    assert_allclose(found / found.sum(), expected / expected.sum(), rtol=0.01)


ROBUST = {
    "absolute": absolute,
    "huber": lambda y, raw: special.huber(1, y - raw),
    "pseudo-huber": lambda y, raw: special.pseudo_huber(1, y - raw),
    "log-cosh": lambda y, raw: np.logaddexp(y - raw, raw - y),
    "tube": lambda y, raw: np.maximum(np.abs(y - raw) - 0.3, 0),
    "cauchy": lambda y, raw: np.log1p((y - raw) ** 2),
    "welsch": lambda y, raw: 1 - np.exp(-((y - raw) ** 2) / 2),
    "tukey": lambda y, raw: 1 - (1 - np.minimum(np.abs(y - raw) / 3, 1) ** 2) ** 3,
    "student": lambda y, raw: -stats.t.logpdf(y, 3, raw),
}


@pytest.mark.parametrize(("learner", "rate"), [(TREE, 0.2), ("stump", 1), ("spline", 1)])
@pytest.mark.parametrize("name", ROBUST)
def test_a_robust_loss_ignores_targets_a_million_times_the_rest(name, learner, rate):
    y = np.where(np.arange(N) % 100 == 7, 1e6 * Y, Y)
    model = fit(ROBUST[name], y, learner, learning_rate=rate, n_estimators=30)
    assert r2_score(SIGNAL[TEST], model.predict(X[TEST])) > 0.85


@pytest.mark.parametrize("rate", [0.2, 1])
@pytest.mark.parametrize(
    ("value", "y"),
    [
        (lambda y, raw: np.abs(y - raw) / (y + np.abs(raw)), AMOUNTS),
        (lambda y, raw: (np.exp(raw) - y) ** 2, AMOUNTS),
        (lambda y, raw: (np.log1p(y) - np.log1p(raw)) ** 2, COUNTS),
        (lambda y, raw: raw - y * np.log(raw) - y + special.xlogy(y, y), COUNTS),
        (lambda y, raw: y / raw + np.log(raw / y) - 1, AMOUNTS * 1e4),
        (lambda y, raw: (y - raw) ** 4, Y),
        (lambda y, raw: np.logaddexp(y - raw, raw - y) - np.log(2), np.maximum(Y - 1, 0)),
        (poisson, np.where(np.arange(N) == 3, 1e6, COUNTS)),
        (logistic, RARE),
        (focal, RARE),
        (lambda y, raw: (special.expit(raw) - y) ** 2, RARE),
        (lambda y, raw: np.maximum(1 - (2 * y - 1) * raw, 0), TWO),
        (lambda y, raw: (1 - np.exp(-softmax(y, raw))) ** 2 * softmax(y, raw), FOUR),
    ],
)
def test_an_awkward_loss_falls_in_every_round(value, y, rate):
    curve = np.array(fit(value, y, learning_rate=rate, n_estimators=30).history_["train_loss"])
    assert (np.diff(curve) < 0.01 * curve[:-1]).all()
    assert curve[-1] < 0.7 * curve[0]


@pytest.mark.parametrize("noise", [0, 1e-16])
@pytest.mark.parametrize(
    "loss",
    [
        pinball(0.3),
        lambda y, raw: (np.where(y >= raw, -0.3, 0.7), None),
        lambda y, raw: (np.where(y > raw, -0.3, 0.7), None),
    ],
)
def test_a_start_on_tied_targets_does_not_stall(loss, noise):
    y = np.maximum(Y - 0.5, 0) + noise * np.random.default_rng(1).normal(size=N)
    found = held_out(fit(loss, y, learning_rate=0.2), pinball(0.3), y)
    assert found < 0.8 * pinball(0.3)(y[TEST], 0).mean()


def test_linear_steps_reach_the_regression_that_the_loss_defines():
    rounds = {"learner": LinearRegression(), "learning_rate": 1, "n_estimators": 30}
    expected = PoissonRegressor(alpha=0, tol=1e-8).fit(X[TRAIN], COUNTS[TRAIN]).predict(X)
    assert_allclose(fit(from_function(poisson, "log"), COUNTS, **rounds).predict(X), expected, 1e-4)
    best = QuantileRegressor(quantile=0.8, alpha=0).fit(X[TRAIN], Y[TRAIN])
    found, expected = (
        mean_pinball_loss(Y[TRAIN], model.predict(X[TRAIN]), alpha=0.8)
        for model in (fit(pinball(0.8), **rounds), best)
    )
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("link", [None, "normal"])
@pytest.mark.parametrize("times", [1e-12, 1, 1e40])
def test_a_mean_and_a_deviation_from_a_scipy_density(link, times):
    def density(y, raw):
        return -stats.norm.logpdf(y, raw[:, 0], np.exp(raw[:, 1]))

    y = times * (X[:, 0] + np.exp(X[:, 1] / 2) * X[:, 3])
    model = fit(from_function(density, link, 2), y, "tree(max_leaves=4, columns=[0, 1])")
    raw = model.predict_raw(X[TEST])
    assert r2_score(X[TEST, 0], raw[:, 0] / times) > 0.9
    assert r2_score(X[TEST, 1] / 2, raw[:, 1] - np.log(times)) > 0.8


@pytest.mark.parametrize("weight", [None, 1 + np.arange(N) % 2])
def test_several_quantiles_never_cross(weight):
    levels = np.array([0.1, 0.45, 0.5, 0.55, 0.9])
    loss = from_function(lambda y, raw: pinball(levels)(y[:, None], raw), "sort", 5)
    predicted = fit(loss, weight=weight).predict(X)
    assert (np.diff(predicted) >= 0).all()
    assert_allclose((Y[TRAIN, None] < predicted[TRAIN]).mean(axis=0), levels, atol=0.03)


def test_several_targets_in_unlike_units():
    predicted = fit(squared, np.column_stack([Y, 1e3 * Y])).predict(X)
    assert_allclose(predicted.T / [[1], [1e3]], [fit("l2").predict(X)] * 2, atol=0.05)


def test_focal_loss_learns_rare_positives():
    assert 0.02 < RARE.mean() < 0.04
    proba = fit(focal, RARE, "tree(max_leaves=4)", n_estimators=30).predict_proba(X[TEST])
    assert_allclose(proba.sum(axis=1), 1)
    assert average_precision_score(RARE[TEST], proba[:, 1]) > 8 * RARE.mean()


@pytest.mark.parametrize("value", [squared, pinball(0.9), poisson, ROBUST["cauchy"]])
def test_the_start_is_the_best_constant(value):
    weight = 1 + np.arange(N) % 3

    def total(constant):
        return weight[TRAIN] @ value(AMOUNTS[TRAIN], constant)

    found = start(fit(value, AMOUNTS, weight=weight, n_estimators=0))
    assert total(found) == pytest.approx(optimize.minimize_scalar(total).fun, rel=1e-6)


@pytest.mark.parametrize("loss", [squared, squared_derivatives, poisson])
def test_weights_count_as_repeated_rows(loss):
    weight = np.arange(N) % 3
    y = np.where(weight == 0, 1e9, COUNTS)
    repeated = np.repeat(np.arange(N)[TRAIN], weight[TRAIN])
    model = pb.BoostingRegressor(loss, LinearRegression(), n_estimators=10)
    expected = model.fit(X[repeated], y[repeated]).predict(X)
    found = model.fit(X[TRAIN], y[TRAIN], sample_weight=weight[TRAIN]).predict(X)
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("loss", [pinball(0.8), ROBUST["huber"], poisson])
def test_any_number_of_threads_gives_the_same_model(loss):
    rows = np.random.default_rng(1).integers(N, size=140_000)
    one, three = (
        pb.BoostingRegressor(loss, TREE, n_estimators=3, n_jobs=n).fit(X[rows], COUNTS[rows])
        for n in (1, 3)
    )
    assert_array_equal(one.predict(X), three.predict(X))


# Columns with roles

FRAME = pd.DataFrame(X, columns=list("abcd"))


@pytest.mark.parametrize("gives_values", [True, False])
@pytest.mark.parametrize(
    "params",
    [{"row_sampling": 0.5}, {"early_stopping_rounds": 3}, {"base_estimator": [TREE, "linear"]}],
)
def test_each_row_keeps_its_own_price(params, gives_values):
    def cost(y, raw, price):
        assert_array_equal(price, np.exp(y))
        return price * absolute(y, raw) if gives_values else (price * np.sign(raw - y), None)

    table = FRAME.assign(price=np.exp(Y))
    model = pb.BoostingRegressor(cost, n_estimators=10, extra=["price"], **params)
    scores = cross_val_score(model, table, Y, cv=2, scoring=pb.neg_loss, error_score="raise")
    assert (scores < 0).all()
    assert np.mean(model.fit(table, Y).predict(FRAME) - Y) > 0.3


def test_a_price_acts_as_a_weight():
    price = np.exp(X[:, 3])
    table = np.column_stack([X, price])
    priced = fit(lambda y, raw, price: price * squared(y, raw), X=table, extra=[4])
    weighted = fit(squared, weight=price)
    assert held_out(weighted, squared) == pytest.approx(
        squared(Y, priced.predict(table))[TEST].mean(), rel=0.02
    )


@pytest.mark.parametrize(
    "loss",
    [
        from_function(poisson, link="log"),
        from_function(lambda y, raw: (np.exp(raw) - y, np.exp(raw)), link="log"),
    ],
)
def test_claims_with_an_exposure_offset(loss):
    random = np.random.default_rng(2)
    exposure = random.uniform(0.01, 2, N)
    claims = random.poisson(0.2 * exposure * np.exp(X[:, 0] / 2)).astype(float)
    table = FRAME.assign(log_exposure=np.log(exposure))
    model = pb.BoostingRegressor(loss, "stump", offset="log_exposure").fit(table, claims)
    for stage in model.iter_predict(table, include_init=True):
        assert stage.sum() / claims.sum() == pytest.approx(1, abs=0.02)
    with pytest.raises(ValueError, match="log_exposure"):
        model.predict(FRAME)
    expected = poisson(claims, np.log(model.predict(table))).mean()
    assert pb.neg_loss(model, table, claims) == pytest.approx(-expected, rel=1e-4)
    search = GridSearchCV(model, {"n_estimators": [0, 30]}, scoring=pb.neg_loss, cv=2)
    assert search.fit(table, claims).best_params_ == {"n_estimators": 30}


@pytest.mark.parametrize("family", FAMILIES)
def test_an_objective_stops_early_on_the_integral_of_its_gradient(family):
    _, value, derivatives, y = FAMILIES[family]
    model = fit(derivatives, y, n_estimators=0, learning_rate=0.4)
    model.set_params(n_estimators=200, early_stopping_rounds=5)
    model.fit(X[:400], y[:400], eval_set=(X[TEST], y[TEST]))
    curve, true = model.history_["eval_loss"], held_out(model, value, y)
    assert model.n_rounds_ == np.argmin(curve) == len(curve) - 6
    assert min(curve) == pytest.approx(true, rel=0.01)
    assert pb.neg_loss(model, X[TEST], y[TEST]) == pytest.approx(-true, rel=1e-3)


# First guesses


@pytest.mark.parametrize(
    ("loss", "y", "estimator"),
    [
        ("l2", Y, LinearRegression()),
        ("poisson", COUNTS, PoissonRegressor(alpha=0)),
        ("normal", Y, LinearRegression()),
        ("quantile(alpha=[0.4, 0.6])", Y, LinearRegression()),
        ("gamma", AMOUNTS, pb.init.QuantileEstimator(0.3)),
    ],
)
def test_a_regressor_starts_at_its_first_guess(loss, y, estimator):
    found = fit(loss, y, init_estimator=estimator, n_estimators=0).predict(X)
    expected = estimator.fit(X[TRAIN], y[TRAIN]).predict(X)
    assert_allclose(found.reshape(N, -1)[:, 0], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("y", [TWO, FOUR])
@pytest.mark.parametrize("estimator", [LogisticRegression(C=0.01), DummyClassifier()])
def test_a_classifier_starts_at_its_first_guess(y, estimator):
    found = fit(None, y, init_estimator=estimator, n_estimators=0).predict_proba(X)
    assert_allclose(found, estimator.fit(X[TRAIN], y[TRAIN]).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("y", [TWO, FOUR])
@pytest.mark.parametrize("estimator", [LinearRegression(), DecisionTreeClassifier(max_depth=4)])
def test_a_first_guess_of_certainty_is_tempered(y, estimator):
    proba = fit(None, y, init_estimator=estimator, n_estimators=20).predict_proba(X[TEST])
    assert log_loss(y[TEST], proba) < 1.5 * log_loss(y[TEST], fit(None, y).predict_proba(X[TEST]))


# Refusals


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("form", ["value", "objective", "native", "class with both"])
def test_a_flipped_sign_is_refused(family, form):
    _, value, derivatives, y = FAMILIES[family]

    def flipped(y, raw):
        gradient, hessian = derivatives(y, raw)
        return -gradient, hessian

    loss = (lambda y, raw: -value(y, raw)) if form == "value" else FORMS[form](value, flipped)
    with pytest.raises(ValueError, match=r"sign .* is flipped"):
        fit(loss, y, n_estimators=0)


def test_a_right_gradient_between_two_clusters_is_not_taken_for_flipped():
    def welsch(y, raw):
        return (raw - y) * np.exp(-((raw - y) ** 2) / 2), None

    y = np.where(X[:, 0] > 0, 2.0, -2.0) + X[:, 3] / 10
    assert np.median(np.abs(fit(welsch, y, learning_rate=0.5).predict(X) - y)) < 0.1


def test_a_wrong_gradient_is_refused_with_a_row():
    with pytest.raises(ValueError, match=r"not the slope of its value .* row \d+ .* expected"):
        fit(as_class(lambda y, raw: (y - raw) ** 4, squared_derivatives))


@pytest.mark.parametrize(("after", "when"), [(0, "before round 1"), (49, "in round 50")])
def test_a_nan_gradient_names_the_loss_the_round_and_the_row(after, when):
    rounds = []

    def count(y_true, y_pred):
        rounds.append(0)
        return "count", 0.0, False

    def fragile(y, raw):
        # The metric is tried twice, and then called at the start and after each round.
        broken = (y == Y[777]) & (not after or len(rounds) >= 2 + 1 + after)
        return np.where(broken, np.nan, raw - y), np.ones_like(y)

    with pytest.raises(ValueError, match=rf"fragile gave a NaN .*{when}: row 777 "):
        fit(fragile, eval_metric=count)


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        (lambda y, raw: squared(y, raw).mean(), Y, r"shape \(1500,\), not a single number"),
        (lambda y, raw: squared(y, raw)[1:], Y, r"shape \(1500,\), not \(1499,\)"),
        (lambda y, raw: squared(y, raw[:, None]), Y, r"shape \(1500,\), not \(1500, 1500\)"),
        (lambda y, raw: ((raw - y).mean(), 1.0), Y, r"gradient .* shape \(1500,\)"),
        (lambda y, raw: (raw - y, np.ones(3)), Y, r"hessian .* shape \(1500,\)"),
        (lambda *a: [p.ravel() for p in softmax_derivatives(*a)], FOUR, r"shape \(1500, 4\)"),
        (logistic, FOUR, r"raw of shape \(1500, 4\)"),
        (lambda y, raw: squared(y, raw) / y.var(), Y, "couples rows"),
        (lambda y, raw: squared(y, raw - raw.mean()), Y, "couples rows"),
        (lambda y, raw: AMOUNTS[TRAIN] * squared(y, raw), Y, "extra="),
        (lambda y, raw, price: price * squared(y, raw), Y, r"extra=\['price'\]"),
        (lambda y, raw, weight: weight * squared(y, raw), Y, "applied for you"),
        (lambda y, raw: -y * raw, AMOUNTS, "no minimum"),
    ],
)
def test_a_loss_that_cannot_work_is_refused(loss, y, message):
    with pytest.raises(ValueError, match=message):
        fit(loss, y)


def test_an_argument_that_may_be_a_misspelt_column_is_not_taken_for_the_weight():
    model = pb.BoostingRegressor(lambda y, raw, prize: (prize * (raw - y), prize), extra=["d"])
    with pytest.raises(ValueError, match="'prize', which names no column"):
        model.fit(FRAME, Y)


def closure(y, raw):
    return AMOUNTS[TRAIN] * (raw - y), AMOUNTS[TRAIN]


@pytest.mark.parametrize("params", [{}, {"row_sampling": 0.5}])
def test_an_objective_may_close_over_a_full_length_array(params):
    expected = held_out(fit("l2", weight=AMOUNTS, **params), squared)
    assert held_out(fit(closure, **params), squared) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("loss", [closure, lambda y, raw: (AMOUNTS[: len(y)] * (raw - y), None)])
def test_a_closure_is_refused_where_rows_are_held_out(loss):
    with pytest.raises(ValueError, match="extra="):
        fit(loss, early_stopping_rounds=5)


@pytest.mark.parametrize("times", [1, 1e40])
def test_an_objective_may_divide_by_the_number_of_rows(times):
    model = fit(lambda y, raw: ((raw - y) / len(y), np.ones_like(y) / len(y)), Y * times)
    found = squared(Y, model.predict(X) / times)[TEST].mean()
    assert found == pytest.approx(built_in("l2"), rel=0.02)


@pytest.mark.parametrize("loss", ["l2", squared, squared_derivatives])
def test_a_fit_that_diverges_says_so(loss):
    with pytest.raises(ValueError, match=r"diverged: by round \d+"):
        fit(loss, learning_rate=3)


def test_a_gradient_that_goes_wrong_later_is_caught():
    def value(y, raw):
        return squared(y, raw) * (1 + y**2 if rounds[0] > 20 else 1)

    def count(y_true, y_pred):
        rounds[0] += 1
        return "count", 0.0, False

    rounds = [0]
    with pytest.raises(ValueError, match="not the slope of its value in round 32"):
        fit(as_class(value, squared_derivatives), eval_metric=count)


def test_a_loss_that_only_compares_rows_starts_at_zero_whatever_the_targets_units():
    def cox(time, raw):
        order = np.argsort(time)
        risk = np.exp(raw[order])
        hazard = np.empty_like(raw)
        hazard[order] = risk * np.cumsum(1 / np.cumsum(risk[::-1])[::-1])
        return hazard - 1, hazard

    time = 100 * np.random.default_rng(3).exponential(np.exp(-SIGNAL))
    model = fit(cox, time)
    assert start(model) == 0
    assert np.corrcoef(SIGNAL[TEST], model.predict(X[TEST]))[0, 1] > 0.9


def test_rounding_in_a_saturated_loss_is_not_taken_for_a_wrong_gradient():
    def naive(y, raw):
        p = np.clip(special.expit(raw), 1e-15, 1 - 1e-15)
        return -y * np.log(p) - (1 - y) * np.log(1 - p)

    y = (X[:, 0] > 0).astype(int)
    model = fit(as_class(naive, logistic_derivatives), y, learning_rate=1, n_estimators=260)
    assert model.score(X[TEST], y[TEST]) > 0.99


@pytest.mark.parametrize("name", ROBUST)
def test_a_constant_target_is_no_reason_to_refuse_a_loss(name):
    assert absolute(3, fit(ROBUST[name], np.full(N, 3.0), n_estimators=2).predict(X)).max() < 1e-4


@pytest.mark.parametrize("loss", ["l2", squared, squared_derivatives, "l1", absolute])
@pytest.mark.parametrize("power", [4, 7, 10])
def test_targets_over_many_orders_of_magnitude_are_no_reason_to_refuse_a_loss(loss, power):
    y = np.exp(power * Y)
    model = fit(loss, y, n_estimators=35)
    before, *_, after = model.iter_predict(X[TRAIN], include_init=True)
    value = absolute if loss in ("l1", absolute) else squared
    assert np.sum(value(y[TRAIN], after) - value(y[TRAIN], before)) < 0


@pytest.mark.parametrize(
    ("costs", "shares"),
    [
        ([[0, 5], [20, 5]], [0.6]),
        ([[0, 5], [50, 5]], [0.95]),
        ([[0, 5], [8, 5]], [0.5]),
        ([[0, 1, 4], [3, 0, 1], [9, 2, 0]], None),
        ([[0, 1, 4, 2], [2, 0, 1, 1], [9, 3, 0, 1], [1, 1, 1, 0]], None),
    ],
)
def test_a_classifiers_expected_cost_leaves_its_saturated_best_constant(costs, shares):
    costs = np.array(costs, float)
    X, y = make_classification(
        2000, 6, n_informative=4, n_classes=len(costs), weights=shares, random_state=0
    )

    def expected(y, raw):
        raw = raw if raw.ndim == 2 else np.column_stack([0 * raw, raw])
        return (special.softmax(raw, axis=1) * costs[y.astype(int)]).sum(axis=1)

    model = pb.BoostingClassifier(expected, n_estimators=30).fit(X[:1000], y[:1000])
    p = pb.BoostingClassifier(n_estimators=30).fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    ours, bayes = (
        costs[y[1000:], chosen].mean()
        for chosen in (model.predict(X[1000:]), (p @ costs).argmin(1))
    )
    assert ours < min(1.3 * bayes, 0.9 * costs[y[1000:]].mean(axis=0).min())


@pytest.mark.parametrize(
    ("params", "advice"),
    [
        ({"loss": lambda preds, data: (preds - data.get_label(), 1 + 0 * preds)}, "from_native"),
        ({"loss": lambda y, raw: y - raw if raw < y else 0}, "np.where"),
        ({"loss": lambda y, raw: (raw[:, 0] - y) ** 2}, "n_outputs"),
        ({"loss": "absent-package:fee"}, "absent-package, is not installed"),
        (
            {"base_estimator": make_pipeline(make_column_transformer(("drop", ["a"])), Ridge())},
            "EstimatorLearner",
        ),
    ],
)
def test_a_newcomers_slip_is_told_its_fix(params, advice):
    with pytest.raises(ValueError, match=advice):
        pb.BoostingRegressor(n_estimators=1, **params).fit(X, Y)
