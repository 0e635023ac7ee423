"""`ordinal` and `aft` beside statsmodels, lifelines and XGBoost.

pip install statsmodels lifelines
python benchmarks/families.py --data FOLDER
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import lifelines
import numpy as np
import pandas as pd
import xgboost
from sklearn.model_selection import KFold
from statsmodels.miscmodels.ordinal_model import OrderedModel

import plugboost as pb

FITTERS = {
    "normal": lifelines.LogNormalAFTFitter,
    "logistic": lifelines.LogLogisticAFTFitter,
    "extreme": lifelines.WeibullAFTFitter,
}
YEAR = 365


def largest_difference(ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"{np.abs(ours / np.asarray(theirs) - 1).max():.2%}"


def planes(wine: pd.DataFrame, people: pd.DataFrame) -> None:
    """The largest relative difference in any row's probability of any class, or median time."""
    X, y = wine.drop(columns="target"), wine["target"]
    X = (X - X.mean()) / X.std()
    theirs = OrderedModel(y, X, distr="logit").fit(method="newton", disp=0).predict(X)
    X_people, outcome = people[["age", "kappa", "lambda"]], people[["target", "event"]]
    X_people = (X_people - X_people.mean()) / X_people.std()
    lower = np.maximum(people["target"] // YEAR * YEAR, 1)
    bounds = pd.DataFrame(
        {"lower": lower, "upper": np.where(people["event"], lower + YEAR, np.inf)}
    )
    for n_rounds in 100, 300:
        given = {"base_estimator": "linear", "n_estimators": n_rounds}
        ours = pb.BoostingClassifier("ordinal", **given).fit(X, y).predict_proba(X)
        print(n_rounds, "rounds, ordinal:", largest_difference(ours, theirs))
        for name, fitter in FITTERS.items():
            right = fitter().fit(X_people.join(outcome), "target", "event")
            yearly = fitter().fit_interval_censoring(X_people.join(bounds), "lower", "upper")
            for peer, target in (right, outcome), (yearly, bounds):
                loss = f"aft(distribution={name!r}, interval={peer is yearly})"
                model = pb.BoostingRegressor(loss, **given).fit(X_people, target)
                apart = largest_difference(model.predict(X_people), peer.predict_median(X_people))
                lead = -peer.log_likelihood_ / len(target) - model.evaluate(X_people, target)
                print(f"  {loss}: {apart}; our mean log-likelihood less theirs: {lead:+.0e}")


def survival_tables(people: pd.DataFrame) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    X = pd.get_dummies(people.drop(columns=["target", "event"]), drop_first=True)
    yield "flchain", X.to_numpy(float), people[["target", "event"]].to_numpy(float)
    rng = np.random.default_rng(0)
    for n_rows in 1000, 10_000:  # Lognormal times with a scale of 1, which is XGBoost's default.
        X = rng.normal(size=(n_rows, 8))
        signal = 2 + X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2
        death, leaving = rng.lognormal(signal), rng.exponential(30, n_rows)
        yield f"synthetic, {n_rows:,}", X, np.c_[np.minimum(death, leaving), death < leaving]


def trees(name: str, X: np.ndarray, y: np.ndarray, distribution: str) -> None:
    """Mean test loss over five folds, with 100 trees at rate 0.1."""
    upper, losses = np.where(y[:, 1], y[:, 0], np.inf), []
    params = {"objective": "survival:aft", "aft_loss_distribution": distribution, "eta": 0.1}
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        model = pb.BoostingRegressor(f"aft(distribution={distribution!r})", random_state=0)
        known, new = (
            xgboost.DMatrix(X[rows], label_lower_bound=y[rows, 0], label_upper_bound=upper[rows])
            for rows in (train, test)
        )
        theirs = float(xgboost.train(params, known, 100).eval(new).rpartition(":")[2])
        losses.append([model.fit(X[train], y[train]).evaluate(X[test], y[test]), theirs])
    print(f"| {name} | `{distribution}` |", *(f"{v:.3f} |" for v in np.mean(losses, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description="ordinal and aft beside their peers")
    parser.add_argument("--data", type=Path, required=True, help="a folder of parquet files")
    folder = parser.parse_args().data
    people = pd.read_parquet(folder / "flchain.parquet").query("target > 0")
    planes(pd.read_parquet(folder / "wine_red.parquet"), people)
    for table in survival_tables(people):
        for distribution in FITTERS:
            trees(*table, distribution)


if __name__ == "__main__":
    main()
