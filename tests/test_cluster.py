"""Training on a real Dask cluster: two worker processes, reached over loopback."""

import logging
import os
import pickle
import platform
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, Event, LocalCluster, get_worker
from sklearn.base import clone
from sklearn.callback import ProgressBar
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import plugboost as pb
from plugboost_dask import WorkerLost
from plugboost_dask.tasks import Tasks

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def make(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=n_rows) / 2


def frame_of(frame, cuts):
    """A Dask frame whose partitions are cut at these rows, each with its own category levels."""
    parts = [frame.iloc[a:b].copy() for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    for part in parts:
        for name in part.select_dtypes("category"):
            part[name] = part[name].cat.remove_unused_categories()
    meta = dd.utils.clear_known_categories(frame.iloc[:0])
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=meta, verify_meta=False)


def regressor(**settings):
    return pb.BoostingRegressor(**{"n_estimators": 20, "random_state": 0} | settings)


X, y = make(4000)
X_TEST, Y_TEST = make(2000, seed=1)
DX, DY = da.from_array(X, chunks=(1000, 2)), da.from_array(y, chunks=700)


def assert_usable(client):
    client.wait_for_workers(2)
    expected = regressor().fit(X, y).predict(X_TEST)
    np.testing.assert_allclose(regressor().fit(DX, DY).predict(X_TEST), expected, atol=1e-6)


def test_an_array_gives_the_model_of_one_machine(client):
    assert_usable(client)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The setting is glibc's.")
def test_workers_reuse_memory_during_a_fit_and_only_then(client):
    def count_faults():
        np.ones(2**17)
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        np.ones(2**17)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    def noting(y, raw):
        get_worker().faults = count_faults()
        return raw - y, np.ones(len(y))

    regressor(loss=noting, n_estimators=1).fit(DX, DY)
    assert max(client.run(lambda dask_worker: dask_worker.faults).values()) < 10

    def is_mapped():  # glibc puts a mapped block's data 16 bytes into a page.
        blocks = [np.empty(2**21) for _ in range(20)]
        return blocks[-1].ctypes.data % resource.getpagesize() == 16

    assert all(client.run(is_mapped).values())


def test_a_warm_start_learns_new_levels_and_the_client_hears_its_warnings_once(client):
    def fit(model, table, spread):
        table = frame_of(table, [1000, 3000]) if spread else table
        with pytest.warns(UserWarning) as caught:
            model.fit(table[["x", "shop", "late", "id"]], table["y"])
        return [str(each.message) for each in caught if each.category is UserWarning]

    first = pd.DataFrame({"x": X[:, 0], "shop": np.where(y > 0, "b", "c"), "late": np.nan, "y": y})
    first["id"] = [f"row {i}" for i in range(len(y))]
    second = first.assign(shop=first.shop.mask(first.index > 3500, "a"), late=X[:, 1])
    second["y"] += 9 * (second.shop == "a")
    alone, model = regressor(warm_start=True), regressor(warm_start=True)
    for table, n_rounds, n_warnings in (first, 5, 1), (second, 30, 1), (second, 30, 2):
        expected = fit(alone.set_params(n_estimators=n_rounds), table, False)
        assert fit(model.set_params(n_estimators=n_rounds), table, True) == expected
        assert len(expected) == n_warnings
    assert model.schema_.columns == alone.schema_.columns
    assert model.score(second, second.y) == pytest.approx(alone.score(second, second.y), abs=0.01)


def test_uneven_empty_and_sorted_partitions_with_weights_offsets_and_extra_columns(client):
    def cost(y, raw, price):
        return price * np.where(raw < y, 3, 1) * np.abs(y - raw)

    def table(X, y):
        frame = pd.DataFrame(X, columns=["a", "b", "c", "base"]).assign(y=y)
        frame["price"] = 1 + frame["c"].abs()
        frame["shop"] = pd.Categorical(np.digitize(y + X[:, 2], np.arange(-4, 5)) * 7 % 11)
        return frame.sort_values("y").assign(w=np.linspace(-0.1, 2, len(y)).clip(0))

    train, test = table(*make(20_000)), table(*make(20_000, seed=1))
    spread = frame_of(train, [0, 300, 2000, 2000, 2001, 9000, 15_000])
    features = ["a", "b", "c", "base", "price", "shop"]
    model = regressor(loss=cost, extra=["price"], offset="base", n_estimators=40)
    model.set_params(base_estimator=["tree", "linear"], selection="cycle")
    alone = clone(model).fit(train[features], train["y"], sample_weight=train["w"])
    model.fit(spread[features], spread["y"], sample_weight=spread["w"])
    assert model.schema_.columns == alone.schema_.columns
    losses = [each.evaluate(test[features], test["y"]) for each in (model, alone)]
    assert losses[0] == pytest.approx(losses[1], rel=0.005)


def test_no_worker_gets_all_rows_even_if_one_held_them(client):
    def counting(y, raw):
        worker = get_worker()
        worker.most_rows = max(getattr(worker, "most_rows", 0), len(np.unique(y)))
        return (y - raw) ** 2

    held = client.persist([DX, DY], workers=sorted(client.nthreads())[:1])
    regressor(loss=counting, n_estimators=2).fit(*held)
    assert list(client.run(lambda dask_worker: dask_worker.most_rows).values()) == [2000, 2000]


def test_rows_in_the_clusters_memory_stay_where_they_are(client):
    def noting(y, raw):
        if len(y) == 2000:
            get_worker().first_target = y[0]
        return (y - raw) ** 2

    # Dealt in turn, the worker with the lower address would get the first partition.
    workers, frame = sorted(client.nthreads(), reverse=True), pd.DataFrame(X).assign(y=y)
    halves = [dd.from_pandas(half, npartitions=1) for half in (frame[:2000], frame[2000:])]
    held = dd.concat([client.persist(h, workers=[w]) for h, w in zip(halves, workers, strict=True)])
    regressor(loss=noting, n_estimators=1).fit(held[[0, 1]], held["y"])
    found = client.run(lambda dask_worker: dask_worker.first_target)
    assert [found[worker] for worker in workers] == [y[0], y[2000]]


@pytest.mark.parametrize("spread", [False, True])
def test_early_stopping_on_an_eval_set_of_one_partition(client, spread):
    model = regressor(n_estimators=300, learning_rate=0.5, early_stopping_rounds=3)
    alone = clone(model).set_params(eval_metric="rmse").fit(X, y, (X_TEST, Y_TEST))
    eval_set = (da.from_array(X_TEST), da.from_array(Y_TEST)) if spread else (X_TEST, Y_TEST)
    model.set_params(eval_metric="rmse").fit(DX, y, eval_set)
    assert model.n_rounds_ == alone.n_rounds_ < 50
    np.testing.assert_allclose(model.history_["eval_rmse"], alone.history_["eval_rmse"], 1e-6)


def test_a_held_out_mix_repeats_with_its_seed(client):
    model = regressor(base_estimator=["tree", "linear"], early_stopping_rounds=5)
    first, second = (clone(model).fit(DX, DY) for _ in range(2))
    assert set(first.learners_) == {"tree", "linear"}
    np.testing.assert_array_equal(first.predict(X_TEST), second.predict(X_TEST))


def test_predictions_are_lazy_and_keep_the_index(client):
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X)) * 2)
    labels = pd.Series(np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])], frame.index)
    spread = frame_of(frame, [0, 1500])
    model = pb.BoostingClassifier(n_estimators=5).fit(spread, dd.from_pandas(labels, npartitions=2))
    lazy = model.predict(spread)
    assert isinstance(lazy, dd.Series)
    assert lazy.compute().to_dict() == dict(zip(frame.index, model.predict(frame), strict=True))
    found = model.predict_proba(spread).compute()
    assert list(found.columns) == ["high", "low", "mid"]
    np.testing.assert_array_equal(found, model.predict_proba(frame))
    lazy = model.predict_proba(DX)
    assert isinstance(lazy, da.Array) and lazy.shape == (4000, 3)
    np.testing.assert_array_equal(lazy.compute(), model.predict_proba(X))
    with pytest.raises(ValueError, match="'d'"):
        model.predict(spread[["a", "b", "c"]])


def test_the_model_saves_and_predicts_without_dask(client, tmp_path):
    model = regressor().fit(DX, DY)
    assert b"dask" not in pickle.dumps(model)
    model.save(tmp_path / "model")
    script = (
        "import sys; sys.modules.update(dask=None, distributed=None, xgboost=None)\n"
        "import plugboost; print(plugboost.load(sys.argv[1]).predict([[1.0, 0, 0, 0]])[0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"])
    assert float(output) == model.predict([[1.0, 0, 0, 0]])[0]


def test_two_fits_at_once_and_a_table_too_small_to_share(client):
    tables = [(DX, DY), (DX[:50].rechunk(25), DY[:50])]
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda table: regressor().fit(*table), tables))
    for model, rows in zip(models, [slice(None), slice(50)], strict=True):
        expected = regressor().fit(X[rows], y[rows]).predict(X)
        np.testing.assert_allclose(model.predict(X), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (regressor(base_estimator=["tree", "kernel"]), "learner kernel"),
        (regressor(base_estimator=Ridge()), "learner Ridge"),
        (regressor(base_estimator="lightgbm"), "learner lightgbm"),
        (regressor(loss="cox"), "loss cox"),
        (pb.BoostingRanker(group=0), "loss lambdarank"),
        (regressor(group=0), "group=0"),
        (regressor(init_estimator=DummyRegressor()), "init_estimator"),
        (regressor(validation=TimeSeriesSplit()), "TimeSeriesSplit"),
        (regressor(line_searcher=pb.line_searchers.LeafLineSearcher(max)), "LeafLineSearcher"),
        (regressor().set_callbacks(ProgressBar()), "ProgressBar"),
    ],
)
def test_refusals_come_before_any_partition_is_computed(client, model, name):
    unreadable = DX.map_blocks(lambda block: 1 / 0, meta=X[:0])
    with pytest.raises(ValueError, match=f"{name}.* cannot be used on a cluster"):
        model.fit(unreadable, DY)


def test_bad_tables_name_their_fault(client):
    with pytest.raises(ValueError, match="X has 4,000 rows, but y has 3,999"):
        regressor().fit(DX, DY[1:])
    with pytest.raises(ValueError, match="weight above zero"):
        regressor().fit(DX, DY, sample_weight=0 * DY)
    with pytest.raises(ValueError, match="NaN") as caught:
        regressor().fit(DX, np.where(np.arange(len(y)) == 1005, np.nan, y))
    assert "row 5 " in str(caught.value) and "partitions [1, 3]" in caught.value.__notes__[0]


def loss_that(act):
    """A loss that calls `act` in the middle of a fit, on the worker named 1 alone."""
    calls = []

    def loss(y, raw):
        calls.append(None)
        if len(calls) == 200 and get_worker().name == 1:
            act()
        return raw - y, np.ones(len(y))

    return loss


def test_a_loss_that_raises_on_one_worker_ends_the_fit_with_that_error(client):
    model = regressor(loss=loss_that(lambda: {}["no price"]), n_estimators=1000)
    with pytest.raises(KeyError, match="no price"):
        model.fit(DX, DY)
    assert not hasattr(model, "ensemble_")
    assert_usable(client)


def test_ctrl_c_stops_the_workers_and_keeps_the_rounds_so_far(client):
    def interrupt():
        if Event("begun", client).wait(120):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    model = regressor(loss=loss_that(lambda: Event("begun").set()), n_estimators=10**6)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(DX, DY)
    assert model.score(X_TEST, Y_TEST) > 0.5
    assert_usable(client)


def test_searches_and_comparisons_fit_on_the_workers_through_joblib(client, tmp_path):
    def marking(y, raw):
        (tmp_path / str(os.getpid())).touch()
        return (y - raw) ** 2

    def count_workers():
        marks = [tmp_path / str(pid) for pid in client.run(os.getpid).values()]
        return len([mark.unlink() for mark in marks if mark.exists()])

    model = regressor(loss=marking, n_estimators=5)
    search = GridSearchCV(model, {"learning_rate": [0.01, 0.1, 0.5]}, n_jobs=-1, refit=False)
    with joblib.parallel_config("dask"):
        assert search.fit(X, y).best_params_ == {"learning_rate": 0.5}
        assert count_workers() > 0
        spread = pb.compare(model, X, y, against=["lightgbm"], n_jobs=-1).to_dict()
        assert count_workers() > 0
    local = pb.compare(model, X, y, against=["lightgbm"]).to_dict()
    assert all(spread[name]["loss"] == pytest.approx(local[name]["loss"]) for name in local)


def assert_a_warm_start_finishes(error, model):
    assert not hasattr(model, "ensemble_")
    assert 10 < error.model.n_rounds_ < model.n_estimators
    finished = error.model.set_params(loss="l2").fit(DX, DY)
    expected = clone(model).set_params(loss="l2").fit(X, y).predict(X_TEST)
    np.testing.assert_allclose(finished.predict(X_TEST), expected, atol=1e-5)


def test_a_worker_that_falls_silent_ends_the_fit_and_the_other_frees_its_rows(client, monkeypatch):
    pids, ask = client.run(os.getpid), Tasks._ask

    def ask_in_fast_time(tasks, address):
        """No load reaches the timeout. Only a frozen worker's silence, as counted, soon does."""
        ask(tasks, address)
        if psutil.Process(pids[address]).status() == psutil.STATUS_STOPPED:
            tasks._silent_polls[address] *= 1000

    def holds_rows(dask_worker):
        return any("piece" in str(key) for key in dask_worker.data)

    monkeypatch.setattr(Tasks, "_ask", ask_in_fast_time)
    freeze = loss_that(lambda: os.kill(os.getpid(), signal.SIGSTOP))
    model = regressor(loss=freeze, n_estimators=220, base_estimator="stump")
    try:
        with dask.config.set({"plugboost.timeout": 200}):
            with pytest.raises(WorkerLost, match="stopped answering for 200 s") as caught:
                model.fit(DX, DY)
            (survivor,) = pids.keys() - caught.value.workers
            with pytest.warns(match=f"leaves out {caught.value.workers[0]}"):
                assert_a_warm_start_finishes(caught.value, model)
        # The scheduler passes releases on in its own time, so ask until it has.
        answers = (client.run(holds_rows, workers=[survivor])[survivor] for _ in range(10_000))
        assert not all(answers)
    finally:
        for pid in pids.values():
            os.kill(pid, signal.SIGCONT)
    assert_usable(client)


def test_a_worker_that_dies_ends_the_fit_and_leaves_the_cluster_usable(client):
    model = regressor(loss=loss_that(lambda: os._exit(1)), n_estimators=220, base_estimator="stump")
    with pytest.raises(WorkerLost, match=r"worker tcp://127\.0\.0\.1:\d+ died") as caught:
        model.fit(DX, DY)
    client.wait_for_workers(2)
    assert_a_warm_start_finishes(caught.value, model)


def test_ordered_labels_keep_their_order_across_partitions(client):
    X, signal = make(600)
    grades = pd.Categorical.from_codes(np.digitize(signal, [-1, 1]), ["low", "mid", "high"], True)
    table, y = (dd.from_pandas(each, 4) for each in (pd.DataFrame(X), pd.Series(grades)))
    model = pb.BoostingClassifier("ordinal", "stump", n_estimators=3).fit(table, y)
    assert model.classes_.tolist() == ["low", "mid", "high"]
