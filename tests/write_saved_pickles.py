"""Write the pickles in saved_models/ that are not there yet: python tests/write_saved_pickles.py

Those whose names start with "1-" were written by release 0.1.0. Every later release must open
them and predict what is stored beside them, so never rewrite one.
"""

import gzip
import json
import pickle

import numpy as np
from lightgbm import LGBMRegressor
from shipping import MIX, PLAIN_LEARNERS, Halves, fit, table
from sklearn.linear_model import Ridge
from write_saved_models import FOLDER, read_rows, with_times
from xgboost import XGBRegressor

import plugboost as pb

CLASSES = {"cls": pb.BoostingClassifier}


def training_rows(params):
    """The table, and a target that suits the estimator and its loss."""
    X, y = table()
    X, grade = with_times(X), np.digitize(y + 2 * X["noise"], [-1, 1])
    loss = type(params.get("loss")).__name__
    if loss == "Cox":
        return X, np.c_[grade + 1, X["flag"]]
    if loss in ("Focal", "LogLoss"):
        return X, grade > 0
    if params.get("cls") in (pb.BoostingClassifier, pb.BoostingClassifierCV):
        return X, np.array(["low", "middle", "high"])[grade]
    return X, grade + 1


def recipes():
    """Each model's learner and parameters. Components are objects, so that pickles name them."""

    def objects(kind):
        bundled = [entry for entry in pb.registry.entries(kind) if entry.package == "plugboost"]
        return {entry.name: entry.cls() for entry in bundled}

    learners = {name: pb.registry.resolve("learner", spec) for name, spec in PLAIN_LEARNERS.items()}
    learners |= {
        "LGBMRegressor": LGBMRegressor(n_estimators=2, num_leaves=4, verbose=-1),
        "XGBRegressor": XGBRegressor(n_estimators=2, max_depth=2),
        "held-ridge": pb.EstimatorLearner(Ridge(), columns=["a", "town"]),
        "foreign": Halves(),
        "foreign-leaves": pb.EstimatorLearner(Halves(), is_tree=True),
    }
    found = {f"learner-{name}": (learner, {}) for name, learner in learners.items()}
    special = {
        "log_loss": CLASSES,
        "focal": CLASSES,
        "lambdarank": {"cls": pb.BoostingRanker, "group": "flag"},
        "LogLoss": CLASSES,
    }
    starboost = {name: getattr(pb.losses, name)() for name in ("L1Loss", "L2Loss", "LogLoss")}
    function = {"function": pb.losses.from_function(square, link="identity")}
    for name, loss in (objects("loss") | starboost | function).items():
        found[f"loss-{name}"] = "stump", {"loss": loss} | special.get(name, {})
    by_leaf = {"by-leaf": pb.line_searchers.LeafLineSearcher(median_error)}
    for name, searcher in (objects("line searcher") | by_leaf).items():
        found[f"searcher-{name}"] = "stump", {"line_searcher": searcher}
    for name, selector in objects("selector").items():
        found[f"selector-{name}"] = ["stump", "linear"], {"selection": selector}
    starts = {"quantile": pb.init.QuantileEstimator(0.3), "foreign": Halves()}
    for name, start in starts.items():
        found[f"init-{name}"] = "stump", {"loss": "poisson", "init_estimator": start}
    return found | {
        "regressor-cv": (MIX, {"cls": pb.BoostingRegressorCV, "cv": 2, "offset": "noise"}),
        "classifier-cv": (MIX[:2], {"cls": pb.BoostingClassifierCV, "cv": 2}),
        "stopped": ("stump", {"early_stopping_rounds": 2, "monotone": {"a": 1}}),
    }


def square(y, raw):
    return (y - raw) ** 2


def median_error(y, raw, gradient):
    return np.median(y - raw)


def main():
    import write_saved_pickles as module  # So that pickles do not name functions in __main__.

    if (FOLDER / "1-pickles.pickle.gz").exists():
        return
    models = {}
    for name, (learner, params) in module.recipes().items():
        models[name] = fit(learner, *training_rows(params), n_estimators=3, **params)
    models["loaded"] = pb.load(FOLDER / "1-coefficients.plugboost")  # It has a marker for code.
    expected = {name: model.predict_raw(read_rows()).tolist() for name, model in models.items()}
    (FOLDER / "1-pickles.json").write_text(json.dumps(expected) + "\n")
    # Each is a pickle of its own, so that one which fails to load takes no other with it.
    stored = {name: pickle.dumps(model) for name, model in models.items()}
    stored["components"] = pickle.dumps(
        [entry.cls for entry in pb.registry.discover()[0] if entry.package == "plugboost"]
        + [entry.cls() for entry in pb.registry.entries("metric") if entry.package == "plugboost"]
        + [getattr(pb, name) for name in pb.__all__ if callable(getattr(pb, name))]
    )
    (FOLDER / "1-pickles.pickle.gz").write_bytes(gzip.compress(pickle.dumps(stored), mtime=0))


if __name__ == "__main__":
    main()
