"""What in a fit would not scale: the share that holds the GIL or runs on one thread.

python benchmarks/serial.py [--rows 100000 1000000]

A fit is laid out for several threads, but one does all the work, and marks the sections that they
would share: `Team.map` over several items, and a tree's jobs of several tasks. Another core looks
at fixed times whether the fit is outside those or holds the GIL. That is Amdahl's serial share.
"""

import argparse
import ctypes
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
import pandas as pd
from speed import race
from speed_rows import synthetic

import plugboost as pb
from plugboost_trees.compiled.intrinsics import address, call, load, store
from plugboost_trees.growth import threads

THREADS = 8
TICK = 400_000  # Nanoseconds between looks.
WAIT = 4000  # Taking a free GIL is quicker than this, and being woken by its holder is slower.
SECONDS = 2

words = np.zeros(32, np.int64)
SHARED, N_JOBS, SEEN, NOW = (address(words) + 8 * i for i in (0, 8, 16, 24))
clock_gettime = ctypes.CDLL(None).clock_gettime
clock_gettime.argtypes, clock_gettime.restype = [ctypes.c_int, ctypes.c_int64], ctypes.c_int
MONOTONIC = time.CLOCK_MONOTONIC


@numba.cfunc("void(int64, int64, int64, int64)")
def run_marked(signals: int, routine: int, work: int, n_tasks: int) -> None:
    store(N_JOBS, load(N_JOBS) + (n_tasks > 1))
    store(SHARED, n_tasks > 1)
    for task in range(n_tasks):
        call(routine, work, task, 0)
    store(SHARED, 0)


@numba.cfunc("int64(int64)")
def look_at(due: int) -> int:
    """Wait without the GIL, note whether the fit is in a shared section, and return the time."""
    now = 0
    while now < due:
        clock_gettime(MONOTONIC, NOW)
        now = load(NOW) * 10**9 + load(NOW + 8)
    store(SEEN, load(SHARED))
    return now


def map_marked(
    _: pb.Team, work: Callable[[Any], Any], items: Sequence[Any], **__: Any
) -> list[Any]:
    before = words[0]
    words[0] = before or len(items) > 1
    results = [work(item) for item in items]
    words[0] = before
    return results


def serial_share(fit: Callable[[], Any]) -> tuple[float, float]:
    """The share of the looks that found serial work, and the shared jobs of a fit."""
    looks: list[bool] = []
    done, clock, look = threading.Event(), time.clock_gettime_ns, look_at.ctypes

    def watch() -> None:
        due = clock(MONOTONIC)
        while not done.is_set():
            due += TICK
            arrived = look(due)
            now = clock(MONOTONIC)
            looks.append(now - arrived > WAIT or not words[16])
            missed = (now - arrived) // TICK  # The GIL was held all that time.
            looks.extend([True] * missed)
            due = max(due + missed * TICK, arrived - TICK // 2)

    with ExitStack() as stack:
        stack.enter_context(patch.object(pb.Team, "map", map_marked))
        stack.enter_context(patch.object(threads, "run_together", run_marked))
        stack.enter_context(patch.object(threads.Crew, "__enter__", lambda _: None))
        fit()
        watcher, n_fits, words[8] = threading.Thread(target=watch), 0, 0
        watcher.start()
        deadline = time.perf_counter() + SECONDS
        while time.perf_counter() < deadline:
            fit()
            n_fits += 1
        done.set()
        watcher.join()
    return float(np.mean(looks)), words[8] / n_fits


def measure(n_rows: int, kind: str, container: Callable[[Any], Any]) -> str:
    X, y = (part[:n_rows] for part in synthetic(n_rows, 28, kind))
    X, make = container(X), pb.BoostingClassifier if kind == "class" else pb.BoostingRegressor
    share, n_jobs = serial_share(lambda: make(n_jobs=THREADS).fit(X, y))
    make(n_jobs=2, n_estimators=2).fit(X, y)
    calls = {"one": lambda: make(n_jobs=1).fit(X, y), "two": lambda: make(n_jobs=2).fit(X, y)}
    one, two = race(calls, 3, most=SECONDS).values()
    table = "array" if container is np.asarray else "frame"
    name = f"{n_rows:,}×28, {make.__name__.removeprefix('Boosting').lower()}, {table}"
    return f"| {name} | {share:.1%} | {n_jobs / 100:.0f} | {one / two:.2f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**5, 10**6])
    sizes = parser.parse_args().rows
    print(
        "| | serial share | synchronisations a tree | speed-up on two threads |\n"
        + "|---" * 4
        + "|"
    )
    for n_rows in sizes:
        for kind in "number", "class":
            for container in np.asarray, pd.DataFrame:
                print(measure(n_rows, kind, container), flush=True)
