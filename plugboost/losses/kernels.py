"""The log loss's arithmetic, compiled.

Without AVX-512, numpy takes float64 exponentials and logarithms one at a time. These are written
in plain arithmetic, which the compiler turns into vector instructions, and are as accurate.
"""

import math

import numpy as np

from plugboost.jit import inner, kernel

LOWEST = -708.0  # Below it, an exponential is no normal float, and counts as 0.
ROUNDER = 1.5 * 2**52  # Adding it rounds to an integer, which then fills the sum's lowest bits.
# log(2) in two parts. The first has so few bits that its product with an exponent is exact.
LOG2_HIGH, LOG2_LOW = 2977044471 / 2**32, 1.9082149292705877e-10
ATANH_TERMS = 16  # Up to an argument of 1/3, the next is lost to rounding.


@inner
def _exp(x: np.ndarray) -> None:
    """``exp(x)`` for ``x <= 0``, as ``2**k * exp(r)``, with Padé's approximant for the small r."""
    for i in range(len(x)):
        rounded = x[i] * (1 / math.log(2)) + ROUNDER
        k = rounded - ROUNDER
        r = x[i] - k * LOG2_HIGH - k * LOG2_LOW
        square = r * r
        even = 665280 + square * (75600 + square * (840 + square))
        odd = r * (332640 + square * (10080 + square * 42))
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        x[i] = 0.0 if x[i] < LOWEST else (even + odd) / (even - odd) * power


@kernel
def softplus(raw: np.ndarray, out: np.ndarray) -> None:
    """``log(1 + exp(raw))``, by ``log(1 + e) = 2 * atanh(e / (2 + e))``."""
    for i in range(len(raw)):
        out[i] = -abs(raw[i])
    _exp(out)
    for i in range(len(raw)):
        s = out[i] / (2 + out[i])
        square, even, odd = s * s, 0.0, 0.0
        for n in range(ATANH_TERMS - 2, -1, -2):  # Two short chains, which overlap in time.
            even = even * (square * square) + 1 / (2 * n + 1)
            odd = odd * (square * square) + 1 / (2 * n + 3)
        out[i] = 2 * s * (even + square * odd) + (raw[i] if raw[i] > 0 else 0.0)


@kernel
def sigmoid(raw: np.ndarray, slope: np.ndarray) -> None:
    """Turn `raw` into ``p = 1 / (1 + exp(-raw))``, and give its `slope`, ``p * (1 - p)``."""
    for i in range(len(raw)):
        slope[i] = -abs(raw[i])
    _exp(slope)
    for i in range(len(raw)):
        e = slope[i]
        p = (1.0 if raw[i] > 0 else e) / (1 + e)
        raw[i], slope[i] = p, p * (1 - p)


@kernel
def exponentiate(raw: np.ndarray, top: np.ndarray, total: np.ndarray) -> None:
    """Turn `raw`, by class and row, into ``exp(raw - top)``, and add that to each row's `total`."""
    for k in range(len(raw)):
        scores = raw[k]
        for i in range(len(scores)):
            scores[i] -= top[i]
        _exp(scores)
        for i in range(len(scores)):
            total[i] += scores[i]


@kernel
def softmax_derivatives(
    raw: np.ndarray, total: np.ndarray, y: np.ndarray, damping: float, hessian: np.ndarray
) -> None:
    """Turn what `exponentiate` has left into the gradient, and give the damped `hessian`."""
    for k in range(len(raw)):
        scores, curvature = raw[k], hessian[k]
        for i in range(len(scores)):
            p = scores[i] / total[i]
            scores[i], curvature[i] = p - 1 if y[i] == k else p, p * (1 - p) * damping
