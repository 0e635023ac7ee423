"""The catalogue's metrics against scikit-learn, brute force and numerical integration."""

from functools import partial

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn import metrics

import plugboost as pb


def score(spec, *arguments, **columns):
    return pb.registry.resolve("metric", spec).value(*arguments, **columns)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["plain", "weighted"])
def weight(request):
    return np.random.default_rng(1).uniform(0.1, 3, 120) if request.param == "weighted" else None


@pytest.mark.parametrize("shape", [(120,), (120, 3)])
@pytest.mark.parametrize(
    ("name", "truth"),
    [("rmse", metrics.root_mean_squared_error), ("mae", metrics.mean_absolute_error),
     ("r2", metrics.r2_score)],
)  # fmt: skip
def test_regression_metrics(name, truth, shape, weight, rng):
    y, pred = rng.normal(size=(2, *shape))
    assert score(name, y, pred, weight) == pytest.approx(truth(y, pred, sample_weight=weight))


def test_r2_of_a_constant_target():
    assert score("r2", np.ones(4), np.ones(4)) == 1
    assert score("r2", np.ones(4), np.arange(4.0)) == 0


def test_one_target_is_never_broadcast_against_several_predictions():
    with pytest.raises(ValueError, match="one prediction for each target"):
        score("rmse", np.ones(3), np.ones((3, 3)))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classification_metrics_with_ties(n_classes, weight, rng):
    y = rng.integers(n_classes, size=120)
    votes = rng.integers(1, 4, (120, n_classes)) + np.eye(n_classes)[y]
    proba, labels = votes / votes.sum(axis=1, keepdims=True), votes.argmax(axis=1)
    pred, usual = (proba[:, 1], "binary") if n_classes == 2 else (proba, "macro")
    for spec, truth, given in [
        ("auc", partial(metrics.roc_auc_score, multi_class="ovr"), pred),
        ("average_precision", metrics.average_precision_score, pred),
        ("brier", metrics.brier_score_loss, pred),
        ("f1", partial(metrics.f1_score, average=usual), labels),
        ("f1(average='macro')", partial(metrics.f1_score, average="macro"), labels),
        ("f1(average='weighted')", partial(metrics.f1_score, average="weighted"), labels),
    ]:
        assert score(spec, y, pred, weight) == pytest.approx(truth(y, given, sample_weight=weight))
    truth = metrics.accuracy_score(y, labels, sample_weight=weight)
    assert score("accuracy", y, labels, weight) == pytest.approx(truth)


def test_auc_passes_over_a_class_that_is_absent(rng):
    y, proba = rng.integers(2, size=50), rng.dirichlet(np.ones(3), 50)
    truth = np.mean([metrics.roc_auc_score(y == k, proba[:, k]) for k in (0, 1)])
    assert score("auc", y, proba) == pytest.approx(truth)
    assert np.isnan(score("auc", np.ones(50), proba[:, 0]))


@pytest.mark.parametrize(
    "dist",
    [stats.norm(1, 2), stats.lognorm(0.8, scale=3), stats.t(1.5, 1, 2), stats.t(50, 0, 0.5)],
)
@pytest.mark.parametrize("y", [0.3, 7.0])
def test_crps_is_the_integral_of_the_squared_cdf_error(dist, y):
    below = integrate.quad(lambda x: dist.cdf(x) ** 2, dist.support()[0], y)[0]
    above = integrate.quad(lambda x: dist.sf(x) ** 2, y, np.inf)[0]
    assert score("crps", np.array([y]), dist) == pytest.approx(below + above, rel=1e-6)


@pytest.mark.parametrize("size", [0.05, 1, 30, 1e6])
@pytest.mark.parametrize("mean", [0.01, 3, 200])
def test_crps_of_counts_is_the_sum_of_the_squared_cdf_error(size, mean):
    dist, counts = stats.nbinom(size, size / (size + mean)), np.arange(50_000)
    for y in (0, 5):
        truth = np.sum((dist.cdf(counts) - (counts >= y)) ** 2)
        assert score("crps", np.array([y]), dist) == pytest.approx(truth, rel=1e-4, abs=1e-7)


def test_c_index_equals_a_count_of_all_pairs(weight, rng):
    time, event, risk = rng.integers(15, size=120), rng.random(120) < 0.6, rng.integers(9, size=120)
    earlier = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = event[:, None] * earlier * (1 if weight is None else np.outer(weight, weight))
    truth = np.sum(pairs * (np.sign(risk[:, None] - risk) + 1) / 2) / pairs.sum()
    assert score("c_index", np.c_[time, event], risk, weight) == pytest.approx(truth)


@pytest.mark.parametrize("k", [1, 10, None])
@pytest.mark.parametrize("gain", ["linear", "exponential"])
def test_ndcg_with_ties_and_query_weights(k, gain, rng):
    sizes, weights = [4, 25, 300, 9], [1.0, 3.0, 0.5, 2.0]
    group = np.repeat(np.arange(4), sizes)
    y, pred = rng.integers(5, size=len(group)), rng.integers(6, size=len(group))
    gains = y if gain == "linear" else 2**y - 1
    truth = [metrics.ndcg_score([gains[group == g]], [pred[group == g]], k=k) for g in range(4)]
    found = score(f"ndcg(k={k}, gain={gain!r})", y, pred, group, np.repeat(weights, sizes))
    assert found == pytest.approx(np.average(truth, weights=weights))


def test_ndcg_at_its_edges():
    group = np.zeros(2, dtype=int)
    assert score("ndcg", np.zeros(2), np.arange(2.0), group) == 1
    assert score("ndcg", np.array([5000.0, 0]), np.arange(2.0), group) == pytest.approx(
        1 / np.log2(3)
    )
    with pytest.raises(ValueError, match="zero or more"):
        score("ndcg", np.array([-1.0, 1]), np.arange(2.0), group)


@pytest.mark.parametrize("name", ["auc", "average_precision", "f1", "accuracy", "brier"])
def test_early_stopping_keeps_the_best_round(name, rng):
    X = rng.normal(size=(900, 3))
    y = np.where(X.sum(axis=1) + rng.normal(size=900) > 0, "yes", "no")
    model = pb.BoostingClassifier(eval_metric=name, early_stopping_rounds=10)
    model.fit(X[:600], y[:600], eval_set=(X[600:], y[600:]))
    curve = model.history_[f"eval_{name}"]
    best = min(curve) if name == "brier" else max(curve)
    assert model.n_rounds_ > 0
    assert model.evaluate(X[600:], y[600:], name) == pytest.approx(best)
