"""A `Frame` gives the model that the same pandas frame gives."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import plugboost as pb
from plugboost.toolkit import Frame, read_cells

rng = np.random.default_rng(0)
N = 200
HIDDEN = rng.random(N) < 0.1
COLUMNS = {
    "size": np.where(HIDDEN, np.nan, rng.normal(size=N)),
    "serial": 2**60 + rng.integers(0, 50, N),
    "town": rng.choice(np.array(["Ayr", "Bath", None]), N),
    "at": np.where(HIDDEN, np.datetime64("NaT"), rng.integers(0, 10**9, N).astype("M8[s]")),
    "wait": rng.integers(0, 10**6, N).astype("m8[ms]"),
}
CELLS = {name: read_cells(values, name) for name, values in COLUMNS.items()}
FRAME = Frame(CELLS | {"at": replace(CELLS["at"], kind="zoned datetime")})
PANDAS = pd.DataFrame(COLUMNS).assign(at=lambda frame: frame["at"].dt.tz_localize("UTC"))
Y = rng.normal(size=N) + COLUMNS["serial"] % 50 / 10 + (COLUMNS["town"] == "Ayr")


def test_a_frame_fits_and_predicts_as_pandas_does():
    weight = np.arange(N) % 3
    ours, theirs = (
        pb.BoostingRegressor(n_estimators=10).fit(X, Y, sample_weight=weight)
        for X in (FRAME, PANDAS)
    )
    assert list(ours.schema_.columns) == list(theirs.schema_.columns)
    expected = theirs.predict(PANDAS)
    for rows in slice(None), [3], HIDDEN, np.array([-1, 0]):
        np.testing.assert_array_equal(ours.predict(FRAME[rows]), expected[rows])


def test_a_frame_becomes_the_pandas_frame():
    pd.testing.assert_frame_equal(FRAME.to_pandas(), PANDAS)


def test_columns_of_two_lengths_are_refused():
    with pytest.raises(ValueError, match="one length"):
        Frame(CELLS | {"short": read_cells(np.zeros(3), "short")})
