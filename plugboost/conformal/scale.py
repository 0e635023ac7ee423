"""A fitted scale: how large a row's error tends to be, for a model that does not say."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from plugboost.base.arrays import Matrix
from plugboost.base.team import Team
from plugboost.ensemble import Ensemble
from plugboost.estimators import defaults
from plugboost.estimators.cross_validated import BoostingRegressorCV
from plugboost.table.ids import FEW_LEVELS
from plugboost.table.rows import Rows
from plugboost.validation.splits import Splitting

POWERS = np.linspace(0, 1, 9)  # From errors of one size to errors in proportion.
FEWEST_ROWS = 100  # On fewer, a scale would follow the noise.
MOST_ROWS, MOST_FEATURES = 8000, 100  # More would cost time, and tell such small trees little.
N_FOLDS, ROUNDS, LEARNING_RATE, PATIENCE = 3, 20, 0.3, 3
LOW, HIGH = 0.05, 0.99  # Quantiles beyond which predictions and errors are cut off.


@dataclass(frozen=True, eq=False)
class Scale:
    """A power of the prediction, times the exponential of a few small trees.

    The power carries on beyond the calibration rows, as for a longer exposure; trees would not.

    Attributes:
        least: Lower predictions count as this one.
        trees: They read the `features`, with categories as their codes, and then the prediction.
    """

    power: float = 0.0
    least: float = 1.0
    trees: Ensemble | None = None
    features: tuple[int, ...] = ()

    def __call__(self, X: Matrix, predicted: np.ndarray) -> np.ndarray:
        scale = np.maximum(predicted / self.least, 1) ** self.power
        if self.trees is None:
            return scale
        return scale * np.exp(self.trees.predict(_beside(X, self.features, predicted))[:, 0])

    @property
    def columns(self) -> set[int]:
        """The features that the trees do read."""
        found: set[int] = set()
        for view, steps in () if self.trees is None else self.trees.packed:
            for read in (step.reads() for step in steps):
                found.update((view.source if read is None else view.source[read]).tolist())
        return {feature for place, feature in enumerate(self.features) if place in found}


class _Uncalibrated(BoostingRegressorCV):
    _calibrates = False


def fit_scale(
    rows: Rows, levels: np.ndarray | None, predicted: np.ndarray, error: np.ndarray
) -> tuple[Scale, np.ndarray]:
    """The scale; and for each row, that of trees which have not seen its error.

    Args:
        levels: Each feature's number of category levels; None to read the prediction alone.
    """
    if len(rows) < FEWEST_ROWS or not error.any():
        return Scale(), np.ones(len(rows))
    scale = _power_law(predicted, np.abs(error))
    sizes = scale(rows.X, predicted)
    some = np.sort(np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS])
    left = _tamed(np.abs(error[some]) / sizes[some])
    # The folds keep groups and copies whole, or trees would know a row's error from its kin's.
    splitting = Splitting(None, len(some), rows[some], None, 0, Team(1))
    if rows.targets.group is not None and len(np.unique(rows.targets.group[some])) < N_FOLDS:
        return scale, sizes
    X = splitting.rows.X
    features = () if levels is None else _features(X, levels, predicted[some])
    model = _Uncalibrated(
        defaults.SCALE_LOSS,
        defaults.scale_learner(len(some)),
        cv=splitting.folds(N_FOLDS),
        n_estimators=ROUNDS,
        learning_rate=LEARNING_RATE,
        early_stopping_rounds=PATIENCE,
        random_state=0,
    )
    model.fit_with(Team(1), _beside(X, features, predicted[some]), left, None, None)
    if not model.learners_:
        return scale, sizes
    scale = replace(scale, trees=model.ensemble_, features=features)
    unseen = sizes[some] * model.oof_prediction_
    sizes = scale(rows.X, predicted) if len(some) < len(rows) else sizes
    sizes[some] = unseen
    return scale, sizes


def _power_law(predicted: np.ndarray, size: np.ndarray) -> Scale:
    """The power under which the errors are likeliest, as draws from a Laplace distribution."""
    if not (positive := np.sort(predicted[predicted > 0])).size >= (1 - 2 * LOW) * len(predicted):
        return Scale()
    least = float(positive[: max(int(2 * LOW * len(positive)), 1)].mean())
    logs = np.log(np.maximum(predicted / least, 1))
    costs = [np.log(np.mean(size * np.exp(-p * logs))) + p * logs.mean() for p in POWERS]
    return Scale(float(POWERS[np.argmin(costs)]), least)


def _tamed(size: np.ndarray) -> np.ndarray:
    """Near 1, without outliers, and without zeros: those would send the scale to zero."""
    size = np.minimum(size, np.quantile(size, HIGH) or np.inf)
    return size / (size.mean() or 1.0) + LOW


@np.errstate(all="ignore")
def _features(X: Matrix, levels: np.ndarray, predicted: np.ndarray) -> tuple[int, ...]:
    """Numbers and small categories; of very many, those that go most with the prediction.

    To choose them by the errors would flatter the scale on these rows.
    """
    features = np.flatnonzero(levels <= FEW_LEVELS)
    if len(features) > MOST_FEATURES:
        strength = np.nan_to_num(_correlations(X[:, features], predicted))
        features = np.sort(features[np.argsort(-np.abs(strength), kind="stable")[:MOST_FEATURES]])
    return tuple(features.tolist())


def _correlations(X: Matrix, predicted: np.ndarray) -> np.ndarray:
    """Up to a common factor, with what is missing set to zero in `X`."""
    values = X.data if sparse.issparse(X) else X
    values[~np.isfinite(values)] = 0
    variance = (X * X).mean(axis=0, dtype=float) - X.mean(axis=0, dtype=float) ** 2
    return np.asarray((predicted - predicted.mean()) @ X / np.sqrt(variance))


def _beside(X: Matrix, features: tuple[int, ...], predicted: np.ndarray) -> Matrix:
    X = X[:, list(features)]
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(predicted[:, None])], format="csr")
    return np.column_stack([X, predicted])
