"""A model of trees as LightGBM's text, and so as a ``Booster``."""

import json
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import lightgbm
import numpy as np
from sklearn.base import is_classifier

import plugboost as pb
from plugboost_lightgbm.flattening import Flattener
from plugboost_lightgbm.tree_text import write_tree
from plugboost_trees import Trees
from plugboost_trees.borrowed import constant

# The text separates names by spaces, and its JSON dump, which shap reads, does not escape them.
FORBIDDEN = re.compile(r'[\s\x00-\x1f",:\[\]{}\\]')
ONE_LEAF = constant(0.0, 1.0), np.zeros(0, bool)


def write(model: pb.Model, without_offset: bool) -> lightgbm.Booster:
    """What `plugboost.Model.to_lightgbm` returns."""
    schema, start = model.schema_, model.ensemble_.constant
    if schema.offset and not without_offset:
        raise ValueError(
            f"A booster cannot add the offset {[schema.columns[p].name for p in schema.offset]}. "
            "Call to_lightgbm(without_offset=True), and add it to the raw scores yourself."
        )
    steps, flattener = list(_trees(model)), Flattener(model)
    by_output: list[list[tuple[Trees, np.ndarray]]] = [[] for _ in start]
    for view, output, tree in steps:
        by_output[output].append(flattener.flatten(tree, view))
    for trees, value in zip(by_output, start, strict=True):  # The first tree holds the start.
        first, zero_is_missing = trees[0] if trees else ONE_LEAF
        trees[:1] = [(replace(first, values=first.values + value), zero_is_missing)]
    # Every iteration has one tree for each output.
    in_turn = (tree for trees in zip_longest(*by_output, fillvalue=ONE_LEAF) for tree in trees)
    blocks = [f"Tree={number}\n{write_tree(*tree)}\n\n" for number, tree in enumerate(in_turn)]

    objective = _objective(model)
    header = {
        "version": "v4",
        "num_class": len(start),
        "num_tree_per_iteration": len(start),
        "label_index": 0,
        "max_feature_idx": len(schema.features) - 1,
        **({"objective": objective} if objective else {}),
        "feature_names": " ".join(_names(schema)),
        "feature_infos": " ".join(flattener.feature_infos()),
        "tree_sizes": " ".join(str(len(block)) for block in blocks),
    }
    params = {
        "objective": (objective or "custom").split()[0],
        "num_class": len(start),
        "categorical_feature": ",".join(map(str, flattener.categories)),
    }
    text = [
        "tree\n",
        *(f"{name}={value}\n" for name, value in header.items()),
        "\n",
        *blocks,
        "end of trees\n\nparameters:\n",
        *(f"[{name}: {value}]\n" for name, value in params.items()),
        "\nend of parameters\n",
        f"\npandas_categorical:{json.dumps(flattener.pandas_categorical())}\n",
    ]
    for caveat in sorted(flattener.caveats):
        warnings.warn(caveat, stacklevel=5)
    return lightgbm.Booster(model_str="".join(text))


def _trees(model: pb.Model) -> Iterator[tuple[pb.View, int, Trees]]:
    """Each single tree, scaled, with its view and its output."""
    ensemble = model.ensemble_
    if ensemble.table_init:
        raise ValueError("A booster holds only trees, and not the model's init_estimator.")
    owners = ["the init_estimator", *(f"the learner {name}" for name in model.learners_)]
    for owner, terms in zip(owners, [ensemble.init, *ensemble.rounds], strict=True):
        for term in terms:
            for part in pb.toolkit.placed_parts(term.step, len(ensemble.start)):
                if hasattr(step := part.step, "as_trees"):  # Trees that are kept in another form.
                    step = Trees.stack([step.as_trees(own) for own in range(len(part.outputs))])
                if type(step) is not Trees:
                    raise ValueError(
                        f"A booster holds only trees, but {owner} made the step "
                        f"{pb.toolkit.describe(step)}. Fit the model with trees alone."
                    )
                for own, tree in step.apart():
                    output = part.outputs[own]
                    yield term.view, output, replace(tree, values=tree.values * term.scale[output])


def _objective(model: pb.Model) -> str | None:
    """The header of an objective that has the model's link. Without one, there is no link."""
    link, n_outputs = model.link_, len(model.ensemble_.start)
    if link.is_log_odds and n_outputs > 1:
        classes = f"num_class:{n_outputs}"
        return f"multiclass {classes}" if link.joint else f"multiclassova {classes} sigmoid:1"
    if n_outputs == 1:
        if link.is_identity:
            return "lambdarank" if isinstance(model, pb.BoostingRanker) else "regression"
        if link.is_log_odds:
            return "binary sigmoid:1" if is_classifier(model) else "cross_entropy"
        if link.is_log or link == pb.links.get("signed_square"):
            return "poisson" if link.is_log else "regression sqrt"
    if not link.is_identity:
        warnings.warn(
            f"LightGBM has no {link.name} link for {n_outputs} outputs, so the booster's predict "
            "gives the raw scores.",
            stacklevel=6,
        )
    return None


def _names(schema: "pb.toolkit.Schema") -> Sequence[str]:
    if not schema.named:
        return [f"Column_{feature}" for feature in range(len(schema.features))]
    names: dict[str, None] = {}
    for given in schema.names:
        name = FORBIDDEN.sub("_", given)
        while not name or name in names:
            name += "_"
        names[name] = None
    return list(names)
