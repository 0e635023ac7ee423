"""Features by axis, and cases in which every two of them meet."""

import copy
import itertools
import random
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import is_classifier

import plugboost as pb

N, ROUNDS = 240, 4
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(N + 1600, 3)), columns=["a", "b", "gappy"])
TABLE["kind"] = pd.Categorical(rng.choice(list("pqrs"), len(TABLE)))
SIGNAL = (0.6 * TABLE.a + 0.4 * np.sin(2 * TABLE.b) + 0.7 * TABLE.a * (TABLE.kind == "q")).values
TABLE.loc[::9, "gappy"] = np.nan
BASE, NOISE, OTHER = rng.normal(0, 0.3, (3, len(TABLE)))
Y, WEIGHT = SIGNAL + NOISE, rng.uniform(0.5, 2, len(TABLE)) * (rng.random(len(TABLE)) > 0.1)
COUNTS, GRADES = rng.poisson(np.exp(SIGNAL)), np.digitize(Y, [-0.4, 0.4])
TIMES = np.column_stack([np.exp(Y), rng.random(len(TABLE)) < 0.8])
TRAIN, UNSEEN, NEW, FEW = slice(N), slice(N, N + 800), slice(N + 800, None), slice(N, N + 6)


def fee(y, pred):
    return abs(y - pred) + 2 * (pred < y)


def miss(y, pred):
    return abs(y - pred) + 3 * (abs(y - pred) > 0.1)


class LaplaceLink(pb.Link):
    n_outputs, scale = 2, "target"

    def distribution(self, raw):
        return stats.laplace(raw[:, 0], np.exp(raw[:, 1]))

    def to_onnx(self, graph, raw):
        return graph.columns(raw, [0])


class Laplace(pb.Loss):
    """An outsider's family, with a kink and a shared output."""

    link, shared = LaplaceLink(), (1,)

    def value(self, y, raw):
        return abs(y - raw[:, 0]) * np.exp(-raw[:, 1]) + raw[:, 1]


class ProbitLink(pb.Link):
    def probabilities(self, raw):
        return special.ndtr(np.hstack([-raw, raw]))


class Probit(pb.Loss):
    link = ProbitLink()

    def value(self, y, raw):
        return -special.log_ndtr((2 * y - 1) * raw)


TASKS = {  # Whether it is a classifier, its loss and its target.
    "l2": (False, "l2", Y),
    "jumps": (False, fee, Y),
    "rounded": (False, miss, COUNTS),
    "poisson": (False, "poisson", COUNTS),
    "quantiles": (False, "quantile(alpha=[0.1, 0.9])", Y),
    "normal": (False, "normal", Y),
    "outside link": (False, Laplace(), Y),
    "aft": (False, "aft", TIMES),
    "cox": (False, "cox", TIMES),
    "two targets": (False, "l2", np.column_stack([Y, OTHER - Y])),
    "binary": (True, "log_loss", (Y > 0.3).astype(int)),
    "outside classes": (True, Probit(), Y > 0),
    "classes": (True, "log_loss", GRADES),
    "ordinal": (True, "ordinal", GRADES),
    "multilabel": (True, "log_loss", np.column_stack([Y > 0, Y + OTHER > 0.5]).astype(int)),
}
AXES = {  # The first of each is the default.
    "task": {name: {} for name in TASKS},
    "estimator": {
        "plain": {},
        "stopping": {"early_stopping_rounds": 9},
        "cv": {"cv": 2},
        "high effort": {"cv": 2, "effort": "high"},
        "from_lightgbm": {},
        "from_xgboost": {},
    },
    "learner": {
        "default learner": {},
        "network": {"base_estimator": "network(width=8)"},
        "symmetric": {"base_estimator": "symmetric(depth=3)"},
        "combined": {"base_estimator": "combined"},
        "encoded": {"base_estimator": "encoded"},
        "cyclic": {"base_estimator": "cyclic"},
        "mix": {"base_estimator": ["tree", "linear"]},
        "outputs": {"base_estimator": ["stump(outputs=[0])", "linear"], "selection": "cycle"},
    },
    "sampler": {
        "all rows": {},
        "uniform": {"row_sampling": 0.7, "col_sampling": 0.7},
        "gradient": {"row_sampling": 0.6, "sampler": "gradient"},
    },
    "rate": {"constant": {"learning_rate": 0.3}, "schedule": {"learning_rate": None}},
    "interactions": {
        "free": {},
        "additive": {"interactions": 0},
        "one pair": {"interactions": 1},
        "groups": {"interactions": [["a", "kind", "gappy"]]},
    },
    "weights": {"unweighted": {}, "weights": {}, "class_weight": {"class_weight": "balanced"}},
    "offset": {"no offset": {}, "offset": {"offset": "base"}},
    "monotone": {"unconstrained": {}, "monotone": {"monotone": {"b": 1}}},
    "use": {
        use: {}
        for use in (
            "explain", "onnx", "to_lightgbm", "intervals", "warm_start", "cluster", "compare",
            "command_line",
        )
    },
}  # fmt: skip


def schedule(round):
    return 0.4 / (1 + round / 4)


def covering(clash, seed=0):
    """Cases, each with a feature of each axis, in which every pair meets that does not `clash`."""
    draw, axes = random.Random(seed), [list(axis) for axis in AXES.values()]
    pairs = [p for two in itertools.combinations(axes, 2) for p in itertools.product(*two)]
    left = [pair for pair in pairs if not clash(*pair)]
    while left:
        wanted, case = {frozenset(pair) for pair in left}, list(left[0])
        for axis in draw.sample(axes, len(axes)):
            if not {*axis} & {*case}:
                fits = [f for f in draw.sample(axis, len(axis)) if not clash(f, *case)]
                case.append(max(fits, key=lambda f: sum({f, g} in wanted for g in case)))
        left = [pair for pair in left if not {*pair} <= {*case}]
        yield tuple(name for axis in axes for name in axis if name in case)


@dataclass
class Case:
    names: tuple

    def __post_init__(self):
        self.classifies, self.loss, self.y = TASKS[
            next((n for n in self.names if n in TASKS), "l2")
        ]
        self.X = TABLE.assign(base=BASE) if self.has("offset") else TABLE
        self.weight = WEIGHT[TRAIN] if self.has("weights") else None

    def has(self, *names):
        return bool({*names} & {*self.names})

    def unfitted(self, n_rounds=ROUNDS):
        params = {"loss": self.loss, "n_estimators": n_rounds, "random_state": 0, "n_jobs": 1}
        for axis in AXES.values():
            for name in axis.keys() & {*self.names}:
                params |= axis[name]
        if self.has("schedule"):
            params["learning_rate"] = schedule
        if self.has("from_lightgbm", "from_xgboost"):
            more = {"warm_start": True, "n_estimators": n_rounds + 2}
            return copy.deepcopy(self.imported).set_params(**params | more)
        kind = "Classifier" if self.classifies else "Regressor"
        return getattr(pb, f"Boosting{kind}{'CV' * ('cv' in params)}")(**params)

    @cached_property
    def imported(self):
        """Two rounds of the library's, under the nearest objective that it has."""
        lightgbm = self.has("from_lightgbm")
        library = pytest.importorskip("lightgbm" if lightgbm else "xgboost")
        options = {"verbose": -1} if lightgbm else {"enable_categorical": True}
        if self.has("poisson"):
            options["objective"] = "poisson" if lightgbm else "count:poisson"
        if self.has("monotone"):
            options["monotone_constraints"] = [0, 1, 0, 0] if lightgbm else (0, 1, 0, 0)
        y = self.y[TRAIN]
        if y.ndim == 2 and (lightgbm or not self.has("two targets")):
            y = y[:, 0]
        name = ("LGBM" if lightgbm else "XGB") + ("Classifier" if self.classifies else "Regressor")
        theirs = getattr(library, name)(n_estimators=2, max_depth=2, n_jobs=1, **options)
        return (pb.from_lightgbm if lightgbm else pb.from_xgboost)(theirs.fit(TABLE[TRAIN], y))

    def fit(self, model):
        return model.fit(self.X[TRAIN], self.y[TRAIN], sample_weight=self.weight)

    def equals_one_fit(self):
        """Whether nothing is chosen on held-out rows."""
        return not self.has("cv", "high effort", "stopping", "mix")

    @cached_property
    def model(self):
        return self.fit(self.unfitted())

    def reloaded(self, model, folder):
        """Through a model file, and given again what is code."""
        model.save(folder / "model")
        loaded = pb.load(folder / "model")
        if self.has("outside link", "outside classes"):
            loaded.link_ = model.link_
        return loaded.set_params(loss=model.loss, learning_rate=model.learning_rate)

    def answer(self, model, rows=UNSEEN):
        return (model.predict_proba if is_classifier(model) else model.predict)(self.X[rows])

    def bounds(self, model):
        return (model.predict_set if self.classifies else model.predict_interval)(self.X[NEW], 0.8)
