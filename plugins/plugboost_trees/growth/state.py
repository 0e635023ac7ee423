"""The records that the growing kernels share.

A histogram's *cell* is one int64 that holds the fixed-point sums of gradient and hessian, the
hessian in the low `bits`. One addition updates both, and since integer sums do not depend on
their order, any number of threads or workers grows the same tree.

A category has a cell for each bin. A number's cell ``i`` is the *running* sum of its bins 1 to
``i + 1``, which is the left side of a split; its missing values are what the last cell lacks of
the leaf's total. Both are padded to whole lanes, and both add and subtract cell by cell.
"""

from plugboost_trees.compiled.intrinsics import record, records

# A split: rows of bins up to `bin` go left, and their cells sum to `left`. For a category, the
# bins in `mask` go right. Of equal scores the lowest `rank` wins, which is its feature's. It
# fills two cache lines, as each thread writes its own.
CANDIDATE = record("feature bin missing_right left rank", "gain score", ("mask", "u4", (18,)))

# A leaf's `count` and `total` cover all processes' rows, and `n_own` this one's. `slot` is its
# histogram, or -1. It hangs from the split `parent`, on the right if `is_right`. Its random draws
# go by `key`, which follows from its path, and so not from the order in which leaves were split.
LEAF = record("n_own count total depth slot parent is_right key", "low high")

# `n` splits of a leaf to be scored, each with the cell `moved` added to its left side. A side
# needs a hessian of `least`, and `row` is one row's. `top` is the best of the `scores`.
TRIAL = record("leaf best n moved scores", "gradient hessian low high l2 least row direction top")

# The sampled rows are cut into runs of `w.run`, and dealt to `w.n_shards` shards, one for each
# thread: memory that passes between cores costs more than the sums do. A shard keeps its own list
# of rows, in which each leaf has a span. Float sums go by run, so shards never change them.
SPAN = record("start stop")

# The memory in which one tree grows at a time. A `WORK` record starts with these addresses.
MEMORY = record(
    """
    packed rows rights spans column histograms partials free scratch
    leaves best candidates ranking counts sums magnitudes
    """
)

# What all of a round's trees share. The derivatives' outputs are a `step` of bytes apart.
ROUND = record(
    """
    gradient gradient_step hessian hessian_step constant
    sampled n_sampled leaf_ids label fill seed round splits totals
    """
)

_CHANGING = "steps", "n_slices", "small", "large", "left", "right"
_LEADERS = "n_leaves", "n_free", "n_levels"

# One output's tree: its settings, the addresses of its arrays and routines, and its current job.
WORK = record(
    " ".join(MEMORY.names or ())
    + """
    address output memories this_round signals
    n_outputs n_rows first_row n_columns n_blocks n_wide n_parts n_cells n_features sparse n_slots
    n_threads n_shards shard_rows run scratch_bytes tallies bounds slice_rows
    max_leaves n_nodes max_depth min_rows constrained
    features blocks wide_blocks columns entry_rows entry_bins tables orders
    share measure quantise partition spread label total_leaves sum_block fill peel scan score
    gradient hessian sampled n_sampled leaf_ids seed round
    splits moves levels totals
    n_runs bits exact leaves_only
    """,
    """
    l2 rows_per_event penalty leaf_penalty min_gain chance min_hessian
    reg_alpha reg_lambda min_split_gain min_child_weight max_delta_step
    max_features unit constant typical heaviest_row gradient_scale hessian_scale
    """,
    # What changes with every job has cache lines to itself, as has what only the leader reads.
    ("before", "i8", (8,)),
    *[(name, "i8", ()) for name in _CHANGING],
    ("between", "i8", (8,)),
    *[(name, "i8", ()) for name in _LEADERS],
    ("after", "i8", (8,)),
)

candidate_at, trial_at, round_at = records(CANDIDATE), records(TRIAL), records(ROUND)
leaf_at, span_at, work_at = records(LEAF), records(SPAN), records(WORK)
