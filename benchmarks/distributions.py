"""Normal predictive distributions under NGBoost's protocol, and the fit time beside ngboost's.

Duan and others (2020), "NGBoost": 20 random 90/10 splits (5 for protein), with the number of
rounds chosen within the training rows.

    python benchmarks/distributions.py --data DATA [--splits N] [--sets ...] [--ngboost]
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit, train_test_split

import plugboost as pb

PUBLISHED = {
    "concrete": 3.04,
    "energy": 0.60,
    "kin8nm": -0.49,
    "power_plant": 2.79,
    "protein": 2.81,
    "wine_red": 0.91,
}


def fit_plugboost(X: np.ndarray, y: np.ndarray) -> Any:
    return pb.BoostingRegressorCV(loss="normal", random_state=0).fit(X, y).predict_dist


def fit_ngboost(X: np.ndarray, y: np.ndarray) -> Any:
    """The package's defaults, with the rounds chosen on a fifth of the rows, then a refit."""
    from ngboost import NGBRegressor

    train_X, held_X, train_y, held_y = train_test_split(X, y, test_size=0.2, random_state=0)
    model = NGBRegressor(n_estimators=2000, verbose=False, random_state=0)
    model.fit(train_X, train_y, held_X, held_y, early_stopping_rounds=50)
    model = NGBRegressor(n_estimators=model.best_val_loss_itr + 1, verbose=False, random_state=0)
    model.fit(X, y)
    return lambda new: model.pred_dist(new).dist


def measure(fit: Any, X: np.ndarray, y: np.ndarray, n_splits: int) -> np.ndarray:
    """For each split: test NLL, RMSE, the share inside the 90% interval, and fit seconds."""
    found = []
    for train, test in ShuffleSplit(n_splits, test_size=0.1, random_state=0).split(X):
        began = time.perf_counter()
        predict = fit(X[train], y[train])
        seconds, dist = time.perf_counter() - began, predict(X[test])
        rmse = np.sqrt(np.mean((dist.mean() - y[test]) ** 2))
        inside = np.mean(np.abs(dist.cdf(y[test]) - 0.5) < 0.45)
        found.append([-dist.logpdf(y[test]).mean(), rmse, inside, seconds])
    return np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of Parquet files")
    parser.add_argument("--splits", type=int, default=20, help="protein takes at most 5")
    parser.add_argument("--sets", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--ngboost", action="store_true", help="also run ngboost (slow)")
    options = parser.parse_args()
    fits = {"plugboost": fit_plugboost} | ({"ngboost": fit_ngboost} if options.ngboost else {})
    warm_up = np.random.default_rng(0).normal(size=(100, 3))
    fit_plugboost(warm_up[:, :2], warm_up.sum(axis=1))  # Loads the compiled code.
    print("| set | library | splits | NLL | published | RMSE | in 90% interval | fit seconds |")
    print("|---" * 8 + "|")
    for name in options.sets:
        table = pd.read_parquet(options.data / f"{name}.parquet")
        y, X = table.pop("target").to_numpy(float), table.to_numpy(float)
        n_splits = min(options.splits, 5) if name == "protein" else options.splits
        for library, fit in fits.items():
            found = measure(fit, X, y, n_splits)
            nll, rmse, inside, seconds = found.mean(axis=0)
            error = f" ± {found[:, 0].std(ddof=1) / n_splits**0.5:.2f}" if n_splits > 1 else ""
            print(
                f"| {name} | {library} | {n_splits} | {nll:.3f}{error} | {PUBLISHED[name]:.2f} "
                f"| {rmse:.3g} | {inside:.0%} | {seconds:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
