"""Model families as an outsider would write them, and a target for each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import plugboost as pb

SLOPES = np.array([1.0, -0.7, 0.4])


class SharedNormal(pb.Loss):
    """It reads its shared output from the first row alone."""

    link, shared = "normal", (1,)

    def value(self, y, raw):
        return raw[:1, 1] + ((y - raw[:, 0]) / np.exp(raw[:1, 1])) ** 2 / 2


class Probit(pb.Link):
    """A score, and the cut-points after the first, which is zero. Nothing keeps them in order."""

    ordered = True

    def probabilities(self, raw):
        cuts = np.column_stack([np.zeros(len(raw)), raw[:, 1:]])
        return np.diff(special.ndtr(cuts - raw[:, :1]), prepend=0, append=1)


class OrderedProbit(pb.Loss):
    link, shared = Probit(), slice(1, None)

    def outputs(self, y):
        return int(y.max())

    def guess(self, y):
        return np.arange(int(y.max()))

    def value(self, y, raw):
        return -np.log(self.link.probabilities(raw)[np.arange(len(y)), y.astype(int)])


class Hurdle(pb.Link):
    """Its location comes second, and it leaves the number of outputs to the loss."""

    scale, locations = "log", (1,)

    def predict(self, raw):
        return special.expit(raw[:, 0]) * np.exp(raw[:, 1])


class HurdleGamma(pb.Loss):
    link = Hurdle()

    def outputs(self, y):
        return 2

    def value(self, y, raw):
        odds, log_mean = raw.T
        return np.logaddexp(0, odds) + (y > 0) * (log_mean + y * np.exp(-log_mean) - odds)


class Softplus(pb.Link):
    def predict(self, raw):
        return np.logaddexp(0, raw)


def softplus_error(y, raw):
    return (np.logaddexp(0, raw) - y) ** 2


class Censored(pb.Loss):
    """A normal target that is known to lie between two bounds, either of which may be infinite."""

    link, shared, target_columns = "normal", (-1,), 2

    def value(self, y, raw):
        low, high = (y.T - raw[:, 0]) / np.exp(raw[:, 1])
        tail = special.log_ndtr(np.where(np.isinf(low), high, -low))
        return -np.where(low == high, stats.norm.logpdf(low) - raw[:, 1], tail)


@dataclass
class Family:
    loss: object
    target: object
    is_classifier: bool = False

    def model(self, cv=False, **params):
        name = f"Boosting{'Classifier' if self.is_classifier else 'Regressor'}{'CV' * cv}"
        given = {"n_estimators": 6, "learning_rate": 0.3, "random_state": 0, "n_jobs": 1}
        return getattr(pb, name)(self.loss, **given | params)

    def data(self, n_rows=300, seed=0):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
        return X, self.target(X.to_numpy() @ SLOPES, rng)

    def answer(self, model, X):
        return model.predict_proba(X) if self.is_classifier else model.predict(X)


def noisy(signal, rng):
    return signal + 0.5 * rng.normal(size=len(signal))


def grades(signal, rng):
    return np.digitize(signal + rng.logistic(size=len(signal)), [-1.5, -0.3, 0.5, 2])


def amounts(signal, rng):
    return rng.exponential(50 * np.exp(signal / 2)) * (rng.random(len(signal)) < 0.6)


def survival(signal, rng):
    death, leaving = np.exp(5 + noisy(signal, rng)), rng.exponential(500, len(signal))
    return np.column_stack([np.minimum(death, leaving), death < leaving])


def visits(signal, rng):
    lower = np.minimum(np.exp(5 + noisy(signal, rng)) // 60 * 60, 600)
    return np.column_stack([lower, np.where(lower < 600, lower + 60, np.inf)])


def clipped(signal, rng):
    y = np.clip(1000 * noisy(signal, rng), -500, 1500)
    return np.column_stack([np.where(y > -500, y, -np.inf), np.where(y < 1500, y, np.inf)])


def labels(signal, rng):
    return (np.outer(signal, [2, 1, 1.5]) + rng.logistic(size=(len(signal), 3)) > [0, 1, 3]) * 1


FAMILIES = {
    "shared normal": Family(SharedNormal(), noisy),
    "ordered probit": Family(OrderedProbit(), grades, True),
    "hurdle": Family(HurdleGamma(), amounts),
    "softplus": Family(
        pb.losses.from_function(softplus_error, Softplus()),
        lambda signal, rng: np.logaddexp(0, noisy(signal, rng)),
    ),
    "censored": Family(Censored(), clipped),
    "ordinal": Family("ordinal", grades, True),
    "aft": Family("aft(distribution='weibull')", survival),
    "interval": Family("aft(distribution='logistic', interval=True)", visits),
    "cox": Family("cox", survival),
    "multilabel": Family(None, labels, True),
}
