"""Our models and backends as contenders: each is fitted to a fold's training rows."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from plugboost import Ensemble, Team, registry
from plugboost.comparison.backend import Backend, Fitted
from plugboost.comparison.folds import OuterFold
from plugboost.comparison.matching import Match
from plugboost.comparison.task import Task, bundled_loss
from plugboost.toolkit import (
    ResolvedLoss,
    Rows,
    Schema,
    Source,
    Splitting,
    as_list,
    read_metric,
    read_monotone,
    read_offset,
    read_seed,
)

WARM_UP_ROUNDS = 12
CURVE_POINTS = 24

# A round, the share of the fit's time spent by then, and the raw scores.
Stage = tuple[int, float, np.ndarray]


@dataclass(frozen=True, eq=False)
class FittedContender:
    """A fitted contender.

    Attributes:
        predict: From the user's table to raw scores of the compared loss, offsets included.
        stored: What it takes to predict, to be measured.
        stages: Like `predict`, at some rounds along the way.
    """

    predict: Callable[[Any], np.ndarray]
    stored: Any
    objective: str | None = None
    n_rounds: int | None = None
    stages: Callable[[Any], Iterator[Stage]] = lambda X: iter(())
    learners: dict[str, int] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    unmatched: Sequence[str] = ()
    same_loss: bool = True


class Contender:
    def fit(self, fold: OuterFold) -> FittedContender:
        raise NotImplementedError

    def brief(self) -> "Contender | None":
        """A quick version that loads and compiles the same code, if there is any to load."""
        return None


def marks(n_rounds: int) -> list[int]:
    """The rounds that a curve shows, closer together early on, where it bends."""
    spaced = np.ceil(np.linspace(0, 1, CURVE_POINTS + 1)[1:] ** 2 * n_rounds)
    return np.unique(spaced).astype(int).tolist()


def rescored(raw: np.ndarray, link: Any, loss: ResolvedLoss) -> np.ndarray:
    """Raw scores under one link as raw scores of the compared loss."""
    raw = np.reshape(raw, (len(raw), -1))
    if link == loss.link and raw.shape[1] == loss.n_outputs:
        return raw
    return from_predictions(link.predict(raw), loss)


def from_predictions(predictions: np.ndarray, loss: ResolvedLoss) -> np.ndarray:
    predictions = np.asarray(predictions, dtype=np.float64).reshape(len(predictions), -1)
    if loss.link.n_outputs or predictions.shape[1] != loss.n_outputs:
        what = ", the parameters of a distribution" if loss.link.n_outputs else ""
        raise ValueError(
            f"It predicts {predictions.shape[1]} value(s) a row, but the loss {loss.name} scores "
            f"{loss.n_outputs}{what}."
        )
    return loss.link.inverse(predictions)


@dataclass(frozen=True, eq=False)
class OwnModel(Contender):
    model: Any
    same_loss: bool

    def brief(self) -> Contender:
        rounds = min(self.model.n_estimators or WARM_UP_ROUNDS, WARM_UP_ROUNDS)
        return replace(self, model=clone(self.model).set_params(n_estimators=rounds))

    def fit(self, fold: OuterFold) -> FittedContender:
        train = fold.train
        model = clone(self.model).fit(train.X, train.y, sample_weight=train.weight)

        def stages(X: Any) -> Iterator[Stage]:
            matrix, offset = model.read(X)
            ensemble, history = model.ensemble_, model.history_
            kept = np.cumsum([name is not None for name in history["learner"]])
            seconds = np.divide(history["seconds"], history["seconds"][model.n_rounds_])
            raw = Ensemble(ensemble.start, ensemble.init).predict(matrix)
            raw, done = model.link_.add_offset(raw, offset), 0
            for mark in marks(model.n_rounds_):
                more = Ensemble(0 * ensemble.start, (), ensemble.rounds[done : kept[mark]])
                raw, done = raw + more.predict(matrix), kept[mark]
                yield mark, seconds[mark], rescored(raw, model.link_, fold.resolved)

        return FittedContender(
            lambda X: rescored(model.predict_raw(X), model.link_, fold.resolved),
            (model.schema_, model.ensemble_),
            registry.label("loss", model.component("loss")),
            model.n_rounds_,
            stages,
            dict(Counter(model.learners_)),
            same_loss=self.same_loss,
        )


@dataclass(frozen=True, eq=False)
class Library(Contender):
    backend: Backend
    match: Match

    def brief(self) -> Contender:
        backend = copy.copy(self.backend)
        backend.overrides = backend.overrides | {"n_estimators": 2}
        return replace(self, backend=backend)

    def fit(self, fold: OuterFold) -> FittedContender:
        began = time.perf_counter()
        # Reading the table is part of every contender's time.
        schema, rows = fold.problem.read(fold.train)
        parts = list(_separate(fold, rows))
        runs = [self._fit(fold, schema, *part, whole=len(parts) == 1) for part in parts]
        fits, clock = [fitted for fitted, _ in runs], runs[-1][1]
        n_rounds, link = max(fitted.n_rounds for fitted in fits), fold.resolved.link

        def scores(X: Any, rounds: Sequence[int]) -> Iterator[np.ndarray]:
            source = Source(X)
            matrix = schema.matrix(source)
            offset = read_offset(schema, source, range(source.shape[0]))
            for mark in rounds:
                raw = np.column_stack([f.predict(matrix, min(mark, f.n_rounds)) for f in fits])
                yield link.add_offset(raw.astype(np.float64), offset)

        def stages(X: Any) -> Iterator[Stage]:
            shares = np.arange(1, n_rounds + 1) / n_rounds
            if len(fits) == 1 and len(clock) >= n_rounds:
                shares = (np.array(clock) - began) / (clock[n_rounds - 1] - began)
            at = marks(n_rounds)
            yield from zip(at, shares[np.array(at) - 1], scores(X, at), strict=True)

        given = self.backend.overrides | self.backend.params
        unmatched = [*self.match.unmatched, *fits[0].unmatched]
        if given:
            unmatched.append(f"Set by you: {', '.join(f'{k}={v!r}' for k, v in given.items())}.")
        if len(fits) > 1:
            unmatched.append(f"It fits a model for each of the {len(fits)} outputs.")
        return FittedContender(
            lambda X: next(scores(X, [n_rounds])),
            [fitted.model for fitted in fits],
            fits[0].objective,
            n_rounds,
            stages,
            params=fits[0].params,
            unmatched=unmatched,
            same_loss=fits[0].same_loss,
        )

    def _fit(
        self, fold: OuterFold, schema: Schema, loss: ResolvedLoss, rows: Rows, whole: bool
    ) -> tuple[Fitted, list[float]]:
        """Fit once; or stop early on the rows that the model holds out, and perhaps refit."""
        model, classes = fold.problem.model, fold.problem.classes
        settings = replace(
            self.match.settings,
            n_threads=Team(model.n_jobs).n_threads,
            seed=model.random_state,
            **self.backend.overrides,
        )
        monotone = read_monotone(model.monotone, schema, loss)
        if settings.patience is not None:
            seed = read_seed(model.random_state)
            splitting = Splitting(fold.train.X, len(rows), rows, classes, seed, Team(1))
            train, held = splitting.hold_out(self.match.validation)
            scorer = None
            if whole and (followed := as_list(model.eval_metric)):
                scorer = read_metric(followed[0], loss, rows.by_group().targets, classes)
            task = Task(loss, schema, monotone, settings, rows[train], rows[held], scorer)
            fitted = self.backend.fit(task)
            if not self.match.refit:
                return fitted, task.seconds
            settings = replace(settings, n_estimators=fitted.n_rounds, patience=None)
        task = Task(loss, schema, monotone, settings, rows)
        return self.backend.fit(task), task.seconds


def _separate(fold: OuterFold, rows: Rows) -> Iterator[tuple[ResolvedLoss, Rows]]:
    """A loss whose outputs are independent, as one fit each: libraries have those built in."""
    loss, targets = fold.resolved, rows.targets
    name, params = bundled_loss(loss)
    if loss.n_outputs == 1 or name not in ("l2", "l1", "quantile", "poisson", "gamma", "tweedie"):
        yield loss, rows
        return
    for output in range(loss.n_outputs):
        own, single = targets, copy.copy(loss.source)
        if targets.y.ndim == 2:
            own = replace(own, y=np.ascontiguousarray(targets.y[:, output]))
        else:
            single.set_params(alpha=float(np.sort(params["alpha"])[output]))
        if targets.offset is not None:
            own = replace(own, offset=targets.offset[:, [output % targets.offset.shape[1]]])
        yield fold.problem.resolve_loss(own, single), Rows(rows.X, own)
