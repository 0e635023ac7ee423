"""Costs with jumps, plateaus and long tails are fitted nearly as well as the truth allows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from test_cluster_agreement import fit_apart

import plugboost as pb
from plugboost.losses import from_function
from plugboost.toolkit import Targets, calibrate, resolve_loss

N, TRAIN, TEST = 6000, slice(3000), slice(3000, None)
rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (N, 3))
SIGNAL, NOISE = 3 * X[:, 0] + np.sin(3 * X[:, 1]), rng.normal(0, 0.5, N)
Y = SIGNAL + NOISE + 6
TREE = "tree(max_leaves=8)"


def fit(loss, y=Y, learner=TREE, X=X, weight=None, **params):
    estimator = pb.BoostingClassifier if y.dtype.kind == "i" else pb.BoostingRegressor
    model = estimator(loss, learner, **{"random_state": 0, "n_jobs": 1} | params)
    return model.fit(X[TRAIN], y[TRAIN], sample_weight=weight)


def fee(y, p):
    return abs(y - p) + 2 * (p < y)


def misses(y, p):
    return 1.0 * (abs(y - p) > 0.5)


def tukey(y, p):
    return 1 - (1 - np.minimum(abs(y - p), 1) ** 2) ** 3


def pinball(alpha):
    return lambda y, p: np.maximum(alpha * (y - p), (alpha - 1) * (y - p))


def ideal(cost, y=Y):
    """The test cost of one who knows the signal, and adds the best margin by brute force."""
    signal = (y - NOISE)[TEST]
    return min(cost(y[TEST], signal + margin).mean() for margin in np.linspace(-2, 2, 201))


def regret(model, cost, y=Y, X=X):
    return cost(y[TEST], model.predict_raw(X[TEST])).mean() / ideal(cost, y)


COSTS = {
    "fee": fee,
    "misses": misses,
    "tukey": tukey,
    "whole units": lambda y, p: 0.1 * abs(y - p) + 3 * np.maximum(y - np.round(p), 0),
    "band": lambda y, p: np.where(abs(y - p) < 0.05 * y, 0, abs(y - p)),
    "offer": lambda y, p: y - np.where(p <= y, np.maximum(p, 0), 0),
    "tiers": lambda y, p: 1.0 * (y - p > 0.2) + 4 * (y - p > 1) + (p - y > 0.7),
    "smooth fee": lambda y, p: (y - p) ** 2 + 3 * special.expit(50 * (y - p)),
    "high quantile": pinball(0.99),
}


@pytest.mark.parametrize("name", COSTS)
def test_a_cost_comes_near_the_best_possible(name):
    assert regret(fit(COSTS[name]), COSTS[name]) < 1.15


@pytest.mark.parametrize(("times", "plus"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
@pytest.mark.parametrize("cost", [fee, misses])
def test_the_units_of_the_target_do_not_matter(cost, times, plus):
    model = fit(lambda y, p: cost(y / times, p / times), Y * times + plus)
    found = cost(Y[TEST], (model.predict(X[TEST]) - plus) / times).mean()
    assert found < 1.15 * ideal(cost)


@pytest.mark.parametrize(
    ("loss", "cost"),
    [
        (tukey, tukey),
        (lambda y, p: ((p - y) * np.maximum(1 - (p - y) ** 2, 0) ** 2, None), tukey),
        ("quantile(alpha=0.95)", pinball(0.95)),
    ],
)
def test_a_signal_far_wider_than_the_loss(loss, cost):
    y = 40 * X[:, 0] + NOISE
    assert regret(fit(loss, y, "tree"), cost, y) < 1.3


@pytest.mark.parametrize("plus", [1e7, 1e9])
def test_whole_costs_far_from_zero_are_not_taken_for_float32(plus):
    def stairs(y, p):
        return np.ceil(np.maximum(3 * (y - p), p - y))

    assert regret(fit(stairs, Y + plus), stairs, Y + plus) < 1.15


def test_a_start_on_a_plateau():
    def newsvendor(y, p):
        order = np.maximum(p, 0)
        return 3 * order - 5 * np.minimum(y, order) + 2 * y

    y = np.maximum(Y - 6.5, 0)
    best = newsvendor(y, SIGNAL - 0.5 + stats.norm.ppf(0.4, scale=0.5))[TEST].mean()
    assert newsvendor(y[TEST], fit(newsvendor, y).predict(X[TEST])).mean() < 1.12 * best


def test_relative_errors_on_a_skewed_target():
    y = np.exp(Y - NOISE / 2)
    best = np.abs(np.exp(-NOISE / 2 - 0.25**2) - 1).mean()
    assert fit("mape", y, "tree").evaluate(X[TEST], y[TEST]) < 1.2 * best


@pytest.mark.parametrize("alpha", [0.02, 0.3, 0.9])
def test_the_share_below_a_quantile_is_right(alpha):
    below = Y[TEST] < fit(f"quantile(alpha={alpha})").predict(X[TEST])
    assert below.mean() == pytest.approx(alpha, abs=4 * np.sqrt(alpha * (1 - alpha) / 1500))


def test_a_low_quantile_of_mostly_zeros_stays_at_zero():
    y = np.maximum(Y - 7, 0)
    predicted = fit("quantile(alpha=0.1)", y).predict(X)
    assert np.abs(predicted[SIGNAL < 0]).mean() < 0.01


@pytest.mark.parametrize(
    "params",
    [
        {"learner": [TREE, "linear", "spline"]},
        {"learner": "lightgbm(max_leaves=8)"},
        {"early_stopping_rounds": 10},
        {"sampler": "gradient", "row_sampling": 0.3},
        {"weight": 1.0 + np.arange(3000) % 3},
        {"line_searcher": "leaf"},
    ],
)
def test_a_fee_with_other_settings(params):
    assert regret(fit(fee, **params), fee) < 1.15


@pytest.mark.parametrize("estimator", [pb.BoostingRegressor, pb.BoostingRegressorCV])
def test_held_out_rows_let_steps_cross_a_plateau(estimator):
    def wrong(y, p):
        return 1.0 * (y != np.round(p))

    grades = np.round(Y / 3)
    model = estimator(wrong, [TREE, "linear"], n_estimators=50, random_state=0, n_jobs=1)
    found = wrong(grades[TEST], model.fit(X[TRAIN], grades[TRAIN]).predict(X[TEST])).mean()
    assert found < 1.2 * wrong(grades, (Y - NOISE) / 3)[TEST].mean()


def test_weights_choose_between_two_targets():
    weight = np.where(np.arange(3000) % 2, 1, 20)
    model = fit(misses, Y + 3 * (np.arange(N) % 2), weight=weight)
    assert regret(model, misses) < 1.3


def test_an_offset_is_the_same_as_taking_it_off():
    table = np.column_stack([X, 50 * np.cos(np.arange(N))])
    model = fit(fee, Y + table[:, 3], X=table, offset=3)
    assert regret(model, fee, Y + table[:, 3], table) == pytest.approx(regret(fit(fee), fee), 0.02)


def test_a_cost_that_is_least_away_from_the_target():
    stock = np.random.default_rng(1).uniform(0, 30, N)
    table = np.column_stack([X, stock])
    model = fit(lambda y, p, stock: misses(y, p + stock), Y + stock, X=table, extra=[3])
    assert regret(model, misses, X=table) < 1.15


def test_a_monotone_constraint_holds():
    model = fit(fee, monotone={0: 1, 1: 1})
    grid = np.column_stack([np.zeros(200), np.linspace(-1, 1, 200), np.zeros(200)])
    steps = np.diff(model.predict(grid))
    assert steps.min() >= 0 and steps.sum() > 1


@pytest.mark.parametrize("loss", [fee, "quantile(alpha=0.9)"])
def test_a_warm_start_is_one_long_fit(loss):
    model = fit(loss, n_estimators=20, warm_start=True).set_params(n_estimators=45)
    model.fit(X[TRAIN], Y[TRAIN])
    assert_allclose(model.predict(X), fit(loss, n_estimators=45).predict(X), atol=1e-6)


def test_threads_do_not_change_the_model():
    rows = np.random.default_rng(1).integers(N, size=140_000)
    one, three = (
        pb.BoostingRegressor(fee, n_estimators=3, n_jobs=n).fit(X[rows], Y[rows]) for n in (1, 3)
    )
    assert_array_equal(one.predict(X), three.predict(X))


@pytest.mark.parametrize(("cost", "y"), [(fee, Y), (pinball(0.8), np.round(Y))])
def test_a_cluster_agrees_with_one_machine(cost, y):
    model = pb.BoostingRegressor(cost, TREE, n_estimators=40, random_state=0)
    first, *others = fit_apart(model, pd.DataFrame(X[TRAIN]), y[TRAIN], None)
    for other in others:
        assert_array_equal(other.predict(X), first.predict(X))
    alone = clone(model).fit(X[TRAIN], y[TRAIN])
    assert first.evaluate(X, y) == pytest.approx(alone.evaluate(X, y), rel=0.03)


@pytest.mark.parametrize("link", [None, "log"])
def test_a_fee_on_a_log_scale(link):
    def cost(y, raw):
        return fee(np.log(y), raw)

    assert regret(fit(from_function(cost, link), np.exp(Y)), fee) < 1.15


def test_an_interval_with_a_fee_for_a_miss():
    def cost(y, p):
        return abs(p[:, 1] - p[:, 0]) + 5 * ((y < p[:, 0]) | (y > p[:, 1]))

    best = min(2 * half + 10 * stats.norm.sf(half, scale=0.5) for half in np.arange(0, 2, 0.01))
    assert fit(from_function(cost, n_outputs=2)).evaluate(X[TEST], Y[TEST]) < 1.15 * best


def test_a_classifier_follows_its_costs_of_errors():
    def cost(y, raw):
        return np.where(y == 1, 5.0 * (raw <= 0), 1.0 * (raw > 0))

    labels = (Y + 2 * NOISE > 7).astype(int)
    bayes = stats.norm.sf(1 - SIGNAL, scale=1.5) - 1 / 6
    found = fit(cost, labels).evaluate(X[TEST], labels[TEST])
    assert found < 1.15 * cost(labels, bayes)[TEST].mean()


def test_a_count_of_errors_among_three_classes():
    labels = np.digitize(Y, [5, 7])
    model = fit(lambda y, raw: 1.0 * (raw.argmax(axis=1) != y), labels, n_estimators=50)
    bayes = np.mean((np.digitize(Y - NOISE, [5, 7]) == labels)[TEST])
    assert model.score(X[TEST], labels[TEST]) > bayes - 0.03


@pytest.mark.parametrize("seed", range(8))
def test_the_start_is_the_best_constant(seed):
    random, y = np.random.default_rng(seed), Y + 8 * (X[:, 2] > seed / 8 - 0.5)
    width, slope, late = random.uniform(0.5, 2), random.uniform(0, 0.1), random.uniform(0, 1)

    def cost(y, p):
        return 1.0 * (abs(y - p) > width) + slope * abs(y - p) + late * (p < y)

    best = min(cost(y[TRAIN], c).mean() for c in np.linspace(0, 20, 801))
    assert fit(cost, y, n_estimators=0).evaluate(X[TRAIN], y[TRAIN]) < 1.01 * best


def calibrated(loss, y=Y):
    targets = Targets(y, range(len(y)))
    return calibrate(resolve_loss(loss, targets, None), targets, pb.Team(1)), targets


@pytest.mark.parametrize("scale", [1e-3, 1, 1e5])
@pytest.mark.parametrize(
    ("loss", "kind"),
    [
        ("l2", None),
        ("huber", None),
        ("expectile(alpha=0.9)", None),
        (lambda y, p: np.logaddexp(y - p, p - y), None),
        (lambda y, p: p - y * np.log(p), None),
        ("l1", "kinks"),
        (lambda y, p: (np.sign(p - y), None), "kinks"),
        (lambda y, p: abs(y - np.maximum(p, 0)), "nonconvex"),
        (lambda y, p: 1.0 * (p < y) + abs(y - p) / y, "jumps"),
    ],
)
def test_only_a_rough_loss_is_blurred(loss, kind, scale):
    objective, targets = calibrated(loss, scale * Y)
    blur = objective.surrogate(targets, pb.Team(1))
    assert (blur and blur.rough.kind) == kind


@pytest.mark.parametrize(("usual", "rare"), [(0.0, 1.0), (0.0, -1.0), ("usual", "key")])
def test_a_fee_on_a_few_rows_is_found(usual, rare):
    def loss(y, p, account):
        return abs(y - p) + 400 * (account == rare) * (p < y)

    accounts = np.full(N, usual, dtype=object if isinstance(usual, str) else float)
    accounts[[1001, 2002, 4004]] = rare
    targets = Targets(Y, range(N), extra={"account": accounts})
    objective = calibrate(resolve_loss(loss, targets, None), targets, pb.Team(1))
    assert objective.surrogate(targets, pb.Team(1)).rough.kind == "jumps"


def test_a_cost_that_reads_the_group_can_stop_early():
    table = pd.DataFrame(X).add_prefix("x").assign(shop=np.arange(N) // 20)
    params = {"X": table, "group": "shop", "early_stopping_rounds": 5}
    model = fit(lambda y, p, group: (1 + group % 2) * (y - p) ** 2, **params)
    assert np.mean((model.predict(table[TEST]) - Y[TEST]) ** 2) < 1.5 * NOISE.var()


def test_in_a_long_fit_the_blur_fades_to_the_losss_own_slope():
    objective, targets = calibrated(pinball(0.8))
    raw = (Y - NOISE)[:, None]
    gradient, _ = objective.surrogate(targets, pb.Team(1)).derivatives(raw, age=1e4)
    slope = np.where(NOISE > 0, -0.8, 0.2)
    assert_allclose(gradient[:, 0] / slope, gradient[0, 0] / slope[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("value", "y"),
    [
        (lambda y, raw: (y - raw) ** 2, Y + 1e5),
        (lambda y, raw: abs(y - raw), Y + 1e3),
        (lambda y, raw: np.exp(raw) - y * raw + special.xlogy(y, y) - y, np.round(Y)),
        (lambda y, raw: np.logaddexp(0, raw) - y * raw, (Y > 6).astype(int)),
        (fee, Y),
    ],
)
def test_a_loss_in_float32_fits_as_in_float64(value, y):
    single, double = (
        value(y[TEST], fit(loss, y, n_estimators=50).predict_raw(X[TEST])).mean()
        for loss in (lambda y, raw: value(np.float32(y), np.float32(raw)), value)
    )
    assert single == pytest.approx(double, rel=0.03)


# Losses that couple rows

SIDE = np.sign(X[:, 0] + NOISE[::-1])
SIDE -= SIDE[TRAIN].mean()


@pytest.mark.parametrize("strength", [10, 1000])
def test_a_penalty_on_all_rows_reaches_its_closed_form(strength):
    class Fair(pb.Loss):
        scope = "all"

        def value(self, y, raw, side):
            return (raw - y) ** 2 / 2 + strength * (side * raw).mean() ** 2

        def derivatives(self, y, raw, side):
            return raw - y + 2 * strength * (side * raw).mean() * side, 1.0

    model = fit(Fair(), X=np.column_stack([X, SIDE]), extra=[3])
    # The best function of the columns: the signal, less a multiple of the side that they imply.
    implied = 2 * stats.norm.cdf(X[TRAIN, 0], scale=0.5) - 1
    best = min(
        Fair().value(Y[TRAIN], (Y - NOISE)[TRAIN] - by * implied, SIDE[TRAIN]).mean()
        for by in np.linspace(0, 4, 4001)
    )
    curve = model.history_["train_loss"]
    assert curve[-1] < 1.1 * best and (np.diff(curve) < 1e-9).all()


@pytest.mark.parametrize("position", [np.tanh, np.positive])
def test_a_sharpe_ratio_rises(position):
    returns = 0.01 * (SIGNAL / 10 + 2 * NOISE)

    def objective(y, raw):
        held = position(raw)
        gains = held * y
        mean, deviation = gains.mean(), np.sqrt(gains.var() + 1e-6)
        slope = y * (mean * (gains - mean) / deviation**3 - 1 / deviation)
        return slope * (1 - held**2 if position is np.tanh else 1), np.ones_like(y)

    def sharpe(held):
        return (held * returns[TEST]).mean() / (held * returns[TEST]).std()

    model = fit(objective, returns, "stump", n_estimators=40)
    assert sharpe(position(model.predict(X[TEST]))) > 0.7 * sharpe(SIGNAL[TEST])


def test_a_flipped_objective_on_all_rows_is_still_refused():
    with pytest.raises(ValueError, match=r"sign .* is flipped"):
        fit(lambda y, raw: (y - raw - 5 * raw.mean(), 1.0))


# Refusals and warnings

TWO, THREE = (Y > 6).astype(int), np.digitize(Y, [5, 7])


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (lambda y, p: (y - p) ** 2, TWO),
        (lambda y, p: -y * np.log(p) - (1 - y) * np.log(1 - p), TWO),
        (lambda y, p: -np.log(np.clip(np.where(y, p, 1 - p), 1e-9, 1)), TWO),
        (lambda y, p: 5 * y * (1 - p) + (1 - y) * p, TWO),
        (lambda y, p: 1.0 * ((p > 0.2) != y), TWO),
        (lambda y, p: (p - y, p * (1 - p)), TWO),
        (lambda y, p: ((np.eye(3)[y] - p) ** 2).sum(axis=1), THREE),
        (lambda y, p: -np.log(p[np.arange(len(y)), y]), THREE),
    ],
)
def test_a_classifiers_loss_on_probabilities_is_refused(loss, y):
    with pytest.raises(ValueError, match=r"written on probabilities.*(expit|softmax)"):
        fit(loss, y)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda y, p: -misses(y, p), "sign .* is flipped"),
        (lambda y, p: -fee(y, p), "sign .* is flipped"),
        (lambda y, p: np.floor(p) * y, "no minimum"),
        (from_function(lambda y, p: fee(y, p[:, 0]) + (p[:, 1] + 50) ** 2, n_outputs=2), "jumps"),
        (from_function(lambda y, p: fee(y, p[:, 0]) + p[:, 1] ** 2, "normal"), "jumps"),
    ],
)
def test_a_cost_that_cannot_work_is_refused(loss, message):
    with pytest.raises(ValueError, match=message):
        fit(loss)


def test_a_loss_without_a_floor_is_named_and_its_advice_works():
    with pytest.warns(UserWarning, match="unbounded below.*Clip the prediction"):
        fit(lambda y, p: abs(p) - (y - 6) * p, n_estimators=2)
    with warnings.catch_warnings(action="error"):
        model = fit(lambda y, p: abs(np.clip(p, -1, 1)) - (y - 6) * np.clip(p, -1, 1))
    assert model.history_["train_loss"][-1] < 0.8 * -np.maximum(abs(SIGNAL) - 1, 0).mean()


def test_a_fit_that_gains_nothing_says_why():
    with pytest.warns(UserWarning, match="no better than a constant.*too few for the learner"):
        pb.BoostingRegressor(fee).fit(X[:30], Y[:30])
    with pytest.warns(UserWarning, match="no better than a constant.*lower learning_rate"):
        fit("l2", learning_rate=2.05, n_estimators=1)


@pytest.mark.parametrize("alpha", [0.5, 0.95])
def test_a_quantile_of_small_counts_is_searched_exactly(alpha):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(3000, 3))
    counts = rng.poisson(0.3 * np.exp(table[:, 0] / 2))
    default, exact = (
        pb.BoostingRegressor(f"quantile(alpha={alpha})", line_searcher=searcher, n_estimators=40)
        .fit(table[:1500], counts[:1500])
        .evaluate(table[1500:], counts[1500:])
        for searcher in (None, "leaf")
    )
    assert default == pytest.approx(exact, rel=0.02)
