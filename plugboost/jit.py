"""Compilation with numba, cached on disk where that is possible."""

import gc
import inspect
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import caching, ccallback, codegen, compiler, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

if numba.config.DISABLE_JIT:
    raise ImportError("plugboost needs numba's compiler: unset NUMBA_DISABLE_JIT.")

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_ours: set[Dispatcher] = set()
_routines: list[ccallback.CFunc] = []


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


def kernel(function: Callable[..., Any]) -> Dispatcher:
    """Compile a function, on its first call, to run without the GIL."""
    compiled = _cached(numba.njit(**_OPTIONS)(_stamped(function)), function)
    _ours.add(compiled)
    return compiled


def is_compiled(kernel: Dispatcher) -> bool:
    """Whether a `kernel` is in memory or on disk, so that calling it means no long wait."""
    if kernel.signatures:
        return True
    folder, name = kernel.stats.cache_path, kernel.py_func.__qualname__
    return folder is not None and any(Path(folder).glob(f"*.{name}-*.nbi"))


class _Unfinished(codegen.JITCodeLibrary):
    """Code that is only ever linked into its callers, and optimised there.

    numba would also optimise it by itself and make machine code of it, for a fifth of the wait.
    It has no public way to say so; if it renames these steps, they are merely taken again.
    """

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def inner(function: Callable[..., Any]) -> Any:
    """Let kernels call a function, with positional arguments. It is compiled as part of them."""

    @cache
    def compiled(arguments: tuple[types.Type, ...]) -> compiler.CompileResult:
        flags, context = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, _OPTIONS | {"no_cpython_wrapper": True})
        flags.no_compile, library = True, _Unfinished(context.codegen(), function.__name__)
        return compiler.compile_extra(
            cpu_target.typing_context, context, function, arguments, None, flags, {}, library
        )

    def signature(*arguments: types.Type) -> Any:
        return compiled(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, typed: Any, values: Any) -> Any:
        callee = compiled(typed.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, typed, values)

    signature.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: signature)
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


class Routine:
    """A function of integers without a result, compiled by itself when first asked for.

    An `inner` function is compiled into each kernel that calls it, used or not. Kernels call
    a routine by its `address`, so it is compiled once, and only for a fit that needs it.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._source = _stamped(function)

    @cached_property
    def address(self) -> int:
        return int(self._compiled.address)

    @cached_property
    def function(self) -> Callable[..., None]:
        """For Python to call. It runs without the GIL."""
        return self._compiled.ctypes

    @cached_property
    def _compiled(self) -> ccallback.CFunc:
        signature = (numba.int64,) * self._source.__code__.co_argcount, numba.void
        options = {"error_model": "numpy", "no_rewrites": True}
        compiled = _cached(ccallback.CFunc(self._source, signature, {}, options), self._source)
        with global_compiler_lock:
            _compiling.enter()
            try:
                compiled.compile()
            finally:
                _compiling.leave()
        _routines.append(compiled)  # Two threads may both get here, and both addresses must last.
        return compiled


def _stamped(function: Callable[..., Any]) -> Callable[..., Any]:
    # numba's cache notices a change to a kernel's own file, but not to the functions and records
    # that it uses, and stale code would misread memory. The cache goes by this name.
    function.__qualname__ += f"_{_stamp(Path(function.__code__.co_filename).parent):x}"
    return function


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # No folder is writable, so each process compiles afresh.
        compiled._cache = _ForgivingCache(function)
    return compiled


@cache
def _stamp(folder: Path) -> int:
    """A checksum of the source of the whole package that this folder is in."""
    if (folder.parent / "__init__.py").exists():
        return _stamp(folder.parent)
    pattern = "**/*.py" if (folder / "__init__.py").exists() else "*.py"
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob(pattern))))


class _Compiling(event.Listener):
    """Says why the user waits, and holds off the garbage collector, which would add a tenth."""

    def __init__(self) -> None:
        self._was_collecting: list[bool] = []  # numba's lock guards it.

    def enter(self) -> None:
        self._was_collecting.append(gc.isenabled())
        gc.disable()

    def leave(self) -> None:
        if self._was_collecting.pop():
            gc.enable()

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] in _ours:
            _explain_the_wait()
            self.enter()

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] in _ours:
            self.leave()


@cache
def _explain_the_wait() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("plugboost: compiling for this machine, once (some seconds)...", file=sys.stderr)


_compiling = _Compiling()
event.register("numba:compile", _compiling)
