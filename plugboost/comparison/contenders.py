"""What a comparison asks of a contender, and our own models as contenders."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone

from plugboost import Ensemble, Team, registry
from plugboost.comparison.folds import Intervals, OuterFold
from plugboost.comparison.trials import Trials
from plugboost.toolkit import Objective, ResolvedLoss, Source, as_raw, calibrate, read_offset

WARM_UP_ROUNDS = 12
CURVE_POINTS = 24
CERTAIN = 20.0  # Log odds that leave no doubt, and no probability at exactly 1.
DEFAULTED = "loss", "base_estimator"  # These are listed as what None stands for.

# A round, the share of the fit's time spent by then, and the raw scores.
Stage = tuple[int, float, np.ndarray]


@dataclass(frozen=True, eq=False)
class FittedContender:
    """A fitted contender.

    Attributes:
        predict: From the user's table to raw scores of the compared loss, offsets included.
        stored: What it takes to predict, to be measured.
        stages: Like `predict`, at some rounds along the way.
        seconds: The time of its fit, if that is not all the time that passed.
        intervals: Those of its calibration, if it has one.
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
    seconds: float | None = None
    intervals: Intervals | None = None


class Contender:
    """Something that is fitted to a fold's training rows. Choices give a changed copy."""

    is_rival = False  # Whether it is another library's, which ``tune=`` then reaches.

    def fit(self, fold: OuterFold) -> FittedContender:
        raise NotImplementedError

    def brief(self) -> "Contender | None":
        """A quick version that loads and compiles the same code, if there is any to load."""
        return None

    def trial(self, fold: OuterFold, deadline: float) -> tuple[float, int]:
        """Its loss on a hold-out from the training rows, and the rounds that it kept."""
        fitted = self.fit(fold)
        return fold.loss(fitted.predict(fold.test.X)), fitted.n_rounds or 0

    def settled(self, trials: Trials) -> "Contender":
        """With whatever it must choose before its first run."""
        return self

    @property
    def learning_rate(self) -> float | None:
        """The rate of a rival that is owed a second chance at others."""
        return None

    def at_rate(self, rate: float) -> "Contender":
        raise NotImplementedError

    def retried(self, trials: Trials) -> "Contender":
        """At the best rate among the doublings and halvings of its own."""
        rate = self.learning_rate
        assert rate is not None
        moved = cache(lambda steps: self.at_rate(rate * 2.0**steps))
        best = trials.climb(self, moved)
        if best is self and all(trials.loss(moved(steps)) == np.inf for steps in (1, -1)):
            why = trials.failure or "its held-out loss is not finite."
            raise ValueError(f"No other learning rate could be tried: {why}")
        return best

    def space(self) -> Mapping[str, tuple[float, float]]:
        """The settings that ``tune=`` may change, with their ranges."""
        return {}

    def first_draw(self) -> Mapping[str, float]:
        """The settings that ``tune=`` tries first. Those left out are in the middle of `space`."""
        return {}

    def with_draw(self, settings: dict[str, Any]) -> "Contender":
        """With these settings from its `space`, to be tried."""
        raise NotImplementedError

    def with_rounds(self, n_rounds: float) -> "Contender":
        """A draw whose trials kept so many rounds, ready for all training rows."""
        return self


def described(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that are set, with functions and components as text."""

    def describe(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [describe(each) for each in value]
        if isinstance(value, Mapping):
            return {str(key): describe(each) for key, each in value.items()}
        if isinstance(value, np.generic | np.ndarray):
            return describe(value.tolist())
        if isinstance(value, str | int | None) or (isinstance(value, float) and np.isfinite(value)):
            return value
        return getattr(value, "__name__", None) or " ".join(repr(value).split())

    return {name: describe(value) for name, value in params.items() if value is not None}


def marks(n_rounds: int) -> list[int]:
    """The rounds that a curve shows, closer together early on, where it bends."""
    spaced = np.ceil(np.linspace(0, 1, CURVE_POINTS + 1)[1:] ** 2 * n_rounds)
    return np.unique(spaced).astype(int).tolist()


def rescored(raw: np.ndarray, link: Any, loss: ResolvedLoss) -> np.ndarray:
    """Raw scores under one link as raw scores of the compared loss."""
    raw = np.reshape(raw, (len(raw), -1))
    if link == loss.link and raw.shape[1] == loss.n_outputs:
        return raw
    if loss.n_classes and not loss.multilabel:
        return from_probabilities(link.class_probabilities(raw), loss)
    return from_predictions(link.predictions(raw), loss)


def from_probabilities(probabilities: np.ndarray, loss: ResolvedLoss) -> np.ndarray:
    return from_predictions(probabilities[:, 1:] if loss.n_classes == 2 else probabilities, loss)


def from_predictions(predictions: np.ndarray, loss: ResolvedLoss) -> np.ndarray:
    predictions = np.asarray(predictions, dtype=np.float64).reshape(len(predictions), -1)
    if (raw := as_raw(predictions, loss)) is None:
        what = ", the parameters of a distribution" if loss.link.n_outputs else ""
        what += "" if loss.link.has_inverse else f", and its {loss.link.name} link has no inverse"
        raise ValueError(
            f"It predicts {predictions.shape[1]} value(s) a row, but the loss {loss.name} scores "
            f"{loss.n_outputs}{what}."
        )
    return raw


@dataclass(frozen=True, eq=False)
class OwnModel(Contender):
    model: Any
    same_loss: bool

    def brief(self) -> Contender:
        rounds = min(self.model.n_estimators or WARM_UP_ROUNDS, WARM_UP_ROUNDS)
        return replace(self, model=clone(self.model).set_params(n_estimators=rounds))

    def fit(self, fold: OuterFold) -> FittedContender:
        train = fold.train
        model = clone(self.model).fit(train.X, train.y, sample_weight=train.given_weight)
        shift = model.start_shift_

        def stages(X: Any) -> Iterator[Stage]:
            matrix, offset = model.read(X)
            ensemble, history = model.ensemble_, model.history_
            kept = np.cumsum([name is not None for name in history["learner"]])
            seconds = np.divide(history["seconds"], history["seconds"][model.n_rounds_])
            raw = replace(ensemble, start=ensemble.start - shift, rounds=()).predict(matrix)
            raw, done = model.link_.add_offset(raw, offset), 0
            for mark in marks(model.n_rounds_):
                more = Ensemble(0 * ensemble.start, (), ensemble.rounds[done : kept[mark]])
                raw, done = raw + more.predict(matrix), kept[mark]
                shown = raw + shift * (mark == model.n_rounds_)
                yield mark, seconds[mark], rescored(shown, model.link_, fold.resolved)

        notes = []
        if shift.any() and not hasattr(model, "cv"):
            notes += [
                "After the last round it rescaled its predictions, to meet the training total."
            ]
        if model.link_.rounds_scores and model.link_ == fold.judged.link:
            notes += [
                f"It rounds its predictions to multiples of {model.link_.unit:g}, so those of "
                "rivals were rounded too."
            ]
        intervals = None
        if hasattr(model, "cv"):  # It has calibrated itself on its folds.
            intervals = model.predict_set if fold.resolved.n_classes else model.predict_interval
        return FittedContender(
            lambda X: rescored(model.predict_raw(X), model.link_, fold.resolved),
            (model.schema_, model.ensemble_),
            registry.label("loss", model.component("loss")),
            model.n_rounds_,
            stages,
            dict(Counter(model.learners_)),
            model.get_params(deep=False) | {key: model.component(key) for key in DEFAULTED},
            notes,
            self.same_loss,
            intervals=intervals,
        )


class Constant(Contender):
    """The training rows' best constant, beside any offset: what needs no model."""

    def fit(self, fold: OuterFold) -> FittedContender:
        loss, schema = fold.resolved, fold.schema
        targets = fold.rows.by_group().targets
        start = calibrate(loss, targets, Team(1)).calibration.start
        if loss.n_classes and loss.link.is_log_odds and loss.derivatives is None:
            # An expected cost is least if all rows get one class, where no fit could start.
            sure = CERTAIN * np.vstack([np.eye(loss.n_outputs), -np.ones(loss.n_outputs)])

            def cost(scores: np.ndarray) -> float:
                raw = loss.link.add_offset(np.tile(scores, (len(targets), 1)), targets.offset)
                return Objective(loss).mean(targets, raw, Team(1))

            start = min([start, *sure], key=cost)

        def predict(X: Any) -> np.ndarray:
            source = Source(X)
            offset = read_offset(schema, source, range(source.shape[0]))
            return loss.link.add_offset(np.tile(start, (source.shape[0], 1)), offset)

        return FittedContender(predict, start)
