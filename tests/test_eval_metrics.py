"""A metric given as a function gets what it takes, and is followed in the right direction."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import plugboost as pb

rng = np.random.default_rng(0)
X = rng.normal(size=(900, 4))
Y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=900)
COUNTS = rng.poisson(np.exp(X[:, 0] - 3)).astype(float)
TWO = np.where(Y > 0.5, "spam", "ham")
THREE = np.array(["a", "b", "c"])[np.digitize(Y, [-0.5, 1])]
WEIGHT = rng.uniform(0.1, 3, 400)


def stopped(metric, y, loss=None, weight=None):
    """A model stopped early on the metric, and the metric's curve."""
    estimator = pb.BoostingRegressor if y.dtype.kind == "f" else pb.BoostingClassifier
    model = estimator(loss, learning_rate=0.3, eval_metric=metric, early_stopping_rounds=4)
    model.fit(X[:500], y[:500], eval_set=(X[500:], y[500:], weight))
    curves = [v for k, v in model.history_.items() if k.startswith("eval") and k != "eval_loss"]
    return model, curves[0]


def check(model, curve, best, expected):
    assert 0 < model.n_rounds_ == curve.index(best(curve)) == len(curve) - 5
    assert best(curve) == pytest.approx(expected)


@pytest.mark.parametrize("times", [1, 1e-12, 1e40])
@pytest.mark.parametrize(
    ("metric", "best"),
    [
        (metrics.mean_absolute_error, min),
        (metrics.median_absolute_error, min),
        (metrics.r2_score, max),
        (partial(metrics.mean_pinball_loss, alpha=0.8), min),
        (lambda y, pred: -np.mean((y - pred) ** 2), max),
        (lambda y, pred: np.nan_to_num(np.mean(stats.rankdata(y) * stats.rankdata(pred))), max),
    ],
)
def test_regression_metrics(metric, best, times):
    model, curve = stopped(metric, Y * times)
    check(model, curve, best, metric(Y[500:] * times, model.predict(X[500:])))


@pytest.mark.parametrize("metric", [metrics.mean_poisson_deviance, metrics.mean_squared_log_error])
def test_a_metric_gets_predictions_in_the_targets_units(metric):
    model, curve = stopped(metric, COUNTS, "poisson")
    assert min(curve) == pytest.approx(metric(COUNTS[500:], model.predict(X[500:])))


@pytest.mark.parametrize(
    ("metric", "best"),
    [
        (metrics.roc_auc_score, max),
        (metrics.average_precision_score, max),
        (metrics.log_loss, min),
        (metrics.brier_score_loss, min),
        (lambda y, p: np.mean(y == (p > 0.5)), max),
    ],
)
def test_metrics_of_probabilities(metric, best):
    model, curve = stopped(metric, TWO)
    check(model, curve, best, metric(TWO[500:] == "spam", model.predict_proba(X[500:])[:, 1]))


@pytest.mark.parametrize(
    ("metric", "best", "y"),
    [
        (metrics.accuracy_score, max, TWO),
        (metrics.zero_one_loss, min, THREE),
        (metrics.matthews_corrcoef, max, THREE),
        (lambda y, labels: np.mean(y != labels), min, TWO),
        (lambda y, labels: np.mean(y == labels), max, THREE),
        (partial(metrics.f1_score, average="macro"), max, THREE),
        (partial(metrics.f1_score, pos_label="spam"), max, TWO),
    ],
)
def test_metrics_of_labels(metric, best, y):
    model, curve = stopped(metric, y)
    check(model, curve, best, metric(y[500:], model.predict(X[500:])))


@pytest.mark.parametrize(
    ("metric", "best", "one_hot"),
    [
        (metrics.log_loss, min, False),
        (partial(metrics.roc_auc_score, multi_class="ovo"), max, False),
        (partial(metrics.roc_auc_score, average="micro"), max, True),
        (lambda y, p: np.mean((y - p) ** 2), min, True),
    ],
)
def test_metrics_of_many_classes_probabilities(metric, best, one_hot):
    model, curve = stopped(metric, THREE)
    y = 1.0 * (THREE[500:, None] == model.classes_) if one_hot else THREE[500:]
    check(model, curve, best, metric(y, model.predict_proba(X[500:])))


@pytest.mark.parametrize("higher", [True, False])
def test_lightgbms_triple_gives_the_name_and_the_direction(higher):
    def own(y, pred):
        return "gap", (-1 if higher else 1) * np.abs(y - pred).mean(), higher

    model, curve = stopped(own, Y)
    assert model.history_["eval_gap"] == curve
    check(model, curve, max if higher else min, own(Y[500:], model.predict(X[500:]))[1])


@pytest.mark.parametrize("metric", [metrics.accuracy_score, metrics.cohen_kappa_score])
def test_a_metric_gets_the_eval_sets_weights(metric):
    model, curve = stopped(metric, THREE, weight=WEIGHT)
    check(model, curve, max, metric(THREE[500:], model.predict(X[500:]), sample_weight=WEIGHT))


@pytest.mark.parametrize(
    "loss",
    ["l1", pb.losses.L1Loss(), lambda y, raw: abs(y - raw), lambda y, p: (np.sign(p - y), None)],
)
def test_any_loss_is_a_metric(loss):
    model, curve = stopped(loss, Y)
    check(model, curve, min, metrics.mean_absolute_error(Y[500:], model.predict(X[500:])))


def test_early_stopping_follows_the_first_of_several():
    model, curve = stopped([metrics.r2_score, metrics.max_error], Y)
    check(model, curve, max, model.score(X[500:], Y[500:]))
    assert len(model.history_["eval_max_error"]) == len(curve)


def test_a_metric_gets_extra_columns_and_groups():
    def worst_shop(y, pred, price, group):
        return pd.Series(price * np.abs(y - pred)).groupby(group).mean().max()

    table = pd.DataFrame({"x": X[:, 0], "price": np.exp(X[:, 3]), "shop": np.arange(900) % 7})
    model = pb.BoostingRegressor(eval_metric=worst_shop, extra=["price"], group="shop")
    model.fit(table[:500], Y[:500], eval_set=(table[500:], Y[500:]))
    held = table[500:].reset_index()
    expected = worst_shop(Y[500:], model.predict(table[500:]), held.price, held.shop)
    assert model.history_["eval_worst_shop"][-1] == pytest.approx(expected)


def test_a_metric_that_writes_to_its_arguments_does_no_harm():
    def careless(y, pred):
        pred -= y
        y[:] = 0
        return np.abs(pred).mean()

    assert stopped(careless, Y)[1] == pytest.approx(stopped("l1", Y)[1])


def test_one_row_can_be_evaluated():
    model = pb.BoostingRegressor(n_estimators=2).fit(X, Y)
    found = model.evaluate(X[:1], Y[:1], metrics.mean_absolute_error)
    assert found == pytest.approx(abs(Y[0] - model.predict(X[:1])[0]))


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda y, pred: 1.0, "direction is unknown"),
        (lambda y, pred: [1.0, 2.0, 3.0], "one number"),
        (lambda y, pred: np.mean(WEIGHT * (y - pred) ** 2), "extra="),
        (lambda y, pred, price: 1.0, "'price', which names no column"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(metric, message):
    with pytest.raises(ValueError, match=message):
        stopped(metric, Y)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    "loss", [lambda y, raw: (raw - y) ** 2 / 2, lambda y, raw: (raw - y, np.ones(raw.shape))]
)
def test_the_training_curve_is_each_rounds_loss_though_rounds_share_calls(loss, n_outputs):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(300, 3)), rng.uniform(0.5, 2, 300)
    y = np.sin(X[:, :n_outputs]).squeeze()
    model = pb.BoostingRegressor(loss, n_estimators=45).fit(X, y, sample_weight=weight)
    errors = [(stage - y).reshape(300, -1) for stage in model.iter_predict(X)]
    expected = [np.average((error**2).sum(axis=1) / 2, weights=weight) for error in errors]
    assert len(model.history_["train_loss"]) == 46
    np.testing.assert_allclose(model.history_["train_loss"][1:], expected, rtol=1e-8)
