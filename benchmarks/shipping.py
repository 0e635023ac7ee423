"""Explanations and constraints against LightGBM, and what model files and ONNX graphs cost.

python benchmarks/shipping.py {explain,constraints,files} [--data FOLDER]
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold

import plugboost as pb

CONSTRAINTS = {
    "adult": {"education_num": 1, "capital_gain": 1, "hours_per_week": 1},
    "california": {"median_income": 1, "housing_median_age": 1, "population": -1},
    "diamonds": {"carat": 1, "x": 1, "y": 1, "z": 1},
    "power_plant": {"temperature": -1, "exhaust_vacuum": -1},
    "concrete": {"cement": 1, "water": -1, "age": 1},
}


def timed(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds, and the result."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return float(np.median(times)), result


def read(folder: Path, name: str) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=0)[:20_000]
    return table.drop(columns="target"), table["target"]


def explain(_: Path) -> None:
    """The same trees on both sides, through the wrapped library."""
    X, y = make_friedman1(20_000, 28, noise=1, random_state=0)
    rows = X[:10_000]
    print("| trees x leaves | plugboost (s) | LightGBM (s) | ratio | largest difference |")
    for n_trees, n_leaves in [(100, 7), (100, 31), (10, 255), (3, 1023)]:
        params = {"num_leaves": n_leaves, "min_data_in_leaf": 10, "verbose": -1}
        theirs = lightgbm.train(params, lightgbm.Dataset(X, y), n_trees)
        learner = f"lightgbm(max_leaves={n_leaves}, min_samples_leaf=10, l2=0)"
        ours = pb.BoostingRegressor(base_estimator=learner, n_estimators=n_trees).fit(X, y)
        ours.explain(rows[:1])
        fast, found = timed(partial(ours.explain, rows), 3)
        slow, expected = timed(partial(theirs.predict, rows, pred_contrib=True))
        error = np.abs(found.values - expected[:, :-1]).max()
        times = f"{fast:.3f} | {slow:.2f} | {slow / fast:.0f}"
        print(f"| {n_trees} x {n_leaves} | {times} | {error:.0e} |")


def constraints(folder: Path) -> None:
    """Three-fold test loss at both libraries' defaults."""
    print("| data | constrained | plugboost | LightGBM | ratio |")
    for name, monotone in CONSTRAINTS.items():
        X, y = read(folder, name)
        binary = y.nunique() == 2
        ours = (pb.BoostingClassifier if binary else pb.BoostingRegressor)(monotone=monotone)
        theirs = (lightgbm.LGBMClassifier if binary else lightgbm.LGBMRegressor)(
            monotone_constraints=[monotone.get(column, 0) for column in X], verbose=-1
        )
        losses = np.zeros(2)
        for train, test in KFold(3).split(X):
            for place, model in enumerate([ours.set_params(random_state=0), theirs]):
                model.fit(X.iloc[train], y.iloc[train])
                answer = (model.predict_proba if binary else model.predict)(X.iloc[test])
                losses[place] += (log_loss if binary else mean_squared_error)(y.iloc[test], answer)
        cells = " | ".join(f"{loss / 3:.4g}" for loss in losses)
        print(f"| {name} | {', '.join(monotone)} | {cells} | {losses[0] / losses[1]:.3f} |")


def files(_: Path) -> None:
    X, y = make_friedman1(5000, 28, noise=1, random_state=0)
    models = {
        "100 trees": pb.BoostingRegressor(),
        "CV mix": pb.BoostingRegressorCV(n_estimators=100),
    }
    print("| model | steps | file (kB) | save (ms) | load (ms) | ONNX (kB) | ONNX difference |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.plugboost"
        for name, model in models.items():
            model.set_params(random_state=0).fit(X, y)
            save = timed(partial(model.save, path), 3)[0]
            load = timed(lambda: pb.load(path), 3)[0]
            graph = model.to_onnx().SerializeToString()
            found = onnxruntime.InferenceSession(graph).run(None, {"X": X})[0]
            print(
                f"| {name} | {len(model.ensemble_.terms)} | {path.stat().st_size / 1e3:,.0f} "
                f"| {save * 1e3:.0f} | {load * 1e3:.0f} | {len(graph) / 1e3:,.0f} "
                f"| {np.abs(found - model.predict(X)).max():.0e} |"
            )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (explain, constraints, files)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--data", type=Path, help="a folder of Parquet files with a column target")
    arguments = parser.parse_args()
    if arguments.data is None and arguments.job == "constraints":
        parser.error(f"{arguments.job} needs --data")
    warnings.filterwarnings("ignore", "Column .* unseen")
    jobs[arguments.job](arguments.data)
