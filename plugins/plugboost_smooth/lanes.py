"""Vectors of `WIDTH` floats for kernels, which stay in registers where arrays would not.

They take the four operators, with each other or with a number on the right. LLVM cuts them to
the processor's own width. The functions here take a float too, and round it in the same way.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 32  # Eight AVX2 registers: so many independent sums hide a multiplication's latency.
_FLOATS, _I32, _I64 = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32), ir.IntType(64)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _like(ops: Any, value: Any, other: Any) -> Any:
    """A number in every lane, if `other` has lanes."""
    if not isinstance(other.type, ir.VectorType) or isinstance(value.type, ir.VectorType):
        return value
    first = ops.insert_element(ir.VectorType(value.type, WIDTH)(ir.Undefined), value, _I32(0))
    return ops.shuffle_vector(first, first, ir.VectorType(_I32, WIDTH)(None))


def _call(ops: Any, name: str, value: Any) -> Any:
    name = f"llvm.{name}.{f'v{WIDTH}' if value.type == _FLOATS else ''}f64"
    kind = ir.FunctionType(value.type, [value.type])
    return ops.call(ops.module.globals.get(name) or ir.Function(ops.module, kind, name), [value])


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x: (x(x), lambda c, ops, s, given: emit(ops, *given)))


def _binary(emit: Callable[..., Any]) -> Any:
    def generate(context: Any, ops: Any, signature: Any, given: Any) -> Any:
        return emit(ops, given[0], _like(ops, given[1], given[0]))

    return intrinsic(lambda _, x, y: (x(x, y if y == _LANES else types.float64), generate))


def _define(operation: Any, instruction: str) -> None:
    apply = _binary(lambda ops, x, y: getattr(ops, instruction)(x, y, flags=["contract"]))
    overload(operation)(lambda x, y: (lambda x, y: apply(x, y)) if x == _LANES else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

root = _unary(lambda ops, x: _call(ops, "sqrt", _call(ops, "fabs", x)))
at_most = _binary(lambda ops, x, y: ops.select(ops.fcmp_ordered("<", y, x), y, x))
at_least = _binary(lambda ops, x, y: ops.select(ops.fcmp_ordered(">", y, x), y, x))


@_binary
def times_two_to(ops: Any, x: Any, exponent: Any) -> Any:
    """`x` times 2 to the whole number that is in the lowest bits of the float `exponent`."""
    whole = ir.VectorType(_I64, WIDTH) if x.type == _FLOATS else _I64
    shifted = ops.shl(ops.bitcast(exponent, whole), _like(ops, _I64(52), x))
    return ops.bitcast(ops.add(ops.bitcast(x, whole), shifted), x.type)


def _place(context: Any, ops: Any, signature: Any, given: Any) -> Any:
    data = context.make_array(signature.args[0])(context, ops, given[0]).data
    return ops.gep(ops.bitcast(data, _FLOATS.as_pointer()), [given[1]], source_etype=_FLOATS)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The vector at this position, in a contiguous float64 array that is a run of vectors."""

    def generate(context: Any, ops: Any, signature: Any, given: Any) -> Any:
        return ops.load(_place(context, ops, signature, given), align=8, typ=_FLOATS)

    return _LANES(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, position: Any, x: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, ops: Any, signature: Any, given: Any) -> Any:
        ops.store(given[2], _place(context, ops, signature, given), align=8)
        return context.get_dummy_value()

    return types.void(array, types.int64, _LANES), generate


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes, by halves."""

    def generate(context: Any, ops: Any, signature: Any, given: Any) -> Any:
        (x,) = given
        while half := x.type.count // 2:
            picks = (ir.VectorType(_I32, half)(list(range(i, i + half))) for i in (0, half))
            x = ops.fadd(*(ops.shuffle_vector(x, x, pick) for pick in picks))
        return ops.extract_element(x, _I32(0))

    return types.float64(_LANES), generate


def tiled(values: np.ndarray) -> np.ndarray:
    """``values[i, j]`` as ``[tile, j, lane]``, where ``i`` runs over tiles and their lanes.

    Lanes that are left over are zero. It starts on a cache line, so no load straddles two.
    """
    n_whole, n_left = divmod(len(values), WIDTH)
    shape = n_whole + (n_left > 0), values.shape[1], WIDTH
    memory = np.zeros(math.prod(shape) + 8)
    tiles = memory[-memory.ctypes.data % 64 // 8 :][: len(memory) - 8].reshape(shape)
    whole = values[: n_whole * WIDTH].reshape(n_whole, WIDTH, shape[1])
    tiles[:n_whole] = whole.swapaxes(1, 2)
    tiles[n_whole:, :, :n_left] = values[n_whole * WIDTH :].T
    return tiles
