"""What kernels need and numba lacks: typed pointers, prefetching and atomics, all portable.

Kernels take the addresses of numpy arrays rather than the arrays. That spares them reference
counts, which threads would fight over, and a compilation for each layout of each argument.
"""

import sys
from collections.abc import Callable
from ctypes import c_size_t
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

_I32, _I64, _BYTES = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()


def _operation(result: Any, n_arguments: int, emit: Callable[..., Any]) -> Any:
    """A function of integers, whose LLVM code is ``emit(builder, result type, *arguments)``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit(builder, context.get_value_type(result), *arguments)
        return context.get_dummy_value() if result is types.void else value

    typed = result(*[types.int64] * n_arguments), generate
    forms = [
        lambda _: typed,
        lambda _, a: typed,
        lambda _, a, b: typed,
        lambda _, a, b, c: typed,
        lambda _, a, b, c, d: typed,
        lambda _, a, b, c, d, e: typed,
    ]
    return intrinsic(forms[n_arguments])


def _pointer(item: Any) -> Any:
    return _operation(types.CPointer(item), 1, lambda b, result, at: b.inttoptr(at, result))


u8, i32, u32, i64 = map(_pointer, (types.uint8, types.int32, types.uint32, types.int64))
f32, f64 = map(_pointer, (types.float32, types.float64))


def record(integers: str, floats: str = "", *more: tuple[str, Any, Any]) -> np.dtype:
    """A record of the int64 and the float64 fields with these names, and of `more`."""
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype([*fields, *more])


class _Record(types.Record):
    def __repr__(self) -> str:
        """numba writes this out for every pass over every function, so it must be short."""
        return f"Record({len(self.fields)} fields)"


register_model(_Record)(models.RecordModel)


def records(dtype: np.dtype) -> Any:
    """A function from the address of an array of `dtype`, and a position, to that record."""

    def emit(builder: Any, result: Any, at: Any, position: Any) -> Any:
        return builder.inttoptr(
            builder.add(at, builder.mul(position, _I64(dtype.itemsize))), result
        )

    plain = numba.from_dtype(dtype)
    fields = [(name, {"type": f.type, "offset": f.offset}) for name, f in plain.fields.items()]
    return _operation(_Record(fields, plain.size, plain.aligned), 2, emit)


def call_named(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def _prefetch(builder: Any, _: Any, at: Any) -> None:
    where = builder.inttoptr(at, _BYTES)
    call_named(builder, "llvm.prefetch.p0", ir.VoidType(), where, _I32(0), _I32(3), _I32(1))


def _copy(builder: Any, _: Any, target: Any, source: Any, n_bytes: Any) -> None:
    ends = (builder.inttoptr(at, _BYTES) for at in (target, source))
    call_named(builder, "memcpy", _BYTES, *ends, n_bytes)


def _word(builder: Any, at: Any) -> Any:
    return builder.inttoptr(at, _I64.as_pointer())


def _swap_if(builder: Any, _: Any, at: Any, old: Any, new: Any) -> Any:
    return builder.extract_value(
        builder.cmpxchg(_word(builder, at), old, new, "acq_rel", "acquire"), 1
    )


def _call_routine(builder: Any, _: Any, routine: Any, *arguments: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_I64] * len(arguments))
    builder.call(builder.inttoptr(routine, kind.as_pointer()), arguments)


def _relax(builder: Any, _: Any) -> None:
    """Leave the core to its other hardware thread for a moment, as a waiting loop should."""
    if builder.module.triple.startswith("x86_64"):
        call_named(builder, "llvm.x86.sse2.pause", ir.VoidType())


_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

prefetch = _operation(types.void, 1, _prefetch)
copy = _operation(types.void, 3, _copy)
count_bits = _operation(types.int64, 1, lambda b, _, word: b.ctpop(word))
load = _operation(
    types.int64, 1, lambda b, _, at: b.load_atomic(_word(b, at), "acquire", 8, typ=_I64)
)
store = _operation(types.void, 2, lambda b, _, at, v: b.store_atomic(v, _word(b, at), "release", 8))
swap_if = _operation(types.boolean, 3, _swap_if)
relax = _operation(types.void, 0, _relax)
yield_thread = _operation(types.void, 0, lambda b, _: call_named(b, _YIELD, _I32))
# Call the `Routine` at an address, with three arguments or with four.
call, call4 = _operation(types.void, 4, _call_routine), _operation(types.void, 5, _call_routine)


def row_adder(most: int, stride: int) -> Any:
    """``add(cells, bins, n, value)``, for ``cells[stride * j + bins[j]] += value`` with j below n.

    It jumps into a run of `most` such additions, where a loop would spend a third of its time on
    counting. `cells` and `bins` are the addresses of int64 and of bytes.
    """

    def emit(builder: Any, _: Any, cells: Any, bins: Any, n: Any, value: Any) -> None:
        cells, bins = _word(builder, cells), builder.inttoptr(bins, _BYTES)
        blocks = [builder.append_basic_block() for _ in range(most + 1)]
        jump = builder.switch(n, blocks[0])
        for j in range(most):
            jump.add_case(j + 1, blocks[j + 1])
            builder.position_at_end(blocks[j + 1])
            bin = builder.zext(builder.load(builder.gep(bins, [_I64(j)])), _I64)
            cell = builder.gep(builder.gep(cells, [bin]), [_I64(stride * j)])
            builder.store(builder.add(builder.load(cell), value), cell)
            builder.branch(blocks[j])
        builder.position_at_end(blocks[0])

    return _operation(types.void, 4, emit)


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """A float's bits."""
    return types.int64(types.float64), lambda c, builder, s, args: builder.bitcast(args[0], _I64)


_DATA = object.__basicsize__  # In numpy's C interface, an array's first field is its address.


def address(array: np.ndarray) -> int:
    """``array.ctypes.data``, which would take a tenth of a small table's round."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"A kernel needs a numpy array, not {type(array).__name__}.")
    return c_size_t.from_address(id(array) + _DATA).value


def aligned(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line."""
    n_bytes = size * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, np.uint8)
    return memory[-address(memory) % 64 :][:n_bytes].view(dtype)
