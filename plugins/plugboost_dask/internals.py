"""All that this package uses of `distributed` beyond its documented interface.

The documented ways for workers to talk are a listener of one's own, which opens a port, and an
actor, which takes twice as long. Dask's own shuffle adds a handler to each worker's server
instead, and so does a fit. Nor does the documented interface say why a task has not started.
The cluster's tests, of faults above all, go through every function here.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from distributed import Client, Scheduler, Worker
from distributed.comm import Comm, connect


def add_handler(worker: Worker, name: str, handler: Callable[..., Awaitable[Any]]) -> None:
    """Serve messages whose ``op`` is `name`, with ``handler(comm, **message)``."""
    worker.handlers[name] = handler


def remove_handler(worker: Worker, name: str) -> None:
    del worker.handlers[name]


async def call_peer(worker: Worker, peer: str, name: str, seconds: float, **message: Any) -> Comm:
    """A connection to a peer's handler, secured as this worker's own connections are."""
    comm = await connect(peer, seconds, **worker.connection_args)
    await comm.write({"op": name, "reply": False, **message})
    return comm


async def call_worker(client: Client, address: str, name: str, **message: Any) -> Any:
    """A handler's answer, by way of the scheduler. `Client.run` would log each call."""
    assert client.scheduler is not None
    answers = await client.scheduler.broadcast(msg={"op": name, **message}, workers=[address])
    return answers[address]


def survey(keys: list[Any], dask_scheduler: Scheduler) -> dict[str, tuple[bool, float]]:
    """Run on the scheduler: the workers that these tasks, or those that they need, wait for.

    Returns:
        By address, whether it is gone, paused or full of other work, and its last heartbeat.
    """
    workers, needed = dask_scheduler.workers, set()
    stack = [dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks]
    while stack:
        if (task := stack.pop()) not in needed:
            needed.add(task)
            stack += task.waiting_on or ()
    runners: set[str] = set()
    holders: set[str] = set()
    for task in needed:
        if task.processing_on is not None:
            runners.add(task.processing_on.address)
            holders.update(w.address for each in task.dependencies for w in each.who_has or ())
        elif task.state in ("queued", "no-worker"):
            runners.update(map(str, task.worker_restrictions or workers))

    def is_blocked(worker: Any) -> bool:
        full = len(worker.executing.keys() - worker.long_running) >= worker.nthreads
        return needed.isdisjoint(worker.executing) and (full or worker.status.name != "running")

    return {
        address: (address in runners and is_blocked(workers[address]), workers[address].last_seen)
        if address in workers
        else (True, 0.0)
        for address in runners | holders
    }


def loop_of(client: Client) -> asyncio.AbstractEventLoop:
    return client.loop.asyncio_loop  # type: ignore[union-attr]


def state_of(worker: Worker, key: str) -> str:
    """How a task stands on a worker.

    Returns:
        "running"; "fetching" its inputs; "queued" for a thread; "paused" with its worker; "done";
        or "absent", if it has yet to arrive, is no longer wanted, or its worker is closing.
    """
    task, status = worker.state.tasks.get(key), worker.status.name
    if status in ("closing", "closed", "failed"):
        return "absent"
    state = "absent" if task is None else _STATES.get(task.state, "absent")
    return "paused" if status == "paused" and state in ("fetching", "queued") else state


_STATES = {
    "waiting": "fetching",
    "ready": "queued",
    "constrained": "queued",
    "executing": "running",
    "long-running": "running",
    "memory": "done",
    "error": "done",
}
