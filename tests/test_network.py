"""The learner ``network``."""

import numpy as np
import pytest
from sklearn.datasets import make_friedman1

import plugboost as pb
from plugboost_smooth.network.descent import _backpropagate, _orthogonalised
from plugboost_smooth.network.step import after_first

X, y = make_friedman1(1200, noise=0.5, random_state=0)


def fit(y=y, **options):
    defaults = {"base_estimator": "network(width=32)", "n_estimators": 15, "learning_rate": 1}
    return pb.BoostingRegressor(random_state=0, n_jobs=1, **defaults | options).fit(
        X[:600], y[:600]
    )


def test_it_keeps_the_contract():
    assert len(pb.testing.check_learner("network(width=8)")) >= 10


def test_backpropagation_is_the_gradient():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=shape) for shape in [(4, 5), (6, 3), (4, 2)]]
    Z, slope, curvature = rng.normal(size=(7, 3)), rng.normal(size=(7, 2)), rng.random((7, 2))
    found, moves = [np.empty_like(a) for a in layers], [rng.normal(size=a.shape) for a in layers]
    _backpropagate(layers, np.ones((3, 1)), Z, slope, curvature, found)

    def loss(by):
        first, *later = (layer + by * move for layer, move in zip(layers, moves, strict=True))
        output = after_first(Z @ first[:-1] + first[-1], later)
        return np.sum(slope * output + curvature * output**2 / 2)

    along = sum(np.sum(own * move) for own, move in zip(found, moves, strict=True))
    assert along == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-5)


def test_an_update_has_singular_values_near_one():
    matrix = np.random.default_rng(0).normal(size=(40, 8)) * np.geomspace(1, 10, 8)
    assert np.abs(np.linalg.svd(_orthogonalised(matrix))[1] - 1).max() < 0.35


@pytest.mark.parametrize(("loss", "unit"), [("l2", 1), ("l2", 1e-9), ("l1", 1e6)])
def test_it_beats_trees_on_a_smooth_target(loss, unit):
    network = fit(y * unit, loss=loss)
    trees = fit(y * unit, loss=loss, base_estimator="tree", learning_rate=0.1, n_estimators=100)
    new = X[600:], y[600:] * unit
    assert network.evaluate(*new, "rmse") < 0.9 * trees.evaluate(*new, "rmse")


def test_one_network_is_left_of_all_rounds_also_in_a_file(tmp_path):
    model = fit(n_estimators=5)
    model.save(tmp_path / "model")
    loaded = pb.load(tmp_path / "model")
    ((_, (step,)),) = loaded.ensemble_.packed
    assert len(step.parts) == 1
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_allclose([*loaded.iter_predict(X)][-1], model.predict(X))
