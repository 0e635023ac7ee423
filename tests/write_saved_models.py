"""Write the models in saved_models/ that are not there yet: python tests/write_saved_models.py

Every later release must open those files and predict what is stored beside them, so never rewrite
one. For a new format or kind of step, add a name to MODELS.
"""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from shipping import MIX, PLAIN_LEARNERS, BareWave, ByName, Halves, Waves, fit, table

import plugboost as pb
from plugboost.model_file import packing

FOLDER = Path(__file__).parent / "saved_models"
TRUSTED = ["shipping.BareWave", "shipping.ByName", "shipping.Halves"]
TRUSTED += [  # The parts of a model inside a model, as release 0.1.0 named them.
    f"plugboost{name}"
    for name in (
        ".ensemble.Ensemble", ".ensemble.Term", ".estimators.BoostingRegressor", ".links.Link",
        ".links._log", ".selectors.Cycle", ".table.column.Column", ".table.schema.Schema",
        ".table.view.View", "_losses.counts.Poisson", "_trees.format.Trees",
    )
]  # fmt: skip
MODELS = {
    "1-trees": (PLAIN_LEARNERS["tree"], {"cls": pb.BoostingClassifier}),
    "1-lines": ("linear", {"loss": "poisson", "offset": "noise"}),
    "1-curves": (PLAIN_LEARNERS["spline"], {"loss": "normal"}),
    "1-gaussian-landmarks": (PLAIN_LEARNERS["gaussian"], {}),
    "1-laplace-landmarks": (PLAIN_LEARNERS["laplace"], {"loss": "quantile(alpha=[0.2, 0.8])"}),
    "1-coefficients": (PLAIN_LEARNERS["ridge"], {"loss": lambda y, raw: (y - raw) ** 4}),
    "1-estimators": (Halves(), {}),
    "1-estimator-leaves": (Halves(), {"base_estimator_is_tree": True, "loss": "l1"}),
    "1-guess": ("stump", {"loss": "poisson", "init_estimator": Halves()}),
    "1-object": (Waves(BareWave), {}),
    "1-nested": (
        "stump",
        {"init_estimator": pb.BoostingRegressor("poisson", "stump", n_estimators=2)},
    ),
    "1-cv-mix": (MIX[:3], {"cls": pb.BoostingRegressorCV, "cv": 2}),
    "2-made-up-landmarks": (PLAIN_LEARNERS["laplace"], {}),
    "2-left-out-levels": ("tree(columns=['a', 'b'])", {}),
    "2-placed": (["tree(outputs=[0])", "linear(outputs=[1])"], {"loss": "normal"}),
    "2-warm-started": (["tree", "linear"], {"selection": "cycle", "warm_start": True}),
    "2-table-init": ("stump", {"init_estimator": ByName()}),
    "2-cv-mix": (MIX, {"cls": pb.BoostingRegressorCV, "cv": 2, "n_estimators": 5}),
    "2-ordinal": ("stump", {"cls": pb.BoostingClassifier, "loss": "ordinal"}),
    "2-multilabel": ("stump", {"cls": pb.BoostingClassifier, "monotone": {"a": 1}}),
    "2-aft": ("stump", {"loss": "aft(distribution='weibull')", "offset": "noise"}),
    "2-cox": ("stump", {"loss": "cox"}),
    "3-factored-landmarks": (PLAIN_LEARNERS["laplace"], {}),
    "3-statistics": ("encoded(min_levels=2)", {}),
    "3-combinations": ("combined(n_combined=4)", {"loss": "normal"}),
    "3-symmetric": ("symmetric(depth=3)", {"cls": pb.BoostingClassifier}),
    "3-network": ("network(width=4)", {"cls": pb.BoostingClassifier, "n_estimators": 2}),
    "3-pairs": (None, {"interactions": [["a", "b"]]}),
    "3-rounded": ("tree", {"loss": lambda y, raw: abs(y - raw) + 3 * (raw < y)}),
    "3-calibrated": ("tree", {"cls": pb.BoostingRegressorCV, "cv": 2}),
    "3-packed": (MIX, {"cls": pb.BoostingClassifierCV, "cv": 2, "n_estimators": 5}),
}


def with_times(X):
    hours = (X["noise"] * 1000).round()
    return X.assign(when=pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))


def read_rows():
    return with_times(pd.read_csv(FOLDER / "rows.csv"))


def main():
    FOLDER.mkdir(exist_ok=True)
    if not (FOLDER / "rows.csv").exists():
        table(20, seed=1)[0].round(3).to_csv(FOLDER / "rows.csv", index=False)
    X, y = table()
    y = np.digitize(y + 2 * X["noise"], [-1, 1])
    for name, (learner, params) in MODELS.items():
        if (FOLDER / f"{name}.plugboost").exists():
            continue
        labels = params.get("cls") is pb.BoostingClassifier
        target = np.array(["low", "middle", "high"])[y] if labels else y
        survival = np.c_[y + 1, X["flag"]]
        special = {"2-ordinal": y, "2-multilabel": np.c_[y > 0, y > 1]}
        target = (special | {"2-aft": survival, "2-cox": survival}).get(name, target)
        model, rows = (
            fit(learner, with_times(X), target, **{"n_estimators": 3} | params),
            read_rows(),
        )
        if params.get("warm_start"):  # Begin again on fewer levels and columns, and go on.
            first = with_times(X).assign(a=np.nan, town=X["town"].where(X["town"] > "C"))
            model = fit(learner, first, target, n_estimators=2, **params)
            model.set_params(n_estimators=4).fit(with_times(X), target)
        expected = {
            "raw": model.predict_raw(rows).tolist(),
            "predict": model.predict(rows).tolist(),
        }
        if "calibrated" in name:
            expected["interval"] = model.predict_interval(rows, 0.8).tolist()
        (FOLDER / f"{name}.json").write_text(json.dumps(expected) + "\n")
        with mock.patch.object(packing, "MIN_BYTES", 0 if "packed" in name else 2**60):
            model.save(FOLDER / f"{name}.plugboost")


if __name__ == "__main__":
    main()
