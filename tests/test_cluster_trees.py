"""A team grows the very tree that one machine does, in few exchanges."""

import copy
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import plugboost as pb
from plugboost_trees.growth import cluster, workspace


class Member(pb.Team):
    """A thread that stands in for a worker, and counts its exchanges."""

    def __init__(self, rank, board, barrier, n_jobs):
        super().__init__(n_jobs)
        self.rank, self.size, self.board, self.barrier = rank, len(board), board, barrier
        self.n_exchanges = 0

    def gather(self, item):
        self.n_exchanges += 1
        self.board[self.rank] = copy.deepcopy(item)
        self.barrier.wait(120)
        items = list(self.board)
        self.barrier.wait(120)
        return items

    def sum(self, values):
        return np.sum(self.gather(values), axis=0)


def fit_together(model, X, y, size, weight=None, n_jobs=1):
    """The first worker's model and exchanges, from uneven runs of the rows."""
    ends = (len(y) * np.linspace(0, 1, size + 1) ** 2).astype(int)
    board, barrier = [None] * size, threading.Barrier(size)

    def work(rank):
        rows = slice(ends[rank], ends[rank + 1])
        own = None if weight is None else weight[rows]
        with Member(rank, board, barrier, n_jobs) as team:
            try:
                return clone(model).fit_with(team, X[rows], y[rows], None, own), team.n_exchanges
            except threading.BrokenBarrierError:
                return None
            except BaseException:
                barrier.abort()
                raise

    with ThreadPoolExecutor(size) as pool:
        first, *_ = pool.map(work, range(size))
    return first


def assert_same_trees(model, X, y, size, weight=None, n_jobs=1):
    together, _ = fit_together(model, X, y, size, weight, n_jobs)
    alone = clone(model).set_params(n_jobs=1).fit(X, y, sample_weight=weight)
    for (ours,), (theirs,) in zip(together.ensemble_.rounds, alone.ensemble_.rounds, strict=True):
        for name in "feature", "threshold", "left", "right", "missing_right", "n_levels":
            np.testing.assert_array_equal(ours.step.splits[name], theirs.step.splits[name])
        np.testing.assert_array_equal(ours.step.levels, theirs.step.levels)
        np.testing.assert_allclose(ours.step.values, theirs.step.values, rtol=1e-6, atol=1e-9)


def make(n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    shop, kind = rng.integers(30, size=n_rows), rng.integers(3, size=n_rows)
    y = X["a"] + np.sin(3 * X["b"]) + np.cos(shop) + kind * X["c"] + rng.normal(size=n_rows)
    X["shop"], X["kind"] = pd.Categorical(shop), pd.Categorical(kind)
    X.loc[y + rng.normal(size=n_rows) > 3, "d"] = np.nan
    return X, y.to_numpy()


X, y = make(6000)


def regressor(tree="tree", **settings):
    defaults = {"n_estimators": 12, "learning_rate": 0.5, "random_state": 0}
    return pb.BoostingRegressor(base_estimator=tree, **defaults | settings)


CASES = {
    "squared error": (regressor(), y),
    "log loss": (pb.BoostingClassifier(n_estimators=12, learning_rate=0.5), y > 1),
    "three classes": (pb.BoostingClassifier(n_estimators=4), np.digitize(y, [-1, 1])),
    "random": (regressor("tree(random_thresholds=True, max_features=0.6)"), y),
    "monotone": (regressor(monotone={"a": 1, "b": -1}), y),
    "columns": (regressor(col_sampling=0.5), y),
    "shallow": (regressor("tree(max_depth=3)"), y),
    "stumps": (regressor("stump"), y),
    "few bins": (regressor("tree(max_bins=8, l2=5)"), y),
    "large": (regressor("tree(max_leaves=500, min_samples_leaf=3)", n_estimators=2), y),
    "no split": (regressor("tree(min_samples_leaf=4000)", n_estimators=2), y),
}


@pytest.mark.parametrize("case", CASES)
def test_a_team_grows_the_trees_of_one_machine(case):
    model, target = CASES[case]
    assert_same_trees(model, X, target, 3)


@pytest.mark.parametrize("size", [2, 5, 8])
def test_the_trees_do_not_depend_on_the_number_of_workers(size):
    assert_same_trees(regressor(n_estimators=5), X, y, size, weight=1 + X["a"].abs().to_numpy())


def test_workers_with_several_threads_grow_the_same_trees():
    assert_same_trees(regressor(n_estimators=4), *make(40_000), 2, n_jobs=2)


def test_sparse_rows_give_the_same_trees():
    dense = X[list("abc")].to_numpy()
    assert_same_trees(regressor(), sparse.csr_array(dense * (abs(dense) > 0.5)), y, 2)


def test_equal_gains_are_taken_in_the_same_order():
    bits = (np.arange(4096)[:, None] >> np.arange(6)) & 1
    target = bits @ 2.0 ** np.arange(6)
    assert_same_trees(regressor("tree(max_leaves=13)", n_estimators=1), 1.0 * bits, target, 2)


@pytest.mark.parametrize("n_slots", [0, 12])
@pytest.mark.parametrize("n_posted", [0, 5, 100])
def test_short_memory_changes_no_tree(monkeypatch, n_slots, n_posted):
    histogram_bytes = 8 * 264 * X.shape[1]
    monkeypatch.setattr(workspace, "MAX_HISTOGRAM_BYTES", n_slots * histogram_bytes)
    monkeypatch.setattr(cluster, "EXCHANGE_BYTES", n_posted * histogram_bytes)
    assert_same_trees(regressor(n_estimators=6), X, y, 2)


def exchanges_a_round(model, X, y, first, last):
    counts = [fit_together(model.set_params(n_estimators=n), X, y, 2)[1] for n in (first, last)]
    return (counts[1] - counts[0]) / (last - first)


def test_a_chain_is_guessed_several_splits_at_a_time():
    # Each column sets a few rows apart, so that each split peels a leaf off the largest.
    group = np.arange(4000) % 100
    X = 1.0 * (group[:, None] == np.arange(30))
    target = X @ np.linspace(1, 2, 30)
    model = regressor(learning_rate=0.01)
    assert_same_trees(model.set_params(n_estimators=3), X, target, 2)
    assert exchanges_a_round(model, X, target, 1, 5) <= 15


@pytest.mark.parametrize("loss", ["l2", "log_loss"])
def test_a_round_of_31_leaves_takes_at_most_15_exchanges(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 12))
    signal = np.sin(2 * X[:, :6]).sum(axis=1) + X[:, 6] * X[:, 7] + rng.normal(size=len(X))
    model, target = (
        (pb.BoostingRegressor(), signal) if loss == "l2" else (pb.BoostingClassifier(), signal > 0)
    )
    assert exchanges_a_round(model, X, target, 1, 51) <= 15


class Failing(pb.Team):
    """One of two workers that hold the same rows, whose peer goes after some exchanges."""

    size = 2

    def __init__(self, n_exchanges=10**6):
        super().__init__(1)
        self.limit, self.counter = n_exchanges, itertools.count()

    def gather(self, item):
        if next(self.counter) >= self.limit:
            raise KeyboardInterrupt
        return [item, item]

    def sum(self, values):
        return np.sum(self.gather(values), axis=0)


STOPPED = {
    "plain": regressor("stump", n_estimators=3, warm_start=True),
    "mix": regressor(["stump", "linear"], n_estimators=2, learning_rate=0.1, warm_start=True),
    "cv": pb.BoostingRegressorCV(
        loss="poisson", base_estimator="stump", n_estimators=2, cv=2, random_state=0
    ),
}


@pytest.mark.parametrize("case", STOPPED)
def test_a_stop_at_any_exchange_of_the_loop_leaves_a_model_that_can_go_on(case):
    table = X[list("ab")].to_numpy()[:300], np.exp(y[:300] / 4), None, None
    with Failing() as team:
        whole = clone(STOPPED[case]).fit_with(team, *table)
    kept = []
    for n_left in range(0, next(team.counter), 3):
        model = clone(STOPPED[case])
        with Failing(n_left) as team, pytest.raises(KeyboardInterrupt):
            model.fit_with(team, *table)
        kept.append(getattr(model, "n_rounds_", -1))
        if kept[-1] >= 0 and case != "cv":
            with Failing() as team:
                model.fit_with(team, *table)
            assert model.history_["round"] == whole.history_["round"]
            if case == "plain":
                np.testing.assert_allclose(model.predict(table[0]), whole.predict(table[0]))
    assert kept == sorted(kept) and kept[-1] >= whole.n_rounds_ - 1 > 0


def test_levels_are_pooled_as_on_one_machine():
    store = np.random.default_rng(1).integers(700, size=len(y))
    many = X.assign(store=pd.Categorical(store))
    assert_same_trees(regressor(n_estimators=5), many, y + 2 * np.sin(store), 3)


@pytest.mark.parametrize("learner", ["encoded", "combined", "symmetric"])
def test_a_learner_for_one_machine_is_refused_by_name(learner):
    with pytest.raises(ValueError, match=f"{learner}.*cluster"):
        fit_together(regressor(learner), X, y, 2)
