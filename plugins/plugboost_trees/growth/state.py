"""The records that the growing kernels share.

A histogram's *cell* is one int64 that holds the fixed-point sums of gradient and hessian, the
hessian in the low `bits`. One addition updates both, and since integer sums do not depend on
their order, any number of threads or workers grows the same tree.
"""

from plugboost_trees.compiled.intrinsics import record, records

# A split: rows of bins up to `bin` go left, and their cells sum to `left`. For a category, the
# bins in `mask` go right. It fills two cache lines, as each thread writes its own.
CANDIDATE = record("feature bin missing_right left", "gain", ("mask", "u4", (22,)))

# A leaf's `count` and `total` cover all processes' rows, and `n_own` this one's. `slot` is its
# histogram, or -1. It hangs from the split `parent`, on the right if `is_right`. Its random draws
# go by `key`, which follows from its path, and so not from the order in which leaves were split.
LEAF = record("n_own count total depth slot parent is_right key", "low high")

# The sampled rows are cut into runs of `w.run`, and dealt to `w.n_shards` shards, one for each
# thread: memory that passes between cores costs more than the sums do. A shard keeps its own list
# of rows, in which each leaf has a span. Float sums go by run, so shards never change them.
SPAN = record("start stop")

_CHANGING = "job", "n_slices", "small", "large", "left", "right", "n_leaves", "n_free", "n_levels"

# One tree's settings, its arrays' addresses, and the job that its threads are working on.
WORK = record(
    """
    n_rows first_row n_columns n_features n_blocks n_wide n_parts n_cells sparse n_slots
    n_threads n_shards shard_rows run linger
    max_leaves n_nodes max_depth min_rows random_thresholds constrained
    features blocks wide_blocks columns entry_rows entry_bins tables
    gradient hessian sampled n_sampled leaf_ids seed round
    packed rows rights spans histograms partials free scratch column
    leaves best candidates ranking splits moves levels counts sums totals signals
    bits exact leaves_only
    """,
    """
    l2 rows_per_event penalty leaf_penalty min_gain min_hessian
    reg_alpha reg_lambda min_split_gain min_child_weight max_delta_step
    max_features unit constant typical heaviest_row gradient_scale hessian_scale
    """,
    ("apart", "i8", (8,)),  # The rest changes with every job, so it has a cache line to itself.
    *[(name, "i8", ()) for name in _CHANGING],
)

candidate_at = records(CANDIDATE)
leaf_at, span_at, work_at = records(LEAF), records(SPAN), records(WORK)
