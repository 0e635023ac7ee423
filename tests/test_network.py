"""The learner ``network``."""

import itertools

import numba
import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_friedman1

import plugboost as pb
from plugboost_smooth.network.descent import Descent
from plugboost_smooth.network.kernels import backpropagate, orthogonalise

X, y = make_friedman1(1200, noise=0.5, random_state=0)


def fit(y=y, **options):
    defaults = {"base_estimator": "network(width=32)", "n_estimators": 15, "learning_rate": 1}
    model = pb.BoostingRegressor(n_jobs=1, **defaults | {"random_state": 0} | options)
    return model.fit(X[:600], y[:600])


def test_it_keeps_the_contract():
    assert len(pb.testing.check_learner("network(width=8)")) >= 10


def test_backpropagation_is_the_gradient():
    @numba.njit
    def gradient_by(values, layout, Z, slope, curvature, gradient):
        backpropagate(values, layout, Z, slope, curvature, gradient)

    rng = np.random.default_rng(0)
    Z, slope, curvature = (rng.normal(size=(7, n)).astype(np.float32) for n in (3, 2, 2))
    descent = Descent(Z, np.arange(3), [5, 3, 2])
    values, move = rng.normal(size=(2, descent.size)).astype(np.float32)
    found = np.zeros_like(values)
    gradient_by(values, descent.layout, Z, slope.ravel(), curvature.ravel(), found)

    def loss(by):
        (first, *later), _ = descent.split(values + by * move.astype(np.float64))
        z = Z @ first[:-1] + first[-1]
        for layer in later:
            z = z * expit(2 * z) @ layer[:-1] + layer[-1]
        return np.sum(slope * z + curvature * z**2 / 2)

    assert found @ move == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-5)


def test_an_update_has_singular_values_near_one():
    @numba.njit
    def update(matrix, out):
        orthogonalise(matrix, out)

    tall = np.random.default_rng(0).normal(size=(40, 8)) * np.geomspace(1, 10, 8)
    left, _, right = np.linalg.svd(tall, full_matrices=False)
    for size, turn in itertools.product([1e-9, 1, 1e9], [np.asarray, np.transpose]):
        matrix = np.ascontiguousarray(turn(tall) * size, np.float32)
        update(matrix, found := np.empty_like(matrix))
        assert np.linalg.norm(turn(found) - left @ right, 2) < 0.3
    update(0 * matrix, found)
    assert not found.any()


@pytest.mark.parametrize(("loss", "unit"), [("l2", 1), ("l2", 1e-9), ("l1", 1e6)])
def test_it_beats_trees_on_a_smooth_target(loss, unit):
    networks = [fit(y * unit, loss=loss, random_state=seed) for seed in range(3)]
    trees = fit(y * unit, loss=loss, base_estimator="tree", learning_rate=0.1, n_estimators=100)
    new = X[600:], y[600:] * unit
    error = np.mean([network.evaluate(*new, "rmse") for network in networks])
    assert error < 0.9 * trees.evaluate(*new, "rmse")


def test_one_network_is_left_of_all_rounds_also_in_a_file(tmp_path):
    model = fit(n_estimators=5)
    model.save(tmp_path / "model")
    loaded = pb.load(tmp_path / "model")
    ((_, (step,)),) = loaded.ensemble_.packed
    assert len(step.parts) == 1
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_allclose([*loaded.iter_predict(X)][-1], model.predict(X))
