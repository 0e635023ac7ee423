"""How the CV estimators fit: each mix is boosted on the same folds, and the mixes are stacked."""

import numbers
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.estimators.base import BaseBoosting, Fitted
from plugboost.estimators.boosted import Boosted, on_eval_sets, stack_attributes
from plugboost.estimators.callbacks import Report
from plugboost.estimators.condensing import condensed
from plugboost.estimators.defaults import Recipe
from plugboost.estimators.job import Job
from plugboost.estimators.optimism import pairs_flatter, steps_flatter
from plugboost.objective.scores import Scores
from plugboost.selectors import Cycle
from plugboost.table.rows import Rows
from plugboost.training.plan import Plan
from plugboost.training.prepare import prepare_fold
from plugboost.training.run import Run, Watch
from plugboost.validation import stack
from plugboost.validation.folds import Folds
from plugboost.validation.out_of_fold import by_given_row
from plugboost.validation.splits import ENOUGH_HELD_ROWS

PREPARING_SHARE = 0.25  # Of a time limit. After it, no further fold is begun.
FINISHING_SHARE = 0.03  # Of a time limit: for the round under way, and to put the model together.
LEVELLING_SHARE = 0.1  # The same under a log link, where the model then predicts all its rows.
CONDENSING_SHARE = 0.2  # Of the time so far: the most that making the model quicker takes.


class OnFolds(BaseBoosting):
    """Boosts mixes on folds. Subclasses say which mixes, and on which folds."""

    cv: Any
    time_limit: float | None
    _calibrates = True  # Not so the model that serves a calibration as its scale.

    def _train_on(
        self, job: Job, read: Rows, folds: Folds, recipes: Sequence[Recipe], report: Report
    ) -> None:
        """Fit the rows of the `job`, which are what is left of those that were `read`."""
        if self.time_limit is not None:
            job.progress.deadline = job.watch.began + self.time_limit
        done: list[Boosted] = []
        weights = None
        try:
            stopped = self._boost_each(job, folds, recipes, report, done)
            all_flattered = pairs_flatter(job, self.interactions)
            n_flattered = len(done) if all_flattered else int(steps_flatter(job))
            for i in range(0 if stopped or self._is_late(job, 1.0) else n_flattered):
                done[i] = self._rescored(done[i], folds)
            weights = stack.choose_weights([each.held for each in done])
            share = folds.refit_share
            refits = share and not (self._draws_folds and self._is_late(job, share))
            for i in np.flatnonzero(weights).tolist() if refits else ():
                job.progress.later = int(np.count_nonzero(weights[i + 1 :]))
                done[i] = self._refitted(done[i], folds)
        except KeyboardInterrupt:
            if done and job.team.is_local:
                self.__dict__.update(self._stacked(job, read, done, weights))
            elif done:  # The other workers may have stopped, so nothing can be summed.
                self.__dict__.update(done[0].fitted | {"_oof": None})
            raise
        with self._keeping(lambda: fitted):
            fitted = done[0].fitted | {"_oof": None}
            fitted = self._stacked(job, read, done, weights, folds)

    def _boost_each(
        self, job: Job, folds: Folds, recipes: Sequence[Recipe], report: Report, done: list[Boosted]
    ) -> bool:
        """Add each mix to `done`, until time is short. Returns whether a callback stopped that."""
        began, limit, preparing = job.watch.began, self.time_limit or np.inf, 0.0
        for position, recipe in enumerate(recipes):
            now, n_rounds = time.perf_counter(), self.n_estimators
            if self._most_rounds() is not None:
                n_rounds -= sum(len(each.fitted["history_"]["round"]) - 1 for each in done)
            is_late = now + 3 * preparing > self._deadline(job, folds)
            if position and (not n_rounds or job.team.sum(is_late)):
                break
            seed = spawn_seed(job.plan.seed, "mix", position) if position else job.plan.seed
            plan = replace(job.plan, members=recipe.members, seed=seed, stops_in_time=True)
            own = replace(job, plan=plan, selector=job.selector if plan.members[1:] else Cycle())
            until = np.inf if position else began + PREPARING_SHARE * limit
            prepared = folds.prepare(plan, job.progress, until)
            preparing = preparing if position else time.perf_counter() - now
            patience = n_rounds + 1
            if self.early_stopping_rounds is not None:
                patience = recipe.patience(self.early_stopping_rounds)
            deadline = self.time_limit and self._deadline(job, folds)
            watch = replace(job.watch, patience=patience, deadline=deadline, out_of_fold=True)
            job.progress.later = (len(recipes) - position) * (1 + folds.refit_share) - 1
            job.progress.stage(f"mix {position + 1} of {len(recipes)}" if recipes[1:] else "folds")
            run = folds.run(prepared, watch)
            if self._boost_one(own, recipe, run, recipe.rounds(n_rounds), report, done):
                return True
            del prepared, run  # Their memory is free for the next mix.
        return False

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
        n_best, best, stopped = 0, _held_scores(run), False
        before, deadline = np.inf, run.watch.deadline or np.inf

        def noting(_: Any) -> bool:
            nonlocal n_best, best, stopped, before
            if len(run.rounds) > n_best:
                n_best, best = len(run.rounds), _held_scores(run)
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
            self._boost(job, run, job.started_selector(), schedule, n_rounds, noting)
        except KeyboardInterrupt:
            done.append(Boosted(job, recipe, so_far(), run.rounds, best))
            raise
        done.append(Boosted(job, recipe, so_far(), run.rounds, best))
        return stopped

    @property
    def _draws_folds(self) -> bool:
        return isinstance(self.cv, numbers.Real | None)

    def _is_late(self, job: Job, share: float) -> bool:
        """Whether there is no time for this share of the work so far."""
        spent = time.perf_counter() - job.watch.began
        return bool(job.team.sum((1 + share) * spent > (self.time_limit or np.inf)))

    def _rescored(self, boosted: Boosted, folds: Folds) -> Boosted:
        """With held-out scores that chose nothing: from its rounds again, with other seeds.

        Folds that are ours to draw, and that hold out every row, are cut anew too. Each fold
        chooses its own pairs, and then says anew where to end: noise pairs make a fit too long.
        """
        job, splits = boosted.job, folds.splits
        seed = spawn_seed(job.plan.seed, "rescoring")
        if self._draws_folds and len(job.rows) < ENOUGH_HELD_ROWS:
            splits = replace(job.splitting, seed=seed).folds(max(len(splits), 2))
        fresh, pairs_anew = Folds(job.rows, splits, job.team), pairs_flatter(job, self.interactions)

        def paired(plan: Plan, rows: Rows, team: Team) -> Plan:
            return self._confined(plan, [], rows, team) if pairs_anew else plan

        prepared = fresh.prepare(replace(job.plan, seed=seed), job.progress, adapt=paired)
        ending = Watch(scorers=job.watch.scorers, patience=len(boosted.rounds) + 1)
        run = fresh.run(prepared, ending if pairs_anew else Watch())
        n_best, held = 0, _held_scores(run)

        def noting(_: object) -> bool:
            nonlocal n_best, held
            if len(run.rounds) > n_best:
                n_best, held = len(run.rounds), _held_scores(run)
            return False

        self._repeat(job, run, boosted.rounds, "rescoring", noting)
        boosted = boosted.ending_as(run) if pairs_anew else boosted
        if splits is folds.splits:
            return replace(boosted, held=held)
        raw = by_given_row(held, job.splitting.n_given, job.rows, job.rows)
        held = [own.moved_to(raw[np.asarray(own.targets.index)]) for own in boosted.held]
        return replace(boosted, held=held)

    def _refitted(self, boosted: Boosted, folds: Folds) -> Boosted:
        """The chosen rounds again, on all rows that the splits name."""
        job = _on_rows(boosted.job, folds.named)
        job.progress.stage("preparing the refit")
        rows = job.rows.expand_counts() if job.team.is_local else job.rows
        fold = prepare_fold(replace(job.plan, rows_change=True), rows, None, job.team)
        run = Run([fold], replace(job.watch, patience=None), job.team)
        fitted = self._replay(job, run, boosted.rounds, boosted.fitted)
        return replace(boosted, fitted=fitted | {"n_folds_": 1})

    def _stacked(
        self,
        job: Job,
        read: Rows,
        done: Sequence[Boosted],
        weights: np.ndarray | None,
        folds: Folds | None = None,
    ) -> Fitted:
        """The fitted attributes. Given the `folds`, with what only their rows can tell."""
        if weights is None:
            weights = stack.choose_weights([each.held for each in done])
        fitted, held = done[0].fitted, done[0].held
        if len(done) > 1:
            kept, weights = list(compress(done, weights)), weights[weights > 0]
            held = stack.blend([each.held for each in kept], weights)
            fitted = kept[0].fitted | stack_attributes(job, [e.layer for e in kept], weights, held)
            if len(held) > 1 and steps_flatter(job):
                held = stack.blend_apart([each.held for each in done])
        if folds is not None:
            named, model = _on_rows(job, folds.named), fitted["ensemble_"]
            if not self._is_late(job, CONDENSING_SHARE):
                model = condensed(model, named, held)
            if model is not fitted["ensemble_"]:
                for key, value in on_eval_sets(job, model, held).items():
                    fitted["history_"][key][fitted["n_rounds_"]] = value
            fitted = fitted | {"ensemble_": model.rounded()}
            fitted = self._finished(named, held[0].objective, fitted)
            if self._calibrates:
                from plugboost import conformal

                shift = fitted["_balance"]
                fitted["_calibration"] = conformal.on_folds(job, folds, held, shift)
        if not job.team.is_local:
            return fitted
        oof = by_given_row(held, job.splitting.n_given, job.rows, read)
        return fitted | {"_oof": oof if fitted["_balance"] is None else oof + fitted["_balance"]}


def _held_scores(run: Run) -> list[Scores]:
    return [fold.held for fold in run.folds if fold.held is not None]


def _on_rows(job: Job, positions: np.ndarray) -> Job:
    return job if len(positions) == len(job.rows) else replace(job, rows=job.rows[positions])
