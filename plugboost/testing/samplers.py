"""The checks of a sampler: real fits, and its draws on made-up derivatives."""

import copy
from typing import Any

import numpy as np

from plugboost.testing.cases import cases
from plugboost.testing.report import Report, expect, expect_close, expect_learning

N_ROWS, N_DRAWS, SHARE = 400, 400, 0.3
# The mean weight of a tenth of the rows, over all draws, has a standard error of about 0.02.
TOLERANCE = 0.1


def check_sampler(sampler: Any) -> list[str]:
    """Check that a sampler's draws are well formed and follow from the seed, and are unbiased.

    Only a sampler that gives weights must be unbiased: without them it makes no such claim.
    """
    report, known = Report("sampler", sampler), cases()
    settings = {"sampler": report.component, "row_sampling": 0.5}
    for name, loss in ("real numbers", "l2"), ("real numbers", "l1"), ("three classes", None):
        with report.claim(f"its draws are well formed, and boosting lowers {loss or 'log_loss'}"):
            for weighted in False, True:
                expect_learning(known[name].fit(weighted, loss=loss, **settings))
    with report.claim("one seed gives one model"):
        plain = known["real numbers"]
        one, two = (plain.fit(**settings).predict(plain.X) for _ in range(2))
        expect_close("The second fit", two, one, 0)
    if (counted := _mean_weights(copy.deepcopy(report.component))) is not None:
        with report.claim("in the mean, its weights make all rows count alike"):
            tenths = counted.reshape(10, -1).mean(axis=1) / counted.mean()
            expect(
                np.abs(tenths - 1).max() < TOLERANCE,
                f"From the smallest gradients to the largest, expected 1, found {tenths.round(2)}.",
            )
    return report.passed


def _mean_weights(sampler: Any) -> np.ndarray | None:
    """What each row counts for in the mean, by the size of its gradient; None without weights."""
    gradient = np.random.default_rng(0).normal(size=(N_ROWS, 1))
    gradient, hessian = gradient[np.abs(gradient[:, 0]).argsort()], np.ones((N_ROWS, 1))
    total, weighs = np.zeros(N_ROWS), False
    for round in range(N_DRAWS):
        rows, weights = sampler.sample(gradient, hessian, SHARE, round, round)
        total[slice(None) if rows is None else rows] += 1 if weights is None else weights
        weighs |= weights is not None
    return total / N_DRAWS if weighs else None
