"""A package's own remedy takes part in a fit, as the bundled ones do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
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


@pytest.mark.parametrize(("n_classes", "scale"), [(2, 1e-6), (4, 1), (4, 1e6)])
def test_an_expected_cost_finds_the_cheapest_class_of_each_cell(n_classes, scale):
    rng = np.random.default_rng(1)
    cell, fees = rng.integers(30, size=3000), scale * rng.uniform(1, 3, 3000)
    chances = rng.dirichlet(np.ones(n_classes), 30)[cell]
    labels = (chances.cumsum(axis=1) < rng.random((3000, 1))).sum(axis=1)
    costs = rng.integers(1, 10, (n_classes, n_classes)) * (1 - np.eye(n_classes))

    def expected(y, raw, fee):
        raw = raw if raw.ndim == 2 else np.column_stack([0 * raw, raw])
        return fee * (special.softmax(raw, axis=1) * costs[y.astype(int)]).sum(axis=1)

    table, by_row = np.column_stack([cell, fees]), fees[:, None] * costs[labels]
    model = pb.BoostingClassifier(expected, n_estimators=60, extra={"fee": 1}).fit(table, labels)
    least = sum(by_row[cell == each].sum(axis=0).min() for each in range(30))
    assert by_row[np.arange(3000), model.predict(table)].sum() < 1.01 * least
    assert np.abs(model.predict_raw(table)).max() < 200
