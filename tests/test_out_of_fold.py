"""`oof_prediction_`: which row gets what, how honest it is, and where it never goes."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict

import plugboost as pb

X, y = make_friedman1(150, n_features=5, noise=1, random_state=0)


def quick(kind=pb.BoostingRegressorCV, **options):
    defaults = {"base_estimator": "linear", "n_estimators": 15, "random_state": 0, "n_jobs": 1}
    return kind(**defaults | options)


def plain(model, kind=pb.BoostingRegressor, **options):
    return kind(base_estimator="linear", n_estimators=model.n_rounds_, **options)


def test_it_is_what_plain_fits_on_the_folds_predict():
    cv, labels = KFold(3, shuffle=True, random_state=0), np.digitize(y, [12, 16])
    model = quick(cv=cv).fit(X, y)
    np.testing.assert_allclose(model.oof_prediction_, cross_val_predict(plain(model), X, y, cv=cv))
    model = quick(pb.BoostingClassifierCV, cv=cv).fit(X, labels)
    own = plain(model, pb.BoostingClassifier)
    expected = cross_val_predict(own, X, labels, cv=cv, method="predict_proba")
    np.testing.assert_allclose(model.oof_prediction_, expected, rtol=1e-6)


def test_offsets_and_groups_in_any_order():
    table = pd.DataFrame(X).add_prefix("x").assign(base=100 * np.arange(150.0), id=[*range(30)] * 5)
    model = quick(offset="base", group="id").fit(table, y + table["base"])
    assert np.std(model.oof_prediction_ - table["base"] - y) < 0.8 * y.std()


def test_repeated_splits_are_averaged():
    splits = list(RepeatedKFold(n_splits=2, n_repeats=2, random_state=0).split(X))
    model = quick(cv=splits).fit(X, y)
    each = [cross_val_predict(plain(model), X, y, cv=own) for own in (splits[:2], splits[2:])]
    np.testing.assert_allclose(model.oof_prediction_, np.mean(each, axis=0))


def test_rows_that_were_never_held_out_get_nan():
    weight, mistyped = np.where(np.arange(150) % 50 == 49, 0, 2), y.copy()
    mistyped[100] = 1e9
    with pytest.warns(UserWarning, match="mistyped"):
        model = quick(cv=TimeSeriesSplit(4)).fit(X, mistyped, sample_weight=weight)
    assert [*np.flatnonzero(np.isnan(model.oof_prediction_))] == [*range(30), 49, 99, 100, 149]


def test_copies_of_a_row_share_its_prediction():
    order = np.random.default_rng(0).permutation(450) % 150
    found = quick().fit(X[order], y[order]).oof_prediction_
    np.testing.assert_array_equal(found, found[np.unique(order, return_index=True)[1]][order])
    assert np.corrcoef(found, y[order])[0, 1] > 0.7


def test_a_mix_does_not_flatter_itself_on_noise():
    mix, ratios = [f"tree(min_samples_leaf=2, random_thresholds=True, l2={i})" for i in (1, 2)], []
    for seed in range(8):
        noise = np.random.default_rng(seed).normal(size=150)
        model = quick(base_estimator=mix, n_estimators=60, cv=2, random_state=seed).fit(X, noise)
        honest = np.mean((model.oof_prediction_ - noise) ** 2)
        ratios.append(np.array([honest, min(model.history_["validation_loss"])]) / noise.var())
    honest, flattered = np.mean(ratios, axis=0)
    assert honest > 0.99 > flattered


def test_pickles_keep_it_and_model_files_do_not(tmp_path):
    model = quick().fit(X, y)
    for other in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        np.testing.assert_array_equal(other.oof_prediction_, model.oof_prediction_)
    model.save(tmp_path / "model")
    with pytest.raises(AttributeError, match="model file"):
        _ = pb.load(tmp_path / "model").oof_prediction_
    skops = pytest.importorskip("skops.io")  # It stores a model that is inside another.
    archive = skops.dumps(FrozenEstimator(model))
    inner = skops.loads(archive, trusted=skops.get_untrusted_types(data=archive)).estimator
    assert not hasattr(inner, "oof_prediction_")
    np.testing.assert_array_equal(inner.predict(X), model.predict(X))
