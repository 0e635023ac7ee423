"""Costs with jumps, plateaus and long tails, against the best of LightGBM's built-in objectives.

Both sides fit 100 trees of 31 leaves at a rate of 0.1 on half of a set's rows. A quarter chooses
LightGBM's objective for each cost, and the last quarter tests.

    python benchmarks/costs.py --data FOLDER
    python benchmarks/costs.py --data FOLDER --speed
"""

import argparse
import timeit
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import lightgbm
import numpy as np
import pandas as pd
from scipy import stats

import plugboost as pb

Cost = Callable[[np.ndarray, np.ndarray], np.ndarray]

MAX_ROWS = 16_000
ENOUGH_TEST_ROWS, MAX_SPLITS = 1500, 4
LEVELS = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99]
DESIGN_SETS = ["concrete", "bike_hourly", "abalone", "diamonds", "kin8nm", "california"]
DESIGN_SETS += ["wine_red"]
HELD_BACK_SETS = ["energy", "power_plant", "protein", "ames", "flights"]


def pinball(alpha: float) -> Cost:
    return lambda y, p: np.maximum(alpha * (y - p), (alpha - 1) * (y - p))


def design_costs(s: float) -> dict[str, Cost]:
    """The costs that the method was designed on, for a target whose deviation is `s`."""
    unit = s / 4
    return {
        "fee when short": lambda y, p: abs(y - p) + s * (p < y),
        "whole units, shortage": lambda y, p: (
            0.05 * abs(y - p) + 3 * np.maximum(y - unit * np.round(p / unit), 0)
        ),
        "rounded error": lambda y, p: abs(y - unit * np.round(p / unit)),
        "free within 10%": lambda y, p: np.where(abs(y - p) < 0.1 * abs(y), 0, abs(y - p)),
        "offer": lambda y, p: -np.where(p <= y, np.maximum(p, 0), 0),
        "count of misses": lambda y, p: 1.0 * (abs(y - p) > unit),
        "newsvendor": lambda y, p: 3 * np.maximum(p, 0) - 5 * np.minimum(y, np.maximum(p, 0)),
        "Tukey's biweight": lambda y, p: 1 - (1 - np.minimum(abs(y - p) / unit, 1) ** 2) ** 3,
        "pinball at 0.95": pinball(0.95),
        "pinball at 0.02": pinball(0.02),
        "relative error": lambda y, p: abs(y - p) / np.maximum(abs(y), s / 20),
        "tiered penalty": lambda y, p: (
            1.0 * (y - p > s / 10) + 4 * (y - p > s / 2) + (p - y > s / 3)
        ),
        "absolute error": lambda y, p: abs(y - p),
    }


def held_back_costs(s: float) -> dict[str, Cost]:
    """Costs that were not used to choose anything in the design."""
    unit = s / 4
    return {
        "late or early fee": lambda y, p: (
            3.0 * (y - p > s / 5) + np.ceil(np.maximum(p - y, 0) / unit)
        ),
        "capped error": lambda y, p: np.minimum(abs(y - p), s / 2),
        "squared, fee when over": lambda y, p: ((y - p) / s) ** 2 + 0.5 * (p > y),
        "whole trucks": lambda y, p: (
            np.ceil(np.maximum(p, 0) / (s / 2)) * (s / 2)
            + 4 * np.maximum(y - np.ceil(np.maximum(p, 0) / (s / 2)) * (s / 2), 0)
        ),
        "bid": lambda y, p: np.where(p >= y, p - y, 2 * s),
        "dead zone": lambda y, p: np.maximum(abs(y - p) - s / 5, 0),
        "symmetric relative error": lambda y, p: abs(y - p) / (abs(y) + abs(p) + s / 100),
        "root of the error": lambda y, p: np.sqrt(abs(y - p)),
    }


@dataclass(frozen=True)
class Split:
    """One set's rows, with each built-in objective's predictions for the last two parts."""

    X: pd.DataFrame
    y: np.ndarray
    train: slice
    choose: slice
    test: slice
    predictions: np.ndarray


def objectives(y: np.ndarray) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [{"objective": "l2"}, {"objective": "l1"}]
    found += [{"objective": "huber", "alpha": share * y.std()} for share in (0.3, 1)]
    found += [{"objective": "quantile", "alpha": level} for level in LEVELS]
    if y.min() >= 0:
        found += [{"objective": "poisson", "poisson_max_delta_step": by} for by in (0.7, 1e-9)]
    return found


def theirs(X: pd.DataFrame, y: np.ndarray, objective: dict[str, Any]) -> Any:
    return lightgbm.LGBMRegressor(n_jobs=1, verbose=-1, **objective).fit(X, y)


def ours(X: pd.DataFrame, y: np.ndarray, cost: Cost) -> Any:
    return pb.BoostingRegressor(cost, random_state=0, n_jobs=1).fit(X, y)


def split(file: Path, seed: int) -> Split:
    table = pd.read_parquet(file).sample(frac=1, random_state=seed)[:MAX_ROWS]
    X, y, n = table.drop(columns="target"), table["target"].to_numpy(float), len(table)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    train, choose, test = slice(n // 2), slice(n // 2, 3 * n // 4), slice(3 * n // 4, n)
    fitted = (theirs(X[train], y[train], objective) for objective in objectives(y[train]))
    return Split(X, y, train, choose, test, np.array([model.predict(X) for model in fitted]))


def splits(file: Path, cache: Path | None) -> Iterator[Split]:
    """As many shuffles as it takes to test on enough rows."""
    tested = 0
    for seed in range(MAX_SPLITS):
        if tested < ENOUGH_TEST_ROWS:
            yield (part := joblib.Memory(cache, verbose=0).cache(split)(file, seed))
            tested += len(part.y[part.test])


def with_rounded_peers(part: Split) -> Split:
    """A stronger peer, which may also round each objective's predictions to whole numbers."""
    return replace(part, predictions=np.vstack([part.predictions, part.predictions.round()]))


def best_objective(cost: Cost, part: Split) -> int:
    held = part.predictions[:, part.choose]
    return int(np.argmin([cost(part.y[part.choose], each).mean() for each in held]))


def mean_costs(cost: Cost, part: Split) -> np.ndarray:
    """Ours, the peer's and the best constant's, each less that of a perfect prediction."""
    y, seen = part.y[part.test], part.y[part.train]
    levels = np.quantile(seen, np.linspace(0, 1, 201))
    predictions = (
        ours(part.X[part.train], seen, cost).predict(part.X[part.test]),
        part.predictions[best_objective(cost, part), part.test],
        np.full(len(y), min(levels, key=lambda c: cost(seen, np.full(len(seen), c)).mean())),
    )
    perfect = min(cost(y, y).mean(), 0)
    return np.array([cost(y, each).mean() - perfect for each in predictions])


def time_ratio(cost: Cost, part: Split) -> float:
    X, y = part.X[part.train], part.y[part.train]
    objective = objectives(y)[best_objective(cost, part)]
    fits = partial(ours, X, y, cost), partial(theirs, X, y, objective)
    own, peer = (min(timeit.repeat(fit, number=1, repeat=2)) for fit in fits)
    return own / peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of Parquet files")
    parser.add_argument("--sets", nargs="*", default=DESIGN_SETS + HELD_BACK_SETS)
    parser.add_argument("--speed", action="store_true", help="compare the times of the fits")
    parser.add_argument("--round", action="store_true", help="let the peer round its predictions")
    parser.add_argument("--cache", type=Path, help="a folder for LightGBM's predictions")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*unseen in training")
    ratios: dict[str, dict[str, float]] = {}
    above_constant = []
    for name in args.sets:
        parts = list(splits(args.data / f"{name}.parquet", args.cache))
        parts = [*map(with_rounded_peers, parts)] if args.round and not args.speed else parts
        s = float(parts[0].y.std())
        for label, cost in (design_costs(s) | held_back_costs(s)).items():
            if args.speed:
                ratio = time_ratio(cost, parts[0])
            else:
                own, peer, constant = sum(mean_costs(cost, part) for part in parts)
                ratio = own / peer if own != peer else 1.0
                if own > constant:
                    above_constant.append(f"{label} on {name}: {own:.3g} against {constant:.3g}")
            ratios.setdefault(label, {})[name] = ratio
    table = pd.DataFrame(ratios).T
    print(table.assign(mean=stats.gmean(table, axis=1)).round(3).to_string())
    is_new_cost, is_new_set = ~table.index.isin(design_costs(1)), ~table.columns.isin(DESIGN_SETS)
    for costs, rows in ("design", ~is_new_cost), ("held-back", is_new_cost):
        for sets, columns in ("design", ~is_new_set), ("held-back", is_new_set):
            if rows.any() and columns.any():
                mean = stats.gmean(table.loc[rows, columns], axis=None)
                print(f"{costs} costs on {sets} sets: {mean:.3f}")
    print(f"all: {stats.gmean(table, axis=None):.3f}, at worst {table.max(axis=None):.3f}")
    for case in above_constant:
        print(f"above the best constant: {case}")


if __name__ == "__main__":
    main()
