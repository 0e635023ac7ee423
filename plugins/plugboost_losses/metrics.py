"""Metrics for regression and classification.

They agree with scikit-learn's, without its input checks, which would cost more than a round.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import plugboost as pb

Weight = np.ndarray | None


def _errors(y: np.ndarray, pred: np.ndarray, name: str) -> np.ndarray:
    if y.shape != pred.shape:
        raise ValueError(
            f"{name} needs one prediction for each target, but the targets have shape {y.shape} "
            f"and the predictions {pred.shape}."
        )
    return (pred - y).reshape(len(y), -1)


class RMSE(pb.Metric):
    """The root of the mean squared error, averaged over target columns."""

    task = "regression"

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        return float(np.sqrt(np.average(_errors(y, pred, "rmse") ** 2, 0, weight)).mean())


class MAE(pb.Metric):
    """The mean absolute error, averaged over target columns."""

    task = "regression"

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        return float(np.average(np.abs(_errors(y, pred, "mae")), 0, weight).mean())


class R2(pb.Metric):
    """The share of variance explained, averaged over target columns.

    A constant column scores 1 if it is predicted exactly, and otherwise 0.
    """

    task = "regression"
    higher_is_better = True

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        left = np.average(_errors(y, pred, "r2") ** 2, 0, weight)
        total = np.average((y - np.average(y, 0, weight)) ** 2, 0, weight)
        return float(1 - np.divide(left, total, out=np.sign(left), where=total > 0).mean())


class Accuracy(pb.Metric):
    """The share of rows whose likeliest class is the true one; of several labels, all are right."""

    needs = "labels"
    task = "classification"
    higher_is_better = True

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        return float(np.average((y == pred).reshape(len(y), -1).all(axis=1), weights=weight))


class Hamming(pb.Metric):
    """The share of labels that are wrong."""

    needs = "labels"
    task = "classification"

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        return float(np.average(y != pred, 0, weight).mean())


@dataclass(eq=False, repr=False)
class F1(pb.Metric):
    """The harmonic mean of precision and recall.

    Args:
        average: ``"macro"`` averages the classes equally, and ``"weighted"`` by their size.
            ``"micro"`` pools their counts, and ``"samples"`` averages the rows. By default it is
            the score of the second of two classes, or the macro average of more, or of labels.
    """

    average: str | None = None
    task = "classification"
    higher_is_better = True

    def __post_init__(self) -> None:
        pb.check_names([self.average], [None, "macro", "weighted", "micro", "samples"], "average")

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        weight = np.ones(len(y)) if weight is None else weight
        if y.ndim == 2:
            return self._of_labels(y, pred > 0.5, weight)
        n_classes = 2 if pred.ndim == 1 else pred.shape[1]
        y, guess = y.astype(np.intp), pred > 0.5 if pred.ndim == 1 else pred.argmax(axis=1)
        if self.average in ("micro", "samples"):  # With one class a row, both are the accuracy.
            return float(np.average(y == guess, weights=weight))
        actual, guessed = np.bincount(y, weight, n_classes), np.bincount(guess, weight, n_classes)
        hits, seen = np.bincount(y, weight * (y == guess), n_classes), actual + guessed > 0
        scores = 2 * hits / np.where(seen, actual + guessed, 1)
        if self.average is None and n_classes == 2:
            return float(scores[1])
        return float(np.average(scores, weights=actual if self.average == "weighted" else seen))

    def _of_labels(self, y: np.ndarray, guess: np.ndarray, weight: np.ndarray) -> float:
        hits, sizes, shares = y * guess, y + guess, None
        if self.average == "samples":
            hits, sizes, shares = hits.sum(axis=1), sizes.sum(axis=1), weight
        else:
            hits, sizes = weight @ hits, weight @ sizes
        if self.average == "micro":
            hits, sizes = hits.sum(), sizes.sum()
        elif self.average == "weighted" and y.any():
            shares = weight @ y
        return float(np.average(2 * hits / np.where(sizes > 0, sizes, 1), weights=shares))


class Brier(pb.Metric):
    """The squared error of the second class's probability; of more, or of labels, their sum."""

    task = "classification"

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        truth = y if y.ndim == pred.ndim else y[:, None] == np.arange(pred.shape[1])
        return float(np.average(_errors(truth, pred, "brier") ** 2, 0, weight).sum())


def _curves(y: np.ndarray, pred: np.ndarray, weight: Weight) -> Iterator[list[np.ndarray]]:
    """For each label, or class against the rest: true and false positives, by falling threshold."""
    for label, scores in [(1, pred)] if pred.ndim == 1 else enumerate(pred.T):
        order = np.argsort(scores)[::-1]
        ends = np.append(np.flatnonzero(np.diff(scores[order])), len(y) - 1)
        positive = y[order] == label if y.ndim == 1 else y[order, label] == 1
        mass = 1.0 if weight is None else weight[order]
        yield [np.append(0, np.cumsum(kind * mass)[ends]) for kind in (positive, ~positive)]


class AUC(pb.Metric):
    """The area under the ROC curve: the chance that a positive outscores a negative.

    With more than two classes, the mean over those present of each against the rest.
    """

    task = "classification"
    higher_is_better = True

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        areas = [
            np.trapezoid(true / true[-1], false / false[-1])
            for true, false in _curves(y, pred, weight)
            if true[-1] and false[-1]
        ]
        return float(np.mean(areas)) if areas else np.nan


class AveragePrecision(pb.Metric):
    """The precision at each positive's score, averaged over the positives.

    With more than two classes, the mean over those present of each against the rest.
    """

    task = "classification"
    higher_is_better = True

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        areas = [
            np.sum(np.diff(true) * true[1:] / (true + false)[1:]) / true[-1]
            for true, false in _curves(y, pred, weight)
            if true[-1]
        ]
        return float(np.mean(areas)) if areas else np.nan


@dataclass(eq=False, repr=False)
class Gini(pb.Metric):
    """How well the predictions put the rows in order: twice the area that a Lorenz curve encloses.

    The curve is the share of the target against the share of the weight, by rising prediction.
    With an offset under a log link, rows are in the order of their rates, and weigh by exposure.

    Args:
        normalize: Divide by that of the targets' own order. With two classes it is then
            ``2 * auc - 1``.
    """

    normalize: bool = True
    needs = "rates"
    higher_is_better = True

    def __post_init__(self) -> None:
        pb.check_names([self.normalize], [False, True], "value of normalize")

    def value(self, y: np.ndarray, pred: np.ndarray, weight: Weight = None) -> float:
        if y.ndim != 1 or pred.ndim != 1:
            raise ValueError("gini needs one target and one prediction a row, or two classes.")
        share = np.full(len(y), 1 / len(y)) if weight is None else weight / weight.sum()
        mean = share @ y
        excess = share * (y - mean) * (np.ptp(y) > 0)
        whole = excess @ _mid_ranks(y, share) if self.normalize else mean / 2
        return float(excess @ _mid_ranks(pred, share) / whole) if whole > 0 else np.nan


def _mid_ranks(x: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The share below each value, and half of that tied with it, but for an offset's rounding."""
    order = np.argsort(x)
    is_new = np.diff(x[order]) > 1e-13 * np.abs(x[order[1:]])
    runs, ranks = np.cumsum(np.append(0, is_new)), np.empty(len(x))
    masses = np.bincount(runs, share[order])
    ranks[order] = (np.cumsum(masses) - masses / 2)[runs]
    return ranks
