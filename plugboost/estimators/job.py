"""From an estimator's parameters and the arguments of `fit` to a checked plan and its rows."""

import numbers
import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from plugboost import boundary, registry
from plugboost.base.checks import check_number
from plugboost.base.seeds import read_seed
from plugboost.base.team import Team
from plugboost.estimators import defaults, slips
from plugboost.estimators.class_weights import read_class_weight
from plugboost.estimators.converters import converter
from plugboost.estimators.model import Model
from plugboost.estimators.times import find_times
from plugboost.initial.fitting import initial_model
from plugboost.interactions.confined import confine
from plugboost.interactions.groups import Groups, Interactions, check_init, read_groups
from plugboost.interactions.pairs import choose_pairs
from plugboost.line_searchers.contract import LineSearcher
from plugboost.loop import Schedule
from plugboost.metrics.contract import Scorer
from plugboost.objective.remedy import with_remedied_link
from plugboost.objective.resolve import ResolvedLoss, check_targets, is_ordered, resolve_loss
from plugboost.outputs.dividing import divided
from plugboost.outputs.halves import follower_for
from plugboost.outputs.monotone import read_monotone
from plugboost.progress import Progress
from plugboost.samplers import Sampler
from plugboost.schemas.imported import ImportedSchema
from plugboost.scoring.forms import read_metrics
from plugboost.scoring.pooled import pooled
from plugboost.selectors import Cycle, Selector
from plugboost.table.labels import ClassWeights
from plugboost.table.rows import Input, Rows, split_eval_set
from plugboost.table.schema import Schema
from plugboost.table.sharing import shared_sample
from plugboost.table.targets import Targets
from plugboost.training.plan import Member, Plan, check_offset, read_members
from plugboost.training.run import Watch
from plugboost.validation.copies import find_copies, once_over
from plugboost.validation.splits import Splitting


@dataclass(frozen=True, eq=False)
class Job:
    """One call of `fit`, read and checked.

    Attributes:
        rows: The rows of positive weight, with each group's together.
        resumes: Whether to continue the fitted model.
        class_weights: Those that the rows' weights include.
    """

    plan: Plan
    rows: Rows
    splitting: Splitting
    classes: np.ndarray | None
    selector: Selector
    watch: Watch
    team: Team
    resumes: bool
    class_weights: ClassWeights
    progress: Progress = field(default_factory=Progress)

    def started_selector(self) -> Selector:
        with boundary.Blame("selector", self.selector):
            self.selector.start(len(self.plan.members), self.plan.seed)
        return self.selector


class JobReader(Model):
    """The parameters that all estimators share, and how they are read."""

    base_estimator: Any
    init_estimator: Any
    line_searcher: Any
    sampler: Any = None  # For pickles from before there were samplers.
    interactions: Interactions = None  # Likewise.
    class_weight: Any = None  # Only the classifiers take it.
    eval_metric: Any
    offset: Any
    extra: Any
    group: Any
    monotone: Any
    random_state: Any
    n_estimators: int
    learning_rate: float | Schedule
    row_sampling: float
    col_sampling: float
    early_stopping_rounds: int | None

    def _read(self, team: Team, X: Any, y: ArrayLike, eval_set: Any, sample_weight: Any) -> Job:
        """Everything that can be refused before training is refused here."""
        began = time.perf_counter()
        self._check_numbers()
        given = Input.read(X, y, sample_weight)
        if not team.sum(given.n_given):
            raise ValueError(f"X has 0 sample(s) (shape={given.source.shape}); a fit needs rows.")
        resumes, class_weights = self._resumes(), {}
        classes = self.target_classes() if resumes else None
        if self.class_weight is not None:
            ordered = is_ordered(self.component("loss"))
            known = given.classes(team, ordered) if classes is None else classes
            class_weights = read_class_weight(self.class_weight, given.labels, known, team)
            given = given.weighted(class_weights)
        roles = self.offset, self.extra, self.group
        if resumes:
            schema = self.schema_.with_roles(given.source, *roles)
            schema = schema.extended(given.source, team, given.y_columns)
        else:
            if is_classifier(self):
                classes = given.classes(team, is_ordered(self.component("loss")))
            schema = Schema.learn(given.source, *roles, team, given.y_columns)
            if isinstance(earlier := getattr(self, "schema_", None), ImportedSchema):
                earlier.warn_of_lost_categories(schema, team)
        schema.warn_of_ids(team)
        slips.warn_of_dates_as_text(schema, team)
        slips.warn_of_missing_remedies(team)
        ungrouped = given.rows(schema, classes, fitting=True, team=team)
        rows = ungrouped.by_group()

        moved = rows is not ungrouped or len(rows) < given.n_given
        loss, scorers = self._measures(rows.targets, classes, team)
        plan = self._plan(schema, loss, rows, team, rows_change=moved or eval_set is not None)
        eval_sets = [
            _read_eval_set(table, plan, class_weights, rows, team)
            for table in split_eval_set(eval_set)
        ]
        watch = Watch(eval_sets, scorers, self.early_stopping_rounds, began=began)
        selector = registry.build("selector", self.component("selection"), Selector)
        # With one learner there is nothing to choose, and so no need to hold rows out.
        selector = selector if len(plan.members) > 1 else Cycle()
        splitting = Splitting(X, given.n_given, rows, classes, plan.seed, team)
        return Job(plan, rows, splitting, classes, selector, watch, team, resumes, class_weights)

    def _measures(
        self, targets: Targets, classes: np.ndarray | None, team: Team
    ) -> tuple[ResolvedLoss, list[Scorer]]:
        """The loss and the metrics, which all processes must read from the same targets."""
        shared = shared_sample(targets, team, classes is not None)
        n_classes = None if classes is None else len(classes)
        loss = resolve_loss(self.component("loss"), shared, n_classes)
        loss = with_remedied_link(loss, shared)
        if shared is not targets:
            check_targets(loss, targets)
        scorers = read_metrics(self.eval_metric, loss, shared, classes)
        return loss, [pooled(scorer, loss, shared, team) for scorer in scorers]

    def _plan(
        self, schema: Schema, loss: ResolvedLoss, rows: Rows, team: Team, rows_change: bool
    ) -> Plan:
        check_offset(schema, loss)
        slips.warn_of_plain_exposure(schema, loss.link, rows.targets, team)
        monotone = read_monotone(self.monotone, schema, loss)
        groups = read_groups(self.interactions, schema)
        learners = self._learners(rows, monotone, team)
        is_tree = getattr(self, "base_estimator_is_tree", False)
        if self.line_searcher is not None:
            registry.build("line searcher", self.line_searcher, LineSearcher)
        init = self._init_estimator(loss)
        members = read_members(learners, is_tree, schema, monotone, rows, loss.n_outputs)
        plan = Plan(
            schema,
            loss,
            members,
            self.line_searcher,
            registry.build("sampler", self.component("sampler"), Sampler),
            monotone,
            self.row_sampling,
            self.col_sampling,
            seed=team.gather(self._seed())[0],
            rows_change=rows_change,
            initial=None if init is None else partial(initial_model, init),
            proposer=divided,
            shared=follower_for,
            copies=partial(find_copies, few=0),
            times=find_times(schema, rows, team) if len(members) > 1 else None,
        )
        return plan if groups is None else self._confined(plan, groups, rows, team)

    def _init_estimator(self, loss: ResolvedLoss) -> object:
        own = self.init_estimator
        return loss.traits.default_init_estimator if own is None else own

    def _confined(self, plan: Plan, groups: Groups, rows: Rows, team: Team) -> Plan:
        """The plan under `interactions`, which names these groups, or a number of pairs."""
        check_init(self._init_estimator(plan.loss), plan.loss.link)

        def under(groups: Groups, members: list[Member]) -> list[Member]:
            gridded = converter(defaults.TABLES, "gridded")
            return [confine(member, groups, gridded) for member in members]

        if isinstance(self.interactions, numbers.Integral) and self.interactions:
            table = plan.schema, plan.monotone, rows, plan.loss.n_outputs
            pilot = under([], read_members(defaults.ADDITIVE, False, *table))
            known = (self.groups_ or []) if self._resumes() else []
            known = [group for group in known if len(group) == 2][: int(self.interactions)]
            groups = choose_pairs(plan, pilot, rows, team, known, int(self.interactions))
        return replace(plan, members=under(groups, plan.members), groups=groups)

    def _learners(self, rows: Rows, monotone: np.ndarray, team: Team) -> object:
        """What `base_estimator` stands for on this table."""
        if self.base_estimator is None and isinstance(self.interactions, numbers.Integral):
            return defaults.ADDITIVE
        return self.component("base_estimator")

    def _resumes(self) -> bool:
        return False

    def _seed(self) -> int:
        return read_seed(self.random_state)

    def _rate(self, round: int) -> float:
        """The schedule. It reads the parameter each round, since a callback may change it."""
        if not callable(self.learning_rate):
            check_number("learning_rate", self.learning_rate, 0, above=True)
            return float(self.learning_rate)
        with boundary.Blame("schedule", "in learning_rate", round):
            rate: Any = self.learning_rate(round)
            rate = rate[()] if isinstance(rate, np.ndarray) else rate  # np.where gives an array.
            check_number(f"learning_rate({round})", rate, 0)
        return float(rate)

    def _check_numbers(self) -> None:
        check_number("n_estimators", self.n_estimators, 0, integer=True)
        if not callable(self.learning_rate):
            self._rate(0)
        check_number("row_sampling", self.row_sampling, 0, 1, above=True)
        check_number("col_sampling", self.col_sampling, 0, 1, above=True)
        if self.early_stopping_rounds is not None:
            check_number("early_stopping_rounds", self.early_stopping_rounds, 1, integer=True)

    def _with_rows(self, job: Job, rows: Rows) -> Job:
        """The job for some of its rows."""
        plan = self._plan(job.plan.schema, job.plan.loss, rows, job.team, rows_change=True)
        splitting = replace(job.splitting, rows=rows)
        return replace(job, plan=replace(plan, seed=job.plan.seed), rows=rows, splitting=splitting)

    def _without_copies(self, job: Job, splitter: object) -> Job:
        """Where the splits are ours to draw, a table that repeats itself is taken once."""
        if not isinstance(splitter, numbers.Real | None) or not job.team.is_local:
            return job
        rows = job.rows if job.splitting.copies is None else once_over(job.rows)
        return job if rows is job.rows else self._with_rows(job, rows)


def _read_eval_set(
    table: tuple[Any, ...], plan: Plan, class_weights: ClassWeights, rows: Rows, team: Team
) -> Rows:
    """One ``(X, y)`` or ``(X, y, sample_weight)``, to match the training `rows`."""
    try:
        given = Input.read(*table).weighted(class_weights)
        if not team.sum(given.n_given):
            raise ValueError("it has no rows.")
        own = given.rows(plan.schema, rows.targets.classes, team=team).by_group()
        if own.targets.y.shape[1:] != rows.targets.y.shape[1:]:
            raise ValueError("y has other columns than the training target.")
        check_targets(plan.loss, own.targets)
    except ValueError as error:
        raise ValueError(f"In eval_set: {error}") from error
    return own
