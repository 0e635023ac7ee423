"""Boosting a stack's mixes in turn, within their share of the rounds and of the time."""

import numbers
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plugboost.base.seeds import spawn_seed
from plugboost.estimators.base import BaseBoosting, Fitted
from plugboost.estimators.boosted import Boosted
from plugboost.estimators.callbacks import Report
from plugboost.estimators.defaults import Recipe
from plugboost.estimators.job import Job
from plugboost.objective.scores import Scores
from plugboost.selectors import Cycle
from plugboost.training.run import Run
from plugboost.validation.folds import Folds

PREPARING_SHARE = 0.25  # Of a time limit. After it, no further fold is begun.
FINISHING_SHARE = 0.03  # Of a time limit: for the round under way, and to put the model together.
LEVELLING_SHARE = 0.1  # The same under a log link, where the model then predicts all its rows.


class MixBoosting(BaseBoosting):
    cv: Any
    time_limit: float | None

    def _boost_each(
        self, job: Job, folds: Folds, recipes: Sequence[Recipe], report: Report, done: list[Boosted]
    ) -> bool:
        """Add each mix to `done`, until time is short. Returns whether a callback stopped that."""
        preparing = 0.0
        for position in range(len(done), len(recipes)):
            now, n_rounds = time.perf_counter(), self.n_estimators
            if self._most_rounds() is not None:
                n_rounds -= sum(each.n_run for each in done)
            is_late = now + 3 * preparing > self._deadline(job, folds)
            if position and (not n_rounds or job.team.sum(is_late)):
                break
            own, run = self._prepared(job, folds, recipes, position, n_rounds)
            preparing = preparing if position else time.perf_counter() - now
            if self._boost_one(own, recipes[position], run, n_rounds, report, done):
                return True
            del run  # Its memory is free for the next mix.
        return False

    def _prepared(
        self, job: Job, folds: Folds, recipes: Sequence[Recipe], position: int, n_rounds: int
    ) -> tuple[Job, Run]:
        """One mix's job, and its run on the folds."""
        recipe, limit = recipes[position], self.time_limit or np.inf
        seed = spawn_seed(job.plan.seed, "mix", position) if position else job.plan.seed
        plan = replace(job.plan, members=recipe.members, seed=seed, stops_in_time=True)
        own = replace(job, plan=plan, selector=job.selector if plan.members[1:] else Cycle())
        until = np.inf if position else job.watch.began + PREPARING_SHARE * limit
        prepared = folds.prepare(plan, job.progress, until)
        patience = n_rounds + 1
        if self.early_stopping_rounds is not None:
            patience = recipe.patience(self.early_stopping_rounds)
        deadline = self.time_limit and self._deadline(job, folds)
        watch = replace(job.watch, patience=patience, deadline=deadline, out_of_fold=True)
        job.progress.later = (len(recipes) - position) * (1 + folds.refit_share) - 1
        job.progress.stage(f"mix {position + 1} of {len(recipes)}" if recipes[1:] else "folds")
        return own, folds.run(prepared, watch)

    def _deadline(self, job: Job, folds: Folds) -> float:
        """When the work on folds must end.

        After a user's splits, a refit gets time by the rows that it learns. After random ones, more
        rounds gain more than its few more rows would, so it gets only what they leave.
        """
        finishing = LEVELLING_SHARE if job.plan.loss.link.scale == "log" else FINISHING_SHARE
        limit = (1 - finishing) * (self.time_limit or np.inf)
        return job.watch.began + limit / (1 if self._draws_folds else 1 + folds.refit_share)

    def _boost_one(
        self, job: Job, recipe: Recipe, run: Run, n_rounds: int, report: Report, done: list[Boosted]
    ) -> bool:
        """Add the mix to `done`, even after Ctrl-C. Returns whether a callback stopped it."""
        n_best, best, stopped = 0, held_scores(run), False
        before, deadline = np.inf, run.watch.deadline or np.inf

        def noting(_: Any) -> bool:
            nonlocal n_best, best, stopped, before
            if len(run.rounds) > n_best:
                n_best, best = len(run.rounds), held_scores(run)
            stopped = report(so_far)
            # One more round as long as this one must end in time. The first tries all learners.
            now = run.latest("seconds")
            before, then = now, now + max(now - before, 0)
            is_late = job.team.is_local and job.watch.began + then > deadline
            may_stop = self.early_stopping_rounds is not None
            is_past = may_stop and recipe.is_past_best(int(run.latest("round")), n_best)
            return stopped or is_late or is_past

        def so_far() -> Fitted:
            return self._fitted(job, run) | {"n_folds_": len(run.folds), "_oof": None}

        def schedule(round: int) -> float:
            return recipe.rate(self._rate(round))

        try:
            self._boost(job, run, job.started_selector(), schedule, recipe.rounds(n_rounds), noting)
        except KeyboardInterrupt:
            done.append(Boosted(job, recipe, so_far(), run.rounds, best))
            raise
        done.append(Boosted(job, recipe, so_far(), run.rounds, best))
        return stopped

    @property
    def _draws_folds(self) -> bool:
        return isinstance(self.cv, numbers.Real | None)


def held_scores(run: Run) -> list[Scores]:
    return [fold.held for fold in run.folds if fold.held is not None]
