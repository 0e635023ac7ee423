"""Intervals and sets cover as often as they say, on rows that the model has not seen."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.model_selection import TimeSeriesSplit
from test_cluster_agreement import fit_apart

import plugboost as pb
from plugboost.cli import main
from plugboost.conformal.quantiles import Quantiles

rng = np.random.default_rng(0)
X = rng.uniform(size=(12_000, 3))
MEAN, SPREAD, NOISE = 4 * X[:, 0] - 2, 0.1 + X[:, 1], rng.normal(size=len(X))
Y = MEAN + SPREAD * NOISE
CLASSES = np.array(["a", "b", "c"])[np.digitize(MEAN + NOISE, [-0.7, 0.7])]
TRAIN, SPARE, TEST = slice(1500), slice(1500, 5000), slice(5000, None)
SMALL = {"base_estimator": "tree(max_leaves=6)", "n_estimators": 40, "n_jobs": 1, "random_state": 0}


def calibrated(y=Y, X=X, cls=pb.BoostingRegressor, **params):
    return cls(**SMALL | params).fit(X[TRAIN], y[TRAIN]).calibrate(X[SPARE], y[SPARE])


def within(bounds, y):
    return (bounds[..., 0] <= y) & (y <= bounds[..., 1])


@pytest.fixture(scope="module")
def model():
    return calibrated()


@pytest.mark.parametrize("truth", [stats.norm(), stats.t(3), stats.lognorm(1), stats.uniform()])
@pytest.mark.parametrize(("n_rows", "coverage"), [(19, 0.9), (40, 0.9), (200, 0.99), (2000, 0.8)])
def test_pooled_quantiles_cover_on_average(truth, n_rows, coverage):
    tail, samples = (1 - coverage) / 2, truth.rvs((400, n_rows), random_state=0)
    found = [Quantiles.of(sample, np.ones(n_rows)) for sample in samples]
    low, high = truth.cdf([[each.at(tail), each.at(1 - tail)] for each in found]).mean(axis=0)
    # Beyond the outermost block, a tail that is shorter than an exponential one is overrated.
    assert (0.9 if n_rows * tail > 3 else 0) < (low + 1 - high) / (1 - coverage) < 1.15


@pytest.mark.parametrize("n_rows", [10, 14, 15, 19, 21, 333, 5000])
def test_no_quantile_tells_one_row(n_rows):
    """Each is a mean of five or more, and no row is in two, so differences tell none either."""
    scores, weight = np.arange(float(n_rows)), np.ones(n_rows)
    values = Quantiles.of(scores, weight).values
    for row in {0, 1, 5, n_rows // 2, n_rows - 1}:
        moved = Quantiles.of(scores + 0.5 * (scores == row), weight).values - values
        assert np.count_nonzero(moved) == 1
        assert moved.max() <= 0.5 / 5 + 1e-9


@pytest.mark.parametrize("loss", ["l2", "quantile(alpha=[0.1, 0.5, 0.9])", "student_t"])
def test_widths_follow_the_row(loss):
    model = calibrated(loss=loss, learning_rate=0.2)
    bounds = model.predict_interval(X[TEST])
    is_within = within(bounds, Y[TEST])
    assert is_within.mean() == pytest.approx(0.9, abs=0.02)
    assert np.corrcoef(np.diff(bounds)[:, 0], SPREAD[TEST])[0, 1] > 0.75
    assert is_within[X[TEST, 1] > 0.7].mean() > 0.83  # One width for all covers 77% here.
    half = model.predict_interval(X[TEST], 0.5)
    assert within(half, Y[TEST]).mean() == pytest.approx(0.5, abs=0.03)
    assert within(bounds[:, None], half).all()


def test_a_skewed_error_misses_as_often_on_each_side():
    y = MEAN + np.exp(NOISE)
    low, high = calibrated(y).predict_interval(X[TEST]).T
    assert [np.mean(y[TEST] < low), np.mean(y[TEST] > high)] == pytest.approx([0.05] * 2, abs=0.015)


@pytest.mark.parametrize("loss", ["poisson", "negative_binomial"])
def test_counts_follow_their_exposure(loss):
    table = np.column_stack([X, 3 * X[:, 2]])
    y = np.random.default_rng(1).poisson(np.exp(X[:, 0] + table[:, 3]))
    model = calibrated(y, table, loss=loss, offset=3, n_estimators=15)
    bounds = model.predict_interval(table[TEST])
    assert bounds.min() == 0
    for rows in X[TEST, 2] < 0.3, X[TEST, 2] > 0.7:
        assert 0.86 < within(bounds, y[TEST])[rows].mean() < 0.96
    longer = model.predict_interval(table[TEST] + [0, 0, 0, 4])
    assert np.median(np.diff(longer) / np.diff(bounds)) > 4


@pytest.mark.parametrize("loss", ["l2", "tweedie"])
def test_an_interval_holds_zero_where_zero_is_common(loss):
    y = np.exp(NOISE) * (np.random.default_rng(1).random(len(X)) < 0.1 + 0.3 * X[:, 0])
    bounds = calibrated(y, loss=loss).predict_interval(X[TEST])
    assert (bounds[:, 0] == 0).all()
    assert within(bounds, y[TEST]).mean() == pytest.approx(0.95, abs=0.015)


def test_bounds_keep_within_a_target_that_piles_up_at_both_ends():
    y = Y.clip(-1, 1.5)
    bounds = calibrated(y).predict_interval(X[TEST])
    assert (bounds.min(), bounds.max()) == (-1, 1.5)
    assert 0.89 < within(bounds, y[TEST]).mean() < 0.96


def test_positive_calibration_rows_do_not_clip_a_row_that_is_far_below_zero():
    model, warm = calibrated(y := 10 * MEAN + NOISE), X[SPARE, 0] > 0.7
    model.calibrate(X[SPARE][warm], y[SPARE][warm])
    assert model.predict_interval([[0.1, 0.5, 0.5]]).max() < -10


@pytest.mark.parametrize("y", [np.full(len(X), 0.1), np.round(X[:, 0]) / 3])
def test_tied_errors_are_covered(y):
    assert within(calibrated(y).predict_interval(X[TEST]), y[TEST]).mean() > 0.89


def test_weights_say_which_rows_to_cover():
    y, weight = MEAN + np.where(is_wide := X[:, 2] > 0.8, 3, 1) * NOISE, 1 + 9 * is_wide
    model = calibrated(y, blind := X[:, :2])
    model.calibrate(blind[SPARE], y[SPARE], sample_weight=weight[SPARE])
    is_within = within(model.predict_interval(blind[TEST]), y[TEST])
    assert np.average(is_within, weights=weight[TEST]) == pytest.approx(0.9, abs=0.025)


def test_several_targets_are_covered_each():
    y = np.column_stack([Y, 100 * NOISE])
    bounds = (model := calibrated(y)).predict_interval(X[TEST])
    assert within(bounds, y[TEST]).mean(axis=0) == pytest.approx([0.9, 0.9], abs=0.02)
    assert model.evaluate(X[TEST], y[TEST], "coverage") == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_array.toarray])
def test_the_scale_finds_its_column_in_a_wide_table(form):
    table = form(sparse.hstack([sparse.random_array((len(X), 110), density=0.01, rng=0), X]))
    bounds = calibrated(Y + X[:, 1], table).predict_interval(table[TEST])
    assert np.corrcoef(np.diff(bounds)[:, 0], SPREAD[TEST])[0, 1] > 0.75


@pytest.mark.parametrize("effort", ["normal", "high"])
def test_cv_estimators_calibrate_themselves(effort):
    model = pb.BoostingRegressorCV(effort=effort, **SMALL).fit(X[:3000], Y[:3000])
    assert within(model.predict_interval(X[TEST]), Y[TEST]).mean() == pytest.approx(0.9, abs=0.02)


def test_folds_that_outliers_have_led_apart_still_cover():
    y = Y.copy()
    for seed in range(4):
        y[TRAIN] = np.where(np.random.default_rng(seed).permutation(1500) < 2, 1e6, Y[TRAIN])
        model = pb.BoostingRegressorCV(**SMALL).fit(X[TRAIN], y[TRAIN])
        assert model.evaluate(X[TEST], y[TEST], "coverage") > 0.87


def test_after_ordered_splits_the_later_rows_calibrate():
    y = MEAN + NOISE * np.where(np.arange(len(X)) < 2200, 0.2, 1)
    model = pb.BoostingRegressorCV(cv=TimeSeriesSplit(), **SMALL).fit(X[:3000], y[:3000])
    assert within(model.predict_interval(X[TEST]), y[TEST]).mean() == pytest.approx(0.9, abs=0.035)


def test_workers_agree_on_one_calibration():
    frame = pd.DataFrame(X)
    models = fit_apart(pb.BoostingRegressorCV(cv=2, **SMALL), frame[:3000], Y[:3000])
    first, *others = [model.predict_interval(frame[TEST]) for model in models]
    assert all(np.array_equal(first, other) for other in others)
    assert within(first, Y[TEST]).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("class_weight", [None, {"b": 10}])
def test_sets_hold_the_class(class_weight):
    model = pb.BoostingClassifierCV(class_weight=class_weight, **SMALL)
    mask = model.fit(X[:3000], CLASSES[:3000]).predict_set(X[TEST])
    holds = mask[model.classes_ == CLASSES[TEST, None]]
    assert holds.mean() == pytest.approx(0.9, abs=0.02)
    assert model.evaluate(X[TEST], CLASSES[TEST], "coverage") == pytest.approx(holds.mean())
    assert mask.sum(axis=1).mean() < 2.3
    assert model.predict_set(X[TEST], 0.1).any(axis=1).all()


def test_a_set_of_labels_holds_all_true_ones():
    y = np.column_stack([Y > 0, MEAN + NOISE > 1])
    mask = calibrated(y, cls=pb.BoostingClassifier).predict_set(X[TEST])
    assert (mask >= y[TEST]).all(axis=1).mean() == pytest.approx(0.9, abs=0.02)


def test_files_and_pickles_keep_the_calibration(tmp_path):
    """Only the scale reads the category, whose levels a file would otherwise leave out."""
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0.5, "loud", "quiet")})
    regressor = calibrated(Y.clip(-2, 2), frame, base_estimator="tree(columns=['x'])")
    classifier = calibrated(CLASSES, frame, pb.BoostingClassifier)
    for model, method in (regressor, "predict_interval"), (classifier, "predict_set"):
        model.save(tmp_path / "model")
        for copy in pb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert np.array_equal(getattr(copy, method)(frame), getattr(model, method)(frame))
    widths = np.diff(regressor.predict_interval(frame))
    assert widths[X[:, 1] > 0.5].mean() > 1.5 * widths[X[:, 1] < 0.5].mean()


def test_an_imported_model_can_be_calibrated():
    lightgbm = pytest.importorskip("lightgbm")
    theirs = lightgbm.LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1).fit(X[TRAIN], Y[TRAIN])
    model = pb.from_lightgbm(theirs).calibrate(X[SPARE], Y[SPARE])
    assert within(model.predict_interval(X[TEST]), Y[TEST]).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_fit_drops_the_calibration(warm_start):
    model = calibrated(warm_start=warm_start).set_params(n_estimators=41).fit(X[TRAIN], Y[TRAIN])
    with pytest.raises(ValueError, match=r"has none. Call model.calibrate\(X, y\)"):
        model.predict_interval(X[TEST])


def test_what_cannot_be_done_is_refused(model):
    for coverage in 0, 1, 90, np.nan:
        with pytest.raises(ValueError, match="coverage must be"):
            model.predict_interval(X, coverage)
    with pytest.raises(ValueError, match=r"at least 19,999 calibration rows, but .* has 3,500"):
        model.predict_interval(X, 0.9999)
    with pytest.raises(ValueError, match=r"at least 19 calibration rows, but .* has 8"):
        pb.BoostingRegressorCV("l2", "linear").fit(X[:8], Y[:8]).predict_interval(X)
    with pytest.raises(ValueError, match="a prediction for each column"):
        model.calibrate(X, X)
    outcome = np.column_stack([np.exp(Y), X[:, 2] < 0.8])
    for loss in "cox", "aft":
        survival = pb.BoostingRegressorCV(loss, cv=2, **SMALL).fit(X[:200], outcome[:200])
        with pytest.raises(ValueError, match="survival model"):
            survival.predict_interval(X)
        with pytest.raises(ValueError, match="survival model"):
            survival.calibrate(X, outcome)


def test_the_interval_score_is_the_sum_of_two_pinball_losses(model):
    errors = Y[TEST, None] - model.predict_interval(X[TEST], 0.8)
    pinball = (errors * ([0.1, 0.9] - 1.0 * (errors < 0))).sum(axis=1).mean()
    score = model.evaluate(X[TEST], Y[TEST], "interval_score(coverage=0.8)")
    assert score == pytest.approx(2 / 0.2 * pinball)


def test_without_a_calibration_the_metrics_take_the_models_own_intervals():
    model = pb.BoostingRegressor("quantile(alpha=[0.05, 0.95])", eval_metric="coverage", **SMALL)
    model.fit(X[TRAIN], Y[TRAIN], eval_set=(X[SPARE], Y[SPARE]))
    share = within(model.predict(X[SPARE]), Y[SPARE]).mean()
    assert model.history_["eval_coverage"][-1] == pytest.approx(share)
    with pytest.raises(ValueError, match="needs intervals"):
        model.set_params(loss="l2").fit(X, Y)


def test_the_command_line_writes_bounds(model, tmp_path):
    saved, rows, out = (str(tmp_path / name) for name in ("model", "rows.csv", "out.csv"))
    model.save(saved)
    pd.DataFrame(X[:5]).to_csv(rows, index=False)
    main(["predict", saved, rows, "--coverage", "0.8", "--out", out])
    assert np.allclose(pd.read_csv(out)[["lower", "upper"]], model.predict_interval(X[:5], 0.8))


@pytest.mark.parametrize("loss", ["normal", "lognormal", "student_t", "negative_binomial"])
def test_a_plain_distribution_is_honest_on_few_rows(loss):
    y = np.exp(2 + Y / 2) if loss in ("lognormal", "negative_binomial") else Y
    y = np.round(y) if loss == "negative_binomial" else y
    model = pb.BoostingRegressor(loss, n_estimators=250, n_jobs=1, random_state=0)
    model.fit(X[:400], y[:400])
    assert 0.88 < model.evaluate(X[TEST], y[TEST], "coverage(coverage=0.95)") < 0.985


def test_a_warm_start_keeps_a_scale_on_its_course():
    whole = pb.BoostingRegressor("normal", n_estimators=60, warm_start=True, random_state=0)
    parts = pb.BoostingRegressor(**whole.get_params(deep=False) | {"n_estimators": 45})
    parts.fit(X[:400], Y[:400]).set_params(n_estimators=60).fit(X[:400], Y[:400])
    assert np.allclose(parts.predict_raw(X), whole.fit(X[:400], Y[:400]).predict_raw(X))
