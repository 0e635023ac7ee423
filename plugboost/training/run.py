"""One run of the loop: its curves, when it stops, and the model that it leaves."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.fold import Fold, Scores, Trial
from plugboost.loop import boost
from plugboost.metrics.scorer import Scorer
from plugboost.objective.calibration import sample_rows
from plugboost.objective.divergence import Watchdog
from plugboost.selectors import Selector
from plugboost.table.rows import Rows

CURVE_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Watch:
    """What a run measures, and when it stops.

    Attributes:
        patience: Stop after this many rounds without a new best, and keep the best round.
        deadline: Stop at this reading of `time.perf_counter`.
        selector_resumes: Whether the selector goes on from an earlier run, rather than start.
        report: Told of each finished round; stops the run by returning True.
    """

    eval_sets: Sequence[Rows] = ()
    scorers: Sequence[Scorer] = ()
    patience: int | None = None
    deadline: float | None = None
    selector_resumes: bool = False
    report: Callable[["Run"], bool] = lambda run: False
    began: float = field(default_factory=time.perf_counter)


class Run:
    """Boosts some folds, and can at any moment give the model so far.

    Attributes:
        first: How many rounds the folds had before.
        choices: Each round's learner, or None where the step was dropped.
        history: A row for the start and for each round.
        followed: The curve that decides which round is best.
        best: The position in `history` of the best round so far.
    """

    def __init__(self, folds: Sequence[Fold], watch: Watch, team: Team, first: int = 0) -> None:
        self.folds, self.watch, self.team, self.first = folds, watch, team, first
        self.choices: list[int | None] = []
        self.history: list[dict[str, Any]] = []
        self._terms: list[list[Any]] = []
        self._starts = [fold.model for fold in folds]
        fold = folds[0]
        share = max(CURVE_ROWS * len(fold.targets) // team.sum(len(fold.targets)), 1)
        self._curve_rows = sample_rows(fold.targets, fold.objective.scope, share)
        self._train = Scores.at(
            fold.objective, fold.targets[self._curve_rows], team, fold.raw[self._curve_rows].copy()
        )
        self._evals, self._on_evals = [], []
        for rows in watch.eval_sets:
            raw: Any = sum(each.predict(rows) for each in folds) / len(folds)
            self._evals.append(Scores.at(fold.objective, rows.targets, team, raw))
            self._on_evals.append([each.watch(rows.X) for each in folds])
        self._names = [f"eval{i + 1 if i else ''}" for i in range(len(self._evals))]
        self._scorers = _by_name(watch.scorers)
        where = self._names[-1] if self._evals else "train" if fold.held is None else "validation"
        self.followed = f"{where}_{next(iter(self._scorers), 'loss')}"
        self._sign = -1 if watch.scorers and watch.scorers[0].higher_is_better else 1
        self._watchdog = Watchdog(fold.objective, fold.targets, team)
        self.best = 0
        self._record(None)

    def boost(self, selector: Selector, n_rounds: int) -> None:
        """Go on until round `n_rounds`, unless something stops the run before."""
        plan, watch = self.folds[0].plan, self.watch
        if not watch.selector_resumes:
            selector.start(len(plan.members), plan.seed)
        rounds = range(self.first, n_rounds)
        for kept in boost(self.folds, selector, plan.learning_rate, rounds, self.team):
            self._terms.append([trial.term for trial in kept])
            self.choices.append(kept[0].learner if kept else None)
            self._follow(kept)
            self._record(plan.members[kept[0].learner].name if kept else None)
            stale = watch.patience is not None and len(self.choices) - self.best >= watch.patience
            late = watch.deadline is not None and time.perf_counter() > watch.deadline
            if self.team.sum(int(watch.report(self) or stale or late)):
                break

    def _follow(self, kept: Sequence[Trial]) -> None:
        if not kept:
            return
        self._train = self._train.moved_to(self.folds[0].raw[self._curve_rows].copy(order="F"))
        for i, (scores, outputs) in enumerate(zip(self._evals, self._on_evals, strict=True)):
            move = sum(on(t.learner, t.term) for on, t in zip(outputs, kept, strict=True))
            self._evals[i] = scores.moved_to(scores.raw + move / len(kept))

    def _record(self, learner: str | None) -> None:
        row: dict[str, Any] = {
            "round": self.first + len(self.history),
            "learner": learner,
            "seconds": time.perf_counter() - self.watch.began,
            "train_loss": self._train.loss,
        }
        self._watchdog.check(self.folds[0].raw, self._train.loss, self.first + len(self.history))
        watched = {name: [scores] for name, scores in zip(self._names, self._evals, strict=True)}
        if self.folds[0].held is not None:
            watched["validation"] = [fold.held for fold in self.folds if fold.held is not None]
        if not watched and self.watch.scorers:
            watched["train"] = [self._train]
        for name, parts in watched.items():
            row[f"{name}_loss"] = sum(part.loss for part in parts) / len(parts)
            for metric, scorer in self._scorers.items():
                values = [scorer.score(part.targets, part.raw) for part in parts]
                # A fold without a rare class has no AUC, and so no say.
                known = [value for value in values if not np.isnan(value)] or values
                row[f"{name}_{metric}"] = sum(known) / len(known)
        value = row[self.followed]
        if self.watch.patience is not None and np.isnan(value):
            raise ValueError(
                f"Cannot stop early on {self.followed}: it is NaN in round {row['round']}."
            )
        self.history.append(row)
        if self._sign * value < self._sign * self.history[self.best][self.followed]:
            self.best = len(self.history) - 1

    def release(self) -> None:
        """Free the folds' memory. The history and the model remain."""
        self.folds, self._on_evals = [], []

    @property
    def n_kept(self) -> int:
        """How many of this run's rounds the model has, dropped steps included."""
        return len(self.history) - 1 if self.watch.patience is None else self.best

    @property
    def learners(self) -> list[str]:
        """The learner of each of those rounds whose step was kept."""
        return [row["learner"] for row in self.history[1 : self.n_kept + 1] if row["learner"]]

    def curves(self) -> dict[str, list[Any]]:
        """The history by column."""
        return {key: [row[key] for row in self.history] for key in self.history[0]}

    def model(self) -> Ensemble:
        """The mean of the folds' models."""
        rounds = [terms for terms in self._terms[: self.n_kept] if terms]
        return Ensemble.average(
            [
                replace(start, rounds=[*start.rounds, *([terms[i]] for terms in rounds)])
                for i, start in enumerate(self._starts)
            ]
        )


def _by_name(scorers: Sequence[Scorer]) -> dict[str, Scorer]:
    """Each under a name of its own, so that no curve overwrites another."""
    named: dict[str, Scorer] = {}
    for number, scorer in enumerate(scorers, 1):
        named[f"{scorer.name} #{number}" if scorer.name in named else scorer.name] = scorer
    return named


def join_histories(old: dict[str, list[Any]], new: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """A model's history up to where a warm start took over, then the warm start's."""
    n_old, n_new = new["round"][0] + 1, len(new["round"]) - 1
    new = new | {"seconds": [old["seconds"][n_old - 1] + seconds for seconds in new["seconds"]]}
    before = {key: [np.nan] * (n_old - 1) + curve[:1] for key, curve in new.items()} | old
    return {
        key: curve[:n_old] + (new[key][1:] if key in new else [np.nan] * n_new)
        for key, curve in before.items()
    }
