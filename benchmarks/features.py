"""What each feature costs beside a plain model, in milliseconds of CPU time on one thread.

python benchmarks/features.py [--table KIND] [--rows N] [--only TEXT ...] ...

To see whether time grows faster than the job, give one of the sizes ten times its default.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import xgboost
from scipy import sparse
from threadpoolctl import threadpool_limits

import plugboost as pb
from plugboost.cli import main as command

SIZES = {"rows": 10_000, "columns": 10, "levels": 10, "classes": 5, "rounds": 50, "times": 20}
TURNS, ENOUGH_SECONDS = 5, 0.3  # The best of several turns counts, but slow calls get only two.
EXPLAINED_ROWS = 100


@dataclass
class Case:
    """A fitted model, its table, and a file for it."""

    model: Any
    X: Any
    y: np.ndarray
    path: Path
    sizes: argparse.Namespace


Methods = dict[str, Callable[[Case], object]]


@dataclass
class Feature:
    """The kind of its target, the estimator's parameters, and the methods that only it has."""

    target: str
    params: dict[str, Any] = field(default_factory=dict)
    methods: Methods = field(default_factory=dict)


def table(sizes: argparse.Namespace) -> tuple[Any, dict[str, np.ndarray]]:
    """Numbers and a last column of levels, and a target of each kind."""
    rng, n = np.random.default_rng(0), sizes.rows
    X = rng.normal(size=(n, sizes.columns))
    X[:, -1] = level = rng.integers(sizes.levels, size=n)
    if sizes.table == "sparse":
        X *= rng.random(X.shape) < 0.2
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] + np.sin(level) + rng.normal(0, 0.5, n)
    targets = {
        "number": y,
        "count": rng.poisson(np.exp(np.tanh(y))),
        "time": np.column_stack([np.exp(y / 2), rng.random(n) < 0.7]),
        "class": y.argsort().argsort() * sizes.classes // n,
        "labels": (y[:, None] + rng.normal(size=(n, sizes.classes)) > 0).astype(int),
    }
    if sizes.table in ("array", "sparse"):
        return X if sizes.table == "array" else sparse.csr_array(X), targets
    columns = {f"x{i}": x for i, x in enumerate(X.T[:-1])} | {"shop": [f"s{i}" for i in level]}
    if sizes.table == "polars":
        return pl.DataFrame(columns).cast({"shop": pl.Categorical}), targets
    return pd.DataFrame(columns).astype({"shop": "category"}), targets


def late_fee(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    return np.abs(y - raw) + 2 * (raw < y)


def one_more_round(case: Case) -> None:
    case.model.set_params(warm_start=True, n_estimators=case.model.n_estimators + 1)
    case.model.fit(case.X, case.y)


def survival(case: Case) -> np.ndarray:
    return case.model.predict_survival(case.X, np.linspace(0.1, 3, case.sizes.times))


def calibrate(case: Case) -> None:
    case.model.calibrate(case.X, case.y)


COMMON: Methods = {
    "predict": lambda c: c.model.predict(c.X),
    "one row": lambda c: c.model.predict(c.X[:1]),
    "staged": lambda c: deque(c.model.iter_predict(c.X), 0),
    "explain": lambda c: c.model.explain(c.X[:EXPLAINED_ROWS]),
    "save": lambda c: c.model.save(c.path),
    "load": lambda c: pb.load(c.path),
    "ONNX": lambda c: c.model.to_onnx(),
}
FEATURES = {
    "plain": Feature("number", {}, {
        "apply": lambda c: c.model.apply(c.X),
        "trees_frame": lambda c: c.model.trees_frame(),
        "to_lightgbm": lambda c: c.model.to_lightgbm(),
    }),
    "a schedule": Feature("number", {"learning_rate": lambda round: 3 / (20 + round)}, {
        "a warm start's round": one_more_round,
    }),
    "`gradient` sampler": Feature("number", {"sampler": "gradient", "row_sampling": 0.3}, {
        "calibrate": calibrate,
        "predict_interval": lambda c: c.model.predict_interval(c.X),
    }),
    "a cost with a jump": Feature("number", {"loss": late_fee}),
    "`normal`": Feature("number", {"loss": "normal"}),
    "with `outputs=`": Feature("number", {
        "loss": "normal", "base_estimator": ["tree(outputs=[0])", "linear(outputs=[1])"],
    }),
    "`negative_binomial`": Feature("count", {"loss": "negative_binomial"}),
    "`aft`": Feature("time", {"loss": "aft"}, {"predict_survival": survival}),
    "`cox`": Feature("time", {"loss": "cox"}, {"predict_survival": survival}),
    "`class_weight`": Feature("class", {"class_weight": "balanced"}, {
        "calibrate": calibrate,
        "predict_set": lambda c: c.model.predict_set(c.X),
    }),
    "`ordinal`": Feature("class", {"loss": "ordinal"}),
    "multilabel": Feature("labels"),
    **{
        f"`{name}`": Feature("number", {"base_estimator": name})
        for name in ("symmetric", "network", "combined", "encoded", "cyclic")
    },
    "`interactions=3`": Feature("number", {"interactions": 3}, {
        "tables": lambda c: dict(c.model.tables()),
    }),
}  # fmt: skip


def milliseconds(call: Callable[[], object]) -> str:
    """The best of a few turns, of which the first may compile."""
    seconds: list[float] = []
    while len(seconds) < TURNS and sum(seconds[1:]) < ENOUGH_SECONDS:
        began = time.process_time()
        try:
            call()
        except ValueError:
            return "refused"
        seconds.append(time.process_time() - began)
    least = 1000 * min(seconds)
    return f"{least:,.0f}" if least >= 10 else f"{least:.2g}"


def measure(feature: Feature, case: Case) -> list[str]:
    kind = pb.BoostingClassifier if feature.target in ("class", "labels") else pb.BoostingRegressor
    case.model = kind(n_estimators=case.sizes.rounds, n_jobs=1, random_state=0, **feature.params)
    fit = milliseconds(partial(case.model.fit, case.X, case.y))
    if fit == "refused":
        return [fit]
    common = [milliseconds(partial(call, case)) for call in COMMON.values()]
    own = [f"{name} {milliseconds(partial(call, case))}" for name, call in feature.methods.items()]
    return [fit, *common, ", ".join(own)]


def run(arguments: str) -> None:
    if command(arguments.split()):
        raise RuntimeError(f"plugboost {arguments} failed.")


def from_outside(case: Case) -> dict[str, str]:
    """Importing other libraries' models of the same size, and the command line on a CSV file."""
    size = {"n_estimators": case.sizes.rounds, "n_jobs": 1}
    light = lightgbm.LGBMRegressor(verbose=-1, **size).fit(case.X, case.y)
    extreme = xgboost.XGBRegressor(max_depth=5, **size).fit(case.X, case.y)
    csv, out = case.path.with_suffix(".csv"), case.path.with_name("out.csv")
    pd.DataFrame(case.X).add_prefix("x").assign(y=case.y).to_csv(csv, index=False)
    fit = f"fit {csv} --target y --rounds {case.sizes.rounds} --threads 1 --out {case.path}"
    calls = {
        "from_lightgbm": partial(pb.from_lightgbm, light),
        "from_xgboost": partial(pb.from_xgboost, extreme),
        "plugboost fit": partial(run, fit),
        "plugboost predict": partial(run, f"predict {case.path} {csv} --out {out}"),
    }
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return {name: milliseconds(call) for name, call in calls.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=["array", "pandas", "polars", "sparse"], default="array")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the features' names")
    for name, size in SIZES.items():
        parser.add_argument(f"--{name}", type=int, default=size)
    sizes = parser.parse_args()
    warnings.simplefilter("ignore")
    X, targets = table(sizes)
    print("| ms | fit |", " | ".join(COMMON), "| other methods |\n" + "|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        path = Path(folder) / "model.pb"
        for name, feature in FEATURES.items():
            if any(text in name for text in sizes.only):
                cells = measure(feature, Case(None, X, targets[feature.target], path, sizes))
                print("|", " | ".join([name, *cells]), "|", flush=True)
        if sizes.only == [""] and sizes.table == "array":
            found = from_outside(Case(None, X, targets["number"], path, sizes))
            print("", ", ".join(f"`{name}` {time}" for name, time in found.items()), sep="\n")


if __name__ == "__main__":
    main()
