"""Calling a library that uses OpenMP, or that calls back into Python."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_FIRST_PROCESS = os.getpid()


def fork_safe(work: Callable[..., T], *args: Any) -> T:
    """Call code that uses OpenMP, also in a forked process.

    GNU OpenMP keeps a pool for each calling thread. A forked thread inherits its pool without the
    workers, and waits on them for ever; a new thread starts a pool of its own.
    """
    if os.getpid() == _FIRST_PROCESS and multiprocessing.parent_process() is None:
        return work(*args)
    return on_new_thread(work, *args)


def on_new_thread(work: Callable[..., T], *args: Any) -> T:
    """Wait for `work`, which Ctrl-C then cannot break into: it only ends the wait."""
    fresh = ThreadPoolExecutor(1)
    try:
        return fresh.submit(work, *args).result()
    finally:
        fresh.shutdown(wait=False)
