"""Threads that share a tree's work, or a round's trees, without returning to Python.

A tree is some hundred jobs of a few microseconds, too short to put a thread to sleep between.
The leader posts a job's tasks and works on them itself; helpers spin, and claim what they can.
The leader waits only for tasks already claimed, so a helper that is late or absent, as on a
busy machine, delays nothing.
"""

from concurrent.futures import Future
from typing import Any

import numpy as np

import plugboost as pb
from plugboost.jit import Routine, inner
from plugboost_trees.compiled.intrinsics import (
    address,
    aligned,
    call,
    i64,
    load,
    relax,
    store,
    swap_if,
    yield_thread,
)

# Byte offsets in the signals. The job is on one cache line, and each task's ticket on its own.
# A ticket holds the last job that finished the task, negated while a thread is at work on it. So a
# helper that slept through a job cannot claim a task of it, nor one of the next with its routine.
POSTED, N_TASKS, ROUTINE, WORK, N_THREADS, BUSY, N_JOBS, TICKETS = 0, 8, 16, 24, 32, 64, 128, 192
SPINS = 256  # Of some 25 ns each, between offers of the processor to other threads.


@Routine
def run_alone(signals: int, routine: int, work: int, n_tasks: int) -> None:
    """Call ``routine(work, task, thread)`` for each task."""
    for task in range(n_tasks):
        call(routine, work, task, 0)


@Routine
def run_together(signals: int, routine: int, work: int, n_tasks: int) -> None:
    """`run_alone`, with whichever helpers are at hand."""
    if n_tasks == 1:
        call(routine, work, 0, 0)
        return
    job = i64(signals + N_JOBS)[0] = i64(signals + N_JOBS)[0] + 1
    store(signals + POSTED, 0)
    store(signals + N_TASKS, n_tasks)
    store(signals + ROUTINE, routine)
    store(signals + WORK, work)
    store(signals + POSTED, job)
    _claim(signals, job, routine, work, n_tasks, 0)
    idle = 0
    for task in range(n_tasks):
        while load(signals + TICKETS + 64 * task) != job:
            idle += 1
            _wait(idle)


@Routine
def _serve(signals: int, thread: int, linger: int) -> None:
    """Help until the leader has rested for `linger` spins."""
    served = idle = 0
    while idle <= SPINS + linger or load(signals + BUSY):
        job, idle = load(signals + POSTED), idle + 1
        if job > served:
            routine, work = load(signals + ROUTINE), load(signals + WORK)
            n_tasks = load(signals + N_TASKS)
            if load(signals + POSTED) == job:  # Else those three may be partly the next job's.
                _claim(signals, job, routine, work, n_tasks, thread)
                served, idle = job, 0
        else:
            _wait(idle)


@inner
def _wait(idle: int) -> None:
    relax()
    if idle % SPINS == 0:
        yield_thread()


@inner
def _claim(signals: int, job: int, routine: int, work: int, n_tasks: int, thread: int) -> None:
    """Do the tasks that are left, from this thread's own share, whose data its cache may hold."""
    task = thread * n_tasks // load(signals + N_THREADS)
    for _ in range(n_tasks):
        ticket = signals + TICKETS + 64 * task
        before = load(ticket)
        if 0 <= before < job and swap_if(ticket, before, -job):
            call(routine, work, task, thread)
            store(ticket, job)
        task = task + 1 if task + 1 < n_tasks else 0


class Crew:
    """A leader's helpers, which stay at hand within a `with` block.

    Attributes:
        run: The routine that sees a job done; its first argument is `signals`.
    """

    def __init__(self, team: pb.Team, n_threads: int, max_tasks: int, linger: int) -> None:
        self._team, self._linger = team, linger
        self._words = aligned((TICKETS + 64 * max_tasks) // 8, np.int64)
        self._words[N_THREADS // 8] = n_threads
        self._helpers: list[Future[Any] | None] = [None] * (n_threads - 1)
        self.signals = address(self._words)
        self.run = run_together if self._helpers else run_alone
        if self._helpers:  # Helpers would otherwise compile it, deaf to Ctrl-C.
            self._serve = _serve.function

    def __enter__(self) -> None:
        self._words[BUSY // 8] = 1
        for thread, helper in enumerate(self._helpers):
            if helper is None or helper.done():
                self._helpers[thread] = self._team.submit(self._help, thread + 1)

    def __exit__(self, *_: object) -> None:
        self._words[BUSY // 8] = 0

    def _help(self, thread: int) -> None:
        """A method, so that the signals outlive a helper that is still spinning."""
        self._serve(self.signals, thread, self._linger)
