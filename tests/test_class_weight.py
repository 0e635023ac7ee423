"""``class_weight`` is the sample weights that scikit-learn would compute."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight
from test_cluster_trees import fit_together

import plugboost as pb

rng = np.random.default_rng(0)
X = rng.normal(size=(700, 3))
codes = np.digitize(X[:, 0] + rng.normal(size=len(X)), [0.7, 1.9])
y = np.array(["low", "mid", "high"])[codes]
weight = rng.uniform(0.5, 2, len(X))
BY_LABEL = {"high": 6.5, "mid": 2}


def plain(**given):
    return pb.BoostingClassifier(**{"n_estimators": 5, "random_state": 0} | given)


def cross_validated(**given):
    return pb.BoostingClassifierCV(None, "tree", cv=2, n_estimators=5, random_state=0, **given)


def assert_same(one, other):
    np.testing.assert_array_equal(one.classes_, other.classes_)
    np.testing.assert_allclose(one.predict_proba(X), other.predict_proba(X), rtol=1e-6)


@pytest.mark.parametrize("make", [plain, cross_validated])
@pytest.mark.parametrize("spec", ["balanced", BY_LABEL, {"mid": 0}], ids=str)
@pytest.mark.parametrize("own", [None, weight], ids=["alone", "weighted"])
def test_equals_scikit_learns_sample_weights(make, spec, own):
    expected = compute_sample_weight(spec, y) * (1 if own is None else own)
    model = make(class_weight=spec)
    np.testing.assert_allclose(model.row_weights(y, own), expected)
    assert_same(model.fit(X, y, sample_weight=own), make().fit(X, y, sample_weight=expected))


def test_a_list_follows_the_order_of_the_classes():
    labels = pd.Series(pd.Categorical(y, ["mid", "unused", "low", "high"]))
    model = plain(class_weight=[6.5, 1, 2]).fit(X, labels)
    assert model.classes_.tolist() == ["high", "low", "mid"]
    assert_same(model, plain(class_weight=BY_LABEL).fit(X, y))


def test_minority_leaves_the_larger_class_at_one():
    weights = plain(class_weight="minority").row_weights([True, False, True, True])
    assert weights.tolist() == [1, 3, 1, 1]
    assert plain().row_weights(y) is None


def test_rows_of_weight_zero_are_not_counted():
    kept = np.arange(len(y)) % 3 > 0
    model = plain(class_weight="balanced")
    assert_same(clone(model).fit(X, y, sample_weight=kept), model.fit(X[kept], y[kept]))


def test_an_eval_set_has_the_training_rows_class_weights():
    held = np.flatnonzero(codes > 0)[::2].tolist() + list(range(30))
    weights = compute_sample_weight("balanced", y)
    given = {"n_estimators": 60, "learning_rate": 0.5, "early_stopping_rounds": 2}
    model = plain(class_weight="balanced", **given).fit(X, y, eval_set=(-X[held], y[held]))
    by_hand = plain(**given).fit(X, y, (-X[held], y[held], weights[held]), sample_weight=weights)
    np.testing.assert_allclose(model.history_["eval_loss"], by_hand.history_["eval_loss"])
    stopped = plain(class_weight="balanced", **given).fit(X, y)
    assert stopped.n_rounds_ < 60
    assert_same(stopped, plain(**given).fit(X, y, sample_weight=weights))


@pytest.mark.parametrize("spec", ["balanced", BY_LABEL, [6.5, 1, 2]], ids=str)
def test_a_saved_model_keeps_it_and_trains_on(spec, tmp_path):
    plain(class_weight=spec, n_estimators=2).fit(X, y).save(tmp_path / "model")
    model = pb.load(tmp_path / "model").set_params(n_estimators=5, warm_start=True)
    assert model.class_weight == spec
    assert_same(model.fit(X, y), plain(class_weight=spec).fit(X, y))
    common = y != "high"
    assert model.set_params(n_estimators=6).fit(X[common], y[common]).n_rounds_ == 6


def test_a_cluster_counts_all_workers_rows():
    order = np.argsort(codes, kind="stable")  # So that a worker lacks a class.
    model = plain(class_weight="balanced", n_estimators=2)
    together, _ = fit_together(model, X[order], y[order], 2)
    assert_same(together, model.fit(X[order], y[order]))


@pytest.mark.parametrize(
    ("classifier", "regressor"),
    [
        (pb.BoostingClassifier, pb.BoostingRegressor),
        (pb.BoostingClassifierCV, pb.BoostingRegressorCV),
    ],
)
def test_it_is_one_more_keyword(classifier, regressor):
    names = [list(inspect.signature(cls).parameters) for cls in (classifier, regressor)]
    assert names[0] == [*names[1], "class_weight"]
    model = clone(classifier("focal", "stump", class_weight=BY_LABEL))
    assert (model.loss, model.base_estimator, model.class_weight) == ("focal", "stump", BY_LABEL)


def test_a_pickle_from_before_it_has_none():
    model = plain().fit(X, y)
    del model.class_weight
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.get_params()["class_weight"] is None
    assert_same(clone(loaded).fit(X, y), model)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("balance", "Did you mean 'balanced'"),
        ("minority", "two classes, not 3"),
        ({0: 1, 1: 5}, r"names \[0, 1\], but the classes of y are \['high', 'low', 'mid'\]"),
        ({"mid": -1}, "class_weight of mid must be a number at least 0"),
        ({"mid": np.nan}, "class_weight of mid must be"),
        ({"mid": 0, "low": 0}, "above 0 for two classes"),
        ({"mid": 1e308}, "too large"),
        ([1, 2], "2 weights for 3 classes"),
        (3, "must be a dict"),
    ],
    ids=str,
)
def test_bad_values_are_refused(spec, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plain(class_weight=spec).fit(X, y)


def test_a_class_that_these_rows_lack_may_be_named_if_all_others_are():
    spec = BY_LABEL | {"low": 1, "absent": 9}
    assert_same(plain(class_weight=spec).fit(X, y), plain(class_weight=BY_LABEL).fit(X, y))
