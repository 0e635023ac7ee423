"""The client's ways of waiting. None waits in silence for a worker that will not come.

Time is counted in polls, so that a client that was suspended finds nothing overdue.
"""

import asyncio
import concurrent.futures
import importlib
import itertools
import math
import uuid
import warnings
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, wait

from plugboost_dask import internals
from plugboost_dask.errors import WorkerLost

TIMEOUT_KEY, DEFAULT_TIMEOUT = "plugboost.timeout", "45s"
# A worker that has no free thread for this long, while another has, is left out of a fit.
START_SECONDS = 5
# The scheduler logs each survey of the tasks that wait, so it is asked only this often.
SURVEY_POLLS = 3
# Workers wait for each other, so a fit's tasks go ahead of all that they have queued.
PRIORITY = 2**30

Call = concurrent.futures.Future[Any]


def read_timeout() -> float:
    setting, seconds = dask.config.get(TIMEOUT_KEY, DEFAULT_TIMEOUT), None
    with suppress(ValueError, KeyError, TypeError, IndexError):
        seconds = parse_timedelta(setting)
    if not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ValueError(
            f"Dask's setting {TIMEOUT_KEY} must be a time above zero, such as 90 or '2 minutes', "
            f"not {setting!r}."
        )
    return seconds


class Watch:
    """Waits on a cluster for one fit, and keeps the futures that the fit has made."""

    def __init__(self, client: Client) -> None:
        self.client, self.timeout = client, read_timeout()
        self.name = f"plugboost-{uuid.uuid4().hex}"
        self.poll = min(self.timeout / 10, 1)
        self._futures: list[Future] = []
        self._calls: list[Call] = []

    def own(self, futures: Iterable[Future]) -> list[Future]:
        """Note futures for `release`. An error's traceback would otherwise keep their rows."""
        futures = list(futures)
        self._futures += futures
        return futures

    def release(self) -> None:
        """Let go of the futures so far. Dask keeps what other tasks still need."""
        while self._futures:
            self._futures.pop().release()

    def close(self) -> None:
        self.release()
        for call in self._calls:
            call.cancel()

    def call(self, function: Callable[..., Awaitable[Any]], *args: Any, **kwargs: Any) -> Call:
        """Start a call on the client's event loop, where a frozen worker holds up no thread."""

        async def run() -> Any:
            return await function(*args, **kwargs)

        self._calls = [call for call in self._calls if not call.done()]
        self._calls.append(asyncio.run_coroutine_threadsafe(run(), internals.loop_of(self.client)))
        return self._calls[-1]

    def polls(self, seconds: float) -> int:
        return math.ceil(seconds / self.poll)

    def pause(self, futures: Sequence[Future]) -> bool:
        """Wait for one poll, or until all tasks are done. Returns whether they are."""
        with suppress(TimeoutError, concurrent.futures.CancelledError):
            wait([future for future in futures if not _is_done(future)], self.poll)
        return all(map(_is_done, futures))

    def await_calls(self, calls: Iterable[Call], seconds: float) -> bool:
        """Wait for some time, or until all calls are done. Returns whether they are."""
        calls, polls = list(calls), range(self.polls(seconds))
        return any(not concurrent.futures.wait(calls, self.poll).not_done for _ in polls)

    def free_workers(self) -> list[str]:
        """The workers that can run a task now, with the package loaded."""
        workers = sorted(self.client.nthreads())
        if not workers:
            raise ValueError("The cluster has no workers; call client.wait_for_workers(n) first.")
        probes = self._run_on_each(workers, int)
        for count in range(1, self.polls(self.timeout) + 1):
            self.pause(probes)
            free = [w for w, probe in zip(workers, probes, strict=True) if has_finished(probe)]
            if free == workers or (free and count >= self.polls(START_SECONDS)):
                break
        self.release()
        if not free:
            raise self._unavailable(workers)
        if left_out := [address for address in workers if address not in free]:
            warnings.warn(
                f"The fit leaves out {', '.join(left_out)}: paused, busy or not answering.",
                stacklevel=2,
            )
        # Unpickling a task would import on a worker's event loop, and silence it for seconds.
        self.await_tasks(self._run_on_each(free, importlib.import_module, "plugboost_dask.worker"))
        return free

    def _run_on_each(self, workers: list[str], function: Any, *args: Any) -> list[Future]:
        return self.own(
            self.client.submit(function, *args, workers=[address], pure=False, priority=PRIORITY)
            for address in workers
        )

    def await_tasks(self, futures: Sequence[Future]) -> None:
        """Wait for tasks, however long they run, unless a worker keeps them from running."""
        blocked_since: dict[str, int] = {}
        heartbeats: dict[str, tuple[float, int]] = {}
        for count in itertools.count(1):
            if self.pause(futures) or any(future.status == "error" for future in futures):
                return
            if count % SURVEY_POLLS:
                continue
            found = self.client.run_on_scheduler(internals.survey, [each.key for each in futures])
            blocked_since = {w: blocked_since.get(w, count) for w in found if found[w][0]}
            for address, (_, beat) in found.items():
                if address not in heartbeats or heartbeats[address][0] != beat:
                    heartbeats[address] = beat, count
            limit = count - self.polls(self.timeout)
            stuck = [w for w in found if blocked_since.get(w, count) <= limit]
            # In a large cluster heartbeats are rare, so a missing one is only a reason to ask.
            quiet = [w for w in found if heartbeats[w][1] <= limit]
            if stuck := stuck or self._silent(quiet):
                raise self._unavailable(stuck)

    def _silent(self, workers: list[str]) -> list[str]:
        calls = {w: self.call(internals.call_worker, self.client, w, "ping") for w in workers}
        self.await_calls(calls.values(), self.timeout)
        return [address for address, call in calls.items() if not has_answered(call)]

    def results(self, futures: Iterable[Future]) -> list[Any]:
        """The small results of tasks, which are then the fit's own."""
        futures = self.own(futures)
        self.await_tasks(futures)
        return self.client.gather(futures)

    def _unavailable(self, workers: list[str]) -> WorkerLost:
        return WorkerLost(
            f"The fit could not start. For {self.timeout:g} s, workers that it needs were paused, "
            f"busy or not answering: {', '.join(workers)}. Free them, or raise Dask's setting "
            f"{TIMEOUT_KEY}.",
            tuple(workers),
        )


def has_answered(call: Call) -> bool:
    return call.done() and not call.cancelled() and call.exception() is None


def has_finished(future: Future) -> bool:
    return future.status == "finished"


def _is_done(future: Future) -> bool:
    return future.status in ("finished", "error", "cancelled")
