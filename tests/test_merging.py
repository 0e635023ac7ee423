"""A model predicts with its folds' smooth steps merged, and by quicker arithmetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import plugboost as pb


def table(seed, n_rows=240):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.poisson(0.4, n_rows) * 1.0})
    X["c"], X["one"] = pd.Categorical(rng.zipf(1.6, n_rows).clip(max=30)), 1.0
    X["gaps"] = np.where(rng.random(n_rows) < 0.2, np.nan, rng.lognormal(size=n_rows))
    y = np.sin(X["a"]) + X["b"] * (X["c"] == 1) + X["gaps"].fillna(3) + rng.normal(size=n_rows)
    return X, y


def by_features(ensemble, X):
    """Each term by itself, from its basis's matrix of features."""
    parts = (
        ((t.step.basis.features(t.view(X)) - t.step.mean) @ t.step.coef + t.step.intercept)
        * t.scale
        for t in ensemble.terms
    )
    return ensemble.start + sum(map(np.asarray, parts))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("learner", ["spline", "linear(reach=0)", "kernel(n_landmarks=40)"])
def test_merged_folds_predict_the_sum_of_their_terms_on_any_rows(learner, seed):
    X, y = table(seed)
    kind, y = (
        (pb.BoostingClassifierCV, pd.qcut(y, 3, False)) if seed else (pb.BoostingRegressorCV, y)
    )
    model = kind(base_estimator=learner, n_estimators=3, cv=4, random_state=seed).fit(X, y)
    new, rng = model.read(table(seed + 9)[0])[0].copy(), np.random.default_rng(seed)
    odd = rng.choice([np.nan, np.inf, -np.inf, 1e9, 0.0], new.shape)
    new = np.where((rng.random(new.shape) < 0.1) & (model.schema_.levels == 0), odd, new)
    found = model.ensemble_.predict(new)
    assert np.allclose(found, by_features(model.ensemble_, new), rtol=0, atol=1e-11)
    assert np.array_equal(model.ensemble_.predict(new[37:38]), found[37:38])
    assert sum(len(steps) for _, steps in model.ensemble_.merged) == (
        4 if "kernel" in learner else 1
    )


def test_merged_lines_take_sparse_rows():
    X = sparse.random_array((200, 6), density=0.5, rng=0).tocsr()
    model = pb.BoostingRegressorCV(base_estimator="linear", n_estimators=3, random_state=0)
    model.fit(X, X @ np.arange(6.0))
    assert np.allclose(
        model.predict(X), by_features(model.ensemble_, X.toarray())[:, 0], atol=1e-11
    )
    assert np.allclose(model.predict(X), model.predict(X.toarray()), atol=1e-11)
