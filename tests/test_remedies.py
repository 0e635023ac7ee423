"""A package's own remedy takes part in a fit, as the bundled ones do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb
from plugboost.remedies import Remedy, Surrogate, calibrate_by_slopes

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
Y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.3, 400)


@pytest.fixture
def install(monkeypatch):
    def install(remedy):
        found, failures = pb.registry.discover()
        entry = pb.registry.Entry("remedy", "zzz", remedy, "outsider", "1")
        monkeypatch.setattr(pb.registry, "discover", lambda: ((*found, entry), failures))

    return install


class Residuals(Surrogate):
    def __init__(self, objective, targets, team):
        self.objective, self.y = objective, targets.y[:, None]

    def derivatives(self, raw, age, when=""):
        return raw - self.y, np.broadcast_to(1.0, raw.shape)

    @property
    def searched(self):
        return self.objective


class LeastSquares(Remedy):
    @staticmethod
    def calibrate(objective, targets, sample, origin, team, exact):
        objective = calibrate_by_slopes(objective, targets, sample, origin, team)
        return objective.having(surrogate=Residuals, start=targets.y.mean(keepdims=True))

    @staticmethod
    def line_searcher(line):
        return pb.line_searchers.NoSearch()


def test_a_surrogate_shapes_the_steps_and_the_curve_stays_the_losss_own(install):
    install(LeastSquares)
    model = pb.BoostingRegressor("l1", DecisionTreeRegressor(max_depth=2), n_estimators=10)
    truth = GradientBoostingRegressor(max_depth=2, n_estimators=10).fit(X, Y).predict(X)
    assert_allclose(model.fit(X, Y).predict(X), truth, atol=1e-9)
    assert model.history_["train_loss"][-1] == pytest.approx(np.abs(truth - Y).mean())


def test_a_remedy_can_round_the_predictions(install):
    class Halves(Remedy):
        link = staticmethod(lambda loss, targets: pb.links.Rounded(0.5))

    install(Halves)
    predicted = pb.BoostingRegressor(n_estimators=20).fit(X, Y).predict(X)
    assert not (predicted % 0.5).any() and np.ptp(predicted) > 2


def test_a_remedys_criterion_chooses_the_round(install):
    class Timid(Remedy):
        criterion = staticmethod(lambda *_: lambda raw: abs(raw.std() - 0.5))

    install(Timid)
    model = pb.BoostingRegressor(early_stopping_rounds=3).fit(X, Y, (X, Y))
    spreads = np.array([stage.std() for stage in pb.BoostingRegressor().fit(X, Y).iter_predict(X)])
    assert model.n_rounds_ == 1 + np.abs(spreads - 0.5).argmin()
