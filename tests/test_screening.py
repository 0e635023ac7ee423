"""The columns that a fold keeps of a table with far more of them than rows."""

import numpy as np
import pytest

import plugboost as pb
from plugboost.validation import screening


@pytest.mark.parametrize("seed", range(3))
def test_lines_bowls_missing_values_and_categories_are_kept(seed):
    rng = np.random.default_rng(seed)
    X, levels = rng.normal(size=(200, 5000)), np.zeros(5000, int)
    X[:, 4000], levels[4000] = rng.integers(3, size=200), 3
    X[:, 4001], levels[4001] = rng.integers(9, size=200), 9
    X[::2, 4002], X[:, 4003], X[:, 4004] = np.nan, 1.0, np.nan
    y = X[:, 4998] + X[:, 4999] ** 2 + 2 * (X[:, 4000] == 1) + 2 * np.isnan(X[:, 4002])
    y[0], X[1, 4998] = 1e9, np.inf
    kept = screening.screen(X, levels, -y[:, None])
    assert len(kept) == 1001 and set(kept) >= {4000, 4001, 4002, 4998, 4999}
    assert not set(kept) & {4003, 4004}
    assert screening.screen(X[:, :1000], levels[:1000], -y[:, None]) is None


def test_screening_leaves_held_out_rows_a_fair_test(monkeypatch):
    """Had it seen them, the kept columns of noise would predict them well."""
    monkeypatch.setattr(screening, "FEWEST_KEPT", 30)
    monkeypatch.setattr(screening, "KEPT_PER_ROW", 0)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 3000)), rng.normal(size=80)
    options = {"cv": 2, "n_estimators": 12, "selection": "cycle", "random_state": 0}
    model = pb.BoostingRegressorCV(**options).fit(X, y + 2 * X[:, -1])
    assert all(len(term.view.source) == 30 for term in model.ensemble_.terms)
    assert model.feature_importances_.argmax() == 2999
    curve = pb.BoostingRegressorCV(**options).fit(X, y).history_["validation_loss"]
    assert min(curve) > 0.9 * curve[0]
