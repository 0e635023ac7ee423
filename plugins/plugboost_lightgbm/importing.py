"""A model that LightGBM has trained, from its text, as a fitted plugboost model."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

import plugboost as pb
from plugboost_lightgbm import tree_text
from plugboost_lightgbm.parameters import to_estimator
from plugboost_trees import Trees
from plugboost_trees.borrowed import NoLoss, Trained, estimator_for

# Each objective's link, and its estimator unless that of LightGBM's says otherwise.
OBJECTIVES: dict[str, tuple[str, type[pb.Model]]] = {
    **dict.fromkeys(
        ["custom", "regression", "regression_l1", "huber", "fair", "quantile", "mape"],
        ("identity", pb.BoostingRegressor),
    ),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], ("log", pb.BoostingRegressor)),
    **dict.fromkeys(["lambdarank", "rank_xendcg"], ("identity", pb.BoostingRanker)),
    "cross_entropy": ("sigmoid", pb.BoostingRegressor),
    "binary": ("sigmoid", pb.BoostingClassifier),
    "multiclass": ("softmax", pb.BoostingClassifier),
    "multiclassova": ("sigmoid", pb.BoostingClassifier),
}
END = "\nend of trees\n"


def read(source: Any) -> pb.Model:
    """What `plugboost.from_lightgbm` returns."""
    if isinstance(source, Mapping):
        return to_estimator(source)
    if isinstance(source, lightgbm.LGBMModel):
        if not source.__sklearn_is_fitted__():
            return to_estimator(source)
        if source.get_params().get("pred_early_stop"):
            raise ValueError("LightGBM's pred_early_stop has no equivalent: all trees are summed.")
        return _from_text(source.booster_.model_to_string(), source)
    if isinstance(source, lightgbm.Booster):
        return _from_text(source.model_to_string())
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            "from_lightgbm takes an estimator of LightGBM's, a Booster, the path of a model file "
            f"or a dict of parameters, not a {type(source).__module__}.{type(source).__name__}."
        )
    if str(source).startswith("tree\n"):
        raise ValueError(
            "This is a model's text, not a path. Give lightgbm.Booster(model_str=...)."
        )
    text = Path(source).read_text(encoding="utf-8", errors="replace")
    if not text.startswith("tree\n"):
        raise ValueError(f"{os.fspath(source)!r} is not a model in LightGBM's text format.")
    # Its last lines name the categories' levels, and nothing else tells that they are lost.
    if END not in text or text.count("\nparameters:\n") != text.count("\nend of parameters\n"):
        raise ValueError(f"The LightGBM model in {os.fspath(source)!r} is cut short.")
    try:
        return _from_text(text)
    except (LookupError, json.JSONDecodeError) as error:
        raise ValueError(f"{os.fspath(source)!r} is not a valid model: {error!r}.") from error


def _from_text(text: str, estimator: Any = None) -> pb.Model:
    header = tree_text.fields_of(text[: text.index("\n\n")])
    name, *options = header.get("objective", "custom").split()
    if name not in OBJECTIVES:
        raise ValueError(f"LightGBM's objective {name!r} has a link that plugboost lacks.")
    link, kind = OBJECTIVES[name]
    # Of the objectives that note this option, those with a link of their own ignore it.
    link = "signed_square" if "sqrt" in options and link == "identity" else link
    slope = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
    params = _parameters(text)
    trained = _trained(text, header, params, link, slope)

    classes = None
    if isinstance(estimator, lightgbm.LGBMClassifier):
        kind, classes = pb.BoostingClassifier, estimator.classes_
        if name == "custom":
            trained = replace(trained, link="sigmoid" if len(trained.start) == 1 else "softmax")
        if not pb.links.get(trained.link).gives_probabilities or len(classes) != max(
            len(trained.start), 2
        ):
            raise ValueError(
                f"An LGBMClassifier of {len(classes)} classes with the objective {name!r} and "
                f"{len(trained.start)} score(s) gives no probabilities. Import its booster_."
            )
    elif isinstance(estimator, lightgbm.LGBMRanker):
        kind = pb.BoostingRanker
    elif estimator is not None and kind is pb.BoostingClassifier:
        kind = pb.BoostingRegressor
    elif kind is pb.BoostingClassifier:
        classes = np.arange(max(len(trained.start), 2))

    settings = to_estimator(
        params | {"objective": name} if estimator is None else estimator, strict=False
    )
    model = estimator_for(kind, settings, f"LightGBM's objective {name}")
    if link == "signed_square":
        model.set_params(loss=NoLoss("LightGBM's reg_sqrt"))
    return trained.fitted(model, classes)


def _parameters(text: str) -> dict[str, str]:
    """Those that the lines after the trees give as ``[name: value]``."""
    return dict(re.findall(r"^\[(\w+): (.+)\]$", text[text.index(END) :], re.MULTILINE))


def _trained(
    text: str, header: Mapping[str, str], params: Mapping[str, str], link: str, slope: float
) -> Trained:
    names, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    n_outputs = int(header["num_tree_per_iteration"])
    trees, zero = _read_trees(text, names)
    if len(trees) != len(header.get("tree_sizes", "").split() or trees) or len(trees) % n_outputs:
        raise ValueError("The LightGBM model lacks some of its trees.")
    is_forest = "average_output" in header
    factor = slope * n_outputs / len(trees) if is_forest and trees else slope
    entries = [(position % n_outputs, factor, tree) for position, tree in enumerate(trees)]
    size = max(len(trees), 1) if is_forest else n_outputs  # A forest is one round.

    declared = set(params.get("categorical_feature", "").split(","))
    codes = {
        feature: [] if info == "none" else [code for code in map(int, info.split(":")) if code >= 0]
        for feature, info in enumerate(infos)
        if not info.startswith("[") and (info != "none" or str(feature) in declared)
    }
    categories = _categories(text)
    is_placed = _are_placed(categories, codes)
    if zero is not None:
        zero[list(codes)] = -1
    return Trained(
        start=np.zeros(n_outputs),
        rounds=[entries[first : first + size] for first in range(0, len(entries), size)],
        link=link,
        n_features=len(names),
        names=None if names == [f"Column_{i}" for i in range(len(names))] else names,
        labels=dict(zip(codes, categories, strict=True)) if is_placed else {},
        codes=codes,
        dialect=pb.toolkit.Dialect(
            underscores=True, narrows_integers=True, categories=() if is_placed else categories
        ),
        zero=zero,
        monotone=list(map(int, header.get("monotone_constraints", "").split())),
    )


def _read_trees(text: str, names: Sequence[str]) -> tuple[list[Trees], np.ndarray | None]:
    """The trees, and `Trained.zero`."""
    trees: list[Trees] = []
    missing = np.zeros(len(names), np.int32)
    for fields in tree_text.tree_fields(text):
        if int(fields.get("is_linear", 0)):
            raise ValueError("LightGBM's linear_tree has no equivalent: a leaf holds one value.")
        try:
            tree = tree_text.read_tree(fields)
            replace(tree).predict(np.zeros((0, len(names))))  # This checks its structure.
        except (ValueError, LookupError) as error:
            raise ValueError(f"Tree {len(trees)} of the model is damaged: {error}") from error
        trees.append(tree)
        kind = tree_text.numbers(fields, "decision_type", np.int32)
        np.bitwise_or.at(missing, tree.splits["feature"], kind)
    by_zero = missing & tree_text.ZERO_IS_MISSING > 0
    if not by_zero.any():
        return trees, None
    # The view for zero_as_missing takes an absent cell for NaN, which must then go as zero does.
    by_nan = (missing & tree_text.NAN_IS_MISSING > 0) & (missing & tree_text.CATEGORICAL == 0)
    if by_nan.any():
        raise ValueError(
            "The model was trained with zero_as_missing, but some splits of "
            f"{names[by_nan.argmax()]!r} without. That has no equivalent."
        )
    return trees, np.where(by_zero, tree_text.ZERO, -1.0)


def _categories(text: str) -> list[list[Any]]:
    """The labels of each of the training frame's columns of the dtype ``category``."""
    _, found, last = text[text.index(END) :].rpartition("\npandas_categorical:")
    return (json.loads(last) if found else None) or []


def _are_placed(categories: Sequence[Sequence[Any]], codes: Mapping[int, Sequence[int]]) -> bool:
    """Whether the frame's categories are the columns that were split as such.

    LightGBM does not record which columns they were. It splits an ordered one as a number, and
    may be told to split a column of numbers as a category.
    """
    return len(categories) == len(codes) and all(
        max(own, default=-1) < len(labels)
        for labels, own in zip(categories, codes.values(), strict=True)
    )
