"""Slips that leave a fit possible are named, and their correct forms pass in silence."""

import lightgbm
import numpy as np
import pandas as pd
import pytest

import plugboost as pb

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N = 2000
rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=N), "shop": rng.integers(8, size=N)})
Y = (X.a + X.shop % 2 + rng.normal(size=N)).to_numpy()


def fit(table, y=Y, loss=None, **params):
    return pb.BoostingRegressor(loss, n_estimators=2, **params).fit(table, y)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
@pytest.mark.parametrize("unit", [1, 12, 365])
def test_an_exposure_without_its_logarithm(loss, unit):
    rng = np.random.default_rng(1)
    years = rng.uniform(0.02, 1, N) ** 2 + 1 / 365
    claims = rng.poisson(years * np.exp(X.a / 2))
    fit(X.assign(held=np.log(years * unit)), claims, loss, offset="held")
    with pytest.warns(UserWarning, match=r"exp\(held\).*logarithm"):
        fit(X.assign(held=years * unit), claims, loss, offset="held")


@pytest.mark.parametrize("longer", [1, 2, 3, 7, 10])
def test_the_logarithm_of_two_terms_is_no_slip(longer):
    terms = np.where(X.shop % 2, longer, 1)
    fit(X.assign(held=np.log(terms)), np.random.default_rng(1).poisson(terms), "poisson", offset=2)


def test_dates_as_text():
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(N) % 50, "D"))
    fit(X.assign(day=days))
    with pytest.warns(UserWarning, match="dates as text.*'day'"):
        fit(X.assign(day=days.astype(str)))


@pytest.mark.parametrize("table", [X, X.to_numpy()])
def test_an_imported_models_codes_in_a_fresh_fit(table):
    rows = lightgbm.Dataset(table, Y, categorical_feature=[1])
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, rows, 2)
    pb.from_lightgbm(booster).fit(X.astype({"shop": "category"}), Y)
    with pytest.warns(UserWarning, match="categories in the imported model.*'(shop|x1)'"):
        pb.from_lightgbm(booster).fit(table, Y)
    with pytest.warns(UserWarning, match="categories in the imported model.*'(shop|x1)'"):
        pb.compare(pb.from_lightgbm(booster), table, Y, against=[], cv=2)


def test_remedies_that_failed_to_load(monkeypatch):
    entries = tuple(entry for entry in pb.registry.discover()[0] if entry.kind != "remedy")
    failure = pb.registry.Failure("costs", "plugboost", "0", "ImportError: broken")
    monkeypatch.setattr(pb.registry, "discover", lambda: (entries, (failure,)))
    with pytest.warns(UserWarning, match=r"remedies did not load \(ImportError: broken\)"):
        fit(X, loss="l1")
