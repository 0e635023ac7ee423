"""What runs on the workers."""

import asyncio
import os
import pickle
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import get_worker, secede
from xgboost import collective, config_context
from xgboost.tracker import RabitTracker

from plugboost_dask.partitions import join
from plugboost_dask.team import ClusterTeam, PeerLost

# By the name of a fit: the tracker, where its workers meet, and the signal to stop.
_trackers: dict[str, RabitTracker] = {}
_stops: dict[str, threading.Event] = defaultdict(threading.Event)


async def open_tracker(fit: str, host: str, n_workers: int) -> dict[str, Any]:
    """Start the tracker in this process, and return how to reach it."""

    def start() -> dict[str, Any]:
        _trackers[fit] = tracker = RabitTracker(n_workers, host, sortby="task")
        tracker.start()
        return tracker.worker_args()

    return await asyncio.to_thread(start)


def close_tracker(fit: str) -> None:
    """Free the tracker, which also releases any worker that still waits there for the others."""

    def free(tracker: RabitTracker) -> None:
        with suppress(ValueError):  # It complains of workers that never said goodbye.
            tracker.free()

    if fit in _trackers:
        threading.Thread(target=free, args=[_trackers.pop(fit)], daemon=True).start()


def stop(fit: str) -> None:
    _stops[fit].set()


def fit_rows(
    fit: str,
    pickled: bytes,
    meeting: dict[str, Any],
    hosts: list[str],
    rank: int,
    tables: list[list[Any]],
) -> Any:
    """Fit on this worker's pieces of the training table, and then of each eval_set.

    `hosts` has each rank's machine.

    Returns:
        The model's fitted attributes on rank 0 or after a stop, and None otherwise.
    """
    if _stops[fit].is_set():  # Dask is running the task again after its worker died.
        raise PeerLost("The fit has ended.")
    # Workers wait for each other, so two fits that each held a thread could wait for ever.
    secede()
    model = pickle.loads(pickled)
    threads = get_worker().state.nthreads if model.n_jobs is None else model.n_jobs
    (X, y, weight), *eval_sets = map(join, tables)
    with _own_cores(hosts, rank, threads), config_context(verbosity=0), suppress(KeyboardInterrupt):
        _meet(meeting, rank)
        try:
            with ClusterTeam(threads, _stops[fit]) as team:
                model.fit_with(team, X, y, eval_sets or None, weight)
        finally:
            # Closing the sockets is what tells the others, should this worker have failed.
            with suppress(ValueError):
                collective.finalize()
    if not _stops[fit].is_set():
        del _stops[fit]
        if rank:
            return None
    parameters = model.get_params(deep=False)
    return {name: value for name, value in vars(model).items() if name not in parameters}


def _meet(meeting: dict[str, Any], rank: int) -> None:
    try:
        collective.init(**meeting, dmlc_task_id=f"{rank:06}", dmlc_retry=1)
    except ValueError as error:
        raise PeerLost(f"The workers could not connect to each other: {error}") from None


@contextmanager
def _own_cores(hosts: list[str], rank: int, n_threads: int) -> Iterator[None]:
    """Where a fit's workers just fill a machine, keep this one's threads to its share of cores.

    Each exchange wakes a thread of the collective. Left free, the system moves it to a neighbour's
    core while that neighbour waits, and the two then queue for one core after every exchange.
    """
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if not cores or len(cores) != hosts.count(hosts[rank]) * n_threads:
        yield
        return
    first = hosts[:rank].count(hosts[rank]) * n_threads
    os.sched_setaffinity(0, cores[first : first + n_threads])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
