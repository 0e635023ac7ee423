"""The plot of actual against expected."""

from typing import TYPE_CHECKING, Any

import numpy as np

from plugboost import Metric, Model, check_number
from plugboost.plots.canvas import FALL, RISE, axes, check_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Rates(Metric):
    """Keeps what the metric ``gini`` would be given."""

    needs = "rates"

    def value(self, y: np.ndarray, pred: np.ndarray, weight: np.ndarray | None = None) -> float:
        self.found = y, pred, np.ones(len(y)) if weight is None else weight
        return 0.0


def actual_vs_expected(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    n_bins: int = 10,
    ax: "Axes | None" = None,
) -> "Axes":
    """The mean target and the mean prediction, in bins of equal weight by rising prediction.

    With an offset under a log link both are rates, and the bins have equal exposure. Rows with one
    prediction are shared among their bins alike. Bars span two standard errors each way.
    """
    check_model(model)
    check_number("n_bins", n_bins, 1, integer=True)
    model.evaluate(X, y, rates := _Rates(), sample_weight)
    actual, expected, weight = rates.found
    if actual.ndim != 1 or expected.ndim != 1:
        raise ValueError("This plot needs one target and one prediction a row, or two classes.")
    order = np.argsort(expected)
    actual, expected, share = actual[order], expected[order], weight[order] / weight.sum()
    # Taking an offset off leaves equal rates unequal by rounding.
    runs = np.cumsum(np.append(0, np.diff(expected) > 1e-13 * np.abs(expected[1:])))
    reached, ends = np.cumsum(np.append(0, np.bincount(runs, share))), np.linspace(0, 1, n_bins + 1)

    def means(values: np.ndarray) -> np.ndarray:
        totals = np.cumsum(np.append(0, np.bincount(runs, share * values)))
        return np.diff(np.interp(ends, reached, totals)) * n_bins

    errors = np.sqrt(means(share * (actual - expected) ** 2).clip(0) * n_bins)
    ax, bins = axes(ax), np.arange(1, n_bins + 1)
    ax.plot(bins, means(expected), "s-", color=FALL, label="expected")
    ax.plot(bins, means(actual), "o", color=RISE, label="actual")
    ax.vlines(bins, means(actual) - 2 * errors, means(actual) + 2 * errors, color=RISE, lw=1)
    is_rate = bool(model.schema_.offset) and model.link_.scale == "log"
    kind = "decile" if n_bins == 10 else "bin"
    ax.set_xlabel(f"{kind} of the predicted rate" if is_rate else f"{kind} of the prediction")
    ax.set_ylabel("mean for a unit of exposure" if is_rate else "mean")
    ax.set_xticks(bins[:: -(-n_bins // 20)])
    ax.legend(frameon=False, loc="upper left")
    return ax
