"""Lets a worker reuse the memory of a round's temporary arrays.

Dask's nanny starts a worker with ``MALLOC_TRIM_THRESHOLD_``, so that freed memory goes back to the
system at once. glibc then maps each array of 128 kB or more afresh, and the page faults cost a fit
a third of its time. While any fit runs, the limits are those that glibc would reach by itself.
"""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The numbers of mallopt's parameters; glibc's first threshold for mapping, and its largest.
TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
FIRST_MMAP_BYTES, LARGEST_MMAP_BYTES = 2**17, 2**25

_lock = threading.Lock()
_fits: set[int] = set()


@contextmanager
def reusing_memory() -> Iterator[None]:
    started_with = _first_environment()
    trim = started_with.get(b"MALLOC_TRIM_THRESHOLD_", b"")
    if not trim.isdigit() or b"MALLOC_MMAP_THRESHOLD_" in started_with:
        yield
        return
    libc = ctypes.CDLL(None)
    with _lock:
        _fits.add(threading.get_ident())
        libc.mallopt(MMAP_THRESHOLD, LARGEST_MMAP_BYTES)
        libc.mallopt(TRIM_THRESHOLD, 2 * LARGEST_MMAP_BYTES)
    try:
        yield
    finally:
        with _lock:
            _fits.remove(threading.get_ident())
            if not _fits:
                libc.mallopt(MMAP_THRESHOLD, FIRST_MMAP_BYTES)
                libc.mallopt(TRIM_THRESHOLD, int(trim))
        libc.malloc_trim(0)


def _first_environment() -> dict[bytes, bytes]:
    """What glibc read as the process began. A nanny changes its own `os.environ` later."""
    path = Path("/proc/self/environ")
    if platform.libc_ver()[0] != "glibc" or not path.exists():
        return {}
    return dict(entry.partition(b"=")[::2] for entry in path.read_bytes().split(b"\0"))
