"""Symmetric trees, against a search by brute force."""

import numpy as np
import pandas as pd
import pytest

import plugboost as pb
from plugboost_symmetric import Symmetric, proposer


def newton(leaves, g, h, l2):
    G, H = (np.array([np.bincount(leaves, own) for own in part.T]) for part in (g, h))
    return (-G / (H + l2)).T[leaves], (G**2 / (H + l2)).sum()


@pytest.mark.parametrize("seed", range(6))
def test_each_level_has_the_best_split_for_all_its_leaves_and_outputs(seed):
    rng = np.random.default_rng(seed)
    X, shape = rng.integers(8, size=(400, 4)).astype(float), (400, 1 + seed % 3)
    g, h = rng.normal(size=shape) + np.sin(X[:, :1] * X[:, 1:2]), rng.uniform(0.5, 2, shape)
    X[rng.random(X.shape) < 0.1 * (seed % 2)] = np.nan
    splits = [
        (x > cut) | (np.isnan(x) & to) for x in X.T for cut in range(8) for to in (False, True)
    ]
    leaves = np.zeros(len(X), int)
    for _ in range(4):
        leaves = max((2 * leaves + s for s in splits), key=lambda own: newton(own, g, h, 3)[1])
    zeros = np.zeros(4, int)
    data = pb.Data(X, zeros, zeros, None, np.ones(shape[1]), g, h, 0, pb.Team(1))
    prepared = Symmetric(depth=4, l2=3, max_features=1, noise=0).prepare(data)
    found = prepared.propose(g, h, pb.Sample()).step.predict(X)
    np.testing.assert_allclose(found, newton(leaves, g, h, 3)[0])


def test_a_table_too_wide_for_the_histograms_is_learned_a_part_at_a_time(monkeypatch):
    monkeypatch.setattr(proposer, "MAX_CELLS", 3 * 65 * 32)
    X = np.random.default_rng(0).normal(size=(600, 10))
    model = pb.BoostingRegressor(base_estimator="symmetric", n_estimators=60, random_state=0)
    assert model.fit(X[:500], X[:500, 9]).score(X[500:], X[500:, 9]) > 0.8


def test_many_classes_share_a_tree():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 4, 1200), "c": rng.choice(list("abcde"), 1200)})
    y = X["c"] + X["x"].astype(int).astype(str)
    model = pb.BoostingClassifier(base_estimator="symmetric", n_estimators=20, random_state=0)
    assert model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95


def test_a_category_keeps_more_levels_than_a_number_has_bins():
    rng = np.random.default_rng(0)
    level = rng.integers(200, size=6000)
    X, y = pd.DataFrame({"shop": pd.Categorical(level)}), rng.normal(size=200)[level]
    model = pb.BoostingRegressor(base_estimator="symmetric", n_estimators=40, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.95


def test_one_huge_weight_leaves_the_other_rows_their_splits():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y, weight = X[:, 0] + np.sin(2 * X[:, 1]), np.append(1e12, np.ones(599))
    model = pb.BoostingRegressor(base_estimator="symmetric", n_estimators=40, random_state=0)
    assert model.fit(X, y, sample_weight=weight).score(X, y) > 0.9
