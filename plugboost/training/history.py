"""The curves of one run: losses and metrics on the training, held-out and watched rows."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from plugboost.base.team import Team
from plugboost.fold import Fold, Trial
from plugboost.metrics.contract import Scorer
from plugboost.objective.scores import Scores
from plugboost.table.rows import Rows
from plugboost.training.curve import TrainingCurve

Curves = dict[str, list[Any]]


class History:
    """Keeps the scores of all watched rows up to date, and a record of each round.

    Attributes:
        curves: What ``history_`` shows: an entry for the start, and one for each round. That of
            the training loss may lag, until `train` has caught up.
        watched: The rows that metrics are computed on, by the name that their curves begin with.
            The held-out rows have a part for each fold.
    """

    def __init__(
        self,
        folds: Sequence[Fold],
        eval_sets: Sequence[Rows],
        scorers: Sequence[Scorer],
        team: Team,
        first_round: int,
        began: float,
    ) -> None:
        self._folds, self._scorers, self._began = folds, scorers, began
        fold, self._round = folds[0], first_round
        self._on_train = fold.held is None and not eval_sets
        self.train = TrainingCurve(fold, team, at_once=self._on_train and bool(scorers))
        self.watched: dict[str, list[Scores]] = {}
        self._outputs = {}
        for position, own in enumerate(eval_sets):
            name = f"eval{position + 1 if position else ''}"
            raw = np.mean([each.predict(own) for each in folds], axis=0)
            self.watched[name] = [Scores.at(fold.objective, own.targets, team, raw, fold.targets)]
            self._outputs[name] = [each.watch(own.X) for each in folds]
        own_curves: Curves = {
            "round": [],
            "learner": [],
            "seconds": [],
            "train_loss": self.train.losses,
        }
        self.curves: Curves = defaultdict(list, own_curves)
        self._add_entry([])

    def record(self, kept: Sequence[Trial]) -> None:
        """Add an entry, after a round that kept these steps."""
        self.train.add_round(moved=bool(kept))
        if kept and self._outputs:
            self._follow(kept)
        self._add_entry(kept)

    def _add_entry(self, kept: Sequence[Trial]) -> None:
        fold, curves = self._folds[0], self.curves
        if fold.held is not None:
            self.watched["validation"] = [f.held for f in self._folds if f.held is not None]
        elif self._on_train:
            self.watched["train"] = [self.train.scores]
        curves["round"].append(self._round)
        curves["learner"].append(fold.learners[kept[0].learner].name if kept else None)
        curves["seconds"].append(time.perf_counter() - self._began)
        for name, parts in self.watched.items():
            for key, value in measure(parts, self._scorers).items():
                if (name, key) != ("train", "loss"):
                    curves[f"{name}_{key}"].append(value)
        self._round += 1

    def criterion(self, name: str) -> float:
        """What these watched rows make of the model as it is now."""
        return sum(part.criterion for part in self.watched[name]) / len(self.watched[name])

    def progress(self, name: str) -> float:
        """The `criterion`, but telling a step across a plateau from none: see `Scores`."""
        return sum(part.progress for part in self.watched[name]) / len(self.watched[name])

    def _follow(self, kept: Sequence[Trial]) -> None:
        for name, outputs in self._outputs.items():
            (scores,) = self.watched[name]
            first, *more = (on(t.learner, t.term) for on, t in zip(outputs, kept, strict=True))
            move = sum(more, first) / len(kept) if more else first
            self.watched[name] = [scores.moved_to(scores.raw + move, self._folds[0].gain_objective)]


def measure(parts: Sequence[Scores], scorers: Sequence[Scorer]) -> dict[str, float]:
    """The loss and each metric, as means over the parts of some watched rows."""
    found = {"loss": sum([part.loss for part in parts]) / len(parts)}
    for scorer in scorers:
        values = [scorer.score(part.targets, part.raw) for part in parts]
        # A fold without a rare class has no AUC, and so no say.
        known = [value for value in values if not math.isnan(value)] or values
        found[scorer.name] = sum(known) / len(known)
    return found
