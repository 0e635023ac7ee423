"""Eight numbers at a time: LLVM's portable vectors, as values in a kernel.

Left to itself, LLVM vectorises a loop only if the processor has each of its instructions, and
wraps it in checks and leftovers that cost more than a short histogram does. Lanes take Python's
operators, with each other or with a number. Integers are int64, and shift as if unsigned.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
_I32, _I64, _F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_INTS, _FLOATS = ir.VectorType(_I64, LANES), ir.VectorType(_F64, LANES)


class Lanes(types.Type):
    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"Lanes({item})")


INTS, FLOATS, FLAGS = Lanes(types.int64), Lanes(types.float64), Lanes(types.boolean)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        item = manager.lookup(lanes.item).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(item, LANES))


def _shuffle(builder: Any, vector: Any, order: Sequence[int]) -> Any:
    """The lanes in this order, where `LANES` stands for a zero."""
    positions = ir.VectorType(_I32, LANES)(list(order))
    return builder.shuffle_vector(vector, vector.type(None), positions)


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _I32(0))
    return _shuffle(builder, first, [0] * LANES)


def _operator(function: Any, result: Lanes | None, **by_item: Callable[..., Any]) -> None:
    """Give lanes an operator, with a function that emits it for each type of item."""

    def find(a: Any, b: Any) -> Lanes | None:
        lanes = a if isinstance(a, Lanes) else b
        return lanes if isinstance(lanes, Lanes) and str(lanes.item) in by_item else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = find(*signature.args)
        assert lanes is not None
        a, b = (
            x if kind == lanes else _repeat(builder, context.cast(builder, x, kind, lanes.item))
            for x, kind in zip(arguments, signature.args, strict=True)
        )
        return by_item[str(lanes.item)](builder, a, b)

    type_callable(function)(lambda _: lambda a, b: find(a, b) and (result or find(a, b)))
    for pair in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *pair)(generate)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def larger(a: Any, b: Any) -> Any:
    """Lane by lane; `b` if either is NaN."""


def smaller(a: Any, b: Any) -> Any:
    """Lane by lane; `b` if either is NaN."""


_B = ir.IRBuilder
_operator(operator.add, None, int64=_B.add, float64=_B.fadd)
_operator(operator.sub, None, int64=_B.sub, float64=_B.fsub)
_operator(operator.mul, None, float64=_B.fmul)
_operator(operator.truediv, None, float64=_B.fdiv)
_operator(operator.and_, None, int64=_B.and_, bool=_B.and_)
_operator(operator.xor, None, int64=_B.xor)
_operator(operator.rshift, None, int64=_B.lshr)
_operator(operator.ge, FLAGS, float64=lambda builder, a, b: builder.fcmp_ordered(">=", a, b))
_operator(larger, None, float64=_larger)
_operator(smaller, None, float64=_smaller)


def _function(result: Any, arguments: Sequence[Any], emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = emit(builder, *values)
        return context.get_dummy_value() if result is types.void else value

    typed = result(*arguments), generate
    return intrinsic([lambda _, a: typed, lambda _, a, b: typed][len(arguments) - 1])


def _load(kind: Any) -> Callable[..., Any]:
    return lambda builder, at: builder.load(builder.inttoptr(at, kind.as_pointer()), align=8)


def _store(builder: Any, at: Any, vector: Any) -> None:
    builder.store(vector, builder.inttoptr(at, vector.type.as_pointer()), align=8)


def _running(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Each lane combined with those before it: in pairs, then in fours, then in eights."""

    def emit(builder: Any, vector: Any) -> Any:
        for half in 1, 2, 4:
            order = [i // half * half - 1 if i & half else LANES for i in range(LANES)]
            vector = combine(builder, vector, _shuffle(builder, vector, order))
        return vector

    return emit


def _reduce(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        for half in 4, 2, 1:
            order = [i ^ half for i in range(LANES)]
            vector = combine(builder, vector, _shuffle(builder, vector, order))
        return builder.extract_element(vector, _I32(0))

    return emit


def _any(builder: Any, flags: Any) -> Any:
    byte = builder.bitcast(flags, ir.IntType(LANES))
    return builder.icmp_unsigned("!=", byte, byte.type(0))


ints_at = _function(INTS, [types.int64], _load(_INTS))
floats_at = _function(FLOATS, [types.int64], _load(_FLOATS))
put_ints = _function(types.void, [types.int64, INTS], _store)
put_floats = _function(types.void, [types.int64, FLOATS], _store)
ints, floats = _function(INTS, [types.int64], _repeat), _function(FLOATS, [types.float64], _repeat)
as_floats = _function(FLOATS, [INTS], lambda builder, bits: builder.bitcast(bits, _FLOATS))
zero_unless = _function(FLOATS, [FLAGS, FLOATS], lambda b, keep, x: b.select(keep, x, x.type(None)))
running_sums = _function(INTS, [INTS], _running(_B.add))
last = _function(INTS, [INTS], lambda builder, x: _shuffle(builder, x, [LANES - 1] * LANES))
largest = _function(types.float64, [FLOATS], _reduce(_larger))
total = _function(types.float64, [FLOATS], _reduce(_B.fadd))
any_of = _function(types.boolean, [FLAGS], _any)
