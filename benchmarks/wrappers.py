"""Training time of the wrapped libraries over their own, at equal settings.

python benchmarks/wrappers.py [--data FOLDER] [--rows 100000] [--only lightgbm] [--threads 1]
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble
from sklearn.base import clone
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb

FRAMES = ["ames", "diamonds", "adult", "satimage"]
XGBOOST = {"max_leaves": 31, "max_bin": 255, "min_child_weight": 1, "reg_lambda": 1}


def pair(library: str, task: str, threads: int) -> tuple[Any, Any]:
    """The library's own estimator, and ours with its trees."""
    loss, learner = None, library
    if library == "lightgbm":
        native = getattr(lightgbm, f"LGBM{task}")(verbose=-1, n_jobs=threads)
    elif library == "xgboost":
        native = getattr(xgboost, f"XGB{task}")(
            **XGBOOST, n_estimators=100, learning_rate=0.1, grow_policy="lossguide", max_depth=0,
            enable_categorical=True, n_jobs=threads,
        )  # fmt: skip
        learner = f"xgboost({', '.join(f'{name}={value}' for name, value in XGBOOST.items())})"
        loss = "log_loss(damping=2)" if task == "Classifier" else None
    else:
        native = getattr(ensemble, f"GradientBoosting{task}")()
        learner = DecisionTreeRegressor(max_depth=3)
    return native, getattr(pb, f"Boosting{task}")(loss, learner, n_jobs=threads)


def tables(args: argparse.Namespace) -> Iterator[tuple[str, Any, np.ndarray, str]]:
    for n_rows in args.rows:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, 28))
        y = np.sin(X[:, :8]).sum(axis=1) + X[:, 8] * X[:, 9] + rng.normal(size=n_rows)
        yield "synthetic", X, y, "Regressor"
    for name in args.frames if args.data else ():
        frame = pd.read_parquet(args.data / f"{name}.parquet")
        X, y = frame.drop(columns="target"), frame["target"].to_numpy()
        if json.loads((args.data / "index.json").read_text())[name]["task"] == "regression":
            yield name, X, y, "Regressor"
        else:
            classes, y = np.unique(y, return_inverse=True)
            yield f"{name}, {len(classes)} classes", X, y, "Classifier"


def seconds(model: Any, X: Any, y: np.ndarray) -> float:
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of parquet files, with index.json")
    parser.add_argument("--frames", nargs="*", default=FRAMES)
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 5000, 100_000])
    parser.add_argument("--only", nargs="+", choices=["lightgbm", "xgboost", "sklearn"])
    parser.add_argument("--threads", type=int, default=pb.Team().n_threads)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    libraries = args.only or ["lightgbm", "xgboost"]
    print("| table | rows × columns |", *(f"{name}, s | wrapped |" for name in libraries))
    print("|---|---|" + "---|---|" * len(libraries))
    for name, X, y, task in tables(args):
        cells = [name, f"{X.shape[0]:,} × {X.shape[1]}"]
        for library in libraries:
            models = pair(library, task, args.threads)
            for model in models:
                clone(model).set_params(n_estimators=2).fit(X, y)
            runs = [[seconds(model, X, y) for model in models] for _ in range(args.repeats)]
            theirs, ours = np.min(runs, axis=0)
            cells += [f"{theirs:.2f}", f"{ours / theirs:.2f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
