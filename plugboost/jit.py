"""Compilation with numba, cached on disk where that is possible."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event

if numba.config.DISABLE_JIT:
    raise ImportError("plugboost needs numba's compiler: unset NUMBA_DISABLE_JIT.")

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_kernels: set[Any] = set()


class _ForgivingCache(caching.FunctionCache):
    """numba's ``cache=True``, but a full disk or a damaged file costs only a compilation.

    numba lets such errors end the call, and has no public way to change that.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # The index may now name a file that holds other code.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function, on its first call, to run without the GIL."""
    # numba's cache notices a change to a kernel's own file, but not to the functions and records
    # that it uses, and stale code would misread memory. The cache goes by this name.
    function.__qualname__ += f"_{_stamp(Path(function.__code__.co_filename).parent):x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles afresh.
        compiled._cache = _ForgivingCache(function)
    _kernels.add(compiled)
    return compiled


@cache
def _stamp(folder: Path) -> int:
    """A checksum of the source of the whole package that this folder is in."""
    if (folder.parent / "__init__.py").exists():
        return _stamp(folder.parent)
    pattern = "**/*.py" if (folder / "__init__.py").exists() else "*.py"
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob(pattern))))


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. Needing no Python wrapper, it compiles sooner."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


class _Notice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] in _kernels:
            _explain_the_wait()

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _explain_the_wait() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("plugboost: compiling for this machine, once (some seconds)...", file=sys.stderr)


event.register("numba:compile", _Notice())
