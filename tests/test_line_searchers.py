"""Line searchers find the minima that they promise, and each way to fail has its test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.linear_model import LinearRegression

import plugboost as pb
from plugboost.line_searchers import Leaf, Scalar
from plugboost.line_searchers.minima import find_minima, leaf_quantiles

rng = np.random.default_rng(0)
GROUP = rng.integers(5, size=1505)
X = GROUP[:, None].astype(float)
Y = rng.gamma(2, 1 + GROUP)


def one_step(loss, y=Y, X=X, learner="tree(rare_events=False)", weight=None, **params):
    """The raw scores before and after one full step, of a tree that shrinks no leaf."""
    estimator = pb.BoostingClassifier if y.dtype == bool else pb.BoostingRegressor
    params = {"learning_rate": 1, "random_state": 0} | params
    return [
        estimator(loss, learner, n_estimators=n, **params)
        .fit(X, y, sample_weight=weight)
        .predict_raw(X)
        for n in (0, 1)
    ]


def search(slope, guess=1.0, tolerance=1e-8):
    start = np.atleast_1d(slope(np.zeros(1)))
    return find_minima(slope, start, np.full(start.shape, guess), tolerance)


@pytest.mark.parametrize("guess", [1e-6, 1, 1e4])
@pytest.mark.parametrize("shape", [lambda d: d, np.sign, np.tanh, np.expm1, np.cbrt])
def test_minima_are_found_from_a_poor_guess(shape, guess):
    minima = np.array([-3, 0.5, 2, 7])
    assert_allclose(search(lambda v: shape(v - minima), guess), minima, rtol=0.01)


def test_a_quadratic_takes_two_evaluations():
    tries = []

    def slope(values):
        tries.append(values.copy())
        return values - 0.4

    assert_allclose(find_minima(slope, np.array([-0.4]), np.ones(1), 1e-8), 0.4)
    assert len(tries) == 2


def test_no_slope_means_no_step():
    assert_array_equal(search(lambda v: v - np.array([0, 1])), [0, 1])


def test_a_kink_at_the_start_means_no_step():
    assert search(lambda v: np.where(v > 0, 1.0, -1.0)) == 0


def test_an_undefined_slope_turns_the_search_back():
    assert 0.29 < search(lambda v: np.where(v < 0.3, -1.0, np.nan))[0] <= 0.3


def test_an_endless_fall_gets_the_guess():
    assert search(lambda v: -np.ones(1), guess=2.0) == 2


def test_a_minimum_at_infinity_gets_a_finite_step():
    assert 3 < search(lambda v: -np.exp(-v))[0] < 50


@pytest.mark.parametrize("level", [0.01, 0.25, 0.5, 0.9])
def test_leaf_quantiles_equal_numpys(level):
    errors = rng.standard_cauchy(400).round(1)
    errors[:3] *= 1e6
    leaves = rng.choice([0, 1, 3, 4], 400, p=[0.01, 0.5, 0.09, 0.4]).astype(np.uint8)
    expected = [
        np.quantile(errors[leaves == leaf], level, method="averaged_inverted_cdf")
        if leaf in leaves
        else 0
        for leaf in range(6)
    ]
    assert_allclose(leaf_quantiles(errors, leaves, level, 2.0, 6), expected, 1e-6, 1e-12)


LOSSES = {
    "pinball": lambda y, raw: np.maximum(0.7 * (y - raw), 0.3 * (raw - y)),
    "relative": lambda y, raw: np.abs(y - raw) / y,
    "huber": lambda y, raw: special.huber(1, y - raw),
    "poisson": lambda y, raw: np.exp(raw) - y * raw + y * np.log(y),
    "capped": lambda y, raw: np.minimum(np.abs(y - raw), 12),
}


@pytest.mark.parametrize("weight", [None, rng.uniform(0, 3, len(Y))])
@pytest.mark.parametrize("name", LOSSES)
def test_leaf_finds_each_leafs_minimum(name, weight):
    raw = one_step(LOSSES[name], line_searcher="leaf", weight=weight)[1]
    for value in np.unique(raw):
        own = raw == value

        def mean(at, own=own):
            return np.average(
                LOSSES[name](Y[own], at), weights=None if weight is None else weight[own]
            )

        best = optimize.minimize_scalar(mean, bounds=(0, 20))
        assert mean(value) <= best.fun * (1 + 1e-4)


@pytest.mark.parametrize("learner", ["tree", LinearRegression()])
@pytest.mark.parametrize("name", LOSSES)
def test_scalar_finds_the_best_length(name, learner):
    before, after = one_step(LOSSES[name], learner=learner, line_searcher="scalar")

    def mean(length):
        return LOSSES[name](Y, before + length * (after - before)).mean()

    assert mean(1) <= optimize.minimize_scalar(mean, bounds=(0, 3)).fun * (1 + 1e-5)


@pytest.mark.parametrize("searcher", [None, "newton", "none"])
def test_a_sound_newton_step_is_left_exactly_as_it_is(searcher):
    y = Y + 1000 * (GROUP == 4) * (np.arange(len(Y)) < 200)
    table = np.column_stack([GROUP, np.arange(len(Y)) < 200])
    raw = one_step("l2", y, table, line_searcher=searcher)[1]
    for value in np.unique(raw):
        assert_allclose(value, y[raw == value].mean(), rtol=1e-9)


def test_newton_overshooting_an_exponential_is_cut_back():
    rare = np.arange(3000) < 25
    y, table = np.where(rare, 500.0, 1.0), rare[:, None] * 1.0
    with pytest.raises(ValueError, match="diverged"):
        one_step("poisson", y, table, line_searcher="none")
    assert_allclose(one_step("poisson", y, table)[1][0], np.log(500), rtol=0.05)


@pytest.mark.parametrize("rate", [0.1, 1])
def test_a_saturating_slope_does_not_hide_an_overshoot(rate):
    # 24 positives and one negative: the slope turns by only a 24th, however far the step goes.
    rows = np.arange(20_000)
    before, after = one_step(None, rows < 24, (rows < 25)[:, None] * 1.0, learning_rate=rate)
    assert 2 < before[0] + (after[0] - before[0]) / rate < 7  # Newton asks for 790.


def test_a_pure_leaf_gets_a_finite_logit():
    rows = np.arange(20_000)
    assert 0 < one_step(None, rows < 25, (rows < 25)[:, None] * 1.0)[1][0] < 30


def test_a_leap_onto_a_plateau_is_taken_back():
    def tukey(y, raw):
        return 1 - (1 - np.minimum(np.abs(y - raw), 1) ** 2) ** 3

    class Reckless(Leaf):
        stretch = 100.0

    y = 0.1 * GROUP + rng.normal(0, 0.05, len(GROUP))
    before, after = one_step(tukey, y, line_searcher=Reckless())
    assert tukey(y, after).mean() < tukey(y, before).mean()


def test_a_step_stays_inside_the_domain_for_rows_left_out_of_the_sample():
    def poisson(y, mean):
        return mean - y * np.log(mean)

    table = rng.normal(size=(500, 2))
    y = rng.poisson(np.exp(2 * table[:, 0])).astype(float)
    model = pb.BoostingRegressor(poisson, n_estimators=30, learning_rate=0.5, row_sampling=0.5)
    assert model.set_params(random_state=0).fit(table, y).predict(table).min() > 0


@pytest.mark.parametrize("name", ["pinball", "relative", "huber"])
def test_sampling_a_large_leaf_loses_little_of_the_gain(name):
    rows = rng.integers(len(Y), size=60_000)
    y = Y[rows] * rng.uniform(0.9, 1.1, len(rows))
    gains = []
    for searcher in (None, "leaf"):
        before, after = one_step(LOSSES[name], y, X[rows], line_searcher=searcher)
        gains.append(LOSSES[name](y, before).mean() - LOSSES[name](y, after).mean())
    assert 0.93 * gains[1] < gains[0] <= 1.0001 * gains[1]


def test_a_searched_leaf_keeps_a_monotone_constraint():
    table = rng.normal(size=(1000, 1))
    y = table[:, 0] + 2 * np.sin(4 * table[:, 0]) + rng.standard_cauchy(1000)
    model = pb.BoostingRegressor("l1", n_estimators=20, learning_rate=0.5, monotone={0: 1})
    predicted = model.fit(table, y).predict(np.sort(table, axis=0))
    assert (np.diff(predicted) >= 0).all()
    assert np.ptp(predicted) > 1


def test_own_searcher_can_work_from_the_loss():
    class Grid(pb.LineSearcher):
        def search(self, line):
            return min([0.25, 0.5, 1.0, 2.0], key=line.loss)

    assert_allclose(one_step("l2", line_searcher=Grid()), one_step("l2"))


def test_a_nan_from_a_searcher_is_an_error():
    class Broken(pb.LineSearcher):
        def search(self, line):
            return np.nan

    with pytest.raises(ValueError, match=r"Broken .* round 1: its answer is NaN or infinite"):
        one_step("l2", line_searcher=Broken())


def test_an_update_that_no_model_can_repeat_is_an_error():
    class Cheat(pb.LineSearcher):
        def fit(self, y_true, y_pred, gradient, direction):
            self.residual = y_true - y_pred
            return self

        def update(self, direction):
            return self.residual

    with pytest.raises(ValueError, match="all rows of a leaf one value"):
        one_step("l2", line_searcher=Cheat())


@pytest.mark.parametrize("searcher", [Scalar, Leaf])
def test_a_tolerance_out_of_range_is_refused(searcher):
    with pytest.raises(ValueError, match="tolerance"):
        searcher(tolerance=0)
