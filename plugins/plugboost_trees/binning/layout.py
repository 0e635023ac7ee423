"""How binned rows lie in memory: the records that binning fills and the growing kernels read."""

from plugboost_trees.compiled.intrinsics import record, records

BLOCK_BYTES = 32  # The most bundles in a dense block.
# Tallies of a bundle: 256, and a cache line to keep features out of one set.
STRIDE = 264
# Rows in a task of binning, or of walking.
CHUNK = 16_384

# `cell` is the first of the feature's `n_cells` in a histogram, and `tally` its bundle's first
# tally. There it is the digit ``bin - lowest``, one of `n_digits`, times `weight`: see `bundles`.
# `zero` is the bin of a sparse column's zeros, and `entry` its first in the arrays by column.
# `first` marks a column's first feature, and `rank` is its place in the order of the columns.
# `search` is the routine that splits it, or 0 for the usual scan.
FEATURE = record(
    """
    column categorical n_edges cell n_cells tally lowest n_digits weight
    zero entry monotone first rank allowed search
    """
)

# Features `start` to `stop` are stored and summed together, from this `tally` on. A dense block has
# a row's `n_bytes` bundles side by side, `width` bytes a row. A sparse one is CSR, with the tallies
# to add to as its `data`. A block has at least one feature.
# Where threads outnumber the stored, wide blocks, each is shared `n_parts` ways: a large leaf by
# rows, so that no two threads fetch the same row; a small one by features, as narrower blocks.
BLOCK = record("start stop tally n_bytes data width starts")

feature_at, block_at = records(FEATURE), records(BLOCK)
