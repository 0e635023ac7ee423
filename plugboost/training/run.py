"""One run of the loop: it goes on until something stops it, and keeps the steps."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from plugboost.base.team import Team
from plugboost.boundary import CheckedSelector
from plugboost.ensemble import Ensemble, Term
from plugboost.fold import Fold
from plugboost.loop import Schedule, boost
from plugboost.metrics.contract import Scorer
from plugboost.objective.divergence import Watchdog
from plugboost.selectors import Selector
from plugboost.table.rows import Rows
from plugboost.training.history import Curves, History
from plugboost.training.stopping import EarlyStopping, has_settled


@dataclass(frozen=True, eq=False)
class Watch:
    """What a run measures, and when it stops.

    Attributes:
        patience: Stop after this many rounds without a new best, and keep the best round.
        deadline: Stop at this reading of `time.perf_counter`.
        out_of_fold: Follow the held-out rows even if there are `eval_sets`, and stop also when
            their loss only creeps.
    """

    eval_sets: Sequence[Rows] = ()
    scorers: Sequence[Scorer] = ()
    patience: int | None = None
    deadline: float | None = None
    out_of_fold: bool = False
    began: float = field(default_factory=time.perf_counter)


@dataclass(frozen=True, eq=False)
class Round:
    """What a round did. If its step was dropped, it has no learner and no terms."""

    learner: int | None
    learning_rate: float
    terms: list[Term]


class Run:
    """Boosts some folds, and can at any moment give the model so far.

    Attributes:
        first: How many rounds the folds had before.
        followed: The curve that decides which round is best.
    """

    def __init__(self, folds: Sequence[Fold], watch: Watch, team: Team, first: int = 0) -> None:
        self.folds, self.watch, self.team, self.first = folds, watch, team, first
        self._rounds: list[Round] = []
        self._criteria: list[float] = []
        self._history = History(folds, watch.eval_sets, watch.scorers, team, first, watch.began)
        watched = list(self._history.watched)
        self._where = where = watched[-1 if watch.out_of_fold else max(len(watch.eval_sets) - 1, 0)]
        self.followed = f"{where}_{watch.scorers[0].name if watch.scorers else 'loss'}"
        self._sign = -1 if watch.scorers and watch.scorers[0].higher_is_better else 1
        self._stopping = EarlyStopping(watch.patience)
        self._watchdog = Watchdog(folds[0].objective, folds[0].targets, team)
        self._review()

    def boost(
        self,
        selector: Selector,
        schedule: Schedule,
        n_rounds: int,
        report: Callable[[], bool] = lambda: False,
    ) -> None:
        """Go on until round `n_rounds`. `report` is called after each, and stops with True."""
        selector, rates = CheckedSelector(selector, len(self.folds[0].learners)), []

        def noted(round: int) -> float:
            rates.append(schedule(round))
            return rates[-1]

        for kept in boost(self.folds, selector, noted, range(self.first, n_rounds), self.team):
            self._history.record(kept)
            learner = kept[0].learner if kept else None
            self._rounds.append(Round(learner, rates.pop(), [trial.term for trial in kept]))
            self._review()
            if report() or self._is_over():
                break
        self._history.train.catch_up()
        curve = self._history.train.losses
        self._watchdog.check(self.folds[0].raw, curve[-1], self.first + len(self._rounds))
        if self.raw is not None and self.learners:
            self._watchdog.check_end(self.raw, curve[0], curve[-1])

    def _review(self) -> None:
        round = self.first + len(self._rounds)
        self._watchdog.check(self.folds[0].raw, self._history.train.losses[-1], round)
        if self.watch.patience is None:
            return
        if math.isnan(value := self.latest(self.followed)):
            raise ValueError(f"Cannot stop early on {self.followed}: it is NaN in round {round}.")
        self._criteria.append(progress := self._history.progress(self._where))
        value = self._sign * value if self.watch.scorers else self._history.criterion(self._where)
        self._stopping.record(value, progress)

    def _is_over(self) -> bool:
        watch = self.watch
        if self._stopping.is_stale:
            return True
        if watch.out_of_fold and has_settled(self._criteria, watch.patience or 0):
            return True
        # Curves are the same on every process, but clocks are not.
        return watch.deadline is not None and self.team.sum(time.perf_counter() > watch.deadline)

    def n_left(self, n_rounds: int) -> float:
        """How many more rounds it is expected to run, on its way to round `n_rounds`."""
        most = n_rounds - self.first - len(self._rounds)
        return min(most, self._stopping.expected_rounds(self._criteria))

    def latest(self, curve: str) -> float:
        if curve == "train_loss":
            self._history.train.catch_up()
        return self._history.curves[curve][-1]

    @property
    def rounds(self) -> list[Round]:
        """This run's rounds that the model has: with early stopping, up to the best."""
        return self._rounds[: None if self.watch.patience is None else self._stopping.best]

    @property
    def learners(self) -> list[str]:
        """The learner of each of those rounds whose step was kept."""
        learners = self.folds[0].learners
        return [learners[each.learner].name for each in self.rounds if each.learner is not None]

    @property
    def raw(self) -> np.ndarray | None:
        """The first fold's training scores, if the model has all of its rounds."""
        return self.folds[0].raw if len(self.rounds) == len(self._rounds) else None

    def curves(self) -> Curves:
        """A copy of the history, in whole entries even if Ctrl-C came in the middle of one."""
        if self.team.is_local:  # A cluster's curve does not lag, and its workers may have stopped.
            self._history.train.catch_up()
        return {key: curve[: len(self._rounds) + 1] for key, curve in self._history.curves.items()}

    def model(self) -> Ensemble:
        """The mean of the folds' models."""
        kept = [each.terms for each in self.rounds if each.terms]
        return Ensemble.average(
            [
                replace(fold.model, rounds=[*fold.model.rounds, *([terms[i]] for terms in kept)])
                for i, fold in enumerate(self.folds)
            ]
        )
