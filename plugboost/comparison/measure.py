"""One contender on one fold: fit it, time it and score it. This is what a worker runs."""

import contextlib
import pickle
import time
import warnings
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from plugboost import Team
from plugboost.comparison.contenders import Contender
from plugboost.comparison.folds import OuterFold, Problem, Split

CURVE_ROWS = 5000

# The latest contenders that this process has warmed up.
_warm: deque[str] = deque(maxlen=64)


@dataclass(frozen=True, eq=False)
class Measurement:
    """What is measured on one fold. `curve` has rows of round, seconds and test loss."""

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
        return cls(type(error).__name__, str(error), kind)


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
) -> Measurement | ContenderError:
    """The measurements, or the error that the contender raised.

    Args:
        key: Tells this contender from those of other comparisons.
        few: Rows for the warm-up.
    """
    with about_columns_unsaid():
        try:
            fold = OuterFold(problem, split, metrics)
            if key not in _warm:
                _warm_up(contender, problem, few)
                _warm.append(key)
            with threadpool_limits(Team(problem.model.n_jobs).n_threads, "openmp"):
                return _measure(contender, fold, with_curve)
        except Exception as error:
            return ContenderError.of(error)


def _warm_up(contender: Contender, problem: Problem, rows: np.ndarray) -> None:
    # Whatever fails on a few rows for a real reason fails again in the fit, which reports it.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        if (brief := contender.brief()) is not None:
            fold = OuterFold(problem, (rows, rows))
            brief.fit(fold).predict(fold.test.X)


def _measure(contender: Contender, fold: OuterFold, with_curve: bool) -> Measurement:
    began = time.perf_counter()
    fitted = contender.fit(fold)
    fit_seconds = time.perf_counter() - began
    raw = fitted.predict(fold.test.X)
    began = time.perf_counter()
    fitted.predict(fold.test.X)
    predict_seconds = time.perf_counter() - began
    if not np.isfinite(loss := fold.loss(raw)):
        raise ValueError(f"Its test loss is {loss}.")
    curve = []
    if with_curve:
        rows = fold.some_test_rows(CURVE_ROWS)
        for mark, share, scores in fitted.stages(fold.test[rows].X):
            curve.append((int(mark), float(share * fit_seconds), fold.loss(scores, rows)))
    return Measurement(
        loss,
        fold.metrics(raw),
        fit_seconds,
        predict_seconds,
        _size(fitted.stored),
        fitted.n_rounds,
        fitted.objective,
        fitted.same_loss,
        fitted.learners,
        fitted.params,
        fitted.unmatched,
        curve,
    )


def _size(stored: Any) -> int | None:
    """Compressed, so that a library which stores its trees as text is not charged for that."""
    try:
        return len(zlib.compress(pickle.dumps(stored), 1))
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
