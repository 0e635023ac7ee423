"""Prediction for many rows, with sets of rows as bit masks: a split takes 512 rows at once.

Number a tree's leaves from left to right, and let mask ``i`` hold the rows in leaf ``i`` or a later
one. A split whose leaves run from ``low`` up to ``high`` parts them at ``middle``. That mask is
mask ``high``, and those rows of mask ``low`` that pass the split's test. Going from leaf ``i - 1``
to ``i`` flips one bit of the Gray code, so each mask is also added to one plane of bits. The eight
planes, transposed, are a byte for each row that names its leaf.

The tests, a mask for each distinct threshold or level, are made once for all trees.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from plugboost.jit import inner, kernel
from plugboost_trees.compiled.intrinsics import f32, f64, i64, records, u8

MAX_LEAVES = 256  # A leaf's number must fit in a byte.
BYTES = 64  # Of a mask: one cache line.
ROWS = 8 * BYTES
SCRATCH_BYTES = BYTES * (8 + MAX_LEAVES + 1)
_WORDS = ir.VectorType(ir.IntType(64), BYTES // 8)

# A split's test is the union of two masks. The second is for missing values, or empty.
MOVE = np.dtype(
    [("test", "u4"), ("missing", "u4"), *((n, "u2") for n in ("low", "middle", "high", "plane"))]
)
# A column's numbers or levels. Its masks are: none, one for each of its values, missing.
FEATURE = np.dtype([(name, "i8") for name in ("column", "is_level", "first", "size", "mask")])
# The addresses of a forest's arrays, and their lengths. See `program.py`.
PROGRAM = np.dtype(
    [(name, "i8") for name in ("features", "keys", "unions", "moves", "trees")]
    + [(name, "i8") for name in ("n_features", "n_unions", "n_trees", "n_masks")]
)
move_at, feature_at, program_at = records(MOVE), records(FEATURE), records(PROGRAM)


def _operation(compute: Callable[..., Any]) -> Any:
    """A function of the addresses of masks. `compute` gives new values for the first of them."""

    def generate(context: Any, ops: Any, signature: Any, arguments: Any) -> Any:
        addresses = (ops.extract_value(arguments[0], i) for i in range(len(signature.args[0])))
        places = [ops.inttoptr(at, _WORDS.as_pointer()) for at in addresses]
        masks = [ops.load(at, align=8, typ=_WORDS) for at in places]
        for at, mask in zip(places, compute(ops, *masks), strict=False):
            ops.store(mask, at, align=8)
        return context.get_dummy_value()

    return intrinsic(lambda _, addresses: (types.void(addresses), generate))


@_operation
def _unite(ops: Any, total: Any, more: Any) -> Any:
    return [ops.or_(total, more)]


@_operation
def _part(ops: Any, _: Any, plane: Any, low: Any, high: Any, test: Any, missing: Any) -> Any:
    middle = ops.or_(high, ops.and_(low, ops.or_(test, missing)))
    return [middle, ops.xor(plane, middle)]


@_operation
def _to_bytes(ops: Any, *gray: Any) -> Any:
    """From Gray code to binary; then the eight planes of each byte's eight bits are transposed."""
    planes = list(accumulate(reversed(gray), ops.xor))[::-1]
    for step, byte in (1, 0x55), (2, 0x33), (4, 0x0F):
        shift, kept = (_WORDS([word] * _WORDS.count) for word in (step, byte * 0x0101010101010101))
        for i in (i for i in range(8) if not i & step):
            differ = ops.and_(ops.xor(ops.lshr(planes[i], shift), planes[i + step]), kept)
            planes[i] = ops.xor(planes[i], ops.shl(differ, shift))
            planes[i + step] = ops.xor(planes[i + step], differ)
    return planes


@inner
def _test(
    feature: Any, keys: int, cells: int, stride: int, single: bool, n: int, masks: int, scratch: int
) -> None:
    """Set a feature's masks for `n` rows. Row ``i`` is bit ``i // BYTES`` of byte ``i % BYTES``."""
    x, below, table = f64(scratch), i64(scratch + 8 * ROWS), f64(keys + 8 * feature.first)
    size, own = feature.size, masks + BYTES * feature.mask
    for i in range(n):
        cell = cells + i * stride
        x[i], below[i] = np.float64(f32(cell)[0]) if single else f64(cell)[0], 0
    # All rows search in step, in two loops: of one, LLVM would make a branch.
    n_left, is_above = size + 1, u8(scratch + 16 * ROWS)
    while n_left > 1:
        half = n_left >> 1
        for i in range(n):
            is_above[i] = table[below[i] + half - 1] < x[i]
        for i in range(n):
            below[i] += half * is_above[i]
        n_left -= half
    if feature.is_level:
        for i in range(n):
            is_above[i] = table[min(below[i], size - 1)] == x[i]
        for i in range(n):
            below[i] = (below[i] + 1) * is_above[i]
    for i in range(n):
        rank = below[i] if x[i] == x[i] else size + 1
        u8(own + BYTES * rank)[i & (BYTES - 1)] |= 1 << (i >> 6)
    if not feature.is_level:  # A row that is above one threshold is above all lower ones.
        for rank in range(size - 1, 0, -1):
            _unite((own + BYTES * rank, own + BYTES * (rank + 1)))


@kernel
def add_scores(
    program: int, X: int, row_stride: int, stride: int, single: bool, n_rows: int,
    values: int, out: int, masks: int, scratch: int,
) -> None:  # fmt: skip
    """Add the trees to column-major scores. `scratch` has `SCRATCH_BYTES`."""
    p = program_at(program, 0)
    moves, unions = p.moves, i64(p.unions)
    later, planes = scratch + 8 * BYTES, scratch
    for first in range(0, n_rows, ROWS):
        n = min(ROWS, n_rows - first)
        for i in range(p.n_masks * BYTES // 8):
            i64(masks)[i] = 0
        for position in range(p.n_features):
            feature = feature_at(p.features, position)
            cells = X + first * row_stride + feature.column * stride
            _test(feature, p.keys, cells, row_stride, single, n, masks, scratch)
        for i in range(p.n_unions):
            _unite((masks + BYTES * unions[2 * i], masks + BYTES * unions[2 * i + 1]))
        for position in range(p.n_trees):
            tree = i64(p.trees + 24 * position)  # Its first move, its moves, and its output.
            for i in range(BYTES):
                i64(planes)[i] = 0
            for i in range(BYTES // 8):
                i64(later)[i], i64(later + BYTES * (tree[1] + 1))[i] = -1, 0
            for i in range(tree[0], tree[0] + tree[1]):
                move = move_at(moves, i)
                low, high = later + BYTES * move.low, later + BYTES * move.high
                middle, plane = later + BYTES * move.middle, planes + BYTES * move.plane
                test, missing = masks + BYTES * move.test, masks + BYTES * move.missing
                _part((middle, plane, low, high, test, missing))
            a, b = planes, BYTES
            _to_bytes((a, a + b, a + 2 * b, a + 3 * b, a + 4 * b, a + 5 * b, a + 6 * b, a + 7 * b))
            table, leaves = f64(values + 8 * (tree[0] + position)), u8(planes)
            scores = f64(out + 8 * (tree[2] * n_rows + first))
            for i in range(n):
                scores[i] += table[leaves[i]]
