"""Training time of the wrapped libraries over their own, at equal settings under squared error.

python benchmarks/wrappers.py [--rows 100000] [--only lightgbm]
"""

import argparse
import time
from typing import Any

import lightgbm
import numpy as np
import xgboost
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import plugboost as pb

PAIRS = {
    "lightgbm": ("lightgbm", lightgbm.LGBMRegressor(verbose=-1)),
    "xgboost": (
        "xgboost",
        xgboost.XGBRegressor(
            n_estimators=100,
            learning_rate=0.1,
            grow_policy="lossguide",
            max_leaves=31,
            max_depth=0,
            max_bin=255,
            min_child_weight=20,
            reg_lambda=0,
        ),
    ),
    "sklearn": (DecisionTreeRegressor(max_depth=3), GradientBoostingRegressor()),
}


def seconds(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[5000, 100_000])
    parser.add_argument("--only", nargs="+", choices=PAIRS, default=["lightgbm", "xgboost"])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("| library | rows x columns | native, s | wrapped, s | ratio | largest difference |")
    print("|---|---|---|---|---|---|")
    for n_rows in args.rows:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, 28))
        y = np.sin(X[:, :8]).sum(axis=1) + X[:, 8] * X[:, 9] + rng.normal(size=n_rows)
        for name in args.only:
            learner, native = PAIRS[name]
            models = native, pb.BoostingRegressor(base_estimator=learner)
            for model in models:
                clone(model).set_params(n_estimators=2).fit(X[:1000], y[:1000])
            runs = [[seconds(model, X, y) for model in models] for _ in range(args.repeats)]
            theirs, ours = np.min(runs, axis=0)
            gap = np.abs(models[0].predict(X) - models[1].predict(X)).max()
            cells = f"{theirs:.2f} | {ours:.2f} | {ours / theirs:.2f} | {gap:.0e}"
            print(f"| {name} | {n_rows:,} x 28 | {cells} |", flush=True)


if __name__ == "__main__":
    main()
