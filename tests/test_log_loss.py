"""The compiled log loss, against scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from plugboost.losses import CrossEntropy

RNG = np.random.default_rng(0)


def test_two_classes_are_right_to_rounding_at_every_size_of_score():
    raw = RNG.choice([-1, 1], 5001) * 10 ** RNG.uniform(-20, np.log10(700), 5001)
    y = np.zeros(len(raw))
    assert_allclose(CrossEntropy().value(y, raw), np.logaddexp(0, raw), rtol=2e-15)
    assert_allclose(CrossEntropy().derivatives(y, raw)[0], special.expit(raw), rtol=2e-15)


def test_scores_beyond_the_range_of_floats():
    raw = np.array([-np.inf, -1e308, -800, 800, 1e308, np.inf, np.nan])
    gradient, hessian = CrossEntropy().derivatives(np.ones(7), raw)
    assert_array_equal(gradient, [-1, -1, -1, 0, 0, 0, np.nan])
    assert_array_equal(hessian, [0] * 6 + [np.nan])
    assert_array_equal(CrossEntropy().value(np.ones(4), raw[1:5]), [1e308, 800, 0, 0])


@pytest.mark.parametrize("order, dtype", [("C", np.float32), ("F", np.float64)])
def test_many_classes_in_any_layout(order, dtype):
    raw = (RNG.normal(size=(333, 5)) * 10 ** RNG.uniform(-2, 3, (333, 1))).astype(dtype, order)
    y, before, exact = RNG.integers(5, size=333), raw.copy(), raw.astype(np.float64)
    p, loss = special.softmax(exact, axis=1), CrossEntropy(damping=2)
    gradient, hessian = loss.derivatives(y, raw)
    assert_allclose(loss.value(y, raw), -special.log_softmax(exact, 1)[range(333), y], atol=1e-14)
    assert_allclose(gradient, p - np.eye(5)[y], atol=1e-15)
    assert_allclose(hessian, 2 * p * (1 - p), atol=1e-15)
    assert_array_equal(raw, before)
