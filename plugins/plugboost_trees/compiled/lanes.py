"""Eight numbers at a time: LLVM's portable vectors, as values in a kernel.

Left to itself, LLVM vectorises a loop only if the processor has each of its instructions, and
wraps it in checks and leftovers that cost more than a short histogram does. Lanes take Python's
operators, with each other or with a number. Integers are int64, and shift as if unsigned.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from plugboost_trees.compiled.intrinsics import call_named

LANES = 8
_I32, _I64, _F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_INTS, _FLOATS = ir.VectorType(_I64, LANES), ir.VectorType(_F64, LANES)
_HALVES, _SINGLES = ir.VectorType(_I32, LANES), ir.VectorType(ir.FloatType(), LANES)


class Lanes(types.Type):
    def __init__(self, item: types.Type) -> None:
        self.item = item
        super().__init__(f"Lanes({item})")


INTS, FLOATS, FLAGS = Lanes(types.int64), Lanes(types.float64), Lanes(types.boolean)
SINGLES = Lanes(types.float32)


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
    if "float64" in by_item:
        by_item["float32"] = by_item["float64"]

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


def _choose(comparison: str, builder: Any, a: Any, b: Any) -> Any:
    compare = builder.icmp_signed if a.type == _I64 else builder.fcmp_ordered
    return builder.select(compare(comparison, a, b), a, b)


_larger, _smaller = partial(_choose, ">"), partial(_choose, "<")


def _for_numbers(function: Any, emit: Callable[..., Any]) -> None:
    def result(a: Any, b: Any) -> Any:
        if isinstance(a, types.Number) and isinstance(b, types.Number):
            are_whole = isinstance(a, types.Integer) and isinstance(b, types.Integer)
            return types.int64 if are_whole else types.float64
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(
            builder, *(context.cast(builder, *pair, signature.return_type) for pair in pairs)
        )

    type_callable(function)(lambda _: result)
    lower_builtin(function, types.Number, types.Number)(generate)


def larger(a: Any, b: Any) -> Any:
    """Of lanes or numbers; `b` if either is NaN. `max` would cost a compilation for each type."""


def smaller(a: Any, b: Any) -> Any:
    """Likewise."""


_B = ir.IRBuilder
_operator(operator.add, None, int64=_B.add, float64=_B.fadd)
_operator(operator.sub, None, int64=_B.sub, float64=_B.fsub)
_operator(operator.mul, None, float64=_B.fmul)
_operator(operator.truediv, None, float64=_B.fdiv)
_operator(operator.and_, None, int64=_B.and_, bool=_B.and_)
_operator(operator.xor, None, int64=_B.xor)
_operator(operator.rshift, None, int64=_B.lshr)
_operator(operator.ge, FLAGS, float64=lambda builder, a, b: builder.fcmp_ordered(">=", a, b))
_operator(operator.gt, FLAGS, float64=lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_operator(larger, None, float64=_larger)
_operator(smaller, None, float64=_smaller)
_for_numbers(larger, _larger)
_for_numbers(smaller, _smaller)


def _function(*forms: tuple[Any, Callable[..., Any]]) -> Any:
    """A function from pairs of a signature and what emits it. The last is for any other types."""

    def typed(*given: Any) -> Any:
        signature, emit = next((form for form in forms if form[0].args == given), forms[-1])

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if value is None else value

        return signature, generate

    by_arity = lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c)
    return intrinsic(by_arity[len(forms[0][0].args) - 1])


def _load(kind: Any) -> Callable[..., Any]:
    return lambda builder, at: builder.load(builder.inttoptr(at, kind.as_pointer()), align=4)


def _store(builder: Any, at: Any, vector: Any) -> None:
    builder.store(vector, builder.inttoptr(at, vector.type.as_pointer()), align=4)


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


def _count(builder: Any, flags: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _I64))


def _zero_unless(builder: Any, keep: Any, vector: Any) -> Any:
    return builder.select(keep, vector, vector.type(None))


def _low_halves(builder: Any, vector: Any) -> Any:
    """In the order in which AVX2 picks them with one instruction."""
    halves = _shuffle(builder, builder.trunc(vector, _HALVES), [0, 1, 4, 5, 2, 3, 6, 7])
    return builder.sitofp(halves, _SINGLES)


def _pick(builder: Any, source: Any, order: Any, target: Any) -> None:
    items, positions = (_load(_HALVES)(builder, at) for at in (source, order))
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    if "+avx2" in features.split(","):  # LLVM has no portable name for this instruction.
        picked = call_named(builder, "llvm.x86.avx2.permd", _HALVES, items, positions)
    else:
        picked = _HALVES(None)
        for lane in map(_I32, range(LANES)):
            item = builder.extract_element(items, builder.extract_element(positions, lane))
            picked = builder.insert_element(picked, item, lane)
    _store(builder, target, picked)


_INT, _FLOAT = types.int64, types.float64
ints_at = _function((INTS(_INT), _load(_INTS)))
floats_at = _function((FLOATS(_INT), _load(_FLOATS)))
put = _function((types.void(_INT, INTS), _store), (types.void(_INT, FLOATS), _store))
ints, floats = _function((INTS(_INT), _repeat)), _function((FLOATS(_FLOAT), _repeat))
singles = _function((SINGLES(types.float32), _repeat))
as_floats = _function((FLOATS(INTS), lambda builder, bits: builder.bitcast(bits, _FLOATS)))
low_halves = _function((SINGLES(INTS), _low_halves))  # As signed numbers, and shuffled.
zero_unless = _function(*[(kind(FLAGS, kind), _zero_unless) for kind in (SINGLES, FLOATS)])
running_sums = _function((INTS(INTS), _running(_B.add)))
last = _function((INTS(INTS), lambda builder, x: _shuffle(builder, x, [LANES - 1] * LANES)))
largest = _function(*[(kind.item(kind), _reduce(_larger)) for kind in (SINGLES, FLOATS)])
total = _function((_INT(INTS), _reduce(_B.add)), (_FLOAT(FLOATS), _reduce(_B.fadd)))
# Of eight int32 at an address, write those at the eight positions of another to a third.
pick = _function((types.void(_INT, _INT, _INT), _pick))
count = _function((_INT(FLAGS), _count))
