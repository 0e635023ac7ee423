"""One worker's connections to its peers, for one fit.

They run to the port on which each worker already listens, and belong to its event loop. The fit's
thread reaches them through `send` and `receive`.
"""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from distributed import Worker
from distributed.comm import Comm

from plugboost_dask import internals

# How often a worker checks that its fit is still wanted.
CHECK_SECONDS = 0.5
_END = object()


class Stopped(KeyboardInterrupt):
    """The fit cannot go on. It ends as after Ctrl-C, so that the model has the rounds so far."""


class Links:
    """Make it on the worker's event loop, before any peer's task starts.

    Args:
        name: The fit's name, and that of its handler.
        key: The task that does this worker's part.
        addresses: Each rank's worker.
        peers: The ranks that this one exchanges with. Of each pair, the lower connects.
        timeout: The seconds to wait for a peer to connect.
    """

    def __init__(
        self,
        worker: Worker,
        name: str,
        key: str,
        addresses: Sequence[str],
        rank: int,
        peers: Sequence[int],
        timeout: float,
    ) -> None:
        self.worker, self.name, self.key = worker, name, key
        self.addresses, self.rank, self.timeout = addresses, rank, timeout
        self._loop = asyncio.get_running_loop()
        self._inboxes: dict[int, SimpleQueue[Any]] = {peer: SimpleQueue() for peer in peers}
        self._outboxes: dict[int, asyncio.Queue[Any]] = {peer: asyncio.Queue() for peer in peers}
        self._comms: list[Comm] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._begun = self._stopped = False
        self._closing = asyncio.Event()
        internals.add_handler(worker, name, self._handle)

    def connect(self) -> None:
        """Call the peers, as the task begins."""
        self._begun = True
        for peer in self._inboxes:
            if peer > self.rank:
                self._loop.call_soon_threadsafe(self._start, self._call(peer))

    def check(self) -> None:
        if self._stopped:
            raise Stopped("The fit was stopped.")

    def send(self, peer: int, message: Any) -> None:
        """Queue a message of plain, immutable values. Workers in one process get the very same."""
        self._loop.call_soon_threadsafe(self._outboxes[peer].put_nowait, message)

    def receive(self, peer: int) -> Any:
        """A peer's next message. It may take any time: the client watches for silent workers."""
        message = self._inboxes[peer].get()
        if message is _END:
            self._inboxes[peer].put(_END)
            raise Stopped(f"{self.addresses[self.rank]} lost its link to {self.addresses[peer]}")
        return message

    def hang_up(self) -> None:
        """End each connection after its last message. A peer that expects more then stops too."""
        for peer in self._outboxes:
            self.send(peer, _END)

    async def serve(self) -> None:
        """Stay until the client says to close, or it has gone and the task is no longer wanted."""
        patience = 3 * self.timeout / CHECK_SECONDS  # The client reports a late task first.
        try:
            while patience > 0 and not self._closing.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), CHECK_SECONDS)
                if internals.state_of(self.worker, self.key) != "absent":
                    patience = 1  # From now on, give up as soon as it is gone.
                else:
                    patience = 0 if self._begun else patience - 1
        finally:
            self._close()

    async def _handle(self, comm: Comm, request: str, rank: int = -1) -> str:
        if request == "link":
            await self._carry(rank, comm)
        elif request == "stop":
            self._stop()
        elif request == "close":
            self._closing.set()
        return internals.state_of(self.worker, self.key)

    async def _call(self, peer: int) -> None:
        address, message = self.addresses[peer], {"request": "link", "rank": self.rank}
        try:
            comm = await internals.call_peer(
                self.worker, address, self.name, self.timeout, **message
            )
        except OSError:
            self._inboxes[peer].put(_END)
        else:
            await self._carry(peer, comm)

    async def _carry(self, peer: int, comm: Comm) -> None:
        self._comms.append(comm)
        writer = self._start(self._write(peer, comm))
        try:
            with suppress(OSError):
                while not self._stopped:
                    self._inboxes[peer].put(await comm.read())
        finally:
            self._inboxes[peer].put(_END)
            writer.cancel()
            comm.abort()

    async def _write(self, peer: int, comm: Comm) -> None:
        try:
            with suppress(OSError):
                while (message := await self._outboxes[peer].get()) is not _END:
                    await comm.write(message)
                await comm.close()
        finally:
            comm.abort()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        return task

    def _stop(self) -> None:
        self._stopped = True
        for inbox in self._inboxes.values():
            inbox.put(_END)
        for comm in self._comms:
            comm.abort()
        for task in self._tasks:
            task.cancel()

    def _close(self) -> None:
        self._stop()
        internals.remove_handler(self.worker, self.name)
