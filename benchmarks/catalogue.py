"""Survival and ranking accuracy, and the speed of Poisson and ranking fits, beside the peers.

Every model has 100 trees at rate 0.1.

    python benchmarks/catalogue.py --data DATA [survival] [ranking] [speed]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.model_selection import GroupKFold, RepeatedKFold

import plugboost as pb

UNDAMPED_POISSON = {"objective": "poisson", "poisson_max_delta_step": 1e-9}


def show(title: str, scores: dict[str, list[float]]) -> None:
    """Each mean, and how far plugboost is ahead of it, with that gap's error over the folds."""
    print(title)
    for name, own in scores.items():
        gaps = np.subtract(scores["plugboost"], own)
        gap = f"plugboost {gaps.mean():+.4f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.4f}"
        print(f"  {name:28}{np.mean(own):.4f}  {gap if name != 'plugboost' else ''}")


def survival(data: Path, repeats: int) -> None:
    table = pd.read_parquet(data / "flchain.parquet")
    X, y = table.drop(columns=["target", "event"]), table[["target", "event"]].to_numpy(float)
    dummies = pd.get_dummies(X, drop_first=True).to_numpy(float)
    signed = (y[:, 0] + 1) * (2 * y[:, 1] - 1)  # XGBoost marks censoring by a negative time.
    shapes = {
        "XGBoost, depth 6": {"max_depth": 6},
        "XGBoost, 31 leaves": {"max_depth": 0, "max_leaves": 31, "grow_policy": "lossguide"},
        "XGBoost, depth 3": {"max_depth": 3},
    }
    trees = {"plugboost": "tree", "plugboost, depth 3": "tree(max_depth=3)"}
    c_index, scores = pb.registry.resolve("metric", "c_index"), dict[str, list[float]]()
    for train, test in RepeatedKFold(n_splits=5, n_repeats=repeats, random_state=0).split(X):
        for name, tree in trees.items():
            model = pb.BoostingRegressor("cox", tree, random_state=0).fit(X.iloc[train], y[train])
            scores.setdefault(name, []).append(c_index.value(y[test], model.predict(X.iloc[test])))
        for name, shape in shapes.items():
            peer = xgboost.XGBRegressor(objective="survival:cox", learning_rate=0.1, **shape)
            risk = peer.fit(dummies[train], signed[train]).predict(dummies[test])
            scores.setdefault(name, []).append(c_index.value(y[test], risk))
    show("flchain, concordance", scores)


def rankers(query: np.ndarray, X: np.ndarray, y: np.ndarray) -> dict[str, Callable[[], Any]]:
    """Functions that fit each library's ranker. The rows of a query must be together."""
    ours, sizes = np.column_stack([X, query]), np.unique(query, return_counts=True)[1]
    return {
        "plugboost": lambda: pb.BoostingRanker(group=X.shape[1], random_state=0).fit(ours, y),
        "LightGBM": lambda: lightgbm.LGBMRanker(verbose=-1).fit(X, y, group=sizes),
    }


def queries(data: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = pd.read_parquet(data / "lgbm_rank.parquet").sort_values("query", kind="stable")
    return (
        table.pop("query").to_numpy(),
        table.drop(columns="target").to_numpy(),
        table["target"].to_numpy(),
    )


def ranking(data: Path, repeats: int) -> None:
    query, X, y = queries(data)
    ndcg, scores = pb.registry.resolve("metric", "ndcg(k=10)"), dict[str, list[float]]()
    for seed in range(repeats):
        for train, test in GroupKFold(5, shuffle=True, random_state=seed).split(X, y, query):
            tables = {"plugboost": np.column_stack([X, query]), "LightGBM": X}
            for name, fit in rankers(query[train], X[train], y[train]).items():
                found = fit().predict(tables[name][test])
                scores.setdefault(name, []).append(ndcg.value(y[test], found, query[test]))
    show("lgbm_rank, NDCG@10", scores)


def counters(X: Any, y: Any) -> dict[str, Callable[[], Any]]:
    return {
        "plugboost": lambda: pb.BoostingRegressor("poisson", random_state=0).fit(X, y),
        "LightGBM": lambda: lightgbm.LGBMRegressor(**UNDAMPED_POISSON, verbose=-1).fit(X, y),
    }


def speed(data: Path, repeats: int) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 28))
    signal = X[:, :8].sum(axis=1) / 4 + np.sin(X[:, 8] * X[:, 9]) / 2
    grades = np.digitize(signal + rng.normal(size=len(X)) / 2, [0, 0.8, 1.4, 2])
    claims = pd.read_parquet(data / "car_claims.parquet")
    jobs = {
        "Poisson, 100,000 x 28": counters(X, rng.poisson(np.exp(signal))),
        "Poisson, car_claims": counters(claims.drop(columns="target"), claims["target"]),
        "ranking, 100,000 x 28, queries of 20": rankers(np.arange(len(X)) // 20, X, grades),
        "ranking, 100,000 x 28, queries of 100": rankers(np.arange(len(X)) // 100, X, grades),
        "ranking, lgbm_rank": rankers(*queries(data)),
    }
    print(f"fit seconds, best of {repeats}: plugboost, LightGBM, ratio")
    for title, fits in jobs.items():
        fits["plugboost"]()  # Loads the compiled code.
        times = [[seconds(fit) for fit in fits.values()] for _ in range(repeats)]
        ours, theirs = np.min(times, axis=0)
        print(f"  {title:40}{ours:6.2f}{theirs:6.2f}{theirs / ours:6.1f}x")


def seconds(fit: Callable[[], Any]) -> float:
    began = time.perf_counter()
    fit()
    return time.perf_counter() - began


if __name__ == "__main__":
    parts = {"survival": survival, "ranking": ranking, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--data", type=Path, required=True, help="the folder of Parquet files")
    parser.add_argument("--repeats", type=int, default=3, help="of five folds, or of a timing")
    options = parser.parse_args()
    pb.check_names(options.parts, parts, "part")
    for part in options.parts:
        parts[part](options.data, options.repeats)
