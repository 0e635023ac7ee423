"""How the CV estimators fit: each mix is boosted on the same folds, and the mixes are stacked."""

import math
import numbers
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from plugboost.base.seeds import spawn_seed
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.estimators.base import BaseBoosting, Fitted
from plugboost.estimators.callbacks import Report
from plugboost.estimators.condensing import condensed
from plugboost.estimators.defaults import Recipe
from plugboost.estimators.job import Job
from plugboost.explaining.background import summarise
from plugboost.objective.scores import Scores
from plugboost.selectors import Cycle
from plugboost.table.rows import Rows
from plugboost.training.history import measure
from plugboost.training.plan import Plan
from plugboost.training.prepare import prepare_fold
from plugboost.training.run import Round, Run, Watch
from plugboost.validation import stack
from plugboost.validation.folds import Folds
from plugboost.validation.out_of_fold import by_given_row
from plugboost.validation.splits import ENOUGH_HELD_ROWS

PREPARING_SHARE = 0.25  # Of a time limit. After it, no further fold is begun.
FINISHING_SHARE = 0.03  # Of a time limit: for the round under way, and to put the model together.
LEVELLING_SHARE = 0.1  # The same under a log link, where the model then predicts all its rows.
CONDENSING_SHARE = 0.2  # Of the time so far: the most that making the model quicker takes.
# Choosing steps on n rows lowers their loss by about 12 in n, which is then under 2%.
FLATTERED_ROWS = 700
FLATTERED_ROWS_A_PAIR = 250  # Likewise: each pair that is chosen lowers it by up to 5 in n.


@dataclass(frozen=True, eq=False)
class Boosted:
    """One mix, boosted on the folds.

    Attributes:
        rounds: Those up to the best.
        held: Each fold's held-out rows, with their scores at that round.
    """

    job: Job
    recipe: Recipe
    fitted: Fitted
    rounds: Sequence[Round]
    held: list[Scores]

    @property
    def layer(self) -> stack.Layer:
        layer = stack.Layer(*(self.fitted[key] for key in ("ensemble_", "history_", "n_rounds_")))
        return layer.in_one_round() if self.recipe.replaces else layer

    def ending_as(self, run: Run) -> "Boosted":
        """Up to the best round of a `run` that repeated it, and with that one's held-out curves."""
        theirs, n_kept, model = run.curves(), len(run.learners), self.fitted["ensemble_"]
        history = {
            key: theirs[key] if key.startswith("validation") else curve[: len(theirs["round"])]
            for key, curve in self.fitted["history_"].items()
        }
        cut = {
            "ensemble_": replace(model, rounds=model.rounds[:n_kept]),
            "learners_": run.learners,
            "n_rounds_": len(run.rounds),
            "history_": history,
        }
        return replace(self, fitted=self.fitted | cut, rounds=self.rounds[: len(run.rounds)])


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
            n_flattered = len(done) if self._pairs_flatter(job) else int(_is_flattered(job))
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

    def _pairs_flatter(self, job: Job) -> bool:
        """Whether the pairs, which all rows chose, are enough to flatter the held-out loss."""
        if not isinstance(self.interactions, numbers.Integral):
            return False
        n_chosen, n_pairs = len(job.plan.groups or ()), math.comb(job.rows.X.shape[1], 2)
        return _telling_rows(job) < FLATTERED_ROWS_A_PAIR * min(n_chosen, n_pairs - n_chosen)

    def _rescored(self, boosted: Boosted, folds: Folds) -> Boosted:
        """With held-out scores that chose nothing: from its rounds again, with other seeds.

        Folds that are ours to draw, and that hold out every row, are cut anew too. Each fold
        chooses its own pairs, and then says anew where to end: noise pairs make a fit too long.
        """
        job, splits = boosted.job, folds.splits
        seed = spawn_seed(job.plan.seed, "rescoring")
        if self._draws_folds and len(job.rows) < ENOUGH_HELD_ROWS:
            splits = replace(job.splitting, seed=seed).folds(max(len(splits), 2))
        fresh, pairs_flatter = Folds(job.rows, splits, job.team), self._pairs_flatter(job)

        def paired(plan: Plan, rows: Rows, team: Team) -> Plan:
            return self._confined(plan, [], rows, team) if pairs_flatter else plan

        prepared = fresh.prepare(replace(job.plan, seed=seed), job.progress, adapt=paired)
        ending = Watch(scorers=job.watch.scorers, patience=len(boosted.rounds) + 1)
        run = fresh.run(prepared, ending if pairs_flatter else Watch())
        n_best, held = 0, _held_scores(run)

        def noting(_: object) -> bool:
            nonlocal n_best, held
            if len(run.rounds) > n_best:
                n_best, held = len(run.rounds), _held_scores(run)
            return False

        self._repeat(job, run, boosted.rounds, "rescoring", noting)
        boosted = boosted.ending_as(run) if pairs_flatter else boosted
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
            fitted = kept[0].fitted | _attributes(job, [e.layer for e in kept], weights, held)
            if len(held) > 1 and _is_flattered(job):
                held = stack.blend_apart([each.held for each in done])
        if folds is not None:
            named, model = _on_rows(job, folds.named), fitted["ensemble_"]
            if not self._is_late(job, CONDENSING_SHARE):
                model = condensed(model, named, held)
            if model is not fitted["ensemble_"]:
                for key, value in _on_eval_sets(job, model, held).items():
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


def _is_flattered(job: Job) -> bool:
    """Whether the rows that chose among a mix's steps are so few that their loss flatters it."""
    chooses = job.selector.judge == "held_out" and job.team.is_local
    return chooses and _telling_rows(job) < FLATTERED_ROWS


def _telling_rows(job: Job) -> int:
    """The rows; with one class far the largest, twice those of the others."""
    targets = job.rows.targets
    rarer = len(targets) - (0 if job.classes is None else np.bincount(targets.strata).max())
    return int(min(len(targets), 2 * rarer))


def _held_scores(run: Run) -> list[Scores]:
    return [fold.held for fold in run.folds if fold.held is not None]


def _on_rows(job: Job, positions: np.ndarray) -> Job:
    return job if len(positions) == len(job.rows) else replace(job, rows=job.rows[positions])


def _attributes(
    job: Job, layers: Sequence[stack.Layer], weights: np.ndarray, held: list[Scores]
) -> Fitted:
    """Those of a stack. The last entry of a watched curve is the stack's own."""
    whole, rows = stack.stack(layers, weights), job.rows
    validation = {f"validation_{key}": x for key, x in measure(held, job.watch.scorers).items()}
    for key, value in (validation | _on_eval_sets(job, whole.model, held)).items():
        whole.curves[key][-1] = value
    whole.curves["seconds"][-1] = time.perf_counter() - job.watch.began
    return {
        "ensemble_": whole.model,
        "history_": whole.curves,
        "n_rounds_": whole.n_rounds,
        "learners_": [name for name in whole.curves["learner"] if name is not None],
        "background_": summarise(whole.model, rows.X, rows.targets.weight, job.plan.schema.levels),
    }


def _on_eval_sets(job: Job, model: Ensemble, held: list[Scores]) -> dict[str, float]:
    """The model's own entry for each of their curves."""
    objective = held[0].objective
    found: dict[str, float] = {}
    for position, own in enumerate(job.watch.eval_sets):
        raw = model.scores(own, objective.link, job.team.n_threads)
        measured = measure([Scores.at(objective, own.targets, job.team, raw)], job.watch.scorers)
        name = f"eval{position + 1 if position else ''}"
        found |= {f"{name}_{key}": value for key, value in measured.items()}
    return found
