"""Monotone constraints: on which features, and what they ask of each output."""

from collections.abc import Mapping

import numpy as np

from plugboost.objective.layout import probe_scores
from plugboost.objective.resolve import ResolvedLoss
from plugboost.table.schema import Schema

# What a constrained column may do to an output: raise it with the prediction, lower it, anything,
# or nothing.
WITH, AGAINST, FREE, BLIND = 1, -1, 0, 2
PROBE_STEP = 0.01  # Short enough to keep the order of `probe_scores`, as a rule.


def read_monotone(
    monotone: Mapping[str | int, int] | None, schema: Schema, loss: ResolvedLoss
) -> np.ndarray:
    """A direction for each feature, from a dict by name or position."""
    directions = np.zeros(len(schema.features), dtype=np.int8)
    if monotone is None:
        return directions
    if not isinstance(monotone, Mapping):
        raise TypeError(f"monotone must be a dict such as {{'age': 1}}, not {monotone!r}.")
    for key, direction in monotone.items():
        feature = schema.feature(key, "monotone")
        if direction not in (-1, 0, 1):
            raise ValueError(f"monotone[{key!r}] must be 1, -1 or 0, not {direction!r}.")
        if direction and schema.columns[schema.features[feature]].kind == "category":
            raise ValueError(f"monotone names {key!r}, a category, whose levels have no order.")
        directions[feature] = direction
    if directions.any():
        output_roles(loss)
    return directions


@np.errstate(all="ignore")
def output_roles(loss: ResolvedLoss) -> np.ndarray:
    """For each output, what keeps the predictions monotone.

    A location follows the constraint. Another parameter is free if the prediction ignores it, as a
    mean does a deviation, and otherwise must not see the column.
    """
    link, located = loss.link, loss.link.located(loss.n_outputs)
    if not located.any():
        raise ValueError(
            f"monotone needs a loss with one output, or with a location among several, but "
            f"{loss.name} has {loss.n_outputs} here, and its {link.name} link names no location."
        )
    if link.predicts_scores or link.is_log or link.is_log_odds:
        return np.where(located, WITH, FREE)

    def level(raw: np.ndarray) -> np.ndarray:
        if loss.n_classes and not loss.multilabel:  # The expected position among the classes.
            return link.class_probabilities(raw) @ np.arange(loss.n_classes)
        return link.predictions(raw)

    raw, roles = probe_scores(loss.n_outputs), []
    for is_location, step in zip(located, PROBE_STEP * np.eye(loss.n_outputs), strict=True):
        change = level(raw + step) - level(raw)
        rises, falls = (change > 0).any(), (change < 0).any()
        if not is_location:
            roles.append(BLIND if change.any() else FREE)
        elif rises and falls:
            raise ValueError(
                f"monotone cannot be kept under the {link.name} link, whose predictions both rise "
                "and fall with a location."
            )
        else:
            roles.append(AGAINST if falls else WITH)
    return np.array(roles)
