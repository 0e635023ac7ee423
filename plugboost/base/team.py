"""The threads of one fit or prediction, and the reductions through which rows meet."""

import contextvars
import functools
import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn, Self, TypeVar

import joblib
import numpy as np

from plugboost.base.checks import check_number
from plugboost.base.seeds import spawn_seed

T = TypeVar("T")
CHUNK_CELLS = 65_536  # A chunk's temporaries then stay in a core's own cache.
CHUNK_ROWS = 4096  # The fewest. Below that, Python's time for a call outweighs numpy's.
BRIEF = 1e-3  # Seconds an item. Longer work gains from threads, or loses next to nothing.
RETRY_EVERY = 16  # Calls. The slower way is timed again, as the machine's load may have changed.

# glibc hands freed memory back to the system, to be faulted in again next round, until it has
# seen a larger block freed. This is that block: it keeps a chunk's temporaries on the heap.
np.empty(16 * CHUNK_CELLS)


class Team:
    """Runs work on threads, and combines results across processes.

    On one machine the reductions do nothing. A cluster overrides `sum`, `gather`, `rank` and
    `size`; all its workers then make the same calls in the same order. Threads belong to one
    team and end with it, so nothing is shared between fits or inherited by a fork.
    """

    rank = 0
    size = 1

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_threads = count_threads(n_jobs)
        self._pool = ThreadPoolExecutor(max(self.n_threads - 1, 1), "plugboost")
        self._seconds: dict[tuple[object, int], tuple[int, float, float]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __copy__(self) -> Self:
        """The same threads and processes, for other work: it is timed afresh."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _seconds={})
        return twin

    @property
    def is_local(self) -> bool:
        """Whether this process has all the rows."""
        return self.size == 1

    @property
    def leads(self) -> bool:
        """Whether this process speaks for all, as with a progress bar."""
        return self.rank == 0

    def warn(self, message: str) -> None:
        """Warn the user once, however many processes call this. A cluster sends it to them."""
        if self.leads:
            warnings.warn(message, stacklevel=2)

    def own_seed(self, seed: int) -> int:
        """A seed that differs between processes, for draws among their own rows."""
        return seed if self.leads else spawn_seed(seed, "process", self.rank)

    def sum(self, values: Any) -> Any:
        """The elementwise total of a number or array over all processes."""
        return values

    def gather(self, item: T) -> list[T]:
        """Every process's small `item`, in order of rank."""
        return [item]

    def max(self, values: np.ndarray) -> np.ndarray:
        """The elementwise largest over all processes."""
        return functools.reduce(np.maximum, self.gather(values))

    def ratio(self, totals: Any, weight: float) -> Any:
        """``sum(totals) / sum(weight)``, in one exchange."""
        if self.is_local:
            return totals / weight
        both = self.sum(np.append(totals, weight))
        return both[:-1] / both[-1]

    def submit(self, work: Callable[..., T], *args: Any) -> Future[T]:
        """Start `work` on another thread, when one is free, under this one's ``np.errstate``."""
        return self._pool.submit(contextvars.copy_context().run, work, *args)

    def map(self, work: Callable[[Any], T], items: Sequence[Any], kind: Hashable = None) -> list[T]:
        """``[work(item) for item in items]`` on all threads, the caller's included.

        Args:
            kind: The same for calls that take about as long. By default, the function's code.
        """
        if self.n_threads == 1 or len(items) < 2:
            return [work(item) for item in items]
        # Brief work can lose more to waking threads and to the GIL than it gains. Results do not
        # depend on the threads, so each kind of work goes the way that has proved quicker.
        key = getattr(work, "__code__", None) if kind is None else kind, len(items)
        calls, alone, shared = self._seconds.get(key, (0, 0.0, BRIEF))
        retries = calls % RETRY_EVERY == 3  # Not in the first calls, which warm the caches.
        here = key[0] is not None and shared < BRIEF and (alone < shared) != retries
        began = time.perf_counter()
        results = [work(item) for item in items] if here else self._share(work, items)
        spent = (time.perf_counter() - began) / len(items)
        self._seconds[key] = (calls + 1, spent, shared) if here else (calls + 1, alone, spent)
        return results

    def _share(self, work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        waiting = deque(enumerate(items))
        results: list[Any] = [None] * len(items)

        def drain() -> None:
            try:
                while True:
                    try:
                        position, item = waiting.popleft()
                    except IndexError:
                        return
                    results[position] = work(item)
            finally:
                waiting.clear()

        helpers = [self.submit(drain) for _ in range(min(self.n_threads, len(items)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    def total(self, work: Callable[[slice], Any], n_rows: int, width: int = 1) -> Any:
        """The sum of ``work(chunk)`` over the chunks of all processes' rows."""
        return self.sum(functools.reduce(np.add, self.map(work, chunks(n_rows, width))))


@functools.lru_cache(maxsize=64)
def chunks(n_rows: int, width: int = 1, fewest: int = 1) -> tuple[slice, ...]:
    """Cache-sized runs of rows. They ignore the thread count, so sums over them do too."""
    count = max(-(-n_rows // max(CHUNK_CELLS // width, CHUNK_ROWS)), fewest)
    return tuple(slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count))


def refuse_on_cluster(what: str, reason: str) -> NoReturn:
    raise ValueError(f"{what} cannot be used on a cluster: {reason}.")


def count_threads(n_jobs: int | None) -> int:
    """How many threads `n_jobs` means; -1 is all cores, -2 all but one."""
    cores = _cores(os.getpid())
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets this in its workers
        return min(cores, int(limit)) if limit.isdigit() and int(limit) else cores
    check_number("n_jobs", n_jobs, -1024, 1024, integer=True)
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0: give a number of threads, or -1 for all cores.")
    return int(n_jobs) if n_jobs > 0 else max(cores + 1 + n_jobs, 1)


@functools.cache
def _cores(pid: int) -> int:
    return joblib.cpu_count()
