"""Intervals: a centre and a spread for each row, and the quantiles of the errors in spreads."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from plugboost.base.arrays import Matrix
from plugboost.conformal.limits import Floor
from plugboost.conformal.quantiles import FEWEST_ROWS, Quantiles
from plugboost.conformal.scale import Scale, fit_scale
from plugboost.conformal.skew import Skew
from plugboost.links import Link
from plugboost.table.rows import Rows

OUTER = 0.05  # A distribution's spreads reach to this quantile and its opposite.
SLACK = 0.1  # Of the median spread: added to all, since quantiles may meet.
ROUNDING = 1e-12  # Of its reach. A bound gives way by this, to hold a target that ties with it.


@dataclass(frozen=True, eq=False)
class Margin:
    """The calibration of one target.

    Attributes:
        errors: Signed, and in spreads. Each tail has its own, so a skew is followed.
        slack: What is added to the model's own spreads.
        scale: The spread, if the model has none. The `skew` goes with it.
    """

    errors: Quantiles
    slack: float = 0.0
    scale: Scale | None = None
    skew: Skew | None = None
    floor: Floor | None = None
    ceiling: Floor | None = None

    @classmethod
    def fit(
        cls, rows: Rows, levels: np.ndarray | None, centre: np.ndarray, spreads: np.ndarray | None
    ) -> "Margin":
        """For `rows` with one target column."""
        y, weight = rows.targets.y, rows.targets.weigh(np.ones(len(rows)))
        errors, slack, scale, skew = y - centre, 0.0, None, None
        if len(y) < FEWEST_ROWS:
            return cls(Quantiles.of(errors, weight))
        if spreads is None:
            scale, sizes = fit_scale(rows, levels, centre, errors)
            skew = Skew.fit(centre, errors / sizes)
            spreads = sizes * (np.ones((2, 1)) if skew is None else skew(centre))
        else:
            slack = SLACK * float(np.median(spreads) or np.abs(errors).mean()) or 1.0
        errors /= np.where(errors > 0, spreads[1], spreads[0]) + slack
        limits = Floor.find(y, centre, takes_zero=True), Floor.find(-y, -centre, takes_zero=False)
        return cls(Quantiles.of(errors, weight), slack, scale, skew, *limits)

    def bounds(
        self, X: Matrix, centre: np.ndarray, spreads: np.ndarray | None, coverage: float
    ) -> np.ndarray:
        self.errors.check(coverage, tails=2)
        if spreads is None:
            spreads = np.tile((self.scale or Scale())(X, centre), (2, 1))
            spreads *= 1 if self.skew is None else self.skew(centre)
        tail, columns = (1 - coverage) / 2, []
        for side, error in (-1, self.errors.at(tail)), (1, self.errors.at(1 - tail)):
            reach = error * (spreads[int(error > 0)] + self.slack)
            give = ROUNDING * np.abs(reach) + 2 * np.spacing(np.abs(centre))
            columns.append(centre + reach + side * give)
        bounds = np.column_stack(columns)
        if self.ceiling is not None:
            bounds = 0.0 - self.ceiling.apply(-bounds[:, ::-1], -centre, tail)[:, ::-1]
        return bounds if self.floor is None else self.floor.apply(bounds, centre, tail)


@dataclass(frozen=True, eq=False)
class Intervals:
    """A regressor's calibration: a `Margin` for each target column."""

    margins: list[Margin]

    @classmethod
    def fit(cls, link: Link, raw: np.ndarray, rows: Rows, levels: np.ndarray | None) -> "Intervals":
        centres, spreads = forecast(link, raw)
        columns = rows.targets.y.reshape(len(rows), -1).T
        each = [Rows(rows.X, replace(rows.targets, y=y)) for y in columns]
        pairs = zip(each, centres.T, strict=True)
        return cls([Margin.fit(own, levels, centre, spreads) for own, centre in pairs])

    def predict(self, link: Link, X: Matrix, raw: np.ndarray, coverage: float) -> np.ndarray:
        centres, spreads = forecast(link, raw)
        pairs = zip(self.margins, centres.T, strict=True)
        bounds = [margin.bounds(X, centre, spreads, coverage) for margin, centre in pairs]
        return bounds[0] if len(bounds) == 1 else np.stack(bounds, axis=1)

    @property
    def columns(self) -> set[int]:
        """The features that the scales read."""
        return {column for each in self.margins if each.scale for column in each.scale.columns}


def forecast(link: Link, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's centre, by target; and if the model has them, its spreads below and above."""
    predicted = link.predictions(raw)
    if link.orders_outputs and predicted.shape[1] > 1:
        low, centre, high = predicted[:, 0], np.median(predicted, axis=1), predicted[:, -1]
    elif link.distribution is not None and predicted.shape[1] == 1:
        low, centre, high = _range_of(link, raw)
    elif not link.n_outputs and link.locations:  # The other outputs are no predictions.
        return predicted[:, list(link.locations)], None
    else:
        return predicted, None
    return centre[:, None], np.array([centre - low, high - centre])


def _range_of(link: Link, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By quantiles, but for counts, whose quantiles jump, and a distribution that has none."""
    distribution = link.distribution(raw)
    if hasattr(distribution, "ppf") and not hasattr(distribution, "pmf"):
        return distribution.ppf(OUTER), distribution.ppf(0.5), distribution.ppf(1 - OUTER)
    mean, reach = distribution.mean(), distribution.std() * special.ndtri(1 - OUTER)
    return mean - reach, mean, mean + reach
