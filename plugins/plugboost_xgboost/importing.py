"""A model that XGBoost has trained, from its JSON, as a fitted plugboost model."""

import json
import os
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from scipy import sparse

import plugboost as pb
from plugboost_trees.borrowed import NoLoss, Trained, estimator_for, fork_safe, rounding_edge
from plugboost_xgboost.parameters import to_estimator
from plugboost_xgboost.tree_json import read_trees

# Each objective's link, and whether ``base_score`` has been through it.
OBJECTIVES = {
    **dict.fromkeys(
        """reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror reg:absoluteerror
        reg:quantileerror reg:expectileerror rank:ndcg rank:pairwise rank:map""".split(),  # noqa: SIM905
        ("identity", False),
    ),
    **dict.fromkeys(
        ["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], ("log", True)
    ),
    **dict.fromkeys(["reg:logistic", "binary:logistic"], ("sigmoid", True)),
    **dict.fromkeys(["binary:logitraw", "binary:hinge"], ("sigmoid", False)),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], ("softmax", False)),
}
# What XGBClassifier does that a classifier here does not.
ODDITIES = {
    "binary:logitraw": "takes raw scores for probabilities, and so turns to class 1 at 0.5, not 0",
    "binary:hinge": "gives probabilities of 0 and 1, not the sigmoid of the raw score",
}
KINDS: dict[str, type[pb.Model]] = {
    "regressor": pb.BoostingRegressor,
    "classifier": pb.BoostingClassifier,
    "ranker": pb.BoostingRanker,
}
DECIMAL = re.compile(r"\d+\.\d+(e[-+]?\d+)?")
LEAST_PROBABILITY = np.float32(1e-6)  # XGBoost keeps a logistic base_score this far from 0 and 1.
FIRST_WHOLE_NAMES = [3, 4]  # Earlier releases may have cut levels' names that are not ASCII.
ROUNDING = 1e-3  # Sums of float32 are off by far less, and a misread model by far more.


def read(source: Any) -> pb.Model:
    """What `plugboost.from_xgboost` returns, for all but a dict."""
    if isinstance(source, xgboost.XGBModel):
        if not source.__sklearn_is_fitted__():
            return to_estimator(source)
        task = next(
            (t for t in KINDS if isinstance(source, getattr(xgboost, f"XGB{t.title()}"))), None
        )
        return _from_booster(source.get_booster(), task or "regressor", source)
    if isinstance(source, xgboost.Booster):
        return _from_booster(source)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            "from_xgboost takes an estimator of XGBoost's, a Booster, the path of a model file or "
            f"a dict of parameters, not a {type(source).__module__}.{type(source).__name__}."
        )
    content, problem = Path(source).read_bytes(), f"XGBoost cannot load {os.fspath(source)!r}"
    if not content.lstrip().startswith(b"{"):
        raise ValueError(f"{problem}: it is neither JSON nor UBJSON.")
    try:
        booster = xgboost.Booster(model_file=bytearray(content.lstrip()))
    except (xgboost.core.XGBoostError, UnicodeDecodeError) as error:
        raise ValueError(f"{problem}: {str(error).splitlines()[0][:300]}") from error
    # An estimator notes its kind in the file, and its file predicts as it does.
    note = booster.attr("scikit_learn")
    return _from_booster(booster, note and json.loads(note).get("_estimator_type", "regressor"))


def _from_booster(booster: Any, task: str | None = None, estimator: Any = None) -> pb.Model:
    """`task` is that of the estimator that the booster belongs to, if any."""
    saved = json.loads(booster.save_raw("json"))
    learner, params = saved["learner"], _parameters(booster)
    name = learner["objective"]["name"]
    if learner["gradient_booster"]["name"] == "gblinear":
        raise ValueError("XGBoost's booster 'gblinear' has no trees, and cannot be imported.")
    if name not in OBJECTIVES:
        raise ValueError(f"XGBoost's objective {name!r} has a link that plugboost lacks.")
    # Only an estimator stops at its best round. A booster predicts with all.
    best = learner["attributes"].get("best_iteration") if task else None
    missing = np.nan if estimator is None or estimator.missing is None else estimator.missing
    trained = _trained(saved, booster, None if best is None else int(best) + 1, missing, params)

    n_outputs = len(trained.start)
    has_classes = name.startswith("multi:") or (name.startswith("binary:") and n_outputs == 1)
    if task == "classifier" and not (has_classes or (name, n_outputs) == ("reg:logistic", 1)):
        raise ValueError(
            f"An XGBClassifier with the objective {name!r} and {n_outputs} output(s), as for "
            "several labels a row, has no equivalent. Import its get_booster(), as a regressor."
        )
    if name in ODDITIES and n_outputs > 1:
        raise ValueError(f"XGBoost's objective {name!r} with several targets has no equivalent.")
    if name in ODDITIES and task:
        warnings.warn(
            f"The model has the raw scores of XGBoost's {name!r}. XGBClassifier {ODDITIES[name]}.",
            stacklevel=5,
        )
    if name.startswith("rank:"):
        task = "ranker"
    elif has_classes and (task is None or name != "binary:logistic"):
        task = "classifier"
    settings = to_estimator(params if estimator is None else estimator, strict=False)
    model = estimator_for(
        KINDS.get(task or "", pb.BoostingRegressor), settings, f"XGBoost's objective {name}"
    )
    if name == "binary:logitraw":  # It differs from binary:logistic only in what it predicts.
        model.set_params(loss="log_loss")
    if trained.link == "sigmoid" and n_outputs > 1:  # Our log loss would take them for classes.
        model.set_params(loss=NoLoss("XGBoost's several labels"))
    model = trained.fitted(model, np.arange(max(n_outputs, 2)) if task == "classifier" else None)
    fork_safe(_check, model, booster, len(trained.rounds))
    return model


def _parameters(booster: Any) -> dict[str, Any]:
    """Those of its configuration. A booster from a file has the defaults, but for its objective."""
    learner = json.loads(booster.save_config())["learner"]
    trees, objective = learner["gradient_booster"], learner["objective"]
    texts = dict(trees.get("gbtree", trees).get("tree_train_param", {}))
    for group in objective.values():
        texts |= group if isinstance(group, dict) else {}
    texts |= {name: learner["generic_param"][name] for name in ("seed", "nthread")}
    texts["num_class"] = learner["learner_model_param"]["num_class"]
    # A float32 gets its shortest spelling, as the user will have given it.
    texts = {
        name: DECIMAL.sub(lambda m: str(np.float32(m[0])), str(t)) for name, t in texts.items()
    }
    return texts | {"objective": objective["name"]}


def _trained(
    saved: Mapping[str, Any],
    booster: Any,
    n_rounds: int | None,
    missing: float,
    params: Mapping[str, Any],
) -> Trained:
    learner = saved["learner"]
    outer, sizes = learner["gradient_booster"], learner["learner_model_param"]
    forest, name = outer.get("gbtree", outer)["model"], learner["objective"]["name"]
    factors = outer.get("weight_drop") or forest.get("weight_drop") or [1] * len(forest["trees"])
    rounds = [
        [
            (forest["tree_info"][position] + output, float(np.float32(factors[position])), tree)
            for position in range(*bounds)
            for output, tree in enumerate(read_trees(forest["trees"][position]))
        ]
        for bounds in list(pairwise(forest["iteration_indptr"]))[:n_rounds]
    ]
    n_features = int(sizes["num_feature"])
    n_outputs = max(int(sizes["num_class"]), int(sizes["num_target"]))
    link = OBJECTIVES[name][0]
    if name == "reg:expectileerror" and n_outputs > 1:
        raise ValueError(f"XGBoost's {name!r} of several levels has a link that plugboost lacks.")
    if name == "reg:quantileerror" and n_outputs > 1 and fork_safe(_sorts, booster, n_outputs):
        link = "sort"
    labels = _labels(forest.get("cats", {}).get("enc", []), saved["version"])
    missing = float(np.float32(missing))
    if missing % 1 == 0 and any(0 < missing < len(own) for own in labels.values()):
        raise ValueError(f"XGBoost's missing={missing:g} is a category's code too: refit with NaN.")
    zero = rounding_edge(np.zeros(n_features, np.float32)) if missing == 0 else -np.ones(n_features)
    codes: dict[int, list[int]] = {
        f: [] for f, kind in enumerate(learner["feature_types"]) if kind == "c"
    }
    zero[[feature for feature in codes if feature not in labels]] = -1
    return Trained(
        start=np.broadcast_to(_start(sizes["base_score"], name), n_outputs),
        rounds=rounds,
        link=link,
        n_features=n_features,
        names=learner["feature_names"] or None,
        labels=labels,
        codes=codes,
        dialect=pb.toolkit.Dialect(
            absent_is_missing=True,
            missing=None if np.isnan(missing) else missing,
            rounds_codes=True,
            unknown_is_missing=False,
        ),
        zero=zero,
        monotone=list(map(int, re.findall(r"-?\d", params.get("monotone_constraints", "")))),
    )


def _start(base_score: str, objective: str) -> np.ndarray:
    """The raw start, in float32 as XGBoost has it: rounding shows near a probability of 1."""
    (link, is_linked), start = OBJECTIVES[objective], np.float32(json.loads(base_score))
    if is_linked and link == "sigmoid":
        return -np.log(1 / np.clip(start, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY) - 1)
    return np.log(start) if is_linked else np.asarray(start)


def _labels(encodings: list[dict[str, Any]], version: list[int]) -> dict[int, list[Any]]:
    """The levels of each category that has them whole. Releases before 3.1 keep none."""
    labels: dict[int, list[Any]] = {}
    for feature, encoding in enumerate(encodings):
        if "offsets" not in encoding:
            labels[feature] = encoding["values"]
            continue
        text = bytes(value % 256 for value in encoding["values"])
        levels = [text[first:last] for first, last in pairwise(encoding["offsets"])]
        if levels and (text.isascii() or version >= FIRST_WHOLE_NAMES):
            with suppress(UnicodeDecodeError):
                labels[feature] = [level.decode() for level in levels]
    return labels


def _blank_row(booster: Any, **options: Any) -> np.ndarray:
    """XGBoost's answer for a row in which all is missing."""
    row = sparse.csr_matrix((1, booster.num_features()), dtype=np.float32)
    return np.ravel(booster.inplace_predict(row, validate_features=False, **options))


def _sorts(booster: Any, n_outputs: int) -> bool:
    """Whether this release sorts its quantiles, as later ones do."""
    falling = np.linspace(1e30, -1e30, n_outputs, dtype=np.float32)  # No tree outweighs these.
    answer = _blank_row(booster, base_margin=falling[None])
    return bool(answer[0] < answer[-1])


def _check(model: pb.Model, booster: Any, n_rounds: int) -> None:
    """Refuse a model of a release that gives its JSON another meaning."""
    theirs = _blank_row(booster, predict_type="margin", iteration_range=(0, n_rounds))
    stages = np.array(
        list(model.ensemble_.stages(model.read(np.full((1, model.n_features_in_), np.nan))[0]))
    )
    theirs = np.diff(theirs) if len(theirs) > stages.shape[2] else theirs
    if (np.abs(stages[-1, 0] - theirs) > ROUNDING * np.abs(stages).max()).any():
        raise ValueError(
            f"This model of XGBoost {xgboost.__version__} cannot be imported: for a row of missing "
            f"values its raw score is {theirs}, but its trees add up to {stages[-1, 0]}."
        )
