"""A backend as a contender: its objective is chosen, and it is fitted as the model is."""

import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import clone

from plugboost import Team
from plugboost.comparison.backend import Backend, Fitted
from plugboost.comparison.contenders import Contender, FittedContender, Stage, marks
from plugboost.comparison.folds import OuterFold
from plugboost.comparison.matching import CAREFUL, RANDOMNESS, Match, has_rare_events
from plugboost.comparison.posing import Posed, pose
from plugboost.comparison.recognition import equivalents
from plugboost.comparison.stand_ins import StandIn, bundled, nearest
from plugboost.comparison.task import Settings, Task
from plugboost.comparison.trials import Trials
from plugboost.toolkit import Rows, Schema, Source, Splitting, read_offset, read_seed

CUSTOM = StandIn()
LEVEL_STEP = 0.6  # Between the quantiles that are tried, in logits: 0.5, 0.65, 0.77, 0.86, ...
# Where the model's tree sets its own penalty, a rival tries multiples of this many rows, by fours.
FIRST_L2 = 16.0
MORE_ROUNDS = 1.1  # All training rows bear more rounds than the four fifths that chose them.
# More rounds are the surest gain, and these settings reach it soon. Sampling often does harm.
FIRST_DRAW = {"learning_rate": 0.1, "row_sampling": 1.0, "col_sampling": 1.0}

Run = tuple[Posed, Fitted, Task]


@dataclass(frozen=True, eq=False)
class Library(Contender):
    """A backend, with the settings that match the model's.

    Attributes:
        chosen: Settings and keywords that trials have chosen, which overrule the others.
    """

    is_rival = True

    backend: Backend
    match: Match
    stand_in: StandIn = CUSTOM
    chosen: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def brief(self) -> Contender:
        return self._having(n_estimators=2)

    def _having(self, **chosen: Any) -> "Library":
        return replace(self, chosen=self.chosen | chosen)

    def _configured(self, fold: OuterFold) -> tuple[Backend, Settings]:
        model, backend = fold.problem.model, copy.copy(self.backend)
        shared = {name: value for name, value in self.chosen.items() if hasattr(Settings, name)}
        backend.params = backend.params | {k: v for k, v in self.chosen.items() if k not in shared}
        given = {"n_threads": Team(model.n_jobs).n_threads, "seed": model.random_state}
        return backend, replace(self.match.settings, **given | backend.overrides | shared)

    def settled(self, trials: Trials) -> Contender:
        return self._confined(trials.fold)._with_objective(trials)

    def _confined(self, fold: OuterFold) -> "Library":
        """Under the model's ``interactions``, with any pairs that it chooses on these rows."""
        if fold.problem.model.interactions is None or "interactions" not in self.backend.matches:
            return self
        train, model = fold.train, clone(fold.problem.model).set_params(n_estimators=1)
        groups = model.fit(train.X, train.y, sample_weight=train.given_weight).groups_
        alone = sorted(set(range(len(fold.schema.features))).difference(*groups))
        lists = [[*map(int, group)] for group in groups] + [[column] for column in alone]
        return self._having(interactions=lists)

    def _with_objective(self, trials: Trials) -> Contender:
        """With the built-in that is the model's loss, or else the best objective in trials."""
        fold, backend = trials.fold, self.backend
        loss, targets = fold.resolved, fold.rows.by_group().targets
        if backend.sets_objective:
            return self
        if loss.shared:
            return self._with_shared(trials)
        if type(backend).built_in is Backend.built_in:  # It has not said what it has built in.
            return replace(self, stand_in=next(equivalents(loss, targets), CUSTOM))

        def is_built_in(stand_in: StandIn) -> bool:
            return backend.built_in(self._task(stand_in, fold)) is not None

        same = next(filter(is_built_in, equivalents(loss, targets)), None)
        if same is not None and same.name != "huber":
            return replace(self, stand_in=same)
        custom = self._task(CUSTOM, fold)
        # Under Huber's loss no library searches, so its steps may be far shorter than the model's.
        if same is not None and not custom.lacks_curvature:
            return replace(self, stand_in=same)
        options = [] if same is None else [same]
        if backend.takes_custom(custom):
            options.append(replace(CUSTOM, reweighted=False))
            options += [CUSTOM] if custom.lacks_curvature else []
        options += filter(is_built_in, nearest(loss, targets))
        if len(options) < 2:
            return replace(self, stand_in=next(iter(options), CUSTOM))
        names = dict.fromkeys(option.name or "a custom objective" for option in options)
        notes = [f"Its objective is the best of {', '.join(names)} on its training rows."]
        rivals = [replace(self, stand_in=option, notes=notes) for option in options]
        return trials.best([rival._at_best_level(trials) for rival in rivals])

    def _task(self, stand_in: StandIn, fold: OuterFold) -> Task:
        """What the backend would be asked to fit under a stand-in, to ask questions of."""
        return pose(stand_in, fold, fold.schema, fold.rows)[0].task(self.backend, Settings())

    def _with_shared(self, trials: Trials) -> Contender:
        """No library learns one number for all rows, so it is given what the model has found."""
        fold, loss = trials.fold, trials.fold.resolved
        train, model = fold.train, clone(fold.problem.model)
        found = model.fit(train.X, train.y, sample_weight=train.given_weight).ensemble_.constant
        note, shared = (
            "It holds the shared outputs at the values that the model found.",
            found[~loss.free],
        )
        options = [StandIn(reweighted=each, shared=shared) for each in (False, True)]
        options = options[: 1 + self._task(CUSTOM, fold).lacks_curvature]
        if (own := bundled(loss)) is not None:
            own = replace(own, reweighted=False, shared=shared)
            options += [own] if self.backend.built_in(self._task(own, fold)) is not None else []
        rivals = [replace(self, stand_in=option, notes=[note]) for option in options]
        if loss.n_classes:
            rivals += [replace(self, stand_in=each) for each in nearest(loss, fold.rows.targets)]
        return trials.best(rivals)

    def _at_best_level(self, trials: Trials) -> Contender:
        if self.stand_in.name != "quantile" or self.stand_in.params is None:
            return self
        first = special.logit(self.stand_in.params["alpha"])

        def moved(steps: int) -> Contender:
            level = special.expit(first + steps * LEVEL_STEP)
            return replace(self, stand_in=self.stand_in.at_level(level))

        return trials.climb(self, moved)

    @property
    def learning_rate(self) -> float:
        given = self.backend.overrides | self.chosen
        return given.get("learning_rate", self.match.settings.learning_rate)

    def at_rate(self, rate: float) -> Contender:
        return self._having(learning_rate=rate)

    def retried(self, trials: Trials) -> Contender:
        best: Contender = self
        if self.match.guards_rare_events and has_rare_events(trials.fold):
            penalised = trials.climb(
                self._having(l2=FIRST_L2), lambda steps: self._having(l2=FIRST_L2 * 4.0**steps)
            )
            best = trials.best([self, penalised])
        return Contender.retried(best, trials)

    def space(self) -> dict[str, tuple[float, float]]:
        given = self.backend.overrides | self.backend.params
        return {name: ends for name, ends in self.backend.space.items() if name not in given}

    def first_draw(self) -> dict[str, float]:
        return FIRST_DRAW

    def with_draw(self, settings: dict[str, Any]) -> Contender:
        rounds = self.backend.overrides.get("n_estimators", CAREFUL.n_estimators)
        depth = self.backend.overrides.get("max_depth")
        fixed = {"n_estimators": rounds, "patience": CAREFUL.patience, "max_depth": depth}
        return self._having(**fixed | {"own_trees": True} | settings)

    def with_rounds(self, n_rounds: float) -> Contender:
        most = self.chosen["n_estimators"]
        return self._having(n_estimators=min(round(MORE_ROUNDS * n_rounds), most), patience=None)

    def trial(self, fold: OuterFold, deadline: float) -> tuple[float, int]:
        """If it stops early, it does so on the rows that judge it, which saves a second fit."""
        backend, settings = self._configured(fold)
        held, runs = None if settings.patience is None else fold.test_rows, []
        for posed in pose(self.stand_in, fold, fold.schema, fold.rows, held):
            task = posed.task(backend, settings, deadline)
            runs.append((posed, backend.fit(task), task))
        n_rounds = max(fitted.n_rounds for _, fitted, _ in runs)
        test = fold.test_rows
        return fold.loss(_raw(fold, runs, test.X, test.targets.offset, n_rounds)), n_rounds

    def fit(self, fold: OuterFold) -> FittedContender:
        began = time.perf_counter()
        # Reading the table is part of every contender's time.
        schema, rows = fold.problem.read(fold.train)
        runs, aside = self._fit(fold, schema, rows)
        seconds = time.perf_counter() - began - aside
        _, first, task = runs[0]
        n_rounds = max(fitted.n_rounds for _, fitted, _ in runs)

        def scores(X: Any, rounds: Sequence[int]) -> Iterator[np.ndarray]:
            source = Source(X)
            matrix = schema.matrix(source)
            offset = read_offset(schema, source, range(source.shape[0]))
            return (_raw(fold, runs, matrix, offset, mark) for mark in rounds)

        def stages(X: Any) -> Iterator[Stage]:
            shares = np.arange(1, n_rounds + 1) / max(n_rounds, 1)
            if len(runs) == 1 and len(task.seconds) >= n_rounds > 0:
                shares = (np.array(task.seconds) - began) / (task.seconds[n_rounds - 1] - began)
            at = marks(n_rounds) if n_rounds else []
            yield from zip(at, shares[np.array(at, int) - 1], scores(X, at), strict=True)

        return FittedContender(
            lambda X: next(scores(X, [n_rounds])),
            [fitted.model for _, fitted, _ in runs],
            first.objective,
            n_rounds,
            stages,
            params={"rounds": task.settings.n_estimators, **first.params},
            unmatched=[
                *self.match.unmatched,
                *self.notes,
                *first.unmatched,
                *self._notes(fold, runs),
            ],
            same_loss=first.same_loss and self.stand_in.is_exact,
            seconds=seconds,
        )

    def _fit(self, fold: OuterFold, schema: Schema, rows: Rows) -> tuple[list[Run], float]:
        """Fit once; or stop early on the rows that the model holds out, and perhaps refit.

        Also returns the seconds of our own probes of the loss, which are not the library's.
        """
        (backend, settings), aside = self._configured(fold), []

        def run(posed: Posed, settings: Settings) -> Run:
            task = posed.task(backend, settings)
            fitted = backend.fit(task)
            aside.append(task.probe_seconds)
            return posed, fitted, task

        if settings.patience is None:
            runs = [run(posed, settings) for posed in pose(self.stand_in, fold, schema, rows)]
            return runs, sum(aside)
        seed = read_seed(fold.problem.model.random_state)
        splitting = Splitting(fold.train.X, len(rows), rows, fold.problem.classes, seed, Team(1))
        train, held = (rows[part] for part in splitting.hold_out(self.match.validation))
        runs = [run(posed, settings) for posed in pose(self.stand_in, fold, schema, train, held)]
        if self.match.refit:
            runs = [
                run(posed, replace(settings, n_estimators=fitted.n_rounds, patience=None))
                for posed, (_, fitted, _) in zip(
                    pose(self.stand_in, fold, schema, rows), runs, strict=True
                )
            ]
        return runs, sum(aside)

    def _notes(self, fold: OuterFold, runs: list[Run]) -> Iterator[str]:
        if (
            fold.problem.model.interactions is not None
            and "interactions" not in self.backend.matches
        ):
            yield "The model limits its interactions; in the backend any columns may meet."
        for name in RANDOMNESS:
            value = getattr(self.match.settings, name)
            if value != getattr(Settings, name) and name not in self.backend.matches:
                yield f"The tree's {name}={value!r} is plugboost's alone."
        if given := self.backend.overrides | self.backend.params:
            yield f"Set by you: {', '.join(f'{k}={v!r}' for k, v in given.items())}."
        if len(runs) > 1:
            yield f"It fits a model for each of the {len(runs)} outputs."


def _raw(fold: OuterFold, runs: list[Run], X: Any, offset: Any, n_rounds: int) -> np.ndarray:
    """The model's raw scores after so many rounds."""
    X = fold.rescaling(X)
    columns = [
        posed.to_raw(fitted.predict(X, min(n_rounds, fitted.n_rounds))) for posed, fitted, _ in runs
    ]
    return fold.resolved.link.add_offset(np.column_stack(columns), offset)
