"""A cost that is lowest on whole-numbered targets gets whole predictions, and no other does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.dummy import DummyRegressor
from test_cluster_agreement import fit_apart
from test_costs import TEST, TRAIN, TREE, N, X, fee, fit, pinball, tukey

import plugboost as pb

MEAN = np.exp(0.6 + X[:, 0] + 0.4 * np.sin(3 * X[:, 1]))
COUNTS = np.random.default_rng(1).poisson(MEAN).astype(float)


def bid(y, p):
    return np.where(p >= y, p - y, 3.0)


def best_possible(cost):
    """The test cost of one who knows each row's distribution, and tries every tenth of a unit."""
    counts, choices = np.arange(30.0), np.arange(150) / 10
    expected = stats.poisson.pmf(counts, MEAN[TEST, None]) @ cost(counts[:, None], choices)
    return cost(COUNTS[TEST], choices[expected.argmin(axis=1)]).mean()


@pytest.mark.parametrize("cost", [fee, bid, tukey])
@pytest.mark.parametrize("unit", [1, 0.5, 20])
def test_counts_come_near_the_best_possible(cost, unit):
    def scaled(y, p):
        return cost(y / unit, p / unit)

    model = fit(scaled, COUNTS * unit)
    found = scaled(COUNTS[TEST] * unit, model.predict(X[TEST])).mean()
    assert model.link_ == pb.links.Rounded(float(unit))
    assert found < 1.06 * best_possible(cost)
    assert model.evaluate(X[TEST], COUNTS[TEST] * unit) == pytest.approx(found)


def test_the_folds_of_a_cv_estimator_are_averaged_before_rounding():
    model = pb.BoostingRegressorCV(bid, [TREE, "linear"], cv=3, random_state=0, n_jobs=1)
    predicted = model.fit(X[TRAIN], COUNTS[TRAIN]).predict(X[TEST])
    assert bid(COUNTS[TEST], predicted).mean() < 1.06 * best_possible(bid)


@pytest.mark.parametrize(
    ("cost", "y"),
    [
        (pinball(0.7), COUNTS),
        (lambda y, p: np.log1p((y - p) ** 2), COUNTS),
        (lambda y, p: np.exp(p) - y * p, COUNTS),
        (lambda y, p: fee(y, np.exp(p)), COUNTS + 1),
        (lambda y, p: 1.0 * (y != np.round(p)), COUNTS),
        (lambda y, p: 1.0 * (abs(y - p) > 0.6), COUNTS),  # Halfway hits two counts.
        (fee, COUNTS + np.random.default_rng(2).random(N)),
        (fee, np.round(100 * MEAN)),
    ],
)
@pytest.mark.filterwarnings("ignore:The fit is no better")
def test_no_rounding_where_it_gains_nothing(cost, y):
    assert fit(cost, y, n_estimators=2).link_.is_identity


def test_a_cost_that_needs_all_training_rows_is_refused_as_on_other_targets():
    price = np.linspace(1, 2, 3000)
    with pytest.raises(ValueError, match="list it in extra="):
        fit(lambda y, p: price * fee(y, p), COUNTS)


def test_a_warm_start_goes_on_and_may_change_the_loss():
    model = fit(bid, COUNTS, n_estimators=10, warm_start=True).set_params(n_estimators=20)
    model.fit(X[TRAIN], COUNTS[TRAIN])
    assert_allclose(model.predict_raw(X), fit(bid, COUNTS, n_estimators=20).predict_raw(X))
    model.set_params(loss="l2", n_estimators=21).fit(X[TRAIN], COUNTS[TRAIN])
    assert_array_equal(model.predict(X), model.predict_raw(X))


def test_a_saved_model_still_rounds(tmp_path):
    model = fit(lambda y, p: bid(y / 5, p / 5), 5 * COUNTS, n_estimators=20)
    model.save(tmp_path / "model")
    assert_array_equal(pb.load(tmp_path / "model").predict(X), model.predict(X))
    assert len(set(model.predict(X))) > 2 and not (model.predict(X) % 5).any()


def test_all_workers_round_alike():
    model = pb.BoostingRegressor(bid, TREE, n_estimators=5, random_state=0)
    models = fit_apart(model, pd.DataFrame(X[TRAIN]), COUNTS[TRAIN], None)
    assert {each.link_ for each in models} == {pb.links.Rounded(1.0)}


def test_a_comparison_scores_the_rounded_predictions_and_says_so():
    model = pb.BoostingRegressor(bid, TREE, n_estimators=10, random_state=0)
    split = np.arange(N)[TRAIN], np.arange(N)[TEST]
    result = pb.compare(model, X, COUNTS, [DummyRegressor()], [split])
    by_hand = bid(COUNTS[TEST], model.fit(X[TRAIN], COUNTS[TRAIN]).predict(X[TEST])).mean()
    assert result.rows["plugboost"]["loss"] == pytest.approx(by_hand)
    assert "rounds its predictions to multiples of 1" in repr(result)
