"""Test loss and fit time of the untuned CV estimators, against LightGBM and CatBoost.

    python benchmarks/accuracy.py --data FOLDER                # the accuracy table
    python benchmarks/accuracy.py --data FOLDER --ablation     # where the gain comes from
    python benchmarks/accuracy.py --data FOLDER --time         # fit time against CatBoost

The folder holds one Parquet file a set, with the column ``target``, and an ``index.json`` that
gives each set's task. Losses are squared error and log loss.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import ShuffleSplit, train_test_split

# No choice in the design was made on these sets.
HELD_BACK = ["energy", "protein", "diamonds", "abalone", "bank_marketing", "phoneme", "satimage"]
PEERS = ["lightgbm", "catboost"]
TASKS = ("regression", "binary", "multiclass")
TEST_ROWS = 20_000


def fit_lightgbm(X, y, classify, seed, threads):
    """Rate 0.05, rounds chosen by early stopping on a fifth of the rows, refitted on all."""
    import lightgbm

    kind = lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor
    make = partial(kind, learning_rate=0.05, random_state=seed, n_jobs=threads, verbose=-1)
    X_fit, X_stop, y_fit, y_stop = train_test_split(
        X, y, test_size=0.2, random_state=seed, stratify=y if classify else None
    )
    stop = [lightgbm.early_stopping(50, verbose=False)]
    trial = make(n_estimators=5000).fit(X_fit, y_fit, eval_set=[(X_stop, y_stop)], callbacks=stop)
    return make(n_estimators=trial.best_iteration_).fit(X, y)


def fit_catboost(X, y, classify, seed, threads):
    import catboost

    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    model = kind(random_seed=seed, thread_count=threads, verbose=False, allow_writing_files=False)
    return model.fit(X, y, cat_features=list(X.select_dtypes("category")))


def fit_plugboost(X, y, classify, seed, threads, trees_only=False, one_fold=False):
    import plugboost as pb

    kind = pb.BoostingClassifierCV if classify else pb.BoostingRegressorCV
    model = kind(random_state=seed, n_jobs=threads)
    if trees_only:
        model.base_estimator = pb.cv.default_mix(len(y), ["tree"])
    if one_fold:
        model.cv = ShuffleSplit(1, test_size=0.2, random_state=seed)
    return model.fit(X, y)


CONTENDERS = {
    "lightgbm": fit_lightgbm,
    "catboost": fit_catboost,
    "plugboost": fit_plugboost,
    "trees, one hold-out": partial(fit_plugboost, trees_only=True, one_fold=True),
    "mix, one hold-out": partial(fit_plugboost, one_fold=True),
    "trees, folds": partial(fit_plugboost, trees_only=True),
}


def split(table, classify, seed, max_rows):
    """A random 70/30 split, with both parts capped."""
    y = pd.factorize(table["target"], sort=True)[0] if classify else table["target"].to_numpy(float)
    n_train = min(int(0.7 * len(y)), max_rows)
    return train_test_split(
        table.drop(columns="target"),
        y,
        train_size=n_train,
        test_size=min(len(y) - n_train, TEST_ROWS),
        random_state=seed,
        stratify=y if classify else None,
    )


def name_missing(X):
    """CatBoost refuses a missing category, so for it missing becomes a level."""
    named = {
        name: X[name].astype(object).fillna("missing").astype(str).astype("category")
        for name in X.select_dtypes("category")
    }
    return X.assign(**named)


def measure(contender, table, classify, seed, max_rows, threads):
    X, X_test, y, y_test = split(table, classify, seed, max_rows)
    if contender == "catboost":
        X, X_test = name_missing(X), name_missing(X_test)
    began = time.perf_counter()
    model = CONTENDERS[contender](X, y, classify, seed, threads)
    seconds = time.perf_counter() - began
    if classify:
        chance = model.predict_proba(X_test)[np.arange(len(y_test)), y_test]
        losses = -np.log(np.maximum(chance, 1e-15))
    else:
        losses = (model.predict(X_test) - y_test) ** 2
    return {"loss": losses.mean(), "seconds": seconds, "rows": len(y)}


def collect(args, contenders):
    """A row for each set, split and contender; those in the cache file are not run again."""
    index = json.loads((args.data / "index.json").read_text())
    names = args.sets or [name for name, about in index.items() if about["task"] in TASKS]
    cached = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    known = {tuple(row["key"]): row for row in map(json.loads, cached)}
    found = []
    for name in sorted(names, key=HELD_BACK.__contains__):
        table = pd.read_parquet(args.data / f"{name}.parquet")
        classify = index[name]["task"] != "regression"
        for seed in range(args.splits):
            for contender in contenders:
                key = (name, seed, contender, args.rows, args.threads)
                if key not in known:
                    result = measure(contender, table, classify, seed, args.rows, args.threads)
                    known[key] = {"key": key, **result}
                    if args.cache:
                        with args.cache.open("a") as file:
                            print(json.dumps(known[key]), file=file)
                found.append({"set": name, "split": seed, "contender": contender, **known[key]})
    return pd.DataFrame(found)


def report(results, what, pairs):
    """For each pair of contenders, each set's ratio with its standard error over the splits."""
    values = results.pivot(index=["set", "split"], columns="contender", values=what)
    rows = results.groupby("set", sort=False)["rows"].first()
    held = rows.index.isin(HELD_BACK)
    parts = {"design sets": ~held, "held-back sets": held, "all sets": held | ~held}
    table = {"training rows": rows.map("{:,}".format).to_dict()}
    for ours, theirs in pairs:
        logs = np.log(values[ours] / values[theirs]).groupby("set")
        ratio, error = np.exp(logs.mean())[rows.index], logs.sem()
        cells = {
            name: f"{value:.3f}" + (f" ± {value * error[name]:.3f}" if error[name] >= 0 else "")
            for name, value in ratio.items()
        }
        for part, among in parts.items():
            if among.any():
                wins = f"lower on {(ratio[among] < 1).sum()} of {among.sum()}"
                cells[f"**{part}**"] = f"**{gmean(ratio[among]):.3f}**, {wins}"
        table[f"{ours} / {theirs}"] = cells
    frame = pd.DataFrame(table).fillna("").reset_index(names=what)
    for line in [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]:
        print("| " + " | ".join(line) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", help="by default, all for regression and classes")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rows", type=int, default=10_000, help="the cap on training rows")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a file of results, to resume from and add to")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--ablation", action="store_true", help="mixing and folds, each apart")
    mode.add_argument("--time", action="store_true", help="fit time; use a quiet machine")
    mode.add_argument("--baselines", action="store_true", help="LightGBM and CatBoost only")
    parser.add_argument("--against", nargs="+", choices=PEERS, default=PEERS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    if args.time:
        pairs = [("plugboost", "catboost")]
        X = np.random.default_rng(0).normal(size=(300, 3))
        for classify in (False, True):  # Load the compiled kernels before the clock runs.
            fit_plugboost(X, X[:, 0] > 0, classify, 0, args.threads)
    elif args.ablation:
        pairs = [(name, "lightgbm") for name in [*list(CONTENDERS)[3:], "plugboost"]]
    elif args.baselines:
        pairs = [("catboost", "lightgbm")]
    else:
        pairs = [("plugboost", peer) for peer in args.against]
    results = collect(args, list(dict.fromkeys(name for pair in pairs for name in pair)))
    report(results, "seconds" if args.time else "loss", pairs)
    if args.time:
        print("\nSeconds in all:", results.groupby("contender")["seconds"].sum().round(1).to_dict())


if __name__ == "__main__":
    main()
