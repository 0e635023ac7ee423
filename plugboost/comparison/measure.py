"""One contender on one fold: fit it, time it and score it. This is what a worker runs."""

import contextlib
import pickle
import time
import timeit
import warnings
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from plugboost import Team
from plugboost.comparison.contenders import Contender, described
from plugboost.comparison.folds import OuterFold, Problem, Split
from plugboost.comparison.trials import Trials
from plugboost.comparison.tuning import tune

CURVE_ROWS = 5000

# The latest contenders that this process has warmed up.
_warm: deque[str] = deque(maxlen=64)


@dataclass(frozen=True, eq=False)
class Measurement:
    """What is measured on one fold. `curve` has rows of round, seconds and test loss.

    Attributes:
        contender: The one that was fitted, with all that it chose on the training rows.
        search_seconds: What those choices took.
        settings_tried: How many settings ``tune=`` tried, or None if it was not tuned.
    """

    contender: Contender
    search_seconds: float
    settings_tried: int | None
    loss: float
    metrics: dict[str, float]
    fit_seconds: float
    predict_seconds: float
    model_bytes: int | None
    n_rounds: int | None
    objective: str | None
    same_loss: bool
    learners: dict[str, int]
    params: Mapping[str, Any]
    unmatched: Sequence[str]
    curve: list[tuple[int, float, float]]


@dataclass(frozen=True)
class ContenderError:
    """A contender's error as plain data: one that cannot be pickled would hang a Dask worker.

    Attributes:
        kind: The built-in exception that stands for it.
    """

    name: str
    message: str
    kind: type[Exception]

    @classmethod
    def of(cls, error: Exception) -> "ContenderError":
        kinds = ValueError, TypeError, ImportError, MemoryError
        kind = next((kind for kind in kinds if isinstance(error, kind)), RuntimeError)
        message = str(error).partition("Stack trace:")[0]  # XGBoost appends that of its C++.
        return cls(type(error).__name__, message, kind)


@contextlib.contextmanager
def about_columns_unsaid() -> Iterator[None]:
    """Silence what every fold would repeat."""
    with warnings.catch_warnings():
        # A rare level that falls among the test rows is the folds' doing, not the user's.
        warnings.filterwarnings("ignore", message="Column .* categories that are unseen")
        warnings.filterwarnings("ignore", message="Columns of ids")  # `compare` has named them.
        yield


def measure(
    contender: Contender,
    key: str,
    problem: Problem,
    split: Split,
    few: np.ndarray,
    metrics: Sequence[Any],
    with_curve: bool,
    tune_seconds: float | None = None,
    is_retry: bool = False,
) -> Measurement | ContenderError:
    """The measurements, or the error that the contender raised.

    Args:
        key: Tells this contender from those of other comparisons.
        few: Rows for the warm-up.
        is_retry: Whether this is the second chance of a contender that has been measured.
    """
    with about_columns_unsaid():
        try:
            fold = OuterFold(problem, split, metrics)
            with threadpool_limits(Team(problem.model.n_jobs).n_threads, "openmp"):
                began = time.perf_counter()
                choice = _choose(contender, Trials(fold), tune_seconds, is_retry)
                search_seconds = time.perf_counter() - began
                if key not in _warm:
                    _warm_up(choice.contender, problem, few)
                    _warm.append(key)
                return _measure(choice, search_seconds, fold, with_curve)
        except Exception as error:
            return ContenderError.of(error)


@dataclass(frozen=True, eq=False)
class _Choice:
    """A contender after its trials."""

    contender: Contender
    notes: Sequence[str] = ()
    settings_tried: int | None = None


def _choose(
    contender: Contender, trials: Trials, tune_seconds: float | None, is_retry: bool
) -> _Choice:
    if is_retry:
        return _Choice(contender.retried(trials))
    contender = contender.settled(trials)
    if tune_seconds is None or not contender.is_rival:
        return _Choice(contender)
    if not contender.space():
        note = "It was not tuned: it is a search, or has no setting that tune= knows."
        return _Choice(contender, [note])
    tuned, n_tried = tune(contender, trials, tune_seconds, trials.fold.problem.seed)
    if n_tried:
        note = f"It tuned itself for {tune_seconds:g} s in each fold, on its training rows."
    elif trials.failure:
        note = f"In some fold, no other setting could be tried: {trials.failure}"
    else:
        note = f"In some fold, {tune_seconds:g} s was too short to try any other setting."
    return _Choice(tuned, [note], n_tried)


def _warm_up(contender: Contender, problem: Problem, rows: np.ndarray) -> None:
    # Whatever fails on a few rows for a real reason fails again in the fit, which reports it.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        if (brief := contender.brief()) is not None:
            fold = OuterFold(problem, (rows, rows))
            brief.fit(fold).predict(fold.test.X)


def _measure(
    choice: _Choice, search_seconds: float, fold: OuterFold, with_curve: bool
) -> Measurement:
    began = time.perf_counter()
    fitted = choice.contender.fit(fold)
    fit_seconds = time.perf_counter() - began if fitted.seconds is None else fitted.seconds
    raw = fitted.predict(fold.test.X)
    # The better of two, since code may be loaded or compiled at any one call.
    predict_seconds = min(timeit.repeat(lambda: fitted.predict(fold.test.X), number=1, repeat=2))
    if not np.isfinite(loss := fold.loss(raw)):
        raise ValueError(f"Its test loss is {loss}.")
    curve = []
    if with_curve:
        rows = fold.some_test_rows(CURVE_ROWS)
        for mark, share, scores in fitted.stages(fold.test[rows].X):
            curve.append((int(mark), float(share * fit_seconds), fold.loss(scores, rows)))
    return Measurement(
        choice.contender,
        search_seconds,
        choice.settings_tried,
        loss,
        fold.metrics(raw, fitted.intervals),
        fit_seconds,
        predict_seconds,
        _size(fitted.stored),
        fitted.n_rounds,
        fitted.objective,
        fitted.same_loss,
        fitted.learners,
        described(fitted.params),
        [*choice.notes, *fitted.unmatched],
        curve,
    )


def _size(stored: Any) -> int | None:
    """Compressed, so that a library which stores its trees as text is not charged for that."""
    try:
        return len(zlib.compress(pickle.dumps(stored), 1))
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
