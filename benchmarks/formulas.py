"""Losses given only by their value, against LightGBM's built-in objectives.

Both sides get 100 trees of 31 leaves at a rate of 0.1, on the same shuffled folds.

    python benchmarks/formulas.py --data FOLDER
"""

import argparse
import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.model_selection import RepeatedKFold

import plugboost as pb

ENOUGH_TEST_ROWS = 8_000
# By default LightGBM doubles this hessian, and so takes half the steps.
POISSON = {"objective": "poisson", "poisson_max_delta_step": 1e-9}


def l1(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    return np.abs(y - raw)


def l2(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    return (y - raw) ** 2


def huber(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    return special.huber(1.0, y - raw)


def quantile(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    return np.maximum(0.9 * (y - raw), 0.1 * (raw - y))


def poisson(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """Half the deviance, which is 0 for a perfect prediction, so that ratios mean something."""
    return np.exp(raw) - y * raw - y + special.xlogy(y, y)


def log_loss(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    if raw.ndim == 1:
        return np.logaddexp(0, raw) - y * raw
    return np.log(np.exp(raw).sum(axis=1)) - raw[np.arange(len(y)), y]


@dataclass(frozen=True)
class Case:
    """A formula on a table, with the parameters of LightGBM's matching objective."""

    formula: Callable[[np.ndarray, np.ndarray], np.ndarray]
    params: dict[str, Any]
    X: pd.DataFrame
    y: np.ndarray
    offset: np.ndarray | None = None


def cases(name: str, about: dict[str, Any], table: pd.DataFrame) -> Iterator[Case]:
    """The losses that suit one set."""
    X, y = table.drop(columns="target"), table["target"].to_numpy()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    if about["task"] == "regression":
        y = y.astype(float)
        yield Case(l1, {"objective": "l1"}, X, y)
        yield Case(l2, {"objective": "l2"}, X, y)
        yield Case(huber, {"objective": "huber", "alpha": 1.0}, X, stats.zscore(y))
        yield Case(quantile, {"objective": "quantile", "alpha": 0.9}, X, y)
        if name in ("abalone", "bike_hourly"):  # Their targets are counts.
            yield Case(poisson, POISSON, X, y)
    elif about["task"] == "count":
        exposure = X.pop(about["special"]["exposure"]).to_numpy()
        yield Case(poisson, POISSON, X, y.astype(float), np.log(exposure))
    elif about["task"] in ("binary", "multiclass"):
        classes, y = np.unique(y, return_inverse=True)
        many = {"objective": "multiclass", "num_class": len(classes)}
        yield Case(log_loss, many if len(classes) > 2 else {"objective": "binary"}, X, y)


def ours(case: Case, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Raw scores for the test rows."""
    estimator = pb.BoostingClassifier if case.formula is log_loss else pb.BoostingRegressor
    X, offset = (case.X, None) if case.offset is None else (case.X.assign(o=case.offset), "o")
    model = estimator(loss=case.formula, offset=offset, random_state=0)
    return model.fit(X.iloc[train], case.y[train]).predict_raw(X.iloc[test])


def theirs(case: Case, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """LightGBM's raw scores. It fits no start beside an offset, so it is given the best one."""
    y, start = case.y[train], None
    if case.offset is not None:
        start = case.offset + np.log(y.sum() / np.exp(case.offset[train]).sum())
    data = lightgbm.Dataset(
        case.X.iloc[train], y, init_score=None if start is None else start[train]
    )
    model = lightgbm.train(case.params | {"verbose": -1, "seed": 0}, data, 100)
    return model.predict(case.X.iloc[test], raw_score=True) + (0 if start is None else start[test])


def held_out_loss(fit: Callable[..., np.ndarray], case: Case, seed: int) -> float:
    """The mean loss over as many folds as it takes to test on enough rows."""
    values: list[np.ndarray] = []
    for train, test in RepeatedKFold(n_splits=5, n_repeats=4, random_state=seed).split(case.X):
        if sum(map(len, values)) < ENOUGH_TEST_ROWS:
            values.append(case.formula(case.y[test], fit(case, train, test)))
    return float(np.concatenate(values).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="Parquet files and index.json")
    parser.add_argument("--sets", nargs="*", help="only these sets")
    parser.add_argument("--seed", type=int, default=0, help="of the folds")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*unseen in training")
    ratios: dict[str, dict[str, float]] = {}
    for name, about in json.loads((args.data / "index.json").read_text()).items():
        if args.sets and name not in args.sets:
            continue
        for case in cases(name, about, pd.read_parquet(args.data / f"{name}.parquet")):
            ratio = held_out_loss(ours, case, args.seed) / held_out_loss(theirs, case, args.seed)
            ratios.setdefault(case.formula.__name__, {})[name] = ratio
            print(f"{name:16}{case.formula.__name__:10}{ratio:.3f}", flush=True)
    print("\n| loss | sets | geometric mean | best set | worst set |\n|---|---|---|---|---|")
    for loss, own in ratios.items():
        ends = [f"{own[name]:.3f} (`{name}`)" for name in (f(own, key=own.get) for f in (min, max))]
        mean = stats.gmean(list(own.values()))
        print(f"| {loss} | {len(own)} | {mean:.3f} | {' | '.join(ends)} |")


if __name__ == "__main__":
    main()
