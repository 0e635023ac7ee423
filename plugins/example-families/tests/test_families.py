import numpy as np
import pytest

import plugboost as pb

rng = np.random.default_rng(0)
TARGETS = {
    "zi_poisson": rng.poisson(4, 300) * rng.integers(0, 2, 300),
    "zi_lognormal": rng.lognormal(8, 1, 300) * rng.integers(0, 2, 300),
    "beta": rng.beta(2, 30, 300),
}


@pytest.mark.parametrize("name", TARGETS)
def test_contract(name):
    assert pb.testing.check_loss(name, y=TARGETS[name])


@pytest.mark.parametrize("name", TARGETS)
def test_a_constant_predicts_about_the_mean(name):
    X, y = np.zeros((300, 1)), TARGETS[name]
    model = pb.BoostingRegressor(name, n_estimators=0).fit(X, y)
    assert model.predict(X[:1])[0] == pytest.approx(y.mean(), rel=0.1)
