"""What the rules that keep rows out of a model file cost `encoded`.

    python benchmarks/categories.py Amazon_employee_access.parquet

The table needs a binary column `target`. Its column `fold` says which rows test: 1, and then 2.
"""

import sys
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import plugboost as pb
from plugboost_derived import encoding

LEARNER = "encoded(max_leaves=48, l2=20, max_features=0.3, random_thresholds=True)"
RULES = [(1, 1), (2, 2), (2, 5), (5, 5)]  # The fewest rows behind a level, and behind a pair.


def error(table, learner):
    X, y, errors = table.drop(columns=["target", "fold"]), table["target"], []
    for fold in 1, 2:
        test = table["fold"] == fold
        model = pb.BoostingClassifierCV(base_estimator=learner, random_state=0)
        model.fit(X[~test], y[~test])
        errors.append(1 - roc_auc_score(y[test], model.predict_proba(X[test])[:, 1]))
    return np.mean(errors)


def main(path):
    table = pd.read_parquet(path)
    print("| fewest rows behind a level, and a pair | 1 - AUC |\n|---|---|")
    for level, pair in RULES:
        with mock.patch.multiple(encoding, MIN_LEVEL_ROWS=level, MIN_PAIR_ROWS=pair):
            print(f"| {level}, {pair} | {error(table, LEARNER):.3f} |", flush=True)
    plain = error(table, LEARNER.replace("encoded", "tree"))
    print(f"| `tree` with the same keywords | {plain:.3f} |")


if __name__ == "__main__":
    main(sys.argv[1])
