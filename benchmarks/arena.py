"""The untuned CV estimators among the published results of TabArena.

    python benchmarks/arena.py --data FOLDER --cache FILE --plot docs/images/arena.png

The folder holds one Parquet file a set, with the columns ``target`` and ``fold``; an
``index.json`` with each set's task; and ``published.csv``, with the columns ``dataset``,
``method``, ``error`` and ``time_train_s``. The rows of fold 0 are the published test rows.
The error is RMSE, 1 - AUC or log loss.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import plugboost as pb

UNCONFIRMED = ["polish_companies_bankruptcy"]  # Its split may not be the published one.
ANCHOR, LIGHTGBM, CATBOOST = "RF (default)", "GBM (tuned + ensemble)", "CAT (default)"
AUTOGLUON = "AutoGluon 1.4 (best, 4h)"
PEERS = {
    "GBM (default)": "LightGBM, default",
    CATBOOST: "CatBoost, default",
    LIGHTGBM: "LightGBM, tuned and ensembled",
    "CAT (tuned)": "CatBoost, tuned",
    "CAT (tuned + ensemble)": "CatBoost, tuned and ensembled",
    "REALMLP_GPU (tuned + ensemble)": "RealMLP, tuned and ensembled",
    AUTOGLUON: "AutoGluon 1.4, four hours",
    "TABICLV2 (default)": "TabICL 2, pretrained",
}
N_DRAWS = 500


def untuned(task, **params):
    kind = pb.BoostingRegressorCV if task == "regression" else pb.BoostingClassifierCV
    return kind(random_state=0, **params)


def measure(model, table, task, fold=0):
    """The error on the rows of this fold, and the CPU seconds of a fit on the others."""
    is_test = table["fold"] == fold
    X, y = table.drop(columns=["target", "fold"]), table["target"]
    began = time.process_time()
    model.fit(X[~is_test], y[~is_test])
    seconds = time.process_time() - began
    X, y = X[is_test], y[is_test]
    if task == "regression":
        error = root_mean_squared_error(y, model.predict(X))
    elif task == "binary":
        error = 1 - roc_auc_score(y == model.classes_[1], model.predict_proba(X)[:, 1])
    else:
        error = log_loss(y, model.predict_proba(X), labels=model.classes_)
    return {"error": error, "time_train_s": seconds}


def collect(args):
    """A row for each set and effort; those in the cache file are not run again."""
    index = json.loads((args.data / "index.json").read_text())
    cached = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    known = {(row["dataset"], row["method"]): row for row in map(json.loads, cached)}
    found, is_warm = [], False
    for effort in args.efforts:
        for name in args.sets or index:
            key = name, f'plugboost, effort="{effort}"'
            if key not in known:
                table, task = pd.read_parquet(args.data / f"{name}.parquet"), index[name]["task"]
                if not is_warm:
                    is_warm = load_kernels(args.efforts[-1])
                result = measure(untuned(task, effort=effort, n_jobs=args.threads), table, task)
                known[key] = {"dataset": name, "method": key[1], **result}
                if args.cache:
                    with args.cache.open("a") as file:
                        print(json.dumps(known[key]), file=file)
            found.append(known[key])
    return pd.DataFrame(found)


def load_kernels(effort):
    """So that no set's time includes compiling them."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3)), columns=[*"abc"])
    X["level"] = pd.Categorical(np.arange(3000) % 200)
    for y in X["a"] > 0, np.digitize(X["a"], [-1, 1]):
        pb.BoostingClassifierCV(effort=effort, cv=2, n_estimators=10).fit(X, y).predict(X)
    return True


def elo(errors, counts):
    """The Bradley-Terry ratings of the columns, from all pairwise wins in the rows.

    Args:
        counts: How often each row counts.
    """
    values = errors.to_numpy()
    won = (values[:, :, None] < values[:, None]) + (values[:, :, None] == values[:, None]) / 2
    wins = (np.tensordot(counts, won, 1) + 1e-3).sum(axis=1) - counts.sum() / 2
    strength = np.ones(len(wins))
    for _ in range(300):  # Zermelo's iteration.
        shares = 1 / (strength[:, None] + strength)
        strength = wins / (counts.sum() * (shares.sum(axis=1) - shares.diagonal()))
        strength /= gmean(strength)
    ratings = pd.Series(400 * np.log10(strength), errors.columns)
    return ratings - ratings[ANCHOR] + 1000


def summarise(results):
    """A row for each method."""
    errors, seconds = (
        results.pivot(index="dataset", columns="method", values=values)
        for values in ("error", "time_train_s")
    )
    n_sets, sure = len(errors), errors.drop(index=UNCONFIRMED, errors="ignore")
    draws = np.random.default_rng(0).multinomial(n_sets, np.full(n_sets, 1 / n_sets), N_DRAWS)
    drawn = pd.DataFrame([elo(errors, counts) for counts in draws])
    lead = drawn.sub(drawn[LIGHTGBM], axis=0)
    ratings = elo(errors, np.ones(n_sets))
    return errors, pd.DataFrame(
        {
            "elo": ratings,
            "low": drawn.quantile(0.025),
            "high": drawn.quantile(0.975),
            "ahead": (lead > 0).mean(),
            "lightgbm": sure.div(sure[LIGHTGBM], axis=0).apply(gmean),
            "autogluon": sure.div(sure[AUTOGLUON], axis=0).apply(gmean),
            "behind": (errors.div(errors[CATBOOST], axis=0) > 1.05).sum(),
            "seconds": seconds.apply(gmean),
        }
    )


def print_table(header, lines):
    for line in [header, ["---"] * len(header), *lines]:
        print("| " + " | ".join(line) + " |")
    print()


def report(errors, summary, ours):
    header = ["method", "Elo (95% interval)", "error / tuned LightGBM's", "error / AutoGluon's"]
    shown = summary.loc[[*PEERS, *ours]].sort_values("elo")
    lines = [
        [
            PEERS.get(row.Index, f"**{row.Index}**"),
            f"{row.elo:.0f} ({row.low:.0f} to {row.high:.0f})",
            f"{row.lightgbm:.3f}",
            f"{row.autogluon:.3f}",
            f"{row.behind}",
            f"{row.seconds:,.{1 if row.seconds < 100 else 0}f}",
        ]
        for row in shown.itertuples()
    ]
    print_table([*header, "sets over 5% behind default CatBoost", "seconds a fit"], lines)
    for name in ours:
        print(f"{name} rates above tuned LightGBM in {summary.ahead[name]:.0%} of the draws.")
    print()
    ratios = errors[[*ours, CATBOOST, AUTOGLUON]].div(errors[LIGHTGBM], axis=0)
    lines = [[name, *(f"{ratio:.3f}" for ratio in row)] for name, row in ratios.iterrows()]
    print_table(["error / tuned LightGBM's", *(PEERS.get(m, m) for m in ratios)], lines)


def plot(summary, ours, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes, summary = figure.subplots(), summary[summary.elo > 950]
    others = summary.drop(index=[*PEERS, *ours], errors="ignore")
    axes.scatter(others.seconds, others.elo, s=12, color="0.78", label="other published methods")
    for names, colour, label in (
        (list(PEERS), "tab:blue", "published: eight cores or a GPU, on other hardware"),
        (ours, "tab:red", "plugboost: CPU seconds, with the 95% interval"),
    ):
        own = summary.loc[names]
        bars = [own.elo - own.low, own.high - own.elo] if names is ours else None
        axes.errorbar(own.seconds, own.elo, bars, fmt="o", color=colour, label=label, lw=1)
        for row in own.itertuples():
            side = -1 if row.Index == LIGHTGBM else 1  # Tuned CatBoost is right beside it.
            text = PEERS.get(row.Index) or row.Index.partition(", ")[2]
            axes.annotate(
                text, (row.seconds, row.elo), (7 * side, 0), textcoords="offset points",
                ha="left" if side > 0 else "right", va="center", color=colour, size=8,
            )  # fmt: skip
    axes.set(xscale="log", xlabel="seconds a fit, in geometric mean", ylabel="Elo")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, fontsize=7.5, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--sets", nargs="+", help="by default, all")
    parser.add_argument("--efforts", nargs="+", default=["normal", "high"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cache", type=Path, help="a file of results, to resume from and add to")
    parser.add_argument("--plot", type=Path, help="where to draw Elo against time")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    own, published = collect(args), pd.read_csv(args.data / "published.csv")
    results = pd.concat([published[published["dataset"].isin(own["dataset"])], own])
    ours, (errors, summary) = list(own["method"].unique()), summarise(results)
    report(errors, summary, ours)
    print("CPU seconds in all:", own.groupby("method")["time_train_s"].sum().round().to_dict())
    if args.plot:
        plot(summary, ours, args.plot)


if __name__ == "__main__":
    main()
