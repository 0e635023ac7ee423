"""Reading another library's parameters into an estimator of ours, with none lost on the way."""

import numbers
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import plugboost as pb
from plugboost_trees.learner import Tree

MAX_BINS = 255  # A bin is a byte, and one value is for missing ones.
ESTIMATORS = {
    "regressor": pb.BoostingRegressor,
    "classifier": pb.BoostingClassifier,
    "ranker": pb.BoostingRanker,
}
OF_CLASSES = ("accuracy", "auc", "average_precision")  # Metrics that only a classifier has.
# The libraries search these losses' leaves without the penalties. The tolerance is our usual one.
UNPENALISED_SEARCH = "leaf(tolerance=0.04, penalised=False)"


def read_source(source: Any, library: str, prefix: str) -> tuple[dict[str, Any], str | None]:
    """The parameters in a dict or an estimator, and the task if the estimator's class tells it.

    Args:
        prefix: What the library's estimators begin with, as in ``LGBMModel`` and ``LGBMRanker``.
    """
    if isinstance(source, Mapping):
        return dict(source), None
    module = sys.modules.get(library.lower())
    if module is None or not isinstance(source, getattr(module, f"{prefix}Model")):
        raise TypeError(
            f"Expected a dict of {library}'s parameters or one of its estimators, not {source!r}."
        )
    tasks = (t for t in ESTIMATORS if isinstance(source, getattr(module, prefix + t.title())))
    return source.get_params(), next(tasks, None)


class Parameters:
    """A library's parameters under their main names. A value of None counts as not given.

    Args:
        library: Its name, for messages.
        strict: Refuse what has no equivalent. Otherwise that is left out.
    """

    def __init__(self, library: str, given: Mapping[str, Any], strict: bool) -> None:
        self.library, self.strict = library, strict
        self.given = {name: value for name, value in given.items() if value is not None}
        self._refused: list[str] = []

    def get(self, name: str, default: Any = None) -> Any:
        """A value. The libraries also take numbers and flags as text, so those are read."""
        value = self.given.get(name, default)
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, str) or not isinstance(default, numbers.Real):
            return value
        flags = {"true": True, "+": True, "false": False, "-": False}
        return flags.get(value.lower(), _as_number(value))

    def number(
        self, name: str, default: float, low: float = 0, high: float = np.inf, above: bool = False
    ) -> Any:
        """A checked number, which must be whole if its `default` is an int."""
        value, integer = self.get(name, default), isinstance(default, int)
        value = int(value) if integer and isinstance(value, float) and value.is_integer() else value
        pb.check_number(f"{self.library}'s {name}", value, low, high, integer=integer, above=above)
        return value

    def share(self, name: str) -> float:
        return float(self.number(name, 1.0, 0, 1, above=True))

    def flag(self, name: str, default: bool) -> bool:
        value = self.get(name, default)
        pb.check_names([value], [False, True], f"value of {self.library}'s {name}")
        return bool(value)

    def listed(self, name: str) -> list[Any]:
        """A list, which may be given as one item, or as text with commas."""
        value = self.given.get(name, [])
        if isinstance(value, str):
            items = [item.strip() for item in value.strip("()[] ").split(",")]
            return [_as_number(item) for item in items if item]
        if isinstance(value, np.ndarray):
            return value.ravel().tolist()
        items = list(value) if isinstance(value, Collection) else [value]
        return [item.item() if isinstance(item, np.generic) else item for item in items]

    def refuse(self, name: str, advice: str = "") -> None:
        """Note that a setting has no equivalent. `estimator` reports all of them together."""
        setting = f"{name}={self.given[name]!r}" if name in self.given else name
        self._refused.append(f"{setting} ({advice})" if advice else setting)

    def refuse_changed(self, defaults: Mapping[str, Any], advice: Mapping[str, str]) -> None:
        """Refuse each of these settings that is not at its default."""
        for name, default in defaults.items():
            value = self.listed(name) if default == [] else self.get(name, default)
            if not np.array_equal(np.array(value, dtype=object), default):
                self.refuse(name, advice.get(name, ""))

    def max_bins(self, default: int) -> int:
        bins = self.number("max_bin", default, 2)
        if bins > MAX_BINS + 1:  # XGBoost's default is 256, and one bin fewer does not show.
            self.refuse("max_bin", f"a tree has up to {MAX_BINS} bins")
        return int(min(bins, MAX_BINS))

    def monotone(self) -> dict[Any, int] | None:
        given = self.given.get("monotone_constraints")
        listed = enumerate(self.listed("monotone_constraints"))
        directions = dict(given if isinstance(given, Mapping) else listed)
        pb.check_names(directions.values(), [-1, 0, 1], "direction in monotone_constraints")
        return {column: int(way) for column, way in directions.items() if way} or None

    def interactions(self) -> list[list[Any]] | None:
        """Its ``interaction_constraints``: lists of columns, or such lists as text."""
        given = self.given.get("interaction_constraints", [])
        if isinstance(given, str):
            found = re.findall(r"\[([^][]*)\]", given)
            given = [[*map(_as_number, re.findall(r"[^,\s]+", group))] for group in found]
        if not isinstance(given, Collection) or any(
            np.ndim([*g] if isinstance(g, set) else g) != 1 for g in given
        ):
            raise TypeError(
                f"{self.library}'s interaction_constraints is a list of lists of columns, not "
                f"{given!r}."
            )
        return [np.array([*group], object).tolist() for group in given if len(group)] or None

    def seed(self) -> Any:
        """Without one the libraries repeat their draws, as with 0."""
        seed = self.get("seed", 0)
        return seed % 2**32 if isinstance(seed, int) else seed

    def metrics(
        self, name: str, given: Sequence[Any], ours: Sequence[Any], task: str, stops: bool
    ) -> list[Any] | None:
        """Our metrics, of which None has no equivalent. Only the first can change the model."""
        ours = [_for_task(metric, task) for metric in ours]
        if stops and given and ours[0] is None:
            self.refuse(name, f"there is no {given[0]!r} to stop on; give eval_metric a function")
        return [metric for metric in dict.fromkeys(ours) if metric is not None] or None

    def estimator(
        self, objective: "Objective", tree: dict[str, Any], learning_rate: float, **params: Any
    ) -> pb.Model:
        """The estimator, from the `tree`'s keywords and a rate that are in the library's units.

        With a hessian `d` times ours, its leaf ``-G / (d * H + reg_lambda)`` is ours with the
        penalty ``reg_lambda / d``, divided by `d`. So are its gain and its cap on a leaf's value.
        """
        if self.strict and self._refused:
            raise ValueError(
                f"plugboost has no equivalent of {self.library}'s {'; '.join(self._refused)}."
            )
        d, tree = objective.damping * objective.n_trees, dict(tree)
        for name in "reg_alpha", "reg_lambda", "min_child_weight", "min_split_gain":
            tree[name] /= objective.scale
        tree["reg_lambda"] /= d
        tree["min_child_weight"] /= d
        tree["min_split_gain"] *= d
        tree["max_delta_step"] *= d
        if objective.refits_leaves and (tree["reg_alpha"] or tree["reg_lambda"]):
            params["line_searcher"] = UNPENALISED_SEARCH
        own = {key: value for key, value in tree.items() if value}
        return ESTIMATORS[objective.task](
            loss=objective.loss,
            base_estimator=repr(Tree(**own, rare_events=False)).replace("Tree", "tree"),
            learning_rate=learning_rate / objective.damping,
            **{name: value for name, value in params.items() if value is not None},
        )


@dataclass(frozen=True)
class Objective:
    """What one of a library's objectives is here.

    Attributes:
        task: ``"regressor"``, ``"classifier"`` or ``"ranker"``.
        loss: Ours, or None for the task's default.
        damping: How many times its hessian is that of our loss.
        scale: How many times its loss is ours. `damping` comes on top of that.
        n_trees: 2 for a softmax of two classes. That grows two opposite trees, with twice the
            hessian, where we grow their difference.
        refits_leaves: Whether it then gives each leaf its best value, whatever the penalties.
    """

    task: str
    loss: Any
    damping: float = 1.0
    scale: float = 1.0
    n_trees: int = 1
    refits_leaves: bool = False


def constant_start(task: str, prediction: float | list[float]) -> Any:
    """An ``init_estimator`` that predicts this. In a classifier, 0.5 is equal shares for all."""
    from sklearn.dummy import DummyClassifier, DummyRegressor

    if task == "classifier" and prediction == 0.5:
        return DummyClassifier(strategy="uniform")
    return DummyRegressor(strategy="constant", constant=np.ravel(prediction).tolist())


def _for_task(metric: Any, task: str) -> Any:
    """The metric, or None if ours does not score this task's predictions."""
    if not isinstance(metric, str):
        return metric
    name = metric.partition("(")[0]
    if task == "classifier":  # The Brier score puts models in the same order as the RMSE.
        return metric if name in (*OF_CLASSES, "log_loss") else {"rmse": "brier"}.get(name)
    return None if name in OF_CLASSES or (name == "ndcg" and task != "ranker") else metric


def _as_number(text: str) -> Any:
    """The number that a text spells, or else the text."""
    for kind in int, float:
        try:
            return kind(text)
        except ValueError:
            continue
    return text
