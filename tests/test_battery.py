"""Every registered component passes the public battery, and broken ones are told why not."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, roc_auc_score
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb
from plugboost import testing

CHECKS = {
    "loss": testing.check_loss,
    "learner": testing.check_learner,
    "line searcher": testing.check_line_searcher,
    "metric": testing.check_metric,
}
REGISTERED = [(kind, entry.full_name) for kind in CHECKS for entry in pb.registry.entries(kind)]
EXPLAINED = r"row \d+.*expected -?\d.*found -?\d"


@pytest.mark.parametrize(("kind", "name"), REGISTERED)
def test_registered_components_pass(kind, name):
    assert len(CHECKS[kind](name)) >= 3


class Deviance(pb.Loss):
    link = "log"

    def value(self, y, raw):
        return np.exp(raw) - y * raw


def deviance_with(derivatives, **attributes):
    return type("Custom", (Deviance,), {"derivatives": staticmethod(derivatives), **attributes})


@pytest.mark.parametrize(
    "loss",
    [
        "quantile(alpha=[0.1, 0.5, 0.9])",
        "expectile(alpha=[0.2, 0.9])",
        "huber(delta=0.1)",
        "tweedie(power=1)",
        "tweedie(power=2)",
        "tweedie(power=2.5)",
        "focal(gamma=0.5, alpha=0.25)",
        "focal(gamma=0)",
        "lambdarank(k=3, gain='linear')",
        Deviance,
        deviance_with(lambda y, raw: (3 * (np.exp(raw) - y), 3 * np.exp(raw))),
        deviance_with(lambda y, raw: (np.exp(raw) - y, np.maximum(np.exp(raw), 1.5))),
        deviance_with(lambda y, raw: (np.exp(raw) - y, np.ones_like(y))),
        lambda y, raw, price: price * np.where(raw < y, 3, 1) * abs(y - raw),
        lambda y, raw: (np.log1p(raw) - np.log1p(y)) ** 2,
        lambda y, raw: (raw - y, np.ones_like(y)),
        pb.losses.L2Loss(),
    ],
)
def test_sound_losses_pass(loss):
    assert any("boosting lowers it" in line for line in testing.check_loss(loss))


class Centred(pb.Loss):
    def value(self, y, raw):
        return (raw - raw.mean() - y) ** 2


class Writes(pb.Loss):
    def value(self, y, raw):
        raw -= y
        return raw**2


class WrongCox(pb.registry.find("loss", "cox").cls):
    def derivatives(self, y, raw, weight=None):
        return super().derivatives(y, raw, None if weight is None else weight**2)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (deviance_with(lambda y, raw: (y - np.exp(raw), 1.0)), "sign flipped.*" + EXPLAINED),
        (deviance_with(lambda y, raw: (raw - y, 1.0)), "gradient.*" + EXPLAINED),
        (deviance_with(lambda y, raw: (np.exp(raw) - y + (y == 6), 1.0)), r"y=6\.0.*expected"),
        (deviance_with(lambda y, raw: (np.exp(raw) - y, y + 1)), "hessian.*" + EXPLAINED),
        (deviance_with(lambda y, raw: (np.exp(raw) - y, -np.exp(raw))), "hessian.*" + EXPLAINED),
        (deviance_with(lambda y, raw: (np.exp(raw) - y, -y), trust_hessian=True), EXPLAINED),
        (deviance_with(lambda y, raw: (np.exp(raw) - y, raw * np.nan)), "finite number, found nan"),
        (Centred, "scope.*" + EXPLAINED),
        (WrongCox, "gradient.*" + EXPLAINED),
        (Writes, "read-only"),
        (lambda y, raw: np.mean((raw - y) ** 2), "a row"),
        (lambda y, raw: -((raw - y) ** 2), "boosting lowers it"),
        (lambda y, raw: np.sqrt(raw - y), "row.*found nan"),
    ],
)
def test_broken_losses_are_explained(loss, message):
    with pytest.raises(testing.CheckFailure, match=message):
        testing.check_loss(loss)


@dataclass
class Plane(pb.Step):
    slopes: np.ndarray

    def predict(self, X):
        return X @ self.slopes


class Unscaled(Plane):
    @classmethod
    def pack(cls, steps, scales):
        return [Plane(sum(step.slopes for step in steps))]


@dataclass
class LeastSquares(pb.Learner, pb.Proposer):
    fault: str = ""

    def prepare(self, data):
        own = LeastSquares(self.fault)
        own.X, own.buffer = data.X, np.zeros((data.X.shape[1], data.gradient.shape[1]))
        return own

    def propose(self, gradient, hessian, sample):
        rows = slice(None) if sample.rows is None or self.fault == "all rows" else sample.rows
        slopes = np.linalg.lstsq(self.X[rows], -gradient[rows] / hessian[rows].mean(axis=0))[0]
        match self.fault:
            case "uphill":
                slopes = -slopes
            case "writes":
                gradient *= 2
            case "unseeded":
                slopes *= 1 + 1e-7 * np.random.default_rng().random()
            case "buffer":
                self.buffer[:] = slopes
                slopes = self.buffer
            case "one output":
                slopes = slopes[:, :1]
        step = (Unscaled if self.fault == "pack" else Plane)(slopes)
        return pb.Proposal(step, self.X @ slopes + (self.fault == "direction"))


@pytest.mark.parametrize("learner", [LeastSquares, Ridge(), DecisionTreeRegressor(max_depth=2)])
def test_sound_learners_pass(learner):
    assert "its steps survive pickling" in testing.check_learner(learner)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("direction", "step.predict.*" + EXPLAINED),
        ("uphill", "expected a negative one"),
        ("writes", "wrote to `gradient`|read-only"),
        ("all rows", "outside sample.rows.*" + EXPLAINED),
        ("unseeded", "one seed.*" + EXPLAINED),
        ("buffer", "earlier round.*" + EXPLAINED),
        ("one output", r"expected shape \(240, 3\)"),
        ("pack", "Unscaled.pack.*" + EXPLAINED),
    ],
)
def test_broken_learners_are_explained(fault, message):
    with pytest.raises(testing.CheckFailure, match=message):
        testing.check_learner(LeastSquares(fault))


def test_a_false_claim_of_monotonicity_is_caught():
    learner = pb.registry.resolve("learner", "tree")

    class Boastful(pb.Learner):
        takes = learner.takes

        def prepare(self, data):
            data.monotone[:] = 0
            return learner.prepare(data)

    with pytest.raises(testing.CheckFailure, match="monotone.*" + EXPLAINED):
        testing.check_learner(Boastful)


@dataclass
class Fixed(pb.LineSearcher):
    answer: object

    def search(self, line):
        return self.answer


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (-1.0, "expected at most"),
        (100.0, "expected at most"),
        (0.0, "expected below the start"),
        (np.nan, "expected finite"),
        (np.ones(7), "expected a shape"),
    ],
)
def test_broken_line_searchers_are_explained(answer, message):
    with pytest.raises(testing.CheckFailure, match=message):
        testing.check_line_searcher(Fixed(answer))


def metric_with(value, **attributes):
    return type("Custom", (pb.Metric,), {"value": staticmethod(value), **attributes})


@pytest.mark.parametrize(
    "metric",
    [
        "f1(average='weighted')",
        "ndcg(k=None, gain='linear')",
        mean_absolute_error,
        roc_auc_score,
        metric_with(lambda y, pred: np.mean(pred < y)),
        metric_with(lambda y, pred, price: np.mean(price * abs(pred - y))),
    ],
)
def test_sound_metrics_pass(metric):
    assert len(testing.check_metric(metric)) >= 3


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (metric_with(lambda y, p: np.mean(abs(y - p)), higher_is_better=True), "expected False"),
        (metric_with(lambda y, p, weight: np.mean(abs(y - p))), "weighted score: expected"),
        (metric_with(lambda y, p: np.mean(abs(y - p)[:100])), "shuffled rows: expected"),
        (metric_with(lambda y, p: np.nan), "Expected finite"),
        (metric_with(lambda y, p: 1.0), "both score 1"),
        (metric_with(lambda y, p: abs(y - p)), "one finite number"),
    ],
)
def test_broken_metrics_are_explained(metric, message):
    with pytest.raises(testing.CheckFailure, match=message):
        testing.check_metric(metric)


def test_an_unknown_name_is_not_a_failed_check():
    with pytest.raises(ValueError, match="Did you mean 'huber'") as caught:
        testing.check_loss("hubr")
    assert not isinstance(caught.value, testing.CheckFailure)


def test_a_cost_with_a_wide_free_margin_is_checked_on_targets_that_leave_it():
    def late(y, pred):
        return np.maximum(y - pred - 15, 0) + np.maximum(pred - y, 0)

    assert pb.testing.check_loss(late)[-1] == "boosting lowers it, on real numbers times 100"


def test_targets_of_0_and_1_are_classes_for_a_loss_without_a_link():
    labels = np.random.default_rng(0).integers(0, 2, 300)
    pb.testing.check_loss(lambda y, raw: np.logaddexp(0, raw) - y * raw, y=labels)
    with pytest.raises(pb.testing.CheckFailure, match="probabilit"):
        pb.testing.check_loss(lambda y, p: -y * np.log(p) - (1 - y) * np.log(1 - p), y=labels)


def test_a_table_in_place_of_the_targets_is_no_fault_of_the_loss():
    with pytest.raises(TypeError, match="take no table X"):
        pb.testing.check_loss("l2", np.ones((50, 3)), np.arange(50.0))


def test_a_parameter_that_a_model_file_would_lose_is_named():
    class Power(pb.Loss):
        def __init__(self, power=2):
            self._power = power

        def value(self, y, raw):
            return abs(y - raw) ** self._power

    with pytest.raises(pb.testing.CheckFailure, match=r"Set self\.power"):
        pb.testing.check_loss(Power(3))
