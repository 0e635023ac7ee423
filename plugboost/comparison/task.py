"""One fit as a backend sees it: plain arrays, settings, and the loss as a custom objective."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plugboost import Team, check_number, check_tree_size, registry
from plugboost.comparison.custom import CustomObjective
from plugboost.toolkit import EarlyStopping, Objective, ResolvedLoss, Rows, Schema, Scorer


@dataclass(frozen=True)
class Settings:
    """What a backend should match, under plugboost's names.

    Attributes:
        max_leaves: None for no limit, as with `max_depth`.
        l2: In units of `Task.unit`.
        patience: With held-out rows, the rounds without a new best after which to stop.
    """

    n_estimators: int = 100
    learning_rate: float = 0.1
    row_sampling: float = 1.0
    col_sampling: float = 1.0
    max_leaves: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    max_bins: int = 255
    l2: float = 0.0
    patience: int | None = None
    n_threads: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        check_tree_size(self)
        check_number("n_estimators", self.n_estimators, 0, integer=True)
        check_number("learning_rate", self.learning_rate, 0, above=True)
        check_number("row_sampling", self.row_sampling, 0, 1, above=True)
        check_number("col_sampling", self.col_sampling, 0, 1, above=True)


@dataclass(frozen=True, eq=False)
class Part:
    """The training rows or the held-out ones.

    Attributes:
        X: A float matrix or a CSR array. A missing value is NaN, and a category is its code.
        y: In a classifier, each label's position among the sorted classes.
        offset: Of shape ``(rows, outputs)``, or None.
        group_sizes: The length of each run of rows that is one group, or None.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None
    offset: np.ndarray | None
    group_sizes: np.ndarray | None


class Task:
    """What a backend is asked to fit. Raw scores have shape ``(rows, outputs)``.

    Attributes:
        train: The training rows.
        held: Rows to stop early on, or None.
        settings: The rounds, the trees' size and so on.
        levels: For each column, its number of category levels, or 0 for a number.
        monotone: For each column, 1, -1 or 0.
        loss: The name of a bundled loss, such as ``"quantile"``; None for any other.
        loss_params: That loss's parameters.
        link: The name of the map from raw scores to predictions.
        n_outputs: The raw scores that a row has.
        n_classes: None unless the model is a classifier.
        best_round: The best round that `end_round` has seen, counting from 1.
        seconds: The reading of `time.perf_counter` at each `end_round`.
    """

    def __init__(
        self,
        loss: ResolvedLoss,
        schema: Schema,
        monotone: np.ndarray,
        settings: Settings,
        train: Rows,
        held: Rows | None = None,
        scorer: Scorer | None = None,
    ) -> None:
        self._loss, self._scorer, self._team = loss, scorer, Team(1)
        self._train, self._held = train.by_group(), None if held is None else held.by_group()
        self.settings, self.levels, self.monotone = settings, schema.levels, monotone
        self.loss, self.loss_params = bundled_loss(loss)
        self.link, self.n_outputs, self.n_classes = loss.link.name, loss.n_outputs, loss.n_classes
        self.train = self._part(self._train)
        self.held = None if self._held is None else self._part(self._held)
        self.best_round, self._stopping = 0, EarlyStopping(settings.patience)
        self.seconds: list[float] = []

    def _part(self, rows: Rows) -> Part:
        targets, offset, sizes = rows.targets, None, None
        if targets.offset is not None:
            zero = np.zeros((len(rows), self.n_outputs))
            offset = self._loss.link.add_offset(zero, targets.offset)
        if targets.group is not None:
            sizes = np.unique(targets.group, return_counts=True)[1]
        return Part(rows.X, targets.y, targets.weight, offset, sizes)

    @cached_property
    def _custom(self) -> CustomObjective:
        return CustomObjective(self._loss, self._train.targets)

    @property
    def start(self) -> np.ndarray:
        """The best constant raw scores, given the offset."""
        return self._custom.start

    @property
    def unit(self) -> float:
        """A row's mean weighted hessian at the start, as `derivatives` gives it."""
        return float(self._custom.unit.mean())

    @property
    def max_step(self) -> float | None:
        """A cap on a leaf's value under `derivatives`, where hessians can come close to zero."""
        return self._custom.max_step

    @property
    def caveats(self) -> list[str]:
        """What a fit on `derivatives` lacks that the model has."""
        if not self._custom.is_flat:
            return []
        return ["The loss has no useful hessian: it gets a stand-in, where plugboost searches."]

    def base(self, part: Part) -> np.ndarray:
        """The raw scores to boost from: `start` plus the offset."""
        raw = np.tile(self.start, (len(part.y), 1))
        return raw if part.offset is None else raw + part.offset

    def inverse(self, predictions: np.ndarray) -> np.ndarray:
        """Raw scores from predictions in the user's units, such as probabilities."""
        return self._loss.link.inverse(np.reshape(predictions, (len(predictions), -1)))

    def derivatives(self, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The custom objective: the training rows' gradient and positive hessian at `raw`.

        Both include the weights, and are on the scale of a built-in objective's.
        """
        raw = np.asarray(raw, dtype=np.float64).reshape(len(self._train), -1)
        return self._custom.derivatives(raw)

    def end_round(self, held_raw: np.ndarray | None = None) -> bool:
        """Call this after each round, with the held-out rows' raw scores. True means stop."""
        self.seconds.append(time.perf_counter())
        if self._held is None or held_raw is None:
            self.best_round = len(self.seconds)
            return False
        targets = self._held.targets
        raw = np.asarray(held_raw, dtype=np.float64).reshape(len(targets), -1)
        value = loss = Objective(self._loss).mean(targets, raw, self._team)
        if self._scorer is not None:
            value = self._scorer.score(targets, raw) * (-1 if self._scorer.higher_is_better else 1)
        self._stopping.record(value, loss)
        self.best_round = self._stopping.best + 1
        return self._stopping.is_stale


def bundled_loss(loss: ResolvedLoss) -> tuple[str | None, dict[str, Any]]:
    """The name and parameters of a loss that ships with plugboost. A subclass is not one."""
    for entry in registry.entries("loss"):
        if type(loss.source) is entry.cls and entry.package == "plugboost":
            return entry.name, loss.source.get_params()
    return None, {}
