"""What each learner of a fitted mix did: when it was chosen, what it gained, what it predicts."""

from collections import defaultdict
from typing import Any

import numpy as np

from plugboost.base.checks import check_names
from plugboost.ensemble import Ensemble
from plugboost.estimators.model import Model


def rounds(model: Model) -> dict[str, list[int]]:
    """The model's rounds, from 1, that each learner won. A round with a dropped step is in none."""
    _check(model)
    won = defaultdict(list)
    for round, name in enumerate(model.history_["learner"][: model.n_rounds_ + 1]):
        if name is not None:
            won[name].append(round)
    return dict(won)


def gains(model: Model, curve: str | None = None) -> dict[str, float]:
    """How far the loss fell in each learner's rounds. Together they make up its whole fall.

    Args:
        curve: A key of ``history_``. By default the held-out loss, or else the training loss.
    """
    won = rounds(model)
    curves = [name for name in model.history_ if name not in ("round", "learner", "seconds")]
    curve = curve or ("validation_loss" if "validation_loss" in curves else "train_loss")
    check_names([curve], curves, "curve")
    falls = -np.diff(model.history_[curve], prepend=np.nan)
    return {name: float(np.nansum(falls[own])) for name, own in won.items()}


def contributions(model: Model, X: Any) -> dict[str, np.ndarray]:
    """Each learner's part of ``predict_raw(X)``, and as ``"start"`` what the rounds add to."""
    _check(model)
    matrix, offset = model.read(X)
    ensemble, own = model.ensemble_, defaultdict(list)
    for name, terms in zip(model.learners_, ensemble.rounds, strict=True):
        own[name].append(terms)
    start = Ensemble(ensemble.start, ensemble.init).predict(matrix, model.n_jobs)
    parts = {"start": model.link_.add_offset(start, offset)}
    for name, kept in own.items():
        parts[name] = Ensemble(np.zeros_like(ensemble.start), (), kept).predict(
            matrix, model.n_jobs
        )
    return {name: raw[:, 0] if raw.shape[1] == 1 else raw for name, raw in parts.items()}


def _check(model: object) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"plugboost.mix takes a plugboost model, not a {type(model).__name__}. Of a search, "
            "give its best_estimator_; of a pipeline, its last step."
        )
    model.check_fitted()
