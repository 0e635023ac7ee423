"""Going on from a fitted model, as one long fit would have."""

import copy
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from plugboost.ensemble import Ensemble
from plugboost.estimators.base import BaseBoosting
from plugboost.estimators.job import Job
from plugboost.fold import Fold
from plugboost.interactions.groups import covers
from plugboost.links import Link
from plugboost.objective.calibration import sample_rows
from plugboost.objective.objective import Objective
from plugboost.schemas.imported import IMPORTED
from plugboost.selectors import Replay, Selector
from plugboost.training.curve import CURVE_ROWS
from plugboost.training.resuming import Resumed, State
from plugboost.training.run import Run, Watch

SAME_LOSS = 1e-4  # Rounding moves a mean loss by less than this share, and other rows by more.


class WarmStart(BaseBoosting):
    """What a fit remembers for the next, and how that one takes it up."""

    warm_start: bool
    refit: bool

    # A refitted model has seen the held-out rows, so choosing goes on from the model that has not.
    _chooser: Ensemble | None = None
    _last_selector: tuple[Any, Selector] | None = None
    _last_seed: int | None = None
    # The `State` of the run that held rows out (True), and of the run on all rows (False).
    _last_states: dict[bool, State] | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if not self.warm_start:  # A searcher may have kept rows, or something that has no pickle.
            state.pop("_last_states", None)
        return state

    def _resumes(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    def _seed(self) -> int:
        """A warm start keeps its seed, and so its held-out rows, unless it is given another."""
        keeps = self.warm_start and not isinstance(self.random_state, numbers.Integral)
        return self._last_seed if keeps and self._last_seed is not None else super()._seed()

    def _start_selector(self, job: Job) -> tuple[Selector, dict[str, Any]]:
        """The selector, ready for the next round; and what to remember of it and of the seed."""
        setting = repr(job.selector), tuple(member.name for member in job.plan.members)
        if job.resumes and self._last_selector and self._last_selector[0] == setting:
            selector = copy.deepcopy(self._last_selector[1])
        else:
            selector = job.started_selector()
        return selector, {"_last_seed": job.plan.seed, "_last_selector": (setting, selector)}

    def _resumed(self, job: Job, holds_out: bool, model: Ensemble | None = None) -> Resumed:
        """The `model` to go on from: by default the fitted one, before its level was mended."""
        shift = self.start_shift_
        model = model or replace(self.ensemble_, start=self.ensemble_.start - shift)
        # To the rounds already fitted, levels that this table has added stay missing.
        model = model.knowing(job.plan.schema.known_to(self.schema_))
        state, names = (self._last_states or {}).get(holds_out, State()), self.history_["learner"]
        kept = [round for round in range(self.n_rounds_) if names[round + 1] is not None]
        return Resumed(model, self.learners_, state, kept, self._rate)

    def _resumed_chooser(self, job: Job, prepare: Callable[[], Fold]) -> Resumed:
        """The model that has not seen the held-out rows, if there is one to be had."""
        return self._resumed(job, True, self._chooser or self._replayed_chooser(job, prepare))

    def _replayed_chooser(self, job: Job, prepare: Callable[[], Fold]) -> Ensemble | None:
        """A `_chooser` made again, if these rows are the ones that made the model.

        A model file lacks it, and a fit that held no rows out never had one.
        """
        places = {member.name: place for place, member in enumerate(job.plan.members)}
        names = self.history_["learner"][1 : self.n_rounds_ + 1]
        if not self.refit or not places.keys() >= set(self.learners_):
            return None
        then = self.history_["validation_loss"][len(names)] if self._has_held_out() else None
        if then is None and not self._was_fitted_on(job):
            return None
        run = Run([prepare()], Watch(), job.team)
        run.boost(Replay(dict(enumerate(map(places.get, names)))), self._rate, len(names))
        same = then is None or np.isclose(run.latest("validation_loss"), then, SAME_LOSS, 0)
        return run.model() if same and run.learners == self.learners_ else None

    def _has_held_out(self) -> bool:
        curve = self.history_.get("validation_loss")
        return curve is not None and not np.isnan(curve[self.n_rounds_])

    def _was_fitted_on(self, job: Job) -> bool:
        """Whether the model, which held no rows out, has its training loss on these rows."""
        loss, model = job.plan.loss, self._resumed(job, holds_out=False).model
        raw = model.scores(job.rows, loss.link, job.team.n_threads)
        now = Objective(loss).mean(job.rows.targets, raw, job.team)
        return bool(np.isclose(now, self.history_["train_loss"][self.n_rounds_], SAME_LOSS, 0))

    def _goes_on(self, job: Job) -> bool:
        """Whether there are rounds to add. Refuses a fit that cannot continue this model."""
        self._check_resumable(job)
        if self.n_estimators == self.n_rounds_:
            job.team.warn(
                f"With warm_start, fit learns nothing from these rows: the model already has "
                f"n_estimators={self.n_estimators} rounds. Raise n_estimators to add rounds, or "
                "set warm_start=False to start afresh."
            )
        return self.n_estimators > self.n_rounds_

    def _suits(self, link: Link) -> bool:
        """An imported model may change between links that read a score alike, as in sorting."""
        own = self.link_
        if all(each.is_identity or each.rounds_scores for each in (own, link)):
            return True  # Each fit decides whether to round.
        is_alike = link.scale == own.scale and link.n_outputs is own.n_outputs is None
        return link == own or (self._is_imported() and is_alike and link.joint != own.joint)

    def _is_imported(self) -> bool:
        """Whether another library fitted all its rounds, so that their losses are unknown."""
        return self.history_["learner"][-1] == IMPORTED

    def _past(self, job: Job) -> dict[str, list[Any]]:
        """An imported model gets its training curve here, which its importances will need."""
        if not self._is_imported():
            return self.history_
        objective, model = Objective(job.plan.loss), self._resumed(job, holds_out=False).model
        some = sample_rows(job.rows.targets, objective.scope, CURVE_ROWS)
        targets, add_offset = job.rows.targets[some], objective.link.add_offset
        curve = [
            objective.mean(targets, add_offset(raw, targets.offset), job.team)
            for raw in model.stages(job.rows.X[some])
        ]
        return self.history_ | {"train_loss": curve}

    def _check_resumable(self, job: Job) -> None:
        loss = job.plan.loss
        if self.n_estimators < self.n_rounds_:
            raise ValueError(
                f"With warm_start, n_estimators={self.n_estimators} must be at least the "
                f"{self.n_rounds_} rounds already fitted."
            )
        if not job.plan.schema.has_roles(self.offset, self.extra, self.group):
            raise ValueError("With warm_start, offset, extra and group must stay as they were.")
        schema, monotone = self.schema_, job.plan.monotone
        was_read = [schema.columns[position].kind != "empty" for position in schema.features]
        if ((monotone != 0) & (monotone != self.monotone_) & was_read).any():
            raise ValueError(
                "With warm_start, monotone cannot add or turn a constraint: the rounds already "
                "fitted do not keep it."
            )
        met = [tuple(range(len(monotone)))] if self.groups_ is None else self.groups_
        if job.plan.groups is not None and not covers(job.plan.groups, met):
            raise ValueError(
                "With warm_start, interactions must allow all that it did: the rounds already "
                "fitted have let those columns meet."
            )
        if loss.multilabel != self.multilabel_:
            raise ValueError("With warm_start, y must have the columns that it had.")
        if not self._suits(loss.link) or loss.n_outputs != len(self.ensemble_.start):
            raise ValueError(
                f"With warm_start, the loss must keep the model's {self.link_.name} link and its "
                f"{len(self.ensemble_.start)} output(s), which {loss.name} does not."
            )
