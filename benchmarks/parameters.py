"""Test loss of converted parameters, over that of LightGBM and XGBoost with the originals.

    python benchmarks/parameters.py --data FOLDER

The folder is that of ``accuracy.py``. Losses are squared error and log loss.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from accuracy import TASKS, split
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.metrics import log_loss, mean_squared_error
from xgboost import XGBClassifier, XGBRegressor

import plugboost as pb

MAX_ROWS = 30_000
SETTINGS = {"defaults": {}, "penalties": {"reg_lambda": 10, "reg_alpha": 1, "min_child_weight": 5}}


def ratios(table, classify):
    X, X_test, y, y_test = split(table, classify, 0, MAX_ROWS)

    def loss(model):
        model.fit(X, y)
        if classify:
            return log_loss(y_test, model.predict_proba(X_test))
        return mean_squared_error(y_test, model.predict(X_test))

    found = {}
    for name, given in SETTINGS.items():
        theirs = (LGBMClassifier if classify else LGBMRegressor)(verbose=-1, **given)
        found[f"LightGBM, {name}"] = loss(pb.from_lightgbm(theirs)) / loss(theirs)
        theirs = (XGBClassifier if classify else XGBRegressor)(enable_categorical=True, **given)
        found[f"XGBoost, {name}"] = loss(pb.from_xgboost(theirs)) / loss(theirs)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder, found = parser.parse_args().data, {}
    for name, about in json.loads((folder / "index.json").read_text()).items():
        if about["task"] in TASKS:
            table = pd.read_parquet(folder / f"{name}.parquet")
            found[name] = ratios(table, about["task"] != "regression")
    table = pd.DataFrame(found).T
    print(pd.concat([table, table.agg(["min", "median", "max"])]).round(3).to_string())


if __name__ == "__main__":
    main()
