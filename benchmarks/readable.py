"""The CV estimators with pairs, against the explainable boosting machine (EBM).

    python benchmarks/readable.py --data FOLDER --cache FILE --ebm SET [SET ...]

The folder is that of ``arena.py``. Errors are compared with those published for the default EBM.
Here plugboost has three pairs for each column. On the sets after ``--ebm``, the
package ``interpret-core`` is run too, for its time. Both use one thread.
"""

import argparse
import json
import warnings
from pathlib import Path

import pandas as pd
from arena import measure, untuned
from scipy.stats import gmean

PAIRS_A_COLUMN = 3


def make(method, task, width):
    if method == "plugboost":
        return untuned(task, interactions=PAIRS_A_COLUMN * width, n_jobs=1)
    from interpret import glassbox

    kind = "Regressor" if task == "regression" else "Classifier"
    return getattr(glassbox, f"ExplainableBoosting{kind}")(n_jobs=1)


def collect(args, index):
    """A row for each set and method; those in the cache file are not run again."""
    cached = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    known = {(row["set"], row["method"], row["fold"]): row for row in map(json.loads, cached)}
    runs = [(name, "plugboost") for name in (index if args.sets is None else args.sets)]
    for name, method in runs + [(name, "ebm") for name in args.ebm]:
        if (name, method, args.fold) not in known:
            table, task = pd.read_parquet(args.data / f"{name}.parquet"), index[name]["task"]
            model = make(method, task, table.shape[1] - 2)
            if method == "plugboost":  # So that no time includes compiling kernels.
                measure(model.set_params(n_estimators=3), table, task, args.fold)
                model = make(method, task, table.shape[1] - 2)
            row = {"set": name, "method": method, "fold": args.fold}
            known[name, method, args.fold] = row = row | measure(model, table, task, args.fold)
            if args.cache:
                with args.cache.open("a") as file:
                    print(json.dumps(row), file=file)
        yield known[name, method, args.fold]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--sets", nargs="*", help="by default, all")
    parser.add_argument("--ebm", nargs="+", default=[], help="sets on which to time interpret")
    parser.add_argument("--fold", type=int, default=0, help="published errors are those of fold 0")
    parser.add_argument("--cache", type=Path, help="a file of results, to resume from and add to")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    index = json.loads((args.data / "index.json").read_text())
    found = pd.DataFrame(collect(args, index)).pivot(index="set", columns="method")
    print(found[["error", "time_train_s"]].round(4).to_string(), end="\n\n")
    if args.fold == 0 and "plugboost" in found["error"]:
        published = pd.read_csv(args.data / "published.csv").set_index(["method", "dataset"])
        ratios = (found["error", "plugboost"] / published.loc["EBM (default)", "error"]).dropna()
        print(ratios.round(3).to_string(), end="\n\n")
        print(f"Error over the published EBM's, {len(ratios)} sets: {gmean(ratios):.3f}")
    if {"ebm", "plugboost"} <= set(found["time_train_s"]):
        times = (found["time_train_s", "ebm"] / found["time_train_s", "plugboost"]).dropna()
        span = f"{times.min():.0f} to {times.max():.0f}"
        print(f"The EBM's time over ours, {len(times)} sets: {gmean(times):.0f} ({span})")


if __name__ == "__main__":
    main()
