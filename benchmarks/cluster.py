"""Fit time on a local Dask cluster, against lightgbm.dask, xgboost.dask and one worker.

python benchmarks/cluster.py [--rows 2000000] [--rounds 100] [--repeats 1] [--no-rivals]
"""

import argparse
import logging
import pickle
import time
from collections import Counter
from typing import Any

import dask
import dask.array as da
import lightgbm.dask
import numpy as np
import xgboost.dask
from distributed import Client, LocalCluster, wait
from xgboost.collective import Config

import plugboost as pb

N_COLUMNS, N_PARTITIONS, LOOPBACK = 28, 8, "127.0.0.1"


def make(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, N_COLUMNS), np.float32)
    signal = np.sin(2 * X[:, :8]).sum(axis=1) + X[:, 8] * X[:, 9] + np.abs(X[:, 10:14]).sum(axis=1)
    return X, signal + rng.normal(size=n_rows)


def spread(client: Client, n_rows: int, first_seed: int = 0) -> tuple[da.Array, da.Array]:
    """The table in the cluster's memory, with equally many rows on each worker."""
    workers, size = sorted(client.nthreads()), n_rows // N_PARTITIONS
    Xs, ys = [], []
    for seed in range(first_seed, first_seed + N_PARTITIONS):
        part = dask.delayed(make, nout=2)(size, seed)
        X = da.from_delayed(part[0], (size, N_COLUMNS), np.float32)
        y = da.from_delayed(part[1], (size,), np.float64)
        X, y = client.persist([X, y], workers=[workers[seed % len(workers)]])
        Xs.append(X)
        ys.append(y)
    wait(Xs + ys)
    return da.concatenate(Xs), da.concatenate(ys)


def contenders(rounds: int) -> dict[str, Any]:
    """Each with 31 leaves, 255 bins, 20 rows a leaf, no penalty and one thread a worker."""
    shared = {"n_estimators": rounds, "learning_rate": 0.1, "n_jobs": 1, "random_state": 0}
    return {
        "plugboost": pb.BoostingRegressor(**shared),
        "lightgbm.dask": lightgbm.dask.DaskLGBMRegressor(tree_learner="data", verbose=-1, **shared),
        "xgboost.dask": xgboost.dask.DaskXGBRegressor(
            max_leaves=31,
            max_depth=0,
            grow_policy="lossguide",
            max_bin=255,
            min_child_weight=20,
            reg_lambda=0,
            coll_cfg=Config(tracker_host_ip=LOOPBACK),
            **shared,
        ),
    }


def measure(client: Client, args: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    """Each contender's median seconds and test error, after a small fit that warms it up."""
    small = spread(client, 8000)
    for name in names:
        contenders(2)[name].fit(*small)
    table = spread(client, args.rows)
    models, seconds = contenders(args.rounds), {name: [] for name in names}
    for name in names * args.repeats:
        began = time.perf_counter()
        models[name].fit(*table)
        seconds[name].append(time.perf_counter() - began)
    X_test, y_test = spread(client, 200_000, first_seed=N_PARTITIONS)
    return {
        name: (
            np.median(seconds[name]),
            float(((models[name].predict(X_test) - y_test) ** 2).mean()),
        )
        for name in names
    }


class Counting(pb.Team):
    """Plays one of two workers that hold the same rows, and counts what it would send."""

    size = 2

    def __init__(self) -> None:
        super().__init__(1)
        self.counts: Counter[str] = Counter()

    def sum(self, values: Any) -> Any:
        self.counts.update(exchanges=1, bytes=8 * np.size(values))
        return 2 * values

    def gather(self, item: Any) -> list[Any]:
        self.counts.update(exchanges=2, bytes=8 * self.size + self.size * len(pickle.dumps(item)))
        return [item, item]


def traffic() -> dict[str, float]:
    """Exchanges and bytes a tree: the difference between a fit of 110 rounds and one of 10."""
    counts = []
    for rounds in (10, 110):
        with Counting() as team:
            pb.BoostingRegressor(n_estimators=rounds).fit_with(team, *make(50_000, 0), None, None)
        counts.append(team.counts)
    return {name: count / 100 for name, count in (counts[1] - counts[0]).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--no-rivals", action="store_true")
    args = parser.parse_args()
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            worker_dashboard_address=f"{LOOPBACK}:0",
            memory_limit=0,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        results = measure(client, args, ["plugboost"] if args.no_rivals else list(contenders(0)))
        client.retire_workers(sorted(client.nthreads())[1:])
        results["plugboost, one worker"] = measure(client, args, ["plugboost"])["plugboost"]
    print("| | seconds | over plugboost's | test squared error |\n|---|---|---|---|")
    for name, (seconds, error) in results.items():
        print(f"| {name} | {seconds:.2f} | {seconds / results['plugboost'][0]:.2f} | {error:.4f} |")
    print("A tree: {exchanges:.1f} exchanges of {bytes:,.0f} bytes in all.".format(**traffic()))


if __name__ == "__main__":
    main()
