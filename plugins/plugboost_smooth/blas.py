"""BLAS on one thread: it splits its sums by its thread count, which would change results."""

import functools
import threading
from contextlib import ContextDecorator

from threadpoolctl import LibController, ThreadpoolController


@functools.cache
def _libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Serial(ContextDecorator):
    """The limit is the whole process's, so the first thread in sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: list[tuple[LibController, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                counts = [(library, library.get_num_threads()) for library in _libraries()]
                self._before = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._before:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in self._before:
                    library.set_num_threads(count)


_SERIAL = _Serial()


def serial_blas() -> _Serial:
    """A context, or a decorator, in which BLAS has one thread."""
    return _SERIAL
