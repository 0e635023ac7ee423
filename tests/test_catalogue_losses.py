"""The catalogue's losses against independent truth, alone and in fitted models."""

import lightgbm
import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import metrics

import plugboost as pb


def loss_of(spec):
    return pb.registry.resolve("loss", spec)


def fit(loss, X, y, weight=None, **params):
    params = {"base_estimator": "tree(max_leaves=6)", "random_state": 0, "n_jobs": 1} | params
    return pb.BoostingRegressor(loss, **params).fit(X, y, sample_weight=weight)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("spec", "truth"),
    [
        ("quantile(alpha=0.9)", lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9)),
        ("mape", metrics.mean_absolute_percentage_error),
        ("huber(delta=0.7)", lambda y, p: special.huber(0.7, y - p).mean()),
        ("expectile(alpha=0.8)", lambda y, p: np.mean(np.where(y > p, 0.8, 0.2) * (y - p) ** 2)),
        ("poisson", lambda y, p: metrics.mean_poisson_deviance(y, p) / 2),
        ("gamma", lambda y, p: metrics.mean_gamma_deviance(y, p) / 2),
        *[
            (
                f"tweedie(power={k})",
                lambda y, p, k=k: metrics.mean_tweedie_deviance(y, p, power=k) / 2,
            )
            for k in (1, 1.3, 2, 3)
        ],
    ],
)
def test_values_match_the_reference(spec, truth, rng):
    y, pred = rng.gamma(2, size=(2, 200))
    loss = loss_of(spec)
    assert loss.value(y, pb.links.get(loss.link).inverse(pred)).mean() == pytest.approx(
        truth(y, pred)
    )


@pytest.mark.parametrize("name", ["normal", "lognormal", "student_t", "negative_binomial"])
def test_a_likelihood_is_that_of_the_predicted_distribution(name, rng):
    link = pb.links.get(name)
    raw = rng.uniform(-2, 1.5, (200, link.n_outputs))
    dist = link.distribution(raw)
    y = dist.rvs(random_state=rng).astype(float)
    density = dist.logpmf if name == "negative_binomial" else dist.logpdf
    np.testing.assert_allclose(loss_of(name).value(y, raw), -density(y), atol=1e-9)
    np.testing.assert_allclose(link.predict(raw)[:, 0], dist.mean())


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("normal", lambda x: stats.norm(3 * x, 0.3 + x)),
        ("lognormal", lambda x: stats.lognorm(0.3 + x, scale=np.exp(x))),
        # The first has light tails overall and heavy ones at each x; the second, light ones.
        ("student_t", lambda x: stats.t(2.5, 30 * (x > 0.5), 0.3 + x)),
        ("student_t", lambda x: stats.norm(3 * x, 0.3 + x)),
        ("negative_binomial", lambda x: stats.nbinom(2, 1 / (1 + 10 * x))),
        ("negative_binomial", lambda x: stats.poisson(3 + 0 * x)),
    ],
)
def test_distributions_come_near_the_true_likelihood(name, truth, rng):
    x = rng.integers(1, 11, 8000) / 10
    y = truth(x).rvs(random_state=rng)
    model = fit(name, x[:4000, None], y[:4000], n_estimators=300)
    density = "logpmf" if name == "negative_binomial" else "logpdf"
    found = getattr(model.predict_dist(x[4000:, None]), density)(y[4000:]).mean()
    assert found > getattr(truth(x[4000:]), density)(y[4000:]).mean() - 0.02


@pytest.mark.parametrize(
    "loss",
    ["huber", "quantile(alpha=[0.2, 0.8])", "expectile(alpha=0.9)", "mape", "poisson", "gamma",
     "tweedie", "normal", "lognormal", "student_t"],
)  # fmt: skip
@pytest.mark.parametrize("scale", [1e-12, 1e40])
def test_the_scale_of_the_target_does_not_matter(loss, scale, rng):
    X = rng.normal(size=(1500, 2))
    y = np.exp(X[:, 0] / 2 + rng.normal(size=1500) / 4)
    plain, scaled = (fit(loss, X, y * by, n_estimators=40).predict(X) / by for by in (1, scale))
    assert metrics.r2_score(plain, scaled) > 0.99


@pytest.mark.parametrize("name", ["quantile", "expectile"])
def test_levels_never_cross_even_when_overfitted(name, rng):
    X, y, new = rng.normal(size=(300, 2)), rng.normal(size=300), rng.normal(size=(2000, 2))
    model = fit(f"{name}(alpha=[0.48, 0.5, 0.52])", X, y, base_estimator="tree")
    assert (np.diff(model.predict_raw(new)) < 0).any()
    for stage in model.iter_predict(new):
        assert (np.diff(stage) >= 0).all()


def test_quantiles_cover_their_share(rng):
    X = rng.uniform(size=(8000, 1))
    y = X[:, 0] * (3 + rng.normal(size=8000))
    found = fit("quantile(alpha=[0.05, 0.5, 0.95])", X[:4000], y[:4000]).predict(X[4000:])
    np.testing.assert_allclose((y[4000:, None] < found).mean(axis=0), [0.05, 0.5, 0.95], atol=0.025)


def test_a_quantile_of_mostly_zero_demand_is_learned(rng):
    X = rng.uniform(size=(3000, 1))
    y = np.where(X[:, 0] > 0.9, rng.poisson(20, 3000), 0)
    found = fit("quantile(alpha=0.8)", X, y).predict([[0.3], [0.95]])
    np.testing.assert_allclose(found, [0, stats.poisson(20).ppf(0.8)], atol=1.5)


def test_the_start_is_the_statistic_that_the_loss_elicits(rng):
    X, y, weight = np.zeros((300, 1)), rng.gamma(2, size=300), rng.uniform(size=300)
    for loss, truth in {
        "expectile(alpha=0.9)": stats.expectile(y, 0.9, weights=weight),
        "tweedie": np.average(y, weights=weight),
        "quantile(alpha=0.3)": np.quantile(y, 0.3, weights=weight, method="inverted_cdf"),
    }.items():
        assert fit(loss, X, y, weight, n_estimators=0).predict(X)[0] == pytest.approx(truth, 1e-4)


@pytest.mark.parametrize("loss", ["huber", "quantile", "expectile", "mape", "poisson", "gamma"])
def test_several_targets_on_different_scales(loss, rng):
    X = rng.uniform(size=(1000, 2))
    y = (1 + X + rng.normal(size=X.shape) / 50) * [1, 1e6]
    assert metrics.r2_score(y, fit(loss, X, y).predict(X), multioutput="raw_values").min() > 0.97


def test_huber_shrugs_off_outliers(rng):
    X = rng.uniform(size=(2000, 1))
    y = X[:, 0] + np.where(rng.random(2000) < 0.03, 1000, 0) + rng.normal(size=2000) / 10
    assert metrics.mean_absolute_error(X[:, 0], fit("huber", X, y).predict(X)) < 0.04


@pytest.mark.parametrize(
    ("loss", "bad"),
    [("poisson", -1), ("tweedie", -1), ("tweedie(power=2)", 0), ("gamma", 0), ("lognormal", 0),
     ("mape", 0), ("negative_binomial", 0.5), ("negative_binomial", -1), ("focal", 0.5)],
)  # fmt: skip
def test_targets_out_of_the_domain_are_named(loss, bad):
    y = np.ones(30)
    y[[4, 17]] = bad
    with pytest.raises(ValueError, match="rows 4, 17"):
        fit(loss, np.arange(30.0)[:, None], y)


@pytest.mark.parametrize(
    "spec",
    ["quantile(alpha=1)", "quantile(alpha=0)", "quantile(alpha=[])", "quantile(alpha=[0.9, 0.1])",
     "expectile(alpha='high')", "huber(delta=0)", "tweedie(power=0.5)", "focal(gamma=-1)",
     "focal(alpha=1)", "lambdarank(k=0)", "lambdarank(gain='log')"],
)  # fmt: skip
def test_bad_keywords_are_named(spec):
    with pytest.raises((ValueError, TypeError), match=spec.partition("(")[2].partition("=")[0]):
        loss_of(spec)


@pytest.mark.parametrize("loss", ["normal", "lognormal", "student_t"])
def test_a_constant_target_has_no_density(loss):
    with pytest.raises(ValueError, match="target is constant"):
        fit(loss, np.arange(30.0)[:, None], np.full(30, 3.0))


def test_student_t_refuses_a_target_that_is_mostly_one_value():
    with pytest.raises(ValueError, match="Over half of the targets are 0"):
        fit("student_t", np.arange(30.0)[:, None], np.maximum(np.arange(30.0) - 20, 0))


def test_focal_follows_its_formula(rng):
    y, raw = rng.integers(0, 2, 50).astype(float), rng.normal(size=50) * 3
    p = np.where(y, special.expit(raw), special.expit(-raw))
    truth = -np.where(y, 0.25, 0.75) * (1 - p) ** 2 * np.log(p)
    np.testing.assert_allclose(loss_of("focal(alpha=0.25)").value(y, raw), truth)


@pytest.mark.parametrize("edges", [[2.1], [0, 2.1]])
def test_focal_learns_a_rare_class(edges, rng):
    X = rng.normal(size=(4000, 3))
    y = np.digitize(X[:, 0] + rng.normal(size=4000) / 2, edges)
    model = pb.BoostingClassifier("focal", "tree(max_leaves=4)").fit(X[:2000], y[:2000])
    found = model.predict_proba(X[2000:])
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert metrics.roc_auc_score(y[2000:] == len(edges), found[:, -1]) > 0.95


def survival(rng, n_rows):
    X = rng.normal(size=(n_rows, 2))
    death, leave = rng.exponential(np.exp(-X @ [1, -0.5])), rng.exponential(2, n_rows)
    return X, np.c_[np.ceil(10 * np.minimum(death, leave)), death < leave]


def breslow(y, raw):
    at_risk = y[:, 0] >= y[:, :1]
    return y[:, 1] * (np.log(at_risk @ np.exp(raw)) - raw)


def test_cox_with_ties_and_weights_equals_brute_force_on_repeated_rows(rng):
    (_, y), raw, counts = survival(rng, 60), rng.normal(size=60), rng.integers(1, 4, 60)
    rows = np.repeat(np.arange(60), counts)
    found = loss_of("cox").value(y, raw + 5000, weight=counts.astype(float))
    np.testing.assert_allclose(found[rows], breslow(y[rows], raw[rows]), atol=1e-9)


def test_linear_boosting_of_cox_finds_the_cox_model(rng):
    X, y = survival(rng, 300)
    truth = optimize.minimize(lambda b: breslow(y, X @ b).sum(), [0, 0]).x
    model = fit("cox", X, y, base_estimator="linear", n_estimators=200, learning_rate=0.5)
    hazards = model.predict([[0, 0], [1, 0], [0, 1]])
    np.testing.assert_allclose(np.log(hazards[1:] / hazards[0]), truth, atol=0.01)


def test_cox_refuses_other_targets(rng):
    X, y = survival(rng, 50)
    for target, message in [
        (y[:, 0], "time and event"),
        (y[:, ::-1], "event flag of 0 or 1: rows"),
        (y * [1, 0], "needs some events"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit("cox", X, target)


def queries(rng, n_queries=60, size=15):
    X = rng.normal(size=(n_queries * size, 3))
    grades = np.digitize(X[:, 0] + X[:, 1] ** 2 / 2 + rng.normal(size=len(X)) / 2, [0.5, 1.5, 2.5])
    return np.c_[X, np.arange(len(X)) // size], grades


@pytest.mark.parametrize("size", [15, 300])
def test_lambdarank_takes_lightgbms_newton_steps(size, rng):
    X, y = queries(rng, 900 // size, size)
    raw = rng.normal(size=len(y))
    peer = lightgbm.LGBMRanker(n_estimators=1, learning_rate=1, num_leaves=8, n_jobs=1, verbose=-1)
    peer.fit(X[:, :3], y, group=[size] * (900 // size), init_score=raw)
    gradient, hessian = loss_of("lambdarank").derivatives(y, raw, X[:, 3].astype(int))
    leaf = peer.predict(X[:, :3], pred_leaf=True).ravel()
    steps = -np.bincount(leaf, gradient) / np.bincount(leaf, hessian)
    np.testing.assert_allclose(steps[leaf], peer.predict(X[:, :3]), atol=1e-3)


def test_a_querys_weight_is_applied_once(rng):
    X, y = queries(rng)
    raw, group, loss = rng.normal(size=len(y)), X[:, 3].astype(int), loss_of("lambdarank")
    plain = loss.derivatives(y, raw, group)
    np.testing.assert_allclose(loss.derivatives(y, raw, group, 1.0 + group), plain, atol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_ranker_learns_from_scattered_queries_and_stops_early(weighted, rng):
    X, y = queries(rng)
    order, weight = rng.permutation(len(y)), rng.uniform(0.5, 2, len(y)) if weighted else None
    model = pb.BoostingRanker(group=3, n_estimators=500, early_stopping_rounds=10, random_state=0)
    model.fit(X[order], y[order], sample_weight=weight)
    assert 0 < model.n_rounds_ < 400
    assert model.score(*queries(rng)) > 0.88
