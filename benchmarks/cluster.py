"""Fit time on a local Dask cluster, against lightgbm.dask and one worker; and the exchanges.

python benchmarks/cluster.py [--rows 2000000] [--rounds 100] [--repeats 1] [--no-rivals]
python benchmarks/cluster.py --traffic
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
from distributed import Client, LocalCluster, wait
from sklearn.datasets import make_classification, make_friedman1

import plugboost as pb
from plugboost_dask.memory import reusing_memory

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
    }


def measure(client: Client, args: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    """Each contender's median seconds and test error, after a small fit that warms it up."""
    small = spread(client, 8000)
    for name in names:
        contenders(20)[name].fit(*small)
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


def fit_half(n_rows: int, rounds: int) -> float:
    """The seconds of an ordinary fit on a worker, with the memory settings of a cluster's fit."""
    X, y = make(n_rows // 2, 0)
    with reusing_memory():
        began = time.perf_counter()
        contenders(rounds)["plugboost"].fit(X, y)
        return time.perf_counter() - began


def measure_apart(client: Client, args: argparse.Namespace) -> float:
    """What the machine allows: both workers fit half of the rows at once, with no exchange."""
    seconds = []
    for _ in range(args.repeats):
        fits = [
            client.submit(fit_half, args.rows, args.rounds, workers=[worker], pure=False)
            for worker in client.nthreads()
        ]
        seconds.append(max(client.gather(fits)))
    return float(np.median(seconds))


class Counting(pb.Team):
    """Plays a worker whose peer has no rows, and counts what it would send."""

    size = 2

    def __init__(self) -> None:
        super().__init__(1)
        self.counts: Counter[str] = Counter()

    def sum(self, values: Any) -> Any:
        self.counts.update(exchanges=1, bytes=8 * np.size(values))
        return np.copy(values)[()]

    def gather(self, item: Any) -> list[Any]:
        self.counts.update(exchanges=1, bytes=len(pickle.dumps(item)))
        return [item]


def print_traffic() -> None:
    """Exchanges and bytes a tree: the difference between a fit of 101 rounds and one of 1."""
    X, y = make(50_000, 0)
    chain = 1.0 * (np.arange(20_000)[:, None] % 100 == np.arange(30))
    regressor, classifier = pb.BoostingRegressor, pb.BoostingClassifier
    cases = {
        "the table above, squared error": (regressor, X, y),
        "the same, log loss": (classifier, X, y > np.median(y)),
        "the same, three classes": (classifier, X, np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))),
        "`make_friedman1`": (regressor, *make_friedman1(20_000, noise=1, random_state=0)),
        "`make_classification`": (classifier, *make_classification(20_000, random_state=0)),
        "a chain of 30 splits": (regressor, chain, chain @ np.linspace(1, 2, 30)),
    }
    print("| | exchanges a tree | MB a tree |\n|---|---|---|")
    for name, (estimator, X, y) in cases.items():
        counts = []
        for rounds in 1, 101:
            with Counting() as team:
                model = estimator(n_estimators=rounds).fit_with(team, X, y, None, None)
            counts.append(team.counts)
        extra, n_trees = counts[1] - counts[0], 100 * len(model.ensemble_.start)
        exchanges, size = extra["exchanges"] / n_trees, extra["bytes"] / n_trees / 1e6
        print(f"| {name} | {exchanges:.1f} | {size:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--no-rivals", action="store_true")
    parser.add_argument("--traffic", action="store_true")
    args = parser.parse_args()
    if args.traffic:
        print_traffic()
        return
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
        apart = measure_apart(client, args)
        client.retire_workers(sorted(client.nthreads())[1:])
        results["plugboost, one worker"] = measure(client, args, ["plugboost"])["plugboost"]
    print("| | seconds | over plugboost's | test squared error |\n|---|---|---|---|")
    for name, (seconds, error) in results.items():
        print(f"| {name} | {seconds:.2f} | {seconds / results['plugboost'][0]:.2f} | {error:.4f} |")
    print(f"Two separate fits at once, each on half of the rows: {apart:.2f} s")


if __name__ == "__main__":
    main()
