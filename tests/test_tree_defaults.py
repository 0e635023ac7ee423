"""The default tree where events are rare, weights are uneven, or values differ by rounding."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from test_cluster_agreement import fit_apart

import plugboost as pb
from plugboost_trees import Tree
from plugboost_trees.binning import edges
from plugboost_trees.rarity import Events

N = 10_000


def events(kind, level, n=N, seed=0):
    """Rows, targets, and the true means. The last column is an offset."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5)) * [1, 1, 1, 1, 0.3]
    raw = level + X[:, 0] + 0.5 * np.abs(X[:, 1]) + X[:, 4]
    if kind == "binary":
        return X, rng.random(n) < special.expit(raw), special.expit(raw)
    sizes = rng.gamma(2, 500, n) / 1000 if kind == "amounts" else 1.0
    return X, rng.poisson(np.exp(raw)) * sizes, np.exp(raw)


def log_loss(y, raw):
    return np.logaddexp(0, raw) - y * raw


@pytest.mark.parametrize(
    ("kind", "level", "loss", "options"),
    [
        ("binary", -7, None, {}),
        ("binary", -5, None, {"offset": 4}),
        ("binary", -6, log_loss, {"row_sampling": 0.5}),
        ("counts", -6, "poisson", {"offset": 4}),
        ("amounts", -5, "tweedie", {}),
        ("amounts", -2.5, "tweedie", {"offset": 4}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_rare_events_beat_a_constant_and_keep_their_mean(kind, level, loss, options, weighted):
    (X, y, _), (new_X, new_y, _) = events(kind, level), events(kind, level, 4 * N, seed=1)
    weight = np.random.default_rng(2).uniform(0.2, 2, N) if weighted else None
    kind = pb.BoostingClassifier if kind == "binary" else pb.BoostingRegressor
    model, constant = (
        kind(loss, learning_rate=rate, n_estimators=n, n_jobs=1, random_state=0, **options).fit(
            X, y, sample_weight=weight
        )
        for rate, n in [(0.1, 100), (1e-9, 1)]
    )
    assert model.evaluate(new_X, new_y) < 0.985 * constant.evaluate(new_X, new_y)
    ratio = np.exp(model.predict_raw(new_X)).mean() / np.exp(constant.predict_raw(new_X)).mean()
    assert 0.75 < ratio < 1.25


def test_a_rare_class_among_others_is_not_overfitted():
    def classes(n, seed):
        X, rare, _ = events("binary", -6.5, n, seed)
        return X, np.where(rare, 2, X[:, 2] + np.random.default_rng(seed + 9).normal(size=n) > 0)

    (X, y), (new_X, new_y) = classes(6000, 0), classes(40_000, 1)
    chance = pb.BoostingClassifier(n_jobs=1).fit(X, y).predict_proba(new_X)[:, 2]
    found, constant = (
        -stats.bernoulli.logpmf(new_y == 2, p).mean() for p in (chance, np.mean(y == 2))
    )
    assert found < 0.97 * constant


@pytest.mark.parametrize("options", [{}, {"offset": 4}])
def test_a_cluster_finds_the_same_rarity_and_weighted_bins(options):
    X, y, _ = events("binary", -5, 3000)
    X, weight = pd.DataFrame(X), np.random.default_rng(2).lognormal(size=3000)
    model = pb.BoostingClassifier(n_estimators=8, **options)
    apart = fit_apart(model, X, y, weight)[0].predict_raw(X)
    np.testing.assert_allclose(apart, model.fit(X, y, sample_weight=weight).predict_raw(X), 1e-4)


def data_for(X, weight=None, gradient=None, hessian=None):
    gradient = np.ones((X.shape[0], 1)) if gradient is None else gradient
    hessian = np.ones(gradient.shape) if hessian is None else hessian
    none = np.zeros(X.shape[1], int)
    return pb.Data(X, none, none, weight, hessian.mean(axis=0), gradient, hessian, 0, pb.Team(1))


def test_a_given_l2_is_the_only_penalty():
    X, y = np.repeat([[0.0], [1.0]], [100, 900], axis=0), np.isin(np.arange(1000), [0, 1, 2, 500])
    gradient, hessian = 0.004 - y[:, None], np.full((1000, 1), 0.004)

    def first_leaf(tree):
        proposer = tree.prepare(data_for(X, None, gradient, hessian))
        return proposer.propose(gradient, hessian, pb.Sample()).direction()[0, 0]

    assert first_leaf(Tree()) == pytest.approx(2.6 / (0.4 + 5))
    assert first_leaf(Tree(l2=50)) == pytest.approx(2.6 / (0.4 + 0.2))
    assert first_leaf(Tree(l2=50, rare_events=True)) == pytest.approx(2.6 / (0.4 + 0.2 + 5))
    assert first_leaf(Tree(l2=0)) == pytest.approx(2.6 / 0.4)
    assert first_leaf(Tree(rare_events=False)) == pytest.approx(2.6 / 0.4)


def test_what_counts_as_rare():
    X = np.zeros((5000, 1))

    def rows_per_event(y):
        y = y.reshape(len(X), -1)
        first = y.mean(axis=0) - y, np.broadcast_to(y.mean(axis=0), y.shape)
        return np.array(Events(data_for(X, None, *first)).rarities(*first))[:, 0]

    rows, normal = np.arange(len(X)), np.random.default_rng(0).normal(size=len(X))
    assert rows_per_event(rows < 25) == pytest.approx(200)
    assert rows_per_event(rows < 500) == 0
    assert rows_per_event(np.where(rows == 0, 1e9, normal)) == 0
    assert rows_per_event(np.exp(4 * normal)) == 0
    assert not rows_per_event(np.eye(25)[rows % 25]).any()
    np.testing.assert_allclose(rows_per_event(np.eye(50)[rows % 50, :20]), 50)


def test_penalties_end_once_the_curvature_proves_constant():
    y = (np.arange(1000) < 10)[:, None]
    X, gradient, hessian = np.zeros((1000, 1)), 0.01 - y, np.full(y.shape, 0.01)
    moved = gradient + 0.001
    for later, expected in (hessian, 0), (hessian + 0.001, 100):
        found = Events(data_for(X, None, gradient, hessian))
        assert found.rarities(gradient, hessian) == [(pytest.approx(100), True)]
        assert found.rarities(moved, later) == [(pytest.approx(expected), False)]


def test_squared_error_on_skewed_targets_grows_lightgbms_trees():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = np.exp(X[:, 0] + 2.5 * rng.normal(size=2000))
    theirs = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(X, y).predict(X)
    ours = pb.BoostingRegressor(n_estimators=5).fit(X, y).predict(X)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)


def edges_of(values, weight=None, form=np.asarray):
    coder = edges.learn_coder(data_for(form(np.array(values, float)[:, None]), weight), 255, 20)
    return coder.tables[0, : coder.sizes[0]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_whole_weights_place_edges_as_repeated_rows_do(form):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=3000) * (rng.random(3000) < 0.7), rng.integers(1, 5, 3000)
    np.testing.assert_array_equal(edges_of(x, weight * 1e-7, form), edges_of(x.repeat(weight)))
    np.testing.assert_array_equal(edges_of(x, np.full(3000, 0.3), form), edges_of(x))


@pytest.mark.parametrize("n", [20_000, 500_000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_heavy_rows_get_most_bins_and_light_rows_keep_some(n, form):
    x = np.random.default_rng(0).uniform(0, 100, n)
    found = edges_of(x, np.where(x < 1, 1e9, 1.0), form)
    assert (found < 1).sum() > 110
    assert (found > 1).sum() > 50


HOURS = 2 * np.pi * np.arange(2400) / 24


@pytest.mark.parametrize(
    ("values", "n_distinct"),
    [
        (np.sin(HOURS[:24]), 13),
        (np.cos(HOURS), 13),
        (1e-8 * np.sin(HOURS[:24]), 13),
        ([0.1 + 0.2, 0.3], 1),
        ([0.1 + 0.2, 0.3, -0.1 - 0.2, -0.3, np.inf, -np.inf, np.nan], 4),
        ([-1e-16, 0, 1e-16, 1], 2),
        ([3, np.nextafter(3, 4), 4], 2),
    ],
)
def test_twins_share_a_bin(values, n_distinct):
    assert len(edges_of(np.repeat(values, 5))) == n_distinct - 1


@pytest.mark.parametrize(
    "values",
    [
        [0, *(2.0**52 + np.arange(50))],
        [-1, *(1.7e18 + 1024 * np.arange(50))],
        [0, *(1.7e9 + 1e-3 * np.arange(50))],
        1.7e9 + 1e-6 * np.arange(50),
        1 + 1e-14 * np.arange(50),
        [-999, *(1e-20 * np.arange(-25, 25))],
        [1e30, *(0.1 * np.arange(-25, 25))],
        [0, *10.0 ** np.arange(-300, 300, 6)],
        [0, 1e-200, 1e-100, 1e-50, 0.5, 1],
    ],
)
def test_honest_small_differences_are_kept(values):
    assert len(edges_of(np.repeat(values, 5))) == len(values) - 1


def test_counts_as_grades_are_ranked_with_a_linear_gain():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(2000, 2)), np.arange(2000) // 50])
    signal = X[:, 0] + X[:, 1] ** 2
    ranker = pb.BoostingRanker(group=2, n_estimators=30).fit(X, np.round(np.exp(signal)))
    assert stats.spearmanr(ranker.predict(X), signal)[0] > 0.85
    assert ranker.loss_.gain == "linear"
    assert ranker.fit(X, np.digitize(signal, [0, 1, 2, 3])).loss_.gain == "exponential"
