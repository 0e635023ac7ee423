"""A table with every kind of trouble, and a third party's learner, for the tests of shipping."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb

PLAIN_LEARNERS = {
    "tree": "tree(max_leaves=8, min_samples_leaf=5)",
    "stump": "stump",
    "linear": "linear",
    "spline": "spline(n_knots=6)",
    "gaussian": "kernel(n_landmarks=12)",
    "laplace": "kernel(shape='laplace', n_landmarks=12)",
    "lightgbm": "lightgbm(max_leaves=8, min_samples_leaf=5)",
    "xgboost": "xgboost(max_leaves=8, min_samples_leaf=5)",
    "ridge": Ridge(),
    "sklearn_tree": DecisionTreeRegressor(max_depth=4),
}
MIX = [PLAIN_LEARNERS[name] for name in ("tree", "linear", "spline", "gaussian", "ridge")]


def table(n_rows=300, seed=0):
    """Numbers with gaps and infinities, a category with gaps, a flag and noise; and a target."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n_rows))
    town = rng.choice(np.array(["Ayr", "Bath", "Cork", "Derry", "Ely", None]), n_rows)
    flag = rng.random(n_rows) < 0.4
    y = 2 * a + a * b + 1.5 * np.isin(town, ["Bath", "Ely"]) - flag + rng.normal(0, 0.1, n_rows)
    b[::9], b[5], b[6] = np.nan, np.inf, -np.inf
    return pd.DataFrame({"a": a, "b": b, "town": town, "flag": flag, "noise": noise}), y


def fit(learner, X, y, cls=pb.BoostingRegressor, **params):
    defaults = {"n_estimators": 10, "learning_rate": 0.3, "selection": "cycle", "random_state": 0}
    return cls(base_estimator=learner, **defaults | params).fit(X, y)


@dataclass(eq=False)
class BareWave(pb.Step):
    """A third party's step with none of the optional methods."""

    height: np.ndarray

    def predict(self, X):
        return np.sin(X[:, :1]) * self.height


class Wave(BareWave):
    """The same with all of them."""

    def to_data(self):
        return {"height": self.height}

    @classmethod
    def from_data(cls, record):
        return cls(record.array("height", np.float64, (record.n_outputs,)))

    def contributions(self, X, sources):
        values = np.zeros((*X.shape, len(self.height)))
        values[:, 0] = self.predict(X)
        return values, np.zeros(len(self.height))

    def importances(self, n_columns):
        return np.eye(n_columns)[0]

    def to_onnx(self, graph, X):
        return graph.op("Mul", graph.op("Sin", graph.columns(X, [0])), self.height)


@dataclass(eq=False, repr=False)
class Waves(pb.Learner):
    kind: type = Wave

    def prepare(self, data):
        return WaveFitter(self.kind, data.X)


@dataclass
class WaveFitter(pb.Proposer):
    kind: type
    X: np.ndarray

    def propose(self, gradient, hessian, sample):
        wave = np.sin(self.X[:, 0])
        step = self.kind(-(wave @ gradient) / (wave**2 @ hessian))
        return pb.Proposal(step, step.predict(self.X))


class Halves(RegressorMixin, BaseEstimator):
    """A third party's regressor: the mean on each side of zero in the first column."""

    def fit(self, X, y):
        self.means_ = np.bincount(self.apply(X), y) / np.bincount(self.apply(X))
        return self

    def apply(self, X):
        return (X[:, 0] > 0).astype(int)

    def predict(self, X):
        return self.means_[self.apply(X)]


class ByName(RegressorMixin, BaseEstimator):
    """A third party's regressor that needs a frame: the mean in Bath, and that elsewhere."""

    def fit(self, X, y):
        in_bath = np.asarray(X["town"] == "Bath")
        self.means_ = y[in_bath].mean(), y[~in_bath].mean()
        return self

    def predict(self, X):
        return np.where(X["town"] == "Bath", *self.means_)
