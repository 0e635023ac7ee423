"""Which rows calibrate a model, and how a calibrated model answers."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plugboost.base.checks import check_number
from plugboost.conformal.intervals import Intervals, forecast
from plugboost.conformal.scale import N_FOLDS
from plugboost.conformal.sets import Sets
from plugboost.estimators.job import Job
from plugboost.estimators.model import Model, executor_for
from plugboost.links import Link
from plugboost.objective.scores import Scores
from plugboost.table.rows import Input, Rows
from plugboost.table.targets import Targets
from plugboost.validation.folds import Folds
from plugboost.validation.out_of_fold import by_given_row

Calibration = Intervals | Sets

MOST_ROWS = 20_000  # Out of fold. On these, a coverage of 90% has a standard error of 0.2%.
LATEST_ROWS = 300  # After ordered splits, earlier ones count only to make up so many: 1.7%.


def on_rows(model: Model, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> Calibration:
    """From rows that the model has not seen."""
    model.check_fitted()
    if executor_for(X) is not None:
        raise TypeError(
            "calibrate takes rows in memory, not on a cluster. A few thousand are enough: pass "
            "a sample's .compute()."
        )
    _refuse_survival(model)
    link, classes = model.link_, model.target_classes()
    rows = Input.read(X, y, sample_weight).rows(model.schema_, classes)
    if not len(rows):
        raise ValueError("calibrate needs rows, and X has none of positive weight.")
    raw, targets = model.ensemble_.scores(rows, link, model.n_jobs), rows.targets
    if classes is None:
        if problem := _obstacle(link, raw, targets):
            raise ValueError(problem)
        return Intervals.fit(link, raw, rows, model.schema_.levels)
    if targets.y.shape[1:] != (raw.shape[1:] if model.multilabel_ else ()):
        raise ValueError("To calibrate, y must have the columns of the training target.")
    return Sets.fit(link, raw, targets)


def on_folds(
    job: Job, folds: Folds, held: Sequence[Scores], shift: np.ndarray | None
) -> Calibration | None:
    """From the folds' `held` scores, plus the fit's last `shift`; None if y allows no intervals."""
    team, link, rows = job.team, job.plan.loss.link, job.rows
    if folds.refit_share:
        held = _latest(folds, held)
    raw = by_given_row(held, job.splitting.n_given, rows, rows)[np.asarray(rows.targets.index)]
    known = np.flatnonzero(~np.isnan(raw).any(axis=1))
    known = np.sort(np.random.default_rng(0).permutation(known)[: MOST_ROWS // team.size])
    raw, targets = raw[known] + (0 if shift is None else shift), rows.targets[known]
    if job.class_weights and job.classes is not None:  # New rows come unweighted.
        by_class = np.array([job.class_weights.get(label, 1.0) for label in job.classes])
        targets = replace(targets, weight=targets.weigh(1 / by_class[targets.strata]))
    if not team.is_local:  # The features stay on the workers.
        share = len(rows) / max(len(known), 1)
        own = Targets(targets.y, range(len(known)), targets.weigh(np.full(len(known), share)))
        raw, targets = np.vstack(team.gather(raw)), Targets.join(team.gather(own))
    if job.classes is not None:
        return Sets.fit(link, raw, targets)
    if _obstacle(link, raw, targets):
        return None
    if not team.is_local:  # The scores stand in for the features, to tell copies from mere ties.
        return Intervals.fit(link, raw, Rows(raw, targets), None)
    if len(held) >= N_FOLDS:  # Or a scale could learn which fold's model made a prediction.
        fold = np.zeros(job.splitting.n_given, np.intp)
        for position, part in enumerate(held):
            fold[np.asarray(part.targets.index)] = position
        targets = replace(targets, group=fold[np.asarray(targets.index)])
    return Intervals.fit(link, raw, Rows(rows.X[known], targets), job.plan.schema.levels)


def _latest(folds: Folds, held: Sequence[Scores]) -> list[Scores]:
    """Those of the splits that learned from the most rows, which in time are the last."""
    sizes = folds.team.sum(np.array([[len(part) for part in split] for split in folds.splits]))
    order = np.argsort(-sizes[:, 0], kind="stable")
    last = order[np.count_nonzero(np.cumsum(sizes[order[:-1], 1]) < LATEST_ROWS)]
    return [part for part, size in zip(held, sizes[:, 0], strict=True) if size >= sizes[last, 0]]


@np.errstate(all="ignore")
def _obstacle(link: Link, raw: np.ndarray, targets: Targets) -> str | None:
    """Why these rows cannot calibrate intervals, if they cannot."""
    y = targets.y.reshape(len(targets), -1)
    try:
        centres, spreads = forecast(link, raw)
    except Exception as error:  # A link that is only for training must not fail a CV fit.
        return f"Intervals need predictions, but the link {link.name} failed: {error}"
    if centres.shape != y.shape:
        return (
            f"Intervals need a prediction for each column of y, but y has {y.shape[1]} and the "
            f"model predicts {centres.shape[1]}. A censored target, as in survival, has no errors "
            "to measure."
        )
    if not np.isfinite(y).all():
        return "Intervals need finite targets, but y holds NaN or infinity."
    if not (np.isfinite(y - centres).all() and (spreads is None or np.isfinite(spreads).all())):
        return "Intervals need finite predictions, but the model gives NaN or infinity."
    return None


def _refuse_survival(model: Model) -> None:
    if model.link_.predicts_time is not None or model.baseline_hazard_ is not None:
        raise ValueError(
            "A survival model has no calibrated intervals, since a censored time has no error to "
            "measure. Use predict_survival, or predict_dist(X).interval(0.9) if it has one."
        )


def predict(model: Model, method: str, X: Any, coverage: float) -> Any:
    """The answer of ``predict_interval`` or ``predict_set``."""
    model.check_fitted()
    check_number("coverage", coverage, 0, 1, above=True)
    if coverage == 1:
        raise ValueError("coverage must be below 1: no rows can vouch for all others.")
    if (calibration := model._calibration) is None:
        _refuse_survival(model)
        raise ValueError(
            f"{method} needs a calibration, and this model has none. Call model.calibrate(X, y) "
            "with rows that it was not fitted on, and again after each fit; or use "
            "BoostingRegressorCV or BoostingClassifierCV, which calibrate on their own folds."
        )
    if (executor := executor_for(X)) is not None:
        if isinstance(calibration, Intervals) and len(calibration.margins) > 1:
            raise ValueError("With several targets, predict_interval takes rows in memory only.")
        asked = copy.copy(model)  # An executor passes on no argument but the rows.
        setattr(asked, method, partial(getattr(model, method), coverage=coverage))
        return executor.apply(asked, method, X)
    matrix, offset = model.read(X)
    raw = model.link_.add_offset(model.ensemble_.predict(matrix, model.n_jobs), offset)
    return calibration.predict(model.link_, matrix, raw, float(coverage))
