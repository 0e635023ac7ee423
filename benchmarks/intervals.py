"""90% intervals of `BoostingRegressorCV`, beside MAPIE's conformalised quantile regression.

A split has up to 3,000 rows to learn from, and tests on a quarter of the table, up to 4,000 rows.
MAPIE keeps a quarter of the first to conformalise. It wraps LightGBM twice, with its defaults and
stopped early, and on each set the better of the two on the test rows counts.

    python benchmarks/intervals.py --data FOLDER [FOLDER ...] [--sets ...] [--cache FILE]
"""

import argparse
import json
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import plugboost as pb

COVERAGE = 0.9
MAX_TRAIN, MAX_TEST = 3000, 4000
TESTED, MIN_SPLITS = 2000, 2  # Splits are repeated until so many rows have been tested.

Split = tuple[pd.DataFrame, pd.DataFrame, np.ndarray, np.ndarray]


def regression_sets(folders: list[Path]) -> dict[str, Path]:
    sets = {}
    for folder in folders:
        for name, entry in json.loads((folder / "index.json").read_text()).items():
            if entry["task"] == "regression":
                sets[f"{name} ({folder.name})" if name in sets else name] = (
                    folder / f"{name}.parquet"
                )
    return sets


def splits(path: Path) -> Iterator[Split]:
    X = pd.read_parquet(path).drop(columns="fold", errors="ignore")
    y = X.pop("target").to_numpy(float)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    n_test = min(len(y) // 4, MAX_TEST)
    n_train = min(len(y) - n_test, MAX_TRAIN)
    for seed in range(max(round(TESTED / n_test), MIN_SPLITS)):
        yield train_test_split(X, y, train_size=n_train, test_size=n_test, random_state=seed)


def ours(X: pd.DataFrame, new: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    return pb.BoostingRegressorCV(random_state=0).fit(X, y).predict_interval(new, COVERAGE)


def mapie(X: pd.DataFrame, new: pd.DataFrame, y: np.ndarray, stops_early: bool) -> np.ndarray:
    import lightgbm
    from mapie.regression import ConformalizedQuantileRegressor

    # MAPIE hands arrays on, so LightGBM gets the categories as codes, and is told which they are.
    coded = np.flatnonzero(X.dtypes == "category").tolist()
    told = {"categorical_feature": coded or "auto"}
    rows, spare_X, y, spare_y = train_test_split(as_codes(X), y, test_size=0.25, random_state=0)
    models = []
    for level in (1 - COVERAGE) / 2, (1 + COVERAGE) / 2, 0.5:
        model = lightgbm.LGBMRegressor(objective="quantile", alpha=level, verbose=-1, n_jobs=1)
        if stops_early and level != 0.5:  # The median has no part in the bounds.
            own_X, held_X, own_y, held_y = train_test_split(rows, y, test_size=0.2, random_state=0)
            model.set_params(n_estimators=1000, learning_rate=0.05, num_leaves=15)
            stop = lightgbm.early_stopping(50, verbose=False)
            model.fit(own_X, own_y, eval_X=held_X, eval_y=held_y, callbacks=[stop], **told)
            model.set_params(n_estimators=model.best_iteration_)
        models.append(model.fit(rows, y, **told))
    wrapper = ConformalizedQuantileRegressor(models, COVERAGE, prefit=True)
    return wrapper.conformalize(spare_X, spare_y).predict_interval(as_codes(new))[1][:, :, 0]


def as_codes(X: pd.DataFrame) -> np.ndarray:
    codes = {name: X[name].cat.codes for name in X.select_dtypes("category")}
    return X.assign(**codes).to_numpy(float)


def measure(bounds: np.ndarray, y: np.ndarray) -> list[float]:
    """The coverage and the interval score."""
    low, high = bounds.T
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return [np.mean(miss == 0), np.mean(high - low + 2 / (1 - COVERAGE) * miss)]


def measure_mapie(path: Path) -> list[float]:
    found = [
        np.mean([measure(mapie(*split[:3], stops_early), split[3]) for split in splits(path)], 0)
        for stops_early in (False, True)
    ]
    return min(found, key=lambda each: each[1]).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="with an index.json")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps MAPIE's results")
    options = parser.parse_args()
    logging.disable(logging.INFO)  # MAPIE reports each time that its quantiles cross.
    sets, cache, rows = regression_sets(options.data), options.cache, []
    rivals = json.loads(cache.read_text()) if cache and cache.exists() else {}
    print("| set | covered | MAPIE covered | interval score | MAPIE's | ratio |")
    print("|---" * 6 + "|")
    for name in options.sets or sets:
        if name not in rivals:
            rivals[name] = measure_mapie(sets[name])
            if cache:
                cache.write_text(json.dumps(rivals))
        found = [measure(ours(*split[:3]), split[3]) for split in splits(sets[name])]
        (covered, score), (their_covered, their_score) = np.mean(found, axis=0), rivals[name]
        rows.append([covered, their_covered, score / their_score])
        print(
            f"| {name} | {covered:.1%} | {their_covered:.1%} | {score:.3g} | {their_score:.3g} "
            f"| {score / their_score:.2f} |",
            flush=True,
        )
    table, lowest = np.array(rows), np.min(rows, axis=0)
    means, ratio = table.mean(axis=0), np.exp(np.log(table[:, 2]).mean())
    print(f"| mean | {means[0]:.1%} | {means[1]:.1%} | | | {ratio:.2f} |")
    print(f"| worst | {lowest[0]:.1%} | {lowest[1]:.1%} | | | {table[:, 2].max():.2f} |")


if __name__ == "__main__":
    main()
