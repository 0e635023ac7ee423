"""The linear, spline and kernel learners."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.linear_model import Lasso, LinearRegression, PoissonRegressor, Ridge
from threadpoolctl import threadpool_info, threadpool_limits

import plugboost as pb
from plugboost_smooth import Coefficients, LinearModel, projection
from plugboost_smooth.blas import serial_blas

SMOOTH = ["linear", "spline", "kernel", "kernel(shape='laplace')"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Column .* unseen")


def fit(learner, X, y, sample_weight=None, **options):
    options = {"n_estimators": 20, "learning_rate": 0.5, "random_state": 0} | options
    model = pb.BoostingRegressor(base_estimator=learner, **options)
    return model.fit(X, y, sample_weight=sample_weight)


def plane(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, X @ [2.0, -1.0, 0.0] + 0.1 * rng.normal(size=n_rows)


def test_one_full_linear_step_is_weighted_least_squares():
    X, y = plane()
    weight = np.random.default_rng(1).exponential(size=len(y))
    model = fit("linear(l2=0)", X, y, weight, n_estimators=1, learning_rate=1)
    truth = LinearRegression().fit(X, y, weight)
    np.testing.assert_allclose(model.predict(10 * X), truth.predict(10 * X), atol=1e-6)


def test_linear_converges_to_poisson_regression():
    X, eta = plane()
    y = np.random.default_rng(1).poisson(np.exp(eta / 4))
    model = fit("linear", X, y, loss="poisson", n_estimators=60)
    truth = PoissonRegressor(alpha=0, tol=1e-10).fit(X, y)
    np.testing.assert_allclose(model.predict(X), truth.predict(X), rtol=1e-4)


def test_linear_carries_a_trend_in_dates_unless_its_reach_ends():
    X, y = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=400)}), np.arange(400.0)
    np.testing.assert_allclose(fit("linear", X[:101], y[:101]).predict(X), y, atol=0.01)
    short = fit("linear(reach=1)", X[:101], y[:101])
    np.testing.assert_allclose(short.predict(X), np.minimum(y, 200), atol=0.01)


def test_linear_reads_sparse_and_dense_alike():
    X, y = plane()
    X[np.random.default_rng(1).random(X.shape) < [0.1, 0.8, 0.8]] = 0
    X[::20, :2] = np.nan
    from_dense, from_sparse = fit("linear", X, y), fit("linear", sparse.csr_array(X), y)
    np.testing.assert_allclose(from_sparse.predict(X), from_dense.predict(X), atol=1e-8)
    np.testing.assert_allclose(from_dense.predict(sparse.csr_array(X)), from_dense.predict(X))


def test_linear_learns_from_more_columns_than_it_factorises():
    rng = np.random.default_rng(0)
    X = sparse.random_array((8000, 1500), density=0.005, rng=rng, format="csr")
    y = X @ rng.normal(size=1500)
    assert fit("linear", X[:7000], y[:7000], n_estimators=10).score(X[7000:], y[7000:]) > 0.99


@pytest.mark.parametrize("share", [1, 0.2], ids=["full", "mostly zero"])
def test_a_slip_in_training_does_not_flatten_a_fenced_line(share):
    X, _ = plane()
    X[int(share * len(X)) :, 0] = 0
    y, typed = X @ [2.0, -1.0, 0.0], X.copy()
    typed[0, 0] = 200
    assert fit("linear", typed, y).score(X, y) < 0.8
    assert fit("linear(fence=1)", typed, y).score(X, y) > 0.99


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_is_no_slip(sign):
    X = sign * np.exp(stats.norm.ppf(np.linspace(0.0005, 0.9995, 2000)))[:, None]
    assert fit("linear(fence=1)", X, 2 * X[:, 0]).score(X, 2 * X[:, 0]) > 0.9999


def test_damping_is_ridge_regression_on_standardised_columns():
    X, y = plane()
    model = fit("linear(l2=0, damping=0.5)", X, y, n_estimators=1, learning_rate=1)
    model.set_params(line_searcher="none").fit(X, y)
    truth = Ridge(0.5 * len(X)).fit(X / X.std(axis=0), y)
    np.testing.assert_allclose(model.predict(X), truth.predict(X / X.std(axis=0)), atol=1e-6)


@pytest.mark.parametrize("loss", ["l2", "gamma"])
def test_the_default_mix_makes_no_wild_prediction_for_a_mistyped_cell(loss):
    """Three columns move together, and the target follows a small difference between them."""
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 0.5, (400, 1)) + 0.05 * rng.normal(size=(400, 3)) + 1
    y = X.prod(axis=1) + 10 * (X[:, 0] - X[:, 1] + 0.3)
    model = pb.BoostingRegressorCV(loss, cv=3, n_estimators=80, random_state=0).fit(X, y)
    slips = [X * np.where(own, factor, 1) for own in np.eye(3) for factor in (0, -1, 2, 10, 1e3)]
    found = model.predict(np.vstack(slips))
    assert y.min() - 0.2 * np.ptp(y) < found.min() and found.max() < y.max() + 0.2 * np.ptp(y)


@pytest.mark.parametrize("learner", SMOOTH)
@pytest.mark.parametrize("n_heavy", [1, 3])
def test_a_few_very_heavy_rows_do_not_flatten_the_fit_of_the_others(learner, n_heavy):
    X, y = plane()
    weight = np.where(np.arange(len(y)) < n_heavy, 1e9, 1.0)
    assert fit(learner, X, y, weight).score(X, y) > 0.95


@pytest.mark.parametrize("learner", ["spline", "kernel"])
def test_rows_of_next_to_no_weight_take_no_knots_or_landmarks(learner):
    x = np.append(np.linspace(0, 1, 200), np.linspace(2, 100, 3800))
    X, y = np.c_[x, np.random.default_rng(0).random(len(x))], np.sin(6 * x)
    assert fit(learner, X, y, np.where(x <= 1, 1, 1e-9)).score(X[:200], y[:200]) > 0.95


@pytest.mark.parametrize("sizes", [[2], [5], [2, 2, 3], [3, 4]])
@pytest.mark.parametrize("share", [1, 0.3, 0.02])
def test_single_precision_serves_a_kernel_on_rows_that_recur(sizes, share, monkeypatch):
    rng, n_rows = np.random.default_rng(1), 12_000
    X = rng.integers(sizes, size=(n_rows, len(sizes))) * (rng.random((n_rows, 1)) < share)
    between, y = rng.uniform(0, np.subtract(sizes, 1), (500, len(sizes))), np.sin(X.sum(axis=1))
    single = fit("kernel", X, y, n_estimators=5, learning_rate=1)
    monkeypatch.setattr(projection, "SMALL_CELLS", np.inf)
    double = fit("kernel", X, y, n_estimators=5, learning_rate=1)
    assert single.score(X, y) == pytest.approx(double.score(X, y), abs=0.005)
    assert np.abs(single.predict(between) - double.predict(between)).mean() < 0.1


@pytest.mark.parametrize("lowest", [-40, -1.001, -0.999, -0.6, -0.4, 0, 3])
def test_jitter_leaves_no_system_close_to_singular(lowest):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0]
    system = turn * np.r_[lowest, np.full(29, 1e4)] @ turn.T
    jitter = projection._jitter(system, np.ones(30))
    assert (max(-2 * lowest, 1) <= jitter).all() and (jitter <= max(-4 * lowest, 1)).all()


def test_weights_of_any_ratio_give_a_model():
    X, y = plane()
    weight = np.append(1e150, np.full(len(y) - 1, 1e-150))
    for learner in SMOOTH:
        assert fit(learner, X, y, weight).predict(X)[0] == pytest.approx(y[0])


def test_one_mistyped_target_does_not_spoil_the_metric():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 15))).assign(level=rng.choice(list("abcdefgh"), 1500))
    y = 10 + X[0] * X[1] + 2 * (X["level"] < "e")

    def stretch(y):
        """The share of the metric that goes to the two numbers that matter."""
        basis = fit("kernel", X, y, n_estimators=1).ensemble_.terms[0].step.basis
        starts = basis.inputs.starts[:16]
        lengths = np.square(basis.embedding[starts[1:] - 2] - basis.embedding[starts[:-1]]).sum(1)
        return lengths[:2].sum() / lengths.sum()

    assert stretch(y.where(y.index > 0, 1000 * y)) > 0.8 * stretch(y) > 0.5


def test_spline_recovers_additive_curves():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(-4, 4, 3000), rng.lognormal(0, 2, 3000)])
    truth = np.sin(2 * X[:, 0]) + np.log(X[:, 1]) / 2
    model = fit("spline", X[:2000], truth[:2000] + 0.2 * rng.normal(size=2000))
    assert model.score(X[2000:], truth[2000:]) > 0.99


def test_the_learned_metric_finds_the_columns_that_matter():
    X = np.random.default_rng(0).normal(size=(1500, 15))
    y = np.sin(X[:, 0] + X[:, 1]) + X[:, 2] * X[:, 3] / 2
    plain, learned = (
        fit(f"kernel(metric_passes={n})", X[:1000], y[:1000]).evaluate(X[1000:], y[1000:])
        for n in (0, 3)
    )
    assert learned < plain / 3


@pytest.mark.parametrize("learner", SMOOTH)
def test_a_raw_table(learner):
    X, y = plane(1200)
    level = np.arange(1200) % 4
    gap = np.arange(1200) % 7 == 0
    table = pd.DataFrame(X * [1e-20, 1e306, 1], columns=list("abc")).assign(
        level=level.astype(str), id=[f"r{i // 2}" for i in range(1200)], same=1.0, none=np.nan
    )
    table.loc[gap, "c"] = np.nan
    table.loc[[1, 2, 3], "a"] = 1e12, np.inf, -np.inf
    y = y + 3 * (level == 2) + 2 * gap
    assert fit(learner, table[:900], y[:900]).score(table[900:], y[900:]) > 0.96


@pytest.mark.parametrize("learner", SMOOTH)
@pytest.mark.parametrize(("n_rows", "value"), [(1, None), (2, None), (30, 1.0), (30, np.nan)])
def test_next_to_no_data(learner, n_rows, value):
    X, y = plane(n_rows)
    X = X if value is None else np.full(X.shape, value, np.float32)
    assert fit(learner, X, y).predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("learner", SMOOTH)
@pytest.mark.parametrize("factor", [1e-12, 1e40])
def test_the_scale_of_the_target_does_not_matter(learner, factor):
    X, y = plane()
    scaled = fit(learner, X, y * factor).predict(X) / factor
    np.testing.assert_allclose(scaled, fit(learner, X, y).predict(X), atol=0.02)


@pytest.mark.parametrize("learner", SMOOTH)
def test_steps_pack_into_one_with_several_outputs_and_samples(learner):
    X, y = plane()
    labels = np.digitize(y, [-1, 1])
    model = pb.BoostingClassifier(None, learner, n_estimators=30, random_state=0)
    model.set_params(row_sampling=0.5, col_sampling=0.7).fit(X, labels)
    assert [len(steps) for _, steps in model.ensemble_.packed] == [1]
    *_, last = model.iter_predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), last, atol=1e-9)
    assert model.score(X, labels) > 0.85


@pytest.mark.parametrize("learner", ["linear", "spline"])
def test_a_step_keeps_to_its_sample_of_columns(learner):
    X, y = plane()
    model = fit(learner, X, y, n_estimators=1, col_sampling=0.3)
    moved = [np.ptp(model.predict(X * np.eye(3)[column])) > 0 for column in range(3)]
    assert sum(moved) == 1


@pytest.mark.parametrize("learner", SMOOTH[:3])
def test_threads_change_nothing_and_blas_gets_its_own_back(learner):
    X, y = plane(5000)
    found = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            before = threadpool_info()
            found.append(fit(learner, X, y, n_estimators=3, n_jobs=n_threads).predict(X))
            assert threadpool_info()[: len(before)] == before
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(("learner", "least"), [("linear", 0.9), ("spline", 0.9), ("kernel", 0.4)])
def test_a_category_of_fifty_thousand_levels(learner, least):
    rng = np.random.default_rng(0)
    level, x = np.arange(150_000) % 50_000, rng.normal(size=150_000)
    X = pd.DataFrame({"level": pd.Categorical(level), "x": x})
    y = x + rng.normal(size=50_000)[level]
    tracemalloc.start()
    model = fit(learner, X, y, n_estimators=6, learning_rate=0.8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6
    assert model.score(X[:5000], y[:5000]) > least


@pytest.mark.parametrize("estimator", [Ridge(), Lasso(alpha=0.01), LinearRegression()])
def test_scikit_learn_linear_models_become_coefficients(estimator):
    X, y = plane()
    model = fit(estimator, X, y, n_estimators=1, learning_rate=1, line_searcher="none")
    assert [type(step) for _, (step,) in model.ensemble_.packed] == [Coefficients]
    np.testing.assert_allclose(model.predict(X), estimator.fit(X, y).predict(X), atol=1e-8)


def test_a_model_with_a_link_is_not_taken_for_linear():
    assert not LinearModel.claims(PoissonRegressor())


@pytest.mark.parametrize("spec", ["linear(l2=-1)", "spline(n_knots=1)", "kernel(shape='gauss')"])
def test_bad_keywords_are_named(spec):
    with pytest.raises(ValueError, match=spec.partition("(")[2].partition("=")[0]):
        fit(spec, *plane())


@pytest.mark.parametrize("shape", ["gaussian", "laplace"])
@pytest.mark.parametrize("n_levels", [2, 40])
def test_a_kernel_predicts_its_formula_in_any_batch(shape, n_levels):
    X, y = plane()
    X[::9, 1] = np.nan
    table = pd.DataFrame(X).assign(level=(np.arange(len(y)) % n_levels).astype(str))
    learner = f"kernel(shape='{shape}', n_landmarks=45)"
    model = fit(learner, table, y, loss="normal", n_estimators=2)
    matrix, ((_, (step,)),) = model.read(table)[0] * [3, 1, 1, 1], model.ensemble_.packed
    basis = step.basis
    squared = cdist(basis.inputs.features(matrix) @ basis.embedding, basis.points, "sqeuclidean")
    exponent = np.sqrt(squared + 1e-3) if shape == "laplace" else squared
    expected = np.exp(-exponent.clip(max=30)) @ step.coef + step.intercept
    found = step.predict(matrix)
    np.testing.assert_allclose(found, expected, atol=1e-11)
    np.testing.assert_array_equal(found[:9], np.vstack([step.predict(x[None]) for x in matrix[:9]]))


def test_a_curve_is_numpys_interpolation():
    X, y = plane()
    (step,) = fit("spline", X[:, :1], np.sin(y)).ensemble_.packed[0][1]
    knots, values = step.basis.knots[:-1], step.coef[:, 0]
    x = np.concatenate([knots, 2 * X[:, 1], [np.inf, -np.inf, np.nan]])
    expected = np.append(np.interp(x[:-1], knots, values[:-1]), values[-1])
    np.testing.assert_allclose(step.basis.times(x[:, None], step.coef)[:, 0], expected, atol=1e-12)


def test_blas_is_serial_in_any_thread_and_restored_by_whichever_leaves_last():
    def counts():
        return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        before = counts()
        other.submit(serial_blas().__enter__).result()
        assert other.submit(counts).result() == {1}
        with serial_blas():
            assert counts() == {1}
        assert other.submit(counts).result() == {1}
        other.submit(serial_blas().__exit__).result()
        assert counts() == other.submit(counts).result() == before
