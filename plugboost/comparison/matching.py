"""The settings that make a backend as like the model as it can be, and what is left over."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plugboost import registry
from plugboost.comparison.folds import OuterFold
from plugboost.comparison.task import Settings
from plugboost.toolkit import as_learner, as_list, keywords

TREE_KEYWORDS = ("max_leaves", "max_depth", "min_samples_leaf", "max_bins", "l2")
RANDOMNESS = ("max_features", "random_thresholds")  # Only some backends match these.
PENALTIES = ("reg_alpha", "reg_lambda", "min_split_gain", "min_child_weight", "max_delta_step")
# The tree's own guard for rare events begins about where the commonest target has these shares.
RARE_CLASS, MANY_ZEROS = 0.9, 0.5

# A self-tuning model is met by what a careful user would run: small steps, stopped early.
CAREFUL = Settings(n_estimators=5000, learning_rate=0.05, patience=50, own_trees=True)


@dataclass(frozen=True, eq=False)
class Match:
    """How a backend is run against one model.

    Attributes:
        validation: The share or splitter that holds rows out to stop early on.
        refit: Whether the rounds so chosen are fitted again on all training rows.
        unmatched: What the model does and no backend can.
        guards_rare_events: Whether its tree shrinks leaves by itself where events are rare.
    """

    settings: Settings
    validation: Any
    refit: bool
    unmatched: list[str]
    guards_rare_events: bool


def has_rare_events(fold: OuterFold) -> bool:
    y, loss = fold.rows.targets.y, fold.resolved
    if loss.multilabel:
        return bool(np.abs(y.mean(axis=0) - 0.5).max() > RARE_CLASS - 0.5)
    if loss.n_classes:
        return np.bincount(y.astype(np.intp)).min() / len(y) < (1 - RARE_CLASS) * 2 / loss.n_classes
    return np.mean(y == 0) > MANY_ZEROS


def match(model: Any) -> Match:
    if hasattr(model, "cv"):
        validation = 0.2 if isinstance(model.cv, numbers.Integral | None) else model.cv
        note = (
            "The model picks learners and rounds out of fold; the backend has trees at learning "
            f"rate {CAREFUL.learning_rate}, stops early on one hold-out and is refitted."
        )
        return Match(CAREFUL, validation, True, [note], True)
    learners = as_list(model.component("base_estimator"))
    tree, unmatched = _match_learners(learners)
    if len(learners) > 1 and registry.label("selector", model.component("selection")) == "held_out":
        unmatched.append("The model drops steps that do not help on held-out rows.")
    unmatched += [
        f"{name} is plugboost's alone."
        for name in ("init_estimator", "line_searcher")
        if getattr(model, name) is not None
    ]
    if (
        model.row_sampling < 1
        and registry.label("sampler", model.component("sampler")) != "uniform"
    ):
        unmatched.append("The sampler is plugboost's alone; the backend draws rows uniformly.")
    rate = model.learning_rate
    if callable(rate):
        rate = float(np.mean([rate(round) for round in range(max(model.n_estimators, 1))]))
        unmatched.append(
            f"The schedule is plugboost's alone; the backend has its mean, {rate:.3g}."
        )
    if getattr(registry.resolve("loss", model.component("loss")), "damping", None):
        unmatched.append("The damping of the model's loss is plugboost's alone.")
    settings = Settings(
        max(model.n_estimators, 1),  # No library gives its start without a round.
        rate,
        model.row_sampling,
        model.col_sampling,
        patience=model.early_stopping_rounds,
    )
    guards = any(getattr(as_learner(spec), "guards_rare_events", False) for spec in learners)
    return Match(replace(settings, **tree), model.validation, model.refit, unmatched, guards)


def _match_learners(specs: list[Any]) -> tuple[dict[str, Any], list[str]]:
    """The size of the first tree among the learners."""
    names = [registry.label("learner", spec) for spec in specs]
    unmatched = []
    if len(specs) > 1:
        unmatched.append(f"The model mixes {', '.join(names)}; the backend has one kind of tree.")
    for name, spec in zip(names, specs, strict=True):
        learner = as_learner(spec)
        inner: Any = getattr(learner, "estimator", None)
        if hasattr(inner, "max_leaf_nodes"):
            rows = inner.min_samples_leaf
            size = {"max_leaves": inner.max_leaf_nodes, "max_depth": inner.max_depth}
            size |= {"min_samples_leaf": rows} if isinstance(rows, numbers.Integral) else {}
            return size, [*unmatched, f"Only the size of {name} is matched."]
        if inner is None and hasattr(learner, "max_leaves"):
            defaults = keywords(type(learner))
            penalties = {key: getattr(learner, key) or 0.0 for key in PENALTIES if key in defaults}
            random = {key: getattr(learner, key, None) for key in RANDOMNESS}
            random = {
                key: value for key, value in random.items() if isinstance(value, numbers.Real)
            }
            others = [
                f"{key}={value!r}"
                for key, value in learner.get_params().items()
                if key not in (*TREE_KEYWORDS, *penalties, *random)
                and (key, value) != ("rare_events", False)  # No library has that guard either.
                and (key not in defaults or repr(value) != repr(defaults[key].default))
            ]
            if others:
                unmatched.append(f"The tree's {', '.join(others)} is plugboost's alone.")
            tree = {key: getattr(learner, key) for key in TREE_KEYWORDS if hasattr(learner, key)}
            tree["l2"] = tree.get("l2") or 0.0  # None leaves it to the tree; backends cannot.
            return tree | penalties | random, unmatched
    return {"own_trees": True}, unmatched or [
        f"The model boosts {names[0]}; the backend boosts trees."
    ]
