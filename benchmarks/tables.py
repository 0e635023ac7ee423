"""Time reading a table for a fit, and predicting one row beside the other boosters.

python benchmarks/tables.py --data FOLDER
"""

import argparse
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble

import plugboost as pb
from plugboost.table.rows import Input
from plugboost.table.schema import Schema


def seconds(work: Callable[[], Any], number: int = 1, repeat: int = 5) -> float:
    work()
    return float(np.median(timeit.repeat(work, number=number, repeat=repeat))) / number


def read(X: Any, y: Any, classify: bool) -> None:
    """What `fit` does with its input before a learner sees it."""
    with pb.Team() as team:
        given = Input.read(X, y)
        schema = Schema.learn(given.source, None, None, None, team)
        given.rows(schema, given.classes(team) if classify else None, fitting=True, team=team)


def contenders(classify: bool) -> list[Any]:
    task = "Classifier" if classify else "Regressor"
    leafwise = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    return [
        getattr(pb, f"Boosting{task}")(),
        getattr(lightgbm, f"LGBM{task}")(verbose=-1),
        getattr(xgboost, f"XGB{task}")(**leafwise, enable_categorical=True),
        getattr(ensemble, f"HistGradientBoosting{task}")(early_stopping=False),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of parquet files")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")

    X = np.random.default_rng(0).random((1_000_000, 28), dtype=np.float32)
    y = X[:, :5].sum(axis=1) > 2.5
    tables = {"array": (X, y), "frame": (pd.DataFrame(X).add_prefix("x"), y)}
    for name in "adult", "flights", "ames":
        frame = pd.read_parquet(folder / f"{name}.parquet")
        tables[name] = frame.drop(columns="target"), frame["target"]

    print("| table | read, ms | of the fit | one row, µs | LightGBM | XGBoost | scikit-learn |")
    print("|---|---|---|---|---|---|---|")
    for name, (X, y) in tables.items():
        classify = len(np.unique(y)) == 2
        models = contenders(classify)
        reading = seconds(partial(read, X, y, classify))
        fitting = seconds(partial(models[0].fit, X, y), repeat=1)
        few = np.unique(y, return_inverse=True)[1][:3000] if classify else y[:3000]
        fitted = [model.fit(X[:3000], few) for model in models]
        one_row = [seconds(partial(model.predict, X[:1]), number=10) for model in fitted]
        cells = [f"{1e3 * reading:.1f}", f"{reading / fitting:.1%}"]
        cells += [f"{1e6 * each:,.0f}" for each in one_row]
        print(f"| {name}, {X.shape[0]:,} x {X.shape[1]} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
