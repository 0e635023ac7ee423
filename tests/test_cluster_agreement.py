"""Workers that hold very different rows must make the same exchanges and end with one model.

Threads stand in for the workers here, so that a disagreement is a failure and not a hang.
"""

import copy
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error, median_absolute_error

import plugboost as pb


class Lockstep(pb.Team):
    """Fails unless all members call from the same lines of code."""

    def __init__(self, rank, board, barrier):
        super().__init__(1)
        self.rank, self.size, self.board, self.barrier = rank, len(board), board, barrier

    def gather(self, item):
        where = [(frame.f_code.co_name, line) for frame, line in traceback.walk_stack(None)]
        self.board[self.rank] = where, item
        self.barrier.wait()
        places, items = zip(*self.board, strict=True)
        items = copy.deepcopy(items)
        self.barrier.wait()
        assert all(place == where for place in places), places
        return list(items)

    def sum(self, values):
        parts = self.gather(values)
        assert len({np.shape(part) for part in parts}) == 1
        return np.sum(parts, axis=0)


def fit_apart(model, X, y, weight=None, eval_set=None):
    """Each worker's model, from uneven runs of the rows sorted by the target."""
    runs = np.split(np.argsort(y, kind="stable"), [70, len(y) // 3])
    board, barrier = [None] * len(runs), threading.Barrier(len(runs))

    def work(rank):
        rows, own = runs[rank], None
        if eval_set is not None:
            part = np.split(np.argsort(eval_set[1]), [1, 200])[rank]
            own = eval_set[0].iloc[part], eval_set[1][part]
        weights = None if weight is None else weight[rows]
        try:
            with Lockstep(rank, board, barrier) as team:
                return clone(model).fit_with(team, X.iloc[rows], y[rows], own, weights)
        except BaseException:
            barrier.abort()
            raise
        finally:  # One that ends early must not leave the others waiting.
            threading.Timer(1, barrier.abort).start()

    with ThreadPoolExecutor(len(runs)) as pool:
        tasks = [pool.submit(work, rank) for rank in range(len(runs))]
    for error in [task.exception() for task in tasks]:
        if error is not None and not isinstance(error, threading.BrokenBarrierError):
            raise error
    return [task.result() for task in tasks]


def make(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    signal = X["a"] + np.sin(2 * X["b"]) + rng.normal(size=n_rows) / 2
    X["shop"] = pd.cut(signal + rng.normal(size=n_rows), 7, labels=list("pqrstuv")).astype(str)
    X["price"] = rng.uniform(1, 2, n_rows)
    X.loc[signal > 2, "c"] = np.nan
    return X, signal.to_numpy()


TRAIN, TEST = make(3000, 0), make(3000, 1)
TARGETS = {
    "number": lambda y: y,
    "count": lambda y: np.floor(np.exp(y / 2)),
    "two": lambda y: np.where(y > 1, "yes", "no"),
    "three": lambda y: np.digitize(y, [-1, 1]),
}


def cost(y, raw, price):
    return price * np.where(raw < y, 3, 1) * np.abs(y - raw)


def squared_objective(y, raw):
    return raw - y, np.ones(len(y))


def regressor(**settings):
    return pb.BoostingRegressor(**{"n_estimators": 20, "random_state": 0} | settings)


def classifier(**settings):
    return pb.BoostingClassifier(**{"n_estimators": 20, "random_state": 0} | settings)


# A model, its target, and how near its test loss is to that of one machine. Exact sums give the
# same model; a sample or a held-out set that differs gives one that is as good.
CASES = {
    "l2": (regressor(), "number", 1e-6),
    "l1": (regressor(loss="l1"), "number", 0.01),
    "huber": (regressor(loss="huber(delta=0.5)"), "number", 0.01),
    "value only": (regressor(loss=cost, extra=["price"]), "number", 0.01),
    "objective": (regressor(loss=squared_objective), "number", 1e-6),
    "offset": (regressor(loss="poisson", offset="price"), "count", 0.005),
    "quantiles": (regressor(loss="quantile(alpha=[0.1, 0.9])"), "number", 0.02),
    "normal": (regressor(loss="normal"), "number", 0.005),
    "monotone": (regressor(monotone={"a": 1}), "number", 1e-6),
    "deep": (regressor(base_estimator="tree(max_leaves=300, min_samples_leaf=5)"), "number", 0.005),
    "two classes": (classifier(), "two", 0.005),
    "stumps": (classifier(base_estimator="stump"), "two", 0.005),
    "three classes": (classifier(), "three", 0.005),
    "linear": (regressor(base_estimator="linear"), "number", 0.005),
    "linear classes": (classifier(base_estimator="linear"), "three", 0.005),
    "linear l1": (regressor(base_estimator="linear", loss="l1"), "number", 0.005),
    "cycle": (regressor(base_estimator=["tree", "linear"], selection="cycle"), "number", 0.005),
    "train": (regressor(base_estimator=["tree", "linear"], selection="train"), "number", 0.005),
    "mix": (classifier(base_estimator=["tree", "linear"]), "two", 0.05),
    # Workers draw other rows than one machine, which moves the loss by 1.3% either way.
    "sampling": (regressor(row_sampling=0.5, col_sampling=0.8), "number", 0.04),
    "cv": (pb.BoostingRegressorCV(base_estimator=["tree", "linear"], n_estimators=10, cv=2,
                                  time_limit=1000, random_state=0), "number", 0.05),
    "stack": (pb.BoostingRegressorCV(base_estimator=["tree", "linear"], n_estimators=5, cv=2,
                                     effort="high", random_state=0), "number", 0.05),
}  # fmt: skip


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_workers_agree_with_each_other_and_with_one_machine(case, weighted):
    model, target, tolerance = CASES[case]
    (X, y), (X_test, y_test) = ((X, TARGETS[target](y)) for X, y in (TRAIN, TEST))
    weight = np.where(TRAIN[1] > 0, X["price"], 1.0) if weighted else None
    first, *others = fit_apart(model, X, y, weight)
    for other in others:
        np.testing.assert_array_equal(other.predict_raw(X_test), first.predict_raw(X_test))
    alone = clone(model).set_params(n_jobs=1).fit(X, y, sample_weight=weight)
    expected = alone.evaluate(X_test, y_test)
    assert first.evaluate(X_test, y_test) == pytest.approx(expected, rel=tolerance)


def test_a_loss_adapts_to_all_workers_targets():
    X, y = TRAIN
    deltas = {model.loss_.delta for model in fit_apart(regressor(loss="huber"), X, y)}
    assert len(deltas) == 1
    assert deltas.pop() == pytest.approx(np.median(np.abs(y - np.median(y))), rel=0.02)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (regressor(eval_metric=["rmse", "mae", "l1", mean_absolute_error]), "number"),
        (classifier(eval_metric=["brier", "accuracy"]), "two"),
    ],
)
def test_metrics_cover_all_workers_rows_and_stop_them_together(model, target):
    (X, y), (X_test, y_test) = ((X, TARGETS[target](y)) for X, y in (TRAIN, TEST))
    model = clone(model).set_params(n_estimators=200, learning_rate=0.5, early_stopping_rounds=3)
    models = fit_apart(model, X, y, eval_set=(X_test, y_test))
    assert len({each.n_rounds_ for each in models}) == 1
    first = models[0]
    assert first.n_rounds_ < 50
    for metric in model.eval_metric:
        curve = first.history_[f"eval_{getattr(metric, '__name__', metric)}"]
        assert curve[first.n_rounds_] == pytest.approx(first.evaluate(X_test, y_test, metric))


@pytest.mark.parametrize(
    ("model", "target", "name"),
    [
        (regressor(eval_metric="r2"), "number", "metric r2"),
        (regressor(eval_metric=median_absolute_error), "number", "metric median_absolute_error"),
        (classifier(eval_metric="auc"), "two", "metric auc"),
        (classifier(eval_metric="f1"), "two", "metric f1"),
        (
            regressor(loss=lambda y, raw: (raw - y - (raw - y).mean() / 2, 1 + 0 * y)),
            "number",
            "loss",
        ),
    ],
)
def test_what_needs_all_rows_is_refused(model, target, name):
    with pytest.raises(ValueError, match=f"{name} .*on a cluster"):
        fit_apart(model, TRAIN[0], TARGETS[target](TRAIN[1]))
