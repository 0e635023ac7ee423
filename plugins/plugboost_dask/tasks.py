"""The workers' tasks as the client watches them, so that a fault ends a fit with its cause."""

import warnings
from collections import Counter
from collections.abc import Collection
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
from distributed import Future, KilledWorker

from plugboost_dask import internals, worker
from plugboost_dask.errors import WorkerLost
from plugboost_dask.partitions import Piece
from plugboost_dask.watch import PRIORITY, TIMEOUT_KEY, Call, Watch, has_answered, has_finished

# A worker that the scheduler no longer lists gets this long to show that it is there after all.
UNLISTED_SECONDS = 2
DIED = (
    "died or left during the fit. If it ran out of memory, add workers or raise their memory_limit"
)


class Tasks:
    """One task on each worker that holds rows.

    At every poll each worker is asked how its task stands. Its event loop answers, so a long
    computation that releases the GIL is no silence.
    """

    def __init__(self, watch: Watch) -> None:
        self.watch, self.client = watch, watch.client
        self._partitions: dict[str, list[int]] = {}
        self._futures: dict[str, Future] = {}
        self._questions: dict[str, Call] = {}
        self._silent_polls: Counter[str] = Counter()
        self._waiting_polls: Counter[str] = Counter()
        self._lost: Collection[str] = ()

    def start(self, model: Any, tables: list[dict[str, list[Piece]]], order: Any) -> None:
        pickled, n_threads = cloudpickle.dumps((model, order)), self.client.nthreads()
        self._partitions = {w: [piece.number for piece in own] for w, own in tables[0].items()}
        keys = {address: f"{self.watch.name}-{rank}" for rank, address in enumerate(tables[0])}
        self._open_links(keys)
        for address, key in keys.items():
            pieces = [[piece.future for piece in table[address]] for table in tables]
            threads = n_threads.get(address, 1) if model.n_jobs is None else model.n_jobs
            self._futures[address] = self.client.submit(
                worker.fit_rows, key, pickled, threads, pieces,
                key=key, workers=[address], retries=0, priority=PRIORITY,
            )  # fmt: skip
        self.watch.release()

    def _open_links(self, keys: dict[str, str]) -> None:
        watch, calls = self.watch, {}
        for rank, (address, key) in enumerate(keys.items()):
            calls[address] = watch.call(
                self.client.run, worker.open_links, watch.name, key, list(keys), rank,
                watch.timeout, workers=[address], asynchronous=True,
            )  # fmt: skip
        watch.await_calls(calls.values(), watch.timeout)
        faults = {}
        for address, call in calls.items():
            if not call.done():
                faults[address] = self._stopped_answering()
            elif isinstance(call.exception(), OSError):
                faults[address] = DIED
            else:
                call.result()
        _report(faults)

    def finish(self) -> dict[str, Any]:
        """The fitted attributes, once all tasks have ended. Raises the cause of a failure."""
        futures = list(self._futures.values())
        while not self.watch.pause(futures):
            self._check()
        self._check_errors()
        fetch = self._fetch(futures[0])
        while not self.watch.await_calls([fetch], self.watch.poll):
            self._check()
        outcome = fetch.result()
        if outcome.stopped:
            raise WorkerLost(
                f"The fit broke off: {outcome.stopped}. Check that all workers can reach each "
                "other's addresses."
            )
        for message in outcome.warnings:
            warnings.warn(message, stacklevel=2)
        return outcome.fitted

    def stop(self, seconds: float, lost: Collection[str] = ()) -> dict[str, Any]:
        """Stop the tasks, and return the attributes fitted so far, if they come in time."""
        self._lost = lost
        survivors = {w: future for w, future in self._futures.items() if w not in lost}
        for address, future in self._futures.items():
            if address in lost:
                future.release()  # Dask would compute its rows again, on the survivors.
            else:
                self._tell(address, "stop")
        for _ in range(self.watch.polls(seconds)):
            if self.watch.pause(list(survivors.values())):
                break
        for future in filter(has_finished, survivors.values()):
            fetch = self._fetch(future)
            self.watch.await_calls([fetch], seconds)
            if has_answered(fetch) and fetch.result().fitted:
                return fetch.result().fitted
        return {}

    def close(self) -> None:
        """Clear up on the workers. One that misses this does so when it finds its task gone."""
        calls = [self._tell(w, "close") for w in self._partitions if w not in self._lost]
        self.watch.own(self._futures.values())
        self.watch.await_calls(calls, UNLISTED_SECONDS)

    def _check(self) -> None:
        self._check_errors()
        watch, listed, faults = self.watch, self.client.nthreads(), {}
        for address in self._futures:
            self._ask(address)
            silent, limit = self._silent_polls[address], watch.polls(watch.timeout)
            if address not in listed and silent >= watch.polls(UNLISTED_SECONDS):
                faults[address] = DIED
            elif silent > limit:
                faults[address] = self._stopped_answering()
            elif self._waiting_polls[address] > limit:
                faults[address] = f"was paused or busy, and did not start in {watch.timeout:g} s"
        _report(faults)

    def _ask(self, address: str) -> None:
        """Note a worker's answer to the last question, if it has come, and ask again."""
        question = self._questions.get(address)
        if question is not None and has_answered(question) and question.result():
            waits = question.result() in ("absent", "queued", "paused")
            self._waiting_polls[address] = self._waiting_polls[address] + 1 if waits else 0
            self._silent_polls[address] = 0
        elif question is not None:
            self._silent_polls[address] += 1
        if question is None or question.done():
            self._questions[address] = self._tell(address, "state")

    def _check_errors(self) -> None:
        for address, future in self._futures.items():
            if future.status not in ("error", "cancelled"):
                continue
            error = None if future.cancelled() else future.exception()
            if error is None or isinstance(error, KilledWorker | CancelledError):
                _report({address: "died or lost its rows, or its task was cancelled"})
            else:
                where = self._partitions[address]
                note = f"On the worker {address}, which counts rows through partitions {where}."
                error.add_note(note)
                raise error.with_traceback(future.traceback())

    def _stopped_answering(self) -> str:
        return f"stopped answering for {self.watch.timeout:g} s, Dask's setting {TIMEOUT_KEY}"

    def _tell(self, address: str, request: str) -> Call:
        name = self.watch.name
        return self.watch.call(internals.call_worker, self.client, address, name, request=request)

    def _fetch(self, future: Future) -> Call:
        return self.watch.call(self.client.gather, future, asynchronous=True)


def _report(faults: dict[str, str]) -> None:
    if faults:
        told = " ".join(f"The worker {address} {fault}." for address, fault in faults.items())
        raise WorkerLost(told, tuple(faults))
