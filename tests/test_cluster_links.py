"""The workers' links and their faults, on clusters whose workers are threads of this process."""

import asyncio
import gc
import logging
import math
import pickle
import subprocess
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security, Status, get_worker, wait

import plugboost as pb
from plugboost_dask import WorkerLost, links, watch, worker
from plugboost_dask.tasks import Tasks

pytestmark = pytest.mark.xdist_group("cluster links")

rng = np.random.default_rng(0)
X = rng.normal(size=(2400, 3))
y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=len(X)) / 2
DX, DY = da.from_array(X, chunks=(100, 3)), da.from_array(y, chunks=100)


@contextmanager
def cluster_of(n_workers, protocol="tcp://", **settings):
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),  # Tests pause by hand.
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=False,
            protocol=protocol,
            host=None if protocol == "inproc://" else "127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            **settings,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(watch, "START_SECONDS", 1)
    with cluster_of(3) as client:
        yield client


def workers_of(client):
    return sorted(client.cluster.workers.values(), key=lambda each: each.address)


def eventually(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def regressor(**settings):
    return pb.BoostingRegressor(**{"n_estimators": 5, "random_state": 0} | settings)


def assert_fits_as_one_machine(X_spread=DX, y_spread=DY):
    found = regressor().fit(X_spread, y_spread).predict(X)
    np.testing.assert_allclose(found, regressor().fit(X, y).predict(X), atol=1e-6)


# Workers unpickle the model, so a test reaches them through this module's globals.
scene = {}


class Acting(pb.BoostingRegressor):
    """Calls the scene's `act` on each worker, before each sum."""

    def fit_with(self, team, X, y, eval_set, sample_weight):
        add, calls = team.sum, iter(range(10**9))
        scene["rows"].append(weakref.ref(X))
        team.sum = lambda values: (scene["act"](team, next(calls)), add(values))[1]
        return super().fit_with(team, X, y, eval_set, sample_weight)


def acting(act, **settings):
    scene.update(act=act, rows=[])
    return Acting(**{"n_estimators": 5, "random_state": 0} | settings)


def assert_nothing_is_left(client):
    workers = [each for each in workers_of(client) if each.status == Status.running]
    assert eventually(lambda: not worker._open and not any(each.data for each in workers))
    assert not [name for each in workers for name in each.handlers if "plugboost" in name]
    assert eventually(lambda: not client.cluster.scheduler.tasks)

    def is_cleared():
        gc.collect()
        coroutines = [task.get_coro() for task in asyncio.all_tasks(client.loop.asyncio_loop)]
        held = [each for each in gc.get_objects() if type(each) is links.Links]
        serving = [each for each in coroutines if "Links" in each.__qualname__]
        is_open = [comm for each in held for comm in each._comms if not comm.closed()]
        return not serving and not is_open and all(rows() is None for rows in scene["rows"])

    assert eventually(is_cleared)


class Exchanging(pb.BoostingRegressor):
    """Records what each worker gets from some exchanges."""

    def fit_with(self, team, X, y, eval_set, sample_weight):
        received, receive = [], team._links.receive
        team._links.receive = lambda peer: (received.append(peer), receive(peer))[1]
        floats = np.random.default_rng(team.rank).lognormal(0, 9, (2, 500)).T
        sums = team.sum(floats), team.sum(2**58 + team.rank), team.sum(np.empty((0, 2)))
        scene[team.rank] = floats, sums, team.gather("x" * team.rank), len(received) / 4
        return super().fit_with(team, X, y, eval_set, sample_weight)


def test_any_number_of_workers_get_the_same_bits_in_few_steps_and_one_machines_model():
    expected = regressor().fit(X, y).predict(X)
    with cluster_of(8) as client:
        for size in 1, 3, 5, 8:
            scene.clear()
            model = Exchanging(n_estimators=5).fit(DX.rechunk((len(X) // size, 3)), y)
            np.testing.assert_allclose(model.predict(X), expected, atol=1e-6)
            floats, sums, gathered, steps = zip(*(scene[rank] for rank in range(size)), strict=True)
            np.testing.assert_allclose(sums[0][0], sum(floats), rtol=1e-14)
            for total, integer, empty in sums:
                assert total.tobytes() == sums[0][0].tobytes()
                assert integer == size * 2**58 + sum(range(size)) and empty.shape == (0, 2)
            assert gathered == (["x" * rank for rank in range(size)],) * size
            assert max(steps) == math.ceil(math.log2(size))
        scene["rows"] = []
        assert_nothing_is_left(client)


def security_in(folder):
    key, certificate = str(folder / "key.pem"), str(folder / "certificate.pem")
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-days",
        "1",
    ]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = {
        f"tls_{role}_{kind}": path
        for role in ("client", "scheduler", "worker")
        for kind, path in [("key", key), ("cert", certificate)]
    }
    return Security(require_encryption=True, tls_ca_file=certificate, **files)


def listening():
    """The cluster's listening sockets: all of it is in this process."""
    return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}


@pytest.mark.parametrize("protocol", ["tcp://", "tls://", "inproc://"])
def test_a_fit_opens_no_port_and_its_links_are_secured_as_dasks_are(protocol, tmp_path):
    def look(team, call):
        if call == 30:
            during.append(listening())
            peers.extend(comm.peer_address for comm in team._links._comms)
        if call == 40 and fails and team.rank == 1:
            raise KeyError("no price")

    settings = {"security": security_in(tmp_path)} if protocol == "tls://" else {}
    with cluster_of(3, protocol, **settings) as client:
        before, during, peers, fails = listening(), [], [], False
        found = acting(look).fit(DX, DY).predict(X)
        np.testing.assert_allclose(found, regressor().fit(X, y).predict(X), atol=1e-6)
        assert listening() == before
        fails = True
        with pytest.raises(KeyError, match="no price"):
            acting(look).fit(DX, DY)
        assert_nothing_is_left(client)
        assert [*during, listening()] == [before] * 7
        assert len(peers) == 8 and all(peer.startswith(protocol) for peer in peers)


def test_several_fits_at_once(client):
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda k: regressor().fit(DX, k * DY), [1, 2, 3]))
    for k, model in enumerate(models, 1):
        np.testing.assert_allclose(model.predict(X), regressor().fit(X, k * y).predict(X), 0, 1e-6)


def occupy():
    scene["occupied"].release()
    scene["freed"].wait(120)


@contextmanager
def unavailable(client, workers, how):
    """Pause some workers, or occupy their threads."""

    def set_status(status):
        for each in workers:
            client.loop.add_callback(setattr, each, "status", status)
        known = client.cluster.scheduler.workers
        assert eventually(lambda: all(known[each.address].status == status for each in workers))

    scene.update(occupied=threading.Semaphore(0), freed=threading.Event())
    tasks = []
    if how == "paused":
        set_status(Status.paused)
    else:
        tasks = [client.submit(occupy, workers=[each.address], pure=False) for each in workers]
        assert all(scene["occupied"].acquire(timeout=60) for _ in tasks)
    try:
        yield
    finally:
        scene["freed"].set()
        set_status(Status.running)


@pytest.mark.parametrize("how", ["paused", "busy"])
def test_an_unavailable_worker_is_left_out_though_it_holds_rows(client, how):
    first = workers_of(client)[0]
    held = client.persist([DX + 0, DY + 0], workers=[first.address])
    wait(held)
    everyone = held[0][:, 0] < np.inf  # This hides the lengths, which must then be computed.
    with unavailable(client, [first], how), pytest.warns(match=f"leaves out {first.address}"):
        assert_fits_as_one_machine(held[0][everyone], y)


@pytest.mark.parametrize("how", ["paused", "busy"])
def test_an_unavailable_worker_that_is_needed_is_named(client, how):
    first, *others = workers_of(client)
    with dask.config.set({"plugboost.timeout": 0.7}):
        with unavailable(client, [first], how):
            pending = client.persist(DX + 1, workers=[first.address])
            with pytest.raises(WorkerLost, match=f"paused, busy.*: {first.address}. ") as caught:
                regressor().fit(pending, DY)
            assert caught.value.workers == (first.address,)
            del pending
        with unavailable(client, [first, *others], how), pytest.raises(WorkerLost) as caught:
            regressor().fit(DX, DY)
        assert len(caught.value.workers) == 3


@pytest.mark.parametrize("how", ["paused", "busy"])
def test_a_worker_that_becomes_unavailable_as_the_fit_starts_is_named(client, how, monkeypatch):
    def start_late(*arguments):
        blocking.__enter__()
        start(*arguments)

    first, start = workers_of(client)[0], Tasks.start
    blocking = unavailable(client, [first], how)
    monkeypatch.setattr(Tasks, "start", start_late)
    with (
        dask.config.set({"plugboost.timeout": 1}),
        pytest.raises(WorkerLost, match=f"{first.address} was paused or busy") as caught,
    ):
        acting(lambda team, call: None).fit(DX, DY)
    blocking.__exit__(None, None, None)
    assert not hasattr(caught.value.model, "ensemble_")
    assert_nothing_is_left(client)


def test_slow_paused_and_unlisted_workers_are_not_dead(client, monkeypatch):
    def slow_block(block):
        time.sleep(2.5 * (len(block) == 99))
        return block

    def dawdle(team, call):
        if call == 30 and team.rank == 1:
            client.loop.add_callback(setattr, get_worker(), "status", Status.paused)
            monkeypatch.setattr(client, "nthreads", dict)
            time.sleep(3)

    assert_fits_as_one_machine()
    slow = DX[:-1].map_blocks(slow_block, meta=X[:0])
    with dask.config.set({"plugboost.timeout": "1500ms"}):
        assert acting(dawdle).fit(slow, y[:-1]).n_rounds_ == 5


@pytest.mark.parametrize(
    ("rank", "settings"),
    [
        (0, {}),
        (2, {"base_estimator": ["tree", "linear"], "early_stopping_rounds": 30}),
    ],
)
def test_a_warm_start_finishes_the_fit_that_a_worker_left(client, rank, settings):
    def leave(team, call):
        if call == 150 and team.rank == rank and not gone:
            gone.append(get_worker())
            client.loop.add_callback(gone[0].close, executor_wait=False)
            assert eventually(lambda: team._links._stopped)

    gone, model = [], acting(leave, n_estimators=30, **settings)
    with dask.config.set({"plugboost.timeout": 5}), pytest.raises(WorkerLost) as caught:
        model.fit(DX, DY)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.workers == (gone[0].address,) and gone[0].address in str(error)
    assert not hasattr(model, "ensemble_") and not model.warm_start
    assert_nothing_is_left(client)
    so_far = error.model.n_rounds_
    assert 2 < so_far < 30
    finished = error.model.fit(DX, DY)
    assert len(finished.history_["round"]) == 31 and finished.n_rounds_ > so_far
    expected = regressor(n_estimators=30, **settings).fit(X, y).evaluate(X, y)
    assert finished.evaluate(X, y) == pytest.approx(expected, rel=0.1 if settings else 1e-6)


def test_a_broken_link_ends_the_fit_with_the_model_so_far(client):
    def cut(team, call):
        if call == 100 and team.rank == 2:
            client.loop.add_callback(team._links._comms[0].abort)

    with pytest.raises(WorkerLost, match="lost its link to tcp://") as caught:
        acting(cut, n_estimators=30).fit(DX, DY)
    assert caught.value.model.score(X, y) > 0.2
    assert_nothing_is_left(client)


def test_workers_stop_when_the_client_has_gone(client):
    def fit():
        with second.as_current():
            acting(lambda team, call: call == 30 and begun.set(), n_estimators=10**6).fit(DX, DY)

    second, begun = Client(client.cluster, set_as_default=False), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit)
        assert begun.wait(120)
        second.close()
        assert_nothing_is_left(client)
        assert fitting.exception(60) is not None


@pytest.mark.parametrize("setting", [0, -1, "soon", None])
def test_a_bad_timeout_is_named(setting):
    with (
        dask.config.set({"plugboost.timeout": setting}),
        pytest.raises(ValueError, match=r"plugboost\.timeout must be a time above zero"),
    ):
        watch.read_timeout()
