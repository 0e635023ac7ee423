"""How the CV estimators fit: each mix is boosted on the same folds, and the mixes are stacked."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.estimators.base import Fitted
from plugboost.estimators.boosted import Boosted, on_eval_sets, stack_attributes
from plugboost.estimators.callbacks import Report
from plugboost.estimators.condensing import condensed
from plugboost.estimators.defaults import ROW_CELLS, Recipe
from plugboost.estimators.job import Job
from plugboost.estimators.mixes import MixBoosting, held_scores
from plugboost.estimators.optimism import pairs_flatter, steps_flatter
from plugboost.estimators.together import boost_together
from plugboost.table.rows import Rows
from plugboost.training.plan import Plan
from plugboost.training.prepare import prepare_fold
from plugboost.training.run import Run, Watch
from plugboost.validation import stack
from plugboost.validation.folds import Folds
from plugboost.validation.out_of_fold import by_given_row
from plugboost.validation.splits import ENOUGH_HELD_ROWS

CONDENSING_SHARE = 0.2  # Of the time so far: the most that making the model quicker takes.
TOGETHER_CELLS = 2**19  # Beyond, threads gain as much from the folds, and memory begins to count.
AMPLE_ROUNDS = 1000  # Of fewer, the first mix may well use all, and the others' work is wasted.


class OnFolds(MixBoosting):
    """Boosts mixes on folds. Subclasses say which mixes, and on which folds."""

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
            if recipes[1:] and self._goes_together(job, folds):
                self._boost_together(job, folds, recipes, done)
            stopped = self._boost_each(job, folds, recipes, report, done)
            for i in range(0 if stopped or self._is_late(job, 1.0) else len(done)):
                if self._is_flattered(job, i) and not done[i].is_rescored:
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

    def _goes_together(self, job: Job, folds: Folds) -> bool:
        """Whether mixes gain from running at once, and nothing depends on their order."""
        if self._callbacks() or job.progress.shown or self.time_limit is not None:
            return False
        ends_early = self.early_stopping_rounds is not None and self.n_estimators >= AMPLE_ROUNDS
        is_small = len(job.rows) * (job.rows.X.shape[1] + ROW_CELLS) <= TOGETHER_CELLS
        has_threads = job.team.n_threads > 1 and folds.take_a_thread_each
        return has_threads and is_small and (ends_early or self._most_rounds() is None)

    def _boost_together(
        self, job: Job, folds: Folds, recipes: Sequence[Recipe], done: list[Boosted]
    ) -> None:
        """Add the first mixes to `done`, each as `_boost_each` would give it, and rescored."""

        def work(position: int, team: Team, report: Report, found: list[Boosted]) -> None:
            shared = Folds(job.rows, folds.splits, team)
            own, run = self._prepared(job, shared, recipes, position, self.n_estimators)
            self._boost_one(own, recipes[position], run, self.n_estimators, report, found)
            del run
            if self._is_flattered(job, position):
                found[0] = self._rescored(found[0], shared, report)

        works = [partial(work, position) for position in range(len(recipes))]
        boost_together(works, job.team.n_threads, self._most_rounds() or np.inf, done)

    def _is_flattered(self, job: Job, position: int) -> bool:
        """Whether the held-out loss of the mix at this position is too low."""
        return pairs_flatter(job, self.interactions) or (not position and steps_flatter(job))

    def _is_late(self, job: Job, share: float) -> bool:
        """Whether there is no time for this share of the work so far."""
        spent = time.perf_counter() - job.watch.began
        return bool(job.team.sum((1 + share) * spent > (self.time_limit or np.inf)))

    def _rescored(self, boosted: Boosted, folds: Folds, report: Report | None = None) -> Boosted:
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
        n_best, held = 0, held_scores(run)

        def noting(fitted: Any) -> bool:
            nonlocal n_best, held
            if len(run.rounds) > n_best:
                n_best, held = len(run.rounds), held_scores(run)
            return report is not None and report(fitted)

        self._repeat(job, run, boosted.rounds, "rescoring", noting)
        boosted = replace(boosted.ending_as(run) if pairs_anew else boosted, is_rescored=True)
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


def _on_rows(job: Job, positions: np.ndarray) -> Job:
    return job if len(positions) == len(job.rows) else replace(job, rows=job.rows[positions])
