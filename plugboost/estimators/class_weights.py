"""A classifier's ``class_weight``, as a weight for each label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plugboost.base.checks import check_names, check_number
from plugboost.base.team import Team
from plugboost.table.labels import SHOWN_CLASSES, ClassWeights, Labels


def read_class_weight(spec: Any, labels: Labels, classes: np.ndarray, team: Team) -> ClassWeights:
    """The weights that `spec` stands for, given all processes' training `labels`.

    In a warm start, the labels need not cover all `classes`.
    """
    known = list(classes)
    if isinstance(spec, str):
        counts = np.bincount(labels.positions(classes).astype(np.intp), minlength=len(known))
        return _by_counts(spec, team.sum(counts).tolist(), known)
    if isinstance(spec, Mapping):
        weights = dict(spec)
        _check_labels(weights, known)
    elif isinstance(spec, list | tuple) or (isinstance(spec, np.ndarray) and spec.ndim == 1):
        if len(spec) != len(known):
            raise ValueError(f"class_weight lists {len(spec)} weights for {len(known)} classes.")
        weights = dict(zip(known, spec, strict=True))
    else:
        raise TypeError(
            "class_weight must be a dict from label to weight, a list with a weight for each "
            f"class, 'balanced' or 'minority', not {spec!r}."
        )
    for label, weight in weights.items():
        check_number(f"The class_weight of {label}", weight, 0)
    if sum(weights.get(label, 1) > 0 for label in known) < 2:
        raise ValueError("class_weight must be above 0 for two classes or more.")
    return {label: float(weight) for label, weight in weights.items()}


def _by_counts(rule: str, counts: list[int], known: list[Any]) -> ClassWeights:
    check_names([rule], ["balanced", "minority"], "class_weight")
    if rule == "minority" and len(known) > 2:
        raise ValueError(f"class_weight='minority' takes two classes, not {len(known)}.")
    present = {label: count for label, count in zip(known, counts, strict=True) if count}
    each = sum(counts) / len(present) if rule == "balanced" else max(counts)
    return {label: each / count for label, count in present.items()}


def _check_labels(weights: ClassWeights, known: list[Any]) -> None:
    """As in scikit-learn, spare keys pass if every class has its own: a fold may lack a class."""
    spare = weights.keys() - set(known)
    if spare and not weights.keys() >= set(known):
        shown = np.array(known[:SHOWN_CLASSES]).tolist()
        raise ValueError(
            f"class_weight names {sorted(spare, key=str)}, but the classes of y are {shown}."
        )
