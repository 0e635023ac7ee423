"""Start-up time, peak memory and scaling.

python benchmarks/footprint.py [--only start memory scaling]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from speed import race
from speed_rows import synthetic

import plugboost as pb

MODELS = {
    "plugboost": "from plugboost import BoostingRegressor; model = BoostingRegressor()",
    "lightgbm": "from lightgbm import LGBMRegressor; model = LGBMRegressor(verbose=-1)",
}
FIT = """
import resource, numpy as np
{model}
X = np.random.default_rng(0).standard_normal(({rows}, 28), dtype=np.float32)
y = X[:, 0] * X[:, 1] + np.sin(X[:, 2])
model.fit(X[:1000], y[:1000]).predict(X[:1000])
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
if len(X) > 1000:
    model.fit(X, y)
print(before // 1024, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def fit_in_new_process(name: str, rows: int, **environment: str) -> str:
    code = FIT.format(model=MODELS[name], rows=rows)
    return subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | environment, text=True
    )


def start() -> None:
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        fit_in_new_process("plugboost", 1000, NUMBA_CACHE_DIR=cache)
        print(f"first process ever, which compiles: {time.perf_counter() - began:.1f} s")
        calls = {n: lambda n=n: fit_in_new_process(n, 1000, NUMBA_CACHE_DIR=cache) for n in MODELS}
        ours, theirs = race(calls, 5).values()
    print(
        f"new process, 1,000 rows: {ours:.2f} s, LightGBM {theirs:.2f} s, ratio {ours / theirs:.2f}"
    )


def memory() -> None:
    fit_in_new_process("plugboost", 1000)
    for name in MODELS:
        before, peak = fit_in_new_process(name, 10**6).split()
        print(f"peak memory at 1M×28 float32, {name}: {peak} MB, {before} MB after a small fit")


def scaling() -> None:
    base = {"rows": 10**5, "columns": 28, "rounds": 100, "outputs": 1}
    changes = [
        {},
        {"rows": 10**6},
        {"rows": 10**7},
        {"columns": 280},
        {"rounds": 5000},
        {"outputs": 10},
    ]
    for change in changes:
        rows, columns, rounds, outputs = (base | change).values()
        X, y = (part[:rows] for part in synthetic(rows, columns, "number"))
        y = y if outputs == 1 else y[:, None] + X[:, :outputs]
        model = pb.BoostingRegressor(n_estimators=rounds)
        seconds = race({"fit": lambda: model.fit(X, y)}, 1 if change else 3)["fit"]  # noqa: B023
        cost = seconds / np.prod([rows, columns, rounds, outputs], dtype=float) * 1e9
        print(
            f"{change or base}: {seconds:.2f} s, {cost:.2f} ns a cell, round and output", flush=True
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, memory, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    for name in parser.parse_args().only:
        parts[name]()
