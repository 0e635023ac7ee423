"""A mix extends a trend in time as a line alone does, and extends nothing else."""

import numpy as np
import pandas as pd
import pytest

import plugboost as pb

rng = np.random.default_rng(0)
T, DAYS = np.arange(1000), pd.date_range("2020-01-01", periods=1000)
NOISE, OTHER = rng.normal(size=(2, 1000))
SECONDS, SEASON = np.sort(rng.uniform(0, 1000, 1000)), np.sin(DAYS.day_of_year.to_numpy() / 58.1)
PARTS = {"day": DAYS, "year": DAYS.year, "month": DAYS.month}
CASES = {
    "dates": ({"day": DAYS}, 0.1 * T + NOISE, "l2"),
    "irregular numbers": ({"time": SECONDS + 1.7e9}, NOISE - 0.05 * SECONDS, "l2"),
    "seasons": (PARTS, 0.05 * T + 2 * SEASON + OTHER + NOISE, "l2"),
    "l1": ({"time": T}, 0.1 * T + NOISE, "l1"),
    "growth": ({"day": DAYS}, rng.poisson(np.exp(2 + 0.003 * T)), "poisson"),
    "decay": ({"day": DAYS}, rng.poisson(np.exp(7 - 0.003 * T)), "poisson"),
}


def forecast_error(kind, columns, y, past=T[:800], **options):
    X = pd.DataFrame(columns).assign(other=OTHER)
    model = kind(random_state=0, n_jobs=1, n_estimators=60, **options).fit(X.iloc[past], y[past])
    return np.sqrt(np.mean((model.predict(X[800:]) - y[800:]) ** 2))


@pytest.mark.parametrize("case", CASES)
def test_a_tree_takes_no_share_of_the_trend(case):
    columns, y, loss = CASES[case]
    line, mix = (
        forecast_error(pb.BoostingRegressor, columns, y, loss=loss, base_estimator=learner)
        for learner in ("linear", ["tree", "linear"])
    )
    assert mix < 1.5 * line


def test_the_default_mix_extends_a_trend_in_shuffled_rows():
    past = rng.permutation(800)
    assert forecast_error(pb.BoostingRegressorCV, {"t": T}, 0.1 * T + NOISE, past, cv=2) < 1.5


@pytest.mark.parametrize("level", [10.0 * (T > 500), 20 * np.tanh(T / 200)])
def test_a_jump_or_a_rise_that_has_ended_is_no_trend(level):
    assert forecast_error(pb.BoostingRegressorCV, {"day": DAYS}, level + NOISE, cv=2) < 1.3


def test_a_rounded_measurement_is_no_time():
    size = rng.triangular(4, 5, 9, 1000).round(2)
    model = pb.BoostingRegressorCV(n_estimators=20, cv=2, random_state=0, n_jobs=1)
    model.fit(size[:, None], 10 * size + NOISE)
    assert model.predict([[50]]) == pytest.approx(model.predict([[9]]))
