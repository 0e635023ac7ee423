"""Calling a loss or metric with the per-row columns that its signature asks for."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from plugboost.base.component import keywords, takes_any_keyword
from plugboost.losses.functions import TrainData
from plugboost.table.targets import Targets, Unnamed

Formula = Callable[[np.ndarray, np.ndarray, Targets], Any]
CLOSURE_ADVICE = (
    "If it uses an array from outside, with one entry a training row, put that column in X, list "
    "it in extra=, and take it as an argument of that name."
)
# In order of preference: beside a `sample_weight`, `weights` means something else.
WEIGHT_NAMES = ("sample_weight", "weight", "weights", "w")


def bind(function: Callable[..., Any], extra: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Match the arguments after the first two to extra columns.

    Returns the column for each matched argument, and the required arguments left over.
    Columns that have no names, such as an array's, go to the required arguments in order.
    """
    try:
        further = list(keywords(function).values())[2:]
    except ValueError:  # A compiled function may have no signature.
        return {}, []
    bound = {p.name: p.name for p in further if p.name in extra}
    if takes_any_keyword(function):
        bound |= {name: name for name in extra}
    left = [p.name for p in further if p.default is p.empty and p.name not in bound]
    unnamed = [name for name in extra if isinstance(name, Unnamed) and name not in bound]
    open_names = [name for name in left if name not in (*WEIGHT_NAMES, "group")]
    if len(open_names) == len(unnamed):
        bound |= dict(zip(open_names, unnamed, strict=True))
    return bound, [name for name in left if name not in bound]


class Caller:
    """Calls ``function(y, scores, ...)`` with the columns that its signature names.

    Those are extra columns, ``group`` (integer ids) and, if `weighs`, the sample weights.
    """

    def __init__(self, function: Callable[..., Any], targets: Targets, who: str, weighs: bool):
        self.function = function
        self.extra, left = bind(function, targets.extra)
        names = [name for name in optional_names(function) + left if name not in self.extra]
        weights = [name for name in WEIGHT_NAMES if weighs and name in names]
        self.roles = dict.fromkeys(weights[:1], "weight")
        if "group" in names and targets.group is not None:
            self.roles["group"] = "group"
        for name in left:
            if name not in self.roles:
                advice = {"group": "Name the column of ids with group=."} | dict.fromkeys(
                    WEIGHT_NAMES, "Sample weights are applied for you: remove the argument."
                )
                general = (
                    f"Put it in X and list it: extra=[{name!r}], or extra={{{name!r}: column}}."
                )
                raise ValueError(
                    f"{who} takes the argument {name!r}, which names no column in extra "
                    f"{list(targets.extra)}. {advice.get(name, general)}"
                )

    def __call__(self, y: np.ndarray, scores: object, targets: Targets) -> Any:
        if not (self.extra or self.roles):
            return self.function(y, scores)
        given = {name: targets.extra[column] for name, column in self.extra.items()}
        given |= {name: getattr(targets, role) for name, role in self.roles.items()}
        return self.function(y, scores, **given)


def optional_names(function: Callable[..., Any]) -> list[str]:
    """The arguments after the first two that default to None."""
    try:
        return [p.name for p in list(keywords(function).values())[2:] if p.default is None]
    except ValueError:
        return []


def is_pair(answer: Any, shape: tuple[int, ...]) -> bool:
    """Whether a loss's answer is a gradient and a hessian, for raw scores of this shape."""
    if isinstance(answer, tuple | list):
        return len(answer) == 2 and (isinstance(answer, tuple) or np.ndim(answer[0]) > 0)
    return np.shape(answer) == (2, *shape)


def trial_call(name: str, formula: Formula, targets: Targets, raw: np.ndarray) -> Any:
    """A formula's answer, or its failure with what is likeliest to have caused that."""
    try:
        with np.errstate(all="ignore"):
            return formula(targets.y, raw, targets)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"The loss {name} failed with y of shape {targets.y.shape} and raw of shape "
            f"{raw.shape}: {str(error).strip(' .')}. {_advice(error, raw)}"
        ) from error


def _advice(error: Exception, raw: np.ndarray) -> str:
    """The likeliest fix for a formula that failed so."""
    if isinstance(error, AttributeError):
        if hasattr(TrainData, error.name or ""):
            return "For LightGBM's form f(preds, train_data), write pb.losses.from_native(f)."
        return "It gets numpy arrays."
    if "truth value of an array" in str(error) or "-dimensional arrays can be" in str(error):
        return "It gets many rows at once: write np.where for if, and numpy's functions for math's."
    if isinstance(error, IndexError) and raw.ndim == 1 and "too many indices" in str(error):
        return (
            "For several raw scores a row, define outputs(self, y) in a Loss, or write "
            "pb.losses.from_function(f, n_outputs=...)."
        )
    return CLOSURE_ADVICE
