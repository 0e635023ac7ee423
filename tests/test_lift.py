"""The metric ``gini``, and the plots of a tariff."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from sklearn.metrics import roc_auc_score

import plugboost as pb

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def tariff():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(0, 9, 400), "town": rng.choice(["$a$", "b", "c"], 400)})
    X["log_years"] = rng.uniform(-3, 0, 400)
    y = rng.poisson(np.exp(X["age"] / 4 * (X["town"] == "b") + X["log_years"]))
    model = pb.BoostingRegressor(
        loss="poisson", offset="log_years", interactions=1, n_estimators=20
    )
    return model.fit(X, y), X, y, rng.uniform(0.5, 2, 400)


def test_gini_of_two_classes_is_the_area_under_the_curve(tariff):
    _, X, y, weight = tariff
    model = pb.BoostingClassifier(n_estimators=2).fit(X, y > 0)
    area = roc_auc_score(y > 0, model.predict_proba(X)[:, 1], sample_weight=weight)
    assert model.evaluate(X, y > 0, "gini", weight) == pytest.approx(2 * area - 1)


def test_gini_goes_by_rates(tariff):
    model, X, y, weight = tariff
    rate, years = model.predict(X.assign(log_years=0.0)), np.exp(X["log_years"].to_numpy())
    exposure, claims = weight * years, weight * y
    expected = claims @ np.sign(rate[:, None] - rate) @ exposure / claims.sum() / exposure.sum()
    assert model.evaluate(X, y, "gini(normalize=False)", weight) == pytest.approx(expected)
    flat = pb.BoostingRegressor(loss="poisson", offset="log_years", n_estimators=0).fit(X, y)
    assert flat.evaluate(X, y, "gini") == pytest.approx(0, abs=1e-12)


def test_deciles_have_equal_exposure(tariff):
    model, X, y, weight = tariff
    lines = pb.plots.actual_vs_expected(model, X, y, weight).lines
    expected, actual = (line.get_ydata() for line in lines)
    exposure = weight @ np.exp(X["log_years"])
    assert actual.mean() == pytest.approx(weight @ y / exposure)
    assert expected.mean() == pytest.approx(weight @ model.predict(X) / exposure)
    assert len(expected) == 10 and (np.diff(expected) > -1e-12).all()


def test_terms_are_drawn_as_factors(tariff):
    model, tables = tariff[0], tariff[0].tables()
    drawn = {ax.get_xlabel(): ax for ax in pb.plots.terms(model) if not ax.collections}
    plt.gcf().canvas.draw()
    tops = [bar.get_y() + bar.get_height() for bar in drawn["town"].patches]
    np.testing.assert_allclose(tops, tables["town"]["factor"][:3])
    curve = np.interp(range(9), *drawn["age"].lines[0].get_data())
    entries = tables.entries(pd.DataFrame({"age": range(9), "town": "b"}))
    np.testing.assert_allclose(curve, np.exp(entries[:, 0]))
    grid = pb.plots.term(model, ("age", "town")).collections[0].get_array()
    assert grid[1, -1] == pytest.approx(entries[-1, 2])
