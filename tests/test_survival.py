"""Times to an event, against likelihoods and estimates that are worked out here."""

import numpy as np
import pytest
import xgboost
from families import FAMILIES, SLOPES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import plugboost as pb

RIGHT, INTERVAL, COX = (FAMILIES[name] for name in ("aft", "interval", "cox"))
NOISES = {"lognormal": stats.norm, "loglogistic": stats.logistic, "weibull": stats.gumbel_l}


def bounds(y):
    return np.column_stack([y[:, 0], np.where(y[:, 1], y[:, 0], np.inf)])


@np.errstate(divide="ignore")
def likelihood_loss(noise, y, location, log_scale):
    low, high = (np.log(y.T) - location) / np.exp(log_scale)
    density = noise.pdf(low) / np.exp(log_scale) / np.where(y[:, 0], y[:, 0], 1)
    return -np.log(np.where(low == high, density, noise.sf(low) - noise.sf(high))).mean()


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize("interval", [False, True])
def test_aft_with_a_plane_finds_the_likelihoods_maximum(name, interval):
    X, y = (INTERVAL if interval else RIGHT).data()
    X, noise, given = X.to_numpy(), NOISES[name], y if interval else bounds(y)
    best = optimize.minimize(
        lambda p: likelihood_loss(noise, given, X @ p[:3] + p[3], p[4]), [*SLOPES, 5, 0]
    )
    loss = f"aft(distribution={name!r}, interval={interval})"
    model = pb.BoostingRegressor(loss, "linear", n_estimators=40, learning_rate=0.3).fit(X, y)
    assert model.evaluate(X, y) == pytest.approx(best.fun, abs=1e-6)
    log_time = noise(X @ best.x[:3] + best.x[3], np.exp(best.x[4]))
    assert_allclose(model.predict(X), np.exp(log_time.median()), rtol=2e-3)
    expected = [np.ones(len(X)), log_time.sf(np.log(150)), np.zeros(len(X))]
    assert_allclose(model.predict_survival(X, [0, 150, np.inf]).T, expected, atol=1e-3)
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("name", NOISES)
def test_aft_is_finite_far_in_the_tails_and_on_narrow_intervals(name):
    loss = pb.registry.resolve("loss", f"aft(distribution={name!r}, interval=True)")
    y = np.array([[1, 1], [1, 2], [0, 1], [1, np.inf], [0, np.inf], [1, 1 + 1e-13]])
    for location in (-300, -40, 0, 40, 300):
        raw = np.tile([location, -1.0], (len(y), 1))
        assert np.isfinite([loss.value(y, raw), *np.hstack(loss.derivatives(y, raw)).T]).all()
    values = loss.value(y, 0 * raw)
    assert values[4] == 0 and values[5] == pytest.approx(values[0] - np.log(y[5, 1] - 1))
    assert pb.testing.check_loss(loss, y=INTERVAL.data(150)[1])


def test_aft_with_trees_is_at_least_as_likely_as_xgboost():
    (X, y), (X_new, y_new) = RIGHT.data(1000), RIGHT.data(3000, seed=1)
    lower, upper = bounds(y).T
    table = xgboost.DMatrix(X, label_lower_bound=lower, label_upper_bound=upper)
    rival = xgboost.train({"objective": "survival:aft", "eta": 0.1, "nthread": 1}, table, 100)
    location = rival.predict(xgboost.DMatrix(X_new), output_margin=True)
    theirs = likelihood_loss(stats.norm, bounds(y_new), location, 0.0)
    assert pb.BoostingRegressor("aft", n_jobs=1).fit(X, y).evaluate(X_new, y_new) < theirs


@pytest.mark.parametrize(
    ("loss", "y", "problem"),
    [
        ("aft", [[0, 1], [2, 1]], "above zero for an event.*row 0"),
        ("aft", [[1, 1], [2, 3]], "flag of 0 or 1: row 1"),
        ("aft", [[1, 0], [2, 0]], "all rows are censored"),
        ("aft", [[2, 1], [1, 0]], "shrink its scale to zero"),
        ("aft", [1, 2], "two target columns"),
        ("aft(interval=True)", [[1, 2], [3, 2]], "row 1"),
        ("aft(interval=True)", [[1, 2], [3, np.nan]], "NaN"),
        ("aft(distribution='gamma')", [[1, 1], [2, 1]], "distribution of aft"),
    ],
)
def test_bad_survival_targets(loss, y, problem):
    with pytest.raises(ValueError, match=problem):
        pb.BoostingRegressor(loss).fit(np.zeros((2, 1)), y)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
@pytest.mark.parametrize(
    ("value", "link"),
    [
        (lambda y, raw: y[:, 0] * np.exp(-raw) + y[:, 1] * raw, "log"),  # the mean time
        (lambda y, raw: y[:, 0] * np.exp(raw) - y[:, 1] * raw, "log"),  # the hazard
        (lambda y, raw: y[:, 0] * np.exp(-raw) + y[:, 1] * raw, "identity"),
    ],
)
def test_concordance_is_the_same_for_a_time_and_for_a_risk(value, link, unit):
    X, y = RIGHT.data()
    loss = pb.losses.from_function(value, link, n_outputs=1)
    model = RIGHT.model().set_params(loss=loss, eval_metric="c_index", early_stopping_rounds=3)
    assert model.fit(X, y * [unit, 1]).score(X, y * [unit, 1]) > 0.75


def test_concordance_of_intervals_counts_the_pairs_that_do_not_overlap():
    rng = np.random.default_rng(0)
    lower, risk, weight = rng.integers(1, 8, (3, 80)) * 1.0
    upper = lower + rng.choice([0, 1, 3, np.inf], 80)
    before = (upper[:, None] < lower) | ((upper[:, None] == lower) & (lower < upper))
    pairs, right = before * np.outer(weight, weight), (np.sign(risk[:, None] - risk) + 1) / 2
    found = pb.registry.resolve("metric", "c_index").value(np.c_[lower, upper], risk, weight)
    assert found == pytest.approx((pairs * right).sum() / pairs.sum())


def breslow(y, hazard, weight, times):
    jumps = [
        w * event / (weight * hazard)[y[:, 0] >= time].sum()
        for (time, event), w in zip(y, weight, strict=True)
    ]
    return np.exp(-np.outer(hazard, [np.dot(jumps, y[:, 0] <= time) for time in times]))


@pytest.mark.parametrize("params", [{"offset": "c"}, {"cv": True, "base_estimator": "stump"}])
@pytest.mark.parametrize("is_tied", [False, True])
def test_cox_curves_are_breslows(params, is_tied, tmp_path):
    X, y = COX.data(600)
    weight, times = np.linspace(0.5, 2, 600), [0, 50, 100, 130, 200, 300]
    y[:, 0] = np.minimum(np.ceil(y[:, 0] / 100) * 100, 400) if is_tied else y[:, 0]
    model = COX.model(**params).fit(X, y, sample_weight=weight)
    found, expected = model.predict_survival(X, times), breslow(y, model.predict(X), weight, times)
    assert_allclose(found, expected, atol=1e-12 if is_tied else 0.03)
    model.save(tmp_path / "model")
    assert_array_equal(pb.load(tmp_path / "model").predict_survival(X, times), found)


@pytest.mark.parametrize("n_rows", [12, 300])
@pytest.mark.parametrize("in_days", [False, True])
def test_a_baseline_holds_no_single_persons_time(n_rows, in_days, tmp_path):
    X, y = COX.data(n_rows)
    y[:, 0] = np.ceil(y[:, 0]) if in_days else y[:, 0]
    COX.model(base_estimator="linear").fit(X, y).save(tmp_path / "model")
    knots = np.unique(pb.load(tmp_path / "model").baseline_hazard_[0])
    times, counts = np.unique(y[:, 0], return_counts=True)
    assert not np.isclose(knots[:, None], times[counts < 5], rtol=1e-9).any()
    assert 1 < len(knots) <= 1 + y[:, 1].sum() // 5
    assert in_days or not any(time.tobytes() in (tmp_path / "model").read_bytes() for time in times)


def test_survival_needs_a_distribution_or_enough_events():
    X, y = COX.data(50)
    with pytest.raises(ValueError, match="times must"):
        COX.model().fit(X, y).predict_survival(X, [1, np.nan])
    y[:, 1] = np.arange(50) < 4
    for model in (COX.model().fit(X, y), pb.BoostingRegressor(n_estimators=1).fit(X, y[:, 0])):
        with pytest.raises(ValueError, match="fewer than five events"):
            model.predict_survival(X, [1])
