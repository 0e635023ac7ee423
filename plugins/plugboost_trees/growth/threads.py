"""Threads that share one tree's work without returning to Python.

A tree is some hundred jobs of a few microseconds, too short to put a thread to sleep between.
The leader posts a job's tasks and works on them itself; helpers spin, and claim what they can.
The leader waits only for tasks already claimed, so a helper that is late or absent, as on a
busy machine, delays nothing.
"""

from typing import Any

from plugboost.jit import inner
from plugboost_trees.binning.layout import block_at, feature_at
from plugboost_trees.compiled.intrinsics import i64, increment, load, store, swap_if, yield_thread
from plugboost_trees.growth import histograms
from plugboost_trees.growth.splitting import scan
from plugboost_trees.growth.state import candidate_at, leaf_at

MEASURE, QUANTISE, PARTITION, LABEL, TOTAL = range(5)
FILL, FILL_AND_SCAN, MERGE, MERGE_AND_SCAN, SCAN = range(5, 10)

# Byte offsets in `w.signals`, a cache line apart. A task's ticket holds the job's number until
# a thread claims it, so a helper that slept through a job cannot claim a task of the next.
POSTED, N_TASKS, BUSY, DONE, TICKETS = 0, 8, 16, 64, 128
SCRATCH_BYTES = 8 * 1536
SPINS = 2000


@inner
def run(w: Any, job: int, n_tasks: int, thread: int) -> None:
    """As the leader (thread 0), see a job done. As a helper, serve until the leader rests."""
    signals, number, idle = w.signals, 0, 0
    if not thread:
        w.job, number = job, load(signals + POSTED) + 1
        store(signals + DONE, 0)
        for task in range(n_tasks):
            store(signals + TICKETS + 64 * task, number)
        if n_tasks > 1:
            store(signals + N_TASKS, n_tasks)
            store(signals + POSTED, number)
    while True:
        while thread and load(signals + POSTED) == number:
            idle += 1
            if idle > SPINS:
                if not load(signals + BUSY) and idle > SPINS + w.linger:
                    return
                yield_thread()
        if thread:
            number, idle = load(signals + POSTED), 0
            n_tasks = load(signals + N_TASKS)
        # Each thread begins with its own share, whose data its cache may still hold.
        first = thread * n_tasks // w.n_threads
        for turn in range(n_tasks):
            task = (first + turn) % n_tasks
            ticket = signals + TICKETS + 64 * task
            if load(ticket) == number and swap_if(ticket, number, 0):
                _do(w, task, w.scratch + SCRATCH_BYTES * thread)
                increment(signals + DONE)
        if not thread:
            while load(signals + DONE) < n_tasks:
                idle += 1
                if idle > SPINS:
                    yield_thread()
            return


@inner
def _do(w: Any, task: int, scratch: int) -> None:
    job = w.job
    if job == MEASURE:
        histograms.measure(w, task)
    elif job == QUANTISE:
        histograms.quantise(w, task)
    elif job == LABEL:
        histograms.label(w, task)
    elif job == TOTAL:
        histograms.total_leaves(w, task)
    elif job == PARTITION:
        histograms.partition(w, task)
    else:
        small = leaf_at(w.leaves, w.small)
        histogram = w.histograms + 8 * w.n_cells * small.slot
        if job <= FILL_AND_SCAN:
            part = task // w.n_wide if job == FILL else 0
            block = (
                block_at(w.wide_blocks, task % w.n_wide)
                if job == FILL
                else block_at(w.blocks, task)
            )
            own = w.partials + 8 * w.n_cells * (part - 1) if part else histogram
            histograms.clear(w, block, own)
            for shard in range(
                w.n_shards * part // w.n_slices, w.n_shards * (part + 1) // w.n_slices
            ):
                span = histograms.span_of(w, shard, w.small)
                histograms.fill(w, block, span.start, span.stop, own, scratch)
        if job == FILL:
            return
        _complete(w, task, small, histogram)
        if job == MERGE:
            return
        for side in range(2 if w.large >= 0 else 1):
            leaf = leaf_at(w.leaves, w.large if side else w.small)
            best = candidate_at(w.candidates, 2 * task + side)
            scan(w, task, leaf, leaf.key, best, scratch)


@inner
def _complete(w: Any, block: int, small: Any, histogram: int) -> None:
    """Add up the slices' histograms; then get the larger sibling's by taking from the parent's."""
    b, job = block_at(w.blocks, block), w.job
    for feature in range(b.start, b.stop):
        f = feature_at(w.features, feature)
        cells, n = i64(histogram + 8 * f.cell), f.n_edges + 2
        for part in range(w.n_slices - 1 if job != SCAN else 0):
            other = i64(w.partials + 8 * (w.n_cells * part + f.cell))
            for i in range(n):
                cells[i] += other[i]
        if job == MERGE:
            continue
        if w.sparse:  # The zeros are whatever the stored entries leave over.
            rest = small.total
            for i in range(n):
                rest -= cells[i]
            cells[f.zero] += rest
        if w.large >= 0:
            parent = i64(w.histograms + 8 * (w.n_cells * leaf_at(w.leaves, w.large).slot + f.cell))
            for i in range(n):
                parent[i] -= cells[i]
