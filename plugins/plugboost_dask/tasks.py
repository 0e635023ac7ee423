"""The workers' tasks as the client watches them, so that a fault ends a fit with its cause."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, Future, wait

from plugboost_dask.team import PeerLost

# Time is counted in polls, so that a machine that was suspended finds nothing overdue.
POLL_SECONDS = 0.5
# How long workers get to leave a fit that is over, and to show a sign of life.
GRACE_SECONDS, SILENCE_SECONDS = 10, 45


class Tasks:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._futures: dict[str, Future] = {}
        self._partitions: dict[str, list[int]] = {}
        self._last_seen: dict[str, float] = {}
        self._silent_polls: Counter[str] = Counter()

    def add(self, address: str, future: Future, partitions: list[int]) -> None:
        self._futures[address], self._partitions[address] = future, partitions

    def watch(self) -> None:
        """Wait for all tasks to finish. Raise the cause of a failure, rather than its echoes."""
        patience = GRACE_SECONDS / POLL_SECONDS
        while any(future.status != "finished" for future in self._futures.values()):
            self.wait(POLL_SECONDS)
            alive = self._alive()
            echoes = [self._check(address, alive) for address in self._futures]
            if echo := next(filter(None, echoes), None):
                if (patience := patience - 1) < 0:
                    raise echo
                time.sleep(POLL_SECONDS)  # The scheduler takes a moment to learn of a death.

    def _check(self, address: str, alive: set[str]) -> PeerLost | None:
        future = self._futures[address]
        if address not in alive:
            raise RuntimeError(
                f"The worker {address} died, left or stopped answering during the fit. If it ran "
                "out of memory, add workers or raise their memory_limit."
            )
        if future.cancelled():
            raise RuntimeError(f"The fit was cancelled on {address}, or its rows were lost.")
        error = future.exception() if future.status == "error" else None
        if error is None or isinstance(error, PeerLost):
            return error
        where = self._partitions[address]
        error.add_note(f"On the worker {address}, which counts rows through partitions {where}.")
        raise error.with_traceback(future.traceback())

    def _alive(self) -> set[str]:
        """Dask itself takes minutes to give up on a machine that vanishes without a word."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        for address, facts in workers.items():
            silent = facts["last_seen"] == self._last_seen.get(address)
            self._silent_polls[address] = self._silent_polls[address] + 1 if silent else 0
            self._last_seen[address] = facts["last_seen"]
        return {a for a in workers if self._silent_polls[a] * POLL_SECONDS < SILENCE_SECONDS}

    def wait(self, seconds: float) -> None:
        with suppress(TimeoutError, CancelledError):
            wait(list(self._futures.values()), seconds)

    def result(self) -> dict[str, Any]:
        """The fitted attributes from the first worker that has finished, if any has."""
        finished = (future for future in self._futures.values() if future.status == "finished")
        return next((future.result() for future in finished), None) or {}

    def tell(self, addresses: list[str], function: Callable[[str], None], name: str) -> None:
        """Call a function on those of these workers that still answer."""
        if alive := self._alive().intersection(addresses):
            self.client.run(function, name, workers=list(alive), on_error="ignore")

    def cancel(self) -> None:
        self.client.cancel([future for future in self._futures.values() if not future.done()])
