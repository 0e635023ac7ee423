"""The client's side of a fit: place the rows, start the workers, and watch them."""

import time
import uuid
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import cloudpickle
from distributed import Client, Future, get_client, wait
from distributed.comm import get_address_host

from plugboost_dask import partitions, refusals, worker
from plugboost_dask.partitions import Piece
from plugboost_dask.team import PeerLost

POLL_SECONDS = 0.5
# How long the other workers get to leave a fit that is over.
GRACE_SECONDS = 10


def fit(model: Any, X: Any, y: Any, eval_set: Any, sample_weight: Any) -> None:
    refusals.check(model)
    eval_sets = _as_list(eval_set)
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, so the fit needs a running distributed.Client. Start one, "
            "or pass X.compute() to fit on this machine."
        ) from None
    if not (workers := sorted(client.nthreads())):
        raise ValueError("The cluster has no workers; call client.wait_for_workers(n) first.")
    tables = [partitions.without_idle(partitions.place(client, (X, y, sample_weight), workers))]
    for table in eval_sets:
        dealt = partitions.place(client, table, list(tables[0]))
        tables.append(partitions.for_everyone(client, dealt))
    _run(client, model, tables)


def _as_list(eval_set: Any) -> list[Any]:
    if eval_set is None:
        return []
    nested = isinstance(eval_set, list | tuple) and all(isinstance(p, tuple) for p in eval_set)
    tables = list(eval_set) if nested else [eval_set]
    if not all(isinstance(table, list | tuple) and len(table) in (2, 3) for table in tables):
        raise TypeError("eval_set must be (X, y), (X, y, sample_weight), or a list of those.")
    return tables


def _run(client: Client, model: Any, tables: list[dict[str, list[Piece]]]) -> None:
    name, team = f"plugboost-{uuid.uuid4().hex}", list(tables[0])
    pickled, tasks = cloudpickle.dumps(model), {}
    try:
        opened = client.run(worker.open_tracker, name, _host(team[0]), len(team), workers=team[:1])
        for rank, address in enumerate(team):
            pieces = [[piece.future for piece in table[address]] for table in tables]
            tasks[address] = client.submit(
                worker.fit_rows, name, pickled, opened[team[0]], rank, pieces,
                key=f"{name}-{rank}", workers=[address], retries=0,
            )  # fmt: skip
        failure = _watch(client, tasks, tables[0])
        if failure is not None:
            _tell(client, team, worker.stop, name)
            raise failure
        vars(model).update(tasks[team[0]].result())
    except KeyboardInterrupt:
        _tell(client, team, worker.stop, name)
        _wait(tasks, GRACE_SECONDS)
        for task in [task for task in tasks.values() if task.status == "finished"][:1]:
            vars(model).update(task.result() or {})
        raise
    finally:
        _tell(client, team[:1], worker.close_tracker, name)
        client.cancel(list(tasks.values()))


def _host(address: str) -> str:
    return "127.0.0.1" if address.startswith("inproc:") else get_address_host(address)


def _watch(
    client: Client, tasks: dict[str, Future], rows: dict[str, list[Piece]]
) -> BaseException | None:
    """Wait for the fit to end. Returns the cause if it failed, rather than that cause's echoes."""
    patience = GRACE_SECONDS / POLL_SECONDS
    while any(task.status != "finished" for task in tasks.values()):
        _wait(tasks, POLL_SECONDS)
        alive, echo = client.nthreads(), None
        for address, task in tasks.items():
            if address not in alive:
                return RuntimeError(
                    f"The worker {address} died or left the cluster during the fit. If it ran out "
                    "of memory, add workers or raise their memory_limit."
                )
            if task.cancelled():
                return RuntimeError(f"The fit was cancelled on {address}, or its rows were lost.")
            error = task.exception() if task.status == "error" else None
            if error is not None and not isinstance(error, PeerLost):
                numbers = [piece.number for piece in rows[address]]
                error.add_note(f"On the worker {address}, counting rows in partitions {numbers}.")
                return error.with_traceback(task.traceback())
            echo = echo or error
        patience -= echo is not None
        if patience < 0:
            return echo
        if echo is not None:  # The scheduler may take a moment to learn of a death.
            time.sleep(POLL_SECONDS)
    return None


def _wait(tasks: dict[str, Future], seconds: float) -> None:
    with suppress(TimeoutError, CancelledError):
        wait(list(tasks.values()), seconds)


def _tell(client: Client, addresses: list[str], function: Any, name: str) -> None:
    if alive := client.nthreads().keys() & set(addresses):
        client.run(function, name, workers=list(alive), on_error="ignore")
