"""Each form of metric behind one interface: a function of the targets and the raw scores."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plugboost import registry
from plugboost.base.checks import as_floats, check_names
from plugboost.base.component import parse
from plugboost.base.team import Team
from plugboost.links import Identity, Link, Log, Sigmoid, Softmax, flat
from plugboost.losses.contract import Loss
from plugboost.losses.functions import Function
from plugboost.metrics.contract import Metric, Scorer
from plugboost.objective.calibration import sample_rows
from plugboost.objective.layout import probe_scores
from plugboost.objective.objective import Objective
from plugboost.objective.resolve import ResolvedLoss, one_hot, resolve_loss
from plugboost.objective.signature import CLOSURE_ADVICE, Caller, optional_names
from plugboost.scoring.risk import predicts_time
from plugboost.table.schema import as_list
from plugboost.table.targets import Targets, first_finite

NEEDS = ("predictions", "labels", "raw", "distribution", "risk", "rates", "interval")
# What a function may want for its two arguments in a classifier, in the order that they are tried.
_CLASSIFIER_INPUTS = [
    ("positions", "predictions"),
    ("one-hot", "predictions"),
    ("positions", "labels"),
    ("classes", "predictions"),
    ("classes", "labels"),
]


def metric_kind(spec: object) -> str:
    """Any loss is a metric too: ``"loss"`` for a name that only a loss has, else ``"metric"``."""
    if not isinstance(spec, str):
        return "metric"
    name = parse(spec)[0]
    return (
        "loss"
        if registry.claims("loss", name) and not registry.claims("metric", name)
        else "metric"
    )


def read_metrics(
    specs: object,
    loss: ResolvedLoss,
    targets: Targets,
    classes: np.ndarray | None,
    intervals: Callable[[np.ndarray, float], np.ndarray] | None = None,
) -> list[Scorer]:
    """A scorer for each of one or more metrics, under a name that no other has, nor the loss."""
    named: dict[str, Scorer] = {}
    for number, spec in enumerate(as_list(specs), 1):
        scorer = read_metric(spec, loss, targets, classes, intervals)
        name = f"{scorer.name} #{number}" if scorer.name in (*named, "loss") else scorer.name
        named[name] = replace(scorer, name=name)
    return list(named.values())


def read_metric(
    spec: Any,
    loss: ResolvedLoss,
    targets: Targets,
    classes: np.ndarray | None,
    intervals: Callable[[np.ndarray, float], np.ndarray] | None = None,
) -> Scorer:
    """A scorer from a metric, a loss or a function, for a model with this `loss`.

    A calibrated model gives its `intervals`, as a function of raw scores and a coverage.
    """
    kind = metric_kind(spec)
    metric, name = registry.resolve(kind, spec), registry.label(kind, spec)
    if isinstance(metric, Loss | Function) or hasattr(metric, "gradient"):
        return _from_loss(resolve_loss(spec, targets, loss.n_classes), loss)
    if not isinstance(metric, Metric):
        if not callable(metric):
            raise TypeError(f"A metric is a name, a Metric, a loss or a function, not {spec!r}.")
        return _from_function(metric, name, loss, targets, classes)
    check_names([metric.needs], NEEDS, f"`needs` of the metric {name}")
    task = "classification" if loss.n_classes else "regression"
    if (metric.task or ("classification" if metric.needs == "labels" else task)) != task:
        raise ValueError(f"The metric {name} does not suit {task}.")
    if metric.needs == "distribution" and loss.link.distribution is None:
        raise ValueError(
            f"The metric {name} needs a distribution, which {loss.name} does not give."
        )
    call = Caller(metric.value, targets, f"The metric {name}", weighs=True)
    if metric.needs == "interval":
        intervals = intervals or _own_intervals(loss, name)

    is_reversed = metric.needs == "risk" and predicts_time(loss, targets)

    def score(targets: Targets, raw: np.ndarray) -> float:
        if intervals and metric.needs == "interval":
            return _one_number(name, call(targets.y, intervals(raw, metric.coverage), targets))
        if metric.needs == "rates":
            targets, raw = _per_exposure(loss.link, targets, raw)
        pred = _answer(metric.needs, loss, raw)
        return _one_number(name, call(targets.y, -pred if is_reversed else pred, targets))

    return Scorer(name, metric.higher_is_better, score)


def _per_exposure(link: Link, targets: Targets, raw: np.ndarray) -> tuple[Targets, np.ndarray]:
    y, exposure = link.without_offset(targets.y, targets.offset)
    if exposure is None or targets.offset is None:
        return targets, raw
    rates = replace(targets, y=y, weight=targets.weigh(exposure), offset=None)
    return rates, link.add_offset(raw.copy(), -targets.offset)


def _own_intervals(loss: ResolvedLoss, name: str) -> Callable[[np.ndarray, float], np.ndarray]:
    """Those of a model without a calibration: its outermost quantiles, or its distribution's."""
    link = loss.link
    if link.orders_outputs:
        return lambda raw, _: link.predictions(raw)[:, [0, -1]]
    if link.distribution is not None:
        return lambda raw, coverage: np.column_stack(link.distribution(raw).interval(coverage))
    raise ValueError(
        f"The metric {name} needs intervals, which {loss.name} does not give. Use evaluate on a "
        "CV estimator or after calibrate(X, y); or fit several quantiles, or a distribution."
    )


def _one_number(name: str, answer: object) -> float:
    number = as_floats(answer, f"The answer of the metric {name}")
    if number.size != 1:
        raise ValueError(f"The metric {name} must return one number, not shape {number.shape}.")
    return number.item()


def _answer(needs: str, loss: ResolvedLoss, raw: np.ndarray) -> Any:
    link = loss.link
    if needs == "labels":
        return (
            (link.predictions(raw) > 0.5).astype(np.intp) if loss.multilabel else link.labels(raw)
        )
    if needs == "distribution":
        return link.distribution(raw.copy())
    return flat(raw if needs == "raw" else _predictions(loss, raw)).copy()


def _predictions(loss: ResolvedLoss, raw: np.ndarray) -> np.ndarray:
    """In a classifier, probabilities: of the second class, if there are two."""
    link = loss.link
    if loss.n_classes and not (link.is_log_odds or loss.multilabel):
        return link.class_probabilities(raw)[:, 1 if loss.n_classes == 2 else 0 :]
    found = link.predictions(raw)
    return found[:, loss.free] if loss.shared and not link.n_outputs else found


def as_raw(predictions: np.ndarray, loss: ResolvedLoss) -> np.ndarray | None:
    """The raw scores with which a loss would give these predictions; None if they do not tell."""
    link = loss.link
    if not link.has_inverse or (link.n_outputs not in (None, 1) and not loss.n_classes):
        return None
    raw = link.inverse(predictions)
    return raw if np.shape(raw) == (len(predictions), loss.n_outputs) else None


def _from_loss(metric: ResolvedLoss, model: ResolvedLoss) -> Scorer:
    objective, team = Objective(metric), Team(1)
    same = (metric.link, metric.n_outputs) == (model.link, model.n_outputs)
    if not same and as_raw(_predictions(model, probe_scores(model.n_outputs)), metric) is None:
        raise ValueError(f"The loss {metric.name} cannot score the predictions of {model.name}.")

    def score(targets: Targets, raw: np.ndarray) -> float:
        raw = raw if same else metric.link.inverse(_predictions(model, raw))
        return objective.mean(targets, raw, team)

    return Scorer(metric.name, False, score)


def _from_function(
    function: Callable[..., Any], name: str, loss: ResolvedLoss, targets: Targets, classes: Any
) -> Scorer:
    """Find what a function takes, and its direction, by scoring good and bad predictions."""
    call = on_probabilities = Caller(function, targets, f"The metric {name}", weighs=True)
    if loss.n_classes and not loss.multilabel and "labels" in optional_names(function):
        # Held-out rows may lack a class, and scikit-learn's metrics must then be told of it.
        told = partial(function, labels=np.arange(loss.n_classes))
        on_probabilities = Caller(told, targets, f"The metric {name}", weighs=True)
    sample = _varied_sample(targets, loss)
    plain = _plain(loss, sample)
    good, bad = _good_and_bad(sample, plain, predicts_time(loss, sample))

    def answer(truth: str, needs: str, targets: Targets, raw: Any, of: ResolvedLoss = loss) -> Any:
        y, pred = targets.y.copy(), _answer(needs, of, raw)
        if truth == "classes":
            y, pred = classes[y.astype(np.intp)], classes[pred] if needs == "labels" else pred
        own = on_probabilities if (truth, needs) == _CLASSIFIER_INPUTS[0] else call
        return own(one_hot(y, loss.n_classes) if truth == "one-hot" else y, pred, targets)

    failures = []
    for truth, needs in _CLASSIFIER_INPUTS[: None if loss.n_classes else 1]:
        score = partial(answer, truth, needs)
        try:
            with np.errstate(all="ignore"):
                best, worst = score(sample, good, plain), score(sample, bad, plain)
        except (ValueError, TypeError, LookupError) as error:
            failures.append(error)
            continue
        if isinstance(best, tuple) and len(best) == 3:
            scorer = Scorer(str(best[0]), bool(best[2]), partial(_number, name, score, 1))
            if best[1] != worst[1] or needs == "labels" or not loss.n_classes:
                return scorer
        elif len(sample) in np.shape(best[0] if isinstance(best, tuple) else best)[:1]:
            return _from_loss(resolve_loss(function, targets, loss.n_classes), loss)
        elif np.size(best) != 1:
            raise ValueError(f"The metric {name} must return one number, not {best!r}.")
        elif best < worst or best > worst:
            return Scorer(name, bool(best > worst), partial(_number, name, score, None))
    if failures:
        # With probabilities and with labels: only the user knows which it takes.
        reasons = ". With labels: ".join(dict.fromkeys(str(e).strip(" .") for e in failures[:3:2]))
        raise ValueError(
            f"The metric {name} failed on trial predictions: {reasons}. {CLOSURE_ADVICE}"
        ) from failures[0]
    raise ValueError(
        f"The metric {name} scores good and bad predictions alike, so its direction is unknown. "
        "Return (name, value, higher_is_better)."
    )


def _number(
    name: str, score: Callable[..., Any], place: int | None, targets: Targets, raw: np.ndarray
) -> float:
    answer = score(targets, raw)
    return _one_number(name, answer if place is None else answer[place])


def _varied_sample(targets: Targets, loss: ResolvedLoss) -> Targets:
    """Few rows, but with every class among them."""
    if targets.group is not None:
        return targets
    rows = np.arange(len(targets))[sample_rows(targets, "row", 1000)]
    if loss.n_classes:
        rows = np.union1d(rows, np.unique(targets.strata, return_index=True)[1])
    return targets[rows]


def _plain(loss: ResolvedLoss, sample: Targets) -> ResolvedLoss:
    """A stand-in whose predictions have the loss's form, and whose link is easy to invert."""
    if loss.link.is_log_odds or not (
        loss.link.n_outputs or loss.shared or loss.link.scale == "other"
    ):
        return loss
    width = _predictions(loss, probe_scores(loss.n_outputs)).shape[1]
    link: Link = Identity()
    if loss.n_classes:
        link = Sigmoid() if width == 1 or loss.multilabel else Softmax()
    elif loss.link.scale == "logit":
        link = Sigmoid()
    elif loss.link.scale == "log" or first_finite(sample.y).min() >= 0:
        link = Log()
    return replace(loss, link=link, n_outputs=width, shared=())


def _good_and_bad(
    sample: Targets, loss: ResolvedLoss, is_time: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Raw scores that are nearly right, and ones that are as wrong in order as in value."""
    shape = (len(sample), loss.n_outputs)
    if loss.n_classes:
        good = 4 * one_hot(sample.y, loss.n_classes).reshape(shape) - 2
        good += np.random.default_rng(0).uniform(-0.1, 0.1, shape)
        return good, -good
    y = sample.y.reshape(len(sample), -1)
    y = y if y.shape[1] == loss.n_outputs else first_finite(y)[:, None]
    is_risk = sample.y.ndim == 2 and loss.n_outputs == 1 and not is_time  # High means early.
    truth = np.broadcast_to(-y / (y.max() or 1) if is_risk else loss.link.inverse(y), shape).copy()
    ranks = truth.argsort(axis=0, kind="stable").argsort(axis=0)
    reverse = np.take_along_axis(np.sort(truth, axis=0)[::-1], ranks, axis=0)
    bad = reverse + (truth.std() or np.abs(truth).max() or 1.0) / 2
    return truth + (bad - truth) / 100, bad
