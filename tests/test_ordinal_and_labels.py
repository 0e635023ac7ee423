"""Ordered classes against statsmodels, and several labels against one model each."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from families import FAMILIES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics

import plugboost as pb

ORDINAL, LABELS = FAMILIES["ordinal"], FAMILIES["multilabel"]
GRADES = ["poor", "fair", "good", "very good", "best"]


@pytest.mark.parametrize("top", [1, 4])
def test_ordinal_with_a_plane_is_the_ordered_logit(top):
    theirs = pytest.importorskip("statsmodels.miscmodels.ordinal_model").OrderedModel
    X, y = ORDINAL.data(600)
    y = np.minimum(y, top)
    expected = theirs(y, X, distr="logit").fit(method="bfgs", disp=0)
    model = pb.BoostingClassifier("ordinal", "linear", n_jobs=1).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict(X), rtol=0.01)
    raw = model.predict_raw(pd.DataFrame(np.eye(4, 3), columns=X.columns))
    assert_allclose(raw[:3, 0] - raw[3, 0], expected.params[:3], rtol=0.01)
    cuts = expected.model.transform_threshold_params(expected.params)[1:-1]
    assert_allclose(model.link_.cut_points(raw)[3] - raw[3, 0], cuts, rtol=0.01)


@pytest.mark.parametrize(
    "declare",
    [
        lambda y: pd.Categorical(y, ["unused", *GRADES], ordered=True),
        lambda y: pd.Series(y).astype(pd.CategoricalDtype(GRADES, ordered=True)),
        lambda y: pl.Series(y, dtype=pl.Enum(GRADES)),
    ],
)
def test_text_labels_keep_their_declared_order(declare):
    X, y = ORDINAL.data()
    text, by_number = np.array(GRADES)[y], ORDINAL.model(class_weight={0: 3}).fit(X, y)
    model = ORDINAL.model(class_weight={"poor": 3}).fit(X, declare(text))
    assert model.classes_.tolist() == GRADES
    assert_array_equal(model.predict_proba(X), by_number.predict_proba(X))
    assert model.evaluate(X, text, "log_loss") == pytest.approx(model.evaluate(X, text))
    found = pb.compare(model, X, declare(text), [], cv=2), pb.compare(by_number, X, y, [], cv=2)
    first, second = (each.rows["plugboost"]["loss"] for each in found)
    assert first == second


def test_text_labels_without_an_order_are_refused():
    X, y = ORDINAL.data()
    for text in (np.array(GRADES)[y], pd.Categorical.from_codes(y, GRADES)):
        with pytest.raises(ValueError, match="ordered categorical"):
            ORDINAL.model().fit(X, text)


@pytest.mark.parametrize("absent", [0, 2, 4])
def test_a_class_that_a_fold_lacks_keeps_a_chance(absent):
    X, y = ORDINAL.data()
    split = [(np.flatnonzero(y != absent), np.flatnonzero(y == absent))]
    model = ORDINAL.model(validation=split, refit=False, n_estimators=20, selection="held_out")
    model.set_params(early_stopping_rounds=20).fit(X, y)
    assert max(model.history_["validation_loss"]) < 8  # Half a row in 250 has a loss of 6.2.


@pytest.mark.parametrize(
    "loss", ["log_loss", "focal", lambda y, raw: np.logaddexp(0, raw) - y * raw]
)
def test_several_labels_are_one_model_each(loss):
    X, y = LABELS.data()
    model = LABELS.model(base_estimator="stump").set_params(loss=loss)
    apart = np.column_stack([model.fit(X, column).predict_proba(X)[:, 1] for column in y.T])
    for given in (y, y.astype(bool), sparse.csr_array(y), pd.DataFrame(y)):
        assert_allclose(model.fit(X, given).predict_proba(X), apart, atol=1e-4)
    assert_array_equal(model.predict(X), model.predict_proba(X) > 0.5)
    assert model.classes_.tolist() == [0, 1, 2]


def test_multilabel_metrics_are_scikit_learns():
    X, y = LABELS.data()
    model, weight = LABELS.model().fit(X, y), np.linspace(0.5, 2, len(y))
    chance, guess, given = model.predict_proba(X), model.predict(X), {"sample_weight": weight}
    expected = {
        "accuracy": metrics.accuracy_score(y, guess, **given),
        "hamming": metrics.hamming_loss(y, guess, **given),
        "auc": metrics.roc_auc_score(y, chance, **given),
        "average_precision": metrics.average_precision_score(y, chance, **given),
        "brier": 3 * metrics.mean_squared_error(y, chance, **given),
        "log_loss": sum(
            metrics.log_loss(*pair, **given) for pair in zip(y.T, chance.T, strict=True)
        ),
        metrics.hamming_loss: metrics.hamming_loss(y, guess, **given),
        metrics.roc_auc_score: metrics.roc_auc_score(y, chance, **given),
    }
    for average in ("macro", "micro", "weighted", "samples"):
        score = metrics.f1_score(y, guess, average=average, zero_division=0, **given)
        expected[f"f1(average={average!r})"] = score
    for metric, value in expected.items():
        assert model.evaluate(X, y, metric, weight) == pytest.approx(value), metric
    assert model.score(X, y, weight) == expected["accuracy"]


def test_a_label_that_no_row_has_or_only_one():
    X, y = LABELS.data()
    y = np.column_stack([y, np.zeros(300), np.ones(300), np.arange(300) == 7])
    chance = LABELS.model(cv=True, base_estimator="stump").fit(X, y).predict_proba(X).mean(axis=0)
    assert_allclose(chance, y.mean(axis=0), atol=0.03)
    assert chance[[3, 5]].min() > 1e-5


def test_what_a_multilabel_target_cannot_do_is_refused():
    X, y = LABELS.data()
    with pytest.raises(ValueError, match=r"0 and 1 for each label.*rows"):
        LABELS.model().fit(X, 2 * y)
    with pytest.raises(ValueError, match="class_weight takes one column"):
        LABELS.model(class_weight="balanced").fit(X, y)
    model = LABELS.model(warm_start=True).fit(X, y)
    for other in (y[:, 0], y[:, :2]):
        with pytest.raises(ValueError, match="columns of the training target"):
            model.evaluate(X, other)
        with pytest.raises(ValueError, match="With warm_start"):
            model.set_params(n_estimators=9).fit(X, other)
