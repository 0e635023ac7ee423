"""Finding rows' leaves by replaying a tree's splits over a block of binned rows.

Every row starts in the root's leftmost leaf. Each split, parents first, is a *move*: the rows
that are in its leftmost leaf and go right take the leftmost leaf of its right side. That is one
comparison of bytes a row, with no branch, so a processor does dozens of rows at once. The cost
grows with the leaves and not the depth, and a leaf's id must fit in a byte.
"""

import numpy as np

from plugboost.jit import Routine, inner, kernel
from plugboost_trees.compiled.intrinsics import f64, records, u8
from plugboost_trees.compiled.lanes import smaller
from plugboost_trees.growth.state import work_at

MAX_LEAVES = 256
BLOCK = 2048

# A number goes right if its bin less `shift` is above `above`, as bytes: a shift of 1 wraps bin 0
# (missing) to the top. A category goes right if its bin's bit is set in `mask`.
MOVE = np.dtype(
    [
        ("feature", "i4"),
        ("leaf", "u1"),
        ("new", "u1"),
        ("shift", "u1"),
        ("above", "u1"),
        ("categorical", "i4"),
        ("mask", "u4", (8,)),
    ]
)
move_at = records(MOVE)


@inner
def replay(moves: int, n_moves: int, bins: int, stride: int, n: int, out: int) -> None:
    """Write `n` rows' leaves to `out`. A feature's bins are `stride` bytes after the last one's."""
    leaves = u8(out)
    for i in range(n):
        leaves[i] = 0
    for position in range(n_moves):
        move = move_at(moves, position)
        column, leaf, new = u8(bins + move.feature * stride), move.leaf, move.new
        if not move.categorical:
            shift, above = move.shift, move.above
            for i in range(n):
                goes = (leaves[i] == leaf) & (np.uint8(column[i] - shift) > above)
                leaves[i] = new if goes else leaves[i]
            continue
        for word in range(8):
            mask, high = move.mask[word], np.uint8(word << 5)
            for i in range(n if mask else 0):
                bit = np.uint32(mask >> np.uint32(column[i] & np.uint8(31))) & np.uint32(1)
                goes = (leaves[i] == leaf) & (np.uint8(column[i] & np.uint8(224)) == high)
                leaves[i] = new if goes & (np.uint32(bit) != np.uint32(0)) else leaves[i]


@kernel
def add_leaf_values(
    leaves: int,
    values: int,
    n_values: int,
    scores: int,
    step: int,
    n_rows: int,
    first: int,
    stop: int,
    n_outputs: int,
) -> None:
    """Add ``values[output, leaf]`` to some rows' scores, whose outputs are `step` bytes apart."""
    for k in range(n_outputs):
        own, ids, table = (
            f64(scores + k * step),
            u8(leaves + k * n_rows),
            f64(values + 8 * k * n_values),
        )
        for row in range(first, stop):
            own[row] += table[ids[row]]


@Routine
def score_rows(
    works: int, n_outputs: int, values: int, bins: int, n_rows: int, scores: int
) -> None:
    """Write the latest trees' outputs on some `bins`. `values` has one tree after another."""
    for k in range(n_outputs):
        w, own = work_at(works, k), f64(scores + 8 * k * n_rows)
        for first in range(0, n_rows, BLOCK):
            n = smaller(BLOCK, n_rows - first)
            replay(w.moves, w.n_leaves - 1, bins + first, n_rows, n, w.scratch)
            for i in range(n):
                own[first + i] = f64(values)[u8(w.scratch)[i]]
        values += 8 * w.n_leaves
