"""BLAS on one thread: it splits its sums by its thread count, which would change results.

Its idle threads also spin, on the cores that a fit's own threads need.
"""

import threading
from contextlib import ContextDecorator

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController


class _Limit:
    """Holds some libraries to one thread, from the first user's coming to the last one's going."""

    def __init__(self, libraries: list[LibController]) -> None:
        self._libraries, self._lock, self._users = libraries, threading.Lock(), 0
        self._before: list[tuple[LibController, int]] = []

    def take(self) -> None:
        with self._lock:
            if not self._users:
                counts = [(library, library.get_num_threads()) for library in self._libraries]
                self._before = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._before:
                    _set_threads(library, 1)
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            for library, count in () if self._users else self._before:
                _set_threads(library, count)


class _ThreadLimit(_Limit, threading.local):
    """Each thread counts its own users."""


def _set_threads(library: LibController, count: int) -> None:
    # threadpoolctl ignores all threads but the first to have set OpenBLAS's limit, until told.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


def _is_per_thread(library: LibController) -> bool:
    """Whether a limit holds only in the thread that sets it, as threadpoolctl documents."""
    if library.internal_api == "openblas":
        return bool(library.threading_layer == "openmp")
    return bool(library.internal_api == "mkl")


class _Serial(ContextDecorator):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._limits: list[_Limit] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._limits:  # Finding the libraries is slow, so it waits for first use.
                found = ThreadpoolController().select(user_api="blas").lib_controllers
                own = [library for library in found if _is_per_thread(library)]
                self._limits = [_Limit([x for x in found if x not in own]), _ThreadLimit(own)]
        for limit in self._limits:
            limit.take()

    def __exit__(self, *_: object) -> None:
        for limit in self._limits:
            limit.release()


_SERIAL = _Serial()


def serial_blas() -> _Serial:
    """A context, or a decorator, in which BLAS has one thread."""
    return _SERIAL
