"""Test loss and fit time of the untuned CV estimators, against LightGBM and CatBoost.

    python benchmarks/accuracy.py --data FOLDER                # the accuracy table
    python benchmarks/accuracy.py --data FOLDER --ablation     # where the gain comes from
    python benchmarks/accuracy.py --data FOLDER --time         # fit time against CatBoost
    python benchmarks/accuracy.py --optimism 200 800           # of oof_prediction_, by rows

The folder holds one Parquet file a set, with the column ``target``, and an ``index.json`` that
gives each set's task. Losses are squared error and log loss.
"""

import argparse
import itertools
import json
import time
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import gmean, sem
from sklearn.model_selection import train_test_split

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


def fit_plugboost(X, y, classify, seed, threads, effort="normal", without=None):
    """With no arguments but the `effort`; `without` one kind of learner, if that is named."""
    import plugboost as pb
    from plugboost.estimators import defaults

    kind = pb.BoostingClassifierCV if classify else pb.BoostingRegressorCV
    kinds = {key: set(getattr(defaults, key)) - {without} for key in ("KINDS", "OTHER_KINDS")}
    with mock.patch.multiple(defaults, **kinds):
        return kind(effort=effort, random_state=seed, n_jobs=threads).fit(X, y)


ABLATED = ["combined", "encoded", "network", "symmetric"]
CONTENDERS = {
    "lightgbm": fit_lightgbm,
    "catboost": fit_catboost,
    "plugboost": fit_plugboost,
    **{f"without {kind}": partial(fit_plugboost, without=kind) for kind in ABLATED},
}


def optimism(n_rows, signal, classify, seed, effort):
    """How far the loss on new rows is above that of ``oof_prediction_``, as a share of it.

    Both are measured from the loss of the true function, which takes most of the noise out.
    """
    rng = np.random.default_rng([seed, n_rows, classify])
    X, seen, new = rng.normal(size=(n_rows + 2000, 8)), slice(n_rows), slice(n_rows, None)
    truth = signal * (X[:, 0] + np.sin(2 * X[:, 1]) + 0.7 * X[:, 2] * X[:, 3])
    if classify:
        truth = expit(2 * truth)
        y = 1 * (rng.random(len(X)) < truth)
        model = fit_plugboost(X[seen], y[seen], True, seed, 1, effort)
        oof, fresh = model.oof_prediction_[:, 1], model.predict_proba(X[new])[:, 1]
    else:
        y = truth + rng.normal(size=len(X))
        model = fit_plugboost(X[seen], y[seen], False, seed, 1, effort)
        oof, fresh = model.oof_prediction_, model.predict(X[new])

    def loss(y, p):
        return np.mean(-y * np.log(p) - (1 - y) * np.log(1 - p) if classify else (y - p) ** 2)

    least = loss(truth[new], truth[new])
    excess = loss(truth[new], fresh) - least
    claimed = loss(y[seen], oof) - loss(y[seen], truth[seen])
    return (excess - claimed) / (excess + (least if classify else 1))


def report_optimism(sizes, n_draws):
    print("| rows | effort | pure noise | a weak signal |\n|---|---|---|---|")
    for n_rows, effort in itertools.product(sizes, ["normal", "high"]):
        cells = []
        for signal in 0, 0.5:
            found = [optimism(n_rows, signal, i % 2, i, effort) for i in range(n_draws)]
            cells.append(f"{np.mean(found):+.1%} ± {sem(found):.1%}")
        print(f"| {n_rows:,} | {effort} | {' | '.join(cells)} |", flush=True)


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
    for name in names:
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
    table = {"training rows": rows.map("{:,}".format).to_dict()}
    for ours, theirs in pairs:
        logs = np.log(values[ours] / values[theirs]).groupby("set")
        ratio, error = np.exp(logs.mean())[rows.index], logs.sem()
        cells = {
            name: f"{value:.3f}" + (f" ± {value * error[name]:.3f}" if error[name] >= 0 else "")
            for name, value in ratio.items()
        }
        wins = f"lower on {(ratio < 1).sum()} of {len(ratio)}"
        cells["**all sets**"] = f"**{gmean(ratio):.3f}**, {wins}"
        table[f"{ours} / {theirs}"] = cells
    frame = pd.DataFrame(table).fillna("").reset_index(names=what)
    for line in [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]:
        print("| " + " | ".join(line) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", help="by default, all for regression and classes")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rows", type=int, default=10_000, help="the cap on training rows")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a file of results, to resume from and add to")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--ablation", action="store_true", help="without each further learner")
    mode.add_argument("--optimism", type=int, nargs="+", help="the rows of made-up tables")
    parser.add_argument("--draws", type=int, default=20, help="of each made-up table")
    mode.add_argument("--time", action="store_true", help="fit time; use a quiet machine")
    mode.add_argument("--baselines", action="store_true", help="LightGBM and CatBoost only")
    parser.add_argument("--against", nargs="+", choices=PEERS, default=PEERS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    if args.optimism:
        return report_optimism(args.optimism, args.draws)
    if args.data is None:
        parser.error("--data is required")
    if args.time:
        pairs = [("plugboost", "catboost")]
        X = np.random.default_rng(0).normal(size=(300, 3))
        for classify in (False, True):  # Load the compiled kernels before the clock runs.
            fit_plugboost(X, X[:, 0] > 0, classify, 0, args.threads)
    elif args.ablation:
        pairs = [(f"without {kind}", "plugboost") for kind in ABLATED]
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
